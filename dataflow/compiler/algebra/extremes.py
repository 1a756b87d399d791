"""The least and the greatest value that an expression takes in a loop nest."""

import math
from typing import NamedTuple

from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.nest import Bound, Nest
from dataflow.compiler.algebra.poly import (
    ZERO,
    Atom,
    Poly,
    branches,
    ceil_log,
    maximum,
    minimum,
    symbols_of,
    total,
    upright,
    var,
)

_MOST_ENUMERATED = 16
_LONGEST_PERIOD = 4


class Extreme(NamedTuple):
    value: Poly | None
    """A bound that holds whenever the nest runs; None if there is none."""
    attained: bool
    witness: dict[str, Poly] | None
    """The iteration that attains it, in the nest's original symbols, where one can be named."""


def greatest(value: Poly, nest: Nest) -> Extreme:
    attained = nest.tight
    witness: dict[str, Poly] | None = nest.originals
    for depth in reversed(range(len(nest.loops))):
        name, low, high = nest.loops[depth]
        if name not in value.symbols:
            witness = _fixed(witness, name, low)
            continue
        facts, outside = nest.facts_inside[depth + 1], nest.facts_inside[depth]
        if (places := _candidates(value, name, low, high, facts)) is not None:
            value = outside.simplify(maximum(*(value.subs({name: place}) for place in places)))
            witness = _fixed(witness, name, places[0]) if len(places) == 1 else None
        elif ends := wrapped_range(value, nest.loops[depth], facts):
            value, witness = ends[1], None
        elif ends := wrapped_range(-value, nest.loops[depth], facts):
            value, witness = -ends[0], None
        elif (loose := _Intervals({name: (low, high)}, facts).upper(value)) is not None:
            value, attained, witness = outside.simplify(loose), False, None
        else:
            return Extreme(None, False, None)
    if not nest.unknowns.isdisjoint(value.symbols):
        loose = _Intervals(dict.fromkeys(nest.unknowns, (None, None)), nest.facts).upper(value)
        return Extreme(None if loose is None else nest.facts.simplify(loose), False, None)
    return Extreme(value, attained, witness if attained else None)


def _fixed(witness: dict[str, Poly] | None, name: str, place: Poly) -> dict[str, Poly] | None:
    return witness and {key: at.subs({name: place}) for key, at in witness.items()}


def least(value: Poly, nest: Nest) -> Extreme:
    opposite = greatest(-value, nest)
    return opposite if opposite.value is None else opposite._replace(value=upright(-opposite.value))


def wrapped_range(value: Poly, loop: Bound, facts: Facts) -> tuple[Poly, Poly] | None:
    """The ends of `c + (i + d) % n`, if the loop is long enough to take every value between them."""
    name, low, high = loop
    for atom in (f for f in value.factors() if isinstance(f, Atom) and f.kind == "mod" and name in f.symbols):
        dividend, divisor = atom.args
        rest, line = value - var(atom), dividend.linear_in(name)
        plain = line is not None and line[0] in (1, -1) and name not in rest.symbols | divisor.symbols
        if plain and facts.implies(divisor - 1) and facts.implies(high - low + 1 - divisor):
            return rest, rest + divisor - 1
    return None


def _candidates(value: Poly, name: str, low: Poly, high: Poly, facts: Facts) -> list[Poly] | None:
    """Iterations of one loop among which `value` is sure to be greatest."""
    if way := _structural_trend(value, name, facts) or _sign_of_step(value, name, 1, facts):
        return [high if way > 0 else low]
    if len(parts := branches(value, "max")) > 1:
        places = [_candidates(part, name, low, high, facts) for part in parts if name in part.symbols]
        return None if None in places else list(dict.fromkeys(at for some in places for at in some or ()))
    _, *higher = powers = value.powers_of(name)
    if all(name not in coefficient.symbols for coefficient in powers):
        if len(higher) == 1 or (len(higher) == 2 and facts.implies(higher[1])):
            return [low, high]
        if len(higher) == 2 and higher[1].is_constant:
            vertex = higher[0] // (higher[1] * -2)
            return [maximum(low, minimum(high, at)) for at in (vertex, vertex + 1)]
    if (length := (high - low).value) is not None and 0 <= length < _MOST_ENUMERATED and low.is_constant:
        return [low + offset for offset in range(length + 1)]
    return _within_a_period(value, name, low, high, facts)


def _within_a_period(value: Poly, name: str, low: Poly, high: Poly, facts: Facts) -> list[Poly] | None:
    """A product with `i // 2` in it wobbles, but may rise steadily from each iteration to the next but one.

    Affine values are left to isl, whose answers are shorter.
    """
    divisors = [a.args[1].value or 0 for a in value.atoms() if a.kind in ("floordiv", "mod") and name in a.symbols]
    period = math.lcm(*divisors)
    if value.degree < 2 or not 1 < period <= _LONGEST_PERIOD:
        return None
    if not (way := _sign_of_step(value, name, period, facts)):
        return None
    return [maximum(low, high - back) if way > 0 else minimum(high, low + back) for back in range(period)]


def _sign_of_step(value: Poly, name: str, step: int, facts: Facts) -> int:
    """1 if `value` never falls when the symbol rises by `step`, -1 if it never rises, 0 if unknown."""
    later = {name: var(name) + step}
    both = facts.given(*(fact.subs(later) for fact in facts.known if name in fact.symbols))
    return both.sign(value.subs(later) - value)


def _structural_trend(value: Poly, name: str, facts: Facts) -> int | None:
    """Like `_sign_of_step`, but read off the signs of the terms. None if they disagree or are unknown."""
    ways = set()
    for factor in (factor for factor in value.factors() if name in symbols_of(factor)):
        _, weight, *higher = value.powers_of(factor)
        if higher or name in weight.symbols:
            return None
        inner = _atom_trend(factor, name, facts) if isinstance(factor, Atom) else 1
        ways.add(facts.sign(weight) * inner if inner else 0)
    return ways.pop() or None if len(ways) == 1 else None


def _atom_trend(atom: Atom, name: str, facts: Facts) -> int | None:
    if atom.kind in ("min", "max"):
        ways = {_structural_trend(arg, name, facts) for arg in atom.args if name in arg.symbols}
        return ways.pop() if len(ways) == 1 else None
    left, right = atom.args
    if atom.kind == "floordiv" and name not in right.symbols and facts.implies(right - 1):
        return _structural_trend(left, name, facts)
    if atom.kind == "ceil_log":
        return _structural_trend(left, name, facts)
    if atom.kind == "floordiv" and name not in left.symbols and facts.implies(left) and facts.implies(right - 1):
        return -(_structural_trend(right, name, facts) or 0) or None
    if atom.kind == "pow" and name not in left.symbols and facts.implies(left - 1):
        return _structural_trend(right, name, facts)
    return None


Interval = tuple[Poly | None, Poly | None]


class _Intervals:
    """Interval arithmetic: a bound for any expression, though seldom the least one."""

    def __init__(self, ranges: dict[str, Interval], facts: Facts) -> None:
        self.ranges, self.facts = ranges, facts

    def upper(self, value: Poly) -> Poly | None:
        if self.ranges.keys().isdisjoint(value.symbols):
            return value
        groups = self._with_remainders(value).grouped_by(self.ranges.keys())
        parts = [self._product(weight, moving) for moving, weight in sorted(groups.items())]
        # Bounding the terms of `(i**2 + i)/2` one by one may leave a fraction, which an integer cannot reach.
        return None if any(part is None for part in parts) else total(filter(None, parts)) // 1

    def lower(self, value: Poly) -> Poly | None:
        opposite = self.upper(-value)
        return None if opposite is None else upright(-opposite)

    def _with_remainders(self, value: Poly) -> Poly:
        """`x - c*(x // c)` is `x % c`, which has a far smaller interval."""
        for factor in value.factors():
            if isinstance(factor, Atom) and factor.kind == "floordiv" and (divisor := factor.args[1].value):
                weight, dividend = value.terms.get((factor,), 0), factor.args[0]
                if weight and weight % divisor == 0:
                    other = value + (dividend - dividend % divisor - var(factor) * divisor) * (weight // divisor)
                    if sum(f in self.ranges for f in other.factors()) < sum(f in self.ranges for f in value.factors()):
                        value = other
        return value

    def _product(self, weight: Poly, factors: tuple[str, ...]) -> Poly | None:
        """An upper bound of `weight` times the factors."""
        if len(factors) == 1 and (sign := self.facts.sign(weight)):
            end = self._interval(factors[0])[sign > 0]
            return None if end is None else weight * end
        corners = [weight]
        for factor in factors:
            low, high = self._interval(factor)
            if low is None or high is None:
                return None
            corners = [corner * end for corner in corners for end in (low, high)]
        return maximum(*corners)

    def _interval(self, factor: str) -> Interval:
        if not isinstance(factor, Atom):
            return self.ranges[factor]
        lows, highs = [self.lower(arg) for arg in factor.args], [self.upper(arg) for arg in factor.args]
        if factor.kind in ("min", "max"):
            combine = minimum if factor.kind == "min" else maximum
            loose, firm = (lows, highs) if factor.kind == "min" else (highs, lows)
            ends = (
                None if any(end is None for end in loose) else combine(*filter(None, loose)),
                combine(*filter(None, firm)) if any(firm) else None,
            )
            return ends if factor.kind == "min" else (ends[1], ends[0])
        (left, right), (low, least_right), (high, most_right) = factor.args, lows, highs
        if factor.kind == "ceil_log":
            return ZERO if low is None else ceil_log(low, right), None if high is None else ceil_log(high, right)
        positive = self.facts.implies(right - 1)
        if factor.kind == "mod":
            floor = ZERO if positive else None if least_right is None else minimum(0, least_right + 1)
            ceiling = None if most_right is None else most_right - 1 if positive else maximum(0, most_right - 1)
            if positive and high is not None and self.facts.implies(left):
                ceiling = high if ceiling is None else minimum(ceiling, high)
            return floor, ceiling
        if factor.kind == "floordiv" and positive and right == least_right:
            return None if low is None else low // right, None if high is None else high // right
        if factor.kind == "floordiv" and low is not None and high is not None:
            return (minimum(low, 0), maximum(high, 0)) if positive else (minimum(low, -high), maximum(high, -low))
        return None, None
