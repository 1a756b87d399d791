"""Memlet propagation: the data that enters and leaves each map and nested graph, and how often each state runs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from dataflow.compiler.algebra import Facts, Poly, Span, symbols_among
from dataflow.compiler.algebra.regions import Box, Pattern
from dataflow.compiler.analysis.movement import Count, Movement, closed_form
from dataflow.compiler.analysis.sites import Sites
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts, facts_after, inside
from dataflow.compiler.ir.traversal import blocks_of, containers_of

Borders = Callable[[ir.Region, Any, bool], bool]
"""Whether an edge is on the outside of a region: where it is written to, or else where it is read."""


def regions_with_facts(program: ir.Program) -> list[tuple[ir.Region, Facts]]:
    """Each region, with what the loops around it and the checks before it establish."""
    found, pending = [], [(program.body, argument_facts(program))]
    while pending:
        block, facts = pending.pop()
        for statement in block:
            if isinstance(statement, ir.Check):
                facts = facts_after(statement, facts)
            elif isinstance(statement, ir.Region):
                found.append((statement, facts))
            pending += [(inner, inside(statement, facts)) for inner in blocks_of(statement)]
    return found


def movements(program: ir.Program, borders: Borders) -> Iterator[tuple[Any, ir.Region, str, Movement]]:
    """For each edge that `borders` a map or a nested graph from outside: its container and what it carries."""
    containers = containers_of(program)
    for region, facts in regions_with_facts(program):
        if region.kind not in ("map", "nested"):
            continue
        sites = Sites(containers)
        carried: dict[Any, tuple[str, Box, list[Pattern], list[Count]]] = {}
        for touch, context in sites.of(region.body):
            if isinstance(touch, ir.Touch):
                for stage in sites.stages(touch, context):
                    edge = next((edge for edge in stage.route if borders(region, edge, touch.writes)), None)
                    if edge is not None:
                        window = stage.window if region.kind == "nested" else ()
                        _, _, patterns, counts = carried.setdefault(edge, (stage.container, window, [], []))
                        patterns.append(stage.pattern)
                        counts.append(sites.volume(touch, context))
                        break
        for view in sites.views.values():  # a connector that the graph inside never uses
            for writes, route in enumerate(view.routes):
                for edge in (edge for edge in route if borders(region, edge, bool(writes))):
                    carried.setdefault(edge, (view.target.container, (), [], []))
        for edge, (name, window, patterns, counts) in carried.items():
            limits = _limits(containers[name], window, sites)
            yield edge, region, name, _as_user_sees(containers[name], patterns, counts, limits, facts)


def _limits(container: ir.Container, window: Box, sites: Sites) -> Box:
    """What accesses stay inside: the window if there is one and symbols decide it, or else the whole container."""
    if window and symbols_among(*window).isdisjoint(sites.unknowns):
        return tuple(span.extent for span in window)
    return tuple(span.map(lambda end: end.subs(sites.values)) for span in container.box)


def _as_user_sees(
    container: ir.Container, patterns: list[Pattern], counts: list[Count], limits: Box, facts: Facts
) -> Movement:
    """The IR counts from 0, whatever offset the container has."""
    if any(by != 0 for by in container.offset):
        patterns = [
            replace(p, index=tuple(at - by for at, by in zip(p.index, container.offset, strict=True))) for p in patterns
        ]
        limits = tuple(span.shifted(-by) for span, by in zip(limits, container.offset, strict=True))
    return Movement(tuple(patterns), tuple(counts), limits, facts)


def executions(program: ir.Program) -> Iterator[tuple[Any, Poly, bool, dict[str, Span]]]:
    """For each state that can be reached: how often it runs in one run of its graph, whether that is only a bound,
    and the ranges of the counters around it."""
    for graph, facts in regions_with_facts(program):
        if graph.kind == "graph":
            sites = Sites({}, descend=False)
            counts: dict[Any, list[Count]] = {}
            for region, context in sites.of(graph.body):
                if isinstance(region, ir.Region):
                    counts.setdefault(region.origin.element, []).append(sites.count(context))
            for state, parts in counts.items():
                loops = {ir.user_name(name): span for name, span in parts[0].axes if span and ir.user_name(name)}
                yield state, *closed_form(parts, facts), {n: span.map(ir.in_user_names) for n, span in loops.items()}
