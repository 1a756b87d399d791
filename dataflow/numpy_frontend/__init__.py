"""Compiles unchanged NumPy functions: `dataflow.jit`."""

from dataflow.numpy_frontend.function import JitFunction, UnsupportedError, jit
from dataflow.numpy_frontend.recompilations import RecompilationWarning

__all__ = ["JitFunction", "RecompilationWarning", "UnsupportedError", "jit"]
