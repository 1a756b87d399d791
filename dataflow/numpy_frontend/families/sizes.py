"""Formulas for the lengths of a call's results, so that later code knows which arrays are alike.

A formula is only taken if it fits every trial. Without one, the length is taken from the run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, combinations_with_replacement, permutations
from operator import add, mul, sub
from typing import Any

from dataflow.compiler.algebra import Poly, as_poly, maximum, minimum

Term = tuple[Callable[..., Any], tuple[Poly, ...]]


def _least(x: Any, y: Any) -> Any:
    return minimum(x, y) if isinstance(x, Poly) else min(x, y)


def _most(x: Any, y: Any) -> Any:
    return maximum(x, y) if isinstance(x, Poly) else max(x, y)


def _terms(integers: Sequence[Poly], halves: bool) -> Iterator[Term]:
    """Simplest first. A length is one of them plus a constant."""
    yield from ((lambda x: x, (one,)) for one in integers)
    yield from ((extreme, pair) for extreme in (_least, _most) for pair in combinations(integers, 2))
    yield from ((operation, pair) for operation in (add, mul) for pair in combinations_with_replacement(integers, 2))
    yield from ((sub, pair) for pair in permutations(integers, 2))
    if halves:
        yield from ((lambda x: x // 2, (one,)) for one in integers)


def formula(
    seen: Sequence[tuple[Mapping[Poly, int], int]], integers: Sequence[Poly], halves: bool = False
) -> Poly | None:
    """In terms of the `integers`. Each trial has `seen` a length, with a value for each of those."""
    if len(lengths := {length for _, length in seen}) == 1:
        return as_poly(lengths.pop())
    for operation, operands in _terms(integers, halves):
        offsets = {length - operation(*(values[one] for one in operands)) for values, length in seen}
        if len(offsets) == 1:
            return as_poly(operation(*operands) + offsets.pop())
    return None
