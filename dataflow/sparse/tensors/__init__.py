"""Sparse tensors in memory: their formats, and how they are built, checked and converted."""
