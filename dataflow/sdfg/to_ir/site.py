"""What a library node is given to expand itself with."""

from dataclasses import dataclass

from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.nodes import LibraryNode
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Names
from dataflow.sdfg.to_ir.ports import Port
from dataflow.sdfg.transition import expression


@dataclass(frozen=True)
class Site:
    """The place of one node in the IR that is being written, with the memlet at each connector."""

    node: LibraryNode
    graph: GraphScope
    scope: Scope
    inputs: dict[str, Port]
    outputs: dict[str, Port]

    @property
    def emitter(self) -> Emitter:
        return self.graph.emitter

    def value(self, text: str, /, **variables: Typed) -> Typed:
        """A Python expression of these variables and of the node's `free_symbols`."""
        for name in sorted(names_read(expression(text)) - variables.keys() - self.node.free_symbols):
            raise CodeError(f"its expansion reads {name!r}. List it in free_symbols, so that transformations know.")
        scope = Scope(self.emitter, self.scope)
        for name, value in variables.items():
            scope.bind(name, value)
        return Names(self.graph, scope).evaluate(expression(text))
