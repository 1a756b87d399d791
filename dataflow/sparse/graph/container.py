"""The container for a sparse tensor in a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from dataflow import dtypes
from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.ir.nodes import Container
from dataflow.compiler.ir.results import is_result
from dataflow.data import LibraryData
from dataflow.errors import InvalidSDFGEdgeError, InvalidSDFGError, Place
from dataflow.nodes import AccessNode
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.sparse.graph.calls import SparseFunction
from dataflow.sparse.graph.node import SparseOperation
from dataflow.sparse.notation.operands import Result, stored
from dataflow.sparse.planning import RETURNED
from dataflow.sparse.tensors.formats import Levels, format_of, index_type
from dataflow.storage.fields import Fields
from dataflow.storage.values import ELEMENT_TYPES, index_text, parse_expression
from dataflow.symbolic import Symbolic, issymbolic, symbol_types, to_index, to_sympy

if TYPE_CHECKING:
    from dataflow.sdfg.graph import MultiConnectorEdge
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class SparseArray(LibraryData, kind="sparse"):
    """A sparse tensor with `nnz` stored values, which only a `SparseOperation` can read or make.

    Memlets name its logical coordinates. `levels`, `axes` and `index_dtype` are as in `sparse.from_dense`.
    """

    access_rule = "is sparse, so only a sparse operation can read it"

    def __init__(
        self,
        dtype: Any,
        shape: Sequence[Symbolic],
        levels: Levels = None,
        axes: Sequence[int] | None = None,
        index_dtype: Any = dtypes.int32,
        nnz: Symbolic = None,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(dtype, shape, debuginfo=debuginfo)
        self.format = format_of(len(self.shape), levels, axes, index_type(0, index_dtype))
        self.nnz = nnz if nnz is None or issymbolic(nnz) else to_sympy(to_index(nnz))

    @property
    def symbol_types(self) -> dict[str, dtypes.typeclass]:
        return super().symbol_types | ({} if self.nnz is None else symbol_types(self.nnz))

    def caption(self) -> list[str]:
        return [("" if self.nnz is None else f"{self.nnz} stored: ") + str(self.format)]

    def validate(self, sdfg: SDFG, name: str, is_outermost: bool) -> None:
        _check_declaration(sdfg, name, self, is_outermost)
        for state in sdfg.states():
            for edge in state.edges():
                ends = [end.data for end in (edge.src, edge.dst) if isinstance(end, AccessNode)]
                if not edge.data.is_empty() and name in (edge.data.data, *ends):
                    _check_edge(state, edge, name)

    def lay_out(self, logical: Container, index: Callable[[Poly], Poly]) -> tuple[object, list[Container]]:
        if logical.name == RETURNED:
            return Result(self.format, logical.shape, logical.dtype), []
        entries = var(f"{logical.name}.values.length") if self.nnz is None else index(to_index(self.nnz))
        tensor = stored(logical.name, self.format, logical.shape, logical.dtype, entries)
        return tensor, list(tensor.arrays.values())

    @staticmethod
    def wrap(function: CompiledSDFG, sdfg: SDFG) -> CompiledSDFG:
        tensors = {name: one for name, one in sdfg.arrays.items() if isinstance(one, SparseArray)}
        declared = {name: Result(one.format, one.sizes, one.dtype.dtype) for name, one in tensors.items()}
        passed = sorted(name for name, one in sdfg.arrays.items() if one.is_argument and not is_result(name))
        return cast(CompiledSDFG, SparseFunction(sdfg.name, function, declared, tuple(sdfg.arg_names or passed)))

    def properties(self) -> dict[str, Any]:
        return {
            "levels": list(self.format.levels),
            "axes": list(self.format.axes),
            "index_type": self.format.index_dtype.name,
            "nnz": None if self.nnz is None else index_text(to_index(self.nnz)),
        }

    @classmethod
    def from_properties(cls, dtype: dtypes.typeclass, shape: Sequence[Symbolic], fields: Fields) -> SparseArray:
        levels, axes = fields.items("levels", str), fields.items("axes", int, None)
        index_dtype = fields.choice("index_type", ELEMENT_TYPES, dtypes.int32.dtype)
        return cls(dtype, shape, levels, axes, index_dtype, fields.parsed("nnz", parse_expression, None))


def _check_declaration(sdfg: SDFG, name: str, descriptor: SparseArray, is_outermost: bool) -> None:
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
    if descriptor.nnz is not None:
        require(to_index(descriptor.nnz).single_factor in sdfg.symbols, "needs a symbol as its nnz")


def _check_edge(state: SDFGState, edge: MultiConnectorEdge, name: str) -> None:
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
