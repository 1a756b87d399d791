"""Changes a graph that was read from a DaCe file so that it means here what it meant there."""

from __future__ import annotations

from collections import ChainMap
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow import data, nodes
from dataflow.compiler.algebra import Poly
from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.dtypes import Language
from dataflow.memlet import Memlet
from dataflow.properties import CodeBlock
from dataflow.sdfg.conditions import integer_test
from dataflow.sdfg.regions import ConditionalBlock, LoopRegion
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir.outer_reductions import writes_and_reads
from dataflow.storage.dace import blas
from dataflow.storage.dace.code import Types, expression_code, tasklet_code
from dataflow.subsets import Range
from dataflow.symbolic import to_index

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_INT64, _FLOAT64 = np.dtype("int64"), np.dtype("float64")


def translate(root: SDFG, version: str, graph_type: type[SDFG]) -> None:
    for node, state in reversed(list(root.all_nodes_recursive())):  # inner ones first
        if isinstance(node, nodes.NestedSDFG):
            _drop_summaries(state, node)
            blas.replace_factorisation(state, node)
    for sdfg in list(root.all_sdfgs_recursive()):
        types = _types(sdfg)
        _control_flow(sdfg, types)
        for state in sdfg.states():
            params = {param: _INT64 for n in state.nodes() if isinstance(n, nodes.MapEntry) for param in n.params}
            for node in state.nodes():
                if isinstance(node, nodes.Tasklet) and node.language is Language.Python:
                    _tasklet(state, node, ChainMap(params, types))
                elif isinstance(node, nodes.Tasklet):
                    blas.replace_call(state, node, graph_type)
                elif isinstance(node, nodes.NestedSDFG):
                    _nested(state, node, version)
            for edge in state.edges():
                if edge.data.wcr is not None:
                    edge.data.wcr = expression_code(edge.data.wcr, {})


def _types(sdfg: SDFG) -> dict[str, np.dtype]:
    """The type of each name that the graph's code may read."""
    is_integer = integer_test(sdfg)
    assigned = [name for edge in sdfg.all_transitions() for name in edge.data.assignments]
    mapped = getattr(sdfg.parent_nsdfg_node, "symbol_mapping", ())
    types = {name: _INT64 if is_integer(name) else _FLOAT64 for name in (*assigned, *mapped)}
    types |= {name: _INT64 if dtype.dtype.kind in "iu" else dtype.dtype for name, dtype in sdfg.symbols.items()}
    types |= {name: np.asarray(value).dtype for name, value in sdfg.constants.items()}
    return types | {name: descriptor.dtype.dtype for name, descriptor in sdfg.arrays.items()}


def _control_flow(sdfg: SDFG, types: Types) -> None:
    def code(text: object) -> CodeBlock | None:
        return None if text is None else CodeBlock(expression_code(str(text), types))

    for block in sdfg.blocks():
        if isinstance(block, LoopRegion):
            for part in ("init_statement", "loop_condition", "update_statement"):
                setattr(block, part, code(getattr(block, part)))
        elif isinstance(block, ConditionalBlock):
            block.branches[:] = [(code(condition), branch) for condition, branch in block.branches]
    for edge in sdfg.all_interstate_edges():
        edge.data.condition = code(edge.data.condition)
        edge.data.assignments = {name: str(code(value)) for name, value in edge.data.assignments.items()}


def _tasklet(state: SDFGState, node: nodes.Tasklet, types: Types) -> None:
    def typed(connectors: dict[str, Any], carried: dict[str | None, str | None]) -> dict[str, np.dtype]:
        given = {
            name: getattr(dtype, "dtype", types.get(carried.get(name) or "")) for name, dtype in connectors.items()
        }
        return {name: dtype for name, dtype in given.items() if dtype is not None}

    inputs = typed(node.in_connectors, {edge.dst_conn: edge.data.data for edge in state.in_edges(node)})
    outputs = typed(node.out_connectors, {edge.src_conn: edge.data.data for edge in state.out_edges(node)})
    symbols = {name: dtype for name, dtype in types.items() if name not in state.sdfg.arrays}
    node.code = tasklet_code(node.code.as_string, symbols | inputs | outputs, outputs)


def _drop_summaries(state: SDFGState, node: nodes.NestedSDFG) -> None:
    """DaCe copies a `wcr` from any write in a nested graph to the edges outside, where it then does nothing.

    Here it would combine the graph's result with the old value, unless the graph does nothing but reduce.
    """
    for edge in state.out_edges(node):
        writes, is_read = writes_and_reads(node.sdfg, edge.src_conn or "")
        if any(writes) and (is_read or len(set(writes)) > 1):
            for step in state.memlet_path(edge):
                step.data.wcr = None


def _nested(state: SDFGState, node: nodes.NestedSDFG, version: str) -> None:
    for edge in state.all_edges(node):
        memlet, name = edge.data, edge.dst_conn if edge.dst is node else edge.src_conn
        inner, outer = node.sdfg.arrays.get(name or ""), state.sdfg.arrays.get(memlet.data)
        if inner is None or outer is None or memlet.subset is None:
            continue
        meanings = {n: to_index(value) for n, value in node.symbol_mapping.items() if n in inner.symbol_types}
        sizes = [size.subs(meanings) for size in inner.sizes]
        if not version.startswith("2."):
            _fill_window(inner, sizes, memlet)
        elif sizes == list(outer.sizes):  # in DaCe 2 it is the whole outer array, and the memlet says what is used
            part, memlet.subset = memlet.subset, Range.from_array(outer)
            memlet.narrow(part)
        elif not version.startswith("2.0.0a") and any(size != 1 for size in sizes):
            raise ExpressionError(
                f"the array {name!r} of {node.describe()} has another shape than {memlet.data!r}, which DaCe 2 "
                "forbids. Call integrate_into_parent() on the node in DaCe before saving."
            )


def _fill_window(inner: data.Data, sizes: list[Poly], memlet: Memlet) -> None:
    """DaCe 1 may declare an array some elements shorter than the window that it is given, and use the rest too."""
    given = [span.size for span in (memlet.subset or Range([])).spans]
    if len(given) != len(sizes):
        given = [size for size in given if size != 1]
    if len(given) == len(sizes) and type(inner) is data.Array and sizes != [1] * len(sizes):
        missing = [(a - b).value for a, b in zip(given, sizes, strict=True)]
        if any(missing) and all(count is not None and count >= 0 for count in missing):
            shape = [size + (count or 0) for size, count in zip(inner.sizes, missing, strict=True)]
            inner.set_shape(shape, inner.strides, offset=inner.offset)
