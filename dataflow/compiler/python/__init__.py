"""Python statements and scalar expressions, typed and turned into IR. Shared by everything that takes Python code."""
