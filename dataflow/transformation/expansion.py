"""The transformation that puts a graph or a tasklet in the place of a library node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow.nodes import CodeNode, LibraryNode
from dataflow.sdfg.state import SDFGState
from dataflow.transformation.base import Match
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


class ExpandTransformation(SingleStateTransformation):
    """One implementation of a library node. Subclasses give `expansion`."""

    _match_node = PatternNode(LibraryNode)
    node_class: ClassVar[type[LibraryNode]] = LibraryNode
    """The class that lists it among its `implementations`."""
    environments: ClassVar[Sequence[Any]] = ()
    """What the C in its expansion needs."""

    @staticmethod
    def expansion(node: Any, parent_state: SDFGState, parent_sdfg: SDFG, *args: Any, **kwargs: Any) -> Any:
        """A graph with an array for each of the node's connectors, or a tasklet or another node with the same ones."""
        raise NotImplementedError(f"the implementation of {node.describe()} needs a static method `expansion`")

    @staticmethod
    def postprocessing(sdfg: SDFG, state: SDFGState, expansion: CodeNode) -> None:
        """Called with the new node, once it is wired."""

    @classmethod
    def replace(cls, node: LibraryNode, state: SDFGState, sdfg: SDFG, *args: Any, **kwargs: Any) -> CodeNode:
        """Put the expansion in the node's place, and return it."""
        made = cls.expansion(node, state, sdfg, *args, **kwargs)
        if isinstance(made, type(sdfg)):
            ins, outs = dict(node.in_connectors), dict(node.out_connectors)
            made = state.add_nested_sdfg(made, sdfg, ins, outs, name=node.label, debuginfo=node.debuginfo)
        elif not isinstance(made, CodeNode):
            raise TypeError(
                f"{cls.__name__}.expansion must return a graph or a tasklet for {node.describe()}, not {made!r}"
            )
        elif made not in state:
            state.add_node(made)
        made.environments = {*made.environments, *cls.environments}
        if node in state:  # the expansion may have wired itself
            for edge in state.in_edges(node):
                state.add_edge(edge.src, edge.src_conn, made, edge.dst_conn, edge.data)
            for edge in state.out_edges(node):
                state.add_edge(made, edge.src_conn, edge.dst, edge.dst_conn, edge.data)
            state.remove_node(node)
        cls.postprocessing(sdfg, state, made)
        return made

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        nodes = (node for state in sdfg.states() for node in state.nodes())
        return ({"_match_node": node} for node in nodes if isinstance(node, self.node_class))

    def can_be_applied(self, graph: Any, expr_index: int, sdfg: SDFG, permissive: bool = False) -> bool:
        return True

    def apply(self, state: SDFGState, sdfg: SDFG, *args: Any, **kwargs: Any) -> CodeNode:
        return self.replace(self._match_node, state, sdfg, *args, **kwargs)
