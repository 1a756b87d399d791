"""Finds nodes of one state that write the same element with no edge to say which goes first."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

from dataflow.compiler.algebra import Facts, regions
from dataflow.compiler.algebra.boxes import Answer, intersects
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.analysis.hazards import Hazard
from dataflow.compiler.analysis.sites import Sites
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import containers_of
from dataflow.errors import located
from dataflow.nodes import Node
from dataflow.sdfg.graph import reached
from dataflow.sdfg.state import SDFGState

Writes = dict[str, list[regions.Pattern]]


def unordered_writes(program: ir.Program) -> list[Hazard]:
    containers = containers_of(program)
    sites, states = Sites(containers), dict[SDFGState, dict[ir.Origin, Writes]]()
    for touch, context in sites.of(program.body):
        if isinstance(touch, ir.Touch) and touch.writes and not touch.reduces:
            *_, root = sites.stages(touch, context)
            _, state, node, *_ = (region.origin for region in context.regions)
            writes = states.setdefault(state.element, {}).setdefault(node, {})
            writes.setdefault(root.container, []).append(root.pattern)
    return [hazard for state, nodes in states.items() for hazard in _races(state, nodes, containers)]


def _races(state: SDFGState, nodes: dict[ir.Origin, Writes], containers: dict[str, ir.Container]) -> Iterator[Hazard]:
    writers: dict[str, list[ir.Origin]] = {}
    for origin, writes in nodes.items():
        for name in writes:
            writers.setdefault(name, []).append(origin)
    for name, origins in writers.items():
        # They stand in the order in which they run, so it is enough that each leads to the next.
        for first, second in pairwise(origins) if containers[name].kind != "stream" else ():
            if not _leads_to(state, first.element, second.element):
                boxes = (_exact_boxes(nodes[origin][name], containers[name]) for origin in (first, second))
                if any(intersects(a, b) is Answer.PROVED for a, b in product(*boxes)):
                    message = (
                        f"{first.what} and {second.what} write the same element of {ir.user_name(name)}, and no edge "
                        "orders them. They run in the order in which they were added. Join them, or add a wcr."
                    )
                    yield Hazard("collision", ir.user_name(name), located(second.place, message))


def _exact_boxes(patterns: list[regions.Pattern], container: ir.Container) -> list[Box]:
    boxes = ((pattern, regions.hull([pattern], container.box, Facts())) for pattern in patterns)
    return [box for pattern, box in boxes if regions.fills([pattern], box, Facts())]


def _leads_to(state: SDFGState, first: Any, second: Any) -> bool:
    """Each is a node, or the edge of a copy, which runs at its destination."""
    goals = {second} if isinstance(second, Node) else {second.src}
    if not isinstance(second, Node):
        goals |= {edge.src for edge in state.in_edges(second.dst) if edge.data.is_empty()}
    return not goals.isdisjoint(reached(first if isinstance(first, Node) else first.dst, state.successors))
