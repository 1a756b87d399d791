"""The elements that a loop nest touches: the least strided box around them, whether they fill it, and how many."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from dataflow.compiler.algebra import integer_sets, poly
from dataflow.compiler.algebra.counting import summed, tidied
from dataflow.compiler.algebra.extremes import Extreme, greatest, wrapped_range
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.integer_sets import Image
from dataflow.compiler.algebra.nest import Axis, Nest, normalise
from dataflow.compiler.algebra.overlap import never_equal
from dataflow.compiler.algebra.poly import ONE, ZERO, Poly, maximum, minimum, multiplied, upright, var
from dataflow.compiler.algebra.span import Span

Box = tuple[Span, ...]
_CASES_FOR_A_PIECE = 24
_MOST_DIVISIONS = 12
"""Beyond this, a footprint's closed form would take seconds to find and be too long to read."""


@dataclass(frozen=True)
class Pattern:
    """The elements `index` over all iterations of `axes` in which no guard is negative."""

    axes: tuple[Axis, ...]
    index: tuple[Poly, ...]
    guards: tuple[Poly, ...] = ()
    certain: bool = True
    """False if some of the iterations may not happen, or may not touch their element."""

    @staticmethod
    @lru_cache(maxsize=1 << 12)
    def of_box(box: Box) -> Pattern:
        names = [f"@{axis}" for axis in range(len(box))]
        axes = tuple((name, Span.of_size(span.size)) for name, span in zip(names, box, strict=True))
        return Pattern(axes, tuple(span.at(var(name)) for name, span in zip(names, box, strict=True)))

    @property
    def _mentioned(self) -> frozenset[str]:
        spans = (span for _, span in self.axes if span is not None)
        return poly.symbols_among(*self.index, *self.guards, *spans)

    @property
    def free_symbols(self) -> frozenset[str]:
        return self._mentioned - {name for name, _ in self.axes}

    @property
    def is_known(self) -> bool:
        """Whether symbols alone decide which elements are meant."""
        return self._mentioned.isdisjoint(name for name, span in self.axes if span is None)

    def subs(self, values: Mapping[str, Poly]) -> Pattern:
        free = {name: value for name, value in values.items() if name not in dict(self.axes)}
        axes = tuple((name, span and span.map(lambda end: end.subs(free))) for name, span in self.axes)
        index, guards = (tuple(value.subs(free) for value in part) for part in (self.index, self.guards))
        return Pattern(axes, index, guards, self.certain)


@lru_cache(maxsize=1 << 12)
def nest_of(pattern: Pattern, facts: Facts) -> Nest:
    return normalise(pattern.axes, pattern.index, facts, pattern.guards)


def _occupied(patterns: Sequence[Pattern], facts: Facts) -> list[tuple[Pattern, Nest]]:
    nests = ((pattern, nest_of(pattern, facts)) for pattern in dict.fromkeys(patterns))
    return [(pattern, nest) for pattern, nest in nests if not nest.empty]


def _image(nest: Nest, point: Sequence[Poly]) -> Image:
    ends = [margin for loop in nest.loops for margin in loop.margins]
    return Image(tuple(loop.name for loop in nest.loops), (*nest.facts.known, *ends), tuple(point))


def _greatest(value: Poly, nest: Nest) -> Extreme:
    extreme = greatest(value, nest)
    if extreme.attained or not nest.is_known:
        return extreme
    exact = integer_sets.greatest_point(_image(nest, [value]))
    return extreme if exact is None else Extreme(nest.facts.simplify(exact), True, None)


def _step(value: Poly, nest: Nest) -> tuple[Poly, Poly]:
    """`(step, base)` such that every value is `base` plus a multiple of `step`; a step of 0 if nothing moves."""
    weights = value.grouped_by(nest.unknowns | {loop.name for loop in nest.loops})
    base = weights.pop((), ZERO)
    return (_common_divisor(list(weights.values()), nest.facts), base) if value.denominator == 1 else (ONE, ZERO)


def _common_divisor(values: list[Poly], facts: Facts) -> Poly:
    values = [value for value in values if value != 0]
    for candidate in (value for value in values if not value.is_constant):
        if all(poly.exact_quotient(value, candidate) is not None for value in values):
            return facts.simplify(poly.absolute(candidate))
    if any(value.denominator > 1 for value in values):
        return ONE
    return poly.as_poly(math.gcd(*(int(c) for value in values for c in value.terms.values())))


@lru_cache(maxsize=1 << 12)
def _span(pattern: Pattern, axis: int, limit: Span, facts: Facts) -> Span:
    """One dimension of one pattern's box. The step is 0 for a single point."""
    nest = nest_of(pattern, facts)
    value, known = nest.values[axis], nest.facts
    below, above = _greatest(-value, nest), _greatest(value, nest)
    step, base = _step(value, nest)
    if step != 0 and not known.implies(step - 1):
        step = maximum(1, step)
    first = limit.first if below.value is None else upright(-below.value)
    last = limit.last if above.value is None else above.value
    sure = pattern.certain and step != 0
    if step != 0 and not (sure and below.attained):
        first = known.simplify(maximum(first, limit.first))
        first = first if step == 1 else base + poly.ceildiv(first - base, step) * step
    if step != 0 and not (sure and above.attained):
        last = known.simplify(minimum(last, limit.last))
    return Span(first, last, step)


def _outermost(bounds: list[tuple[Poly, tuple[Poly, ...]]], facts: Facts) -> Poly:
    """The maximum of bounds, each of which only matters under its conditions."""
    kept: dict[Poly, tuple[Poly, ...]] = {}
    for bound, conditions in bounds:
        for other, others in list(kept.items()):
            if facts.given(*conditions).implies(other - bound):
                kept[other] = tuple(c for c in others if facts.given(*conditions).implies(c))
                break
            if facts.given(*others).implies(bound - other):
                conditions = tuple(c for c in conditions if facts.given(*others).implies(c))
                del kept[other]
        else:
            kept[bound] = conditions
    return maximum(*kept)


def hull(patterns: Sequence[Pattern], limits: Box, facts: Facts) -> Box:
    """A box that holds every element of the patterns, for all sizes. Guesses are cut back to `limits`."""
    return _hull(tuple(patterns), limits, facts)


@lru_cache(maxsize=1 << 12)
def _hull(patterns: tuple[Pattern, ...], limits: Box, facts: Facts) -> Box:
    occupied = _occupied(patterns, facts)
    if not occupied:
        return tuple(Span.of_size(0) for _ in limits)
    box = []
    for axis, limit in enumerate(limits):
        spans = [(_span(pattern, axis, limit, facts), nest.conditions) for pattern, nest in occupied]
        first = upright(-_outermost([(-span.first, conditions) for span, conditions in spans], facts))
        last = _outermost([(span.last, conditions) for span, conditions in spans], facts)
        steps = [span.step for span, _ in spans]
        step = steps[0]
        if len(spans) > 1:
            step = _common_divisor([*steps, *(span.first - spans[0][0].first for span, _ in spans)], facts)
            step = step if step.is_constant or step in steps else ONE
        box.append(Span(first, last, ONE if step == 0 or first == last else step))
    return tuple(box)


def _fills_by_itself(nest: Nest, box: Box) -> bool:
    """The common case, also with symbolic steps: each dimension is swept by one loop of its own."""
    names, used = {loop.name for loop in nest.loops}, set[str]()
    for value, span in zip(nest.values, box, strict=True):
        moving = [loop for loop in nest.loops if loop.name in value.symbols]
        if not moving:
            if not nest.facts.equal(span.first, span.last):
                return False
            continue
        name, low, high = loop = moving[0]
        if len(moving) > 1 or name in used or not names.isdisjoint(loop.symbols):
            return False
        used.add(name)
        line, ends = value.linear_in(name), wrapped_range(value, loop, nest.facts)
        if line is not None and nest.facts.equal(span.step, maximum(1, poly.absolute(line[0]))):
            ends = value.subs({name: low}), value.subs({name: high})
        if ends is None:
            return False
        if not (nest.facts.implies(span.first - minimum(*ends)) and nest.facts.implies(maximum(*ends) - span.last)):
            return False
    return nest.tight


def fills(patterns: Sequence[Pattern], box: Box, facts: Facts) -> bool:
    """Whether it is proved that every element of the box is touched, at any sizes at which the patterns touch one."""
    occupied = _occupied(patterns, facts)
    sure = [nest for pattern, nest in occupied if pattern.certain and nest.is_known and not pattern.guards]
    whole = [nest for nest in sure if _fills_by_itself(nest, box)]
    for known in dict.fromkeys(nest.facts for _, nest in occupied):
        if any(all(map(known.implies, nest.conditions)) for nest in whole):
            continue
        if not sure or _is_unwieldy(box):
            return False
        points = nest_of(Pattern.of_box(box), known)
        if not integer_sets.is_subset(_image(points, points.values), [_image(nest, nest.values) for nest in sure]):
            return False
    return True


def _is_unwieldy(box: Box) -> bool:
    """Each `Min` and `Max` doubles the cases that a question about the box falls into."""
    return len({atom for span in box for end in span for atom in end.atoms()}) > _MOST_DIVISIONS


def _count_if_injective(nest: Nest) -> Poly | None:
    """The iterations of the loops that matter, if no two of them touch one element."""
    needed = poly.symbols_among(*nest.values)
    for loop in reversed(nest.loops):
        if loop.name in needed:
            needed |= loop.symbols
    loops = [loop for loop in nest.loops if loop.name in needed]
    facts = nest.facts_inside[-1]
    for depth, loop in enumerate(loops):
        second = {inner.name: var(inner.name + "@2nd") for inner in loops[depth:]}
        ends = [margin.subs(second) for one in loops for margin in one.margins]
        both = facts.given(*ends, second[loop.name] - var(loop.name) - 1)
        if not never_equal(nest.values, [value.subs(second) for value in nest.values], both):
            return None
    return summed(normalise([(name, Span(low, high)) for name, low, high in loops], [ONE], nest.facts))


@lru_cache(maxsize=1 << 10)
def footprint(patterns: tuple[Pattern, ...], box: Box, facts: Facts) -> Poly | None:
    """How many distinct elements the patterns name, wherever the ranges are not empty; None without a closed form."""
    nests = [nest for _, nest in _occupied(patterns, facts)]
    if not nests:
        return ZERO
    everywhere = facts.given(*(condition for nest in nests for condition in nest.conditions))
    if not all(nest.is_known for nest in nests):
        return None
    if fills([Pattern(p.axes, p.index, p.guards) for p in patterns], box, everywhere):
        return everywhere.simplify(multiplied(upright(span.size) for span in box))
    if len(nests) == 1 and nests[0].tight and (count := _count_if_injective(nests[0])) is not None:
        return count
    if _is_unwieldy(box):
        return None
    names = [f"@{axis}" for axis in range(len(box))]
    pieces = integer_sets.disjoint_pieces([_image(nest, nest.values) for nest in nests], names)
    divisions = sum(atom.kind == "floordiv" for piece in pieces or () for c in piece for atom in c.atoms())
    if pieces is None or divisions > _MOST_DIVISIONS:
        return None
    axes = [(name, Span(span.first, span.last)) for name, span in zip(names, box, strict=True)]
    counts = []
    for constraints in pieces:
        plain = [c for c in constraints if all(atom.symbols.isdisjoint(names) for atom in c.atoms())]
        weight = multiplied(poly.indicator(c) for c in constraints if c not in plain)
        nest = normalise(axes, [weight], everywhere, plain)
        if not nest.tight or (count := summed(nest, _CASES_FOR_A_PIECE)) is None:
            return None
        counts.append(count * multiplied(everywhere.simplify(poly.indicator(c)) for c in nest.conditions))
    return tidied(poly.total(counts), everywhere)


def iterations(axes: Sequence[Axis], values: dict[str, int]) -> Iterator[dict[str, int]]:
    """Each iteration of a nest whose free symbols are in `values`, which is updated in place and yielded."""
    if not axes:
        yield values
        return
    (name, span), *inner = axes
    assert span is not None
    first, last, step = (end.evaluate(values) for end in span[:3])
    for values[name] in range(first, last + (1 if step > 0 else -1), step):
        yield from iterations(inner, values)


def elements(pattern: Pattern) -> Iterator[tuple[int, ...]]:
    """Each access of a pattern that has no free or unknown symbol, in order."""
    for at in iterations(pattern.axes, {}):
        if all(guard.evaluate(at) >= 0 for guard in pattern.guards):
            yield tuple(value.evaluate(at) for value in pattern.index)
