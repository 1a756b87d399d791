"""Two or more subsets together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from dataflow.compiler.algebra import Span
from dataflow.compiler.algebra.assumptions import Assumptions, joined
from dataflow.compiler.algebra.regions import Box, Pattern, footprint
from dataflow.subsets.base import BoxSet, known_about
from dataflow.subsets.ranges import Range
from dataflow.symbolic import Symbolic, readable, with_assumptions


class SubsetUnion(BoxSet):
    """The elements of several ranges. It covers what one of them covers."""

    def __init__(self, subset: BoxSet | Iterable[BoxSet | None] | None) -> None:
        self.subset_list: list[Range] = []
        for part in [subset] if subset is None or isinstance(subset, BoxSet) else subset:
            self.union(part)

    @property
    def boxes(self) -> list[Box]:
        return [part.spans for part in self.subset_list]

    @property
    def assumptions(self) -> Assumptions:
        return joined(*(part.assumptions for part in self.subset_list))

    def union(self, other: BoxSet | None) -> None:
        """Add to this one."""
        if isinstance(other, SubsetUnion):
            self.subset_list += other.subset_list
        elif isinstance(other, Range):
            self.subset_list.append(other)
        elif other is not None:
            raise TypeError(f"a SubsetUnion holds subsets, not {other!r}. Make one with Range.from_string.")

    def dims(self) -> int:
        return self.subset_list[0].dims() if self.subset_list else 0

    def num_elements(self) -> Any:
        """How many distinct elements it has, wherever none of its ranges is empty."""
        if not self.subset_list:
            return 0
        around = reduce(Range.union, self.subset_list)
        count = footprint(tuple(map(Pattern.of_box, self.boxes)), around.spans, known_about(self))
        if count is None:
            raise ValueError(f"no closed form was found for the size of {self}. Replace its symbols by numbers.")
        return with_assumptions(readable(count), self.assumptions)

    def replace(self, repl_dict: Mapping[Any, Symbolic]) -> None:
        for part in self.subset_list:
            part.replace(repl_dict)

    def __str__(self) -> str:
        return " ".join(map(str, self.subset_list))

    def __repr__(self) -> str:
        return f"SubsetUnion({self.subset_list})"


def intersects(subset_a: BoxSet | None, subset_b: BoxSet | None) -> bool | None:
    """True or False if that is proved, otherwise None. None stands for nothing."""
    left, right = SubsetUnion(subset_a).subset_list, SubsetUnion(subset_b).subset_list
    answers = {a.intersects(b) for a in left for b in right}
    return True if True in answers else None if None in answers else False


def list_union(subset_a: BoxSet | None, subset_b: BoxSet | None) -> BoxSet | None:
    """The elements of both, and no others. None stands for nothing."""
    return subset_b if subset_a is None else subset_a if subset_b is None else SubsetUnion([subset_a, subset_b])


def union(subset_a: BoxSet | None, subset_b: BoxSet | None) -> Any:
    """The least range that can be found to hold both, or a `SubsetUnion` if either is one. None stands for nothing."""
    if isinstance(subset_a, Range) and isinstance(subset_b, Range):
        return subset_a.union(subset_b)
    return list_union(subset_a, subset_b)


def bounding_box_union(subset_a: Range, subset_b: Range) -> Range:
    """Like `union`, with steps of 1."""
    left, right = (part.with_spans(span.extent for span in part.spans) for part in (subset_a, subset_b))
    both = left.union(right)
    return both.with_spans(Span(span.first, span.last) for span in both.spans)
