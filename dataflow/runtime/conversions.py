"""Turns what a caller passes into NumPy arrays: numbers without changing them, and memory without copying it."""

import numbers
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from codegen.expr import DType
from codegen.ranges import range_of
from dataflow.errors import ArgumentError
from dataflow.runtime.layouts import address_of, array_at


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.generic)


def as_integer(name: str, value: Any, dtype: DType) -> int:
    """A float is accepted if it is whole."""
    number = value if type(value) is int else _python_number(name, value, dtype)
    if number != number or abs(number) == np.inf or number != int(number):
        raise ArgumentError(f"the argument {name!r} must be an integer, not {value!r}")
    least, most = range_of(dtype)
    if not least <= int(number) <= most:
        raise ArgumentError(f"the argument {name!r} overflows its type {dtype}, which holds {least} to {most}")
    return int(number)


def as_number(name: str, value: Any, dtype: DType) -> np.ndarray:
    """A 0-d array with the same value. Only rounding a float is allowed to change it."""
    if dtype.kind in "biu":
        return np.array(as_integer(name, value, dtype), dtype)
    number = _python_number(name, value, dtype)
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return np.array(complex(number) if dtype.kind == "c" else float(number)).astype(dtype)
    except (OverflowError, FloatingPointError):
        raise ArgumentError(f"the argument {name!r} overflows its type {dtype}") from None


def _python_number(name: str, value: Any, dtype: DType) -> Any:
    _refuse_masked(name, value)
    number = value
    if isinstance(value, np.generic | np.ndarray):
        number = value.item() if value.size == 1 and value.dtype.kind in "biufc" else None
    if not isinstance(number, numbers.Complex if dtype.kind == "c" else numbers.Real) and not (
        getattr(number, "is_Number", False)  # of sympy
    ):
        raise ArgumentError(f"the argument {name!r} must be a number of type {dtype}, not {type(value).__name__}")
    return number


def _refuse_masked(name: str, value: Any) -> None:
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(
            f"the argument {name!r} is a masked array, whose mask would be ignored. Pass .filled() or .data."
        )


def as_view(name: str, value: Any) -> np.ndarray:
    """An array over the value's own memory."""
    _refuse_masked(name, value)
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        return array if isinstance(value, np.ndarray) else np.broadcast_to(array, ())  # a number is read-only
    try:
        if not hasattr(value, "__dlpack__"):
            return np.asarray(memoryview(value))
        with suppress(TypeError, ValueError, BufferError):  # the buffer first, which is what a later call is given
            return np.asarray(memoryview(value))
        return _from_dlpack(value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        cause = f" ({error})" if hasattr(value, "__dlpack__") else ""
        raise ArgumentError(
            f"the argument {name!r} must be an array in main memory, not {type(value).__name__}{cause}. "
            "Pass a NumPy array, or anything with the buffer protocol or DLPack."
        ) from None


def _from_dlpack(value: Any) -> np.ndarray:
    """Before version 1, DLPack had no read-only flag and exported only writable memory, yet NumPy marks it so."""
    array = np.from_dlpack(value)
    with suppress(TypeError):
        if array.flags.writeable or "dltensor_versioned" in repr(value.__dlpack__(max_version=(1, 0))):
            return array
    return array_at(address_of(array), array.shape, array.dtype, array, array.strides)


def is_read_only(array: np.ndarray) -> bool:
    """As the C runtime sees it, which includes the results of `np.broadcast_arrays`."""
    return array.data.readonly
