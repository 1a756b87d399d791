"""A node whose branch has stopped growing, and the containers that stand for it in the IR."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, Literal

from codegen.expr import BOOL, INT64, DType
from dataflow.compiler.algebra import as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.pages import Level, Pages

Ints = tuple[int, ...]


class Layout:
    """A cell is named by its position in `grid`, and covers `span` of the user's coordinates along each axis.

    A node's axes begin with those of the node above it. An active cell lies in active cells of all nodes above, and
    everything below an inactive cell is zero.
    """

    def __init__(self, kind: str, name: str, above: Layout | None, grid: Ints, shape: Ints) -> None:
        self.kind, self.name, self.above, self.grid, self.shape = kind, name, above, grid, shape
        self.span = tuple(size // cells for size, cells in zip(shape, grid, strict=True))
        self.children: list[Layout] = []
        self.dtype: DType = BOOL
        self.offset: Ints = (0,) * len(grid)
        self.axis = 0
        """For a dynamic node, the axis along which its lists grow."""
        self.path: tuple[Layout, ...] = (*(above.path if above else ()), self)
        self.levels: tuple[Level, ...] = above.levels if above else ()
        if kind == "pointer":
            self.levels += (Level(grid, f"{name}_mask", f"{name}_list", f"{name}_pool"),)
        if above:
            above.children.append(self)
        if math.prod(grid) >= 2**63:
            raise MemoryError(f"the shape {shape} has more than 2**63 elements. Make it smaller.")

    @cached_property
    def is_wide(self) -> bool:
        """Whether its coordinates need more than 32 bits."""
        return any(
            first < -(2**31) or first + size >= 2**31 for first, size in zip(self.offset, self.shape, strict=True)
        )

    @property
    def is_sparse(self) -> bool:
        return self.kind in ("pointer", "bitmasked", "dynamic")

    @cached_property
    def sparse_path(self) -> tuple[Layout, ...]:
        """The nodes that decide whether a cell is active, the outermost first."""
        return tuple(node for node in self.path if node.is_sparse)

    def walk(self) -> Iterator[Layout]:
        yield self
        for child in self.children:
            yield from child.walk()

    def cells_in(self, outer: Layout | None) -> Ints:
        """How many cells lie in one of a node above, along each axis."""
        return tuple(a // b for a, b in zip_longest(self.grid, outer.grid if outer else (), fillvalue=1))

    def cell_of(self, outer: Layout | None, cell: Sequence[Any]) -> tuple[Any, ...]:
        """The cell of a node above that one of this node's lies in."""
        rank = len(outer.grid) if outer else 0
        return tuple(at // cells for at, cells in zip(cell[:rank], self.cells_in(outer), strict=False))

    @property
    def capacity(self) -> int:
        """The most cells that one list of a dynamic node can hold."""
        return self.cells_in(self.above)[self.axis]

    def position_in_list(self, cell: Sequence[Any]) -> Any:
        is_cut = self.capacity < self.grid[self.axis]
        return cell[self.axis] % self.capacity if is_cut else cell[self.axis]

    def mask_index(self, cell: Sequence[Any]) -> tuple[Any, ...]:
        return self.cell_of(self.above, cell) if self.kind == "dynamic" else tuple(cell)

    # Containers

    @cached_property
    def values(self) -> ir.Container:
        return self._container(self.name, self.dtype, self.grid, "", tuple(-first for first in self.offset))

    @cached_property
    def mask(self) -> ir.Container:
        """Whether each cell is active; for a dynamic node, the length of each list."""
        return self._structure("mask")

    @cached_property
    def listed(self) -> ir.Container:
        """The mask as it was when the last loop over the node began."""
        return self._structure("list")

    @cached_property
    def pool(self) -> ir.Container:
        """A pointer's allocator. Inner pointers are collected with it, since their tables lie in its blocks."""
        levels = tuple(node.levels[-1] for node in self.walk() if node.kind == "pointer")
        return ir.Container(self.levels[-1].pool, BOOL, role="allocator", pages=Pages(levels))

    def _structure(self, role: Literal["mask", "list"]) -> ir.Container:
        if self.kind == "dynamic":
            return self._container(f"{self.name}_{role}", INT64, self.above.grid if self.above else (), role)
        return self._container(f"{self.name}_{role}", BOOL, self.grid, role)

    def _container(
        self, name: str, dtype: DType, grid: Ints, role: Literal["", "mask", "list"], offset: Ints = ()
    ) -> ir.Container:
        shape, pages = tuple(map(as_poly, grid)), Pages(self.levels) if self.levels else None
        shift = tuple(map(as_poly, offset or (0,) * len(grid)))
        return ir.Container(name, dtype, shape, ir.row_major(shape), offset=shift, role=role, pages=pages)
