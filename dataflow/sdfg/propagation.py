"""Works out what passes each map and nested graph, and writes it on the graph's edges."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from dataflow.compiler.algebra import ZERO
from dataflow.compiler.analysis.movement import Movement
from dataflow.compiler.analysis.propagation import executions, movements
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.nodes import MapExit
from dataflow.sdfg.graph import MultiConnectorEdge
from dataflow.sdfg.to_ir.graph import to_ir

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

__all__ = ["propagate_memlets_sdfg", "propagate_states"]


def propagate_memlets_sdfg(sdfg: SDFG) -> None:
    """Set the subset, volume and `dynamic` of every edge outside a map or a nested graph, at any depth.

    It needs only ranges and memlets, so the graph need not be valid yet. States get their `executions` too.
    """
    with deep_recursion():
        sdfg.fill_scope_connectors()
        program = to_ir(sdfg, with_code=False, with_conditions=False)
        for edge, region, container, movement in movements(program, _borders):
            _write(edge, region, container, movement)
        _write_executions(sdfg, program)


def propagate_states(sdfg: SDFG) -> None:
    """Set `executions` and `dynamic_executions` of every state, at any depth."""
    with deep_recursion():
        sdfg.fill_scope_connectors()
        _write_executions(sdfg, to_ir(sdfg, with_code=False, with_conditions=False))


def _borders(region: ir.Region, edge: MultiConnectorEdge, writes: bool) -> bool:
    node = region.origin.element
    if not writes:
        return edge.dst is node
    return edge.src is node if region.kind == "nested" else isinstance(edge.src, MapExit) and edge.src.map is node.map


def _write(edge: MultiConnectorEdge, region: ir.Region, container: str, movement: Movement) -> None:
    memlet = edge.data = copy.deepcopy(edge.data)  # scripts often put one memlet on several edges
    if region.kind == "map":
        memlet.data, memlet.other_subset = ir.user_name(container), None
    memlet.propagated(movement, keep_window=region.kind == "nested")
    memlet.settle()


def _write_executions(sdfg: SDFG, program: ir.Program) -> None:
    for state in (state for graph in sdfg.all_sdfgs_recursive() for state in graph.blocks() if state is not graph):
        state.execution_count, state.dynamic_executions = ZERO, False
    for state, count, dynamic in executions(program):
        state.execution_count, state.dynamic_executions = count, dynamic
