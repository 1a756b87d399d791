"""Compiles unchanged NumPy functions: `dataflow.jit`."""
