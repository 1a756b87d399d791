"""What a set of accesses to one container amounts to: a subset, a volume, a footprint."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from dataflow.compiler.algebra import ZERO, Facts, Poly, as_poly, maximum, minimum, multiplied, regions, total, var
from dataflow.compiler.algebra.counting import sum_bound, sum_exactly, summed, tidied, with_ceilings
from dataflow.compiler.algebra.nest import Axis, normalise
from dataflow.compiler.algebra.regions import Box, Pattern
from dataflow.compiler.ir.nodes import in_user_names, user_name

_MOST_ENUMERATED = 2_000_000


@dataclass(frozen=True)
class Count:
    """`weight` for each iteration of `axes`; no weight if there is no bound."""

    axes: tuple[Axis, ...]
    weight: Poly | None
    dynamic: bool = False

    @property
    def free_symbols(self) -> frozenset[str]:
        return Pattern(self.axes, (self.weight or ZERO,)).free_symbols

    @property
    def is_dynamic(self) -> bool:
        unknowns = {name for name, span in self.axes if span is None}
        return self.dynamic or any(span and not unknowns.isdisjoint(span.steps.symbols) for _, span in self.axes)

    def at(self, values: Mapping[str, Poly]) -> int | None:
        if self.weight is None:
            return 0 if sum_exactly(Pattern(self.axes, ()).subs(values).axes, as_poly(1)) == 0 else None
        known = Pattern(self.axes, (maximum(0, self.weight),)).subs(values)
        if (exact := sum_exactly(known.axes, known.index[0])) is not None:
            return exact
        return (sum_bound(normalise(known.axes, known.index, Facts())) or ZERO).value or None


@lru_cache(maxsize=1 << 12)
def _closed_form(count: Count, facts: Facts) -> tuple[Poly | None, bool, tuple[Poly, ...]]:
    nest = normalise(count.axes, [count.weight or ZERO], facts)
    if nest.empty:
        return ZERO, False, ()
    if count.weight is None:
        return None, True, ()
    if (exact := summed(nest)) is None:
        return sum_bound(nest), True, nest.conditions
    return with_ceilings(exact, nest.facts), count.dynamic, nest.conditions


def closed_form(counts: Sequence[Count], facts: Facts) -> tuple[Poly, bool]:
    """The sum of the counts in the user's names, and whether it is only an upper bound. If there is none, 0."""
    forms = [_closed_form(count, facts) for count in counts]
    if any(value is None for value, _, _ in forms):
        return ZERO, True
    value = total(value for value, _, _ in forms if value is not None)
    if not value.is_plain:
        known = facts.given(*(condition for *_, conditions in forms for condition in conditions))
        value = tidied(known.simplify(value), known)
    return in_user_names(value), any(dynamic for _, dynamic, _ in forms)


def count_at(counts: Sequence[Count], sizes: Mapping[str, Any]) -> int | None:
    values = numbers_for(frozenset().union(*(count.free_symbols for count in counts)), sizes)
    results = [count.at(values) for count in counts]
    return None if None in results else sum(filter(None, results))


def numbers_for(symbols: frozenset[str], sizes: Mapping[str, Any]) -> dict[str, Poly]:
    if missing := sorted({user_name(name) for name in symbols} - sizes.keys()):
        raise TypeError(f"give a value for {', '.join(missing)}, as in {missing[0]}=100")
    for name in map(user_name, symbols):
        if not isinstance(sizes[name], numbers.Integral):
            raise TypeError(f"{name} must be an integer, not {sizes[name]!r}")
    return {name: as_poly(int(sizes[user_name(name)])) for name in symbols}


@dataclass(frozen=True)
class Movement:
    """The accesses to one container along one edge, or inside one map. Its answers are in the user's names."""

    patterns: tuple[Pattern, ...]
    counts: tuple[Count, ...]
    limits: Box
    """What the accesses are known to stay inside."""
    facts: Facts

    def __deepcopy__(self, memo: object) -> Movement:
        return self

    @property
    def free_symbols(self) -> frozenset[str]:
        return frozenset().union(*(p.free_symbols for p in self.patterns), *(c.free_symbols for c in self.counts))

    def _box(self) -> Box:
        return regions.hull(self.patterns, self.limits, self.facts)

    def subset(self) -> Box:
        return tuple(span.map(in_user_names) for span in self._box())

    def volume(self) -> tuple[Poly, bool]:
        return closed_form(self.counts, self.facts)

    def exact(self) -> bool:
        return regions.fills(self.patterns, self._box(), self.facts)

    @property
    def is_definite(self) -> bool:
        """Whether symbols alone decide which elements are touched. If not, a footprint is an upper bound."""
        return all(pattern.certain and pattern.is_known for pattern in self.patterns)

    def _touched(self) -> Poly | None:
        """How many elements may be touched."""
        box = self._box()
        count = regions.footprint(self.patterns, box, self.facts)
        if count is None and not all(pattern.is_known for pattern in self.patterns):
            count = multiplied(span.size for span in box)
        return None if count is None else in_user_names(count)

    def footprint(self) -> Poly | None:
        count = self._touched()
        if count is None or self.is_definite or (volume := self.volume()[0]) == 0:
            return count
        sizes = Facts().given(*(var(name) - 1 for name in sorted(count.symbols | volume.symbols)))
        return count if sizes.implies(volume - count) else minimum(count, volume)

    def volume_at(self, sizes: Mapping[str, Any]) -> int | None:
        return count_at(self.counts, sizes)

    def footprint_at(self, sizes: Mapping[str, Any]) -> int | None:
        count = self._touched_at(sizes)
        if count is None or self.is_definite:
            return count
        given = all(user_name(name) in sizes for part in self.counts for name in part.free_symbols)
        volume = self.volume_at(sizes) if given else None
        return count if volume is None else min(count, volume)

    def _touched_at(self, sizes: Mapping[str, Any]) -> int | None:
        needed = frozenset().union(*(pattern.free_symbols for pattern in self.patterns))
        optional = frozenset(n for span in self.limits for n in span.symbols if user_name(n) in sizes)
        values = numbers_for(needed | optional, sizes)
        limits = tuple(span.map(lambda end: end.subs(values)) for span in self.limits)
        known = replace(self, patterns=tuple(p.subs(values) for p in self.patterns), limits=limits, facts=Facts())
        if (count := known._touched()) is not None:
            return max(0, count.subs(numbers_for(count.symbols, sizes)).evaluate({}))
        touched = list(islice(chain.from_iterable(map(regions.elements, known.patterns)), _MOST_ENUMERATED))
        return len(set(touched)) if len(touched) < _MOST_ENUMERATED else None
