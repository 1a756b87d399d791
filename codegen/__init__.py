"""Typed loops in, a callable C function out. Knows nothing of graphs or of symbolic algebra."""
