"""An arithmetic progression: one dimension of a subset, or the range of a loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from dataflow.compiler.algebra.poly import ONE, ZERO, Poly, as_poly, maximum, minimum, upright


def direction_of(step: Poly) -> int:
    """The way a step is written to go. A symbolic step is checked against it before it is used."""
    return -1 if step.terms and all(coefficient < 0 for coefficient in step.terms.values()) else 1


@lru_cache(maxsize=1 << 12)
def _steps(first: Poly, last: Poly, step: Poly) -> Poly:
    return (last - first) // step + 1


class Span(NamedTuple):
    """From `first` up to and including `last`, taking `tile` neighbouring elements at each step."""

    first: Poly
    last: Poly
    step: Poly = ONE
    tile: Poly = ONE

    @classmethod
    def point(cls, index: Poly) -> Span:
        return cls(index, index)

    @classmethod
    def of_size(cls, size: Poly | int) -> Span:
        return cls(ZERO, as_poly(size) - 1)

    @classmethod
    def of_slice(cls, start: Poly, stop: Poly, step: Poly = ONE, tile: Poly = ONE) -> Span:
        return cls(start, stop - direction_of(step), step, tile)

    @property
    def direction(self) -> int:
        return direction_of(self.step)

    @property
    def stop(self) -> Poly:
        return self.last + self.direction

    @property
    def steps(self) -> Poly:
        """How many steps are taken, provided that there are any; otherwise not positive."""
        return _steps(self.first, self.last, self.step)

    @property
    def size(self) -> Poly:
        """The number of elements, provided that there are any; never a negative constant."""
        if self.first == self.last:
            return self.tile
        size = self.steps * self.tile
        return ZERO if size.is_constant and size.offset < 0 else size

    @property
    def final(self) -> Poly:
        """Where the last step lands, which a step other than 1 may leave short of `last`."""
        return self.first + (self.steps - 1) * self.step

    @property
    def extent(self) -> Span:
        """Everything from its lower end to its upper one, rising in steps of 1."""
        low, high = (self.first, self.last)[:: self.direction]
        return Span(low, high + self.tile - 1)

    @property
    def symbols(self) -> frozenset[str]:
        return self.first.symbols | self.last.symbols | self.step.symbols | self.tile.symbols

    def at(self, position: Poly) -> Poly:
        """The element that stands at `position`, counting from 0."""
        if self.tile == 1:
            return self.first + position * self.step
        return self.first + position // self.tile * self.step + position % self.tile

    def map(self, change: Callable[[Poly], Poly]) -> Span:
        return Span(*map(change, self))

    def part(self, first: Poly, last: Poly) -> Span:
        """From `first` to `last`, or to the span's own end if that comes sooner."""
        return self._replace(first=first, last=(minimum if self.direction > 0 else maximum)(self.last, last))

    def shifted(self, by: Poly) -> Span:
        return self._replace(first=self.first + by, last=self.last + by)

    def __str__(self) -> str:
        if self.first == self.last and self.tile == 1:
            return str(self.first)
        parts = [upright(self.first), upright(self.stop)]
        if self.step != 1 or self.tile != 1:
            parts.append(self.step)
        if self.tile != 1:
            parts.append(self.tile)
        return ":".join(map(str, parts))
