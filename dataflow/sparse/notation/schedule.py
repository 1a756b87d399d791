"""The order of an operation's loops, and the order of levels that suits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dataflow.compiler.algebra import Poly, var
from dataflow.sparse.notation.patterns import Pattern, needs
from dataflow.sparse.notation.syntax import Access, Notation, coefficient
from dataflow.sparse.tensors.formats import Format

Formats = Mapping[str, Format]
"""The formats of the operands that are tensors."""


@dataclass
class Schedule:
    """Loops, outermost first. A loop may run over a stored coordinate such as `q = p + r`, in place of `p`."""

    loops: list[str] = field(default_factory=list)
    coordinates: dict[str, Poly] = field(default_factory=dict)
    """What such loops stand for, in the notation's indices."""
    replaced: dict[str, Poly] = field(default_factory=dict)
    """The indices that have no loop, in terms of the loops."""

    def in_loops(self, index: Poly) -> Poly:
        return index.subs(self.replaced)

    def add(self, names: Sequence[str]) -> None:
        self.loops += [name for name in dict.fromkeys(names) if name not in self.loops and name not in self.replaced]

    def add_coordinate(self, index: Poly, name: str) -> None:
        """A loop over the index's value takes the place of `name`, whose coefficient in it is 1 or -1."""
        loop, moving = f"coordinate@{len(self.coordinates)}", self.in_loops(index)
        solved = {name: var(name) + (var(loop) - moving) * coefficient(moving, name)}
        self.replaced = {other: value.subs(solved) for other, value in self.replaced.items()} | solved
        self.coordinates[loop] = index
        self.loops.append(loop)


def level_indices(read: Access, format: Format) -> list[Poly]:
    return [read.index[axis] for axis in format.axes]


def chosen(
    notation: Notation, formats: Formats, pattern: Pattern, order: Sequence[str] | None, sparse_output: bool
) -> Schedule:
    """Without an order, the loops follow the storage of one operand: that which leaves the fewest to be transposed."""
    if order is not None:
        return Schedule(list(order))
    reads = {key: read for key, read in notation.reads.items() if read.operand in formats}
    drivers = sorted(reads, key=lambda key: (formats[reads[key].operand].is_dense, not needs(pattern, key)))
    levels = {key: level_indices(read, formats[read.operand]) for key, read in reads.items()}

    def led_by(first: Sequence[str]) -> Schedule:
        indices = [index for key in (*first, *drivers) for index in levels[key]]
        schedule = (_by_output if sparse_output else _by_entries)(notation, indices)
        schedule.add(_dense_order(notation, formats))
        return schedule

    def transposed(schedule: Schedule) -> int:
        return sum(bool(better_axes(notation, schedule, read, formats[read.operand])) for read in reads.values())

    return min((led_by([key]) for key in drivers), key=transposed, default=led_by([]))


def _in_order(notation: Notation, index: Poly) -> list[str]:
    """The variables of an index, the output's first."""
    return [name for name in notation.variables if name in index.symbols]


def _by_entries(notation: Notation, indices: Sequence[Poly]) -> Schedule:
    """Scatter order: each stored entry is read once, and added to all elements of the output that it belongs to."""
    schedule = Schedule()
    for index in indices:
        moving = schedule.in_loops(index)
        names = [name for name in _in_order(notation, moving) if name not in schedule.loops]
        units = [name for name in names if abs(coefficient(moving, name)) == 1]
        if len(names) > 1 and units:
            schedule.add_coordinate(index, units[0])
        else:
            schedule.add(names[::-1])
    return schedule


def _by_output(notation: Notation, indices: Sequence[Poly]) -> Schedule:
    """Gather order: the output's entries come sorted, or at least its rows do."""
    schedule = Schedule()
    names = [name for index in indices for name in _in_order(notation, index)]
    kept = [name for name in (*names, *notation.kept) if name in notation.kept]
    if any(len(index.symbols) > 1 for index in indices):
        schedule.add(kept)
    else:
        schedule.add(list(dict.fromkeys(kept))[: len(notation.kept) - 1])
    schedule.add(names)
    return schedule


def _dense_order(notation: Notation, formats: Formats) -> list[str]:
    """The indices in an order that puts innermost the one along which most dense operands are contiguous."""
    accesses = [one for one in (notation.target, *notation.reads.values()) if one.index and one.operand not in formats]
    return sorted(notation.variables, key=lambda name: sum(name in one.index[-1].symbols for one in accesses))


def better_axes(notation: Notation, schedule: Schedule, read: Access, format: Format) -> tuple[int, ...] | None:
    """The order of levels to transpose to, so that no fibre is read again and again. None if the format suits."""
    depths: list[int] = []
    for index in level_indices(read, format):
        loops = [schedule.loops.index(name) for name in schedule.in_loops(index).symbols]
        long = [schedule.loops.index(name) for name in schedule.in_loops(index).symbols if name in notation.kept]
        depths.append(min(long or loops, default=max(depths, default=-1)))
    if all(kind == "dense" or depths[at] == max(depths[: at + 1]) for at, kind in enumerate(format.levels)):
        return None
    return tuple(axis for _, axis in sorted(zip(depths, format.axes, strict=True), key=lambda pair: pair[0]))


def output_axes(notation: Notation, schedule: Schedule) -> tuple[tuple[int, ...], int]:
    """The order of axes in which the loops make the output's entries, and for how many of those they come sorted."""
    index, axes = notation.target.index, list[int]()
    for name in schedule.loops:
        if var(name) not in index:
            break
        axes.append(index.index(var(name)))
    return (*axes, *(axis for axis in range(len(index)) if axis not in axes)), len(axes)
