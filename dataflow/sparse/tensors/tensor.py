"""The sparse tensor."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow.sparse.tensors import checks, packing
from dataflow.sparse.tensors.formats import Format, Kind, Levels, TensorError, checked_shape, format_of, index_type
from dataflow.sparse.tensors.packing import Arrays, Columns
from dataflow.sparse.tensors.routines import transposed


class Tensor:
    """A tensor of any rank, stored level by level. Its values may be changed in place; its structure never changes.

    `positions` and `coordinates` have an array, or None, for each level. They are checked, sorted and copied, and
    duplicates are summed. `from_dense` and `from_coordinates` are the easier ways to make one.
    """

    __slots__ = ("_arrays", "_format", "_kind", "_shape")
    __array_ufunc__ = None
    """So that `array * tensor` is an error, and not a dense copy that nobody asked for."""
    _arrays: Arrays
    _format: Format
    _shape: tuple[int, ...]
    _kind: Kind

    def __init__(
        self,
        shape: Sequence[int],
        levels: Levels,
        positions: Sequence[Any],
        coordinates: Sequence[Any],
        values: Any,
        axes: Sequence[int] | None = None,
        index_dtype: Any = None,
    ) -> None:
        shape = checked_shape(shape)
        format = format_of(len(shape), levels, axes, index_type(2**62))
        arrays = {"values": checks.as_values(values).copy()}
        for part, given in (("positions", positions), ("coordinates", coordinates)):
            if len(given) != len(shape):
                raise TensorError(f"{part} must have an array, or None, for each of the {len(shape)} levels")
            for level, array in enumerate(given):
                if (array is None) == (f"{part}{level}" in format.array_names):
                    needs = "needs its" if array is None else "has no"
                    raise TensorError(f"level {level} is {format.levels[level]}, so it {needs} {part}")
                if array is not None:
                    arrays[f"{part}{level}"] = checks.as_indices(f"the {part} of level {level}", array).copy()
        make = trusted if checks.is_canonical(arrays, shape, format) else from_unsorted
        made = make(shape, format, arrays).convert(index_dtype=index_type(_largest(shape, arrays), index_dtype))
        self._adopt(made._shape, made._format, made._arrays)

    def _adopt(self, shape: tuple[int, ...], format: Format, arrays: Arrays) -> None:
        self._shape, self._format, self._arrays = shape, format, {name: arrays[name] for name in format.array_names}
        self._kind = Kind(self.dtype, shape, format, 1 << self.nnz.bit_length())

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        return self._arrays["values"].dtype

    @property
    def index_dtype(self) -> DType:
        return self._format.index_dtype

    @property
    def levels(self) -> tuple[str, ...]:
        """The kind of each level, outermost first."""
        return self._format.levels

    @property
    def axes(self) -> tuple[int, ...]:
        """The axis that each level holds."""
        return self._format.axes

    @property
    def nnz(self) -> int:
        """The number of stored values, of which some may be zero."""
        return len(self._arrays["values"])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    @property
    def values(self) -> np.ndarray:
        return self._arrays["values"].view()

    @property
    def positions(self) -> tuple[np.ndarray | None, ...]:
        """For each compressed level, where each of its fibres begins, and where the last ends."""
        return tuple(_read_only(self._arrays.get(f"positions{level}")) for level in range(self.ndim))

    @property
    def coordinates(self) -> tuple[np.ndarray | None, ...]:
        """For each level that is not dense, the coordinate at each of its positions."""
        return tuple(_read_only(self._arrays.get(f"coordinates{level}")) for level in range(self.ndim))

    def to_coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates of the stored values, with a row for each axis, and those values."""
        return np.array(columns_of(self), self.index_dtype).reshape(self.ndim, self.nnz), self.values.copy()

    def to_dense(self) -> np.ndarray:
        try:
            dense = np.zeros(self._shape, self.dtype)
        except (ValueError, MemoryError):
            raise MemoryError(f"a dense array of shape {self._shape} is too large. Use to_coordinates().") from None
        dense[tuple(columns_of(self))] = self.values if self.ndim else self.values[0]
        return dense

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a sparse tensor cannot become an array without a copy")
        return np.asarray(self.to_dense(), dtype)

    def to_scipy(self) -> Any:
        """A `csr_array` or a `csc_array` for a tensor in one of those formats, and a `coo_array` for any other."""
        import scipy.sparse

        if self.ndim == 0:
            raise TensorError("SciPy has no sparse array without axes. Use to_dense().")
        if self.levels != ("dense", "compressed"):
            coordinates, values = self.convert("coo").to_coordinates()
            return scipy.sparse.coo_array((values, tuple(coordinates)), self._shape)
        kind = scipy.sparse.csr_array if self.axes == (0, 1) else scipy.sparse.csc_array
        return kind((self.values, self._arrays["coordinates1"], self._arrays["positions1"]), self._shape, copy=True)

    def convert(self, levels: Levels = None, axes: Sequence[int] | None = None, index_dtype: Any = None) -> Tensor:
        """A copy in another format. What is left out stays, except that new levels start from the axes in order.

        Zeros that only fill up a dense level are dropped.
        """
        if levels is None:
            levels, axes = self.levels, self.axes if axes is None else axes
        format = format_of(self.ndim, levels, axes, self.index_dtype)
        if format != self._format:
            is_padded = [kind for kind in self.levels if kind != "singleton"][-1:] != ["compressed"]
            stored = self.values != 0 if is_padded else slice(None)
            columns = [column[stored] for column in columns_of(self)]
            wish = index_dtype or (self.index_dtype if self.index_dtype.itemsize == 8 else None)
            return _rearranged(self, columns, self.values[stored], format, wish)
        dtype = index_type(_largest(self._shape, self._arrays), index_dtype or self.index_dtype)
        arrays = {name: array.astype(self.dtype if name == "values" else dtype) for name, array in self._arrays.items()}
        return trusted(self._shape, format._replace(index_dtype=dtype), arrays)

    def __repr__(self) -> str:
        return f"<sparse tensor of {self.dtype}, shape {self._shape}, {self.nnz} stored ({self._format})>"


def _read_only(array: np.ndarray | None) -> np.ndarray | None:
    """A view that cannot be made writable again."""
    return None if array is None else np.asarray(memoryview(array).toreadonly())  # type: ignore[arg-type]


def _largest(shape: Sequence[int], arrays: Arrays) -> int:
    return max([*shape, *(len(array) for name, array in arrays.items() if name.startswith("coordinates"))], default=0)


def trusted(shape: tuple[int, ...], format: Format, arrays: Arrays) -> Tensor:
    """A tensor around arrays that are known to be sound and sorted."""
    tensor = object.__new__(Tensor)
    tensor._adopt(shape, format, arrays)
    return tensor


def from_unsorted(shape: tuple[int, ...], format: Format, arrays: Arrays) -> Tensor:
    """A tensor from arrays that are sound, but may be out of order or hold duplicates."""
    return from_entries(shape, columns_of(trusted(shape, format, arrays)), arrays["values"], format, format.index_dtype)


def kind_of(tensor: Tensor) -> Kind:
    return tensor._kind


def arrays_in(tensor: Tensor, format: Format) -> Iterable[np.ndarray]:
    """What a program that is compiled for a format takes. It may load the first elements of each, and ignore them."""
    if tensor._format != format:  # stored zeros stay, since a stored zero times NaN is NaN
        tensor = _rearranged(tensor, columns_of(tensor), tensor.values, format, format.index_dtype)
    arrays = tensor._arrays
    if len(arrays["values"]):
        return arrays.values()
    return [np.append(array, np.zeros(2, array.dtype)) for array in arrays.values()]


def columns_of(tensor: Tensor) -> list[np.ndarray]:
    """For each axis, the coordinate of every stored value."""
    by_level = packing.unpacked(tensor._arrays, [tensor.shape[axis] for axis in tensor.axes], tensor._format)
    return [by_level[tensor.axes.index(axis)] for axis in range(tensor.ndim)]


def _rearranged(tensor: Tensor, columns: Columns, values: np.ndarray, format: Format, wish: Any) -> Tensor:
    """Some of a tensor's entries, which come in its order, in a format. The values are copied."""
    format = format._replace(index_dtype=index_type(max(0, len(values), *tensor.shape), wish))
    if (arrays := transposed(columns, values, tensor.shape, tensor.axes, format)) is not None:
        return trusted(tensor.shape, format, arrays)
    return from_entries(tensor.shape, columns, values.copy(), format, wish)


def from_entries(shape: tuple[int, ...], columns: Columns, values: np.ndarray, format: Format, wish: Any) -> Tensor:
    """Takes a column for each axis, in range but in any order. The tensor may keep `values`."""
    format = format._replace(index_dtype=index_type(max(0, len(values), *shape), wish))
    sizes = [shape[axis] for axis in format.axes]
    columns, values, _ = packing.sorted_entries([columns[axis] for axis in format.axes], values, sizes)
    return trusted(shape, format, packing.packed(columns, values, sizes, format))
