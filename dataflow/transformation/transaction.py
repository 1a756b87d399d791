"""Undoing changes to a graph in place, so that references to its parts stay good."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dataflow.data import Data
from dataflow.errors import InvalidSDFGError
from dataflow.memlet import Memlet
from dataflow.nodes import Map, Node
from dataflow.properties import CodeBlock
from dataflow.sdfg.blocks import ControlFlowBlock
from dataflow.sdfg.graph import Edge, OrderedGraph
from dataflow.sdfg.references import references_in
from dataflow.sdfg.transition import InterstateEdge
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_PARTS = (OrderedGraph, ControlFlowBlock, Node, Map, Edge, InterstateEdge, Memlet, Range, Data, CodeBlock)
_MUTABLE = (dict, list, set, *_PARTS)


class Snapshot:
    """The content of every mutable object that a graph leads to, the graphs around it included."""

    def __init__(self, sdfg: SDFG) -> None:
        self.saved: list[tuple[Any, Any]] = []
        pending: list[Any] = [sdfg]
        seen = {id(sdfg)}
        while pending:
            part = pending.pop()
            holder = vars(part) if isinstance(part, _PARTS) else part
            self.saved.append((holder, holder.copy()))
            for item in (*holder, *holder.values()) if isinstance(holder, dict) else holder:
                if isinstance(item, _MUTABLE) and id(item) not in seen:
                    seen.add(id(item))
                    pending.append(item)
                elif type(item) is tuple:  # such as a branch and its condition
                    pending.append([one for one in item if isinstance(one, _PARTS)])

    def restore(self) -> None:
        for holder, content in self.saved:
            holder.clear()
            (holder.extend if isinstance(holder, list) else holder.update)(content)


@contextmanager
def transaction(sdfg: SDFG, keep: bool = True) -> Iterator[None]:
    """An exception leaves the graph as it was. Without `keep`, so does success."""
    for graph, name in references_in(sdfg):  # every transformation starts here, and tells containers apart by name
        message = f"graph {graph.name!r} cannot be transformed, since the reference {name!r} may be any container."
        raise InvalidSDFGError(f"{message} Use views.", graph.arrays[name])
    snapshot = Snapshot(sdfg)
    try:
        yield
    except BaseException:
        snapshot.restore()
        raise
    if not keep:
        snapshot.restore()
