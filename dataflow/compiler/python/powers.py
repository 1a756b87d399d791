"""Strength reduction of powers with a small constant exponent, for every front end.

    x ** 3  ->  x * x * x        x ** -1.5  ->  1 / (x * sqrt(x))

That is many times faster than `pow`, is within a few rounding errors of it, and agrees with it on zeros and infinities.
"""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from codegen.expr import Const, Expr, Op, op
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import Typed

LARGEST_EXPONENT = 8


def reduce_power(emitter: Emitter, base: Expr, exponent: Expr, finish: Callable[[Op], Expr]) -> Expr | None:
    """The power as products and a square root, or None if it has to stay. `finish` is applied to each product."""
    dtype = base.dtype
    if not isinstance(exponent, Const) or not _is_reducible(exponent):
        return None
    if isinstance(base, Op):
        base = emitter.let("base", Typed(base)).expr
    times, half = divmod(abs(exponent.value.real), 1)
    factors = [base] * int(times)
    if half:  # unlike a square root, such a power of -0 or of -inf is positive
        root = op("sqrt", op("where", op("equal", base, Const(-math.inf, dtype)), Const(math.inf, dtype), base))
        factors = [op("absolute", factor) for factor in (*factors, root)]
    numerator: Expr = Const(1, dtype)
    if exponent.value.real < -1:  # a large product is scaled down, since it may overflow before its reciprocal is 0
        is_large, small = op("greater", op("absolute", base), numerator), Const(float(np.finfo(dtype).eps) / 4, dtype)
        factors.insert(0, numerator := op("where", is_large, small, numerator))
    product = reduce(lambda x, y: finish(Op("multiply", (x, y), dtype)), factors or [numerator])
    return op("divide", numerator, product) if exponent.value.real < 0 else product


def _is_reducible(exponent: Const) -> bool:
    if exponent.dtype.kind == "f":
        return bool(abs(exponent.value) <= LARGEST_EXPONENT and exponent.value % 0.5 == 0)
    # From the fourth power on, NumPy multiplies complex numbers in another order, which the C routine follows.
    return exponent.value in range(4 if exponent.dtype.kind == "c" else LARGEST_EXPONENT + 1)
