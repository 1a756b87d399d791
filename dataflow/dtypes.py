"""Element types, and the enumerations that describe maps and containers."""

import builtins
from enum import Enum, auto
from typing import Any

import numpy as np

__all__ = [
    "AllocationLifetime",
    "Language",
    "ScheduleType",
    "StorageType",
    "bool",
    "bool_",
    "complex64",
    "complex128",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "typeclass",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"


class typeclass:
    """An element type. It equals the NumPy type that it wraps, and NumPy accepts it wherever it takes a dtype."""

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
        """The NumPy scalar type."""
        return self.dtype.type

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize

    def as_numpy_dtype(self) -> np.dtype[Any]:
        return self.dtype

    def to_string(self) -> str:
        return self.dtype.name

    def __call__(self, value: Any = 0) -> Any:
        return self.type(value)

    def __eq__(self, other: object) -> builtins.bool:
        return isinstance(other, typeclass | np.dtype | type) and self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return self.dtype.name


bool = bool_ = typeclass(np.bool_)
int8, int16, int32, int64 = map(typeclass, (np.int8, np.int16, np.int32, np.int64))
uint8, uint16, uint32, uint64 = map(typeclass, (np.uint8, np.uint16, np.uint32, np.uint64))
float32, float64, complex64, complex128 = map(typeclass, (np.float32, np.float64, np.complex64, np.complex128))


class ScheduleType(Enum):
    """How a map runs. No schedule changes its result."""

    Default = auto()
    """On threads where that is safe and the work is worth it."""
    Sequential = auto()
    """In order, on one thread."""
    CPU_Multicore = auto()
    """On threads where that is safe, however little work there is."""
    Unrolled = auto()
    """In order, with the C compiler asked to unroll it."""


class StorageType(Enum):
    """Where a transient should live. A hint: size decides between registers, the stack and the heap."""

    Default = auto()
    Register = auto()
    CPU_Heap = auto()


class AllocationLifetime(Enum):
    """How long a transient lives. None outlives a call."""

    Scope = auto()
    """As long as the innermost map that holds all its uses, or else as long as its graph."""
    State = auto()
    """The same as `Scope`."""
    SDFG = auto()
    """As long as its graph."""


class Language(Enum):
    """The language of a tasklet. Only Python compiles; `CPP` exists so that such a tasklet gets a clear error."""

    Python = auto()
    CPP = auto()
