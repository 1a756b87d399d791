"""Redundant-activation elimination, within one kernel.

As translated, every store to a sparse field activates its cell, and every loop first copies its node's mask to a list.

    for i in x: activate(x, i); x[i] = 1        ->        for i in x: x[i] = 1

An activation goes if its cell is known to be active, and is hoisted if every iteration repeats it. A list goes if its
mask cannot change during the loop.
"""

from collections.abc import Mapping
from dataclasses import replace

from codegen.expr import Var
from dataflow.compiler.algebra import Facts, Poly, symbols_among, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, inside
from dataflow.compiler.ir.renaming import relocated
from dataflow.compiler.ir.traversal import Exits, axes_of, bound_by, map_blocks, read_by, substituted, walk, written_by
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.lang.fields.cells import Cell
from dataflow.lang.fields.layout import Layout

Known = set[tuple[Layout, Cell]]
"""Cells that are sure to be active."""


def simplify_activations(block: ir.Block, owners: Mapping[str, Layout]) -> tuple[ir.Block, list[str]]:
    """Returns the new block, and the lists that it no longer uses. `owners` gives the node of each container."""
    if not any(node.is_sparse for node in owners.values()):
        return block, []
    block = _Activations(block, owners).block(block, Facts(), set(), in_loop=False)
    snapshots = [
        node for name, node in owners.items() if node.kind in ("bitmasked", "dynamic") and name == node.listed.name
    ]
    unused = [node for node in snapshots if not _changes_under_a_loop(block, node)]
    for node in unused:
        block = _without_generation(block, node.listed.name)
        block = relocated(block, node.listed.name, node.mask.name, lambda index: index)
    return eliminate_dead_values(block), [node.listed.name for node in unused]


def _changes_under_a_loop(block: ir.Block, node: Layout) -> bool:
    loops = (statement.body for statement in walk(block) if isinstance(statement, ir.Map))
    return any(node.listed.name in read_by(body) and node.mask.name in written_by(body) for body in loops)


def _without_generation(block: ir.Block, listed: str) -> ir.Block:
    """Without the maps that fill a list: those that write it, and do not read it as a loop over its node would."""

    def fills(statement: ir.Statement) -> bool:
        body = statement.body if isinstance(statement, ir.Map) else ()
        return written_by(body) == {listed} and listed not in read_by(body)

    return tuple(map_blocks(s, lambda inner: _without_generation(inner, listed)) for s in block if not fills(s))


class _Activations:
    """Only masks that the program never clears are reasoned about, so a cell that was active stays so."""

    def __init__(self, program: ir.Block, owners: Mapping[str, Layout]) -> None:
        stores = (statement for statement in walk(program) if isinstance(statement, ir.Store))
        cleared = {store.target.container for store in stores if store.reduction is None}
        self.masks = {node.mask.name: node for node in owners.values() if node.is_sparse}
        steady = {name: node for name, node in self.masks.items() if name not in cleared}
        self.steady = steady | {node.listed.name: node for node in steady.values()}
        self.values: dict[str, Poly] = {}
        self.loaded_from: dict[str, tuple[Layout, Cell]] = {}
        """The node and the cell of each symbol that was loaded from a mask or a list."""

    def block(self, block: ir.Block, facts: Facts, known: Known, in_loop: bool) -> ir.Block:
        result: list[ir.Statement] = []
        for statement in block:
            match statement:
                case ir.Let(name, value) if (index := as_index(value)) is not None:
                    self.values[name] = index.subs(self.values)
                case ir.Load(name, source) if source.container in self.steady:
                    self.loaded_from[name] = self.steady[source.container], self.cell(source, facts)
                case ir.Store(target, _, reduction) if reduction and target.container in self.steady:
                    statement = replace(statement, target=replace(target, index=self.cell(target, facts)))
                    if self.is_redundant(statement, facts, known):
                        continue
                case ir.Branch(Var(name) as condition, body, otherwise) if name in self.loaded_from:
                    arms = ((body, known | self.around(*self.loaded_from[name], facts)), (otherwise, set(known)))
                    statement = ir.Branch(condition, *(self.block(arm, facts, sure, in_loop) for arm, sure in arms))
                case ir.Map() | ir.Loop():
                    within = inside(substituted(statement, self.values), facts)
                    loop = replace(statement, body=self.block(statement.body, within, set(known), True))
                    *before, statement = self.hoisted(loop, facts) if in_loop else [loop]
                    result += before
                case _:
                    statement = map_blocks(statement, lambda inner: self.block(inner, facts, set(known), in_loop))
            result.append(statement)
        return tuple(result)

    def cell(self, element: ir.Element, facts: Facts) -> Cell:
        return tuple(facts.simplify(at.subs(self.values)) for at in element.index)

    def around(self, node: Layout, cell: Cell, facts: Facts) -> Known:
        return {(above, tuple(map(facts.simplify, node.cell_of(above, cell)))) for above in node.sparse_path}

    def is_redundant(self, activation: ir.Store, facts: Facts, known: Known) -> bool:
        """Whether it is sure to change nothing. What it activates becomes known."""
        node, index = self.steady[activation.target.container], activation.target.index
        if node.kind == "dynamic":
            if (length := as_index(activation.value)) is None:
                return False
            length = facts.simplify(length.subs(self.values))
            seen = [var(name) for name, source in self.loaded_from.items() if source == (node, index)]
            # Nothing is known about a length but within a loop over its list, where it is also in scope.
            if any(facts.implies(one - length) for one in seen):
                return True
            index = (*index, length)
        was_known = (node, index) in known
        known.add((node, index))
        return was_known

    def hoisted(self, loop: ir.Map | ir.Loop, facts: Facts) -> list[ir.Statement]:
        """An activation that every iteration repeats goes in front of the loop, unless the loop could notice."""
        axes = axes_of(loop)
        runs = all((span.steps.value or 0) > 0 for _, span in axes)
        if not runs or any(map(Exits().of, loop.body)) or not read_by(loop.body).isdisjoint(self.masks):
            return [loop]
        varying = {name for name, _ in axes} | {bound_by(statement) for statement in loop.body}

        def moves(statement: ir.Statement) -> bool:
            if not isinstance(statement, ir.Store) or statement.reduction != "bitwise_or":
                return False
            node, index = self.steady.get(statement.target.container), statement.target.index
            if node is None or not varying.isdisjoint(symbols_among(*index)):
                return False
            # A bad index is left for the store's own check to report.
            return all(
                facts.implies(at) and facts.implies(size - 1 - at) for at, size in zip(index, node.grid, strict=True)
            )

        moving = [statement for statement in loop.body if moves(statement)]
        return [*moving, replace(loop, body=tuple(statement for statement in loop.body if statement not in moving))]
