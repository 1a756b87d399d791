"""Co-iteration: one loop over the stored entries of several operands, as their union or their intersection."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from codegen.expr import FALSE, TRUE, negated
from dataflow.compiler.algebra import ZERO, Poly, maximum, minimum
from dataflow.compiler.ir.affine import equal, less
from dataflow.sparse.notation.iterators import Leaping, LevelIterator, Stepping
from dataflow.sparse.notation.patterns import Pattern, fold, holds, intersects
from dataflow.sparse.notation.ranges import Range
from dataflow.sparse.notation.state import Descend, State
from dataflow.sparse.notation.writer import Writer


@dataclass(frozen=True)
class CoIteration:
    """The loop over the index `name`. It advances a level iterator for each access in `iterators`."""

    writer: Writer
    pattern: Pattern
    name: str
    span: Range
    iterators: Mapping[str, LevelIterator]
    state: State
    descend: Descend

    def scan(self, unrolled: int) -> None:
        """Plain iteration over one operand's entries, each of which gives one value of the index."""
        ((key, iterator),) = self.iterators.items()
        track = iterator.track_over(self.span)

        def visit(step: Poly) -> None:
            distance = track.key(step) - iterator.rest.low
            with self.writer.when(equal(distance % iterator.stride, 0)):
                value = self.writer.pin(self.name, distance // iterator.stride)
                entry = iterator.place.within(iterator.bounds(value), track.between(step, step + 1))
                self.descend(self.state.inside(self.name, value, {key: entry}))

        self.writer.unrolled_loop("entry", track.first, track.stop, unrolled, visit)

    def merge(self) -> None:
        skips = intersects(self.pattern, self.iterators.keys())
        if not skips and all(iterator.can_step for iterator in self.iterators.values()):
            self.step()
        else:
            self.leap()

    def step(self) -> None:
        """Union merge: each iteration goes to the least value at which any iterator has an entry."""
        writer, state, stop = self.writer, self.state, self.span.high + 1
        windows = {key: Stepping(iterator, self.span) for key, iterator in self.iterators.items()}
        without_them = holds(self.pattern, state.stored | dict.fromkeys(windows, FALSE))
        counter = writer.cell(self.name, self.span.low)
        with writer.repeat(stop - self.span.low) as stop_if:
            value, nearest = counter.get(), minimum(*(window.upcoming() for window in windows.values()))
            if not all(iterator.is_point for iterator in self.iterators.values()):
                nearest = maximum(value, nearest)
            value = writer.choose(self.name, without_them, value, writer.pin("nearest", nearest))
            stop_if(negated(less(value, stop)))
            counter.set(value + 1)
            inner = state.inside(self.name, value, {key: window.moved_to(value) for key, window in windows.items()})
            nothing = dict.fromkeys(state.places, FALSE)
            each_suffices = all(holds(self.pattern, nothing | {key: TRUE}) == TRUE for key in windows)
            self.descend(inner.knowing(self.pattern) if each_suffices else inner)

    def leap(self) -> None:
        """Galloping merge: each iterator tells its next entry, and the loop skips to where the pattern may hold."""
        writer, stop = self.writer, self.span.high + 1
        windows = {key: Leaping(iterator) for key, iterator in self.iterators.items()}
        counter = writer.cell(self.name, self.span.low)
        with writer.repeat(stop - self.span.low) as stop_if:
            stop_if(negated(less(value := counter.get(), stop)))
            upcoming = {
                key: windows[key].upcoming(value, stop)
                if key in windows
                else writer.choose("next", stored, value, stop)
                for key, stored in self.state.stored.items()
            }
            goal = fold(
                self.pattern, upcoming.__getitem__, lambda *at: maximum(value, *at), lambda *at: minimum(stop, *at)
            )
            counter.set(maximum(goal := writer.pin("goal", goal), value + 1))
            with writer.when(equal(goal, value)):
                moved = {key: window.moved_to(value) for key, window in windows.items()}
                self.descend(self.state.inside(self.name, value, moved).knowing(self.pattern))

    def most_turns(self) -> Poly:
        """An upper bound on the iterations of an innermost loop, from the lengths of its fibres."""
        turns = maximum(0, self.span.high - self.span.low + 1)
        lengths = {key: self.writer.choose("length", stored, turns, 0) for key, stored in self.state.stored.items()}
        for key, iterator in self.iterators.items():
            track = iterator.track_over(self.span)
            lengths[key] = track.stop - track.first

        def union(*counts: Poly) -> Poly:  # one at a time, since the sum of all may not fit in 64 bits
            return reduce(lambda a, b: self.writer.pin("length", b + minimum(turns - b, a)), counts, ZERO)

        return fold(self.pattern, lengths.__getitem__, lambda *at: minimum(turns, *at), union)
