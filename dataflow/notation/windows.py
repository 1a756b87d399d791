"""Windows that move along a sparse level while one index counts up. Neither end ever goes back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from codegen.expr import INT64, Expr
from dataflow.algebra.poly import ZERO, Poly, ceildiv, maximum, minimum
from dataflow.notation.fibres import Direct, Fibre, Place, Track, Window
from dataflow.notation.ranges import Range, Ranges, reach
from dataflow.notation.syntax import coefficient
from dataflow.notation.writer import Slot, equal, less


class Mover:
    """At the value `v` of the index, the window holds the keys from `stride*v + rest.low` to `stride*v + rest.high`."""

    def __init__(self, place: Place, level: int, name: str, ranges: Ranges) -> None:
        self.place, self.level, self.name, self.ranges, self.writer = place, level, name, ranges, place.writer
        step = coefficient(place.indices[level], name)
        self.sign, self.stride = (1 if step > 0 else -1), abs(step)
        self.rest = reach(place.indices[level] * self.sign, {**ranges, name: Range(ZERO, ZERO)})

    @property
    def is_open(self) -> bool:
        """Whether the levels above are settled, so that it moves along a single fibre."""
        return self.level == self.place.level

    @property
    def width(self) -> int:
        """Of the window; 0 unless that is a constant."""
        return (self.rest.high - self.rest.low + 1).value or 0

    @property
    def is_point(self) -> bool:
        return self.width == 1

    @property
    def can_step(self) -> bool:
        return self.is_open and self.is_unique and self.stride == 1

    @property
    def is_unique(self) -> bool:
        return self.place.tensor.format.is_unique(self.level)

    def keys(self, value: Poly) -> Range:
        return Range(*(value * self.stride + end for end in self.rest))

    def bounds(self, value: Poly) -> Range:
        """The keys as coordinates."""
        return self.reachable(Range(value, value))

    def reachable(self, span: Range) -> Range:
        """The coordinates that some window of the loop holds."""
        return reach(self.place.indices[self.level], {**self.ranges, self.name: span})

    def first_reaching(self, key: Poly) -> Poly:
        """The least value of the index whose window goes as far as this key."""
        return ceildiv(key - self.rest.high, ZERO + self.stride)


class Stepping(Mover):
    """Where no entry is ever skipped, each end moves by one entry at most, and that takes no branch."""

    def start(self, span: Range) -> None:
        self.track = self.place.track(self.level, self.place.narrowed(self.reachable(span)), self.sign)
        self.beyond = self.writer.pin("beyond", self.keys(span.high).high + 1)
        self.low = self.writer.cell("low", self.track.first)
        if not self.is_point:
            self.high = self.writer.cell("high", self.track.seek(self.track.first, self.keys(span.low).high))

    def upcoming(self) -> Poly:
        """The first value whose window holds the next entry; beyond the loop's end if there is none."""
        self.begin = self.low.get()
        self.key = self.track.key_or(self.begin, self.beyond)
        return self.first_reaching(self.key)

    def moved_to(self, value: Poly) -> Place:
        keys = self.keys(value)
        leaves: Expr = equal(self.key, keys.low)
        self.low.set(end := self.begin + self.writer.count(leaves))
        if not self.is_point:
            end = self.high.get()
            self.high.set(end := end + self.writer.count(equal(self.track.key_or(end, self.beyond), keys.high)))
        place = self.place.within(self.bounds(value), self.track.between(self.begin, end))
        return replace(place, stored=leaves if self.is_point else less(self.key, keys.high + 1))


class Sliding(Mover):
    """A short window over a last level, kept in registers. The loops inside then have a fixed length, and no branch."""

    def start(self) -> None:
        dtype = self.place.tensor.type.dtype
        # C compilers choose between floats without a branch only if the condition compares floats too.
        arrays = ("window", dtype), ("held", dtype if dtype.kind == "f" else INT64)
        self.values, self.flags = (self.writer.array(*array, ZERO + self.width) for array in arrays)

    def moved_to(self, value: Poly, newest: Expr, is_stored: Expr) -> Place:
        """One on from where it was. If it was further back, at most its oldest slot held anything."""
        writer, slots = self.writer, [ZERO + slot for slot in range(self.width)][:: self.sign]
        for array, new in ((self.values, newest), (self.flags, is_stored)):
            for slot, content in zip(slots, [*(writer.read(array, slot) for slot in slots[1:]), new], strict=True):
                writer.store(array, [slot], content)
        return replace(self.place, direct=Direct(-self.bounds(value).low, self.values, self.flags))


class Leaping(Mover):
    """The general case: each end gallops on from where it was. Under an open parent, each fibre has its own ends."""

    def start(self) -> None:
        writer, parents = self.writer, self.place.tensor.count(self.level - 1)
        if self.is_open:
            self.fibre = self.place.fibre()
            self.tables = [writer.cell(end, 0).element.container for end in ("low", "high")]
        else:
            self.tables = [writer.array(end, INT64, parents, zeroed=False) for end in ("lows", "highs")]
        with self._tracks() as (track, low, high):
            low.set(track.first)
            high.set(track.first)

    def upcoming(self, value: Poly, stop: Poly) -> Poly:
        """The first value from this one on whose window may hold an entry, or at least `stop`."""
        beyond = self.writer.pin("beyond", self.keys(stop).high)
        nearest = self.writer.cell("nearest", beyond)
        with self._tracks() as (track, low, _):
            low.set(begin := track.seek(low.get(), self.keys(value).low))
            nearest.set(minimum(nearest.get(), track.key_or(begin, beyond)))
        self.next = self.writer.pin("next", maximum(value, self.first_reaching(nearest.get())))
        return self.next

    def moved_to(self, value: Poly) -> Place:
        top = self.keys(value).high + 1
        with self._tracks() as (track, low, high):
            begin = low.get()
            if self.is_point and self.is_unique:
                high.set(begin + self.writer.count(less(track.key_or(begin, top), top)))
            else:
                high.set(track.seek(self.writer.pin("start", maximum(begin, high.get())), top))
        if self.is_open:
            place = self.place.within(self.bounds(value), self._window(ZERO))
        else:
            windows = {**self.place.windows, self.level: Window(self.bounds(value), self._window)}
            place = replace(self.place, windows=windows)
        return replace(place, stored=equal(self.next, value))

    def _ends(self, parent: Poly) -> list[Slot]:
        return [self.writer.slot(table, *([] if self.is_open else [parent])) for table in self.tables]

    def _window(self, parent: Poly) -> Fibre:
        low, high = (end.get() for end in self._ends(parent))
        return self.place.track(self.level, Fibre(low, high), self.sign).between(low, high)

    @contextmanager
    def _tracks(self) -> Iterator[tuple[Track, Slot, Slot]]:
        if self.is_open:
            low, high = self._ends(ZERO)
            yield self.place.track(self.level, self.fibre, self.sign), low, high
            return
        with self.place.fibres(self.level, self.ranges) as (parent, fibre):
            low, high = self._ends(parent)
            yield self.place.track(self.level, fibre, self.sign), low, high
