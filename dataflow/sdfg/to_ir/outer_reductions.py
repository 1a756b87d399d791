"""A `wcr` on the edge out of a nested graph: the graph's result is combined with the old value, once."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from dataflow.compiler.algebra import Facts
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError
from dataflow.compiler.rewrites.flatten import Flattener
from dataflow.nodes import LibraryNode, MapExit, NestedSDFG
from dataflow.sdfg import paths
from dataflow.sdfg.to_ir import copies
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.sdfg.to_ir.ports import Port, same_reduction
from dataflow.sdfg.to_ir.structure import cycles_in

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


class Combining(Enum):
    INSIDE = auto()
    """The graph only reduces with the same operation, so the outer edge merely repeats it."""
    EACH_WRITE = auto()
    """The graph only writes results, so each write can be combined as it is made."""
    AT_THE_END = auto()
    """The graph works on the container, so it needs one of its own."""


def how_to_combine(sdfg: SDFG, name: str, wcr: str, outlines: Outlines) -> Combining:
    writes, is_read = writes_and_reads(sdfg, name)
    if not is_read and all(inner is not None and same_reduction(inner, wcr) for inner in writes):
        return Combining.INSIDE
    rewrites = len(writes) > 1 or cycles_in(outlines.tree(sdfg))
    is_single = all(size == 1 for size in sdfg.arrays[name].shape)
    return Combining.AT_THE_END if is_read or any(writes) or (is_single and rewrites) else Combining.EACH_WRITE


def writes_and_reads(sdfg: SDFG, name: str) -> tuple[list[str | None], bool]:
    """The `wcr` of each write to a container, and whether anything reads it."""
    writes: list[str | None] = []
    is_read = False
    for state in sdfg.states():
        for node in (node for node in state.data_nodes() if node.data == name):
            is_read |= any(not e.data.is_empty() and not isinstance(e.dst, MapExit) for e in state.out_edges(node))
            leaves = (edge for arriving in state.in_edges(node) for edge in paths.memlet_tree(state, arriving))
            for edge in (edge for edge in leaves if not isinstance(edge.src, MapExit) and not edge.data.is_empty()):
                wcr = paths.reduction_along(state, edge)
                if wcr is None and isinstance(edge.src, NestedSDFG):
                    inner, reads = writes_and_reads(edge.src.sdfg, edge.src_conn or "")
                    writes, is_read = writes + inner, is_read or reads
                elif wcr is None and isinstance(edge.src, LibraryNode) and edge.src.accumulates:
                    writes.append(edge.src.wcr)
                else:
                    writes.append(wcr)
    return writes, is_read


def combine_result(emitter: Emitter, body: ir.Block, result: ir.Container, target: Port) -> None:
    """After a graph that has filled a container of its own."""
    program = ir.Program("", tuple(emitter.containers.values()), (), body)
    if not Flow(Flattener(program).block(body), result, Facts()).overwrites(result.box, Facts()):
        raise CodeError(
            f"its result {ir.user_name(result.name)!r} is combined by a wcr outside, but is not sure to be set in "
            "full. Set it first, or put that wcr on the writes inside."
        )
    source = replace(target, container=result, wcr=None)
    for port, writes in ((source, False), (target, True)):
        emitter.emit(ir.Touch(port.container.name, port.box, writes, None, False, writes, (), port.origin))
    copies.copy(emitter, source, target)
