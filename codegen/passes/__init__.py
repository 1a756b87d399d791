"""Passes over the loop IR, which run before it is printed."""
