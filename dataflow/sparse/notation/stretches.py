"""Strip-mining and peeling of a loop over a long sparse vector."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from codegen.expr import negated
from dataflow.compiler.algebra import ZERO, maximum, minimum
from dataflow.compiler.ir.affine import equal, less
from dataflow.sparse.notation.fibres import Fibre
from dataflow.sparse.notation.iterators import LevelIterator
from dataflow.sparse.notation.ranges import Range, Ranges, reach
from dataflow.sparse.notation.state import Descend, State
from dataflow.sparse.notation.syntax import coefficient

_STRIP = 256
"""Entries in a strip. So few that the first sweep's loads from memory overlap with the other sweeps' arithmetic."""


def _confined(state: State, iterator: LevelIterator, span: Range, fibre: Fibre) -> State:
    """With a narrower range for the iterator's index, whose windows then hold just the entries of the fibre."""
    (key,) = state.places
    return replace(
        state,
        ranges={**state.ranges, iterator.name: span},
        places={key: iterator.place.cut_to(iterator.reachable(span), fibre)},
    )


@contextmanager
def strips(state: State, iterator: LevelIterator) -> Iterator[State]:
    """Strip-mining: the outer loops sweep the entries again and again, so they take a few at a time."""
    writer, span = iterator.writer, state.ranges[iterator.name]
    track = iterator.track_over(span)
    counter, cursor = writer.cell("strip", span.low), writer.cell("cursor", track.first)
    with writer.repeat(span.high - span.low + 1) as stop_if:
        stop_if(negated(less(low := counter.get(), span.high + 1)))
        ahead = writer.pin("ahead", minimum((begin := cursor.get()) + _STRIP, track.stop))
        key = track.key_or(ahead, iterator.keys(span.high + 1).low)
        high = writer.pin("last", minimum(span.high, (key - iterator.rest.low - 1) // iterator.stride))
        counter.set(high + 1)
        cursor.set(ahead)
        end = track.seek(ahead, iterator.keys(high).high + 1)
        yield _confined(state, iterator, Range(low, high), track.between(begin, end))


def peel(state: State, iterator: LevelIterator, ranges: Ranges, loop: Descend) -> None:
    """Peels both ends off a loop over a coordinate. Only there can the index that it replaces leave its range."""
    writer, (low, high), ((other, index),) = iterator.writer, state.ranges[iterator.name], state.limits.items()
    rest, limits = reach(index, {**state.ranges, iterator.name: Range(ZERO, ZERO)}), ranges[other]
    first, last = limits.low - rest.low, limits.high - rest.high
    if coefficient(index, iterator.name) < 0:
        first, last = -last, -first
    first = writer.pin("first", minimum(maximum(low, first), high + 1))
    last = writer.pin("last", maximum(minimum(high, last), first - 1))
    track = iterator.track_over(Range(low, high))
    begin = track.seek(track.first, first)
    end = track.seek(writer.pin("start", maximum(begin, track.stop - (high - last))), last + 1)
    loop(_confined(replace(state, limits={}), iterator, Range(first, last), Fibre(begin, end)))
    with writer.loop("side", ZERO, ZERO + 2) as side:
        ends = (writer.choose("edge", equal(side, 0), *at) for at in ((track.first, end), (begin, track.stop)))
        loop(_confined(replace(state, may_unroll=False), iterator, Range(low, high), Fibre(*ends)))
