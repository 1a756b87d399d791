"""Checks what a graph demands of its symbols, before anything of it runs."""

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.emitter import Scope
from dataflow.errors import ArgumentError
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Names
from dataflow.symbolic import to_index


def check_preconditions(graph: GraphScope, scope: Scope) -> None:
    """One about a symbol that the graph no longer uses is passed over."""
    for value in map(to_index, graph.sdfg.preconditions if graph.job.with_code else ()):
        if all(scope.find(name) is not None for name in value.symbols):
            index = Names(graph, scope).index(value)
            message = f"the graph {graph.sdfg.name!r} needs {value} >= 0, but that is ", index, ". Pass sizes that fit."
            graph.emitter.emit(ir.Check(non_negative(index), ir.Fault(ArgumentError, message)))
