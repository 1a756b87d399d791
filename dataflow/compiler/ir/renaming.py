"""Rewrites that reach every depth of a block: other values for symbols, other names, other places for elements."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from dataflow.compiler.algebra import Poly, Span, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of, bound_by, map_blocks, substituted, walk


def rewritten(block: ir.Block, change: Callable[[ir.Statement], ir.Statement]) -> ir.Block:
    return tuple([map_blocks(change(statement), lambda inner: rewritten(inner, change)) for statement in block])


def with_values(block: ir.Block, values: Mapping[str, Poly]) -> ir.Block:
    """No symbol of the values may be bound in the block; `with_new_names` sees to that."""
    changed = {name: value for name, value in values.items() if value != var(name)}
    return rewritten(block, lambda statement: substituted(statement, changed)) if changed else block


def with_new_names(block: ir.Block, fresh: Callable[[str], str]) -> ir.Block:
    """A copy that can stand anywhere: all that it declares is named anew."""
    declared = [name for s in walk(block) for name in (bound_by(s), *(axis for axis, _ in axes_of(s))) if name]
    symbols = {name: fresh(name) for name in dict.fromkeys(declared)}
    containers = {s.container.name: fresh(s.container.name) for s in walk(block) if isinstance(s, ir.Allocate)}
    labels = {s.label: fresh(s.label) for s in walk(block) if isinstance(s, ir.Labelled)}
    values = {old: var(new) for old, new in symbols.items()}

    def change(old: ir.Statement) -> ir.Statement:
        new = substituted(old, values, symbols)
        if isinstance(new, ir.Let | ir.Load | ir.Pop | ir.Loop):
            new = replace(new, name=symbols[new.name])
        elif isinstance(new, ir.Map):
            new = replace(new, axes=tuple((symbols[name], span) for name, span in new.axes))
        elif isinstance(new, ir.Labelled | ir.Leave):
            new = replace(new, label=labels.get(new.label, new.label))
        elif isinstance(new, ir.Allocate):
            new = replace(new, container=replace(new.container, name=containers[new.container.name]))
        for name in containers.keys() & containers_used(new):
            new = moved(new, name, containers[name], lambda index: index)
        return new

    return rewritten(block, change)


def container_of(statement: ir.Statement) -> str:
    """The container of a load, a store or a memlet. It is empty for a statement that uses none, or several."""
    used = containers_used(statement)
    return used[0] if len(used) == 1 else ""


def containers_used(statement: ir.Statement) -> list[str]:
    """Those that a statement accesses outside its blocks, or that it is a memlet of."""
    if isinstance(statement, ir.Touch):
        return [statement.container]
    return [access.element.container for access in statement.accesses]


def containers_in(block: ir.Block) -> set[str]:
    return {name for statement in walk(block) for name in containers_used(statement)}


Relocation = Callable[[tuple[Poly, ...]], tuple[Poly, ...]]


def relocated(block: ir.Block, old: str, new: str, place: Relocation) -> ir.Block:
    """With one container's elements kept in another. `place` may shift and permute indices, and add or drop axes."""
    return rewritten(block, lambda s: moved(s, old, new, place) if old in containers_used(s) else s)


def moved(statement: ir.Statement, old: str, new: str, place: Relocation) -> ir.Statement:
    """Like `relocated`, outside the blocks of one statement that uses the container."""

    def element(one: ir.Element) -> ir.Element:
        return ir.Element(new, place(one.index), one.origin) if one.container == old else one

    if isinstance(statement, ir.Load | ir.Pop):
        return replace(statement, source=element(statement.source))
    if isinstance(statement, ir.Store):
        return replace(statement, target=element(statement.target))
    if isinstance(statement, ir.Call):
        operands = tuple(one._replace(element=element(one.element)) for one in statement.operands)
        return replace(statement, operands=operands)
    if isinstance(statement, ir.GraphNode):
        wires = (
            w._replace(touch=_moved_memlet(w.touch, new, place)) if w.touch.container == old else w
            for w in statement.wires
        )
        return replace(statement, wires=tuple(wires))
    assert isinstance(statement, ir.Touch)
    return _moved_memlet(statement, new, place)


def _moved_memlet(statement: ir.Touch, new: str, place: Relocation) -> ir.Touch:
    marks = tuple(var(ir.view_axis(axis)) for axis in range(len(statement.box)))
    box = []
    for at in place(marks):
        axis = next((axis for axis, mark in enumerate(marks) if mark.symbols <= at.symbols), None)
        box.append(Span.point(at) if axis is None else statement.box[axis].shifted(at - marks[axis]))
    return replace(statement, container=new, box=tuple(box))
