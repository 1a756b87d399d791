"""Stencils on paged containers.

A neighbour may lie in another block, and looking that up for each element would keep a loop from being vectorised. So
a map over the cells of one block first gathers that block and the rim that it reads into a small array.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from dataflow.compiler.algebra import ZERO, Poly, Span, as_poly, symbols_among, var
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.ir.pages import block_shape
from dataflow.compiler.ir.traversal import replace_each
from dataflow.compiler.lower.pages import Paging
from dataflow.dtypes import ScheduleType

_FEWEST_CELLS, _MOST_CELLS = 8, 1 << 16
Ints = tuple[int, ...]


class _Source(NamedTuple):
    container: ir.Container
    corner: tuple[Poly, ...]
    """The first element of a block."""
    sizes: Ints
    """Of a block."""


def stage_halos(nest: ir.Map, paging: Paging, containers: dict[str, ir.Container]) -> ir.Block | None:
    """The gathering, and then the map. None if it reads no neighbours."""
    counters = {name: span.steps.value for name, span in nest.axes if span.first == 0 and span.step == 1}
    cells = math.prod(count or 0 for count in counters.values())
    if len(counters) < len(nest.axes) or not _FEWEST_CELLS <= cells <= _MOST_CELLS:
        return None
    uses = AccessSummary(nest.body, containers)
    found: dict[_Source, dict[ir.Element, Ints]] = {}
    for load in uses.statements:
        if isinstance(load, ir.Load) and load.source.container not in uses.shared:
            read = _shifted(containers[load.source.container], load.source.index, counters)
            if read and uses.locals.isdisjoint(symbols_among(*read[0].corner)):
                found.setdefault(read[0], {})[load.source] = read[1]
    before: list[ir.Statement] = []
    moved: dict[ir.Element, ir.Element] = {}
    for source, shifts in found.items():
        if any(by % size for shift in shifts.values() for by, size in zip(shift, source.sizes, strict=True)):
            halo = _Halo(source, list(shifts.values()), paging)
            containers[halo.local.name] = halo.local
            before += halo.gathering()
            moved |= {element: halo.element(element.index) for element in shifts}
    if not moved:
        return None
    body = replace_each(nest.body, ir.Load, lambda load: (replace(load, source=moved.get(load.source, load.source)),))
    return (*before, replace(nest, body=body))


def _shifted(
    container: ir.Container, index: Sequence[Poly], counters: Mapping[str, int | None]
) -> tuple[_Source, Ints] | None:
    """The block that an index sweeps exactly, but for a shift of at most a block along each axis."""
    if container.pages is None or container.role:
        return None
    sizes = block_shape(container.fixed_shape, container.pages.levels)
    corner, shift, seen = [], [], []
    for at, size in zip(index, sizes, strict=True):
        moving = sorted(at.symbols & counters.keys())
        rest = at - at.offset - (var(moving[0]) if moving else ZERO)
        if size != (counters[moving[0]] if moving else 1) or not rest.symbols.isdisjoint(counters):
            return None
        if rest % size != 0 or abs(int(at.offset)) > size:
            return None
        corner.append(rest)
        shift.append(int(at.offset))
        seen += moving
    return (_Source(container, tuple(corner), sizes), tuple(shift)) if sorted(seen) == sorted(counters) else None


class _Halo:
    def __init__(self, source: _Source, shifts: list[Ints], paging: Paging) -> None:
        self.source, self.shifts, self.paging = source, shifts, paging
        self.low = tuple(map(min, zip(*shifts, strict=True)))
        high = map(max, zip(*shifts, strict=True))
        shape = tuple(as_poly(size + b - a) for size, a, b in zip(source.sizes, self.low, high, strict=True))
        name = paging.fresh(f"{ir.user_name(source.container.name)}_near").name
        self.local = ir.Container(name, source.container.dtype, shape, ir.row_major(shape))

    def element(self, index: Sequence[Poly]) -> ir.Element:
        within = zip(index, self.source.corner, self.low, strict=True)
        return ir.Element(self.local.name, tuple(at - corner - low for at, corner, low in within))

    def gathering(self) -> Iterator[ir.Statement]:
        yield ir.Allocate(self.local, zeroed=False)
        for side in product((-1, 0, 1), repeat=len(self.low)):
            if box := self._read_of(side):
                yield self._copy(side, box)

    def _read_of(self, side: Ints) -> list[Span]:
        """A box around what is read of the block on that side, in its own coordinates; empty for nothing."""
        boxes = []
        for shift in self.shifts:
            starts = [by - step * size for by, step, size in zip(shift, side, self.source.sizes, strict=True)]
            box = [(max(0, at), min(size, at + size)) for at, size in zip(starts, self.source.sizes, strict=True)]
            boxes += [box] if all(start < stop for start, stop in box) else []
        return [
            Span.of_slice(as_poly(min(start for start, _ in ends)), as_poly(max(stop for _, stop in ends)))
            for ends in zip(*boxes, strict=True)
        ]

    def _copy(self, side: Ints, box: list[Span]) -> ir.Statement:
        """A block beyond the edge is skipped: a program that passes its checks reads nothing of it."""
        container, corner, sizes = self.source
        firsts = [at + step * size for at, step, size in zip(corner, side, sizes, strict=True)]
        axes = tuple((self.paging.fresh("cell").name, span) for span in box)
        index = tuple(first + var(name) for first, (name, _) in zip(firsts, axes, strict=True))
        name = self.paging.fresh("near").name
        load = ir.Load(name, ir.Element(container.name, index), container.dtype)
        store = ir.Store(self.element(index), ir.reference(name, container.dtype))
        margins = [m for first, size in zip(firsts, container.shape, strict=True) for m in (first, size - 1 - first)]
        return ir.Branch(non_negative(*margins), (ir.Map(axes, (load, store), ScheduleType.Sequential),))
