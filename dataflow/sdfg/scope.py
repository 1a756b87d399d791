"""Questions about the maps around a node, across nested graphs."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from dataflow.dtypes import GPU_SCHEDULES, ScheduleType
from dataflow.nodes import MapEntry, Node
from dataflow.sdfg.queries import ScopeSubgraphView, ScopeTree, StateSubgraphView

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = [
    "ScopeSubgraphView", "ScopeTree", "StateSubgraphView", "common_parent_scope", "is_devicelevel_gpu", "is_in_scope",
    "is_parallel", "maps_around", "scope_contains_scope",
]  # fmt: skip


def _outwards(sdict: Mapping[Any, Any], node: Node | None) -> list[Any]:
    """The node, the entries around it, and None for the state."""
    chain = [node]
    while chain[-1] is not None:
        chain.append(sdict[chain[-1]])
    return chain


def scope_contains_scope(sdict: Mapping[Any, Any], node: Node | None, other_node: Node | None) -> bool:
    """Whether `other_node` is inside the map of the entry `node`, at any depth. `sdict` is a `scope_dict()`."""
    return node in _outwards(sdict, other_node)[1:]


def common_parent_scope(sdict: Mapping[Any, Any], scope_a: Node | None, scope_b: Node | None) -> MapEntry | None:
    """The innermost map that is, or holds, both."""
    return next(entry for entry in _outwards(sdict, scope_a) if entry in _outwards(sdict, scope_b))


def maps_around(state: SDFGState | None, node: Node | None) -> Iterator[MapEntry]:
    """From the innermost map to the outermost, also those around the state's graph."""
    while state is not None:
        yield from _outwards(state.scope_dict(), node)[1:-1]
        node, state = state.sdfg.parent_nsdfg_node, state.sdfg.parent


def is_in_scope(sdfg: SDFG, state: SDFGState | None, node: Node | None, schedules: Container[ScheduleType]) -> bool:
    """Whether a map around the node has one of these schedules."""
    entries = maps_around(sdfg.parent, sdfg.parent_nsdfg_node) if state is None else maps_around(state, node)
    return any(entry.schedule in schedules for entry in entries)


def is_devicelevel_gpu(sdfg: SDFG, state: SDFGState | None, node: Node | None, with_gpu_default: bool = False) -> bool:
    return is_in_scope(sdfg, state, node, GPU_SCHEDULES + [ScheduleType.GPU_Default] * with_gpu_default)


def is_parallel(state: SDFGState, node: Node | None = None) -> bool:
    """Whether a map around the node, or around the state, is not sequential."""
    return any(entry.schedule is not ScheduleType.Sequential for entry in maps_around(state, node))
