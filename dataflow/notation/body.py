"""The scalar body of an operation: its type, where it vanishes, and its code."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np

from codegen.expr import BOOL, FALSE, Const, DType, Expr
from dataflow.algebra.poly import ONE
from dataflow.frontend import typed
from dataflow.frontend.arithmetic import truth
from dataflow.frontend.emitter import Emitter, Scope
from dataflow.frontend.expressions import Expressions, library_name
from dataflow.frontend.typed import CodeError, Nature, Type, Typed
from dataflow.ir import nodes as ir
from dataflow.ir.interpreter import interpret
from dataflow.notation.patterns import EVERYWHERE, NOWHERE, Pattern, both, either, holds
from dataflow.notation.syntax import Notation


class _Support(NamedTuple):
    """Outside the pattern an expression has one value, and `vanishes` tells whether that is zero."""

    pattern: Pattern
    vanishes: bool


_UNKNOWN = _Support(EVERYWHERE, False)


class Body:
    """`types` has each input's type, and `sparse` names the inputs that may lack entries."""

    def __init__(self, notation: Notation, types: Mapping[str, Type], sparse: Set[str]) -> None:
        self.notation, self.types = notation, types
        self.sparse_reads = [key for key, read in notation.reads.items() if read.operand in sparse]
        self.products: dict[ast.expr, Pattern] = {}
        """The products and quotients that an absent entry makes zero, even beside NaN or infinity."""
        try:
            self.dtype: DType = self._at_rest(notation.body, Emitter()).dtype
        except CodeError as error:
            raise notation.error(str(error)) from None
        support = self._support(notation.body)
        self.pattern = support.pattern if support.vanishes else EVERYWHERE

    def value(self, emitter: Emitter, values: Mapping[str, Typed], stored: Mapping[str, Expr], known: Pattern) -> Typed:
        """`values` has each access and each index. The pattern `known` holds where this code runs."""
        guards = {node: holds(pattern, stored) for node, pattern in self.products.items() if pattern != known}
        return _Code(emitter, values, guards).value(self.notation.body)

    def _support(self, node: ast.expr) -> _Support:
        match node:
            case ast.Name(name):
                return _Support(name, True) if name in self.sparse_reads else _UNKNOWN
            case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
                parts = [self._support(left), self._support(right)]
                # A divisor with absent entries gives 0 / 0 where both lack one, which is not zero.
                factors = parts if isinstance(operator, ast.Mult) else parts[: not parts[1].vanishes]
                if zeros := [part.pattern for part in factors if part.vanishes and part.pattern != NOWHERE]:
                    self.products[node] = both(*zeros)
                    return _Support(self.products[node], True)
            case ast.IfExp(test, then, otherwise) | ast.Call(_, [test, then, otherwise]) if _is_choice(node):
                parts = [self._support(part) for part in (test, then, otherwise)]
                if parts[2].vanishes and (arms := [part.pattern for part in parts[:2] if part.vanishes]):
                    return _Support(either(both(*arms), parts[2].pattern), True)
            case ast.BoolOp(ast.And()) | ast.BinOp(_, ast.BitAnd()):
                parts = [self._support(operand) for operand in _operands(node)]
                if zeros := [part.pattern for part in parts if part.vanishes]:
                    return _Support(both(*zeros), True)
            case _:
                parts = [self._support(operand) for operand in _operands(node)]
        pattern = either(*(part.pattern for part in parts))
        vanishes = None if pattern == EVERYWHERE else self._is_zero_at_rest(node)
        return _UNKNOWN if vanishes is None else _Support(pattern, vanishes)

    def _at_rest(self, node: ast.expr, emitter: Emitter) -> Typed:
        """Where no sparse access is stored. What the rest hold makes no difference to an expression that vanishes."""
        values = dict.fromkeys(self.notation.variables, typed.index(ONE))
        for key, read in self.notation.reads.items():
            dtype, nature = self.types[read.operand]
            number = Const(dtype.type(key not in self.sparse_reads).item(), dtype)
            values[key] = emitter.let("entry", Typed(number))._replace(nature=nature)
        return _Code(emitter, values, dict.fromkeys(self.products, FALSE)).value(node)

    def _is_zero_at_rest(self, node: ast.expr) -> bool | None:
        """None if working it out fails, as an integer division does."""
        emitter, nonzero = Emitter(), np.zeros((), BOOL)
        answer = ir.Container(emitter.fresh("nonzero"), BOOL)
        try:
            emitter.emit(ir.Store(ir.Element(answer.name), truth(self._at_rest(node, emitter))))
            interpret(ir.Program("body", (answer,), (), tuple(emitter.block)), {answer.name: nonzero}, {})
        except (ArithmeticError, ValueError, CodeError):
            return None
        return not nonzero


def _is_choice(node: ast.expr) -> bool:
    return not isinstance(node, ast.Call) or library_name(node.func) == "where"


def _operands(node: ast.expr) -> list[ast.expr]:
    """Not the names of functions and modules."""
    if isinstance(node, ast.Call):
        return [*node.args, *_operands(node.func)]
    if isinstance(node, ast.Attribute):
        return [] if library_name(node) else [node.value]
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


class _Code(Expressions):
    def __init__(self, emitter: Emitter, values: Mapping[str, Typed], guards: Mapping[ast.expr, Expr]) -> None:
        super().__init__(Scope(emitter))
        self.guards = guards
        for name, value in values.items():
            self.scope.bind(name, value)

    def value(self, node: ast.expr) -> Typed:
        plain = super().value
        if node not in self.guards:
            return plain(node)
        with self.emitter.nested() as block:
            product = plain(node)

        def present() -> Typed:
            self.emitter.block += block
            return product

        nature = Nature.STRONG if product.nature is Nature.WEAK else product.nature  # not a literal, to be folded
        return self.choose(self.guards[node], present, lambda: Typed(Const(0, product.dtype), nature))
