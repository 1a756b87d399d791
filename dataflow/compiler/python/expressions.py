"""Python's operators, for every front end, and expressions on scalars, as tasklets have them.

Loads and checks become statements; the value that is left is pure.
"""

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from codegen.expr import BOOL, FALSE, Const, Expr, Op, negated, op
from dataflow.compiler.algebra import Poly
from dataflow.compiler.algebra.parse import excerpt
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.arithmetic import apply, select, truth
from dataflow.compiler.python.control_flow import logic_arms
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


def _as_logic(value: Typed) -> Typed:
    """`a and b` rather than `b if a else False`, so that the algebra can read it."""
    match value.expr:
        case Op("where", (condition, then, Const(False)), dtype) if dtype == BOOL:
            return value._replace(expr=op("logical_and", condition, then))
        case Op("where", (condition, Const(True), otherwise), dtype) if dtype == BOOL:
            return value._replace(expr=op("logical_or", condition, otherwise))
    return value


class Operators:
    """The order in which operands are evaluated, and which are skipped. A subclass says what its values are."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.emitter = scope, scope.emitter

    @abstractmethod
    def lookup(self, name: str) -> Any: ...

    @abstractmethod
    def operate(self, name: str, *operands: Any) -> Any:
        """The operator with this name in `PYTHON_OPERATORS`."""

    @abstractmethod
    def truth_of(self, value: Any) -> Expr: ...

    @abstractmethod
    def from_truth(self, condition: Expr) -> Any: ...

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self.lookup(name)
            case ast.UnaryOp(ast.Not(), operand):
                return self.from_truth(negated(self.condition(operand)))
            case ast.UnaryOp(sign, operand):
                return self.operate(OPERATORS[type(sign)], self.evaluate(operand))
            case ast.BinOp(left, kind, right) if type(kind) in OPERATORS:
                return self.operate(OPERATORS[type(kind)], self.evaluate(left), self.evaluate(right))
            case ast.Compare(left, kinds, rights):
                return self.chain(self.evaluate(left), list(zip(kinds, rights, strict=True)))
            case ast.BoolOp(logic, operands):
                return self.first_deciding(isinstance(logic, ast.And), operands)
            case ast.IfExp(test, then, otherwise):
                return self.picked(self.condition(test), lambda: self.evaluate(then), lambda: self.evaluate(otherwise))
        raise unsupported(node)

    def condition(self, node: ast.expr) -> Expr:
        """An expression of which only the truth matters."""
        if not isinstance(node, ast.BoolOp):
            return self.truth_of(self.evaluate(node))
        both, (first, *others) = isinstance(node.op, ast.And), node.values
        rest = ast.BoolOp(node.op, others) if len(others) > 1 else others[0]
        arms = logic_arms(both, lambda: Typed(self.condition(rest), Nature.WEAK), lambda: literal(not both))
        return self.choose(self.condition(first), *arms).expr

    def choose(self, condition: Expr, then: Callable[[], Typed], otherwise: Callable[[], Typed]) -> Typed:
        """One of two scalars. Only the chosen side may load or fail. If neither does, no branch is needed."""
        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        scope, emitter = self.scope, self.emitter
        (first, a), (second, b) = emitter.apart(then), emitter.apart(otherwise)
        if emitter.is_harmless(first + second):
            emitter.block += first + second
            return _as_logic(select(condition, a, b))

        def finish(block: list[ir.Statement], value: Typed) -> None:
            emitter.block += block
            scope.bind("chosen@", value)

        scope.branch(condition, ["chosen@"], lambda: finish(first, a), lambda: finish(second, b))
        return scope.bindings.pop("chosen@").value

    def picked(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """One of two values. A subclass whose values are not all scalars overrides this."""
        return self.choose(condition, then, otherwise)

    def first_deciding(self, both: bool, operands: Sequence[ast.expr]) -> Any:
        """`and` (for `both`) or `or`."""
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        arms = logic_arms(both, lambda: self.first_deciding(both, operands[1:]), lambda: self.assuming(first, not both))
        return self.picked(self.truth_of(first), *arms)

    def assuming(self, value: Any, is_true: bool) -> Any:
        """A value, on a path where its truth is known."""
        return value

    def chain(self, left: Any, links: list[tuple[ast.cmpop, ast.expr]]) -> Any:
        """`a < b < c`."""
        (kind, node), *others = links
        right = self.evaluate(node)
        result = self.compared(kind, left, right)
        if not others:
            return result
        return self.picked(self.truth_of(result), lambda: self.chain(right, others), lambda: self.from_truth(FALSE))

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        return self.operate(OPERATORS[type(kind)], left, right)


class Expressions(Operators):
    """Every value is a scalar. A subclass says what names beyond the scope's mean, and which can be indexed."""

    def operate(self, name: str, *operands: Typed) -> Typed:
        return apply(self.emitter, name, *operands)

    def truth_of(self, value: Typed) -> Expr:
        return truth(value)

    def from_truth(self, condition: Expr) -> Typed:
        return Typed(condition, Nature.WEAK)

    def assuming(self, value: Typed, is_true: bool) -> Typed:
        return literal(is_true) if value.dtype == BOOL else value

    def lookup(self, name: str) -> Typed:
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
        index = [self.emitter.index(self.evaluate(item), "an index") for item in parts]
        return self.element(base.id, index, ast.unparse(node))

    def evaluate(self, node: ast.expr) -> Typed:
        match node:
            case ast.Constant(int() | float() | complex() as number):
                return literal(number)
            case ast.Subscript():
                element = self.addressed(node)
                return self.emitter.load(f"{ir.user_name(element.container)}_value", element)
            case ast.Attribute(base, "real" | "imag" as which):
                return part(which, self.emitter, self.evaluate(base))
            case ast.Attribute(_, name) if library_name(node) in CONSTANTS:
                return literal(CONSTANTS[name])
            case ast.Call(function, args, []):
                return self.call(function, args)
        return super().evaluate(node)

    def call(self, function: ast.expr, args: list[ast.expr]) -> Typed:
        name = library_name(function)
        match function, args:
            case ast.Name("len"), [ast.Name(array)]:
                return self.length(array)
            case ast.Name("float"), [ast.Constant(str(text))] if text.lower().lstrip("+-") in _NOT_FINITE:
                return literal(float(text))
            case ast.Attribute(base, "conjugate" | "conj"), []:
                return self.operate("conjugate", self.evaluate(base))
        if name not in FUNCTIONS:
            raise CodeError(f"the function {ast.unparse(function)!r} is not supported. See docs/tasklets.md.")
        values = [self.evaluate(arg) for arg in args]
        if ast.unparse(function).startswith("cmath.") and name not in ("phase", "isnan", "isinf", "isfinite"):
            values = [FUNCTIONS["complex"](self.emitter, value) for value in values]
        if mismatch(FUNCTIONS[name], self.emitter, *values):
            raise CodeError(f"{name} does not take {len(values)} arguments")
        return FUNCTIONS[name](self.emitter, *values)

    def chain(self, left: Typed, links: list[tuple[ast.cmpop, ast.expr]]) -> Typed:
        (kind, node), *others = links
        if type(kind) in OPERATORS:
            return super().chain(left, links)
        if others or not isinstance(kind, ast.In | ast.NotIn) or not isinstance(node, ast.Tuple | ast.List | ast.Set):
            raise CodeError(f"the comparison {type(kind).__name__} is not supported here")
        found: Expr = FALSE
        for item in node.elts:
            found = op("logical_or", found, self.operate("equal", left, self.evaluate(item)).expr)
        return self.from_truth(found if isinstance(kind, ast.In) else negated(found))
