"""Values of the IR as the Python of tasklets and transitions, which reads back with the same values and types."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.expr import BOOL, COMPLEX128, FLOAT64, INT64, UINT64, Const, DType, Expr, Op, Var, map_leaves, op
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir.nodes import Index
from dataflow.compiler.lower import values
from dataflow.compiler.python.expressions import OPERATORS
from dataflow.compiler.python.functions import FUNCTIONS
from dataflow.compiler.python.typed import Typed, converted

_SYNTAX: dict[str, Any] = {name: kind for kind, name in OPERATORS.items() if name != "power"}
_ON_TRUTH = {
    "add": "bitwise_or", "maximum": "bitwise_or", "multiply": "bitwise_and", "minimum": "bitwise_and",
    "invert": "logical_not",
}  # fmt: skip
_BUILT_IN = {"absolute": "abs", "complex": "complex"}
_BUILT_IN_FOR_INTEGERS = {"minimum": "min", "maximum": "max"}
_PYTHONS_OWN = (BOOL, INT64, FLOAT64, COMPLEX128)


def _call(function: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(args), [])


def _numpy_type(dtype: DType) -> str:
    return "np.bool_" if dtype == BOOL else f"np.{dtype.name}"


def number(value: Const) -> ast.expr:
    """A Python number, which has no type until it meets one."""
    dtype = value.dtype
    if dtype.kind == "b":
        return ast.Constant(bool(value.value))
    if dtype.kind == "c":
        whole, part = complex(value.value), np.finfo(dtype).dtype
        return _call("complex", number(Const(whole.real, part)), number(Const(whole.imag, part)))
    plain: int | float = int(value.value) if dtype.kind in "iu" else _shortest(value.value, dtype)
    size = ast.Constant(abs(plain)) if math.isfinite(plain) else ast.Name(f"math.{abs(plain)}")
    return ast.UnaryOp(ast.USub(), size) if math.copysign(1, plain) < 0 else size


def _shortest(value: Any, dtype: DType) -> float:
    with np.errstate(over="ignore"):
        exact = dtype.type(value)
        return short if dtype.type(short := float(str(exact))) == exact else float(exact)


def converted_to(value: Expr, dtype: DType) -> Expr:
    return converted(Typed(value), dtype)


@dataclass(frozen=True)
class Speller:
    name_of: Callable[[str], str]
    divides_freely: bool = False

    def index(self, value: Poly) -> ast.expr:
        """In an index or a range, dividing by zero is an error, as it is in Python."""
        return Speller(self.name_of, divides_freely=True).loose(Index(value))

    def loose(self, value: Expr) -> ast.expr:
        """With a constant as a bare number, for a place whose other operand or target gives it its type."""
        value = map_leaves(value, _without_index)
        return number(value) if isinstance(value, Const) else self.typed(value)

    def typed(self, value: Expr) -> ast.expr:
        match value:
            case Index():
                return self.typed(_without_index(value))
            case Const(_, dtype):
                return number(value) if dtype == BOOL else self.cast(number(value), dtype, dtype)
            case Var(name):
                return ast.Name(self.name_of(name))
            case Op(name, args, dtype):
                return self.operation(name, tuple(map(_without_index, args)), dtype)
        raise TypeError(f"cannot spell {value!r}")

    def cast(self, value: ast.expr, old: DType, new: DType) -> ast.expr:
        """`int` gives what an index is: a number that proofs can follow."""
        return _call("int" if new == INT64 and old != UINT64 and old.kind != "c" else _numpy_type(new), value)

    def operands(self, args: tuple[Expr, ...]) -> list[ast.expr]:
        """A number takes its type from the operand beside it, unless that is a number too."""
        if all(isinstance(arg, Const) for arg in args):
            return [self.typed(args[0]), *map(self.loose, args[1:])]
        return [self.loose(arg) for arg in args]

    def arm(self, value: Expr) -> ast.expr:
        return self.loose(value) if value.dtype in _PYTHONS_OWN else self.typed(value)

    def operation(self, name: str, args: tuple[Expr, ...], dtype: DType) -> ast.expr:
        first, last = args[0], args[-1]
        match name:
            case "cast" if first.dtype == dtype == INT64 and isinstance(first, Op):
                return self.wrapping(first)
            case "cast" if isinstance(first, Const):
                return self.typed(converted_to(first, dtype))
            case "cast":
                return self.cast(self.typed(first), first.dtype, dtype)
            case "where":
                return ast.IfExp(self.typed(first), self.arm(args[1]), self.arm(last))
            case "rounded":  # tasklets have no word for it, but a product that is also compared is not fused
                return self.operation("where", (op("equal", first, first), first, Const(float("nan"), dtype)), dtype)
            case "bits" | "from_bits":
                return ast.Call(ast.Attribute(self.typed(first), "view"), [ast.Name(_numpy_type(dtype))], [])
            case "complex" if dtype != COMPLEX128:
                return self.cast(self.operation(name, args, COMPLEX128), COMPLEX128, dtype)
        if last.dtype == BOOL:
            return self.on_truth(_ON_TRUTH.get(name, name), args)
        if last.dtype.kind in "iu" and (safe := self.without_errors(name, first, last)) is not None:
            return safe
        return self.plain(name, list(map(self.typed, args)) if name == "power" else self.operands(args), last.dtype)

    def plain(self, name: str, operands: list[ast.expr], dtype: DType) -> ast.expr:
        if (kind := _SYNTAX.get(name)) is not None:
            if issubclass(kind, ast.cmpop):
                return ast.Compare(operands[0], [kind()], operands[1:])
            return ast.UnaryOp(kind(), *operands) if len(operands) == 1 else ast.BinOp(operands[0], kind(), operands[1])
        if name not in FUNCTIONS:
            raise NotImplementedError(f"tasklets have no function for the operation {name!r}")
        built_in = _BUILT_IN | (_BUILT_IN_FOR_INTEGERS if dtype.kind in "iu" else {})
        return _call(built_in.get(name) or f"{'np' if hasattr(np, name) else 'math'}.{name}", *operands)

    def on_truth(self, name: str, args: tuple[Expr, ...]) -> ast.expr:
        operands = list(map(self.typed, args))
        if name == "logical_not":
            return ast.UnaryOp(ast.Not(), operands[0])
        if name in ("logical_and", "logical_or"):
            return ast.BoolOp(ast.And() if name == "logical_and" else ast.Or(), operands)
        result = self.plain(name, operands, BOOL)
        return result if name in _SYNTAX or name == "logical_xor" else _call("np.bool_", result)

    def wrapping(self, value: Op) -> ast.expr:
        """Arithmetic on data wraps, where that on indices is taken to be exact. One NumPy operand says so."""
        args = tuple(map(_without_index, value.args))
        if value.name not in ("add", "subtract", "multiply", "negative", "absolute"):
            return _call("np.int64", self.typed(value))
        at = int(len(args) > 1 and isinstance(args[0], Const))
        operands, data = self.operands(args), args[at]
        if not (isinstance(data, Op) and data.name == "cast" and data.args[0].dtype == INT64):
            operands[at] = _call("np.int64", operands[at])
        return self.plain(value.name, operands, INT64)

    def without_errors(self, name: str, left: Expr, right: Expr) -> ast.expr | None:
        """Where a tasklet would raise as Python does, the IR has NumPy's result. Its front end makes its own checks."""
        dtype, known = right.dtype, right.value if isinstance(right, Const) else None
        zero = Const(0, dtype)
        if name in ("floor_divide", "remainder") and not known and not self.divides_freely:
            quotient = self.plain(name, self.operands((left, right)), dtype)
            return ast.IfExp(self.typed(op("not_equal", right, zero)), quotient, self.arm(zero))
        if name in ("left_shift", "right_shift", "power") and dtype.kind == "i" and (known is None or known < 0):
            count = op("where", op("less", right, zero), zero if name == "power" else Const(64, dtype), right)
            return None if self.divides_freely else self.plain(name, [self.typed(left), self.typed(count)], dtype)
        return None


def _without_index(value: Expr) -> Expr:
    return _in_64_bits(values.index(value.value)) if isinstance(value, Index) else value


def _in_64_bits(value: Expr) -> Expr:
    """Without the 128 bits that lowering computes an index in. Compiling the graph brings them back."""
    match value:
        case Op("cast", (inner,)):
            return _in_64_bits(inner)
        case Op(name, args):
            return Op(name, tuple(map(_in_64_bits, args)), INT64)
        case Const(number):
            return Const(number, INT64)
    return value
