"""Questions about two strided boxes. An answer holds for all values of the symbols, or it is UNKNOWN."""

from enum import Enum

from dataflow.compiler.algebra import integer_sets, regions
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.integer_sets import Image
from dataflow.compiler.algebra.overlap import never_equal
from dataflow.compiler.algebra.poly import ZERO, Poly, maximum, minimum, var
from dataflow.compiler.algebra.regions import Box, Pattern
from dataflow.compiler.algebra.span import Span


class Answer(Enum):
    """What is known about a symbolic question. Only PROVED is truthy."""

    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"

    def __bool__(self) -> bool:
        return self is Answer.PROVED


def _occupied(*boxes: Box) -> Facts:
    """That none of the boxes is empty."""
    spans = [span for box in boxes for span in box]
    return _steps(*boxes).given(*(size - 1 for span in spans for size in (span.steps, span.tile)))


def _steps(*boxes: Box) -> Facts:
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


def covers(whole: Box, part: Box) -> Answer:
    """REFUTED means that `part`, whenever it has any element, has one outside `whole`."""
    facts = _occupied(part).given(*_steps(whole).known)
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


def intersects(left: Box, right: Box) -> Answer:
    """PROVED means that they share an element whenever neither is empty."""
    facts = _occupied(left, right)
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


def union(left: Box, right: Box) -> Box:
    ends = [(*_ends(a), *_ends(b)) for a, b in zip(left, right, strict=True)]
    limits = tuple(Span(minimum(*four), maximum(*four)) for four in ends)
    return regions.hull([Pattern.of_box(left), Pattern.of_box(right)], limits, Facts())


def union_is_exact(left: Box, right: Box) -> Answer:
    """PROVED and REFUTED both hold whenever neither is empty."""
    whole, facts = union(left, right), _occupied(left, right)
    if regions.fills([Pattern.of_box(left), Pattern.of_box(right)], whole, Facts()):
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
