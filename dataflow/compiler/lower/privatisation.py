"""Privatisation for reductions into paged containers, as when particles are spread over a sparse grid.

Threads reduce into copies, and a copy can only be made of blocks that exist. So the activations run first, as a map
of their own, which threads can share as it is.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from codegen import loops, pools
from codegen.expr import integer
from codegen.machine import Machine
from dataflow.compiler.algebra import Facts, Poly, var
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.pages import block_shape
from dataflow.compiler.ir.traversal import Exits, map_blocks, without
from dataflow.compiler.lower.pages import Paging, pool_of
from dataflow.compiler.rewrites.dead_code import remove_stores_to
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.schedule.threads import threading


def _only_reduced(body: AccessSummary) -> list[ir.Container]:
    written = (body.containers[name] for name in sorted(body.shared))
    return [one for one in written if one.pages and not one.role and body.reduction_of(one.name)]


class Copies(NamedTuple):
    """For each paged container that a body only reduces into, and activates no block of."""

    sizes: dict[str, Poly]
    """How many elements have memory."""
    counting: dict[str, loops.Statement]
    """What declares the variable in that size."""


def copies_for(body: AccessSummary, paging: Paging) -> Copies:
    copies = Copies({}, {})
    for container in _only_reduced(body):
        if container.pages and body.shared.isdisjoint(container.pages.masks):
            name, levels, used = container.name, container.pages.levels, paging.fresh("used")
            copies.counting[name] = loops.Declare(used, loops.Load(pool_of(levels[-1]), integer(pools.USED)))
            copies.sizes[name] = (var(used.name) + 1) * math.prod(block_shape(container.fixed_shape, levels))
    return copies


def activations_first(nest: ir.Map, facts: Facts, paging: Paging, machine: Machine) -> tuple[ir.Map, ir.Map] | None:
    """A map with the activations and the checks, and one with all else; if only that lets threads be used."""
    containers = paging.containers
    body = AccessSummary(nest.body, containers)
    masks = {levels[-1].mask for statement in body.statements if (levels := paging.activated(statement))}
    if not masks or not masks <= body.activated or not _only_reduced(body) or threading(nest, body, facts, machine):
        return None
    first = _trimmed(nest.body, body.shared - masks)
    if not AccessSummary(first, containers).read.isdisjoint(body.shared):
        return None
    second = replace(nest, body=_trimmed(without(nest.body, ir.Check), masks))
    rest = AccessSummary(second.body, containers)
    if threading(second, rest, facts, machine, copies_for(rest, paging).sizes) is None:
        return None
    return replace(nest, body=_without_inner_blocks(first, paging)), second


def _trimmed(block: ir.Block, unwanted: set[str]) -> ir.Block:
    return remove_stores_to(eliminate_dead_values(remove_stores_to(block, unwanted), loads_too=True), set())


def _without_inner_blocks(block: ir.Block, paging: Paging) -> ir.Block:
    """Of three neighbouring elements, the middle one lies in the block of one of the others."""
    if any(map(Exits().of, block)):
        return block
    targets = [s.target for s in block if isinstance(s, ir.Store) and paging.activated(s)]
    needed = set(targets)
    for axis in range(max((len(target.index) for target in targets), default=0)):
        for target in targets:
            if any(needed.issuperset(pair) for pair in _neighbours(target, axis)):
                needed.discard(target)
    kept = (s for s in block if not isinstance(s, ir.Store) or s.target in needed or not paging.activated(s))
    return tuple(map_blocks(statement, lambda inner: _without_inner_blocks(inner, paging)) for statement in kept)


def _neighbours(block: ir.Element, axis: int) -> Iterator[list[ir.Element]]:
    """For an index that is `element // size`, the blocks of the elements before and after."""
    before, after = block.index[:axis], block.index[axis + 1 :]
    for at in block.index[axis : axis + 1]:
        for atom in at.atoms():
            if atom.kind == "floordiv" and (atom.args[1].value or 0) > 1 and at.terms.get((atom,)) == 1:
                moved = (at - var(atom) + (atom.args[0] + by) // atom.args[1] for by in (-1, 1))
                yield [replace(block, index=(*before, other, *after)) for other in moved]
