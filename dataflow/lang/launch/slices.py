"""Parts of a flat block that do just one of its jobs."""

from __future__ import annotations

from collections.abc import Set

from dataflow.ir import nodes as ir
from dataflow.ir.traversal import map_blocks
from dataflow.passes.prune import pruned
from dataflow.transforms.dead_code import without_stores_to


def without_stores(block: ir.Block, names: Set[str]) -> ir.Block:
    """Also without all that only served them."""
    while (smaller := pruned(without_stores_to(block, set(names)), loads_too=True)) != block:
        block = smaller
    return block


def without(block: ir.Block, *kinds: type) -> ir.Block:
    return tuple(map_blocks(s, lambda inner: without(inner, *kinds)) for s in block if not isinstance(s, kinds))
