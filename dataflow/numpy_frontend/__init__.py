"""Compiles unchanged NumPy functions: `dataflow.jit`."""

from dataflow.numpy_frontend.function import JitFunction, UnsupportedError, jit

__all__ = ["JitFunction", "UnsupportedError", "jit"]
