"""Integer expressions, and what can be proved and counted about them. Knows nothing of graphs."""

# ruff: noqa: F401
from dataflow.compiler.algebra.facts import Facts, strongest
from dataflow.compiler.algebra.poly import (
    ONE,
    ZERO,
    Atom,
    Poly,
    TooLargeError,
    absolute,
    as_poly,
    branches,
    ceildiv,
    divide,
    exact_quotient,
    indicator,
    maximum,
    minimum,
    multiplied,
    power,
    symbols_among,
    total,
    upright,
    var,
)
from dataflow.compiler.algebra.span import Span, direction_of
