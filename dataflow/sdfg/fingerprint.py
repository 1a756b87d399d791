"""Everything about a graph that its compiled program depends on, in a form that is quick to compare."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow.nodes import AccessNode, MapEntry, NestedSDFG, Node, Reduce, Tasklet

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def fingerprint(root: SDFG) -> list[Any]:
    """Nodes and states stand in it as themselves, so it only compares a graph with its own earlier self."""
    parts: list[Any] = [os.environ.get("CC"), os.environ.get("CFLAGS")]
    for sdfg in root.all_sdfgs_recursive():
        parts += sdfg, sdfg.name, sdfg.marked_start, tuple(sdfg.arg_names), dict(sdfg.symbols)
        parts += [
            (name, type(d), *(tuple(v) if isinstance(v, list) else v for v in vars(d).values()))
            for name, d in sdfg.arrays.items()
        ]
        parts += [
            (n, v.dtype, v.shape, v.tobytes()) if isinstance(v, np.ndarray) else (n, repr(v))
            for n, v in sdfg.constants.items()
        ]
        parts += [(e.src, e.dst, e.data.condition.as_string, tuple(e.data.assignments.items())) for e in sdfg.edges()]
        for state in sdfg.nodes():
            parts.append(state)
            parts += [
                (node, tuple(node.in_connectors.items()), tuple(node.out_connectors.items()), _content(node))
                for node in state.nodes()
            ]
            parts += [(e.src, e.src_conn, e.dst, e.dst_conn, e.data.snapshot()) for e in state.edges()]
    return parts


def _content(node: Node) -> Any:
    if isinstance(node, AccessNode):
        return node.data, node.setzero
    if isinstance(node, Tasklet):
        return node.code.as_string, node.language
    if isinstance(node, MapEntry):
        return tuple(node.params), node.range.spans, node.schedule, node.unroll
    if isinstance(node, NestedSDFG):
        return node.sdfg, dict(node.symbol_mapping)
    if isinstance(node, Reduce):
        return node.wcr, None if node.axes is None else tuple(node.axes), repr(node.identity), node.schedule
    return None
