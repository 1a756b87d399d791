"""What a call of Python is expected to return, and the checks that it does."""

import numbers
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.typed import Type
from dataflow.numpy_frontend.core.trees import parts_of

_NUMBERS: dict[str, Any] = {
    "b": bool | np.bool_,
    "i": numbers.Integral | np.bool_,
    "u": numbers.Integral | np.bool_,
    "f": numbers.Real | np.bool_,
    "c": numbers.Complex | np.bool_,
}


@dataclass(frozen=True)
class ANumber:
    """A number of this kind or a narrower one, which is converted."""

    type: Type

    def checked(self, value: Any, name: str) -> Any:
        dtype = self.type.dtype
        value = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
        if not isinstance(value, _NUMBERS[dtype.kind]):
            raise TypeError(f"{name} has returned {described(value)}, where a number of type {dtype} was expected")
        if dtype.kind in "fc":
            return float(value) if dtype.kind == "f" else complex(value)
        return dtype.type(int(value)).astype(np.int64)  # which raises if it does not fit


@dataclass(frozen=True, eq=False)
class AnArray:
    dtype: DType
    shape: Sequence[Poly | None]
    """None for a size that only the run knows."""
    order: tuple[int, ...] | None = None
    """Of its axes in memory. By default, row by row."""

    @property
    def axes(self) -> tuple[int, ...]:
        return self.order or tuple(range(len(self.shape)))

    def checked(self, found: list[Any], at: int, sizes: Sequence[int | None], name: str) -> np.ndarray:
        """`found[at]` as memory for the program alone, with its axes in order. It is only copied if need be."""
        is_own = _is_alone(found, at)
        array = np.asarray(found[at]) if isinstance(found[at], np.generic) else found[at]
        if not isinstance(array, np.ndarray) or (array.dtype, array.ndim) != (self.dtype, len(sizes)):
            wanted = f"an array of {self.dtype} with {len(sizes)} axes"
            raise TypeError(f"{name} has returned {described(array)}, where {wanted} was expected")
        if any(size not in (None, actual) for size, actual in zip(sizes, array.shape, strict=True)):
            raise ValueError(f"{name} has returned an array of shape {array.shape}, where {tuple(sizes)} was expected")
        if self.order:
            array = array.transpose(self.order)
        return array if is_own and array.flags.carray else np.array(array, order="C")


@dataclass(frozen=True, eq=False)
class AnObject:
    """Anything. The fields are those of the `Held` that stands for it."""

    example: Any = None
    kind: Hashable = None


def _is_alone(found: list[Any], at: int) -> bool:
    """Whether nothing but the list can reach the memory of this array. `getrefcount` adds a reference of its own."""
    if type(found[at]) is not np.ndarray or sys.getrefcount(found[at]) > 2:
        return False
    if found[at].base is None:
        return bool(found[at].flags.owndata)
    return type(found[at].base) is np.ndarray and found[at].base.flags.owndata and sys.getrefcount(found[at].base) == 2


def described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with {value.ndim} axes"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def flattened(expected: Any, value: Any, name: str) -> list[Any]:
    """The parts of a result that correspond to the leaves of what is expected."""
    if (parts := parts_of(expected)) is None:
        return [] if expected is None else [value]
    if not isinstance(value, tuple | list) or len(value) != len(parts):
        raise TypeError(f"{name} has returned {described(value)}, where {len(parts)} values were expected")
    return [leaf for part, item in zip(parts, value, strict=True) for leaf in flattened(part, item, name)]
