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
    for name in starting_afresh(sdfg).intersection(names):
        sdfg.arrays[name].lifetime = AllocationLifetime.SDFG
        for node in sdfg.data_nodes():
            node.setzero &= node.data != name
