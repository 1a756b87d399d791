"""Level iterators. With an index such as `p + r`, each value of `p` sees a window of coordinates, not just one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from codegen.expr import INT64
from dataflow.compiler.algebra import ZERO, Poly, ceildiv, maximum, minimum
from dataflow.compiler.ir.affine import equal, less
from dataflow.sparse.notation.fibres import Fibre, Place, Track, Window
from dataflow.sparse.notation.ranges import Range, Ranges, reach
from dataflow.sparse.notation.syntax import coefficient
from dataflow.sparse.notation.writer import Slot


class LevelIterator:
    """Moves a window along one level, never backwards, while the index `name` counts up.

    At the value `v`, the window holds the keys from `stride*v + rest.low` to `stride*v + rest.high`.
    """

    def __init__(self, place: Place, level: int, name: str, ranges: Ranges) -> None:
        self.place, self.level, self.name, self.ranges, self.writer = place, level, name, ranges, place.writer
        step = coefficient(place.indices[level], name)
        self.sign, self.stride = (1 if step > 0 else -1), abs(step)
        self.rest = reach(place.indices[level] * self.sign, {**ranges, name: Range(ZERO, ZERO)})

    @property
    def is_open(self) -> bool:
        """Whether the levels above are resolved, so that it moves along a single fibre."""
        return self.level == self.place.level

    @property
    def width(self) -> int:
        """The number of keys in the window, or 0 unless that is a constant."""
        return self.rest.length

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

    def track_over(self, span: Range) -> Track:
        """The entries of an open level that some window of the loop holds."""
        return self.place.track(self.level, self.place.narrowed(self.reachable(span)), self.sign)

    def first_reaching(self, key: Poly) -> Poly:
        """The least value of the index whose window goes as far as this key."""
        return ceildiv(key - self.rest.high, ZERO + self.stride)


class Stepping:
    """An iterator's state in a union merge. Each end moves by at most one entry per iteration, without a branch."""

    def __init__(self, iterator: LevelIterator, span: Range) -> None:
        self.iterator, self.writer, self.track = iterator, iterator.writer, iterator.track_over(span)
        self.beyond = self.writer.pin("beyond", iterator.keys(span.high).high + 1)
        self.low = self.writer.cell("low", self.track.first)
        if not iterator.is_point:
            self.high = self.writer.cell("high", self.track.seek(self.track.first, iterator.keys(span.low).high))

    def upcoming(self) -> Poly:
        """The first value whose window holds the next entry; beyond the loop's end if there is none."""
        self.begin = self.low.get()
        self.key = self.track.key_or(self.begin, self.beyond)
        return self.iterator.first_reaching(self.key)

    def moved_to(self, value: Poly) -> Place:
        iterator, keys = self.iterator, self.iterator.keys(value)
        leaves = equal(self.key, keys.low)
        self.low.set(end := self.begin + self.writer.count(leaves))
        if not iterator.is_point:
            end = self.high.get()
            self.high.set(end := end + self.writer.count(equal(self.track.key_or(end, self.beyond), keys.high)))
        place = iterator.place.within(iterator.bounds(value), self.track.between(self.begin, end))
        return replace(place, stored=leaves if iterator.is_point else less(self.key, keys.high + 1))


class Leaping:
    """An iterator's state in a galloping merge. Below an unresolved level, each fibre has its own pair of ends."""

    def __init__(self, iterator: LevelIterator) -> None:
        self.iterator, self.writer, self.place = iterator, iterator.writer, iterator.place
        if iterator.is_open:
            self.fibre = self.place.fibre()
            self.tables = [self.writer.cell(end, 0).element.container for end in ("low", "high")]
        else:
            parents = self.place.tensor.count(iterator.level - 1)
            self.tables = [self.writer.array(end, INT64, parents, zeroed=False) for end in ("lows", "highs")]
        with self._tracks() as (track, (low, high)):
            low.set(track.first)
            high.set(track.first)

    def upcoming(self, value: Poly, stop: Poly) -> Poly:
        """The first value from this one on whose window may hold an entry, or at least `stop`."""
        beyond = self.writer.pin("beyond", self.iterator.keys(stop).high)
        nearest = self.writer.cell("nearest", beyond)
        with self._tracks() as (track, (low, _)):
            low.set(begin := track.seek(low.get(), self.iterator.keys(value).low))
            nearest.set(minimum(nearest.get(), track.key_or(begin, beyond)))
        self.next = self.writer.pin("next", maximum(value, self.iterator.first_reaching(nearest.get())))
        return self.next

    def moved_to(self, value: Poly) -> Place:
        iterator, top = self.iterator, self.iterator.keys(value).high + 1
        with self._tracks() as (track, (low, high)):
            begin = low.get()
            if iterator.is_point and iterator.is_unique:
                high.set(begin + self.writer.count(less(track.key_or(begin, top), top)))
            else:
                high.set(track.seek(self.writer.pin("start", maximum(begin, high.get())), top))
        if iterator.is_open:
            place = self.place.within(iterator.bounds(value), self._window(ZERO))
        else:
            windows = {**self.place.windows, iterator.level: Window(iterator.bounds(value), self._window)}
            place = replace(self.place, windows=windows)
        return replace(place, stored=equal(self.next, value))

    def ends(self, parent: Poly) -> list[Slot]:
        return [self.writer.slot(table, *([] if self.iterator.is_open else [parent])) for table in self.tables]

    def _track(self, fibre: Fibre) -> Track:
        return self.place.track(self.iterator.level, fibre, self.iterator.sign)

    def _window(self, parent: Poly) -> Fibre:
        low, high = (end.get() for end in self.ends(parent))
        return self._track(Fibre(low, high)).between(low, high)

    @contextmanager
    def _tracks(self) -> Iterator[tuple[Track, list[Slot]]]:
        if self.iterator.is_open:
            yield self._track(self.fibre), self.ends(ZERO)
            return
        with self.place.fibres(self.iterator.level, self.iterator.ranges) as (parent, fibre, _):
            yield self._track(fibre), self.ends(parent)
