"""Typed loops in, a callable C function out. Knows nothing of graphs or of symbolic algebra."""

import time

IMPORTED_AT = time.time_ns()
"""A source file that is newer than this may not be the one that the process runs."""
