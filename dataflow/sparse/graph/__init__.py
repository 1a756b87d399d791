"""Sparse tensors in graphs: a library node for an operation, and a container for its operands."""
