"""How arrays lie in memory. Declared strides count elements, where NumPy's count bytes."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from codegen.expr import DType

Ints = tuple[int, ...]
Key = TypeVar("Key", int, str)

_MOST_WORK: Any = 100_000
"""For NumPy's exact test of overlap, whose stubs disagree between versions about its type."""


def has_strides(array: np.ndarray, strides: Ints) -> bool:
    """Whether code compiled for these strides can use the array where it lies."""
    matches = (
        size == 1 or actual == stride * array.itemsize
        for size, actual, stride in zip(array.shape, array.strides, strides, strict=True)
    )
    return array.dtype.isnative and (array.size == 0 or (array.flags.aligned and all(matches)))


def packed_strides(shape: Ints, slowest_first: Sequence[int] | None = None, itemsize: int = 1) -> Ints:
    """Strides without gaps, for axes in this order; without one, row-major. With an `itemsize` they count bytes."""
    strides, length = [0] * len(shape), itemsize
    for axis in reversed(slowest_first or range(len(shape))):
        strides[axis], length = length, length * max(1, shape[axis])
    return tuple(strides)


def reach(shape: Ints, strides: Ints, itemsize: int) -> tuple[int, int]:
    """From the first element to the lowest byte, and to just past the highest."""
    if 0 in shape:
        return 0, 0
    lengths = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(0, length) for length in lengths), sum(max(0, length) for length in lengths) + itemsize


def allocator(shape: Ints, strides: Ints, dtype: DType, zeroed: bool) -> Callable[[], np.ndarray]:
    """Makes new arrays with these strides."""
    if 0 in shape or strides == packed_strides(shape):
        return partial(np.zeros if zeroed else np.empty, shape, dtype)
    steps = tuple(stride * dtype.itemsize for stride in strides)
    low, high = reach(shape, steps, dtype.itemsize)
    count = (high - low) // dtype.itemsize
    make = np.empty if not zeroed and count == math.prod(shape) else np.zeros
    return lambda: np.ndarray(shape, dtype, make(count, dtype), -low, steps)


def address_of(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


def array_at(
    address: int, shape: Ints, dtype: DType, owner: object, strides: Ints | None = None, writable: bool = True
) -> np.ndarray:
    """An array over raw memory, which keeps `owner` alive. Its strides count bytes."""
    layout = {"version": 3, "shape": shape, "strides": strides, "typestr": dtype.str, "data": (address, not writable)}
    return np.asarray(SimpleNamespace(__array_interface__=layout, owner=owner))


def overlaps_itself(array: np.ndarray) -> bool:
    if array.flags.forc:
        return False
    axes = sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1)
    extent, nested = array.itemsize, True
    for stride, size in axes:
        nested, extent = nested and stride >= extent, extent + stride * (size - 1)
    if nested or extent < array.nbytes:
        return not nested
    # The axes interleave, and there is room for every element: only a look at each can tell.
    offsets = sum(np.ix_(*(np.arange(size) * stride for stride, size in axes)))
    return bool((np.diff(np.sort(offsets, axis=None)) < array.itemsize).any())


def share_memory(left: np.ndarray, right: np.ndarray) -> bool:
    """True also where it would take too long to tell."""
    try:
        return bool(np.shares_memory(left, right, max_work=_MOST_WORK))
    except np.exceptions.TooHardError:
        return True


def near_pairs(arrays: Mapping[Key, np.ndarray]) -> list[tuple[Key, Key]]:
    """The arrays whose ranges of addresses overlap. One may still lie in the gaps of the other."""
    return [(a, b) for a, b in combinations(arrays, 2) if np.may_share_memory(arrays[a], arrays[b])]


def connected(links: Sequence[tuple[Key, ...]]) -> list[tuple[Key, ...]]:
    """The connected components of the graph in which each link joins its members."""
    components: dict[Key, frozenset[Key]] = {}
    for link in links:
        union = frozenset(link).union(*(components.get(at, ()) for at in link))
        components |= dict.fromkeys(union, union)
    return sorted({tuple(sorted(component)) for component in components.values()})


def span_of(arrays: Sequence[np.ndarray], dtype: DType, writable: bool = True) -> np.ndarray | None:
    """All memory from the first element of any of the arrays to the last. None if their elements do not line up."""
    lows, highs = zip(*map(np.lib.array_utils.byte_bounds, arrays), strict=True)
    steps = [step for array in arrays for step in (*array.strides, address_of(array) - min(lows))]
    if any(array.itemsize != dtype.itemsize for array in arrays) or any(step % dtype.itemsize for step in steps):
        return None
    return array_at(min(lows), ((max(highs) - min(lows)) // dtype.itemsize,), dtype, arrays, writable=writable)
