"""Loop nests in a normal form that bounds and sums can be read from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple

from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.poly import ZERO, Poly, branches, ceildiv, maximum, minimum, symbols_among, var
from dataflow.compiler.algebra.span import Span

Axis = tuple[str, Span | None]
"""A loop's symbol and its range; no range for a symbol whose value only the data can tell."""


class Bound(NamedTuple):
    """A loop with step 1 from `low` up to and including `high`."""

    name: str
    low: Poly
    high: Poly

    def subs(self, values: dict[str, Poly]) -> Bound:
        return Bound(self.name, self.low.subs(values), self.high.subs(values))

    @property
    def symbols(self) -> frozenset[str]:
        return self.low.symbols | self.high.symbols

    @property
    def margins(self) -> tuple[Poly, Poly]:
        """The counter's distances from both ends, which are not negative inside the loop."""
        return var(self.name) - self.low, self.high - var(self.name)


@dataclass(frozen=True)
class Nest:
    """Unit-step loops, outermost first, and some expressions evaluated in each iteration."""

    loops: tuple[Bound, ...]
    values: tuple[Poly, ...]
    unknowns: frozenset[str]
    """Symbols that may take any value in any iteration."""
    facts: Facts
    """What was given, and what must hold outside the nest if it has any iteration."""
    conditions: tuple[Poly, ...]
    """The second part of `facts`."""
    tight: bool
    """Whether, given `facts`, every loop runs at least once for each iteration of those around it."""
    originals: dict[str, Poly]
    """The symbols of the given axes, in terms of these loops."""

    @cached_property
    def empty(self) -> bool:
        """Whether it is proved to have no iteration."""
        if any(condition.is_constant and condition.offset < 0 for condition in self.conditions):
            return True
        return bool(self.conditions) and self.facts.about(symbols_among(*self.conditions)).impossible()

    @property
    def is_known(self) -> bool:
        """Whether its loops and values mention none of the unknowns."""
        return self.unknowns.isdisjoint(symbols_among(*self.values, *self.loops))

    @cached_property
    def facts_inside(self) -> list[Facts]:
        """For each depth, what holds inside that many loops."""
        return list(accumulate(self.loops, lambda facts, loop: inside(facts, [loop]), initial=self.facts))


def inside(facts: Facts, loops: Iterable[Bound]) -> Facts:
    for loop in loops:
        facts = facts.given(*loop.margins)
    return facts


def normalise(axes: Sequence[Axis], values: Sequence[Poly], facts: Facts, guards: Sequence[Poly] = ()) -> Nest:
    """The nest of `axes`, restricted to where no guard is negative. Symbolic steps go the way they are written."""
    unknowns = frozenset(name for name, span in axes if span is None)
    originals: dict[str, Poly] = {}
    loops: list[Bound] = []
    assumed: list[Poly] = []
    for name, given in axes:
        if given is None:
            continue
        span = given.map(lambda value: value.subs(originals))
        assumed.append(span.step * span.direction - 1)
        if span.first == span.last:
            originals[name] = span.first
        elif span.step.value in (1, -1):
            loops.append(Bound(name, *(span.first, span.last)[:: span.direction]))
        else:
            originals[name] = span.first + span.step * var(name)
            loops.append(Bound(name, ZERO, span.steps - 1))
    originals = {name: originals.get(name, var(name)) for name, span in axes if span is not None}
    carried = [value.subs(originals) for value in (*values, *guards)]
    inner_names = unknowns | {loop.name for loop in loops}
    facts = facts.given(*(fact for fact in assumed if fact.symbols.isdisjoint(inner_names)))
    assumed = []
    while merged := _merge_tiles(loops, carried, inner_names, facts):
        loops, carried, inverse, widths = merged
        originals = {name: value.subs(inverse) for name, value in originals.items()}
        assumed += widths
        facts = facts.given(*widths)
    loops, conditions, tight = _tighten(loops, carried[len(values) :], unknowns, facts)
    facts = facts.given(*conditions)
    known = facts
    for depth, (name, low, high) in enumerate(loops):
        if not all(value.is_plain for value in (*carried, *(end for loop in loops[depth:] for end in loop[1:]))):
            loops[depth] = Bound(name, known.simplify(low), known.simplify(high))
            known = inside(known, [loops[depth]])
    simplified = tuple(known.simplify(value) for value in carried[: len(values)])
    return Nest(tuple(loops), simplified, unknowns, facts, (*assumed, *conditions), tight, originals)


def _merge_tiles(
    loops: list[Bound], values: list[Poly], inner_names: frozenset[str], facts: Facts
) -> tuple[list[Bound], list[Poly], dict[str, Poly], list[Poly]] | None:
    """Join a loop over tiles with the loop inside a tile, where only their joint position is ever used.

    This undoes tiling, and also turns `i*M + j` into one loop.
    """
    groups = [value.symbols for value in (*values, *(end for loop in loops for end in loop[1:]))]
    for depth, point in enumerate(loops):
        partners = point.symbols.union(*(group for group in groups if point.name in group))
        partners -= symbols_among(*loops[:depth])
        for tile in (tile for tile in loops[:depth] if tile.name in partners):
            uses = [*values, *(end for loop in loops if loop is not tile and loop is not point for end in loop[1:])]
            widths = branches(point.high - point.low + 1, "min")
            for width in (width for width in widths if width.symbols.isdisjoint(inner_names)):
                start = var(tile.name) * width
                if not _moves_together(values[:1], start - point.low, tile.name, point.name):
                    continue
                shift = {point.name: var(point.name) - start + point.low}
                ends = [start + other - 1 for other in widths if other != width]
                if any(tile.name in value.symbols for value in chain(ends, (use.subs(shift) for use in uses))):
                    continue
                high = facts.given(width - 1).simplify(minimum((tile.high + 1) * width - 1, *ends))
                joined = Bound(point.name, tile.low * width, high)
                which = {tile.name: var(point.name) // width}
                inverse = {**which, point.name: shift[point.name].subs(which)}
                merged = [joined if loop == point else loop.subs(shift) for loop in loops if loop != tile]
                return merged, [value.subs(shift) for value in values], inverse, [width - 1]
    return None


def _moves_together(values: list[Poly], start: Poly, tile: str, point: str) -> bool:
    """A quick look at the linear terms, which rules out nearly all pairs of loops."""
    if start.degree > 1:
        return True
    linear = (value.terms for value in values if value.is_plain and value.degree == 1)
    return all(terms.get((tile,), 0) == terms.get((point,), 0) * start.terms.get((tile,), 0) for terms in linear)


def _tighten(
    loops: list[Bound], guards: list[Poly], unknowns: frozenset[str], facts: Facts
) -> tuple[list[Bound], list[Poly], bool]:
    """Shorten each loop to the iterations in which the guards can hold and the loops inside it can run."""
    loops, tight = list(loops), True
    pending = [part for guard in guards for part in facts.conjuncts(guard)]
    for depth in reversed(range(len(loops))):
        name, low, high = loops[depth]
        mine = [constraint for constraint in pending if name in constraint.symbols]
        pending = [constraint for constraint in pending if name not in constraint.symbols]
        known = inside(facts.given(*pending), loops[: depth + 1]) if mine else facts
        for constraint in mine:
            if known.implies(constraint):
                continue
            slope, rest = constraint.linear_in(name) or (ZERO, ZERO)
            is_solvable = unknowns.isdisjoint(constraint.symbols)
            if is_solvable and facts.implies(slope - 1):
                low = maximum(low, ceildiv(-rest, slope))
            elif is_solvable and facts.implies(-slope - 1):
                high = minimum(high, rest // -slope)
            else:
                tight = False
        loops[depth] = Bound(name, low, high)
        pending += facts.conjuncts(high - low)
    conditions = [constraint for constraint in pending if unknowns.isdisjoint(constraint.symbols)]
    return loops, conditions, tight and len(conditions) == len(pending)
