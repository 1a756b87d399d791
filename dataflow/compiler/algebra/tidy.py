"""Simplifies closed-form counts, so that they are short enough for people to read."""

from __future__ import annotations

from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.poly import ZERO, Poly, as_poly, maximum, total, upright, var

_SMALL_SIZES = 32


def tidied(value: Poly, facts: Facts) -> Poly:
    """An equal expression, given the facts. Where it is shorter: the count for large sizes, and corrections.

    A band matrix then has `5*N - 6 + 2*Max(0, 2 - N)` entries, not a page of cases.
    """
    for name in sorted(value.symbols) if not value.is_plain else ():
        if (other := _large_and_small(value, name, facts)) is not None and len(str(other)) < len(str(value)):
            value = other
    return min(upright(value), value, key=lambda form: len(str(form)))


def _has_cases(value: Poly, name: str) -> bool:
    return any(atom.kind in ("min", "max") and name in atom.symbols for atom in value.atoms())


def _large_and_small(value: Poly, name: str, facts: Facts) -> Poly | None:
    size = var(name)
    if not _has_cases(value, name) or not facts.implies(size):
        return None
    usual = facts.given(size - _SMALL_SIZES).simplify(value)
    if _has_cases(usual, name):
        return None
    least = next((n for n in range(_SMALL_SIZES) if not facts.implies(size - n - 1)), _SMALL_SIZES)
    errors = {n: facts.simplify((value - usual).subs({name: as_poly(n)})) for n in range(least, _SMALL_SIZES)}
    # Any sequence that ends in zeros is a sum of ramps, weighted by its second differences.
    bends = {
        n: errors[n - 1] - errors.get(n, ZERO) * 2 + errors.get(n + 1, ZERO) for n in range(least + 1, _SMALL_SIZES + 1)
    }
    return usual + total(bend * maximum(0, n - size) for n, bend in bends.items())
