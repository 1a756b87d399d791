"""Tensors from dense arrays, from coordinates, and from SciPy."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from dataflow.sparse.tensors import checks
from dataflow.sparse.tensors.formats import INT32, Format, Levels, TensorError, checked_shape, format_of, index_type
from dataflow.sparse.tensors.packing import Arrays
from dataflow.sparse.tensors.tensor import Tensor, from_entries, from_unsorted, trusted


def from_dense(array: Any, levels: Levels = None, axes: Sequence[int] | None = None, index_dtype: Any = None) -> Tensor:
    """The elements that are not zero.

    `levels` lists "dense", "compressed" or "singleton" for each level, or names a format: "csr", "csc", "dcsr",
    "dcsc", "coo", "csf" or "dense". `axes` says which axis each level holds. Indices have 32 bits if that is enough.
    """
    if isinstance(array, Tensor) or is_scipy(array):
        raise TensorError("from_dense takes a dense array. Use Tensor.convert or from_scipy for a sparse one.")
    values = checks.as_values(array)
    format = format_of(values.ndim, levels, axes, INT32)
    if values.ndim == 0:
        return from_entries((), [], values.reshape(1).copy(), format, index_dtype)
    in_storage_order = values.transpose(format.axes)
    by_level = np.nonzero(in_storage_order != 0)
    columns = [by_level[format.axes.index(axis)] for axis in range(values.ndim)]
    return from_entries(values.shape, columns, in_storage_order[by_level], format, index_dtype)


def from_coordinates(
    coordinates: Any,
    values: Any,
    shape: int | Sequence[int] | None = None,
    levels: Levels = None,
    axes: Sequence[int] | None = None,
    index_dtype: Any = None,
) -> Tensor:
    """`coordinates` has an array for each axis, as in `(rows, columns)`; a vector's may stand alone.

    They may come in any order, and duplicates are summed. One value stands for all. Without a shape, the tensor is
    just large enough.
    """
    sizes = None if shape is None else checked_shape(shape)
    is_vector = np.ndim(coordinates[0]) == 0 if len(coordinates) else sizes != ()
    given = [coordinates] * (len(sizes) if sizes and not len(coordinates) else 1) if is_vector else coordinates
    stored = checks.as_values(values)
    if sizes is not None and len(given) != len(sizes):
        raise TensorError(
            f"the shape {sizes} needs {len(sizes)} arrays of coordinates, one for each axis, not {len(given)}. "
            "If there is a row for each entry, transpose them."
        )
    columns = [checks.as_indices(f"the coordinates on axis {axis}", column) for axis, column in enumerate(given)]
    stored = np.full(len(columns[0]) if columns else 1, stored) if stored.ndim == 0 else stored.copy()
    if sizes is None:
        sizes = checked_shape(int(column.max(initial=-1)) + 1 for column in columns)
    for axis, column in enumerate(columns):
        if stored.shape != column.shape:
            raise TensorError(f"axis {axis} has {len(column)} coordinates, but the values have shape {stored.shape}")
        checks.require_in_range(column, axis, sizes[axis])
    if levels is None and len(sizes) == 2 and sizes[axes[0] if axes else 0] > 16 * len(stored) + (1 << 20):
        levels = "csf"  # CSR would take memory for each row, however few of them hold anything
    return from_entries(sizes, columns, stored, format_of(len(sizes), levels, axes, INT32), index_dtype)


def from_scipy(
    matrix: Any, levels: Levels = None, axes: Sequence[int] | None = None, index_dtype: Any = None
) -> Tensor:
    """A copy that is checked once, where SciPy's own array is checked by each call. It keeps CSR, CSC and COO."""
    if not is_scipy(matrix):
        raise TensorError(f"from_scipy takes a sparse array or matrix of SciPy, not {type(matrix).__name__}")
    return borrowed(matrix).convert(levels, axes, index_dtype)


def is_scipy(value: Any) -> bool:
    """Without importing SciPy: whoever has one of its arrays has done that."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def borrowed(matrix: Any, numbered: bool = False) -> Tensor:
    """A tensor for the length of one call: over SciPy's own arrays if they are CSR, CSC or COO, and in order.

    With `numbered`, entries that are out of order are not sorted, but get their own numbers as one more axis.
    """
    if matrix.format not in ("csr", "csc", "coo"):
        matrix = _as_csr(matrix)
    shape, values = checked_shape(matrix.shape), checks.as_values(matrix.data)
    if matrix.format == "coo":
        levels = ("compressed", *["singleton"] * (len(shape) - 1))
        given = {f"coordinates{axis}": column for axis, column in enumerate(matrix.coords)}
        given["positions0"] = np.array([0, len(values)], index_type(len(values)))
    else:
        levels, last = ("dense", "compressed")[-len(shape) :], len(shape) - 1
        count = int(matrix.indptr[-1]) if len(matrix.indptr) else 0
        spare = slice(count if 0 <= count <= len(values) == len(matrix.indices) else None)  # SciPy allows room to grow
        given, values = {f"positions{last}": matrix.indptr, f"coordinates{last}": matrix.indices[spare]}, values[spare]
    indices = {name: checks.as_indices(f"the {name[:-1]} of level {name[-1]}", one) for name, one in given.items()}
    dtype = np.result_type(index_type(max(*shape, len(values))), *indices.values())
    arrays = {name: np.ascontiguousarray(array, dtype) for name, array in indices.items()}
    axes = tuple(range(len(shape)))[:: -1 if matrix.format == "csc" else 1]
    format, arrays["values"] = Format(levels, axes, dtype), values
    if checks.is_canonical(arrays, shape, format):
        return trusted(shape, format, arrays)
    return (_numbered if numbered and not _sums_may_wrap(values) else from_unsorted)(shape, format, arrays)


def _sums_may_wrap(values: np.ndarray) -> bool:
    """Duplicates are summed in the tensor's own type. An operation that added them up might use a wider one."""
    if values.dtype.kind not in "iu":
        return values.dtype.kind == "b"
    return len(values) * max(int(values.max(initial=0)), -int(values.min(initial=0))) > np.iinfo(values.dtype).max


def _numbered(shape: tuple[int, ...], format: Format, arrays: Arrays) -> Tensor:
    """The numbers take the place of the compressed level, which moves down as a singleton. So all is in order."""
    level, count = format.levels.index("compressed"), len(arrays["values"])
    levels = (*format.levels[:level], "compressed" if level else "dense", *["singleton"] * (len(shape) - level))
    moved = {f"coordinates{at + 1}": arrays[f"coordinates{at}"] for at in range(level, len(shape))}
    if level:
        moved[f"coordinates{level}"] = np.arange(count, dtype=format.index_dtype)
    axes = (*format.axes[:level], len(shape), *format.axes[level:])
    return trusted((*shape, count), Format(levels, axes, format.index_dtype), arrays | moved)


def _as_csr(matrix: Any) -> Any:
    if matrix.format == "bsr":  # SciPy converts it without a look at its positions
        blocks = tuple(size // block for size, block in zip(matrix.shape, matrix.blocksize, strict=True))
        values = np.empty(len(matrix.data), bool)
        arrays = {"positions1": matrix.indptr, "coordinates1": matrix.indices, "values": values}
        checks.is_canonical(arrays, blocks, Format(("dense", "compressed"), (0, 1), matrix.indices.dtype))
    return matrix.tocsr()
