"""Between tensors and compiled programs: the arrays that go in, and those that come out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import REDUCTIONS
from dataflow.errors import ArgumentError
from dataflow.sparse.tensors import packing
from dataflow.sparse.tensors.formats import Format, TensorError, index_type
from dataflow.sparse.tensors.making import borrowed, is_scipy
from dataflow.sparse.tensors.tensor import Tensor, from_entries, trusted


class Layout(NamedTuple):
    """How a program returns a sparse result: an array of coordinates for each of `axes`, then the values."""

    axes: tuple[int, ...]
    has_rows: bool
    """In place of the first coordinates, where each row ends; 0 for a row that the loops passed over."""
    is_sorted: bool
    """Otherwise the entries come in any order, and those at one place are still to be reduced."""
    reduction: str
    counts_zeros: bool

    def as_integers(self) -> list[int]:
        numbers = *self.axes, self.has_rows, self.is_sorted, REDUCTIONS.index(self.reduction), self.counts_zeros
        return list(map(int, numbers))

    @classmethod
    def from_integers(cls, numbers: list[int], rank: int) -> tuple[Layout, list[int]]:
        """The layout at the start of the list, and the numbers that follow it."""
        has_rows, is_sorted, reduction, counts_zeros, *rest = numbers[rank:]
        layout = cls(tuple(numbers[:rank]), bool(has_rows), bool(is_sorted), REDUCTIONS[reduction], bool(counts_zeros))
        return layout, rest


def as_tensor(name: str, value: Any, numbered: bool = False) -> Tensor | None:
    """None for an operand that is not sparse. See `borrowed` for `numbered`."""
    if isinstance(value, Tensor):
        return value
    try:
        return borrowed(value, numbered) if is_scipy(value) else None
    except TensorError as error:
        raise ArgumentError(f"the operand {name!r} cannot be used: {error}") from None


def _cut(array: np.ndarray, count: int) -> np.ndarray:
    """The first elements. The rest is freed only if it is much: the next result would not fit in a shrunk block."""
    if len(array) <= count + count // 8:
        return array[:count]
    if not array.flags.owndata:
        return array[:count].copy()
    array.resize(count, refcheck=False)  # nothing else refers to it yet
    return array


def assembled(returned: Sequence[np.ndarray], format: Format) -> Tensor:
    """From a program's results. The last holds the layout, the number of entries, the shape and the reduced ranges."""
    layout, (count, *sizes) = Layout.from_integers(returned[-1].tolist(), rank := len(format.levels))
    shape, points = tuple(sizes[:rank]), math.prod(sizes[rank:])
    index_type(max(shape), format.index_dtype)
    *columns, values = (
        array if layout.has_rows and not at else _cut(array, count) for at, array in enumerate(returned[:-1])
    )
    if index_type(len(values)).itemsize > format.index_dtype.itemsize:
        format = format._replace(index_dtype=index_type(len(values)))
    if layout.has_rows:
        positions = np.maximum.accumulate(columns[0]).astype(format.index_dtype, copy=False)
        if format.levels == ("dense", "compressed"):
            coordinates = columns[1].astype(format.index_dtype, copy=False)
            return trusted(shape, format, {"positions1": positions, "coordinates1": coordinates, "values": values})
        columns[0] = np.repeat(np.arange(len(positions) - 1), np.diff(positions))
    if not layout.is_sorted:
        sizes = [shape[axis] for axis in layout.axes]
        ordered, values, counts = packing.sorted_entries(columns, values, sizes, layout.reduction)
        columns = list(ordered)
        if layout.counts_zeros:
            skipped = (1 if counts is None else counts) < min(points, 2**62)
            values = np.where(skipped, getattr(np, layout.reduction)(values, values.dtype.type(0)), values)
    if format.levels == ("compressed",):
        positions = np.array([0, len(values)], format.index_dtype)
        coordinates = columns[0].astype(format.index_dtype, copy=False)
        return trusted(shape, format, {"positions0": positions, "coordinates0": coordinates, "values": values})
    by_axis = [columns[layout.axes.index(axis)] for axis in range(len(shape))]
    return from_entries(shape, by_axis, values, format, format.index_dtype)
