"""Symbolic integers and IR values as plain expressions.

A symbolic integer is unbounded. Sums and products give its low 64 bits even if they wrap, which is all that an address
needs. Whatever needs more is written as `INT128`, which `codegen.passes.narrowing` then makes exact and cheap.
"""

from functools import lru_cache

from codegen.expr import BOOL, COMPARISONS, INT64, INT128, Const, DType, Expr, Op, Var, cast, folded, op
from codegen.loops import ThreadCount
from codegen.passes import narrowing
from dataflow.compiler.algebra import ZERO, Atom, Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.ir.ranges import UFUNCS


def index(value: Poly) -> Expr:
    """The low 64 bits, and so the value itself wherever that is known to fit."""
    return _lowered(value, INT64)


def exact(value: Poly) -> Expr:
    return _lowered(value, INT128)


def saturated(value: Poly) -> Expr:
    """The nearest 64-bit integer: for a size or a count, which must not wrap round to something plausible."""
    return narrowing.saturated(exact(value))


@lru_cache(maxsize=1 << 12)
def _lowered(value: Poly, dtype: DType) -> Expr:
    if (scale := value.denominator) > 1:
        return cast(op("floor_divide", exact(value * scale), Const(scale, INT128)), dtype)
    result: Expr | None = None
    for monomial, coefficient in value.sorted_terms():
        weight = int(coefficient) if result is None else abs(int(coefficient))
        number = narrowing.wrapped(weight) if dtype == INT64 else Const(weight, dtype)
        term = folded("multiply", [number] * (weight != 1 or not monomial) + [_factor(f, dtype) for f in monomial])
        result = term if result is None else op("add" if coefficient > 0 else "subtract", result, term)
    return result or Const(0, dtype)


def _factor(factor: str, dtype: DType) -> Expr:
    if isinstance(factor, Atom) and factor.kind == "pow":  # that it fits has been checked
        return cast(op("power", *map(index, factor.args)), dtype)
    if isinstance(factor, Atom):
        return cast(folded(UFUNCS[factor.kind], [exact(arg) for arg in factor.args]), dtype)
    return cast(Var(factor, INT64), dtype)


def value(given: Expr) -> Expr:
    """Symbolic integers are compared exactly, as the algebra takes them to be."""
    if isinstance(given, ir.ThreadCount):
        return ThreadCount()
    if not isinstance(given, Op):
        return index(given.value) if isinstance(given, ir.Index) else given
    name, args = given.name, given.args
    if name == "cast" and given.dtype == BOOL:
        name, args = "not_equal", (*args, ir.Index(ZERO))
    if name in COMPARISONS and (left := as_index(args[0])) is not None and (right := as_index(args[1])) is not None:
        return op(name, exact(left), exact(right))
    return Op(given.name, tuple([value(arg) for arg in given.args]), given.dtype)
