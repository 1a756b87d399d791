"""Expressions on scalars, as tasklets have them. Loads and checks become statements; the value that is left is pure."""

from __future__ import annotations

import ast
from functools import partial

from codegen.expr import BOOL, Const, Expr, negated, op
from dataflow.compiler.algebra.parse import excerpt
from dataflow.compiler.algebra.poly import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.arithmetic import apply, truth
from dataflow.compiler.python.control_flow import choose, logical, short_circuit
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.functions import CONSTANTS, FUNCTIONS, MODULES, mismatch, part
from dataflow.compiler.python.typed import CodeError, Nature, Typed, literal

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder", ast.Pow: "power", ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
    ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "invert",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip
_OWN_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
_NOT_FINITE = ("inf", "infinity", "nan")


def library_name(node: ast.expr) -> str | None:
    """`sqrt` for `sqrt`, `math.sqrt` and `dace.math.sqrt`."""
    if isinstance(node, ast.Name):
        return node.id
    base = node
    while isinstance(base, ast.Attribute):
        base = base.value
    if isinstance(node, ast.Attribute) and isinstance(base, ast.Name) and base.id in MODULES:
        return qualified if (qualified := f"{MODULES[base.id]}.{node.attr}") in FUNCTIONS else node.attr
    return None


def names_read(tree: ast.AST) -> set[str]:
    """The variables that code reads: not the functions that it calls, nor their modules."""
    names, pending = set(), [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.Call) and library_name(node.func):
            pending += node.args
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
            pending.append(node.value)
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Name):
            continue
        elif isinstance(node, _OWN_SCOPES):
            continue  # these are refused later, with a better message than that their parameters are undefined
        elif isinstance(node, ast.AnnAssign):
            pending += [node.target, node.value] if node.value else []
        elif not (isinstance(node, ast.Attribute) and library_name(node) and node.attr not in ("real", "imag")):
            pending += ast.iter_child_nodes(node)
    return names


def unsupported(node: ast.AST) -> CodeError:
    return CodeError(f"{excerpt(ast.unparse(node).splitlines()[0])} is not supported ({type(node).__name__})")


class Expressions:
    """A subclass says what names beyond the scope's variables mean, and which can be indexed."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.emitter, self.choose = scope, scope.emitter, partial(choose, scope)

    def name(self, name: str) -> Typed:
        if (value := self.scope.read(name)) is None:
            raise CodeError(f"{name!r} is not defined here")
        return value

    def element(self, name: str, index: list[Poly], spelling: str) -> ir.Element:
        raise CodeError(f"{name!r} cannot be indexed")

    def length(self, name: str) -> Typed:
        raise CodeError(f"{name!r} has no length")

    def addressed(self, node: ast.Subscript) -> ir.Element:
        parts: list[ast.expr] = []
        base: ast.expr = node
        while isinstance(base, ast.Subscript):
            parts[:0] = base.slice.elts if isinstance(base.slice, ast.Tuple) else [base.slice]
            base = base.value
        if not isinstance(base, ast.Name) or any(isinstance(item, ast.Slice) for item in parts):
            raise CodeError(f"{excerpt(ast.unparse(node))} is not supported: index one element at a time")
        index = [self.emitter.index(self.value(item), "an index") for item in parts]
        return self.element(base.id, index, ast.unparse(node))

    def value(self, node: ast.expr) -> Typed:
        match node:
            case ast.Constant(int() | float() | complex() as number):
                return literal(number)
            case ast.Name(name):
                return self.name(name)
            case ast.UnaryOp(ast.Not(), operand):
                return Typed(negated(self.condition(operand)), Nature.WEAK)
            case ast.UnaryOp(operator, operand):
                return apply(self.emitter, OPERATORS[type(operator)], self.value(operand))
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return apply(self.emitter, OPERATORS[type(operator)], self.value(left), self.value(right))
            case ast.Compare(left, operators, rights):
                return self.comparison(self.value(left), list(zip(operators, rights, strict=True)))
            case ast.BoolOp(operator, operands):
                return short_circuit(self.choose, isinstance(operator, ast.And), operands, self.value)
            case ast.IfExp(test, then, otherwise):
                return self.choose(self.condition(test), lambda: self.value(then), lambda: self.value(otherwise))
            case ast.Subscript():
                element = self.addressed(node)
                return self.emitter.load(f"{ir.user_name(element.container)}_value", element)
            case ast.Attribute(base, "real" | "imag" as which):
                return part(which, self.emitter, self.value(base))
            case ast.Attribute(_, name) if library_name(node) in CONSTANTS:
                return literal(CONSTANTS[name])
            case ast.Call(function, args, []):
                return self.call(function, args)
        raise unsupported(node)

    def condition(self, node: ast.expr) -> Expr:
        return logical(self.choose, node, self.condition) if isinstance(node, ast.BoolOp) else truth(self.value(node))

    def call(self, function: ast.expr, args: list[ast.expr]) -> Typed:
        name = library_name(function)
        match function, args:
            case ast.Name("len"), [ast.Name(array)]:
                return self.length(array)
            case ast.Name("float"), [ast.Constant(str(text))] if text.lower().lstrip("+-") in _NOT_FINITE:
                return literal(float(text))
            case ast.Attribute(base, "conjugate" | "conj"), []:
                return apply(self.emitter, "conjugate", self.value(base))
        if name not in FUNCTIONS:
            raise CodeError(f"the function {ast.unparse(function)!r} is not supported. See docs/tasklets.md.")
        values = [self.value(arg) for arg in args]
        if ast.unparse(function).startswith("cmath.") and name not in ("phase", "isnan", "isinf", "isfinite"):
            values = [FUNCTIONS["complex"](self.emitter, value) for value in values]
        if mismatch(FUNCTIONS[name], self.emitter, *values):
            raise CodeError(f"{name} does not take {len(values)} arguments")
        return FUNCTIONS[name](self.emitter, *values)

    def comparison(self, left: Typed, links: list[tuple[ast.cmpop, ast.expr]]) -> Typed:
        (operator, node), *others = links
        if isinstance(operator, ast.In | ast.NotIn) and isinstance(node, ast.Tuple | ast.List | ast.Set) and not others:
            found: Expr = Const(False, BOOL)
            for item in node.elts:
                found = op("logical_or", found, apply(self.emitter, "equal", left, self.value(item)).expr)
            return Typed(found if isinstance(operator, ast.In) else negated(found), Nature.WEAK)
        if type(operator) not in OPERATORS:
            raise CodeError(f"the comparison {type(operator).__name__} is not supported here")
        right = self.value(node)
        result = apply(self.emitter, OPERATORS[type(operator)], left, right)
        if not others:
            return result
        return self.choose(result.expr, lambda: self.comparison(right, others), lambda: literal(False))
