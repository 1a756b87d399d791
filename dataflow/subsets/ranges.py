"""A box with one strided range for each dimension, and the box of one element."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, boxes, multiplied, total, upright
from dataflow.compiler.algebra.assumptions import Assumptions, joined
from dataflow.compiler.algebra.boxes import Answer
from dataflow.compiler.algebra.counting import with_ceilings
from dataflow.compiler.algebra.parse import parse_spans
from dataflow.compiler.algebra.regions import Box
from dataflow.subsets.base import BoxSet, known_about, require_one_rank
from dataflow.subsets.dimensions import as_span, wide_axes, within
from dataflow.subsets.lists import DimensionList, TileList
from dataflow.symbolic import Symbolic, assumptions_in, readable, to_index, to_sympy, with_assumptions

Triple = tuple[Any, Any, Any]
_ORIGIN = Span.point(ZERO)
_JSON_KEYS = ("start", "end", "step", "tile")


class Range(BoxSet):
    """A box of inclusive `(first, last, step)` triples. A fourth item takes that many elements at each step."""

    def __init__(self, ranges: Iterable[Any]) -> None:
        self._assumptions: Assumptions = {}
        self.spans: Box = self._spans_of(ranges)

    def _spans_of(self, ranges: Iterable[Any]) -> Box:
        """Also takes note of what their symbols assume."""
        if isinstance(ranges, str):
            return parse_spans(ranges)
        if isinstance(ranges, Range):
            self.assume(ranges.assumptions)
            return ranges.spans
        if not isinstance(ranges, Iterable):
            raise TypeError(f"expected one range, as in Range.from_string('0:N, i'), not {ranges!r}")
        dimensions = list(ranges)
        self.assume(assumptions_in([one for one in dimensions if not isinstance(one, Span | str)]))
        return tuple(map(as_span, dimensions))

    @classmethod
    def from_string(cls, string: str) -> Range:
        """From Python's slices, which leave the stop out: `"0:N, i"`."""
        return cls(string)

    @staticmethod
    def from_array(array: Any) -> Range:
        """All of a container."""
        return Range(array.box).assume(assumptions_in(array.shape))

    @staticmethod
    def from_indices(indices: Iterable[Any]) -> Range:
        return Range(indices)

    def with_spans(self, spans: Iterable[Span]) -> Range:
        """Another range over the same symbols."""
        return Range(spans).assume(self.assumptions)

    def assume(self, assumptions: Assumptions) -> Range:
        if assumptions:
            self._assumptions = joined(self._assumptions, assumptions)
        return self

    # What it is

    @property
    def assumptions(self) -> Assumptions:
        return self._assumptions

    @property
    def boxes(self) -> list[Box]:
        return [self.spans]

    @property
    def ranges(self) -> list[Triple]:
        return DimensionList(self, self.ndrange())

    @ranges.setter
    def ranges(self, ranges: Iterable[Any]) -> None:
        self.spans = self._spans_of(ranges)

    @property
    def tile_sizes(self) -> list[Any]:
        return TileList(self, self._shown(span.tile for span in self.spans))

    @tile_sizes.setter
    def tile_sizes(self, sizes: Sequence[Symbolic]) -> None:
        self.spans = tuple(span._replace(tile=to_index(size)) for span, size in zip(self.spans, sizes, strict=True))

    def _shown(self, values: Iterable[Poly], form: Callable[[Poly], Any] = to_sympy) -> list[Any]:
        return [with_assumptions(form(value), self.assumptions) for value in values]

    def get_free_symbols_by_indices(self, indices: Iterable[int]) -> set[str]:
        return {name for axis in indices for name in self.spans[axis].symbols}

    def ndrange(self) -> list[Triple]:
        return [tuple(self._shown(span[:3])) for span in self.spans]

    def dims(self) -> int:
        return len(self.spans)

    def data_dims(self) -> int:
        """How many indices name one of its elements: one for each dimension that moves, and one for each tile."""
        return sum((span.steps != 1) + (span.tile != 1) for span in self.spans)

    @property
    def sizes(self) -> list[Poly]:
        return [s.size if s.step.is_constant else with_ceilings(s.size, boxes.step_facts((s,))) for s in self.spans]

    def size(self, for_codegen: bool = False) -> list[Any]:
        """The length of each dimension. A symbolic length holds wherever the dimension is not empty."""
        return self._shown(self.sizes, readable)

    def num_elements(self) -> Any:
        return self._shown([multiplied(self.sizes)], readable)[0]

    def bounding_box_size(self) -> list[Any]:
        """The length of each dimension, with what its step leaves out."""
        return self._shown((span.extent.size for span in self.spans), readable)

    def strides(self) -> list[Any]:
        return self._shown(span.step for span in self.spans)

    def absolute_strides(self, global_shape: Sequence[Symbolic]) -> list[Any]:
        """How far a step goes in an array with these strides: along each dimension, and then within each tile."""
        pairs = list(zip(self.spans, map(to_index, global_shape), strict=True))
        return self._shown([*(s.step * by for s, by in pairs), *(by for s, by in pairs if s.tile != 1)])

    def min_element(self) -> list[Any]:
        return self._shown(span.first if span.direction > 0 else span.final for span in self.spans)

    def max_element(self) -> list[Any]:
        return self._shown((span.final if span.direction > 0 else span.first) + span.tile - 1 for span in self.spans)

    # Nothing here is approximated.
    size_exact, num_elements_exact = size, num_elements
    min_element_approx, max_element_approx = min_element, max_element

    def coord_at(self, i: Sequence[Symbolic]) -> tuple[Any, ...]:
        """The coordinates of an element, from its step in each dimension and then its place in each tile."""
        tiles = sum(span.tile != 1 for span in self.spans)
        if len(i) != len(self) + tiles:
            raise ValueError(f"an element of [{self}] has {len(self) + tiles} indices, not {len(i)}")
        steps = (span.first + to_index(at) * span.step for span, at in zip(self.spans, i, strict=False))
        return tuple(self._shown([*steps, *map(to_index, i[len(self) :])]))

    def at(self, i: Sequence[Symbolic], strides: Sequence[Symbolic]) -> Any:
        """Where that element lies in an array with these strides."""
        in_tiles = [by for span, by in zip(self.spans, strides, strict=True) if span.tile != 1]
        pairs = zip(self.coord_at(i), [*strides, *in_tiles], strict=True)
        return self._shown([total(to_index(at) * to_index(by) for at, by in pairs)])[0]

    # Changing it

    def offset(
        self, other: Any, negative: bool = False, indices: Iterable[int] | None = None, offset_end: bool = True
    ) -> None:
        """Shift it, or the dimensions in `indices`, by an amount, one for each, or by where another range starts."""
        if other is None:
            return
        amounts = self._like(other if isinstance(other, Iterable) else [other] * len(self), "shift")
        spans = list(self.assume(amounts.assumptions).spans)
        for axis in range(len(spans)) if indices is None else set(indices):
            moved = spans[axis].shifted(amounts.spans[axis].first * (-1 if negative else 1))
            spans[axis] = moved if offset_end else moved._replace(last=spans[axis].last)
        self.spans = tuple(spans)

    def offset_new(
        self, other: Any, negative: bool = False, indices: Iterable[int] | None = None, offset_end: bool = True
    ) -> Range:
        """A shifted copy. With `indices`, of only those dimensions."""
        shifted = copy.copy(self)
        shifted.offset(other, negative, None, offset_end)
        if indices is not None:
            shifted.reorder(sorted(set(indices)))
        return shifted

    def replace(self, repl_dict: Mapping[Any, Symbolic]) -> None:
        """Substitute for symbols, given as such or by name, all at once."""
        used = self.free_symbols
        given = {str(key): value for key, value in repl_dict.items() if str(key) in used}
        values = {name: to_index(value) for name, value in given.items()}
        self.spans = tuple(span.map(lambda end: end.subs(values)) for span in self.spans)
        kept = {name: kinds for name, kinds in self.assumptions.items() if name not in values}
        self._assumptions = joined(kept, assumptions_in(list(given.values())))

    def reorder(self, order: Iterable[int]) -> None:
        self.spans = tuple(self.spans[axis] for axis in order)

    def pop(self, dimensions: Iterable[int]) -> None:
        """Remove some dimensions. If none is left, it becomes `[0]`."""
        dropped = {range(len(self))[axis] for axis in dimensions}
        self.spans = tuple(span for axis, span in enumerate(self.spans) if axis not in dropped) or (_ORIGIN,)

    def squeeze(self, ignore_indices: Iterable[int] | None = None, offset: bool = True) -> list[int]:
        """Remove the dimensions of size 1, and with `offset` start the others at 0. Returns those that remain.

        The dimensions in `ignore_indices` stay as they are.
        """
        ignored = set(ignore_indices or ())
        kept = sorted(ignored.intersection(range(len(self))).union(wide_axes(self.spans)))
        if offset:
            self.offset(self, negative=True, indices=set(kept) - ignored)
        self.pop(set(range(len(self))).difference(kept))
        return kept

    def unsqueeze(self, axes: Iterable[int]) -> list[int]:
        """Add a dimension `0:1` at each of the axes. Returns where they ended up."""
        spans, added = list(self.spans), list[int]()
        for axis in sorted(axes):
            spans.insert(axis, _ORIGIN)
            added.append(max(axis, added[-1] + 1) if added else axis)
        self.spans = tuple(spans)
        return added

    def compose(self, other: Range) -> Range:
        """The elements that `other` names within this range, whose dimensions of size 1 it may leave out."""
        if not isinstance(other, Range):
            raise TypeError(f"a range is composed with a Range or with Indices, not with {other!r}")
        axes = list(range(len(self))) if len(other) == len(self) else wide_axes(self.spans)
        if len(axes) != len(other) and (axes or any(span != _ORIGIN for span in other.spans)):
            raise ValueError(
                f"cannot compose [{self}] with [{other}]. Give the second one {len(self)} dimensions, "
                f"or {len(axes)} for those that are longer than 1."
            )
        spans = list(self.spans)
        for axis, inner in zip(axes, other.spans, strict=False):
            spans[axis] = within(spans[axis], inner)
        return type(other)(spans).assume(joined(self.assumptions, other.assumptions))

    # With another

    def covers(self, other: Any) -> bool:
        return super().covers(other if isinstance(other, BoxSet) else Range(other))

    covers_precise = covers

    def intersects(self, other: Range) -> bool | None:
        """True or False if that is proved, otherwise None."""
        return {Answer.PROVED: True, Answer.REFUTED: False}.get(self.check_intersects(other))

    def intersection(self, other: Range) -> Range | None:
        """The elements of both; None if it is proved that there are none."""
        if self.intersects(other) is False:
            return None
        other = Range(other)
        spans = boxes.intersection(self.spans, other.spans, known_about(self, other))
        if spans is None:
            raise ValueError(f"no range can be found for what [{self}] and [{other}] share. Use intersects().")
        is_point = isinstance(self, Indices) and all(span.size == 1 for span in spans)
        return (Indices if is_point else Range)(spans).assume(joined(self.assumptions, other.assumptions))

    def union(self, other: Range) -> Range:
        """The least range that can be found to hold both."""
        return self.with_spans(self._ask(boxes.union, other, "unite")).assume(Range(other).assumptions)

    def check_covers(self, other: Range) -> Answer:
        """Is every element of `other` in this range?"""
        return Answer(self._ask(boxes.covers, other, "compare"))

    def check_intersects(self, other: Range) -> Answer:
        """Do the two share an element?"""
        return Answer(self._ask(boxes.intersects, other, "compare"))

    def check_union(self, other: Range) -> Answer:
        """Does `union` hold nothing but the elements of the two?"""
        return Answer(self._ask(boxes.union_is_exact, other, "unite"))

    def is_contiguous_subset(self, array: Any) -> bool:
        """Whether it is proved that its elements lie next to each other in the array's memory."""
        require_one_rank(self.spans, array.box, "compare")
        moves = [
            (s.step * s.direction * to_index(by), s.steps) for s, by in zip(self.spans, array.strides, strict=True)
        ]
        moves += [(to_index(by), span.tile) for span, by in zip(self.spans, array.strides, strict=True)]
        moves, run = [(distance, times) for distance, times in moves if times != 1], ONE
        while (move := next((move for move in moves if move[0] == run), None)) is not None:
            moves.remove(move)
            run *= move[1]
        return not moves

    def _ask(self, question: Callable[..., Any], other: Range, verb: str) -> Any:
        other = self._like(other, verb)
        return question(self.spans, other.spans, known_about(self, other))

    def _like(self, other: Any, verb: str) -> Range:
        other = Range(other)
        require_one_rank(self.spans, other.spans, verb)
        return other

    # As text

    @staticmethod
    def dim_to_string(d: Any, t: Symbolic = 1) -> str:
        return str(as_span(d) if t == 1 else as_span(d)._replace(tile=to_index(t)))

    @staticmethod
    def ndslice_to_string_list(slice: Sequence[Any], tile_sizes: Sequence[Symbolic] | None = None) -> list[str]:
        return list(map(Range.dim_to_string, slice, tile_sizes or [1] * len(slice)))

    @staticmethod
    def ndslice_to_string(slice: Sequence[Any], tile_sizes: Sequence[Symbolic] | None = None) -> str:
        return ", ".join(Range.ndslice_to_string_list(slice, tile_sizes))

    def string_list(self) -> list[str]:
        return list(map(str, self.spans))

    def pystr(self) -> str:
        return str(list(self))

    def to_json(self) -> dict[str, Any]:
        return {"type": "Range", "ranges": [dict(zip(_JSON_KEYS, map(str, s), strict=True)) for s in self.spans]}

    @staticmethod
    def from_json(obj: Mapping[str, Any], context: Any = None) -> Range:
        match obj:
            case {"type": "Indices", "indices": list(indices)}:
                return Indices(indices)
            case {"type": "Range", "ranges": list(ranges)}:
                ends = ([dimension[key] for key in _JSON_KEYS] for dimension in ranges)
                return Range([end["main"] if isinstance(end, dict) else end for end in four] for four in ends)
        raise TypeError(f"expected what to_json() of a Range or of Indices gives, not {obj!r}")

    def __str__(self) -> str:
        return ", ".join(self.string_list())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    # As a sequence of dimensions

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.ndrange())

    def __getitem__(self, key: Any) -> Any:
        return list(self)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        spans = list(self.spans)
        spans[key] = self._spans_of(value) if isinstance(key, slice) else self._spans_of([value])[0]
        self.spans = tuple(spans)

    def __add__(self, other: Range) -> Range:
        """The dimensions of this one, and then those of the other."""
        other = Range(other)
        return self.with_spans(self.spans + other.spans).assume(other.assumptions)

    def _canonical(self) -> Box:
        return tuple(Span(s.first, s.final, ONE if s.steps == 1 else s.step, s.tile).map(upright) for s in self.spans)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Range) and self._canonical() == other._canonical()

    def __hash__(self) -> int:
        return hash(self._canonical())


class Indices(Range):
    """A single element: `Indices([i, j])`."""

    def __init__(self, indices: Iterable[Any]) -> None:
        super().__init__(indices)
        if wide_axes(self.spans):
            raise TypeError(f"Indices name one element, but [{self}] is more. Use a Range.")

    @property
    def indices(self) -> list[Any]:
        return DimensionList(self, self._shown(span.first for span in self.spans))

    @indices.setter
    def indices(self, indices: Iterable[Any]) -> None:
        self.spans = self._spans_of(indices)

    def to_json(self) -> dict[str, Any]:
        return {"type": "Indices", "indices": self.string_list()}
