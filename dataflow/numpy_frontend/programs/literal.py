"""The walker for a graph that is not simplified, which shows even what could be worked out when compiling."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

from codegen.expr import INT64, TRUE, Expr, integer
from dataflow import data, symbolic
from dataflow.compiler.algebra import ONE, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.source import definition_of
from dataflow.compiler.python.typed import CodeError, Nature
from dataflow.errors import DaceSyntaxError
from dataflow.numpy_frontend.control.liveness import names_changed, names_mentioned
from dataflow.numpy_frontend.core.arrays import View
from dataflow.numpy_frontend.core.mixed import common_of, is_scalar
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.values import Mixed
from dataflow.numpy_frontend.programs.declarations import Declared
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

    def nested(self, callee: Any, arguments: dict[str, Any]) -> Any:
        """Places the callee's own graph, if it takes separate arrays and numbers, and returns at most a new array."""
        from dataflow.numpy_frontend.explicit.graphs import call_graph  # graphs take long to import

        types = {name: self._type_of(one, callee.interface.types.get(name)) for name, one in arguments.items()}
        memories = [one.memory for one in arguments.values() if isinstance(one, View)]
        returns = [one.value for one in ast.walk(definition_of(callee.f)) if isinstance(one, ast.Return) and one.value]
        if any(one is None for one in types.values()) or len(set(memories)) < len(memories):
            return NotImplemented
        if callee.interface.constants or not all(isinstance(one, ast.BinOp | ast.UnaryOp) for one in returns):
            return NotImplemented
        try:
            sdfg = callee.to_sdfg(*types.values(), simplify=False)
        except (DaceSyntaxError, NotImplementedError, TypeError):  # it may only make sense for these arguments
            return NotImplemented
        gives_array = "__return" in sdfg.arrays and sdfg.arrays["__return"].sizes != (ONE,)
        if callee.__sdfg_closure__() or (returns and not gives_array):
            return NotImplemented
        free = sorted(sdfg.free_symbols - arguments.keys())
        symbols = {name: self.environment.value_of(symbolic.symbol(name, sdfg.symbols[name])) for name in free}
        with suppress(CodeError):
            return call_graph(self, sdfg, symbols | arguments)
        return NotImplemented

    def _type_of(self, value: Any, declared: Declared | None) -> Any:
        """What stands for an argument in `to_sdfg`. None if a graph cannot take it."""
        if is_scalar(value) and (declared or not isinstance(value, Mixed)):
            if not declared and (number := common_of(value)).dtype.kind in "iu":
                return None  # as an index or a size, its value may matter
            return declared or Declared(number.dtype, is_weak=number.nature is Nature.WEAK)
        if not isinstance(value, View) or not value.ndim:
            return None
        if declared:
            return declared if declared.dtype == value.dtype else None
        shape = [self.b.simplified(size) for size in value.shape]
        for own in sorted({name for size in shape for name in size.symbols}):
            name = ir.user_name(own)  # it must mean the same in the callee
            if name not in self._outermost.symbols:
                return None
            if as_integer(self.b, self.environment.value_of(self._outermost.symbols[name])) != var(own):
                return None
        return data.Array(value.dtype, [symbolic.to_sympy(ir.in_user_names(size)) for size in shape])
