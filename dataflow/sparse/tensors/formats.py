"""How a tensor is stored: a kind for each level, the axis that each level holds, and the type of its indices."""

import operator
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import INT64, DType

INT32 = np.dtype("int32")
LONGEST_SPARSE_AXIS = 2**62
"""Leaves room to compute one step beyond any coordinate."""
Levels = str | Sequence[str] | None

_KINDS = ("dense", "compressed", "singleton")
_NAMES = ("csr", "csc", "dcsr", "dcsc", "coo", "csf", "dense")


class TensorError(ValueError):
    """The arrays, the coordinates or the format that were given do not describe a tensor."""


class Format(NamedTuple):
    levels: tuple[str, ...]
    axes: tuple[int, ...]
    index_dtype: DType

    @property
    def is_dense(self) -> bool:
        return all(kind == "dense" for kind in self.levels)

    @property
    def array_names(self) -> tuple[str, ...]:
        """Level by level, and the values last."""
        return _array_names(self.levels)

    def is_unique(self, level: int) -> bool:
        """Above a singleton level, a coordinate is repeated for each entry under it."""
        return self.levels[level] == "dense" or self.levels[level + 1 : level + 2] != ("singleton",)

    def next_unique(self, level: int) -> int:
        """The last of the singleton levels right under this one, or else this one."""
        return next(at for at in range(level, len(self.levels)) if self.is_unique(at))

    def __str__(self) -> str:
        in_order = self.axes == tuple(sorted(self.axes))
        return ", ".join(self.levels) + ("" if in_order else f"; axes {', '.join(map(str, self.axes))}")


class Kind(NamedTuple):
    """All of an operand that an operation's code may depend on."""

    dtype: DType
    shape: tuple[int, ...]
    format: Format | None = None
    entries: int = 0
    """A tensor's number of stored values, rounded up to a power of two."""
    is_weak: bool = False
    """A Python number takes the type of what it meets."""


@cache
def _array_names(levels: tuple[str, ...]) -> tuple[str, ...]:
    parts = {"dense": (), "compressed": ("positions", "coordinates"), "singleton": ("coordinates",)}
    return *(f"{part}{level}" for level, kind in enumerate(levels) for part in parts[kind]), "values"


def checked_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        raise TensorError(f"the shape {shape!r} must hold integers") from None
    if not all(0 <= size <= LONGEST_SPARSE_AXIS for size in sizes):
        raise TensorError(f"the shape {sizes} must hold lengths from 0 to 2**62")
    return sizes


def index_type(largest: int, wish: Any = None) -> DType:
    """For coordinates and positions up to `largest`: what was asked for, or else 32 bits where they are enough."""
    needed = INT32 if largest < 2**31 else INT64
    if wish is None:
        return needed
    try:
        dtype = np.dtype(f"int{wish}" if type(wish) is int else wish)
    except TypeError:
        dtype = None
    if dtype is None or dtype not in (INT32, INT64):
        raise TensorError(f"the index type must be int32 or int64, not {wish!r}")
    if dtype.itemsize < needed.itemsize:
        raise TensorError(f"int32 indices cannot count to {largest}. Pass index_dtype=np.int64.")
    return dtype


def format_of(rank: int, levels: Levels, axes: Sequence[int] | None, index_dtype: DType) -> Format:
    """`levels` is a kind for each level, or a format's name. Without it, a matrix is CSR and any other tensor CSF."""
    if levels is None or isinstance(levels, str):
        levels, named_axes = _named(rank, (levels or ("csr" if rank == 2 else "csf")).lower())
        axes = named_axes if axes is None else axes
    kinds, order = tuple(levels), tuple(range(rank)) if axes is None else tuple(axes)
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise TensorError(f"{unknown[0]!r} is not a kind of level. Use {', '.join(map(repr, _KINDS))}.")
    if len(kinds) != rank:
        raise TensorError(f"a tensor with {rank} axes needs {rank} levels, not the {len(kinds)} of {list(kinds)}")
    if kinds[:1] == ("singleton",):
        raise TensorError("a singleton level needs a level above it. COO is ['compressed', 'singleton'].")
    if len(order) != rank or set(order) != set(range(rank)):
        raise TensorError(f"the axes {order} must name each of the {rank} axes once, counting from 0")
    return Format(kinds, tuple(map(int, order)), index_dtype)


def _named(rank: int, name: str) -> tuple[list[str], tuple[int, ...] | None]:
    if name in ("dense", "csf", "compressed"):
        return ["dense" if name == "dense" else "compressed"] * rank, None
    if name == "coo":
        return ["compressed", *["singleton"] * (rank - 1)][:rank], None
    if name not in _NAMES:
        raise TensorError(f"{name!r} is not a format. Use one of {', '.join(_NAMES)}, or list a kind for each level.")
    if rank != 2:
        raise TensorError(f"{name!r} is a format for matrices, but this tensor has {rank} axes. Use 'csf' or 'coo'.")
    return ["compressed" if name.startswith("d") else "dense", "compressed"], (1, 0) if name.endswith("c") else (0, 1)
