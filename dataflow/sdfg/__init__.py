"""The graph as users build it."""

from dataflow.errors import InvalidSDFGEdgeError, InvalidSDFGError, InvalidSDFGInterstateEdgeError, InvalidSDFGNodeError
from dataflow.sdfg import nodes, propagation, validation
from dataflow.sdfg.sdfg import SDFG, InterstateEdge
from dataflow.sdfg.state import SDFGState

__all__ = [
    "SDFG",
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
