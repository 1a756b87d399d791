"""Calls of NumPy and SciPy that have no entry in `library`. They run in the library itself, under one rule.

`members` says which functions the rule is for. `inference` learns what a call returns, by making it on the `examples`
when compiling; `sizes` finds formulas for the lengths. `calls` emits the call, and checks each result at run time.
"""
