"""The loop nest of an operation: chooses how each loop iterates, and descends the levels that it resolves."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

from codegen.expr import TRUE, Expr
from dataflow.compiler.algebra import ZERO, ceildiv, maximum, minimum, symbols_among, var
from dataflow.compiler.ir.affine import equal, less
from dataflow.compiler.python import typed
from dataflow.compiler.python.typed import Typed
from dataflow.sparse.notation import patterns
from dataflow.sparse.notation.coiteration import CoIteration
from dataflow.sparse.notation.dense_output import DenseOutput
from dataflow.sparse.notation.fibres import Direct, Place
from dataflow.sparse.notation.iterators import LevelIterator
from dataflow.sparse.notation.operands import Dense, Stored
from dataflow.sparse.notation.panels import Panel
from dataflow.sparse.notation.patterns import conjunction, holds, needs
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.ranges import Range, Ranges, reach
from dataflow.sparse.notation.schedule import level_indices
from dataflow.sparse.notation.sliding import Slide
from dataflow.sparse.notation.state import Locate, Output, State
from dataflow.sparse.notation.stretches import peel, strips
from dataflow.sparse.notation.syntax import coefficient
from dataflow.sparse.notation.writer import Writer

_WIDEST_SLIDING, _WIDEST_BATCHED = 8, 5
_UNROLLED = 8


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
        forks = self.problem.is_large
        state = State(self.schedule.loops, 0, self.ranges, places, self.schedule.replaced, forks, forks)
        swept = self.swept(state)
        with nullcontext(state) if swept is None else strips(state, swept) as strip:
            self.descend(strip)

    def swept(self, state: State) -> LevelIterator | None:
        """The iterator to strip-mine: an output index in the only sparse operand, a vector that outer loops reread."""
        if not self.problem.is_large or not self.output.takes_any_order or len(state.places) != 1 or state.limits:
            return None
        ((key, place),) = state.places.items()
        names = [name for name in state.loops if name in place.indices[-1].symbols] if place.indices else []
        if len(place.indices) != 1 or place.is_dense(0) or len(names) < 2 or not needs(self.pattern, key):
            return None
        iterator = LevelIterator(place, 0, names[-1], state.ranges)
        return iterator if iterator.stride == 1 and iterator.name in self.problem.notation.kept else None

    def locator(self, state: State) -> Locate:
        return lambda index: reach(self.schedule.in_loops(index), state.ranges).low

    def descend(self, state: State) -> None:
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
            state = replace(state, places=places).knowing(self.pattern)
            if coordinates:
                self.descend(state)
                return
            at = self.locator(state)
            with self.output.around(state.depth, at):
                if state.depth < len(state.loops):
                    self.loop(state)
                else:
                    self.output.put(at, lambda: body_value(self.writer, self.problem, at, state.places))

    def looked_up(self, place: Place, point: Range) -> Place:
        """The place after a search of its open level for one coordinate."""
        if not place.is_dense(place.level):
            is_known = place.is_cut and place.bounds(place.level) == point
            return place if is_known else place.within(point, place.narrowed(point))
        index = place.indices[place.level]
        if place.direct or index.single_factor or index.symbols.isdisjoint(self.schedule.coordinates):
            return place
        # Two stored coordinates may lie so far apart that no values of the notation's indices give both.
        inside = less(ZERO, point.low + 1), less(point.low, place.tensor.size(place.level))
        return replace(place, stored=conjunction(place.stored, *inside))

    def loop(self, state: State) -> None:
        name = state.loops[state.depth]
        levels = {key: place.level_moved_by(name) for key, place in state.places.items()}
        iterators = {
            k: LevelIterator(state.places[k], at, name, state.ranges) for k, at in levels.items() if at is not None
        }
        all_open = all(iterator.is_open for iterator in iterators.values())
        reserve = self.output.reserve if name == state.loops[-1] and all_open else None
        if not iterators and reserve is None:
            self.count(name, state)
            return
        span = self.span(name, state)
        coiteration = CoIteration(self.writer, self.pattern, name, span, iterators, state, self.descend)
        if reserve is not None:
            reserve(coiteration.most_turns())
        elif len(iterators) == 1 and all_open and needs(self.pattern, key := next(iter(iterators))):
            self.follow(coiteration, key)
        elif not all_open and self.may_fill_gaps(state) and (panel := Panel(coiteration)).fits:
            panel.emit()
        else:
            coiteration.merge()

    def may_fill_gaps(self, state: State) -> bool:
        """Whether the only sparse access may as well be visited where it has no entry, since that adds zero."""
        adds = self.problem.is_large and self.output.takes_any_order and self.problem.notation.reduction == "add"
        return adds and not state.limits and len(state.places) == 1 and needs(self.pattern, next(iter(state.places)))

    def follow(self, coiteration: CoIteration, key: str) -> None:
        """A loop that needs to visit only the entries of one access."""
        iterator, state, problem = coiteration.iterators[key], coiteration.state, self.problem
        is_alone = self.output.takes_any_order and len(state.places) == 1
        is_plain = problem.is_large and is_alone and iterator.stride == 1 and iterator.place.is_last(iterator.level)
        # Entries that repeat a coordinate can be taken one by one, unless a window further down is kept for their run.
        may_split = iterator.is_unique or (is_alone and max(iterator.place.windows, default=0) <= iterator.level)
        if is_plain and state.may_fork and (not iterator.is_point or coiteration.name in self.schedule.coordinates):
            self.fork_if_full(coiteration.span, key, iterator, state)
        elif iterator.is_point and may_split:
            is_sweep = is_plain and coiteration.name == state.loops[-1] and iterator.level in iterator.place.windows
            coiteration.scan(_UNROLLED if is_sweep and coiteration.name in problem.notation.kept else 1)
        elif is_plain and problem.notation.reduction == "add" and 1 < iterator.width <= _WIDEST_SLIDING:
            self.slide(coiteration)
        else:
            coiteration.merge()

    def slide(self, coiteration: CoIteration) -> None:
        slide, output, state = Slide(coiteration), self.output, coiteration.state
        inner = state.loops[state.depth + 1 :]
        makes_one_element = all(name in self.problem.notation.reduced for name in inner) and not state.limits
        is_short = all(self.ranges[name].length for name in inner)
        if isinstance(output, DenseOutput) and makes_one_element and is_short and slide.width <= _WIDEST_BATCHED:
            slide.in_batches(output, self.descend_into, self.locator)
        else:
            slide.entry_by_entry()

    def descend_into(self, output: Output, state: State) -> None:
        Nest(self.writer, self.problem, output, self.ranges).descend(state)

    def span(self, name: str, state: State) -> Range:
        """The loop's range, cut to where the indices without a loop of their own stay inside theirs."""
        low, high = own = state.ranges[name]
        for other, index in state.limits.items():
            if name == max(index.symbols, key=state.loops.index):
                step, rest = coefficient(index, name), reach(index, {**state.ranges, name: Range(ZERO, ZERO)}).low
                first, last = (end - rest for end in self.ranges[other][:: 1 if step > 0 else -1])
                low, high = maximum(low, ceildiv(first, ZERO + step)), minimum(high, last // step)
        return own if (low, high) == own else Range(self.writer.pin("first", low), self.writer.pin("last", high))

    def count(self, name: str, state: State) -> None:
        limited = symbols_among(*state.limits.values()).intersection(state.loops[state.depth :])
        are_short = all((state.ranges[one].high - state.ranges[one].low).is_constant for one in limited)
        if state.may_unroll and limited and are_short:
            self.fork_if_interior(name, state)
            return
        low, high = self.span(name, state)
        with self.writer.loop(name, low, high + 1) as value:
            self.descend(state.inside(name, value, {}))

    def fork_if_interior(self, name: str, state: State) -> None:
        """Loop versioning: away from the edges the short inner loops run in full, so the C compiler can unroll them."""
        conditions = []
        for other, index in state.limits.items():
            (low, high), limits = reach(index, state.ranges), self.ranges[other]
            conditions += [less(limits.low, low + 1), less(high, limits.high + 1)]
        self.writer.branch(
            conjunction(*conditions),
            lambda: self.count(name, replace(state, limits={})),
            lambda: self.count(name, replace(state, may_unroll=False)),
        )

    def fork_if_full(self, span: Range, key: str, iterator: LevelIterator, state: State) -> None:
        """Loop versioning: a stretch of the level without gaps is read as a dense array, which can be vectorised."""
        bounds, state = iterator.reachable(span), replace(state, may_fork=False)
        fibre = iterator.place.narrowed(bounds)
        place = iterator.place.cut_to(bounds, fibre)
        direct = Direct(self.writer.pin("shift", fibre.begin - bounds.low), place.tensor.arrays["values"].name)
        loops = list(state.loops)
        if iterator.name in self.schedule.coordinates:  # it is the long loop, so it goes inside the short ones
            together = {
                name for index in state.limits.values() if iterator.name in index.symbols for name in index.symbols
            }
            last = max(map(loops.index, together), default=state.depth)
            loops.insert(last, loops.pop(state.depth))
        self.writer.branch(
            equal(fibre.end - fibre.begin, bounds.high - bounds.low + 1),
            lambda: self.loop(replace(state, loops=loops, places={key: replace(place, direct=direct)})),
            lambda: self.with_gaps(iterator.name, replace(state, places={key: place}), place),
        )

    def with_gaps(self, name: str, state: State, place: Place) -> None:
        if state.depth == 0 and len(state.limits) == 1 and name in self.schedule.coordinates:
            peel(state, LevelIterator(place, place.level, name, state.ranges), self.ranges, self.loop)
        else:
            self.loop(state)


def body_value(writer: Writer, problem: Problem, at: Locate, places: Mapping[str, Place]) -> Typed:
    """Emits the body for one point. Each of `places` is below the last level of its access."""
    values = {name: typed.index(at(var(name))) for name in problem.notation.variables}
    stored: dict[str, Expr] = {}
    for key, read in problem.notation.reads.items():
        if isinstance(operand := problem.inputs[read.operand], Dense):
            element = writer.read(operand.container.name, *operand.at(tuple(map(at, read.index))))
        else:
            element, stored[key] = places[key].entry()
        values[key] = Typed(element, operand.nature)
    is_tested = all(stored[key] == place.stored for key, place in places.items())
    return problem.body.value(writer.emitter, values, stored, problem.pattern if is_tested else patterns.EVERYWHERE)
