"""Whether the arrays of a tensor are sound. Generated code relies on it, and does not check coordinates again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dataflow import dtypes
from dataflow.sparse.tensors.formats import Format, TensorError
from dataflow.sparse.tensors.packing import rises
from dataflow.sparse.tensors.routines import WORTH_COMPILING, is_sound_and_sorted


def as_values(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray) and type(values).__name__ == "MaskedArray":
        raise TensorError("the values are a masked array, whose mask would be ignored. Pass .filled(0).")
    array = np.asarray(values)
    try:
        dtype = dtypes.typeclass(array.dtype.newbyteorder("=")).dtype
    except TypeError as error:
        raise TensorError(f"the values cannot be stored: {error}") from None
    return array.astype(dtype, copy=False)


def as_indices(what: str, given: Any) -> np.ndarray:
    """Floats are taken if they are whole, as they come from `np.loadtxt`."""
    array = np.asarray(given)
    if array.ndim != 1:
        raise TensorError(f"{what} must be a one-dimensional array, not one of shape {array.shape}")
    if array.dtype.kind == "i" and array.dtype.isnative:
        return array
    if array.dtype.kind == "f":  # from 2**53 on, a float may be an integer that has been rounded
        fits = ((np.abs(array) < np.float64(2**53)) & (array == np.floor(array))).all()
    else:
        fits = array.dtype.kind in "iu" and (array < 2**63).all()
    if not fits:
        raise TensorError(
            f"{what} must be integers of at most 63 bits, or whole floats below 2**53, which these {array.dtype} "
            "values are not"
        )
    return array.astype(np.int64)


def require_in_range(column: np.ndarray, axis: int, size: int) -> None:
    if len(column) and (column.min() < 0 or column.max() >= size):
        at = int(np.argmax((column < 0) | (column >= size)))
        raise TensorError(
            f"entry {at} has the coordinate {column[at]} on axis {axis}, which is out of range: that axis has length "
            f"{size}, and coordinates count from 0"
        )


def is_canonical(arrays: Mapping[str, np.ndarray], shape: Sequence[int], format: Format) -> bool:
    """Whether every fibre is sorted and free of duplicates. Raises `TensorError` unless the arrays are sound."""
    room, canonical = 1, True
    for level, (kind, axis) in enumerate(zip(format.levels, format.axes, strict=True)):
        if kind == "dense":
            room *= shape[axis]
            continue
        coordinates = arrays[f"coordinates{level}"]
        if kind == "singleton":
            _require_length(f"the coordinates of level {level}", coordinates, room)
            require_in_range(coordinates, axis, shape[axis])
            continue
        positions = arrays[f"positions{level}"]
        _require_length(f"the positions of level {level}", positions, room + 1)
        room = len(coordinates)
        is_screened = room >= WORTH_COMPILING and format.is_unique(level)
        if not is_screened or not is_sound_and_sorted(positions, coordinates, shape[axis]):
            _require_positions(positions, room, level)
            require_in_range(coordinates, axis, shape[axis])
            canonical &= _is_sorted(arrays, format, level)
    _require_length("the values", arrays["values"], room)
    return canonical


def _require_length(what: str, array: np.ndarray, length: int) -> None:
    if array.shape != (length,):
        raise TensorError(f"{what} have the shape {array.shape}, but the shape and the levels above need {length}")


def _require_positions(positions: np.ndarray, count: int, level: int) -> None:
    what = f"the positions of level {level}"
    if positions[0] != 0:
        raise TensorError(f"{what} must start at 0, not at {positions[0]}")
    if (falls := positions[1:] < positions[:-1]).any():
        at = int(np.argmax(falls))
        raise TensorError(f"{what} must never fall, but go from {positions[at]} to {positions[at + 1]} at {at + 1}")
    if positions[-1] != count:
        raise TensorError(f"{what} must end at the number of its coordinates, {count}, not at {positions[-1]}")


def _is_sorted(arrays: Mapping[str, np.ndarray], format: Format, level: int) -> bool:
    """A level is sorted together with the singletons under it."""
    last = format.next_unique(level)
    columns, starts = [arrays[f"coordinates{at}"] for at in range(level, last + 1)], arrays[f"positions{level}"]
    for at, column in enumerate(columns, level):
        _require_length(f"the coordinates of level {at}", column, len(columns[0]))
    later = rises(columns, len(columns[0]))
    later[starts[(starts > 0) & (starts < len(columns[0]))] - 1] = True
    return bool(later.all())
