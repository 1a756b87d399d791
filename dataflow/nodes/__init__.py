"""The nodes of a state."""

from typing import TYPE_CHECKING

from dataflow import lazy
from dataflow.nodes.base import AccessNode, CodeNode, Node
from dataflow.nodes.base import Connectors as Connectors
from dataflow.nodes.code import NestedSDFG, Tasklet
from dataflow.nodes.library import LibraryNode
from dataflow.nodes.maps import EntryNode, ExitNode, Map, MapEntry, MapExit

if TYPE_CHECKING:
    from dataflow.libraries.reduce import Reduce
    from dataflow.sparse.graph.node import SparseOperation
else:  # the library nodes that come with the package are built on this module
    __getattr__, __dir__ = lazy.attributes(
        __name__, {"Reduce": "libraries.reduce", "SparseOperation": "sparse.graph.node"}
    )

__all__ = [
    "AccessNode",
    "CodeNode",
    "EntryNode",
    "ExitNode",
    "LibraryNode",
    "Map",
    "MapEntry",
    "MapExit",
    "NestedSDFG",
    "Node",
    "Reduce",
    "SparseOperation",
    "Tasklet",
]
