"""The cost model's measure of work: a rough count of a block's operations, to decide whether threads pay."""

from collections.abc import Sequence

from codegen.c_operations import INFIX, PREFIX
from codegen.expr import Expr, Op
from dataflow.compiler.algebra import Poly, Span, as_poly, branches, maximum, multiplied, total
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of, blocks_of, bound_in, walk

_GUESSED_TRIPS = 32
"""For a loop whose length only the data knows."""
_CALL_COST = 24
_SCALAR_COST = 8
"""How much dearer an operation is in code that cannot be vectorised."""
_CONVERSIONS = ("cast", "real", "imag", "complex", "conjugate", "bits", "from_bits")
_CHEAP = (*INFIX, *PREFIX, *_CONVERSIONS, "where", "minimum", "maximum", "absolute", "fabs", "isnan")
_COSTS = {**dict.fromkeys(_CHEAP, 1), "divide": 6, "sqrt": 10}


def work(axes: Sequence[tuple[str, Span]], body: ir.Block) -> Poly:
    """The work of a nest, in terms of the symbols that are defined outside it."""
    return _nest(axes, body, bound_in(body))


def _nest(axes: Sequence[tuple[str, Span]], body: ir.Block, local: set[str]) -> Poly:
    result = total([_statement(statement, local) for statement in body])
    for name, span in reversed(axes):
        is_known = local.isdisjoint(span.symbols)
        short = [part for part in branches(span.steps, "min") if part.is_constant and part.offset <= _GUESSED_TRIPS]
        trips = maximum(0, short[0] if short else span.steps if is_known else _GUESSED_TRIPS)
        result = result.subs({name: (span.first + span.last) // 2 if is_known else as_poly(_GUESSED_TRIPS)}) * trips
        if len(result.terms) > 16 or len(str(result)) > 2000:
            result = as_poly(1 << 30)
    return result


def _statement(statement: ir.Statement, local: set[str]) -> Poly:
    if isinstance(statement, ir.Let | ir.Store):
        return as_poly(_cost(statement.value) + isinstance(statement, ir.Store))
    if isinstance(statement, ir.Call):
        return total(_elements(operand, local) for operand in statement.operands) * _CALL_COST
    if not blocks_of(statement):
        return as_poly(_SCALAR_COST if statement.may_fail else 1)
    inner = total([_nest(axes_of(statement), block, local) for block in blocks_of(statement)])
    return inner * _GUESSED_TRIPS * _SCALAR_COST if isinstance(statement, ir.Repeat) else inner


def _elements(box: ir.Access, local: set[str]) -> Poly:
    return multiplied(size if local.isdisjoint(size.symbols) else as_poly(_GUESSED_TRIPS) for size in box.shape)


def _cost(value: Expr) -> int:
    return _COSTS.get(value.name, _CALL_COST) + sum(map(_cost, value.args)) if isinstance(value, Op) else 0


def calls_library(value: Expr) -> bool:
    return isinstance(value, Op) and (value.name not in _COSTS or any(map(calls_library, value.args)))


def is_uneven(name: str, axes: Sequence[tuple[str, Span]], body: ir.Block) -> bool:
    """Whether the iterations of a loop over `name` may differ much in cost."""
    statements, varying = list(walk(body)), {name, *bound_in(body)}
    if any(isinstance(statement, ir.Repeat | ir.Leave) for statement in statements):
        return True
    inner = (axis for statement in statements for axis in axes_of(statement))
    return any(not varying.isdisjoint(span.steps.symbols) for _, span in (*axes, *inner))
