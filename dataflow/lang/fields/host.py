"""Reads and writes a node's memory from Python, without compiling anything."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from codegen import pools
from codegen.expr import convert
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.pages import Level, block_shape, flat
from dataflow.lang.fields.layout import Ints, Layout
from dataflow.lang.launch.session import Session


def put(view: Any, at: Any, value: Any) -> None:
    """Store a number as a kernel would: floats are truncated, and integers wrap."""
    try:
        view[at] = value
    except (TypeError, ValueError, OverflowError):
        number = np.uint64(value % 2**64) if isinstance(value, int) else np.asarray(value)[()]
        if not isinstance(number, np.generic) or number.dtype.kind not in "biuf":
            raise TypeError(f"an element of a field holds one real number, not {value!r}") from None
        view[at] = convert(number, np.dtype(view.format)).item()


class _Finder:
    """Where an element of a container lies in its memory, given the cell of a node at or below it."""

    def __init__(self, grid: Ints, shape: Ints, levels: Sequence[Level], views: Mapping[str, Any]) -> None:
        self.steps = []
        for depth, own in enumerate((*(level.grid for level in levels), shape)):
            sizes = block_shape(own, levels[:depth])
            axes = [(axis, grid[axis] // own[axis], size) for axis, size in enumerate(sizes) if size > 1]
            self.steps.append((axes, views[levels[depth].mask] if depth < len(levels) else None))

    def __call__(self, cell: Ints) -> int:
        at = 0
        for axes, table in self.steps:
            for axis, span, size in axes:
                at = at * size + cell[axis] // span % size
            if table is not None:
                at = table[at]
        return at


class Host:
    def __init__(self, node: Layout, session: Session) -> None:
        self.node, self.session = node, session
        own = (node.values.name,) if node.kind == "place" else ()
        masks = (above.mask.name for above in node.sparse_path)
        self.names = (*own, *masks, *(level.pool for level in node.levels))
        self.views: dict[str, Any] = {name: session.arrays[name].reshape(-1).data for name in self.names}
        self._find = _Finder(node.grid, node.grid, node.levels, self.views)
        self._masks = [(above, self._mask_finder(above)) for above in node.sparse_path]
        self._number = np.empty(1, node.dtype).data

    def _mask_finder(self, above: Layout) -> _Finder:
        """A pointer's mask is its table, which lies in the blocks of the pointer before."""
        levels = above.levels[:-1] if above.kind == "pointer" else above.levels
        return _Finder(self.node.grid, above.mask.fixed_shape, levels, self.views)

    def read(self, cell: Ints) -> Any:
        self.session.host_access(self.names, False)
        return self.views[self.node.name][self._find(cell)]

    def write(self, cell: Ints, value: Any) -> None:
        put(self._number, 0, value)  # what is no number must activate nothing
        self.session.host_access(self.names, True)
        for above, find in self._masks:
            self._activate(above, find(cell), cell)
        self.views[self.node.name][self._find(cell)] = self._number[0]

    def elements(self) -> np.ndarray:
        """A copy of a field's container."""
        self.session.host_access(self.names, False)
        if not self.node.levels:
            return self.session.arrays[self.node.name].copy()
        keys, blocks = self._blocks(self.node.values)
        grid, sizes = self.node.levels[-1].grid, blocks.shape[1:]
        grid += (1,) * (len(sizes) - len(grid))
        whole = np.zeros(self.node.grid, self.node.dtype)
        tiled = whole.reshape([size for pair in zip(grid, sizes, strict=True) for size in pair])
        tiled[tuple(part for at in np.unravel_index(keys, grid) for part in (at, slice(None)))] = blocks
        return whole

    def allocated(self, chunk_size: int) -> int:
        self.session.host_access(self.names, False)
        node = self.node
        if node.kind == "pointer":
            return int(self.views[node.pool.name][pools.PEAK])
        lengths = self._blocks(node.mask)[1] if node.levels else self.session.arrays[node.mask.name]
        return int((-(-lengths // chunk_size)).sum())

    def _blocks(self, container: ir.Container) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of a paged container's active blocks, and their elements."""
        pool = self.session.arrays[self.node.levels[-1].pool]
        count, sizes = int(pool[pools.USED]) + 1, block_shape(container.fixed_shape, self.node.levels)
        records = pool[pools.HEADER :][: count * pools.RECORD].reshape(count, pools.RECORD)
        slots = np.flatnonzero(records[:, pools.ACTIVE])
        blocks = self.session.arrays[container.name][: count * math.prod(sizes)].reshape(count, *sizes)
        return records[slots, pools.KEY], blocks[slots]

    def _activate(self, above: Layout, at: int, cell: Ints) -> None:
        mask = self.views[above.mask.name]
        if above.kind == "bitmasked":
            mask[at] = True
        elif above.kind == "dynamic":
            mask[at] = max(mask[at], above.position_in_list(self.node.cell_of(above, cell)) + 1)
        elif not (pool := self.views[above.pool.name])[pools.HEADER + mask[at] * pools.RECORD + pools.ACTIVE]:
            pools.activate(pool, mask, at, flat(self.node.cell_of(above, cell), above.grid))
