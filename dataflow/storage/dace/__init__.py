"""Reading the files that DaCe 1.0 and 2.0 write. docs/dace-files.md says what is read, and how."""
