"""Steps: the regions of a lifted block that stand for nodes. These read them, and make them for new nodes."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from dataflow.compiler.algebra import Poly, Span, var
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.ir.traversal import walk
from dataflow.memlet import Memlet
from dataflow.nodes import Map, MapEntry, Node, Tasklet
from dataflow.sdfg.graph import MultiConnectorEdge


def touches_of(step: ir.Statement) -> list[ir.Touch]:
    """Its memlets, at any depth."""
    return [statement for statement in walk((step,)) if isinstance(statement, ir.Touch)]


def steps_by_container(block: ir.Block) -> defaultdict[str, ir.Block]:
    """The statements that use each container, so that an analysis of one need not read the whole block."""
    found = defaultdict[str, ir.Block](tuple)
    for statement in block:
        for name in containers_in((statement,)):
            found[name] += (statement,)
    return found


def head_of(step: ir.Region) -> ir.Block:
    """The symbols that its node names, and the loads that its memlets are indexed with."""
    return tuple(statement for statement in step.body if isinstance(statement, ir.Let | ir.Load))


def connector_of(touch: ir.Touch) -> Any:
    edge = touch.origin.element
    return edge.src_conn if touch.writes else edge.dst_conn


def wcr_of(touch: ir.Touch) -> str | None:
    return touch.origin.element.data.wcr if touch.writes and touch.origin.element else None


def is_point(box: Box) -> bool:
    return all(span.size == 1 for span in box)


def corner(box: Box) -> tuple[Poly, ...]:
    return tuple(span.first for span in box)


def joined(touch: ir.Touch, connector: str | None, wcr: str | None = None) -> ir.Touch:
    """The memlet at another connector, or with another reduction. An edge that is in no state says which."""
    memlet = copy.copy(touch.origin.element.data) if touch.origin.element else Memlet()
    memlet.wcr = wcr
    edge = MultiConnectorEdge(None, connector, None, connector, memlet)
    return replace(touch, reduces=wcr is not None, origin=replace(touch.origin, element=edge))


def new_touch(container: str, box: Box, writes: bool, connector: str | None, wcr: str | None = None) -> ir.Touch:
    return joined(ir.Touch(container, box, writes, None, False, False, (), ir.Origin()), connector, wcr)


def new_step(
    node: Node | None, touches: Sequence[ir.Touch], like: Iterable[ir.Region] = (), accumulates: bool = False
) -> ir.Region:
    """The step of a node, or of a copy if there is none. It takes its symbols and effects from the steps it is `like`.

    Its code is a call that declares no more than the memlets do.
    """
    models = tuple(like)
    operands = []
    for touch in touches:
        index = tuple(span.at(var(ir.view_axis(axis))) for axis, span in enumerate(touch.box))
        reads = not touch.writes or touch.dynamic or touch.reduces or accumulates
        shape = tuple(span.size for span in touch.box)
        operands.append(ir.Access(ir.Element(touch.container, index), reads, touch.writes, None, shape))
    is_seen = any(statement.has_outside_effects for statement in walk(models))
    code = ir.Call(ir.Callee(""), tuple(operands), has_outside_effects=is_seen)
    origin = ir.Origin("a copy") if node is None else ir.Origin(node.describe(), node.debuginfo, node)
    head = (statement for model in models for statement in head_of(model))
    kind: ir.RegionKind = "copy" if node is None else "tasklet" if isinstance(node, Tasklet) else "library"
    return ir.Region(kind, (*head, *touches, ir.Region("graph", (code,), origin)), origin)


def new_map(label: str, axes: Sequence[tuple[str, Span]], step: ir.Statement) -> ir.Statement:
    """A map around one step. Without axes, the step itself."""
    return ir.Map(tuple(axes), (step,), origin=ir.Origin(element=MapEntry(Map(label, [], [])))) if axes else step


def as_new_map(nest: ir.Map, suffix: str) -> ir.Map:
    """The map with an entry node of its own, which is labelled after the one that it has."""
    old = nest.origin.element
    entry = MapEntry(copy.copy(old.map), old.debuginfo)
    entry.label = f"{old.label}_{suffix}"
    return replace(nest, origin=replace(nest.origin, element=entry))
