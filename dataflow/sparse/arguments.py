"""What a caller passes for an operand, and what of that the code depends on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from codegen.expr import DType
from dataflow import dtypes
from dataflow.errors import ArgumentError
from dataflow.runtime.conversions import as_view
from dataflow.tensors.formats import Format
from dataflow.tensors.results import as_tensor
from dataflow.tensors.tensor import Tensor, parts_of

_PYTHON_NUMBERS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Kind(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    format: Format | None = None
    entries: int = 0
    """Of a tensor, rounded up to a power of two."""
    is_weak: bool = False
    """A Python number takes the type of what it meets."""


def accepted(name: str, value: Any, written: bool) -> tuple[Any, Kind]:
    """The value as a `Tensor`, an array or a number, without a copy where that can be."""
    if type(value) is np.ndarray:
        return value, Kind(value.dtype, value.shape)
    if (tensor := as_tensor(name, value)) is not None and not written:
        return tensor, _kind_of(tensor)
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


def _kind_of(tensor: Tensor) -> Kind:
    format, arrays = parts_of(tensor)
    return Kind(arrays["values"].dtype, tensor.shape, format, 1 << len(arrays["values"]).bit_length())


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
