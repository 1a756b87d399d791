"""Replaces the library nodes of a graph by what their implementations make."""

from __future__ import annotations

import copy
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING

from dataflow.errors import InvalidSDFGNodeError
from dataflow.nodes import LibraryNode

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

Choice = Callable[[LibraryNode], bool]
_DEEPEST = 100
_is_needed: Choice = attrgetter("needs_expansion")


def _found(sdfg: SDFG, chosen: Choice) -> list[tuple[LibraryNode, SDFGState]]:
    states = (state for graph in sdfg.all_sdfgs_recursive() for state in graph.states())
    return [
        (node, state) for state in states for node in state.nodes() if isinstance(node, LibraryNode) and chosen(node)
    ]


def expand_library_nodes(sdfg: SDFG, recursive: bool = True, chosen: Choice = attrgetter("can_expand")) -> None:
    """Also in nested graphs. If `recursive`, so are the library nodes that the expansions hold."""
    for _ in range(_DEEPEST):
        for node, state in (found := _found(sdfg, chosen)):
            if node in state:  # an expansion may rework its neighbours
                node.expand(state.sdfg, state)
        if not found or not recursive:
            return
    node = found[0][0]
    raise InvalidSDFGNodeError(f"{node.describe()} keeps expanding into library nodes. Let its expansion end.", node)


def needs_expansion(sdfg: SDFG) -> bool:
    return bool(_found(sdfg, _is_needed))


def with_expansions(sdfg: SDFG) -> SDFG:
    """The graph as it can be compiled: itself, or a copy in which the nodes that need it are expanded."""
    if needs_expansion(sdfg):
        expand_library_nodes(sdfg := copy.deepcopy(sdfg), chosen=_is_needed)
    return sdfg
