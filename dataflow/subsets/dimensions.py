"""One dimension of a range: how users write it, and how it is narrowed."""

from collections.abc import Iterable
from typing import Any

from dataflow.compiler.algebra import Span
from dataflow.compiler.algebra.parse import parse_spans
from dataflow.subsets.base import BoxSet
from dataflow.symbolic import to_index


def as_span(dimension: Any) -> Span:
    if isinstance(dimension, Span):
        return dimension
    if isinstance(dimension, str):
        spans = parse_spans(dimension)
        if len(spans) != 1:
            raise ValueError(f"{dimension!r} has {len(spans)} dimensions where one is expected")
        return spans[0]
    if isinstance(dimension, BoxSet) and list(map(len, dimension.boxes)) == [1]:
        return dimension.boxes[0][0]
    if not isinstance(dimension, tuple | list):
        return Span.point(to_index(dimension))
    if len(dimension) not in (2, 3, 4):
        raise ValueError(f"{dimension!r} is not a range. Write (first, last, step), with `last` included.")
    # An end may be a pair of its exact value and an approximation.
    span = Span(*(to_index(end[0] if isinstance(end, tuple) else end) for end in dimension))
    if span.step == 0:
        raise ValueError(f"{dimension!r} has a step of zero")
    return span


def wide_axes(box: Iterable[Span]) -> list[int]:
    """The axes whose size is not 1."""
    return [axis for axis, span in enumerate(box) if span.size != 1]


def within(outer: Span, inner: Span) -> Span:
    """The elements of `outer` at the positions `inner`."""
    if inner.first == inner.last and inner.tile == 1:
        return Span.point(outer.at(inner.first))
    if outer.tile != 1 or (inner.tile != 1 and outer.step != 1):
        raise ValueError(f"the elements {inner} of {outer} do not make one range")
    return Span(outer.at(inner.first), outer.at(inner.last), outer.step * inner.step, inner.tile)
