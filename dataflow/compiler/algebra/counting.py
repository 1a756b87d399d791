"""Closed forms for sums over loop nests, and shorter ways to write them."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache

from dataflow.compiler.algebra import poly
from dataflow.compiler.algebra.extremes import greatest
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.nest import Axis, Bound, Nest, inside, normalise
from dataflow.compiler.algebra.poly import ZERO, Atom, Poly, as_poly, maximum, minimum, total, var
from dataflow.compiler.algebra.span import Span

_MOST_CASES = 400
_MOST_ENUMERATED = 64
_SMALL_SIZES = 32


class _NoClosedFormError(Exception):
    pass


def summed(nest: Nest, most_cases: int = _MOST_CASES) -> Poly | None:
    """The sum of the nest's first value over its iterations, valid given `nest.facts`; None without a closed form."""
    if nest.empty:
        return ZERO
    summation, value = _Summation(most_cases), nest.values[0]
    try:
        for depth in reversed(range(len(nest.loops))):
            value = summation.over(value, *nest.loops[depth], nest.facts_inside[depth])
    except (_NoClosedFormError, poly.TooLargeError):
        return None
    return value if nest.unknowns.isdisjoint(value.symbols) else None


def sum_bound(nest: Nest) -> Poly | None:
    """An upper bound of the sum of a value that is never negative."""
    factors = [greatest(value, nest).value for value in (nest.values[0], *(b.high - b.low + 1 for b in nest.loops))]
    return None if any(factor is None for factor in factors) else poly.multiplied(filter(None, factors))


def sum_exactly(axes: Sequence[Axis], value: Poly) -> int | None:
    """The sum over a nest that has no free symbol, enumerating outer loops until a closed form appears."""
    nest = normalise(axes, [value], Facts())
    if (closed := summed(nest)) is not None:
        return closed.value
    if not nest.is_known:
        return None
    (name, low, high), *inner = nest.loops
    result = 0
    for index in range(low.evaluate({}), high.evaluate({}) + 1):
        at = {name: as_poly(index)}
        rest = [(loop.name, Span(loop.low.subs(at), loop.high.subs(at))) for loop in inner]
        result += sum_exactly(rest, nest.values[0].subs(at)) or 0
    return result


@cache
def _power_sum(exponent: int) -> Poly:
    """`0**e + 1**e + ... + (n - 1)**e`, from the telescoping sum of `(k + 1)**(e + 1) - k**(e + 1)`."""
    lower = total(_power_sum(e) * math.comb(exponent + 1, e) for e in range(exponent))
    return (poly.power(var("n"), as_poly(exponent + 1)) - lower) * Fraction(1, exponent + 1)


def _prefix_sum(value: Poly, name: str, count: Poly) -> Poly:
    """The sum of a polynomial in `name` from 0 up to, but without, `count`."""
    return total(c * _power_sum(exponent).subs({"n": count}) for exponent, c in enumerate(value.powers_of(name)))


class _Summation:
    def __init__(self, cases: int) -> None:
        self.cases = cases

    def over(self, value: Poly, name: str, low: Poly, high: Poly, facts: Facts) -> Poly:
        self.cases -= 1
        if self.cases < 0:
            raise _NoClosedFormError
        count = facts.simplify(maximum(0, high - low + 1))
        if count == 0:
            return ZERO
        if name in value.symbols:
            value = inside(facts, [Bound(name, low, high)]).simplify(value)
        atoms = list(dict.fromkeys(atom for atom in value.atoms() if name in atom.symbols))
        if not atoms:
            return _prefix_sum(value.subs({name: var(name) + low}), name, count)
        if low.is_constant and count.is_constant and count.offset <= _MOST_ENUMERATED:
            return facts.simplify(total(value.subs({name: low + k}) for k in range(int(count.offset))))
        simple = [atom for atom in atoms if all(arg.linear_in(name) for arg in atom.args)]
        if choice := next((atom for atom in simple if atom.kind in ("min", "max")), None):
            return self._by_cases(value, choice, name, low, high, facts)
        if divisions := [a for a in simple if a.kind in ("floordiv", "mod") and name not in a.args[1].symbols]:
            if len(divisions) == len(atoms) and len({atom.args for atom in atoms}) == 1:
                blocks = self._by_blocks(value, atoms, name, low, count, facts)
                if blocks is not None:
                    return blocks
            return self._by_residues(value, divisions[0], name, low, count, facts)
        return self._geometric(value, atoms, name, low, count)

    def _by_cases(self, value: Poly, atom: Atom, name: str, low: Poly, high: Poly, facts: Facts) -> Poly:
        """Split the range where two arguments of a `Min` or `Max` cross."""
        moving = next(arg for arg in atom.args if name in arg.symbols)
        other = next(arg for arg in atom.args if arg != moving)
        slope, rest = (moving - other).linear_in(name) or (ZERO, ZERO)
        if slope != 0 and not facts.implies(slope - 1):
            moving, other, slope, rest = other, moving, -slope, -rest
        if slope == 0:
            # They never cross. Their gap stands in as a symbol, or it would be poly.multiplied out again at once.
            gap, meaning = f"@gap{self.cases}", (maximum if atom.kind == "max" else minimum)(rest, 0)
            merged = atom.with_args([other + var(gap), *(arg for arg in atom.args if arg not in (moving, other))])
            known = facts.given(var(gap) - meaning, meaning - var(gap))
            return self.over(value.replace(atom, merged), name, low, high, known).subs({gap: meaning})
        if not facts.implies(slope - 1):
            raise _NoClosedFormError
        crossing = poly.ceildiv(-rest, slope)  # from here on, moving >= other
        early_loser, late_loser = (moving, other) if atom.kind == "max" else (other, moving)
        early = value.replace(atom, atom.with_args(arg for arg in atom.args if arg != early_loser))
        late = value.replace(atom, atom.with_args(arg for arg in atom.args if arg != late_loser))
        before = self.over(early, name, low, facts.simplify(minimum(high, crossing - 1)), facts)
        return before + self.over(late, name, facts.simplify(maximum(low, crossing)), high, facts)

    def _by_blocks(
        self, value: Poly, atoms: list[Atom], name: str, low: Poly, count: Poly, facts: Facts
    ) -> Poly | None:
        """Sum over whole blocks of the one divisor, then over what is left. The divisor may be symbolic."""
        dividend, divisor = atoms[0].args
        slope, rest = dividend.linear_in(name) or (ZERO, ZERO)
        if slope.value not in (1, -1) or not facts.implies(divisor - 1):
            return None
        block, place = f"{name}@block", f"{name}@place"
        for atom in atoms:
            value = value.replace(atom, var(block if atom.kind == "floordiv" else place))
        value = value.subs({name: (var(block) * divisor + var(place) - rest) * slope})

        def below(end: Poly) -> Poly:
            whole = facts.simplify(end // divisor)
            partial = _prefix_sum(value.subs({block: whole}), place, end - whole * divisor)
            return _prefix_sum(_prefix_sum(value, place, divisor), block, whole) + partial

        start = dividend.subs({name: low if slope == 1 else low + count - 1})
        return below(start + count) - below(start)

    def _by_residues(self, value: Poly, atom: Atom, name: str, low: Poly, count: Poly, facts: Facts) -> Poly:
        """Sum each residue class by itself; within one, the division is linear."""
        slope = (atom.args[0].linear_in(name) or (ZERO, ZERO))[0].value
        divisor = atom.args[1].value
        if not slope or not divisor or (period := divisor // math.gcd(slope, divisor)) > _MOST_ENUMERATED:
            raise _NoClosedFormError
        return total(
            self.over(value.subs({name: low + var(name) * period + r}), name, ZERO, (count - 1 - r) // period, facts)
            for r in range(period)
        )

    def _geometric(self, value: Poly, atoms: list[Atom], name: str, low: Poly, count: Poly) -> Poly:
        """Terms `c * b**(k + d)` with a constant base, as the stages of an FFT or a tree give."""
        atom = atoms[0]
        base, exponent = atom.args[0].value, atom.args[-1].linear_in(name)
        rest, weight, *higher = value.powers_of(atom) if atom in value.factors() else (value, var(name))
        if atom.kind != "pow" or not base or base < 2 or not exponent or higher or name in weight.symbols:
            raise _NoClosedFormError
        if exponent[0] != 1 or any(name in other.symbols for other in rest.atoms()):
            raise _NoClosedFormError
        series = var(atom).subs({name: low + count}) - var(atom).subs({name: low})
        return weight * series * Fraction(1, base - 1) + _prefix_sum(rest.subs({name: var(name) + low}), name, count)


def tidied(value: Poly, facts: Facts) -> Poly:
    """An equal expression, given the facts. Where it is shorter: the count for large sizes, and corrections.

    A band matrix then has `5*N - 6 + 2*Max(0, 2 - N)` entries, not a page of cases.
    """
    for name in sorted(value.symbols) if not value.is_plain else ():
        if (other := _large_and_small(value, name, facts)) is not None and len(str(other)) < len(str(value)):
            value = other
    return min(poly.upright(value), value, key=lambda form: len(str(form)))


def recentred(value: Poly) -> Poly:
    """An equal expression in which each `Min` and `Max` takes in what is added to it, where that saves terms.

    (Min(i + 31, N - 1) - i + 1)*M   ->   Min(32, N - i)*M
    """
    for atom in () if value.is_plain else value.factors():
        if not isinstance(atom, Atom) or atom.kind not in ("min", "max") or len(powers := value.powers_of(atom)) < 2:
            continue
        quotient = poly.divide(powers[-2] * value.denominator, powers[-1] * (len(powers) - 1) * value.denominator)[0]
        shift = Poly({m: c for m, c in quotient.terms.items() if not any(isinstance(f, Atom) for f in m)})
        args = [arg + shift for arg in atom.args]
        if all(coefficient < 0 for coefficient in powers[-1].terms.values()) and (len(powers) == 2 and shift != 0):
            meaning = -(maximum if atom.kind == "min" else minimum)(*(-arg for arg in args)) - shift
        else:
            meaning = atom.with_args(args) - shift
        if len((other := value.map_factors({str(atom): meaning}.get)).terms) < len(value.terms):
            value = other
    return value


def with_ceilings(value: Poly, facts: Facts) -> Poly:
    """The steps over `0:N:T` as `N/T` rounded up, and not as `(N - 1) // T + 1`, where `T` is proved positive."""
    for atom in () if value.is_plain else value.factors():
        if isinstance(atom, Atom) and atom.kind == "floordiv" and not atom.args[1].is_constant:
            dividend, divisor = atom.args
            if facts.implies(divisor - 1):
                other = value.map_factors({str(atom): poly.ceildiv(dividend + 1, divisor) - 1}.get)
                value = min(value, other, key=lambda form: len(form.terms))
    return value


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
