"""Transforming a graph without being told where."""
