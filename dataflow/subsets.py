"""Parts of arrays: one strided range for each dimension."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dataflow.compiler.algebra import Span, as_poly, boxes, multiplied, upright
from dataflow.compiler.algebra.boxes import Answer
from dataflow.compiler.algebra.parse import parse_spans
from dataflow.symbolic import Symbolic, readable, to_index, to_sympy

__all__ = ["Answer", "Indices", "Range", "Subset", "intersects", "union"]

Triple = tuple[Any, Any, Any]


def _span(dimension: Any) -> Span:
    if isinstance(dimension, Span):
        return dimension
    if isinstance(dimension, str):
        spans = parse_spans(dimension)
        if len(spans) != 1:
            raise ValueError(f"{dimension!r} has {len(spans)} dimensions where one is expected")
        return spans[0]
    if isinstance(dimension, Range) and len(dimension) == 1:
        return dimension.spans[0]
    if not isinstance(dimension, tuple | list):
        return Span.point(to_index(dimension))
    if len(dimension) not in (2, 3, 4):
        raise ValueError(f"{dimension!r} is not a range. Write (first, last, step), with `last` included.")
    span = Span(*map(to_index, dimension))
    if span.step == 0:
        raise ValueError(f"{dimension!r} has a step of zero")
    return span


class _Triples(list[Triple]):
    """The list that `Range.ranges` gives: assigning to an item changes the range."""

    def __init__(self, owner: Range) -> None:
        super().__init__(owner)
        self._owner = owner

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        self._owner[key] = value


class Range:
    """A box of inclusive `(first, last, step)` triples. A fourth item takes that many elements at each step."""

    def __init__(self, ranges: Iterable[Any]) -> None:
        self.spans = parse_spans(ranges) if isinstance(ranges, str) else _spans_of(ranges)

    @staticmethod
    def from_string(string: str) -> Range:
        """From Python's slices, which leave the stop out: `"0:N, i"`."""
        return Range(string)

    @staticmethod
    def from_array(array: Any) -> Range:
        """All of a container."""
        return Range(array.box)

    @staticmethod
    def from_indices(indices: Iterable[Any]) -> Range:
        return Range(indices)

    @property
    def ranges(self) -> list[Triple]:
        return _Triples(self)

    @ranges.setter
    def ranges(self, ranges: Iterable[Any]) -> None:
        self.spans = _spans_of(ranges)

    @property
    def tile_sizes(self) -> list[Any]:
        return [to_sympy(span.tile) for span in self.spans]

    @property
    def free_symbols(self) -> set[str]:
        return set().union(*(span.symbols for span in self.spans))

    def ndrange(self) -> list[Triple]:
        return list(self)

    def dims(self) -> int:
        return len(self.spans)

    def size(self) -> list[Any]:
        """The length of each dimension. A symbolic length holds wherever the dimension is not empty."""
        return [to_sympy(span.size) for span in self.spans]

    def num_elements(self) -> Any:
        return readable(multiplied(span.size for span in self.spans))

    def strides(self) -> list[Any]:
        return [to_sympy(span.step) for span in self.spans]

    def min_element(self) -> list[Any]:
        return [to_sympy(span.first if span.direction > 0 else span.final) for span in self.spans]

    def max_element(self) -> list[Any]:
        return [to_sympy((span.final if span.direction > 0 else span.first) + span.tile - 1) for span in self.spans]

    def offset(self, other: Range | Sequence[Symbolic], negative: bool = False) -> None:
        """Shift this range by some amounts, or by where another range starts."""
        amounts = [span.first for span in self._like(other, "shift").spans]
        self.spans = tuple(span.shifted(-by if negative else by) for span, by in zip(self.spans, amounts, strict=True))

    def offset_new(self, other: Range | Sequence[Symbolic], negative: bool = False) -> Range:
        shifted = Range(self.spans)
        shifted.offset(other, negative)
        return shifted

    def replace(self, repl_dict: Mapping[Any, Symbolic]) -> None:
        """Substitute for symbols, given as such or by name."""
        values = {str(key): to_index(value) for key, value in repl_dict.items()}
        self.spans = tuple(span.map(lambda end: end.subs(values)) for span in self.spans)

    def covers(self, other: Range) -> bool:
        """Whether it is proved that every element of `other` is in this range, for all values of the symbols."""
        return self.check_covers(other) is Answer.PROVED

    def intersects(self, other: Range) -> bool | None:
        """True or False if that is proved, otherwise None."""
        return {Answer.PROVED: True, Answer.REFUTED: False}.get(self.check_intersects(other))

    def union(self, other: Range) -> Range:
        """The least range that can be found to hold both."""
        return Range(boxes.union(self.spans, self._like(other, "unite").spans))

    def check_covers(self, other: Range) -> Answer:
        """Is every element of `other` in this range?"""
        return boxes.covers(self.spans, self._like(other, "compare").spans)

    def check_intersects(self, other: Range) -> Answer:
        """Do the two share an element?"""
        return boxes.intersects(self.spans, self._like(other, "compare").spans)

    def check_union(self, other: Range) -> Answer:
        """Does `union` hold nothing but the elements of the two?"""
        return boxes.union_is_exact(self.spans, self._like(other, "unite").spans)

    def _like(self, other: Any, verb: str) -> Range:
        other = Range(other)
        if len(other) != len(self):
            raise ValueError(
                f"cannot {verb} the {len(self)}-d subset [{self}] with the {len(other)}-d subset [{other}]"
            )
        return other

    def _canonical(self) -> tuple[Span, ...]:
        one = as_poly(1)
        return tuple(Span(s.first, s.final, one if s.steps == 1 else s.step, s.tile).map(upright) for s in self.spans)

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[Triple]:
        return ((to_sympy(span.first), to_sympy(span.last), to_sympy(span.step)) for span in self.spans)

    def __getitem__(self, key: Any) -> Any:
        return self.ndrange()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        spans = list(self.spans)
        spans[key] = _spans_of(value) if isinstance(key, slice) else _span(value)
        self.spans = tuple(spans)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Range) and self._canonical() == other._canonical()

    def __hash__(self) -> int:
        return hash(self._canonical())

    def __str__(self) -> str:
        return ", ".join(map(str, self.spans))

    def __repr__(self) -> str:
        return f"Range({str(self)!r})"


def _spans_of(ranges: Iterable[Any]) -> tuple[Span, ...]:
    return ranges.spans if isinstance(ranges, Range) else tuple(map(_span, ranges))


class Indices(Range):
    """A single element: `Indices([i, j])`."""


Subset = Range


def intersects(subset_a: Range, subset_b: Range) -> bool | None:
    """True or False if that is proved, otherwise None."""
    return subset_a.intersects(subset_b)


def union(subset_a: Range | None, subset_b: Range | None) -> Range | None:
    """The least range that can be found to hold both. None stands for nothing."""
    return subset_b if subset_a is None else subset_a if subset_b is None else subset_a.union(subset_b)


def wide_axes(box: Iterable[Span]) -> list[int]:
    """The axes whose size is not 1."""
    return [axis for axis, span in enumerate(box) if span.size != 1]
