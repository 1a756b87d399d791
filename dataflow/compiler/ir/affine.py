"""Between values and symbolic integers: which values the algebra can reason about."""

import operator
from collections.abc import Callable
from functools import lru_cache

from codegen.expr import BOOL, FALSE, FLOAT64, INT64, TRUE, Const, Expr, Op, all_of, cast, op
from dataflow.compiler.algebra import ZERO, Facts, Poly, poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.nodes import Index
from dataflow.compiler.ir.traversal import axes_of

Cases = list[list[Poly]]
"""A condition that holds exactly if, in one of the lists, nothing is negative."""

_MOST_CASES = 32
_OPERATIONS: dict[str, Callable[..., Poly]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": lambda value: value,
    "floor_divide": poly.floordiv,
    "remainder": poly.mod,
    "minimum": poly.minimum,
    "maximum": poly.maximum,
    "absolute": poly.absolute,
    "power": poly.power,
}
_OPPOSITES = {"less": "greater_equal", "less_equal": "greater", "equal": "not_equal", "logical_and": "logical_or"}
_OPPOSITES |= {after: before for before, after in _OPPOSITES.items()}


def as_index(value: Expr) -> Poly | None:
    """The value as a symbolic integer. Hashes and the like, which are meant to wrap, are left as values."""
    match value:
        case Index(index):
            return index
        case Const(number, dtype) if dtype == INT64:
            return poly.as_poly(int(number))
        case Op(name, args, dtype) if dtype == INT64 and name in _OPERATIONS:
            operands = []
            for arg in args:
                if (operand := as_index(arg)) is None:
                    return None
                operands.append(operand)
            try:
                result = _OPERATIONS[name](*operands)
            except poly.TooLargeError:
                return None
            modest = all(abs(c.numerator) < (2**24 if monomial else 2**62) for monomial, c in result.terms.items())
            return result if modest and result.degree <= 4 and len(str(result)) <= 400 else None
    return None


def opaque(value: Expr) -> Expr:
    """A 64-bit integer that wraps round, hidden from the algebra, whose integers are exact. `as_index` gives None."""
    return Op("cast", (value,), INT64)


def without_opaque(value: Expr) -> Expr:
    """The value inside `opaque`, or any other cast that changes nothing. Other values stay as they are."""
    match value:
        case Op("cast", (inner,), dtype) if inner.dtype == dtype:
            return inner
    return value


def as_sum_of_products(value: Expr) -> Poly | None:
    """Like `as_index`, however large the factors are: for a subscript, which is not meant to wrap."""
    match value:
        case Op("left_shift", (number, Const(count)), dtype) if dtype == INT64 and 0 <= count < 128:
            return None if (shifted := as_sum_of_products(number)) is None else shifted * 2 ** int(count)
        case Op("add" | "subtract" | "multiply" as name, args, dtype) if dtype == INT64:
            left, right = map(as_sum_of_products, args)
            is_short = left is not None and right is not None and len(left.terms) * len(right.terms) <= 64
            return _OPERATIONS[name](left, right) if is_short else None
    return as_index(value)


@lru_cache(maxsize=1 << 12)
def non_negative(*values: Poly) -> Expr:
    """The condition that none of the values is negative, with each term on the side where it is positive."""
    sides = [(Poly({m: c for m, c in value.terms.items() if c > 0}), value) for value in values]
    return all_of(*(op("greater_equal", Index(positive), Index(positive - value)) for positive, value in sides))


def power_fits(base: Poly, exponent: Poly) -> Expr:
    """The condition for a power in an index to fit in 64 bits. For a base that is not a number, with a little room."""
    if base.value is None:
        size, times = (cast(Index(part), FLOAT64) for part in (poly.minimum(poly.absolute(base), 2**63 - 1), exponent))
        return op("less", op("power", size, times), Const(2.0**63 - 2.0**20, FLOAT64))
    if abs(base.value) < 2:
        return TRUE
    return non_negative(max(n for n in range(63) if abs(base.value) ** n < 2**63) - exponent)


def equal(left: Poly | int, right: Poly | int) -> Expr:
    if (gap := (poly.as_poly(right) - left).value) is not None:
        return TRUE if gap == 0 else FALSE
    return op("equal", Index(poly.as_poly(left)), Index(poly.as_poly(right)))


def less(left: Poly | int, right: Poly | int) -> Expr:
    if (gap := (poly.as_poly(right) - left).value) is not None:
        return TRUE if gap > 0 else FALSE
    return op("less", Index(poly.as_poly(left)), Index(poly.as_poly(right)))


def both(left: Cases, right: Cases) -> Cases | None:
    return None if len(left) * len(right) > _MOST_CASES else [a + b for a in left for b in right]


def compared(name: str, difference: Poly) -> Cases:
    """A comparison of `difference` with 0."""
    return {
        "less": [[-difference - 1]],
        "less_equal": [[-difference]],
        "greater": [[difference - 1]],
        "greater_equal": [[difference]],
        "equal": [[difference, -difference]],
        "not_equal": [[difference - 1], [-difference - 1]],
    }[name]


def cases_of(condition: Expr, holds: bool = True, relax: bool = False) -> Cases | None:
    """Where a condition is true, or false. With `relax`, parts that are not symbolic count as possible either way."""
    result: Cases | None = None
    match condition:
        case Const(value):
            return [[]] if bool(value) == holds else []
        case Op("logical_not", (inner,)):
            return cases_of(inner, not holds, relax)
        case Op("cast", (inner,), dtype) if dtype == BOOL:
            return cases_of(op("not_equal", inner, Index(ZERO)), holds, relax)
        case Op(name, (left, right)) if name in _OPPOSITES:
            name = name if holds else _OPPOSITES[name]
            if name.startswith("logical"):
                a, b = cases_of(left, holds, relax), cases_of(right, holds, relax)
                if a is not None and b is not None:
                    result = both(a, b) if name == "logical_and" else a + b
            elif (x := as_index(left)) is not None and (y := as_index(right)) is not None:
                result = compared(name, x - y)
    return [[]] if result is None and relax else result


def assuming(facts: Facts, condition: Expr, holds: bool = True) -> Facts:
    """The facts, with what follows from a condition being true, or false."""
    cases = cases_of(condition, holds, relax=True) or []
    possible = cases if len(cases) == 1 else [case for case in cases if not facts.given(*case).impossible()]
    if not possible:
        return facts.given(ZERO - 1)
    return facts.given(*(value for value in possible[0] if all(value in case for case in possible)))


@lru_cache(maxsize=1 << 12)
def is_proved(condition: Expr, facts: Facts) -> bool:
    cases = cases_of(condition)
    if cases is None:
        return False
    if any(all(map(facts.implies, case)) for case in cases):
        return True
    otherwise = cases_of(condition, holds=False) if len(cases) > 1 else None
    return otherwise is not None and all(facts.given(*case).impossible() for case in otherwise)


def argument_facts(program: ir.Program) -> Facts:
    """What every call has been checked for."""
    return Facts().given(*(size for container in program.arguments for size in container.shape), *program.assumed)


def inside(statement: ir.Statement, facts: Facts) -> Facts:
    """The facts, with the ranges of a loop's counters."""
    return facts.within_all(axes_of(statement))


def facts_after(statement: ir.Statement, facts: Facts) -> Facts:
    """What is known once a statement has run to its end."""
    match statement:
        case ir.Check(condition) if len(cases_of(condition) or ()) == 1:
            return assuming(facts, condition)
        case ir.Let(name, Index(value)):
            return facts.given(*(limit - var(name) for limit in poly.branches(value, "min") if limit.is_constant))
        case ir.Branch(condition, (*_, ir.Leave()), _):
            return assuming(facts, condition, holds=False)
        case ir.Branch(condition, _, (*_, ir.Leave())):
            return assuming(facts, condition)
    return facts
