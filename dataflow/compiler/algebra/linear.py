"""Fourier-Motzkin elimination: the quick test that answers nearly every question before isl is needed."""

import math
from collections.abc import Iterable

from dataflow.compiler.algebra.poly import Monomial, Poly, scaled_down

_MOST_INEQUALITIES = 400


def reduced(value: Poly) -> Poly:
    """The tightest integer form of `value >= 0`: `2*i - 1` becomes `i - 1`."""
    value = value * value.denominator
    common = math.gcd(*[c.numerator for monomial, c in value.terms.items() if monomial])
    return value if common <= 1 else scaled_down(value, common)


def infeasible(inequalities: Iterable[Poly]) -> bool:
    """Whether it is proved that the expressions cannot all be non-negative. Each monomial counts as an unknown."""
    system = {reduced(value) for value in inequalities}
    while len(system) <= _MOST_INEQUALITIES:
        signs: dict[Monomial, list[int]] = {}
        for value in system:
            if value.is_constant and value.offset < 0:
                return True
            for monomial, coefficient in value.terms.items():
                if monomial:
                    signs.setdefault(monomial, [0, 0])[coefficient > 0] += 1
        if not signs:
            return False
        if one_sided := {monomial for monomial, counts in signs.items() if 0 in counts}:
            system = {value for value in system if one_sided.isdisjoint(value.terms)}
            continue
        # Unit coefficients go first, because eliminating them loses no integer information.
        scaled = {m for value in system for m, coefficient in value.terms.items() if coefficient not in (1, -1)}
        unknown = min(signs, key=lambda m: (m in scaled, signs[m][0] * signs[m][1], m))
        below = [value for value in system if value.terms.get(unknown, 0) > 0]
        above = [value for value in system if value.terms.get(unknown, 0) < 0]
        if len(below) * len(above) > _MOST_INEQUALITIES:
            return False
        system = {value for value in system if unknown not in value.terms}
        system.update(reduced(a * -b.terms[unknown] + b * a.terms[unknown]) for a in below for b in above)
    return False
