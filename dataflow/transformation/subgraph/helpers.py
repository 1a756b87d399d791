"""Questions about the maps of a subgraph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any

from dataflow.nodes import MapEntry, MapExit
from dataflow.sdfg.graph import SubgraphView
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def get_outermost_scope_maps(
    sdfg: SDFG, graph: SDFGState, subgraph: Any = None, scope_dict: Any = None
) -> list[MapEntry]:
    """The maps of a subgraph that no other of its maps is around. None if they are not all in one scope."""
    scopes, nodes = graph.scope_dict(), (graph if subgraph is None else subgraph).nodes()
    entries = [node for node in nodes if isinstance(node, MapEntry) and scopes[node] not in nodes]
    return entries if len({scopes[entry] for entry in entries}) == 1 else []


def subgraph_from_maps(
    sdfg: SDFG, graph: SDFGState, map_entries: Iterable[MapEntry], scope_children: Any = None
) -> SubgraphView[Any, Any]:
    """The maps, all that is in them, and the nodes next to them."""
    nodes = {node for entry in map_entries for node in graph.scope_subgraph(entry).nodes()}
    before = (one for node in nodes if isinstance(node, MapEntry) for one in graph.predecessors(node))
    after = (one for node in nodes if isinstance(node, MapExit) for one in graph.successors(node))
    return SubgraphView(graph, {*nodes, *before, *after})


def common_map_base_ranges(ranges: Sequence[Range]) -> list[Any]:
    """The `(first, last, step)` of each axis that all the ranges have, in any position."""
    return list(reduce(and_, map(Counter, ranges)).elements())
