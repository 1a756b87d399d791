"""The lines of the user's script that made each part of a graph.

They are kept apart from the parts, on one line of the file, because one new line in a script moves all that follow.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dataflow.errors import Place
from dataflow.nodes import Node
from dataflow.storage.fields import Fields, shown

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

_PLACE = re.compile(r"(.*):([0-9]{1,9})", re.DOTALL)


def _text(element: Any) -> str | None:
    place = element.debuginfo
    return f"{os.path.basename(place.file)}:{place.line}" if isinstance(place, Place) else None


def of_state(state: SDFGState, nodes: Mapping[Node, str]) -> dict[str, Any]:
    return {
        "at": _text(state),
        "nodes": {id: _text(node) for node, id in nodes.items()},
        "edges": [_text(edge) for edge in state.edges()],
    }


def of_graph(sdfg: SDFG, states: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "at": _text(sdfg),
        "containers": {name: _text(descriptor) for name, descriptor in sdfg.arrays.items()},
        "states": states,
        "transitions": [_text(edge) for edge in sdfg.edges()],
    }


def restore(
    sources: Fields, whole: Any, parts_key: str, parts: Mapping[str, Any], edges_key: str, edges: Sequence[Any]
) -> None:
    """Give a graph or a state, its parts and its edges their lines. What an edit by hand has unmatched gets none."""
    whole.debuginfo = _place(sources, sources.get("at", str, None))
    by_name, in_order = sources.get(parts_key, dict, {}), sources.get(edges_key, list, ())
    for name, part in parts.items():
        part.debuginfo = _place(sources, by_name.get(name))
    for position, edge in enumerate(edges):
        edge.debuginfo = _place(sources, in_order[position]) if len(in_order) == len(edges) else None


def _place(sources: Fields, text: Any) -> Place | None:
    if text is None:
        return None
    if not isinstance(text, str) or not (match := _PLACE.fullmatch(text)):
        raise sources.error(f'{shown(text)} is not a source line, such as "heat.py:12"')
    return Place(match[1], int(match[2]))
