"""A window over several fibres at once, as a convolution has in two or three dimensions when its output goes first."""

import math
from collections.abc import Sequence
from dataclasses import replace

from codegen.expr import TRUE, Expr, negated
from dataflow.compiler.algebra import ZERO, Poly, maximum, minimum, total
from dataflow.compiler.ir.affine import less
from dataflow.sparse.notation.coiteration import CoIteration
from dataflow.sparse.notation.fibres import Direct, Track, flag_type
from dataflow.sparse.notation.iterators import Leaping
from dataflow.sparse.notation.patterns import conjunction
from dataflow.sparse.notation.ranges import Range, reach
from dataflow.sparse.notation.writer import Slot

_TURNS = 64
_MOST_POINTS, _MOST_SLOTS = 128, 4096
"""Limits on the inner points per iteration, and on a panel's size. Empty slots cost as much as full ones."""


class Panel:
    """A small dense workspace that holds the windows of several iterations, so the inner loops need no branch.

    Moving each fibre's window in each iteration would cost far more than the body. Between panels, the loop gallops.
    """

    def __init__(self, coiteration: CoIteration) -> None:
        ((self.key, self.iterator),) = coiteration.iterators.items()
        self.coiteration, self.writer, self.place = coiteration, coiteration.writer, self.iterator.place
        self.indices = self.place.indices[self.place.level :]
        self.widths = [bounds.length for bounds in self._box(Range(ZERO, ZERO + _TURNS - 1))]
        self.strides = [math.prod(self.widths[at + 1 :]) for at in range(len(self.widths))]

    @property
    def fits(self) -> bool:
        state = self.coiteration.state
        points = math.prod(state.ranges[name].length for name in state.loops[state.depth + 1 :])
        return self.iterator.is_unique and 1 < points <= _MOST_POINTS and 0 < math.prod(self.widths) <= _MOST_SLOTS

    def emit(self) -> None:
        writer, iterator, (low, high) = self.writer, self.iterator, self.coiteration.span
        dtype, slots = self.place.tensor.dtype, ZERO + math.prod(self.widths)
        values, windows = writer.array("panel", dtype, slots), Leaping(iterator)
        counter = writer.cell(iterator.name, low)
        with writer.repeat(high - low + 1) as stop_if:
            stop_if(negated(less(start := counter.get(), high + 1)))
            stop_if(negated(less(first := windows.upcoming(start, high + 1), high + 1)))
            turns = Range(first, writer.pin("last", minimum(first + _TURNS - 1, high)))
            counter.set(turns.high + 1)
            shift = -self._flat([bounds.low for bounds in self._box(turns)])
            direct = Direct(shift, values, writer.array("held", flag_type(dtype), slots))
            newest = writer.cell("newest", iterator.keys(first - 1).low)
            with self.place.fibres(iterator.level, iterator.ranges) as (parent, fibre, above):
                track = self.place.track(iterator.level, fibre, iterator.sign)
                self._read(track, windows.ends(parent)[0], above, turns, direct, newest)
            last = writer.pin("last", minimum(turns.high, (newest.get() - iterator.rest.low) // iterator.stride))
            place = replace(self.place, indices=(self._flat(self.indices),), level=0, stored=TRUE, direct=direct)
            with writer.loop(iterator.name, first, last + 1) as value:
                self.coiteration.descend(self.coiteration.state.inside(iterator.name, value, {self.key: place}))

    def _read(self, track: Track, low: Slot, above: Sequence[Poly], turns: Range, direct: Direct, newest: Slot) -> None:
        """Copies one fibre's entries, and all that is under them, into the panel."""
        writer, iterator, box = self.writer, self.iterator, self._box(turns)
        cursor = writer.cell("cursor", begin := low.get())
        with writer.when(_inside(above, box)), writer.repeat(track.stop - begin) as stop_if:
            step = cursor.get()
            stop_if(less(iterator.keys(turns.high).high, key := track.key(step)))
            cursor.set(step + 1)
            newest.set(maximum(newest.get(), key))
            entry = track.between(step, step + 1)
            with self.place.paths(iterator.level + 1, entry, len(self.place.indices), iterator.ranges) as (leaf, below):
                position = self._flat([*above, key * iterator.sign, *below]) + direct.shift
                # A window that strides further than it is wide passes over entries.
                is_held = less(iterator.keys(turns.low).low, key + 1) if iterator.stride > iterator.width else TRUE
                with writer.when(conjunction(is_held, _inside(below, box[len(above) + 1 :]))):
                    value = writer.read(self.place.tensor.arrays["values"].name, leaf.begin)
                    writer.store(direct.values, [position], value)
                    writer.store(direct.flags, [position], TRUE)
        low.set(maximum(begin, cursor.get() - iterator.width + 1))

    def _box(self, turns: Range) -> list[Range]:
        """For each open level, the coordinates that these turns of the loop can reach."""
        return [reach(index, {**self.iterator.ranges, self.iterator.name: turns}) for index in self.indices]

    def _flat(self, coordinates: Sequence[Poly]) -> Poly:
        return total(at * stride for at, stride in zip(coordinates, self.strides, strict=True))


def _inside(coordinates: Sequence[Poly], box: Sequence[Range]) -> Expr:
    pairs = zip(coordinates, box, strict=False)
    return conjunction(*(test for at, (low, high) in pairs for test in (less(low, at + 1), less(at, high + 1))))
