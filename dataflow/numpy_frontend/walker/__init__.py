"""Walks a function's syntax tree, and gives its statements and expressions their meaning."""
