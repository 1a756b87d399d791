"""The walker for a graph that is not simplified, which shows even what could be worked out when compiling."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

from codegen.expr import INT64, TRUE, Expr, integer
from dataflow import symbolic
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.source import definition_of
from dataflow.compiler.python.typed import CodeError, Nature
from dataflow.errors import DaceSyntaxError
from dataflow.numpy_frontend.control.liveness import names_changed, names_mentioned
from dataflow.numpy_frontend.core.arrays import View
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.programs.walker import ProgramWalker


class LiteralWalker(ProgramWalker):
    _tests: Mapping[ast.expr, dict[str, ir.Element]] = MappingProxyType({})
    """For the tests of some open `while` loops, the cells that hold their numbers."""

    def statement(self, node: ast.stmt) -> None:
        b = self.b
        if len(self.frames) > 1 or any(not loop.counter for loop in b.for_loops):  # in a callee, or in a map
            super().statement(node)
        elif isinstance(node, ast.While):
            self._while(node)
        else:
            block, start = b.block, len(b.block)
            super().statement(node)
            is_assignment = isinstance(node, ast.Assign | ast.AugAssign) and b.scope.reachable
            if is_assignment and all(isinstance(one, ir.Let) for one in block[start:]):
                b.emit(ir.GraphNode(None, ()))

    def _while(self, node: ast.While) -> None:
        """A test of numbers that the loop leaves alone would be worked out, and the loop would lose its guard."""
        bindings, names = self.scope.bindings, names_mentioned(node.test)
        numbers = {name: bindings[name].value for name in sorted(names & bindings.keys())}
        are_numbers = numbers.keys() == names and all(type(one) is int and abs(one) < 2**31 for one in numbers.values())
        if are_numbers and names.isdisjoint(names_changed(node)) and super().condition(node.test) == TRUE:
            cells = {name: ir.Element(self.b.cell(name, INT64).name) for name in numbers}
            for name, number in numbers.items():
                self.b.emit(ir.Store(cells[name], integer(number)))
            self._tests = {**self._tests, node.test: cells}
        super().statement(node)
        self._tests = {test: cells for test, cells in self._tests.items() if test is not node.test}

    def condition(self, node: ast.expr) -> Expr:
        if node not in self._tests:
            return super().condition(node)
        with self.inner_scope():
            for name, cell in self._tests[node].items():
                self.scope.bind(name, self.b.load(name, cell)._replace(nature=Nature.WEAK))
            return super().condition(node)

    def nested(self, callee: Any, arguments: dict[str, Any]) -> bool:
        """Places the callee's own graph, if it returns nothing and takes separate arrays of just its declared types."""
        from dataflow.numpy_frontend.explicit.graphs import call_graph  # graphs take long to import

        types, arrays = callee.interface.types, [one for one in arguments.values() if isinstance(one, View)]
        for name, one in arguments.items():
            is_array = isinstance(one, View) and one.ndim > 0 and name in types and one.dtype == types[name].dtype
            if name not in types or not (is_array or is_scalar(one)):
                return False
        returns = (node.value for node in ast.walk(definition_of(callee.f)) if isinstance(node, ast.Return))
        if any(returns) or len({one.memory for one in arrays}) < len(arrays):
            return False
        try:
            sdfg = callee.to_sdfg(simplify=False)
        except DaceSyntaxError:  # it may only make sense for these arguments
            return False
        if callee.__sdfg_closure__():
            return False
        free = sorted(sdfg.free_symbols - arguments.keys())
        symbols = {name: self.environment.value_of(symbolic.symbol(name, sdfg.symbols[name])) for name in free}
        with suppress(CodeError):
            call_graph(self, sdfg, symbols | arguments)
            return True
        return False
