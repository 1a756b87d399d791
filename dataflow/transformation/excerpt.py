"""Some states of a graph, as a graph of their own."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from dataflow import dtypes
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.rewrites.legality import require
from dataflow.data import View
from dataflow.dtypes import AllocationLifetime
from dataflow.nodes import CodeNode, MapEntry, NestedSDFG
from dataflow.sdfg import paths
from dataflow.sdfg.conditions import integer_test
from dataflow.sdfg.graph import OrderedGraph
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.sdfg.transition import InterstateEdge
from dataflow.symbolic import to_index

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def names_in(state: SDFGState, outlines: Outlines) -> set[str]:
    """The containers and symbols that a state uses."""
    inner = [edge.data for edge in state.edges() if edge.data.movement is None or isinstance(edge.src, NestedSDFG)]
    ranges = [node.range for node in state.nodes() if isinstance(node, MapEntry)]
    ranges += [part for memlet in inner for part in (memlet.window, memlet.other_subset) if part is not None]
    read = {atom.array for part in ranges for span in part.spans for end in span for atom in end.atoms()}
    accessed = {node.data for node in state.data_nodes()} | {edge.data.data for edge in state.edges()}
    return {name for name in (*read, *accessed, *(name for name, _ in outlines.used_in(state))) if name}


_remembered: ContextVar[dict[SDFGState, tuple[Any, set[str]]]] = ContextVar("names")


@contextmanager
def remembering_names() -> Iterator[None]:
    """Around changes that give each state that they edit new edges. `names_used` then reads the others only once."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def names_used(sdfg: SDFG, apart_from: Sequence[SDFGState] = ()) -> set[str]:
    """The containers and symbols that a graph's transitions and states use, leaving some states out."""
    outlines, known = Outlines(), _remembered.get({})
    names = set[str]().union(*(edge.data.free_symbols for edge in sdfg.all_transitions()))
    for state in (state for state in sdfg.states() if state not in apart_from):
        content = state.nodes(), state.edges()
        if state not in known or known[state][0] != content:
            known[state] = content, names_in(state, outlines)
        names |= known[state][1]
    return names


def names_needed(sdfg: SDFG) -> set[str]:
    """`names_used`, and the symbols in the graph's layouts and preconditions."""
    in_layouts = (descriptor.symbol_types for descriptor in sdfg.arrays.values())
    return names_used(sdfg).union(*in_layouts, *(to_index(value).symbols for value in sdfg.preconditions))


def names_read_in(sdfg: SDFG) -> set[str]:
    """The containers that a graph may read. What a nested graph or a view writes counts, since it may be read too."""
    outlines, names = Outlines(), sdfg.read_and_write_sets()[0]
    for state in sdfg.states():
        names.update(name for name, _ in outlines.used_in(state))
        names.update(e.data.data for e in state.edges() if isinstance(e.dst, CodeNode) or isinstance(e.src, NestedSDFG))
        views = (node for node in state.data_nodes() if isinstance(node.desc(sdfg), View))
        for path in (state.memlet_path(edge) for node in views for edge in paths.view_edges(state, node)):
            names.update((path[0].src.data, path[-1].dst.data))
    return names


def transients_of(sdfg: SDFG) -> set[str]:
    """Without those that the caller reads, or the next call."""
    arrays = sdfg.arrays.items()
    return {name for name, one in arrays if not (one.is_argument or one.outlives_graph or is_result(name))}


def _require_separate_memory(sdfg: SDFG) -> None:
    """Seen from inside, a nested graph's arrays look unrelated, and its writes plain. They must really be."""
    while (node := sdfg.parent_nsdfg_node) is not None and (state := sdfg.parent) is not None:
        bound = {(edge.dst_conn, edge.data.data) for edge in state.in_edges(node) if edge.dst_conn}
        written = {(edge.src_conn, edge.data.data) for edge in state.out_edges(node) if edge.src_conn}
        for connector, outer in written:
            shared = any(
                other != connector and (name == outer or isinstance(state.sdfg.arrays[name], View))
                for other, name in bound | written
            )
            require(not shared, f"two arrays of graph {sdfg.name!r} may be the same memory. Inline it first.")
        for edge in state.out_edges(node):
            reduces_inside = any(
                inner.data.wcr for part in sdfg.states() for inner in part.edges() if inner.data.data == edge.src_conn
            )
            require(
                reduces_inside or not paths.reduction_along(state, edge),
                f"the reduction of {edge.src_conn!r} is outside graph {sdfg.name!r}. Inline it first.",
            )
        sdfg = state.sdfg


def reduced_outside(sdfg: SDFG) -> set[str]:
    """The arrays of a nested graph that have a `wcr` on their way out, whose meaning depends on how they are used."""
    if (node := sdfg.parent_nsdfg_node) is None or (state := sdfg.parent) is None:
        return set()
    outer = reduced_outside(state.sdfg)
    edges = (edge for edge in state.out_edges(node) if edge.data.data in outer or paths.reduction_along(state, edge))
    return {edge.src_conn for edge in edges if edge.src_conn}


def excerpt(sdfg: SDFG, states: Sequence[SDFGState]) -> SDFG:
    """The states in a row. Only a transient that nothing else uses stays one. The states are shared, not copied."""
    _require_separate_memory(sdfg)
    outlines, is_integer = Outlines(), integer_test(sdfg)
    used = set().union(*(names_in(state, outlines) for state in states))
    transients = used & transients_of(sdfg)
    if transients:
        transients -= names_used(sdfg, states)
    part = type(sdfg)(sdfg.name)
    part.constants, part.assumptions, part.preconditions = sdfg.constants, sdfg.assumptions, sdfg.preconditions
    for name, descriptor in sdfg.arrays.items():
        if name in used:
            part.arrays[name] = copy.copy(descriptor)
            part.arrays[name].transient = name in transients
            if name not in transients:
                part.arrays[name].lifetime = AllocationLifetime.Scope
            used = used | descriptor.symbol_types.keys()
    unknown = used - sdfg.arrays.keys() - sdfg.constants.keys()
    part.symbols = {name: dtypes.int64 if is_integer(name) else dtypes.float64 for name in unknown} | sdfg.symbols
    for position, state in enumerate(states):
        OrderedGraph.add_node(part, state)  # the graph's own method would take the state over
        if position:
            part.add_edge(states[position - 1], state, InterstateEdge())
    return part
