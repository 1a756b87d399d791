"""The loops of an operation. Each is counted, scans the entries of one operand, or moves windows over several."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from codegen.expr import FALSE, TRUE, Expr, negated
from dataflow.algebra.poly import ZERO, Poly, ceildiv, maximum, minimum, var
from dataflow.frontend import typed
from dataflow.frontend.typed import Typed
from dataflow.notation import patterns
from dataflow.notation.fibres import Fibre, Place
from dataflow.notation.operands import Dense, Stored
from dataflow.notation.patterns import conjunction, holds, needs
from dataflow.notation.problem import Problem
from dataflow.notation.ranges import Range, Ranges, reach
from dataflow.notation.schedule import level_indices
from dataflow.notation.syntax import coefficient
from dataflow.notation.windows import Leaping, Mover, Stepping
from dataflow.notation.writer import Writer, equal, less

_UNROLLED = 8
"""A loop of so few turns is run in full with a test inside, since the C compiler can then unroll it."""

Locate = Callable[[Poly], Poly]
"""The value that an index of the notation has, once the loops that it depends on are entered."""


class Output(Protocol):
    takes_any_order: bool

    def around(self, depth: int, at: Locate) -> AbstractContextManager[None]:
        """Surrounds all that runs inside so many loops."""

    def put(self, at: Locate, value: Callable[[], Typed]) -> None: ...


@dataclass(frozen=True)
class _State:
    depth: int
    ranges: Ranges
    """Of every loop. For one that has been entered, both ends are its value."""
    places: Mapping[str, Place]
    tested: Expr = TRUE
    """The pattern's condition, as far as the code is known to be inside it."""

    @property
    def stored(self) -> dict[str, Expr]:
        return {key: place.stored for key, place in self.places.items()}

    def inside(self, name: str, value: Poly, moved: Mapping[str, Place]) -> _State:
        return _State(self.depth + 1, {**self.ranges, name: Range(value, value)}, {**self.places, **moved}, self.tested)


class Nest:
    def __init__(self, writer: Writer, problem: Problem, output: Output, ranges: Ranges) -> None:
        """`ranges` are those of the notation's indices; a thread's part narrows one of them, or a coordinate's."""
        self.writer, self.problem, self.output = writer, problem, output
        self.schedule, self.pattern = problem.schedule, problem.pattern
        self.ranges = {name: reach(index, ranges) for name, index in self.schedule.coordinates.items()} | dict(ranges)

    def emit(self) -> None:
        places = {}
        for key, read in self.problem.notation.reads.items():
            if isinstance(tensor := self.problem.inputs[read.operand], Stored):
                indices = tuple(map(self.schedule.in_loops, level_indices(read, tensor.format)))
                places[key] = Place(self.writer, tensor, indices)
        self.descend(_State(0, self.ranges, places))

    def locator(self, state: _State) -> Locate:
        return lambda index: reach(self.schedule.in_loops(index), state.ranges).low

    def descend(self, state: _State) -> None:
        """Goes down the levels whose coordinates are now known, then on to the next loop."""
        entered = set(self.schedule.loops[: state.depth])
        places, coordinates = dict(state.places), {}
        for key, place in state.places.items():
            if place.level < len(place.indices) and place.indices[place.level].symbols <= entered:
                coordinates[key] = point = reach(place.indices[place.level], state.ranges)
                places[key] = self.looked_up(place, point)
        condition = holds(self.pattern, replace(state, places=places).stored)
        with self.writer.when(TRUE if condition == state.tested else condition):
            for key, place in places.items():
                place = replace(place, stored=TRUE) if needs(self.pattern, key) else place
                places[key] = place.below(coordinates[key].low) if key in coordinates else place
            state = replace(state, places=places)
            state = replace(state, tested=holds(self.pattern, state.stored))
            if coordinates:
                self.descend(state)
                return
            with self.output.around(state.depth, self.locator(state)):
                if state.depth < len(self.schedule.loops):
                    self.loop(self.schedule.loops[state.depth], state)
                else:
                    self.output.put(self.locator(state), lambda: self.value(state))

    def looked_up(self, place: Place, point: Range) -> Place:
        """Knowing whether the open level has this coordinate."""
        if not place.is_dense(place.level):
            is_known = place.is_cut and place.bounds(place.level) == point
            return place if is_known else place.within(point, place.narrowed(point))
        index = place.indices[place.level]
        if index.single_factor or index.symbols.isdisjoint(self.schedule.coordinates):
            return place
        # Two stored coordinates may lie so far apart that no values of the notation's indices give both.
        inside = less(ZERO, point.low + 1), less(point.low, place.tensor.size(place.level))
        return replace(place, stored=conjunction(place.stored, *inside))

    def loop(self, name: str, state: _State) -> None:
        levels = {key: place.level_moved_by(name) for key, place in state.places.items()}
        movers = {k: Mover(state.places[k], at, name, state.ranges) for k, at in levels.items() if at is not None}
        if not movers:
            self.count(name, state)
            return
        span = self.span(name, state)
        (key, first), *others = movers.items()
        may_repeat = first.is_unique or (self.output.takes_any_order and len(state.places) == 1)
        if not others and first.is_open and first.is_point and may_repeat and needs(self.pattern, key):
            self.scan(name, span, key, first, state)
        elif all(m.is_open and m.is_unique and m.stride == 1 for m in movers.values()) and not patterns.intersects(
            self.pattern, movers.keys()
        ):
            self.step(name, span, {k: Stepping(m.place, m.level, name, m.ranges) for k, m in movers.items()}, state)
        else:
            self.leap(name, span, {k: Leaping(m.place, m.level, name, m.ranges) for k, m in movers.items()}, state)

    def span(self, name: str, state: _State) -> Range:
        """The loop's range, cut to where the indices without a loop of their own can stay inside theirs."""
        low, high = own = state.ranges[name]
        for other, index in self.schedule.replaced.items():
            if (step := coefficient(index, name)) and self.is_last_in(index, name):
                rest = reach(index, {**state.ranges, name: Range(ZERO, ZERO)}).low
                first, last = (end - rest for end in self.ranges[other][:: 1 if step > 0 else -1])
                low, high = maximum(low, ceildiv(first, ZERO + step)), minimum(high, last // step)
        return own if (low, high) == own else Range(self.writer.pin("first", low), self.writer.pin("last", high))

    def is_last_in(self, index: Poly, name: str) -> bool:
        return name == max(index.symbols, key=self.schedule.loops.index)

    def count(self, name: str, state: _State) -> None:
        own = state.ranges[name]
        turns = (own.high - own.low + 1).value
        is_short = turns is not None and turns <= _UNROLLED
        low, high = own if is_short else self.span(name, state)
        with self.writer.loop(name, low, high + 1) as value:
            inner = state.inside(name, value, {})
            with self.writer.when(self.is_inside(name, inner) if is_short else TRUE):
                self.descend(inner)

    def is_inside(self, name: str, state: _State) -> Expr:
        """Whether the indices that this loop was the last to settle are in their ranges."""
        conditions = []
        for other, index in self.schedule.replaced.items():
            if name in index.symbols and self.is_last_in(index, name):
                value, (low, high) = reach(index, state.ranges).low, self.ranges[other]
                conditions += [less(low - 1, value), less(value, high + 1)]
        return conjunction(*conditions)

    def scan(self, name: str, span: Range, key: str, mover: Mover, state: _State) -> None:
        """One operand's entries are all that the loop has to visit."""
        place = mover.place
        fibre = place.narrowed(reach(place.indices[place.level], {**state.ranges, name: span}))
        track = place.track(place.level, fibre, mover.sign)
        with self.writer.loop("entry", track.first, track.stop) as step:
            distance = track.key(step) - mover.rest.low
            with self.writer.when(equal(distance % mover.stride, 0)):
                value = self.writer.pin(name, distance // mover.stride)
                entry: Fibre = track.between(step, step + 1)
                self.descend(state.inside(name, value, {key: place.within(mover.bounds(value), entry)}))

    def step(self, name: str, span: Range, movers: Mapping[str, Stepping], state: _State) -> None:
        """A union: the loop goes to the nearest value at which any window holds an entry."""
        writer, stop = self.writer, span.high + 1
        for mover in movers.values():
            mover.start(span)
        without_them = holds(self.pattern, state.stored | dict.fromkeys(movers, FALSE))
        counter = writer.cell(name, span.low)
        with writer.repeat(stop - span.low) as stop_if:
            value, nearest = counter.get(), minimum(*(mover.upcoming() for mover in movers.values()))
            if not all(mover.is_point for mover in movers.values()):
                nearest = maximum(value, nearest)
            value = writer.choose(name, without_them, value, writer.pin("nearest", nearest))
            stop_if(negated(less(value, stop)))
            counter.set(value + 1)
            inner = state.inside(name, value, {key: mover.moved_to(value) for key, mover in movers.items()})
            if all(holds(self.pattern, dict.fromkeys(state.places, FALSE) | {key: TRUE}) == TRUE for key in movers):
                inner = replace(inner, tested=holds(self.pattern, inner.stored))
            self.descend(inner)

    def leap(self, name: str, span: Range, movers: Mapping[str, Leaping], state: _State) -> None:
        """Each operand says where it next has an entry, and the loop leaps to where the pattern could next hold."""
        writer, stop = self.writer, span.high + 1
        for mover in movers.values():
            mover.start()
        counter = writer.cell(name, span.low)
        with writer.repeat(stop - span.low) as stop_if:
            stop_if(negated(less(value := counter.get(), stop)))
            upcoming = {
                key: movers[key].upcoming(value, stop) if key in movers else writer.choose("next", stored, value, stop)
                for key, stored in state.stored.items()
            }
            goal = patterns.fold(
                self.pattern, upcoming.__getitem__, lambda *at: maximum(value, *at), lambda *at: minimum(stop, *at)
            )
            counter.set(maximum(goal := writer.pin("goal", goal), value + 1))
            with writer.when(equal(goal, value)):
                inner = state.inside(name, value, {key: mover.moved_to(value) for key, mover in movers.items()})
                self.descend(replace(inner, tested=holds(self.pattern, inner.stored)))

    def value(self, state: _State) -> Typed:
        notation, at = self.problem.notation, self.locator(state)
        values = {name: typed.index(at(var(name))) for name in notation.variables}
        for key, read in notation.reads.items():
            if isinstance(operand := self.problem.inputs[read.operand], Dense):
                element = self.writer.read(operand.container.name, *operand.at(tuple(map(at, read.index))))
                values[key] = Typed(element, operand.nature)
            else:
                values[key] = Typed(state.places[key].value())
        return self.problem.body.value(self.writer.emitter, values, state.stored, self.pattern)
