"""Rewrites that reach every depth of a block: other values for symbols, other names, other homes for elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from codegen.expr import Expr, Var, map_leaves
from dataflow.compiler.algebra.poly import Poly, var
from dataflow.compiler.algebra.span import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of, bound_by, map_blocks, map_expressions, substituted, walk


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

    def leaf(old: Expr) -> Expr:
        if isinstance(old, Var):
            return Var(symbols.get(old.name, old.name), old.dtype)
        return ir.Index(old.value.subs(values)) if isinstance(old, ir.Index) else old

    def change(old: ir.Statement) -> ir.Statement:
        new = map_expressions(old, lambda index: index.subs(values), lambda value: map_leaves(value, leaf))
        if isinstance(new, ir.Let | ir.Load | ir.Pop | ir.Loop):
            new = replace(new, name=symbols[new.name])
        elif isinstance(new, ir.Map):
            new = replace(new, axes=tuple((symbols[name], span) for name, span in new.axes))
        elif isinstance(new, ir.Labelled | ir.Leave):
            new = replace(new, label=labels.get(new.label, new.label))
        elif isinstance(new, ir.Offer):
            new = replace(new, operands=tuple(containers.get(name, name) for name in new.operands))
        elif isinstance(new, ir.Allocate):
            new = replace(new, container=replace(new.container, name=containers[new.container.name]))
        name = container_of(new)
        return _moved(new, containers[name], lambda index: index) if name in containers else new

    return rewritten(block, change)


def container_of(statement: ir.Statement) -> str:
    """The container that a statement accesses outside its blocks; empty for none."""
    if isinstance(statement, ir.Load | ir.Pop):
        return statement.source.container
    if isinstance(statement, ir.Store):
        return statement.target.container
    return statement.container if isinstance(statement, ir.Touch) else ""


def containers_in(block: ir.Block) -> set[str]:
    found = (s.operands if isinstance(s, ir.Offer) else (container_of(s),) for s in walk(block))
    return {name for names in found for name in names} - {""}


Relocation = Callable[[tuple[Poly, ...]], tuple[Poly, ...]]


def relocated(block: ir.Block, old: str, new: str, place: Relocation) -> ir.Block:
    """With one container's elements kept in another. `place` may shift indices, and add or drop axes of length 1."""

    def change(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Offer):  # its operands can be renamed, but their layout must stay
            return replace(statement, operands=tuple(new if name == old else name for name in statement.operands))
        return _moved(statement, new, place) if container_of(statement) == old else statement

    return rewritten(block, change)


def _moved(statement: ir.Statement, name: str, place: Relocation) -> ir.Statement:
    if isinstance(statement, ir.Load | ir.Pop):
        return replace(statement, source=replace(statement.source, container=name, index=place(statement.source.index)))
    if isinstance(statement, ir.Store):
        return replace(statement, target=replace(statement.target, container=name, index=place(statement.target.index)))
    assert isinstance(statement, ir.Touch)
    marks = tuple(var(ir.view_axis(axis)) for axis in range(len(statement.box)))
    box = []
    for at in place(marks):
        axis = next((axis for axis, mark in enumerate(marks) if mark.symbols <= at.symbols), None)
        box.append(Span.point(at) if axis is None else statement.box[axis].shifted(at - marks[axis]))
    return replace(statement, container=name, box=tuple(box))
