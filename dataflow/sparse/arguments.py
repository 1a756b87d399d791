"""What a caller passes for an operand, and what of that the code depends on."""

from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow import dtypes
from dataflow.errors import ArgumentError
from dataflow.runtime.conversions import as_view
from dataflow.sparse.tensors.formats import Kind
from dataflow.sparse.tensors.results import as_tensor
from dataflow.sparse.tensors.tensor import Tensor, kind_of

_PYTHON_NUMBERS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def accepted(name: str, value: Any, written: bool) -> tuple[Any, Kind]:
    """The value as a `Tensor`, an array or a number, without a copy where that can be."""
    if (tensor := as_tensor(name, value)) is not None and not written:
        return tensor, kind_of(tensor)
    if written and (tensor is not None or isinstance(value, list | tuple | int | float | complex | np.generic)):
        raise ArgumentError(
            f"the output {name!r} must be a NumPy array to be written to, not {type(value).__name__}. "
            "Leave it out to have the result returned, sparse ones too."
        )
    if type(value) in _PYTHON_NUMBERS:
        return value, Kind(np.dtype(_PYTHON_NUMBERS[type(value)]), (), is_weak=True)
    if (on_device := getattr(value, "__cuda_array_interface__", None)) is not None:
        return value, Kind(np.dtype(on_device["typestr"]), tuple(on_device["shape"]))
    array = _from_list(name, value) if isinstance(value, list | tuple) else as_view(name, value)
    return array, Kind(array.dtype, array.shape)


def glance(value: Any) -> Any:
    """Equal for two values of one kind that need no conversion; None for a value that `accepted` has to look at."""
    if (form := type(value)) is np.ndarray:
        return value.dtype, value.shape
    return kind_of(value) if form is Tensor else form if form in _PYTHON_NUMBERS else None


def _from_list(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ArgumentError(f"the operand {name!r} is not an array: {error}") from None


def element_type(name: str, kind: Kind) -> DType:
    try:
        return dtypes.typeclass(kind.dtype.newbyteorder("=")).dtype
    except TypeError as error:
        raise ArgumentError(f"the operand {name!r} cannot be used: {error}") from None
