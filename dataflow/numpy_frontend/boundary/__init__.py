"""Between Python and the compiled program: arguments, results, and guards on what else a function reads."""
