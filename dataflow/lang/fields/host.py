"""Python's own way to the memory of a node, which needs no compiler."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import pools
from dataflow.ir import nodes as ir
from dataflow.ir.interpreter import convert
from dataflow.ir.pages import Level, block_shape, flat, split
from dataflow.lang.fields.layout import Ints, Layout, shape_of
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


class Host:
    def __init__(self, node: Layout, session: Session) -> None:
        self.node, self.session = node, session
        own = (node.values.name,) if node.kind == "place" else ()
        masks = (above.mask.name for above in node.sparse_path)
        self.names = (*own, *masks, *(level.pool for level in node.levels))
        self.views = {name: session.arrays[name].reshape(-1).data for name in self.names}

    def read(self, cell: Ints) -> Any:
        self.session.host_access(self.names, False)
        return self.views[self.node.name][self._address(self.node.levels, self.node.grid, cell)]

    def write(self, cell: Ints, value: Any) -> None:
        node, view = self.node, self.views[self.node.name]
        put(number := np.empty(1, node.dtype).data, 0, value)  # what is no number must activate nothing
        self.session.host_access(self.names, True)
        for above in node.sparse_path:
            self._activate(above, node.cell_of(above, cell))
        view[self._address(node.levels, node.grid, cell)] = number[0]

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
        count, sizes = int(pool[pools.USED]) + 1, block_shape(shape_of(container), self.node.levels)
        records = pool[pools.HEADER :][: count * pools.RECORD].reshape(count, pools.RECORD)
        slots = np.flatnonzero(records[:, pools.ACTIVE])
        blocks = self.session.arrays[container.name][: count * math.prod(sizes)].reshape(count, *sizes)
        return records[slots, pools.KEY], blocks[slots]

    def _address(self, levels: Sequence[Level], shape: Ints, index: Ints) -> int:
        if not levels:
            return int(flat(index, shape))
        block, position, size = split(index, shape, levels)
        slot = self.views[levels[-1].mask][self._address(levels[:-1], levels[-1].grid, block)]
        return int(slot * size + position)

    def _activate(self, node: Layout, cell: Ints) -> None:
        if node.kind == "pointer":
            self._activate_block(node.levels, cell)
            return
        mask: Any = self.views[node.mask.name]
        at = self._address(node.levels, shape_of(node.mask), node.mask_index(cell))
        mask[at] = max(mask[at], node.position_in_list(cell) + 1) if node.kind == "dynamic" else True

    def _activate_block(self, levels: Sequence[Level], block: Ints) -> None:
        """As `pool_activate` does in C."""
        level = levels[-1]
        table, pool, entry = (
            self.views[level.mask],
            self.views[level.pool],
            self._address(levels[:-1], level.grid, block),
        )
        if pool[pools.HEADER + (slot := table[entry]) * pools.RECORD + pools.ACTIVE]:
            return
        if not slot and (slot := pool[pools.FREE]):
            pool[pools.FREE] = pool[pools.HEADER + slot * pools.RECORD + pools.NEXT]
        if not slot:
            if pool[pools.USED] == pool[pools.CAPACITY]:
                raise MemoryError(
                    f"a pointer node has no room for more than {pool[pools.USED]} blocks. Deactivate some."
                )
            slot = pool[pools.USED] = pool[pools.USED] + 1
        record = pool[pools.HEADER + slot * pools.RECORD :]
        record[pools.ACTIVE] = pool[pools.CHANGED] = 1
        record[pools.KEY], record[pools.ENTRY], record[pools.NEXT] = flat(block, level.grid), entry, pools.TAKEN
        pool[pools.PEAK], table[entry] = max(pool[pools.PEAK], slot), slot
