"""Makes sure, before the loops run, that their index arithmetic cannot wrap round. They carry no checks themselves.

The compiler relies on this: it takes sums of the symbols in a "sparse" region to stay within 64 bits.
"""

from codegen.expr import FLOAT64, Const, Expr, cast, op
from dataflow.compiler.algebra import Poly, total, var
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError
from dataflow.errors import ArgumentError
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.syntax import coefficient
from dataflow.sparse.notation.writer import expression

_LARGEST = 2.0**63 - 2.0**32
"""Leaves room for the rounding of the bounds, which are floats so that they cannot wrap either."""
_STEPS_BEYOND = 2
"""A co-iteration looks at the window after a loop's last one, and rounds up from there."""


def check_magnitudes(emitter: Emitter, problem: Problem) -> None:
    """Every index, as the loops compute it, must stay within 64 bits wherever the loops can get to."""
    notation, schedule = problem.notation, problem.schedule
    given = [at for access in (notation.target, *notation.reads.values()) for at in access.index]
    # An index without a loop of its own is compared with the ends of its range.
    distances = [value - var(name) for name, value in schedule.replaced.items()]
    remedy = "Use smaller strides, offsets or ranges" + (", or give an order." if schedule.replaced else ".")
    complaint = f"has indices that are too large to compute in 64 bits. {remedy}"
    indices = [at for at in dict.fromkeys([*given, *map(schedule.in_loops, given), *distances]) if not at.single_factor]
    if any(abs(int(number)) >= _LARGEST for index in indices for number in index.terms.values()):
        raise CodeError(f"it {complaint}")
    for sign in (1, -1):
        for terms, offset in _widest(indices, sign).items():
            bound = _bound(problem, terms, offset)
            emitter.check(op("less", bound, Const(_LARGEST, FLOAT64)), ArgumentError, complaint)


def _widest(indices: list[Poly], sign: int) -> dict[Poly, int]:
    """The terms of one sign in each index, with the greatest offset that they come with."""
    found: dict[Poly, int] = {}
    for index in (index * sign for index in indices):
        terms = total(var(name) * step for name in index.symbols if (step := coefficient(index, name)) > 0)
        if terms != 0:
            found[terms] = max(found.get(terms, 0), int(index.offset))
    return found


def _bound(problem: Problem, terms: Poly, offset: int) -> Expr:
    """An upper bound on the positive terms of an index plus a constant."""
    bound: Expr = Const(float(max(offset, 0)), FLOAT64)
    for name in sorted(terms.symbols):
        if (step := coefficient(terms, name)) <= 0:
            continue
        if (index := problem.schedule.coordinates.get(name)) is None:
            last = cast(expression(problem.extents[name] - 1), FLOAT64)
        else:
            last = _bound(problem, index, int(index.offset))
        furthest = op("add", last, Const(float(_STEPS_BEYOND), FLOAT64))
        bound = op("add", bound, op("multiply", Const(float(step), FLOAT64), furthest))
    return bound
