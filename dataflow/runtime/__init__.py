"""Compiling a program and calling it."""
