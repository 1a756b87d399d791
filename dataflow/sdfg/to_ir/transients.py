"""Decides where each transient comes into being."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from dataflow.compiler.python.expressions import names_read
from dataflow.data import Data, Stream, View
from dataflow.dtypes import AllocationLifetime
from dataflow.errors import InvalidSDFGError
from dataflow.nodes import AccessNode, CodeNode, MapEntry, MapExit, NestedSDFG, Tasklet
from dataflow.sdfg.graph import MultiConnectorEdge
from dataflow.sdfg.to_ir.free_symbols import Outlines, code_of, mapped_value, names_in_ranges
from dataflow.sdfg.to_ir.graph_scope import GraphScope
from dataflow.sdfg.to_ir.structure import Assign, Cycle, Item, Run, Test, assigned_in, parts_of

if TYPE_CHECKING:
    from dataflow.sdfg.state import SDFGState

Path = tuple[object, ...]
"""From the graph down to a use: control items and their lists, then map entries."""


class _Use(NamedTuple):
    name: str
    path: Path
    setzero: bool = False
    overwrites: bool = False
    """Whether the use is an access node whose one element is written before anything reads it there."""


def placements(graph: GraphScope) -> dict[object, list[str]]:
    """The transients to allocate in each map entry, before each control item, or (None) when the graph starts.

    One that only a map uses is private to each iteration. One whose size is assigned along the way starts as late as
    its uses allow, but outside the loops that leave its size alone. Any other lasts as long as the graph, and so keeps
    its values from state to state.
    """
    sdfg, tree = graph.sdfg, graph.job.outlines.tree(graph.sdfg)
    if not any(descriptor.transient for descriptor in sdfg.arrays.values()):
        return {}
    uses: dict[str, list[_Use]] = {}
    for use in _uses(tree, (), graph.job.outlines):
        uses.setdefault(use.name, []).append(use)
    variables = assigned_in(tree) | graph.written
    placed: dict[object, list[str]] = {}
    for name, descriptor in sdfg.arrays.items():
        if name in uses and descriptor.transient and not isinstance(descriptor, View) and name not in sdfg.constants:
            if descriptor.outlives_graph and not variables.isdisjoint(descriptor.symbol_types):
                raise size_must_be_known(name, descriptor)
            for place in _places(graph, descriptor, uses[name], variables.intersection(descriptor.symbol_types)):
                placed.setdefault(place, []).append(name)
    return placed


def size_must_be_known(name: str, descriptor: Data) -> InvalidSDFGError:
    return InvalidSDFGError(
        f"{name!r} has the lifetime {descriptor.lifetime.name}, so its shape {descriptor.shape} can depend only on "
        "the symbols that the call gives. Give it the lifetime SDFG or Scope.",
        descriptor,
    )


def _places(graph: GraphScope, descriptor: Data, uses: list[_Use], changing_sizes: set[str]) -> Iterable[object]:
    if descriptor.outlives_graph:
        return [None]
    path = reduce(_common, (use.path for use in uses))
    if descriptor.lifetime is not AllocationLifetime.SDFG:
        if isinstance(path[-1], MapEntry):
            return [path[-1]]
        maps = dict.fromkeys(use.path[-1] for use in uses)
        # One scalar often serves as the temporary of many maps. Shared, it would keep each of them off the threads.
        is_temporary = all(use.overwrites and isinstance(use.path[-1], MapEntry) for use in uses)
        if is_temporary and all(
            step not in maps for use in uses for step in use.path[:-1] if isinstance(step, MapEntry)
        ):
            return maps
    items = [step for step in path if not isinstance(step, list | MapEntry)]
    last = items[-1].item if isinstance(items[-1], _First) else items[-1]
    if any(use.setzero for use in uses) and isinstance(items[-1], Run):
        return [last]
    if not changing_sizes:
        return [None]
    cycles = (item for item in items if isinstance(item, Cycle) and changing_sizes.isdisjoint(graph.written))
    return [next((cycle for cycle in cycles if changing_sizes.isdisjoint(assigned_in([cycle]))), last)]


class _First:
    """The first of several items in one list that use a transient."""

    def __init__(self, item: object) -> None:
        self.item = item


def _common(earlier: Path, later: Path) -> Path:
    shared = next((at for at, (a, b) in enumerate(zip(earlier, later, strict=False)) if a is not b), None)
    if shared is None:
        return earlier[: len(later)]
    if isinstance(earlier[shared], MapEntry):
        return earlier[:shared]
    if isinstance(earlier[shared], list):
        return (*earlier[: shared - 1], _First(earlier[shared - 1]))
    return (*earlier[:shared], earlier[shared] if isinstance(earlier[shared], _First) else _First(earlier[shared]))


def _uses(items: list[Item], path: Path, outlines: Outlines) -> Iterator[_Use]:
    for item in items:
        here = (*path, items, item)
        if isinstance(item, Run):
            yield from _uses_in_state(item.state, here, outlines)
        elif isinstance(item, Assign | Test):
            source = item.value if isinstance(item, Assign) else item.condition
            yield from (_Use(name, here) for name in names_read(source))
        for part in parts_of(item):
            yield from _uses(part, here, outlines)


def _uses_in_state(state: SDFGState, path: Path, outlines: Outlines) -> Iterator[_Use]:
    inside: dict[MapEntry | None, Path] = {None: path}
    for node, entry in outlines.scopes(state).items():
        names: set[str] = set()
        if isinstance(node, MapEntry):
            inside[node] = (*inside[entry], node)
            names = names_in_ranges(node.range.spans)
        elif isinstance(node, AccessNode):
            overwrites = entry is not None and any(_overwrites(state, edge) for edge in state.in_edges(node))
            yield _Use(node.data, inside[entry], node.setzero, overwrites)
        elif isinstance(node, NestedSDFG):
            names = names.union(*(names_read(mapped_value(node, name)) for name in outlines.free_symbols(node.sdfg)))
        for edge in state.all_edges(node) if isinstance(node, AccessNode | CodeNode) else ():
            if not isinstance(edge.src, MapExit) and not isinstance(edge.dst, MapEntry):
                parts = (edge.data.window, edge.data.other_subset)
                names |= names_in_ranges(span for part in parts if part for span in part.spans)
            if isinstance(node, CodeNode) and not any(isinstance(end, AccessNode) for end in (edge.src, edge.dst)):
                yield _Use(edge.data.data, inside[entry], overwrites=_overwrites(state, edge))
        yield from (_Use(name, inside[entry]) for name in names)


def _overwrites(state: SDFGState, edge: MultiConnectorEdge) -> bool:
    """Whether a tasklet always sets the one element of the container that this edge carries within a scope."""
    memlet, source = edge.data, edge.src
    if not isinstance(source, Tasklet) or isinstance(edge.dst, MapExit) or memlet.wcr or memlet.dynamic:
        return False
    descriptor = state.sdfg.arrays.get(memlet.data)
    if descriptor is None or isinstance(descriptor, Stream) or any(size != 1 for size in descriptor.shape):
        return False
    return edge.src_conn in code_of(source).always_assigns
