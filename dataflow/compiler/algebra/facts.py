"""What is known about some symbols, and what follows from it.

Every answer here is one-sided: True means proved, and False only that no proof was found.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from dataflow.compiler.algebra import linear, poly
from dataflow.compiler.algebra.poly import ZERO, Atom, Poly, branches, maximum, minimum, symbols_among, var, whole_part
from dataflow.compiler.algebra.span import Span

_SEARCH_STEPS = 60
"""Case splits and substitutions tried for one question before it is left unknown."""
_DEEPEST_ATOM = 8
_GUESSES = (16, 2, 1, 0)
_MOST_FACTS = 48
"""Only the most recent facts that bear on a question are used, so that deep nests stay cheap."""
_MOST_KEPT = 64
"""Of the first facts, which bound sizes and counters, and of the latest. A long program forgets those between."""


class Facts:
    """Expressions known not to be negative, the most recent last. Immutable."""

    __slots__ = ("_members", "known")

    def __init__(self, known: tuple[Poly, ...] = ()) -> None:
        self.known = known
        self._members = frozenset(known)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Facts) and self.known == other.known

    def __hash__(self) -> int:
        return hash(self._members)

    def given(self, *values: Poly) -> Facts:
        """These facts, and that none of `values` is negative. Of `n - 1` and `n - 2`, only the stronger is kept."""
        new = [fact for value in values for fact in self.conjuncts(value) if fact not in self._members]
        known = strongest((*self.known, *new)) if new else self.known
        if len(known) > 2 * _MOST_KEPT:
            known = known[:_MOST_KEPT] + known[-_MOST_KEPT:]
        return self if known == self.known else Facts(known)

    @lru_cache(maxsize=1 << 12)  # noqa: B019 - facts are small values, so keeping some alive costs nothing
    def within(self, name: str, span: Span) -> Facts:
        """These facts, and that the symbol is one of the span's steps."""
        index, sign = var(name), span.direction
        facts = self.given(span.step * sign - 1, (index - span.first) * sign, (span.last - index) * sign)
        return facts if span.step == sign else facts.given(-((index - span.first) % (span.step * sign)))

    def within_all(self, axes: Iterable[tuple[str, Span]]) -> Facts:
        facts = self
        for name, span in axes:
            facts = facts.within(name, span)
        return facts

    def conjuncts(self, value: Poly) -> Iterator[Poly]:
        """Simpler expressions that are all non-negative exactly when `value` is."""
        for branch in branches(value, "min"):
            if not branch.is_plain and (undivided := self.without_division(branch)) is not None:
                yield from self.conjuncts(undivided)
            elif isinstance(log := (branch + 1).single_factor, Atom) and log.kind == "ceil_log":
                yield from self.conjuncts(log.args[0] - 2)
            elif not branch.is_constant or branch.offset < 0:
                yield linear.reduced(branch)

    def without_division(self, value: Poly) -> Poly | None:
        """An equivalent of `value >= 0` with one `//` multiplied out, if there is one that can be."""
        for factor in value.factors():
            if isinstance(factor, Atom) and factor.kind == "floordiv" and value.terms.get((factor,)) in (1, -1):
                (dividend, divisor), sign = factor.args, value.terms[(factor,)]
                rest = value - var(factor) * sign
                if factor not in rest.factors() and rest.denominator == 1 and self.implies(divisor - 1):
                    return dividend + rest * divisor if sign > 0 else (rest + 1) * divisor - 1 - dividend
        return None

    def implies(self, value: Poly) -> bool:
        """Whether `value >= 0` is proved."""
        if value.is_constant:
            return value.offset >= 0
        return _implies(self.about(value.symbols), value)

    def equal(self, left: Poly, right: Poly) -> bool:
        return left == right or (self.implies(left - right) and self.implies(right - left))

    def sign(self, value: Poly) -> int:
        """1 if never negative, -1 if never positive, 0 if unknown."""
        return 1 if self.implies(value) else -1 if self.implies(-value) else 0

    def impossible(self) -> bool:
        """Whether the facts are proved to contradict each other."""
        return _contradictory(self.known)

    def about(self, symbols: Iterable[str]) -> Facts:
        """The facts connected with `symbols`."""
        reached, used = set(symbols), set[int]()
        grew = True
        while grew and len(used) < _MOST_FACTS:
            grew = False
            for position in reversed(range(len(self.known))):
                names = self.known[position].symbols
                if position not in used and not reached.isdisjoint(names) and len(used) < _MOST_FACTS:
                    used.add(position)
                    reached |= names
                    grew = True
        return self if len(used) == len(self.known) else Facts(tuple(self.known[at] for at in sorted(used)))

    def simplify(self, value: Poly) -> Poly:
        """An equal expression, without the `Min`, `Max`, `//` and `%` that the facts decide."""
        if value.is_plain:
            return value
        return value.map_factors(lambda f: _simplified(self.about(f.symbols), f) if isinstance(f, Atom) else None)


def strongest(facts: Iterable[Poly]) -> tuple[Poly, ...]:
    """Without each fact that another implies by having a lower constant, so that a long program gathers few."""
    kept: dict[object, Poly] = {}
    for fact in facts:
        if (rival := kept.get(fact.non_constant_part)) is None or fact.offset < rival.offset:
            kept.pop(fact.non_constant_part, None)
            kept[fact.non_constant_part] = fact
    return tuple(kept.values())


@lru_cache(maxsize=1 << 14)
def _simplified(facts: Facts, atom: Atom) -> Poly:
    args = [facts.simplify(arg) for arg in atom.args]
    if atom.kind in ("min", "max"):
        sign = 1 if atom.kind == "max" else -1
        for arg in sorted(args, key=lambda arg: -len(str(arg))):
            others = list(args)
            others.remove(arg)
            if others and facts.implies(maximum(*((other - arg) * sign for other in others))):
                args = others
        return maximum(*args) if sign > 0 else minimum(*args)
    if atom.kind in ("floordiv", "mod") and args[1] != 0:
        dividend, divisor = args
        if atom.kind == "floordiv" and _is_top_bit(facts, divisor, dividend):
            return ZERO + 1
        for quotient in (0, -1):
            rest = dividend - divisor * quotient
            if facts.implies(rest) and facts.implies(divisor - 1 - rest):
                return rest if atom.kind == "mod" else ZERO + quotient
        if (divisor.value or 0) > 1 and (parts := _in_units(facts, dividend, int(divisor.offset))):
            whole, unit, small = parts
            return whole // (divisor // unit) if atom.kind == "floordiv" else whole % (divisor // unit) * unit + small
    return atom.with_args(args)


def _is_top_bit(facts: Facts, bit: Poly, value: Poly) -> bool:
    """Whether it is the greatest power of 2 in the value, by which a halving loop has divided in its last trip."""
    two = ZERO + 2
    has_log = any(atom.kind == "ceil_log" for atom in bit.atoms())
    return has_log and bit == poly.power(two, poly.ceil_log(value + 1, two) - 1) and facts.implies(value - 1)


def _in_units(facts: Facts, value: Poly, divisor: int) -> tuple[Poly, int, Poly] | None:
    """`(q, g, r)` with `value == q*g + r` and `0 <= r < g`, for a `g` that divides the divisor: `8*tile + cell`."""
    units = {math.gcd(int(c), divisor) for c in value.moving_terms.values()} if value.denominator == 1 else set()
    for unit in sorted(units - {1, divisor}, reverse=True):
        whole = whole_part(value, unit)
        if facts.implies(small := value - whole * unit) and facts.implies(unit - 1 - small):
            return whole, unit, small
    return None


@lru_cache(maxsize=1 << 16)
def _implies(facts: Facts, goal: Poly) -> bool:
    return not _has_easy_solution((-goal - 1, *facts.known)) and _Search().proves(facts, goal, frozenset())


@lru_cache(maxsize=1 << 12)
def _contradictory(known: tuple[Poly, ...]) -> bool:
    return not _has_easy_solution(known) and _Search().proves(Facts(known), ZERO - 1, frozenset())


def _has_easy_solution(inequalities: tuple[Poly, ...]) -> bool:
    """Looks for a counterexample. Most goals are false, and an example shows that sooner than a failed proof."""
    symbols = symbols_among(*inequalities)
    for guess in _GUESSES:
        values = dict.fromkeys(symbols, guess)
        with suppress(ArithmeticError, ValueError, KeyError):
            if all(value.evaluate(values) >= 0 for value in inequalities):
                return True
    return False


def _atoms_in(values: Iterable[Poly]) -> list[Atom]:
    """Inner ones first. Those that lie very deep are left out, and so count as unknowns."""
    found: dict[Atom, None] = {}

    def visit(value: Poly, depth: int) -> None:
        for factor in () if value.is_plain or depth == _DEEPEST_ATOM else value.factors():
            if isinstance(factor, Atom) and factor not in found:
                for arg in factor.args:
                    visit(arg, depth + 1)
                found[factor] = None

    for value in values:
        visit(value, 0)
    return list(found)


def definition(atom: Atom, facts: Facts) -> list[Poly]:
    """Inequalities that hold of an atom, which may then be treated as a symbol."""
    this = var(atom)
    if atom.kind in ("min", "max"):
        return [this - arg if atom.kind == "max" else arg - this for arg in atom.args]
    left, right = (*atom.args, ZERO)[:2]
    inner = Facts(tuple(fact for fact in facts.known if atom not in fact.atoms()))
    if atom.kind == "pow":
        return [this - 1] if inner.implies(left - 1) else [this] if inner.implies(left) else []
    if atom.kind == "ceil_log":
        return [this - 1] if inner.implies(left - 2) else [this]
    if atom.kind == "element" or not inner.implies(right - 1):
        return []
    remainder = this if atom.kind == "mod" else left - this * right
    known = [remainder, right - 1 - remainder]
    if atom.kind == "mod" and right.is_constant:
        multiple = left // right * right
        return [*known, left - multiple - this, this + multiple - left]
    if not right.is_constant and len(atom.inner) <= 4 * _DEEPEST_ATOM and inner.implies(left):
        known += [this, left - this]
    return known


class _Search:
    """Linear reasoning, helped by case splits over `Min` and `Max` and by substituting bounds into products."""

    def __init__(self) -> None:
        self.steps = _SEARCH_STEPS

    def proves(self, facts: Facts, goal: Poly, replaced: frozenset[str]) -> bool:
        goal = goal * goal.denominator
        if goal.is_constant and goal.offset >= 0:
            return True
        if any(fact.offset <= goal.offset and fact.non_constant_part == goal.non_constant_part for fact in facts.known):
            return True
        self.steps -= 1
        if self.steps < 0:
            return False
        if len(parts := branches(goal, "min")) > 1:
            return all(self.proves(facts, part, replaced) for part in parts)
        atoms = _atoms_in([goal, *facts.known])
        defined = [inequality for atom in atoms for inequality in definition(atom, facts)]
        if linear.infeasible([*facts.known, *defined, -goal - 1]):
            return True
        if choice := next((atom for atom in atoms if atom.kind in ("min", "max")), None):
            return all(self._proves_case(facts, goal, choice, arg, replaced) for arg in choice.args)
        if any(not divisor.is_constant for atom in atoms for divisor in atom.args[1:]):
            undivided = facts.without_division(goal)
            if undivided is not None and self.proves(facts, undivided, replaced):
                return True
        if (name := (goal + 1).single_factor) and any(fact.degree > 1 and name in fact.symbols for fact in facts.known):
            # M is positive if 0 <= i < N*M, because it is not negative and cannot be zero.
            at_zero = Facts().given(*(fact.subs({name: ZERO}) for fact in facts.known))
            return self.proves(facts, goal + 1, replaced) and self.proves(at_zero, ZERO - 1, replaced)
        return goal.degree > 1 and self._proves_product(facts, [*facts.known, *defined], goal, replaced)

    def _proves_case(self, facts: Facts, goal: Poly, atom: Atom, arg: Poly, replaced: frozenset[str]) -> bool:
        sign = 1 if atom.kind == "max" else -1
        case = Facts().given(*(fact.replace(atom, arg) for fact in facts.known))
        case = case.given(*((arg - other) * sign for other in atom.args))
        return self.proves(case, goal.replace(atom, arg), replaced)

    def _proves_product(self, facts: Facts, known: list[Poly], goal: Poly, replaced: frozenset[str]) -> bool:
        """`a*v + b >= a*L + b` where `a >= 0` and `v >= L`, and likewise from above."""
        in_products = {factor for monomial in goal.terms if len(monomial) > 1 for factor in monomial} - replaced
        for fact in reversed(known):
            for factor in sorted(in_products):
                sign = fact.terms.get((factor,), 0)
                if sign not in (1, -1) or self.steps < 0:
                    continue
                bound = var(factor) - fact * sign
                if factor in bound.factors():
                    continue
                rest, *higher = goal.powers_of(factor)
                slope = sum((c * Poly({(factor,) * n: 1}) for n, c in enumerate(higher)), ZERO)
                if not self.proves(facts, slope * sign, replaced):
                    continue
                if self.proves(facts, slope * bound + rest, replaced | {factor} if len(higher) == 1 else replaced):
                    return True
        return False
