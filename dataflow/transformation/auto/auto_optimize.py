"""What scripts call to make a graph fast. Compiling already fuses, tiles and calls routines, so little is left."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dataflow.data import Array, View
from dataflow.dtypes import AllocationLifetime, DeviceType, StorageType
from dataflow.nodes import LibraryNode
from dataflow.sdfg.graph import SubgraphView
from dataflow.sdfg.scope import maps_around
from dataflow.sdfg.to_ir.free_symbols import assigned_symbols
from dataflow.transformation.base import apply_all, changing
from dataflow.transformation.dataflow import MapFusion
from dataflow.transformation.excerpt import transients_of
from dataflow.transformation.interstate.uses import read_before_written
from dataflow.transformation.lifetimes import allocated_at
from dataflow.transformation.transaction import transaction

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def _require_cpu(device: DeviceType) -> None:
    if device is not DeviceType.CPU:
        raise NotImplementedError(
            f"a graph is not transformed for {device}. For a GPU, compile it as it is with sdfg.compile(target='cuda')."
        )


def auto_optimize(
    sdfg: SDFG,
    device: DeviceType = DeviceType.CPU,
    validate: bool = True,
    validate_all: bool = False,
    symbols: Mapping[Any, Any] | None = None,
    use_gpu_storage: bool = False,
) -> SDFG:
    """Fix the given symbols, and simplify. Returns the graph, which is changed in place."""
    _require_cpu(device)
    with transaction(sdfg):
        free = sdfg.free_symbols
        sdfg.specialize({name: value for name, value in (symbols or {}).items() if str(name) in free})
        sdfg.simplify(validate)
    return sdfg


def greedy_fuse(
    graph_or_subgraph: Any,
    validate_all: bool = False,
    device: DeviceType = DeviceType.CPU,
    recursive: bool = True,
    stencil: bool = False,
    stencil_tile: Any = None,
    permutations_only: bool = True,
    expand_reductions: bool = False,
) -> None:
    """Apply `MapFusion` wherever it can, in a graph, a region, a state or some nodes of one. The rest are hints."""
    _require_cpu(device)
    part = graph_or_subgraph
    if not isinstance(part, SubgraphView):
        apply_all(part.sdfg, MapFusion, states=None if part is part.sdfg else list(part.all_states()), how="repeated")
        return

    class Within(MapFusion):
        def matches(self, sdfg: SDFG) -> Any:
            found = super().matches(sdfg)
            return (match for match in found if match["first_map_exit"] in part and match["second_map_entry"] in part)

    apply_all(part.graph.sdfg, Within, how="repeated")


def set_fast_implementations(sdfg: SDFG, device: DeviceType = DeviceType.CPU, blocklist: Any = None) -> None:
    """Choose "pure" for each library node that has that and no choice yet. Built-in nodes then pick their routines."""
    _require_cpu(device)
    for node, _ in sdfg.all_nodes_recursive():
        is_open = isinstance(node, LibraryNode) and node.chosen_implementation is None
        if is_open and "pure" in node.implementations.keys() - set(blocklist or ()):
            node.implementation = "pure"


def _given_by_the_call(sdfg: SDFG) -> set[str]:
    """The symbols that have one value throughout a call."""
    fixed = sdfg.free_symbols - assigned_symbols(sdfg)
    if (node := sdfg.parent_nsdfg_node) is not None and (parent := sdfg.parent_sdfg) is not None:
        outer = _given_by_the_call(parent)
        fixed = {name for name in fixed if str(node.symbol_mapping.get(name, name)) in outer}
    return fixed | sdfg.constants.keys()


def make_transients_persistent(
    sdfg: SDFG, device: DeviceType = DeviceType.CPU, toplevel_only: bool = True
) -> dict[int, set[str]]:
    """Let transient arrays last between calls, where that cannot change a result. Returns them by `cfg_id`.

    Those in maps always stay as they are, so `toplevel_only` is a hint.
    """
    _require_cpu(device)
    made: dict[int, set[str]] = {}
    with changing(sdfg):
        for graph in sdfg.all_sdfgs_recursive():
            given, names = _given_by_the_call(graph), set[str]()
            if not any(maps_around(graph.parent, graph.parent_nsdfg_node)):
                for name in transients_of(graph) & allocated_at(graph, None):
                    one = graph.arrays[name]
                    is_array = isinstance(one, Array) and not isinstance(one, View) and one.total_size != 1
                    if is_array and one.storage is not StorageType.Register and one.symbol_types.keys() <= given:
                        names.add(name)
            made[graph.cfg_id] = names - read_before_written(graph, names)
            for name in made[graph.cfg_id]:
                graph.arrays[name].lifetime = AllocationLifetime.Persistent
    return made
