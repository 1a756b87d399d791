"""What a call of Python is expected to return, and the checks that it does."""

import numbers
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.expr import BOOL, FLOAT64, INT64, DType
from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.typed import Type
from dataflow.numpy_frontend.core.trees import parts_of

USUAL = {FLOAT64: (float, np.float64), INT64: (int, np.int64), BOOL: (bool,)}
"""The results that C can take as they are."""
_READY = 0x505
"""NumPy's flags for an array that lies row by row, owns its memory, is aligned and is writable."""
_ARRAYS = (np.ndarray, np.generic)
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
        if type(value) in USUAL.get(dtype, ()):
            return value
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

    def checker(self, name: str) -> Callable[..., Any]:
        """Takes a list, a position in it and the stated sizes. Gives the array there, and any other sizes after it.

        The array has its axes in order, and is the program's alone. It is only copied if need be.
        """
        dtype, rank, axes = np.dtype(self.dtype), len(self.shape), self.axes
        stated = [axis for axis, size in enumerate(self.shape) if size is not None]
        others = [at for at, axis in enumerate(axes) if axis not in stated]
        is_permuted = axes != tuple(range(rank))
        is_usual = not (is_permuted or others)

        def checked(found: list[Any], at: int, *sizes: int) -> Any:
            array: Any = found[at]
            is_alone = type(array) is np.ndarray and sys.getrefcount(array) <= _ALONE
            if (
                is_alone
                and is_usual
                and array.dtype is dtype
                and array.shape == sizes
                and array.flags.num & _READY == _READY
            ):
                return array
            is_own = is_alone and _owns_memory(array)
            if not isinstance(array, _ARRAYS) or array.dtype != dtype or array.ndim != rank:
                wanted = f"an array of {dtype} with {rank} axes"
                raise TypeError(f"{name} has returned {described(array)}, where {wanted} was expected")
            if sizes and sizes != (actual := tuple([array.shape[axis] for axis in stated]) if others else array.shape):
                raise ValueError(f"{name} has returned an array with the sizes {actual}, where {sizes} were expected")
            if is_permuted:
                array = np.transpose(array, axes)
            if not (is_own and array.flags.carray):
                array = np.array(array, order="C")
            return (array, *[array.shape[at] for at in others]) if others else array

        return checked


@dataclass(frozen=True, eq=False)
class AnObject:
    """Anything. The fields are those of the `Held` that stands for it."""

    example: Any = None
    kind: Hashable = None


def _references(found: list[Any]) -> int:
    item = found[0]
    return sys.getrefcount(item)


_ALONE = _references([object()])
"""What `getrefcount` says of a variable whose value nothing else holds but one list."""


def _owns_memory(array: np.ndarray) -> bool:
    """Whether no other array can reach it."""
    if array.base is None:
        return array.flags.owndata
    return type(array.base) is np.ndarray and array.base.flags.owndata and sys.getrefcount(array.base) == 2


def described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with {value.ndim} axes"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def several(leaves: Sequence[Any], name: str) -> Callable[..., Any]:
    """Checks the `flattened` parts of a result. It takes their list, then the stated sizes of all arrays."""
    arrays = {at: leaf.checker(name) for at, leaf in enumerate(leaves) if isinstance(leaf, AnArray)}
    counts = {at: sum(size is not None for size in leaves[at].shape) for at in arrays}

    def checked(found: list[Any], *sizes: int) -> Any:
        results: list[Any] = []
        for at, leaf in enumerate(leaves):
            if at in arrays:
                array, sizes = arrays[at](found, at, *sizes[: counts[at]]), sizes[counts[at] :]
                results += array if type(array) is tuple else (array,)
            else:
                results.append(leaf.checked(found[at], name) if isinstance(leaf, ANumber) else found[at])
        return results[0] if len(results) == 1 else tuple(results)

    return checked


def flattened(expected: Any, value: Any, name: str) -> list[Any]:
    """The parts of a result that correspond to the leaves of what is expected."""
    if (parts := parts_of(expected)) is None:
        return [] if expected is None else [value]
    if not isinstance(value, tuple | list) or len(value) != len(parts):
        raise TypeError(f"{name} has returned {described(value)}, where {len(parts)} values were expected")
    return [leaf for part, item in zip(parts, value, strict=True) for leaf in flattened(part, item, name)]
