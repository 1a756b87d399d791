"""Changes a graph that was read from a DaCe file so that it means here what it meant there."""

from __future__ import annotations

from collections import ChainMap
from typing import TYPE_CHECKING

import numpy as np

from dataflow import nodes
from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.dtypes import Language
from dataflow.properties import CodeBlock
from dataflow.sdfg.conditions import integer_test
from dataflow.sdfg.graph import MultiConnectorEdge
from dataflow.sdfg.regions import ConditionalBlock, LoopRegion
from dataflow.sdfg.state import SDFGState
from dataflow.storage.dace import blas
from dataflow.storage.dace.code import Types, expression_code, tasklet_code
from dataflow.subsets import Range
from dataflow.symbolic import to_index

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_INT64, _FLOAT64 = np.dtype("int64"), np.dtype("float64")


def translate(root: SDFG, version: str, graph_type: type[SDFG]) -> None:
    for node, state in list(root.all_nodes_recursive()):
        if isinstance(node, nodes.NestedSDFG):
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
                elif isinstance(node, nodes.NestedSDFG) and version.startswith("2."):
                    for edge in state.all_edges(node):
                        _whole_window(state, node, edge, version)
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
    def typed(connectors: dict[str, object], carried: dict[str | None, str | None]) -> dict[str, np.dtype]:
        given = {
            name: getattr(dtype, "dtype", types.get(carried.get(name) or "")) for name, dtype in connectors.items()
        }
        return {name: dtype for name, dtype in given.items() if dtype is not None}

    inputs = typed(node.in_connectors, {edge.dst_conn: edge.data.data for edge in state.in_edges(node)})
    outputs = typed(node.out_connectors, {edge.src_conn: edge.data.data for edge in state.out_edges(node)})
    symbols = {name: dtype for name, dtype in types.items() if name not in state.sdfg.arrays}
    node.code = tasklet_code(node.code.as_string, symbols | inputs | outputs, outputs)


def _whole_window(state: SDFGState, node: nodes.NestedSDFG, edge: MultiConnectorEdge, version: str) -> None:
    """In DaCe 2, a nested graph's array is the whole outer one, and the memlet only says which part is used."""
    memlet, name = edge.data, edge.dst_conn if edge.dst is node else edge.src_conn
    inner, outer = node.sdfg.arrays.get(name or ""), state.sdfg.arrays.get(memlet.data)
    if inner is None or outer is None or memlet.subset is None:
        return
    used = {name for name in node.symbol_mapping if name in inner.symbol_types}
    sizes = [size.subs({name: to_index(node.symbol_mapping[name]) for name in used}) for size in inner.sizes]
    if sizes == list(outer.sizes):
        part, memlet.subset = memlet.subset, Range.from_array(outer)
        memlet.narrow(part)
    elif not version.startswith("2.0.0a") and any(size != 1 for size in sizes):
        raise ExpressionError(
            f"the array {name!r} of {node.describe()} has another shape than {memlet.data!r}, which DaCe 2 forbids. "
            "Call integrate_into_parent() on the node in DaCe before saving."
        )
