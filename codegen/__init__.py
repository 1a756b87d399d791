"""Typed loops in, a callable C function out. Knows nothing of graphs or of symbolic algebra.

loops, expr           the loop IR
pipeline, passes/     its passes, in order
printer, cuda/        C and CUDA C++; c_operations has each scalar operation, and c/ the hand-written C
toolchain, cache      compiling, once
binding, plans        loading and calling
"""

import time

from codegen import forks as forks  # it must see every fork from now on

IMPORTED_AT = time.time_ns()
"""A source file that is newer than this may not be the one that the process runs."""
