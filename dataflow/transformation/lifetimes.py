"""How long a graph's transients keep their values. That follows from where they are used, which an edit may change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from dataflow.dtypes import AllocationLifetime
from dataflow.nodes import MapEntry
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Job
from dataflow.sdfg.to_ir.structure import Run
from dataflow.sdfg.to_ir.transients import placements

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def allocated_at(sdfg: SDFG, place: MapEntry | None) -> set[str]:
    """The transients that are private to each iteration of a map, or for None, allocated when the graph starts."""
    return set(placements(GraphScope(Job(), sdfg)).get(place, ()))


def starting_afresh(sdfg: SDFG) -> set[str]:
    """The transients that are zeros again in each iteration of their map, or in each run of their state."""
    zeroed = {node.data for node in sdfg.data_nodes() if node.setzero}
    return {
        name
        for place, names in placements(GraphScope(Job(), sdfg)).items()
        for name in names
        if isinstance(place, MapEntry) or (isinstance(place, Run) and name in zeroed)
    }


def keep_lasting(sdfg: SDFG, names: Iterable[str]) -> None:
    """Let these containers keep their values as they did, though their uses now suggest otherwise."""
    _make_lasting(sdfg, starting_afresh(sdfg).intersection(names))


def pin_lifetimes(sdfg: SDFG) -> None:
    """Spell it out where a transient lasts only because several states use it, since all uses but one may go."""
    doubtful = set[str]()
    for state in sdfg.states():
        if nodes := [node for node in state.data_nodes() if getattr(sdfg.arrays.get(node.data), "transient", False)]:
            scopes = state.scope_dict()
            doubtful |= {node.data for node in nodes} - {node.data for node in nodes if scopes[node] is None}
            doubtful |= {node.data for node in nodes if node.setzero}
    if doubtful:
        _make_lasting(sdfg, doubtful & allocated_at(sdfg, None))


def _make_lasting(sdfg: SDFG, names: set[str]) -> None:
    for node in (node for node in sdfg.data_nodes() if node.data in names):
        node.setzero = False  # it starts as zeros anyway
        if not (descriptor := node.desc(sdfg)).outlives_graph:
            descriptor.lifetime = AllocationLifetime.SDFG
