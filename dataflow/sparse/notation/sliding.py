"""A short window that slides along a last level in registers. The loops inside have a fixed length, and no branch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from codegen.expr import FALSE, TRUE, Const, Expr, op
from dataflow.compiler.algebra import ZERO, Poly, maximum, minimum
from dataflow.compiler.ir.affine import equal, less
from dataflow.sparse.notation.coiteration import CoIteration
from dataflow.sparse.notation.dense_output import DenseOutput, Subtotal
from dataflow.sparse.notation.fibres import Direct, flag_type
from dataflow.sparse.notation.iterators import LevelIterator
from dataflow.sparse.notation.patterns import disjunction
from dataflow.sparse.notation.state import Locate, Output, State

_BATCH = 64
_FEWEST_BATCHED = 8

Content = tuple[Expr, Expr]
"""What a window's slot holds: a value, and whether it is a stored one."""


class _Registers:
    def __init__(self, iterator: LevelIterator) -> None:
        self.writer, dtype = iterator.writer, iterator.place.tensor.dtype
        self.values = self.writer.array("window", dtype, ZERO + iterator.width)
        self.flags = self.writer.array("held", flag_type(dtype), ZERO + iterator.width)
        self.slots = [ZERO + slot for slot in range(iterator.width)][:: iterator.sign]
        """The oldest first."""

    def fill(self, contents: Sequence[Content]) -> None:
        for slot, (value, flag) in zip(self.slots, contents, strict=True):
            self.writer.store(self.values, [slot], value)
            self.writer.store(self.flags, [slot], flag)

    def shift(self, newest: Content) -> None:
        """Moves the window on by one. After a longer jump that is right too: only its oldest slot held anything."""
        read = self.writer.read
        self.fill([*((read(self.values, slot), read(self.flags, slot)) for slot in self.slots[1:]), newest])


class Slide:
    """Each entry enters the window, which then moves on until the next one arrives or this one has left."""

    def __init__(self, coiteration: CoIteration) -> None:
        ((self.key, self.iterator),) = coiteration.iterators.items()
        self.coiteration, self.writer, self.width = coiteration, coiteration.writer, self.iterator.width
        self.track = self.iterator.track_over(coiteration.span)

    def entry_by_entry(self) -> None:
        self._branching(self.track.first, self.track.stop, self.coiteration.span.low)

    def in_batches(
        self, output: DenseOutput, descend: Callable[[Output, State], None], locator: Callable[[State], Locate]
    ) -> None:
        """For inner loops that add up one element. How far the window gets before the next entry cannot be predicted,
        so vector units work out all its positions, and those that belong to the next entry add nothing."""
        writer, track, width = self.writer, self.track, self.width
        # From here to there, an entry has all its neighbours on the track, and all its windows in the loop's range.
        first, stop = track.first + width - 1, track.stop - width
        is_worthwhile = less(first + _FEWEST_BATCHED, stop)
        first, stop = (writer.choose("batched", is_worthwhile, end, track.stop) for end in (first, stop))
        with writer.loop("batch", ZERO, writer.pin("batches", (stop - first + _BATCH - 1) // _BATCH)) as batch:
            start = writer.pin("start", first + batch * _BATCH)
            lanes = writer.pin("lanes", minimum(_BATCH, stop - start))
            totals = writer.array("totals", output.dtype, ZERO + width, ZERO + _BATCH, zeroed=False)
            with writer.loop("lane", ZERO, lanes) as lane:
                for turn, total in enumerate(self._totals(start + lane, output, descend)):
                    writer.store(totals, [ZERO + turn, lane], total)
            with writer.loop("lane", ZERO, lanes) as lane:
                arrival = self._arrival(start + lane)
                for turn in range(width):
                    at = locator(self.coiteration.state.inside(self.coiteration.name, arrival + turn, {}))
                    output.store(at, writer.read(totals, ZERO + turn, lane), "add")
        with writer.loop("side", ZERO, writer.choose("sides", is_worthwhile, 2, 1)) as side:
            is_tail, lowest = equal(side, 1), writer.cell("lowest", self.coiteration.span.low)
            with writer.when(is_tail):
                lowest.set(self._arrival(stop))
            begin = writer.choose("begin", is_tail, maximum(track.first, stop - width + 1), track.first)
            self._branching(begin, writer.choose("end", is_tail, track.stop, first), lowest.get())

    def _branching(self, first: Poly, stop: Poly, lowest: Poly) -> None:
        """The windows of these entries, from the value `lowest` of the index on."""
        writer, iterator, registers = self.writer, self.iterator, _Registers(self.iterator)
        with writer.loop("entry", first, stop) as step, ExitStack() as turns:
            arrival, newest = self._arrival(step), self._value(step)
            beyond = iterator.keys(self.coiteration.span.high + 1).high
            following = iterator.first_reaching(self.track.key_or(step + 1, beyond))
            for turn in range(self.width):
                turns.enter_context(writer.when(less(arrival + turn, following) if turn else TRUE))
                registers.shift((newest, FALSE if turn else TRUE))
                with writer.when(less(lowest, arrival + turn + 1)):
                    self.coiteration.descend(self._inside(arrival + turn, registers))

    def _totals(self, step: Poly, output: DenseOutput, descend: Callable[[Output, State], None]) -> list[Expr]:
        """What each position of the window that holds this entry adds to its element."""
        arrival, following, totals = self._arrival(step), self._arrival(step + 1), []
        contents = [*self._behind(step), (self._value(step), TRUE)]
        for turn in range(self.width):
            registers, subtotal = _Registers(self.iterator), Subtotal(self.writer, output.dtype)
            registers.fill([*contents[turn:], *[(contents[-1][0], FALSE)] * turn])
            descend(subtotal, self._inside(arrival + turn, registers))
            is_own = less(arrival + turn, following) if turn else TRUE
            totals.append(op("where", is_own, subtotal.value(), subtotal.nothing))
        return totals

    def _behind(self, step: Poly) -> list[Content]:
        """The slots before an entry that has just arrived. The one `n` keys back holds one of the last `n` entries."""
        key, contents = self.track.key(step), list[Content]()
        earlier = [(key - self.track.key(step - back), self._value(step - back)) for back in range(1, self.width)]
        for distance in range(self.width - 1, 0, -1):
            value: Expr = Const(0, earlier[0][1].dtype)
            for gap, candidate in earlier[:distance]:
                value = op("where", equal(gap, distance), candidate, value)
            contents.append((value, disjunction(*(equal(gap, distance) for gap, _ in earlier[:distance]))))
        return contents

    def _arrival(self, step: Poly) -> Poly:
        return self.iterator.first_reaching(self.track.key(step))

    def _value(self, step: Poly) -> Expr:
        return self.writer.read(self.iterator.place.tensor.arrays["values"].name, step * self.iterator.sign)

    def _inside(self, value: Poly, registers: _Registers) -> State:
        direct = Direct(-self.iterator.bounds(value).low, registers.values, registers.flags)
        place = replace(self.iterator.place, direct=direct)
        return self.coiteration.state.inside(self.iterator.name, value, {self.key: place})
