"""Questions about two strided boxes. An answer holds wherever the `given` facts do, or it is UNKNOWN."""

import math
from enum import Enum

from dataflow.compiler.algebra import integer_sets, regions
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.integer_sets import Image
from dataflow.compiler.algebra.overlap import never_equal
from dataflow.compiler.algebra.poly import ZERO, Poly, as_poly, maximum, minimum, var
from dataflow.compiler.algebra.regions import Box, Pattern
from dataflow.compiler.algebra.span import Span

_NOTHING = Facts()


class Answer(Enum):
    """What is known about a symbolic question. Only PROVED is truthy."""

    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"

    def __bool__(self) -> bool:
        return self is Answer.PROVED


def _occupied(given: Facts, *boxes: Box) -> Facts:
    """The facts, and that none of the boxes is empty."""
    spans = [span for box in boxes for span in box]
    return step_facts(*boxes).given(*given.known, *(size - 1 for span in spans for size in (span.steps, span.tile)))


def step_facts(*boxes: Box) -> Facts:
    """That each step goes the way it is written."""
    return Facts().given(*(span.step * span.direction - 1 for box in boxes for span in box))


def _member(span: Span, name: str, facts: Facts) -> tuple[Poly, Facts]:
    """Any element of the span, and what is known about it."""
    inside = facts.within(name, Span.of_size(span.steps)).within(name + "t", Span.of_size(span.tile))
    return span.first + var(name) * span.step + (var(name + "t") if span.tile != 1 else ZERO), inside


def _ends(span: Span) -> tuple[Poly, Poly]:
    low, high = (span.first, span.final)[:: span.direction]
    return low, high + span.tile - 1


def holds(span: Span, point: Poly, facts: Facts) -> bool:
    """Whether the point is proved to be one of the span's elements."""
    low, high = _ends(span)
    in_tile = span.tile - 1 - (point - low) % (span.step * span.direction)
    return facts.implies(point - low) and facts.implies(high - point) and facts.implies(in_tile)


def _lacks(span: Span, point: Poly, facts: Facts) -> bool:
    member, inside = _member(span, "@b", facts)
    return never_equal([point], [member], inside)


def any_point(box: Box, facts: Facts) -> tuple[tuple[Poly, ...], Facts]:
    """An index that stands for every element of a box without tiles, and what is known about it."""
    axes = {f"@{axis}": span for axis, span in enumerate(box)}
    return tuple(map(var, axes)), facts.within_all(axes.items())


def _image(box: Box, facts: Facts) -> Image:
    members = []
    for axis, span in enumerate(box):
        member, facts = _member(span, f"@{axis}", facts)
        members.append(member)
    return Image(tuple(f"@{axis}{part}" for axis in range(len(box)) for part in ("", "t")), facts.known, tuple(members))


def _samples(span: Span) -> list[tuple[Poly, Poly]]:
    """Some elements of a span, each with a condition for it to exist."""
    return [*((end, ZERO) for end in _ends(span)), (span.first + span.step, span.steps - 2)]


def _is_constant(*boxes: Box) -> bool:
    return not any(span.symbols for box in boxes for span in box)


def covers(whole: Box, part: Box, given: Facts = _NOTHING) -> Answer:
    """REFUTED means that `part`, whenever it has any element, has one outside `whole`."""
    facts = _occupied(given, part).given(*step_facts(whole).known)
    if whole == part or facts.impossible():
        return Answer.PROVED
    if all(a == b or holds(a, *_member(b, "@a", facts)) for a, b in zip(whole, part, strict=True)):
        return Answer.PROVED
    for outer, inner in zip(whole, part, strict=True):
        if any(facts.implies(exists) and _lacks(outer, point, facts) for point, exists in _samples(inner)):
            return Answer.REFUTED
    contained = integer_sets.is_subset(_image(part, facts), [_image(whole, Facts())])
    return _answer(contained, whole, part)


def _answer(proved: bool | None, *boxes: Box) -> Answer:
    return Answer.PROVED if proved else Answer.REFUTED if proved is False and _is_constant(*boxes) else Answer.UNKNOWN


def intersects(left: Box, right: Box, given: Facts = _NOTHING) -> Answer:
    """PROVED means that they share an element whenever neither is empty."""
    facts = _occupied(given, left, right)
    if facts.impossible():
        return Answer.REFUTED
    shared = True
    for a, b in zip(left, right, strict=True):
        member, inside = _member(a, "@a", facts)
        if _lacks(b, member, inside):
            return Answer.REFUTED
        candidates = [*_ends(a), *_ends(b), maximum(_ends(a)[0], _ends(b)[0])]
        if not any(holds(a, point, facts) and holds(b, point, facts) for point in candidates):
            other, both = _member(b, "@b", inside)
            meeting = both.given(member - other, other - member).about(["@a", "@b"])
            shared &= _is_constant((a, b)) and integer_sets.is_empty(meeting.known) is False
    return Answer.PROVED if shared else Answer.UNKNOWN


def intersection(left: Box, right: Box, given: Facts = _NOTHING) -> Box | None:
    """Exactly the elements of both; None if no box is found for them."""
    spans = [_common(a, b, given) for a, b in zip(left, right, strict=True)]
    return None if None in spans else tuple(filter(None, spans))


def _common(a: Span, b: Span, facts: Facts) -> Span | None:
    for whole, part in ((a, b), (b, a)):
        if covers((whole,), (part,), facts):
            return part
    if a.tile != 1 or b.tile != 1 or not a.step.value or not b.step.value:
        return None
    (a_low, a_high), (b_low, b_high) = _ends(a), _ends(b)
    a_step, b_step = abs(a.step.value), abs(b.step.value)
    low, high, step = maximum(a_low, b_low), minimum(a_high, b_high), math.lcm(a_step, b_step)
    if step == 1:
        return Span(low, high).map(facts.simplify)
    gap, divisor = (b_low - a_low) % b_step, math.gcd(a_step, b_step)
    if gap.value is None or gap.value % divisor:
        return None
    # The Chinese remainder theorem gives one element that both steps reach.
    shared = a_low + a_step * (gap.value // divisor) * pow(a_step // divisor, -1, b_step // divisor)
    return Span(low + (shared - low) % step, high, as_poly(step)).map(facts.simplify)


def union(left: Box, right: Box, given: Facts = _NOTHING) -> Box:
    ends = [(*_ends(a), *_ends(b)) for a, b in zip(left, right, strict=True)]
    limits = tuple(Span(minimum(*four), maximum(*four)) for four in ends)
    return regions.hull([Pattern.of_box(left), Pattern.of_box(right)], limits, given)


def union_is_exact(left: Box, right: Box, given: Facts = _NOTHING) -> Answer:
    """PROVED and REFUTED both hold whenever neither is empty."""
    whole, facts = union(left, right, given), _occupied(given, left, right)
    if regions.fills([Pattern.of_box(left), Pattern.of_box(right)], whole, given):
        return Answer.PROVED
    corners = [[_ends(span)[side] for span in whole] for side in (0, 1)]
    for axis in range(len(whole)):
        for corner, box in ((corner, box) for corner in corners for box in (left, right)):
            low, high = _ends(whole[axis])
            for place in (low, high, _ends(box[axis])[1] + whole[axis].step):
                point = [*corner[:axis], place, *corner[axis + 1 :]]
                outside = (any(_lacks(s, at, facts) for s, at in zip(b, point, strict=True)) for b in (left, right))
                if holds(whole[axis], place, facts) and all(outside):
                    return Answer.REFUTED
    return _answer(integer_sets.is_subset(_image(whole, facts), [_image(b, facts) for b in (left, right)]), left, right)
