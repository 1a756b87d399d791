"""The scalar body of an operation: its type, the pattern outside which it is zero, and its code."""

import ast
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

import numpy as np

from codegen.expr import FALSE, Const, DType, Expr
from dataflow.compiler.algebra import ONE
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.interpreter import interpret
from dataflow.compiler.python import typed
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.expressions import Expressions, library_name
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.sparse.notation.operands import Operand
from dataflow.sparse.notation.patterns import EVERYWHERE, NOWHERE, Pattern, both, either, holds
from dataflow.sparse.notation.syntax import Notation


class _Support(NamedTuple):
    """Outside the pattern, an expression is a constant. `vanishes` tells whether that constant is zero."""

    pattern: Pattern
    vanishes: bool


_UNKNOWN = _Support(EVERYWHERE, False)
_MOST_SPARSE_ACCESSES = 128
"""One loop merges them all, and beyond this the time to compile it grows far faster than their number."""


class Body:
    """The right-hand side of a statement. `sparse` names the inputs that may lack entries."""

    def __init__(self, notation: Notation, inputs: Mapping[str, Operand], sparse: Set[str]) -> None:
        self.notation, self.inputs = notation, inputs
        self.sparse_reads = [key for key, read in notation.reads.items() if read.operand in sparse]
        if len(self.sparse_reads) > _MOST_SPARSE_ACCESSES:
            raise notation.error(
                f"it has {len(self.sparse_reads)} different accesses to sparse operands, and the limit is "
                f"{_MOST_SPARSE_ACCESSES}. Split it into several operations, or sum over an index."
            )
        self._sparse_keys = frozenset(self.sparse_reads)
        self.products: dict[ast.expr, Pattern] = {}
        """The products and quotients that an absent entry makes zero, even beside NaN or infinity."""
        self._absent_values: dict[ast.expr, Typed] = {}
        """Memo of `_if_absent` for the subexpressions that have been evaluated."""
        try:
            self.dtype: DType = self._if_absent(notation.body, Emitter()).dtype
            support = self._support(notation.body)
        except CodeError as error:
            raise notation.error(str(error)) from None
        self.pattern = support.pattern if support.vanishes else EVERYWHERE

    def value(self, emitter: Emitter, values: Mapping[str, Typed], stored: Mapping[str, Expr], known: Pattern) -> Typed:
        """`values` has each access and each index. The pattern `known` holds where this code runs."""
        guards = {node: holds(pattern, stored) for node, pattern in self.products.items() if pattern != known}
        code = _Code(emitter, lambda node: values.get(node.id) if isinstance(node, ast.Name) else None, guards.get)
        return code.evaluate(self.notation.body)

    def _support(self, node: ast.expr) -> _Support:
        match node:
            case ast.Name(name):
                return _Support(name, True) if name in self._sparse_keys else _UNKNOWN
            case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
                parts = [self._support(left), self._support(right)]
                # A divisor with absent entries gives 0 / 0 where both lack one, which is not zero.
                factors = parts if isinstance(operator, ast.Mult) else parts[: not parts[1].vanishes]
                if zeros := [part.pattern for part in factors if part.vanishes and part.pattern != NOWHERE]:
                    self.products[node] = both(*zeros)
                    for factor in (left, right)[: len(factors)]:  # this product's test implies theirs
                        self.products.pop(factor, None)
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
        vanishes = None if pattern == EVERYWHERE else self._is_zero_if_absent(node)
        return _UNKNOWN if vanishes is None else _Support(pattern, vanishes)

    def _if_absent(self, node: ast.expr, emitter: Emitter) -> Typed:
        """The value where no sparse access is stored. Dense operands and indices count as 1: any value would do."""

        def given(part: ast.expr) -> Typed | None:
            if part in self._absent_values:
                value = self._absent_values[part]
            elif not isinstance(part, ast.Name):
                return None
            elif (read := self.notation.reads.get(part.id)) is None:
                return typed.index(ONE)
            else:
                dtype, nature = self.inputs[read.operand].dtype, self.inputs[read.operand].nature
                value = Typed(Const(dtype.type(part.id not in self._sparse_keys).item(), dtype), nature)
            return value._replace(expr=emitter.let("entry", Typed(value.expr)).expr)  # not a literal, to be folded

        return _Code(emitter, given, lambda part: FALSE if part in self.products else None).evaluate(node)

    def _is_zero_if_absent(self, node: ast.expr) -> bool | None:
        """None if evaluating it raises, as an integer division by zero does."""
        emitter = Emitter()
        try:
            value = self._if_absent(node, emitter)
            answer, number = ir.Container(emitter.fresh("answer"), value.dtype), np.zeros((), value.dtype)
            emitter.emit(ir.Store(ir.Element(answer.name), typed.converted(value, value.dtype)))
            interpret(ir.Program("body", (answer,), (), tuple(emitter.block)), {answer.name: number}, {})
        except (ArithmeticError, ValueError, CodeError):
            return None
        if value.literal is None:
            self._absent_values[node] = value._replace(expr=Const(number.item(), value.dtype))
        return not number


def _is_choice(node: ast.expr) -> bool:
    return not isinstance(node, ast.Call) or library_name(node.func) == "where"


def _operands(node: ast.expr) -> list[ast.expr]:
    """An expression's children, without the names of functions and modules."""
    if isinstance(node, ast.Call):
        return [*node.args, *_operands(node.func)]
    if isinstance(node, ast.Attribute):
        return [] if library_name(node) else [node.value]
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


class _Code(Expressions):
    """`given` has the value of each name, and perhaps of other parts. `guard` says where a product is not zero."""

    def __init__(
        self, emitter: Emitter, given: Callable[[ast.expr], Typed | None], guard: Callable[[ast.expr], Expr | None]
    ) -> None:
        super().__init__(Scope(emitter))
        self.given, self.guard = given, guard

    def evaluate(self, node: ast.expr) -> Typed:
        plain = super().evaluate
        if (value := self.given(node)) is not None:
            return value
        if (guard := self.guard(node)) is None:
            return plain(node)
        block, product = self.emitter.apart(lambda: plain(node))

        def present() -> Typed:
            self.emitter.splice(block)
            return product

        nature = Nature.STRONG if product.nature is Nature.WEAK else product.nature  # not a literal, to be folded
        return self.choose(guard, present, lambda: Typed(Const(0, product.dtype), nature))
