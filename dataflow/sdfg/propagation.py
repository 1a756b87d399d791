"""Works out what passes each map and nested graph, and writes it on the graph's edges."""

from __future__ import annotations

import copy
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from dataflow.compiler.algebra import ZERO
from dataflow.compiler.analysis.propagation import Borders, executions, movements
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.nodes import MapExit, NestedSDFG, Node
from dataflow.sdfg.graph import MultiConnectorEdge
from dataflow.sdfg.outer_memlets import propagate_memlet, propagate_subset
from dataflow.sdfg.paths import edges_after, edges_before, memlet_path
from dataflow.sdfg.queries import ScopeTree
from dataflow.sdfg.to_ir.graph import to_ir
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = [
    "propagate_memlet", "propagate_memlets_nested_sdfg", "propagate_memlets_scope", "propagate_memlets_sdfg",
    "propagate_memlets_state", "propagate_states", "propagate_subset", "reset_state_annotations",
]  # fmt: skip


def propagate_memlets_sdfg(sdfg: SDFG) -> None:
    """Set the subset, volume and `dynamic` of every edge outside a map or a nested graph, at any depth.

    It needs only ranges and memlets, so the graph need not be valid yet. States get their `executions` too.
    """
    with deep_recursion():
        program = _outline(sdfg)
        _write_memlets(sdfg, program, _borders)
        _write_executions(sdfg.all_sdfgs_recursive(), program)
        for state in (state for graph in sdfg.all_sdfgs_recursive() for state in graph.states()):
            _write_reductions(state)


def propagate_memlets_state(sdfg: SDFG, state: SDFGState) -> None:
    """Like `propagate_memlets_sdfg`, for one state and the graphs nested in it."""
    with deep_recursion():
        program = _outline(sdfg, state)
        _write_memlets(sdfg, program, _borders)
        nested = (node.sdfg for node in state.nodes() if isinstance(node, NestedSDFG))
        _write_executions([graph for one in nested for graph in one.all_sdfgs_recursive()], program)
        _write_reductions(state)


def propagate_memlets_scope(
    sdfg: SDFG,
    state: SDFGState,
    scopes: ScopeTree | Iterable[ScopeTree],
    propagate_entry: bool = True,
    propagate_exit: bool = True,
) -> None:
    """Set the edges outside some maps of `state.scope_tree()`, and outside the maps around them."""
    entries, around = set(), state.scope_dict()
    for scope in [scopes] if isinstance(scopes, ScopeTree) else scopes:
        entry = scope.entry
        while entry is not None:
            entries.add(entry)
            entry = around[entry]
    _propagate_at(sdfg, state, entries, propagate_entry, propagate_exit)


def propagate_memlets_nested_sdfg(parent_sdfg: SDFG, parent_state: SDFGState, nsdfg_node: NestedSDFG) -> None:
    """Set the edges of one nested graph."""
    _propagate_at(parent_sdfg, parent_state, {nsdfg_node}, reads=True, writes=True)


def propagate_states(sdfg: SDFG, concretize_dynamic_unbounded: bool = False) -> None:
    """Set `executions`, `dynamic_executions` and `ranges` of every state, at any depth."""
    if concretize_dynamic_unbounded:
        raise NotImplementedError(
            "concretize_dynamic_unbounded is not supported. A state without a bound has `executions == 0` and "
            "`dynamic_executions` set."
        )
    with deep_recursion():
        _write_executions(sdfg.all_sdfgs_recursive(), _outline(sdfg))


def reset_state_annotations(sdfg: SDFG) -> None:
    """Undo `propagate_states`, but not in nested graphs."""
    for block in sdfg.blocks():
        block.execution_count, block.dynamic_executions, block.ranges = ZERO, True, {}


def _outline(sdfg: SDFG, state: SDFGState | None = None) -> ir.Program:
    """The loops and memlets of a graph, or of one of its states, as IR."""
    if state is not None and state.sdfg is not sdfg:
        raise ValueError(f"state {state.label!r} is not in graph {sdfg.name!r}. Pass state.sdfg as the graph.")
    sdfg.fill_scope_connectors()
    return to_ir(sdfg, with_code=False, with_conditions=False, only_state=state)


def _propagate_at(sdfg: SDFG, state: SDFGState, nodes: Container[Node], reads: bool, writes: bool) -> None:
    def is_wanted(region: ir.Region, edge: MultiConnectorEdge, is_write: bool) -> bool:
        return (writes if is_write else reads) and region.origin.element in nodes and _borders(region, edge, is_write)

    with deep_recursion():
        _write_memlets(sdfg, _outline(sdfg, state), is_wanted)


def _borders(region: ir.Region, edge: MultiConnectorEdge, writes: bool) -> bool:
    node = region.origin.element
    if not writes:
        return edge.dst is node
    return edge.src is node if region.kind == "nested" else isinstance(edge.src, MapExit) and edge.src.map is node.map


def _write_memlets(sdfg: SDFG, program: ir.Program, borders: Borders) -> None:
    own_edges = {edge for state in sdfg.states() for edge in state.edges()} if sdfg.assumptions else ()
    for edge, region, container, movement in movements(program, borders):
        memlet = edge.data = copy.deepcopy(edge.data)  # scripts often put one memlet on several edges
        if region.kind == "map":
            memlet.data, memlet.other_subset = ir.user_name(container), None
        memlet._names_source = edge.dst is region.origin.element
        memlet.propagated(movement, region.kind == "nested", sdfg.assumptions if edge in own_edges else None)
        memlet.settle()


def _write_reductions(state: SDFGState) -> None:
    """An edge out of a map gets the `wcr` that all the edges into it have."""
    pending = [edge for edge in state.edges() if edge.data.wcr is not None]
    for edge in pending:
        for outer in edges_after(state, edge) if isinstance(edge.dst, MapExit) else ():
            # Where one is given further out, it may be meant for other writers, and this one would hide it from them.
            path = memlet_path(state, outer)
            is_free = all(step.data.wcr is None for step in path[path.index(outer) :])
            if is_free and all(inner.data.wcr == edge.data.wcr for inner in edges_before(state, outer)):
                outer.data.wcr = edge.data.wcr
                pending.append(outer)


def _write_executions(graphs: Iterable[SDFG], program: ir.Program) -> None:
    blocks = {block for graph in graphs for block in graph.blocks() if block is not graph}
    for block in blocks:
        block.execution_count, block.dynamic_executions, block.ranges = ZERO, False, {}
    for block, count, dynamic, loops in executions(program):
        if block in blocks:
            block.execution_count, block.dynamic_executions = count, dynamic
            block.ranges = {name: Range([span]) for name, span in loops.items()}
