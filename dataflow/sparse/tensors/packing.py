"""Between a list of entries and the arrays of a format. Coordinates come as one column for each level."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dataflow.sparse.tensors.formats import Format, TensorError

Columns = Sequence[np.ndarray]
Arrays = dict[str, np.ndarray]
"""By the names of `Format.array_names`."""


class Entries(NamedTuple):
    """As a file lists them: a column for each axis, counting from 0."""

    columns: Columns
    values: np.ndarray
    shape: tuple[int, ...]


def changes(columns: Columns, count: int) -> np.ndarray:
    """For each entry, whether it differs from the one before it."""
    differs = np.zeros(count, bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def rises(columns: Columns, count: int) -> np.ndarray:
    """For each entry but the first, whether it sorts after the one before it."""
    later = np.zeros(max(count - 1, 0), bool)
    for at, column in enumerate(reversed(columns)):
        later = (column[1:] > column[:-1]) | ((column[1:] == column[:-1]) & later) if at else column[1:] > column[:-1]
    return later


def _sorting(columns: Columns, sizes: Sequence[int], count: int) -> np.ndarray:
    """The permutation that sorts the entries. It is stable, so that duplicates are summed in the order given."""
    if math.prod(sizes) << (bits := count.bit_length()) >= 2**63:
        return np.lexsort(tuple(columns[::-1]))
    # With each entry's number in the low bits of its key, a plain sort does it, and that one is vectorised.
    keys = np.zeros(count, np.int64)
    for column, size in zip(columns, sizes, strict=True):
        keys *= size
        keys += column
    keys <<= bits
    keys |= np.arange(count)
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def sorted_entries(
    columns: Columns, values: np.ndarray, sizes: Sequence[int], reduction: str = "add"
) -> tuple[Columns, np.ndarray, np.ndarray | None]:
    """In order, with duplicates combined. Last comes how many entries went into each, or None if none were."""
    count = len(values)
    if rises(columns, count).all():
        return columns, values, None
    order = _sorting(columns, sizes, count)
    columns, values = [column.take(order) for column in columns], values.take(order)
    if (firsts := changes(columns, count)).all():
        return columns, values, None
    starts = np.flatnonzero(firsts)
    with np.errstate(all="ignore"):
        combined = getattr(np, reduction).reduceat(values, starts, dtype=values.dtype)
    return [column[starts] for column in columns], combined, np.diff(starts, append=count)


def packed(columns: Columns, values: np.ndarray, sizes: Sequence[int], format: Format) -> Arrays:
    """Takes sorted entries without duplicates. The values may be the array that was given."""
    arrays: Arrays = {}
    parents, room = np.zeros(len(values), np.int64), 1
    """Each entry's position in the level above, and how many positions that level has."""
    for level, (kind, column, size) in enumerate(zip(format.levels, columns, sizes, strict=True)):
        if kind == "dense":
            room *= size
            if room > 2**40:
                raise MemoryError(f"the dense level {level} would have {room} positions. Make it compressed.")
            parents *= size
            parents += column
        elif kind == "compressed":
            last = format.next_unique(level)
            is_leaf = last == len(sizes) - 1
            firsts = slice(None) if is_leaf else changes([parents, *columns[level : last + 1]], len(values))
            arrays[f"positions{level}"] = positions = np.zeros(room + 1, format.index_dtype)
            np.cumsum(np.bincount(parents[firsts], minlength=room), out=positions[1:])
            arrays[f"coordinates{level}"] = column[firsts].astype(format.index_dtype)
            room = int(positions[-1])
            parents = np.arange(room) if isinstance(firsts, slice) else np.cumsum(firsts) - 1
        else:
            arrays[f"coordinates{level}"] = coordinates = np.zeros(room, format.index_dtype)
            coordinates[parents] = column
            if (room and not size) or (coordinates[parents] != column).any():
                raise TensorError(
                    f"level {level} is a singleton under a dense level, so it holds exactly one coordinate for each "
                    "position there, and this tensor does not. Make one of the two levels compressed."
                )
    if room != len(values):
        given, values = values, np.zeros(room, values.dtype)
        values[parents] = given
    return arrays | {"values": values}


def unpacked(arrays: Mapping[str, np.ndarray], sizes: Sequence[int], format: Format) -> list[np.ndarray]:
    """The coordinates of every stored value."""
    columns, room = list[np.ndarray](), 1
    for level, (kind, size) in enumerate(zip(format.levels, sizes, strict=True)):
        if kind == "dense":
            own = np.tile(np.arange(size if room else 0, dtype=format.index_dtype), room)
            columns = [np.repeat(column, size) for column in columns]
        else:
            own = arrays[f"coordinates{level}"]
        if kind == "compressed":
            lengths = np.diff(arrays[f"positions{level}"])
            columns = [np.repeat(column, lengths) for column in columns]
        columns, room = [*columns, own], len(own)
    return columns
