"""The loops of an operation. Each is counted, scans the entries of one operand, or moves windows over several."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import Protocol

from codegen.expr import FALSE, TRUE, Expr, negated
from dataflow.algebra.poly import ZERO, Poly, ceildiv, maximum, minimum, total, var
from dataflow.frontend import typed
from dataflow.frontend.typed import Typed
from dataflow.notation import patterns
from dataflow.notation.fibres import Direct, Place
from dataflow.notation.operands import Dense, Stored
from dataflow.notation.patterns import conjunction, holds, needs
from dataflow.notation.problem import Problem
from dataflow.notation.ranges import Range, Ranges, reach
from dataflow.notation.schedule import level_indices
from dataflow.notation.syntax import coefficient
from dataflow.notation.windows import Leaping, Mover, Sliding, Stepping
from dataflow.notation.writer import Writer, equal, less

_WIDEST_SLIDING = 8
_UNROLLED = 4

Locate = Callable[[Poly], Poly]
"""The value that an index of the notation has, once the loops that it depends on are entered."""


class Output(Protocol):
    takes_any_order: bool
    """Whether points may come in any order, and with zeros among them where it adds."""
    reserve: Callable[[Poly], None] | None
    """If it only wants a bound on the number of points, it takes that of an innermost loop in place of the loop."""

    def around(self, depth: int, at: Locate) -> AbstractContextManager[None]:
        """Surrounds all that runs inside so many loops."""

    def put(self, at: Locate, value: Callable[[], Typed]) -> None: ...


@dataclass(frozen=True)
class _State:
    loops: Sequence[str]
    depth: int
    """How many of them have been entered."""
    ranges: Ranges
    """Of every loop. For one that has been entered, both ends are its value."""
    places: Mapping[str, Place]
    limits: Mapping[str, Poly]
    """The indices without a loop of their own that may still leave their ranges, in terms of the loops."""
    may_fork: bool
    """Whether a loop further in may get a second version for stretches without gaps."""
    may_unroll: bool = True
    tested: Expr = TRUE
    """The pattern's condition, as far as the code is known to be inside it."""

    @property
    def stored(self) -> dict[str, Expr]:
        return {key: place.stored for key, place in self.places.items()}

    def inside(self, name: str, value: Poly, moved: Mapping[str, Place]) -> _State:
        ranges, places = {**self.ranges, name: Range(value, value)}, {**self.places, **moved}
        return replace(self, depth=self.depth + 1, ranges=ranges, places=places)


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
        self.descend(_State(self.schedule.loops, 0, self.ranges, places, self.schedule.replaced, self.problem.is_large))

    def locator(self, state: _State) -> Locate:
        return lambda index: reach(self.schedule.in_loops(index), state.ranges).low

    def descend(self, state: _State) -> None:
        """Goes down the levels whose coordinates are now known, then on to the next loop."""
        entered = set(state.loops[: state.depth])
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
                if state.depth < len(state.loops):
                    self.loop(state)
                else:
                    self.output.put(self.locator(state), lambda: self.value(state))

    def looked_up(self, place: Place, point: Range) -> Place:
        """Knowing whether the open level has this coordinate."""
        if not place.is_dense(place.level):
            is_known = place.is_cut and place.bounds(place.level) == point
            return place if is_known else place.within(point, place.narrowed(point))
        index = place.indices[place.level]
        if place.direct or index.single_factor or index.symbols.isdisjoint(self.schedule.coordinates):
            return place
        # Two stored coordinates may lie so far apart that no values of the notation's indices give both.
        inside = less(ZERO, point.low + 1), less(point.low, place.tensor.size(place.level))
        return replace(place, stored=conjunction(place.stored, *inside))

    def loop(self, state: _State) -> None:
        name = state.loops[state.depth]
        levels = {key: place.level_moved_by(name) for key, place in state.places.items()}
        movers = {k: Mover(state.places[k], at, name, state.ranges) for k, at in levels.items() if at is not None}
        if not movers:
            self.count(name, state)
            return
        span, (key, first) = self.span(name, state), next(iter(movers.items()))
        if self.output.reserve is not None and name == state.loops[-1] and all(m.is_open for m in movers.values()):
            self.output.reserve(self.most_points(span, movers, state))
            return
        leads = len(movers) == 1 and first.is_open and needs(self.pattern, key)
        is_alone = leads and self.output.takes_any_order and len(state.places) == 1
        is_window = is_alone and first.stride == 1 and first.place.is_last(first.level)
        if is_window and state.may_fork and (not first.is_point or name in self.schedule.coordinates):
            self.fork_if_full(span, key, first, state)
        elif leads and first.is_point and (first.is_unique or is_alone):
            self.scan(name, span, key, first, state)
        elif (
            is_window
            and self.problem.notation.reduction == "add"
            and 1 < first.width <= _WIDEST_SLIDING
            and self.problem.is_large
        ):
            self.slide(name, span, key, Sliding(first.place, first.level, name, first.ranges), state)
        elif all(mover.can_step for mover in movers.values()) and not patterns.intersects(self.pattern, movers.keys()):
            self.step(name, span, {k: Stepping(m.place, m.level, name, m.ranges) for k, m in movers.items()}, state)
        else:
            self.leap(name, span, {k: Leaping(m.place, m.level, name, m.ranges) for k, m in movers.items()}, state)

    def most_points(self, span: Range, movers: Mapping[str, Mover], state: _State) -> Poly:
        """A bound on the turns of an innermost loop, from the lengths of its fibres."""
        turns = maximum(0, span.high - span.low + 1)
        lengths = {key: self.writer.choose("length", stored, turns, 0) for key, stored in state.stored.items()}
        for key, mover in movers.items():
            begin, end = mover.place.narrowed(mover.reachable(span))
            lengths[key] = end - begin
        return patterns.fold(
            self.pattern, lengths.__getitem__, lambda *at: minimum(turns, *at), lambda *at: minimum(turns, total(at))
        )

    def span(self, name: str, state: _State) -> Range:
        """The loop's range, cut to where the indices without a loop of their own stay inside theirs."""
        low, high = own = state.ranges[name]
        for other, index in state.limits.items():
            if name == max(index.symbols, key=state.loops.index):
                step, rest = coefficient(index, name), reach(index, {**state.ranges, name: Range(ZERO, ZERO)}).low
                first, last = (end - rest for end in self.ranges[other][:: 1 if step > 0 else -1])
                low, high = maximum(low, ceildiv(first, ZERO + step)), minimum(high, last // step)
        return own if (low, high) == own else Range(self.writer.pin("first", low), self.writer.pin("last", high))

    def count(self, name: str, state: _State) -> None:
        ahead = [
            state.ranges[one]
            for one in state.loops[state.depth :]
            if any(one in at.symbols for at in state.limits.values())
        ]
        if (
            ahead
            and all((high - low).is_constant for low, high in ahead)
            and self.problem.is_large
            and state.may_unroll
        ):
            self.fork_if_interior(name, state)
            return
        low, high = self.span(name, state)
        with self.writer.loop(name, low, high + 1) as value:
            self.descend(state.inside(name, value, {}))

    def fork_if_interior(self, name: str, state: _State) -> None:
        """Away from the edges, the short loops that remain run in full, and the C compiler can unroll them."""
        conditions = []
        for other, index in state.limits.items():
            (low, high), limits = reach(index, state.ranges), self.ranges[other]
            conditions += [less(limits.low, low + 1), less(high, limits.high + 1)]
        self.writer.branch(
            conjunction(*conditions),
            lambda: self.count(name, replace(state, limits={})),
            lambda: self.count(name, replace(state, may_unroll=False)),
        )

    def fork_if_full(self, span: Range, key: str, mover: Mover, state: _State) -> None:
        """Where a stretch of the level has no gap, its coordinates need no look, and vector units can take it."""
        bounds, state = mover.reachable(span), replace(state, may_fork=False)
        fibre = mover.place.narrowed(bounds)
        place = replace(mover.place.within(bounds, fibre), stored=mover.place.stored, is_cut=False)
        direct = Direct(self.writer.pin("shift", fibre.begin - bounds.low), place.tensor.arrays["values"].name)
        loops = list(state.loops)
        if mover.name in self.schedule.coordinates:  # it is the long loop, so it goes inside the short ones
            together = {
                name for index in state.limits.values() if mover.name in index.symbols for name in index.symbols
            }
            last = max(map(loops.index, together))
            loops.insert(last, loops.pop(state.depth))
        self.writer.branch(
            equal(fibre.end - fibre.begin, bounds.high - bounds.low + 1),
            lambda: self.loop(replace(state, loops=loops, places={key: replace(place, direct=direct)})),
            lambda: self.loop(replace(state, places={key: place})),
        )

    def scan(self, name: str, span: Range, key: str, mover: Mover, state: _State) -> None:
        """One operand's entries are all that the loop has to visit."""
        place = mover.place
        track = place.track(place.level, place.narrowed(mover.reachable(span)), mover.sign)

        def visit(step: Poly) -> None:
            distance = track.key(step) - mover.rest.low
            with self.writer.when(equal(distance % mover.stride, 0)):
                value = self.writer.pin(name, distance // mover.stride)
                entry = place.within(mover.bounds(value), track.between(step, step + 1))
                self.descend(state.inside(name, value, {key: entry}))

        is_innermost = state.depth == len(state.loops) - 1
        is_sweep = (
            self.problem.is_large
            and is_innermost
            and place.level in place.windows
            and name in self.problem.notation.kept
        )
        self.writer.unrolled_loop("entry", track.first, track.stop, _UNROLLED if is_sweep else 1, visit)

    def slide(self, name: str, span: Range, key: str, mover: Sliding, state: _State) -> None:
        """Each entry enters the window, which then moves on until the next one arrives or this one has left."""
        writer, place = self.writer, mover.place
        track = place.track(place.level, place.narrowed(mover.reachable(span)), mover.sign)
        mover.start()
        with writer.loop("entry", track.first, track.stop) as step:
            arrival = mover.first_reaching(track.key(step))
            following = mover.first_reaching(track.key_or(step + 1, mover.keys(span.high + 1).high))
            newest = writer.read(place.tensor.arrays["values"].name, step * mover.sign)
            with ExitStack() as turns:
                for turn in range(mover.width):
                    turns.enter_context(writer.when(less(arrival + turn, following) if turn else TRUE))
                    moved = mover.moved_to(arrival + turn, newest, FALSE if turn else TRUE)
                    with writer.when(less(span.low, arrival + turn + 1)):
                        self.descend(state.inside(name, arrival + turn, {key: moved}))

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
        stored: dict[str, Expr] = {}
        for key, read in notation.reads.items():
            if isinstance(operand := self.problem.inputs[read.operand], Dense):
                element = self.writer.read(operand.container.name, *operand.at(tuple(map(at, read.index))))
                values[key] = Typed(element, operand.nature)
            else:
                element, stored[key] = state.places[key].entry()
                values[key] = Typed(element)
        known = self.pattern if stored == state.stored else patterns.EVERYWHERE
        return self.problem.body.value(self.writer.emitter, values, stored, known)
