"""Sparse tensors, and operations on them in index notation. docs/sparse.md describes both."""

from dataflow.sparse.files import load, save
from dataflow.sparse.notation.syntax import NotationError
from dataflow.sparse.operation import Operation, generic
from dataflow.sparse.tensors.formats import TensorError
from dataflow.sparse.tensors.making import from_coordinates, from_dense, from_scipy
from dataflow.sparse.tensors.tensor import Tensor

__all__ = [
    "NotationError", "Operation", "Tensor", "TensorError", "from_coordinates", "from_dense", "from_scipy", "generic",
    "load", "save",
]  # fmt: skip
