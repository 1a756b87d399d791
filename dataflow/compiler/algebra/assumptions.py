"""What a user may declare about a symbol, as in `symbol("N", positive=True)`."""

from collections.abc import Callable, Iterator, Mapping

from dataflow.compiler.algebra.poly import Poly, absolute, var

Assumptions = Mapping[str, frozenset[str]]
"""For each symbol's name, some keys of `MARGINS`."""

MARGINS: dict[str, Callable[[Poly], Poly]] = {
    "positive": lambda value: value - 1,
    "negative": lambda value: -value - 1,
    "nonnegative": lambda value: value,
    "nonpositive": lambda value: -value,
    "nonzero": lambda value: absolute(value) - 1,
    "even": lambda value: -(value % 2),
    "odd": lambda value: value % 2 - 1,
}
"""For each assumption, what is not negative exactly when an integer satisfies it."""


def margins(assumptions: Assumptions) -> Iterator[Poly]:
    return (MARGINS[kind](var(name)) for name, kinds in sorted(assumptions.items()) for kind in sorted(kinds))


def joined(*parts: Assumptions) -> dict[str, frozenset[str]]:
    """All that any of the parts assumes."""
    result: dict[str, frozenset[str]] = {}
    for part in parts:
        for name, kinds in part.items():
            result[name] = result.get(name, kinds) | kinds
    return result
