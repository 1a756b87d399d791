"""The graph as users build it."""

from typing import TYPE_CHECKING

from dataflow import lazy
from dataflow.errors import InvalidSDFGEdgeError, InvalidSDFGError, InvalidSDFGInterstateEdgeError, InvalidSDFGNodeError

if TYPE_CHECKING:
    from dataflow.sdfg import nodes, propagation, validation
    from dataflow.sdfg.sdfg import SDFG, InterstateEdge
    from dataflow.sdfg.state import ControlFlowRegion, SDFGState
else:  # `to_ir` and the transformations use the parts of a graph, and the graph uses them
    __getattr__, __dir__ = lazy.attributes(
        __name__,
        {
            "SDFG": "sdfg.sdfg",
            "InterstateEdge": "sdfg.sdfg",
            "SDFGState": "sdfg.state",
            "ControlFlowRegion": "sdfg.state",
        },
    )

__all__ = [
    "SDFG",
    "ControlFlowRegion",
    "InterstateEdge",
    "InvalidSDFGEdgeError",
    "InvalidSDFGError",
    "InvalidSDFGInterstateEdgeError",
    "InvalidSDFGNodeError",
    "SDFGState",
    "nodes",
    "propagation",
    "validation",
]
