"""Turns a graph as the user built it into the immutable IR."""
