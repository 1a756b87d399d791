"""Emits the descent through the levels of one sparse access. A fibre is the children of one position."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from codegen.expr import INT64, TRUE, Const, DType, Expr, Op, cast, negated, op
from dataflow.compiler.algebra import ONE, ZERO, Poly, maximum, minimum
from dataflow.compiler.ir.affine import less
from dataflow.sparse.notation.operands import Stored
from dataflow.sparse.notation.patterns import conjunction
from dataflow.sparse.notation.ranges import Range, Ranges, reach
from dataflow.sparse.notation.writer import Writer, expression

_MOST_DOUBLINGS = 64


class Fibre(NamedTuple):
    """The positions `begin:end` of a level, whose coordinates never fall."""

    begin: Poly
    end: Poly


class Window(NamedTuple):
    """A level restricted to the coordinates in `bounds`. `under` gives what is left of a parent position's fibre."""

    bounds: Range
    under: Callable[[Poly], Fibre]


class Direct(NamedTuple):
    """Random access to a last level, or to a dense copy of part of it: a position is a coordinate plus `shift`."""

    shift: Poly
    values: str
    flags: str = ""
    """If some positions hold nothing: an array that is zero at those."""


def flag_type(dtype: DType) -> DType:
    """For the flags beside values of a type. C compilers choose between floats without a branch only if the condition
    compares floats too."""
    return dtype if dtype.kind == "f" else INT64


def _or_zero(value: Expr, stored: Expr) -> Expr:
    """The value if it is stored, else 0. Floats are masked, since a C compiler would emit an unpredictable branch."""
    if value.dtype.kind != "f":
        return op("where", stored, value, Const(0, value.dtype))
    unsigned = np.dtype(f"u{value.dtype.itemsize}")
    kept = op("bitwise_and", Op("bits", (value,), unsigned), op("negative", cast(stored, unsigned)))
    return Op("from_bits", (kept,), value.dtype)


@dataclass(frozen=True)
class Track:
    """A fibre in the direction that a loop meets it. Backwards, steps and keys are positions and coordinates negated,
    so that code which moves along a track only ever counts up."""

    writer: Writer
    coordinates: str
    sign: int
    fibre: Fibre

    @property
    def first(self) -> Poly:
        return self.fibre.begin if self.sign > 0 else 1 - self.fibre.end

    @property
    def stop(self) -> Poly:
        return self.fibre.end if self.sign > 0 else 1 - self.fibre.begin

    def between(self, first: Poly, stop: Poly) -> Fibre:
        return Fibre(first, stop) if self.sign > 0 else Fibre(1 - stop, 1 - first)

    def key(self, step: Poly) -> Poly:
        return self.writer.load(self.coordinates, step * self.sign) * self.sign

    def key_or(self, step: Poly, beyond: Poly) -> Poly:
        """The key, or `beyond` at the end of the track. This branch is predictable, so the load need not wait."""
        key = self.writer.cell("key", beyond)
        with self.writer.when(less(step, self.stop)):
            key.set(self.key(step))
        return key.get()

    def seek(self, start: Poly, key: Poly) -> Poly:
        """Galloping search: the first step from `start` on whose key is at least this one."""
        writer = self.writer
        cursor, stride = writer.cell("cursor", start), writer.cell("stride", 1)
        with writer.repeat(_MOST_DOUBLINGS) as stop_if:
            ahead = cursor.get() + (length := stride.get())
            stop_if(less(self.stop, ahead))
            stop_if(negated(less(self.key(ahead - 1), key)))
            cursor.set(ahead)
            stride.set(length * 2)
        with writer.repeat(_MOST_DOUBLINGS) as stop_if:
            stride.set(length := writer.pin("half", op("right_shift", expression(stride.get()), expression(1))))
            stop_if(less(length, 1))
            at = cursor.get()
            probe = writer.pin("probe", minimum(at + length, self.stop))
            with writer.when(less(at, probe)):
                cursor.set(writer.choose("cursor", less(self.key(probe - 1), key), probe, at))
        return cursor.get()


@dataclass(frozen=True)
class Place:
    """A cursor into one access: the levels that the enclosing loops have resolved, and the position reached."""

    writer: Writer
    tensor: Stored
    indices: tuple[Poly, ...]
    """One for each level."""
    level: int = 0
    """The open level: the first whose coordinate is not known yet."""
    parent: Fibre = Fibre(ZERO, ONE)  # noqa: RUF009
    """The position above that level; or the run of them, where a coordinate repeats."""
    stored: Expr = TRUE
    """False where it is known that nothing is stored. Positions then mean nothing, and fibres are empty."""
    windows: Mapping[int, Window] = field(default_factory=dict)
    is_cut: bool = False
    """Whether `stored` already tells if the open level's window holds anything."""
    direct: Direct | None = None

    def is_dense(self, level: int) -> bool:
        """Whether a position follows from a coordinate without a search."""
        return self.tensor.format.levels[level] == "dense" or (self.direct is not None and self.is_last(level))

    def is_last(self, level: int) -> bool:
        return level == len(self.indices) - 1

    def level_moved_by(self, name: str) -> int | None:
        """The level whose entries a loop over this index walks along, if there is one."""
        level = next((at for at in range(self.level, len(self.indices)) if name in self.indices[at].symbols), None)
        return None if level is None or self.is_dense(level) else level

    def bounds(self, level: int) -> Range:
        return self.windows[level].bounds if level in self.windows else Range(ZERO, self.tensor.size(level) - 1)

    def track(self, level: int, fibre: Fibre, sign: int = 1) -> Track:
        return Track(self.writer, self.tensor.arrays[f"coordinates{level}"].name, sign, fibre)

    def children(self, level: int, parent: Fibre) -> Fibre:
        if level in self.windows:
            return self.windows[level].under(parent.begin)
        if self.tensor.format.levels[level] == "singleton":
            return parent
        positions = self.tensor.arrays[f"positions{level}"].name
        return Fibre(self.writer.load(positions, parent.begin), self.writer.load(positions, parent.begin + 1))

    def fibre(self) -> Fibre:
        """The entries of the open level under the current parent."""
        parent = self.parent._replace(begin=self.writer.choose("parent", self.stored, self.parent.begin, 0))
        ends = self.children(self.level, parent)
        return Fibre(*(self.writer.choose("position", self.stored, end, 0) for end in ends))

    def within(self, bounds: Range, fibre: Fibre) -> Place:
        """With the open level cut down to a fibre, which holds just the entries in the bounds."""
        stored = conjunction(self.stored, less(*fibre))
        windows = {**self.windows, self.level: Window(bounds, lambda _: fibre)}
        return replace(self, stored=stored, windows=windows, is_cut=True)

    def cut_to(self, bounds: Range, fibre: Fibre) -> Place:
        """Like `within`, but leaves the test for emptiness to the loops further in."""
        return replace(self.within(bounds, fibre), stored=self.stored, is_cut=False)

    def narrowed(self, bounds: Range) -> Fibre:
        """The open level's entries in the bounds. An end that is already there needs no search."""
        known, (begin, end) = self.bounds(self.level), self.fibre()
        track = self.track(self.level, Fibre(begin, end))
        begin = begin if bounds.low == known.low else track.seek(begin, bounds.low)
        return Fibre(begin, end if bounds.high == known.high else track.seek(begin, bounds.high + 1))

    def below(self, coordinate: Poly) -> Place:
        """One level down. Unless the open level is dense, it must have been cut down to this coordinate."""
        if self.direct is not None:
            parent = Fibre(coordinate + self.direct.shift, coordinate + self.direct.shift + 1)
        elif self.is_dense(self.level):
            position = self.parent.begin * self.tensor.size(self.level) + coordinate
            parent = Fibre(position, position + 1)
        else:
            parent = self.children(self.level, self.parent)
        return replace(self, level=self.level + 1, parent=parent, is_cut=False)

    def entry(self) -> tuple[Expr, Expr]:
        """Below the last level: the value, which is 0 if none is stored, and whether one is."""
        writer, values, position = self.writer, self.tensor.arrays["values"], self.parent.begin
        if self.direct is not None and self.direct.flags:
            flag = writer.read(self.direct.flags, position)
            stored = op("greater", flag, Const(0, flag.dtype))
            return op("where", stored, writer.read(self.direct.values, position), Const(0, values.dtype)), stored
        if self.stored == TRUE:
            return writer.read(values.name, position), TRUE
        clamped = writer.pin("clamped", maximum(0, minimum(position, values.shape[0] - 1)))
        return _or_zero(writer.read(values.name, clamped), self.stored), self.stored

    @contextmanager
    def fibres(self, level: int, ranges: Ranges) -> Iterator[tuple[Poly, Fibre, list[Poly]]]:
        """Loops over the fibres of a deeper level that can still be reached, each with its parent's position and the
        coordinates on the way there."""
        with self.writer.when(self.stored), self.paths(self.level, self.parent, level, ranges) as (parent, path):
            yield parent.begin, self.children(level, parent), path

    @contextmanager
    def paths(self, level: int, parent: Fibre, goal: int, ranges: Ranges) -> Iterator[tuple[Fibre, list[Poly]]]:
        """Loops over the levels from `level` to just above `goal`."""
        if level == goal:
            yield parent, []
            return
        with self._each_child(level, parent, ranges) as child:
            if self.is_dense(level):
                coordinate = child.begin - parent.begin * self.tensor.size(level)
            else:
                coordinate = self.track(level, child).key(child.begin)
            with self.paths(level + 1, child, goal, ranges) as (found, path):
                yield found, [coordinate, *path]

    @contextmanager
    def _each_child(self, level: int, parent: Fibre, ranges: Ranges) -> Iterator[Fibre]:
        writer = self.writer
        if self.is_dense(level):
            start, (low, high) = parent.begin * self.tensor.size(level), reach(self.indices[level], ranges)
            fibre = Fibre(start + maximum(low, 0), start + minimum(high + 1, self.tensor.size(level)))
        else:
            fibre = self.children(level, parent)
        if self.tensor.format.is_unique(level):
            with writer.loop("position", *fibre) as position:
                yield Fibre(position, position + 1)
            return
        track, cursor = self.track(level, fibre), writer.cell("run", fibre.begin)
        with writer.repeat(fibre.end - fibre.begin) as stop_if:
            stop_if(negated(less(begin := cursor.get(), fibre.end)))
            cursor.set(end := track.seek(begin + 1, track.key(begin) + 1))
            yield Fibre(begin, end)
