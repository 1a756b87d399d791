"""Typed loops in, a callable C function out. Knows nothing of graphs or of symbolic algebra."""

import time

from codegen import forks as forks  # it has to watch from the start

IMPORTED_AT = time.time_ns()
"""A source file that is newer than this may not be the one that the process runs."""
