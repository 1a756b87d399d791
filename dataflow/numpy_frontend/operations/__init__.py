"""Operators, indexing and broadcasting, on arrays and on numbers."""
