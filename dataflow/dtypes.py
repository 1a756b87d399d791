"""Element types, and the enumerations that describe maps and containers."""

from __future__ import annotations

import builtins
from functools import reduce, update_wrapper
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from dataflow.enums import (
    AllocationLifetime,
    DeviceType,
    InstrumentationType,
    Language,
    OMPScheduleType,
    ReductionType,
    ScheduleType,
    StorageType,
    TilingType,
)
from dataflow.errors import DebugInfo

__all__ = [
    "AllocationLifetime", "DebugInfo", "DeviceType", "InstrumentationType", "Language", "OMPScheduleType",
    "ReductionType", "ScheduleType", "StorageType", "TilingType", "bool", "bool_", "callback", "complex64",
    "complex128", "dtype_to_typeclass", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "max_value",
    "min_value", "opaque", "pointer", "reduction_identity", "result_type_of", "string", "struct", "typeclass", "uint8",
    "uint16", "uint32", "uint64", "uintp", "vector",
]  # fmt: skip

NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
_C_NAMES = {"bool": "bool", "float32": "float", "float64": "double"}
_C_NAMES |= {"complex64": "float _Complex", "complex128": "double _Complex"}


class typeclass:
    """An element type. It equals the NumPy type that it wraps, and NumPy accepts it wherever it takes a dtype."""

    veclen = 1

    def __init__(self, wrapped: Any) -> None:
        try:
            dtype = None if wrapped is None else np.dtype(wrapped)
        except (TypeError, ValueError):
            dtype = None
        if dtype is None or dtype.name not in NAMES.split() or not dtype.isnative:
            raise TypeError(f"{wrapped!r} is not a supported element type. Use one of: {NAMES.replace(' ', ', ')}.")
        self.dtype: np.dtype[Any] = np.dtype(dtype.name)

    @property
    def type(self) -> Any:
        """The NumPy scalar type of its elements."""
        return self.base_type.dtype.type

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize

    @property
    def ctype(self) -> str:
        """Its name in C."""
        return _C_NAMES.get(self.dtype.name, f"{self.dtype.name}_t")

    @property
    def base_type(self) -> typeclass:
        return self

    def is_complex(self) -> builtins.bool:
        return self.dtype.kind == "c"

    def as_numpy_dtype(self) -> np.dtype[Any]:
        return self.dtype

    def as_ctypes(self) -> Any:
        return np.ctypeslib.as_ctypes_type(self.dtype)

    def to_string(self) -> str:
        return repr(self)

    def __call__(self, value: Any = 0) -> Any:
        return self.type(value)

    def __getitem__(self, shape: Any) -> Any:
        """`float64[N, M]` describes an array. Descriptors need sympy, so their module is imported only now."""
        sizes = shape if isinstance(shape, list | tuple) else [shape]
        if sizes and all(isinstance(size, slice) and size == slice(None) for size in sizes):
            return AnyShape(self, len(sizes))
        return import_module("dataflow.data").Array(self, sizes)

    __iter__ = None  # or Python would iterate by indexing

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(self, Uncompiled) or isinstance(other, Uncompiled):
            return repr(self) == repr(float16 if other is np.float16 or other is float16.dtype else other)
        return isinstance(other, typeclass | np.dtype | type) and self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return self.dtype.name


class compiletime:
    """The annotation for a program's parameter whose value is compiled in."""


class Uncompiled(typeclass):
    """A type that can be named and declared, but that no compiled program can hold. Validation refuses it by name."""

    def __init__(self, text: str, dtype: Any = object) -> None:
        self.text, self.dtype = text, np.dtype(dtype)

    def __repr__(self) -> str:
        return self.text


class pointer(Uncompiled):
    """The type of a connector that is an array and not one value. No container can hold pointers."""

    def __init__(self, wrapped_typeclass: Any) -> None:
        self._base = declarable(wrapped_typeclass)
        super().__init__(f"pointer({self._base})")

    @property
    def base_type(self) -> typeclass:
        return self._base

    @property
    def ctype(self) -> str:
        return f"{self._base.ctype}*"


class vector(Uncompiled):
    def __init__(self, dtype: Any, vector_length: Any) -> None:
        self.vtype, self.veclen = declarable(dtype), vector_length
        super().__init__(f"vector({self.vtype}, {vector_length})")

    @property
    def base_type(self) -> typeclass:
        return self.vtype

    @property
    def bytes(self) -> Any:
        return self.vtype.bytes * self.veclen


class struct(Uncompiled):
    def __init__(self, name: str, **fields_and_types: Any) -> None:
        self.name, self.fields = name, fields_and_types
        layout = [(field, getattr(kind, "dtype", np.uintp)) for field, kind in fields_and_types.items()]
        super().__init__(f"struct({name!r})", np.dtype(layout, align=True))


class opaque(Uncompiled):
    def __init__(self, typename: str) -> None:
        super().__init__(f"opaque({typename!r})")


class AnyShape(Uncompiled):
    """`float64[:, :]`: an array of any sizes, as a `callback` may return it."""

    def __init__(self, element: typeclass, rank: int) -> None:
        self.element, self.rank = element, rank
        super().__init__(f"{element}[{', '.join(':' * rank)}]")


class callback(Uncompiled):
    """The type of a Python function. As a decorator, it has compiled code call the function in Python.

    `return_types` is None, a type such as `float`, `float32`, `float64[:, :]`, `str` or `object`, or a tuple of those.
    A `pure` function reads nothing but its arguments, and neither changes nor keeps them.
    """

    def __init__(self, return_types: Any, *input_types: Any, pure: builtins.bool = False) -> None:
        if isinstance(return_types, FunctionType):
            raise TypeError("callback takes what the function returns. Write @callback(float), or @callback(None).")
        returned = return_types if isinstance(return_types, list | tuple) else [return_types]
        self.return_types, self.input_types = [kind for kind in returned if kind is not None], list(input_types)
        self.returns, self.pure = return_types, pure
        super().__init__(f"callback({', '.join(map(repr, (return_types, *input_types)))})")

    def __call__(self, function: Any) -> Any:  # type: ignore[override]
        return Callback(function, self)


class Callback:
    """A function that `callback` has declared. Outside compiled code, it is just that function."""

    __wrapped__: Any

    def __init__(self, function: Any, declared: callback) -> None:
        update_wrapper(self, function, updated=())
        self.type = declared

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


bool = bool_ = typeclass(np.bool_)
int8, int16, int32, int64 = map(typeclass, (np.int8, np.int16, np.int32, np.int64))
uint8, uint16, uint32, uint64, uintp = map(typeclass, (np.uint8, np.uint16, np.uint32, np.uint64, np.uintp))
float32, float64, complex64, complex128 = map(typeclass, (np.float32, np.float64, np.complex64, np.complex128))
float16, string = Uncompiled("float16", np.float16), Uncompiled("string")

INTEGER_TYPES = [bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64]
CPU_SCHEDULES = [kind for kind in ScheduleType if kind.name.startswith("CPU")]
GPU_SCHEDULES = [kind for kind in ScheduleType if kind.name.startswith("GPU") and kind.name != "GPU_Default"]


def declarable(dtype: Any) -> typeclass:
    """Like `typeclass(dtype)`, but it also takes the types that cannot be compiled."""
    if isinstance(dtype, typeclass):
        return dtype
    return float16 if dtype is np.float16 or dtype is float16.dtype else typeclass(dtype)


def dtype_to_typeclass(dtype: Any = None) -> Any:
    """The `typeclass` for one, or for a type of Python or NumPy. Without an argument, a table of them all."""
    if dtype is None:
        kinds = [int, float, complex, builtins.bool, np.float16, *(np.dtype(name).type for name in NAMES.split())]
        return {kind: dtype_to_typeclass(kind) for kind in kinds}
    return declarable(dtype)


def result_type_of(lhs: Any, *rhs: Any) -> typeclass:
    """The type that NumPy gives to arithmetic on these types. Symbols and descriptors stand for their own."""
    kinds = [np.dtype(getattr(kind, "dtype", kind)) for kind in (lhs, *rhs) if kind is not None]
    return dtype_to_typeclass(reduce(np.promote_types, kinds))


def _limits(dtype: typeclass) -> tuple[Any, Any]:
    kind = np.dtype(dtype)
    if kind.kind == "b":
        return False, True
    if kind.kind not in "iuf":
        raise TypeError(f"the values of {dtype} have no order")
    limits = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
    return limits.min, limits.max


def min_value(dtype: typeclass) -> Any:
    """The lowest finite value."""
    return _limits(dtype)[0]


def max_value(dtype: typeclass) -> Any:
    """The highest finite value."""
    return _limits(dtype)[1]


def reduction_identity(dtype: typeclass, red: ReductionType) -> Any:
    """The value that a reduction starts from, or None if it has none."""
    if red in (ReductionType.Min, ReductionType.Max):
        lowest, highest = (-np.inf, np.inf) if dtype.dtype.kind == "f" else _limits(dtype)
        return dtype(highest if red is ReductionType.Min else lowest)
    if red is ReductionType.Bitwise_And:
        return ~dtype(0)
    if red in (ReductionType.Product, ReductionType.Logical_And):
        return dtype(1)
    return dtype(0) if red.name in ("Sum", "Logical_Or", "Bitwise_Or", "Logical_Xor", "Bitwise_Xor") else None
