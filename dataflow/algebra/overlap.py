"""Whether two indices can name the same element."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from dataflow.algebra import integer_sets
from dataflow.algebra.facts import Facts
from dataflow.algebra.poly import Poly


def never_equal(left: Sequence[Poly], right: Sequence[Poly], facts: Facts) -> bool:
    """Whether it is proved that the two indices differ wherever the facts hold."""
    differences = tuple(a - b for a, b in zip(left, right, strict=True) if a != b)
    if any(difference.is_constant for difference in differences):
        return True
    return _never_zero(differences, facts)


@lru_cache(maxsize=1 << 12)
def _never_zero(differences: tuple[Poly, ...], facts: Facts) -> bool:
    if any(facts.implies(d - 1) or facts.implies(-d - 1) for d in differences):
        return True
    equal = facts.given(*differences, *(-difference for difference in differences))
    if equal.impossible():
        return True
    # With unit coefficients and no atom, the elimination above was already exact.
    plain = all(abs(c) == 1 or not m for fact in equal.known for m, c in fact.terms.items())
    if plain and not any(any(fact.atoms()) for fact in equal.known):
        return False
    return bool(integer_sets.is_empty(equal.known))
