"""The graph as users build it."""

from typing import TYPE_CHECKING

from dataflow import lazy
from dataflow.errors import InvalidSDFGEdgeError, InvalidSDFGError, InvalidSDFGInterstateEdgeError, InvalidSDFGNodeError

if TYPE_CHECKING:
    from dataflow.sdfg import graph, nodes, propagation, scope, state, utils, validation
    from dataflow.sdfg.scope import ScopeSubgraphView, is_devicelevel_gpu, is_parallel, scope_contains_scope
    from dataflow.sdfg.sdfg import SDFG, InterstateEdge
    from dataflow.sdfg.state import ControlFlowRegion, SDFGState
    from dataflow.sdfg.utils import (
        concurrent_subgraphs,
        dynamic_map_inputs,
        find_input_arraynode,
        find_output_arraynode,
        has_dynamic_map_inputs,
        local_transients,
        trace_nested_access,
    )

__all__ = [
    "SDFG", "ControlFlowRegion", "InterstateEdge", "InvalidSDFGEdgeError", "InvalidSDFGError",
    "InvalidSDFGInterstateEdgeError", "InvalidSDFGNodeError", "SDFGState", "ScopeSubgraphView", "concurrent_subgraphs",
    "dynamic_map_inputs", "find_input_arraynode", "find_output_arraynode", "graph", "has_dynamic_map_inputs",
    "is_devicelevel_gpu", "is_parallel", "local_transients", "nodes", "propagation", "scope", "scope_contains_scope",
    "state", "trace_nested_access", "utils", "validation",
]  # fmt: skip

_MODULES = {
    "sdfg": "SDFG InterstateEdge",
    "state": "ControlFlowRegion SDFGState",
    "scope": "ScopeSubgraphView is_devicelevel_gpu is_parallel scope_contains_scope",
    "utils": "concurrent_subgraphs dynamic_map_inputs find_input_arraynode find_output_arraynode "
    "has_dynamic_map_inputs local_transients trace_nested_access",
}

if not TYPE_CHECKING:  # `to_ir` and the transformations use the parts of a graph, and the graph uses them
    __getattr__, __dir__ = lazy.attributes(
        __name__, {name: f"sdfg.{module}" for module, names in _MODULES.items() for name in names.split()}
    )
