"""Fills in what a graph leaves open, for those who inspect it. Compiling needs none of this."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dataflow import dtypes
from dataflow.dtypes import ScheduleType, StorageType
from dataflow.nodes import MapEntry, Tasklet
from dataflow.sdfg.scope import maps_around

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = ["infer_connector_types", "set_default_schedule_and_storage_types"]

_INSIDE = {
    ScheduleType.GPU_Default: (ScheduleType.GPU_Device, StorageType.GPU_Global),
    ScheduleType.GPU_Persistent: (ScheduleType.GPU_Device, StorageType.GPU_Global),
    ScheduleType.GPU_Device: (ScheduleType.GPU_ThreadBlock, StorageType.GPU_Shared),
    ScheduleType.CPU_Persistent: (ScheduleType.CPU_Multicore, StorageType.CPU_Heap),
    None: (ScheduleType.CPU_Multicore, StorageType.CPU_Heap),
}
"""The schedule of a map, and the storage of a transient, by the schedule around them."""
_INNERMOST = ScheduleType.Sequential, StorageType.Register


def infer_connector_types(sdfg: SDFG) -> None:
    """Give each untyped connector of a tasklet its data's type, or a pointer to that if it has many elements."""
    for node, state in sdfg.all_nodes_recursive():
        if not isinstance(node, Tasklet):
            continue
        for side, edges_at in (
            (node.in_connectors, state.in_edges_by_connector),
            (node.out_connectors, state.out_edges_by_connector),
        ):
            for name in [name for name, dtype in side.items() if dtype is None]:
                memlets = [edge.data for edge in edges_at(node, name)]
                kinds = {memlet.data and state.sdfg.arrays[memlet.data].dtype for memlet in memlets}
                if len(kinds) == 1 and (kind := kinds.pop()) is not None:
                    side[name] = kind if all(one.num_elements() == 1 for one in memlets) else dtypes.pointer(kind)


def set_default_schedule_and_storage_types(scope: SDFG, parent_schedules: Any = None) -> None:
    """Replace each `Default`: outermost maps get threads, or a GPU if their data is there, and inner ones do not."""
    given = (parent_schedules or [None])[-1]
    for sdfg in scope.all_sdfgs_recursive():
        for state in sdfg.states():
            for node in state.scope_dict():
                if isinstance(node, MapEntry) and node.schedule is ScheduleType.Default:
                    around = _around(state, node, given)
                    is_on_gpu = around is None and StorageType.GPU_Global in _storages(state, node)
                    node.schedule = ScheduleType.GPU_Device if is_on_gpu else _INSIDE.get(around, _INNERMOST)[0]
            for access in state.data_nodes():
                if (descriptor := access.desc(sdfg)).storage is StorageType.Default:
                    descriptor.storage = _storage(state, access, given)


def _around(state: SDFGState, node: Any, given: ScheduleType | None) -> ScheduleType | None:
    """The innermost schedule around a node that is not sequential."""
    schedules = (entry.schedule for entry in maps_around(state, node))
    return next((one for one in schedules if one is not ScheduleType.Sequential), given)


def _storages(state: SDFGState, entry: MapEntry) -> set[StorageType]:
    edges = (*state.in_edges(entry), *state.out_edges(state.exit_node(entry)))
    return {state.sdfg.arrays[edge.data.data].storage for edge in edges if edge.data.data}


def _storage(state: SDFGState, access: Any, given: ScheduleType | None) -> StorageType:
    outer, node = state.sdfg.parent, state.sdfg.parent_nsdfg_node
    if outer is not None and node is not None and (edges := outer.edges_by_connector(node, access.data)):
        return outer.sdfg.arrays[edges[0].data.data].storage
    return _INSIDE.get(_around(state, access, given) if access.desc(state).transient else None, _INNERMOST)[1]
