"""The types of numbers in kernels, and how they combine: as in C, not as in NumPy."""

from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow import dtypes
from dataflow.compiler.algebra import Poly
from dataflow.lang.config import cfg

i8, i16, i32, i64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
u8, u16, u32, u64 = dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64
f32, f64 = dtypes.float32, dtypes.float64
I32 = i32.dtype


def is_type(given: Any) -> bool:
    return given is int or given is float or given is bool or isinstance(given, dtypes.typeclass)


def resolved(given: Any) -> DType:
    """Python's `int` and `float` stand for the defaults that `init` set."""
    if given is int or given is float or given is bool:
        return {int: cfg.default_ip, float: cfg.default_fp, bool: i32}[given].dtype
    try:
        dtype = dtypes.typeclass(given).dtype
    except TypeError:
        dtype = None
    if dtype is None or dtype.kind not in "iuf":
        raise TypeError(f"{given!r} is not a type of number. Use ti.i8 to ti.i64, ti.u8 to ti.u64, ti.f32 or ti.f64.")
    return dtype


def promoted(*types: DType) -> DType:
    """Any float beats any integer; then the wider wins; then the unsigned."""
    return max(types, key=lambda dtype: (dtype.kind == "f", dtype.itemsize, dtype.kind == "u"))


def margins(value: Poly, dtype: DType) -> tuple[Poly, Poly]:
    """Neither is negative exactly if the integer type holds the value."""
    return value - int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) - value


def holds(dtype: DType, number: int) -> bool:
    return dtype.kind == "f" or np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
