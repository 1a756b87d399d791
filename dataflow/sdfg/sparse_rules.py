"""Where a graph may use a sparse container."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataflow import data
from dataflow.compiler.ir.results import is_result
from dataflow.errors import InvalidSDFGEdgeError, InvalidSDFGError
from dataflow.nodes import AccessNode, SparseOperation
from dataflow.sdfg.to_ir.sparse import RETURNED, sparse_containers
from dataflow.symbolic import to_index

if TYPE_CHECKING:
    from dataflow.sdfg.graph import MultiConnectorEdge
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def require_sound_sparse_use(sdfg: SDFG, is_outermost: bool) -> None:
    containers = sparse_containers(sdfg)
    for name, descriptor in containers.items():
        _container(sdfg, name, descriptor, is_outermost)
    for state in sdfg.nodes() if containers else ():
        for edge in state.edges():
            ends = [end.data for end in (edge.src, edge.dst) if isinstance(end, AccessNode)]
            for name in containers.keys() & {edge.data.data, *ends} if not edge.data.is_empty() else ():
                _edge(state, edge, name)


def _container(sdfg: SDFG, name: str, descriptor: data.SparseArray, is_outermost: bool) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise InvalidSDFGError(f"the sparse container {name!r} {message}", descriptor)

    require(is_outermost and not descriptor.transient, "must be an argument of the outermost graph")
    require(len(descriptor.shape) == len(descriptor.format.levels), "needs a level for each of its axes")
    require(all(by == 0 for by in descriptor.offset), "cannot have an offset")
    if is_result(name):
        results = [other for other in sdfg.arrays if is_result(other)]
        require(results == [RETURNED], f"must be the graph's only result, and be named {RETURNED!r}")
        return
    plain = all(size.is_constant or (size.is_plain and size.single_factor) for size in descriptor.sizes)
    require(plain, f"has the shape {descriptor.shape}. Each length must be a number or a symbol.")
    require(
        descriptor.nnz is None or to_index(descriptor.nnz).single_factor in sdfg.symbols, "needs a symbol as its nnz"
    )


def _edge(state: SDFGState, edge: MultiConnectorEdge, name: str) -> None:
    path = state.memlet_path(edge)
    if name == RETURNED:
        allowed = len(path) == 1 and isinstance(edge.src, SparseOperation)
        remedy = "Only a sparse operation outside any map can make it, and nothing can read it."
    else:
        allowed = isinstance(path[-1].dst, SparseOperation)
        remedy = f"Only a sparse operation can read it. A sparse output is a container named {RETURNED!r}."
    if not allowed:
        raise InvalidSDFGEdgeError(
            f"the edge from {edge.src.describe()} to {edge.dst.describe()} carries {name!r}, which is sparse. {remedy}",
            edge,
        )
