"""How far each index runs, worked out from the operands' shapes, which may be numbers or symbols."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from dataflow.compiler.algebra import ZERO, Poly, as_poly, maximum, minimum
from dataflow.sparse.notation.syntax import Access, Notation, coefficient

Shape = tuple[Poly, ...]


class Range(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: Poly
    high: Poly

    @property
    def length(self) -> int:
        """The number of values, or 0 unless that is a constant."""
        return (self.high - self.low + 1).value or 0


Ranges = Mapping[str, Range]


class Use(NamedTuple):
    access: Access
    axis: int
    size: Poly

    @property
    def at(self) -> Poly:
        return self.access.index[self.axis]

    def told(self) -> tuple[str | Poly, ...]:
        return f"axis {self.axis} of {self.access.operand!r} has length ", self.size


Require = Callable[[Poly, tuple[str | Poly, ...]], None]
"""Takes a value that must not be negative, and the message for when it is."""


def whole(extents: Mapping[str, Poly]) -> dict[str, Range]:
    return {name: Range(ZERO, extent - 1) for name, extent in extents.items()}


def reach(index: Poly, ranges: Ranges) -> Range:
    """The least and the greatest value of an affine index."""
    low = high = as_poly(index.offset)
    for name in sorted(index.symbols):
        step = coefficient(index, name)
        first, last = ranges[name] if step > 0 else ranges[name][::-1]
        low, high = low + first * step, high + last * step
    return Range(low, high)


def uses(notation: Notation, shapes: Mapping[str, Shape]) -> Iterator[Use]:
    for access in (notation.target, *notation.reads.values()):
        yield from (Use(access, axis, size) for axis, size in enumerate(shapes.get(access.operand, ())))


def defining_uses(notation: Notation, shapes: Mapping[str, Shape], given: Mapping[str, int]) -> list[Use]:
    """The axes that an index runs along from end to end. In `x[i + 1] - x[i]`, `x` only limits `i`."""
    every = list(uses(notation, shapes))
    shifted = {
        (use.access.operand, use.axis, name) for use in every if not use.at.single_factor for name in use.at.symbols
    }
    return [
        use
        for use in every
        if (name := use.at.single_factor) and name not in given and (use.access.operand, use.axis, name) not in shifted
    ]


def extents_of(
    notation: Notation, shapes: Mapping[str, Shape], given: Mapping[str, int], require: Require
) -> dict[str, Poly]:
    """How many values each index takes. `shapes` may lack the output's."""
    first_uses: dict[str, Use] = {}
    for use in defining_uses(notation, shapes, given):
        first = first_uses.setdefault(name := str(use.at), use)
        message = (f"the index {name} has two ranges: ", *first.told(), f" in {first.access}, but ", *use.told())
        for difference in (first.size - use.size, use.size - first.size):
            require(difference, (*message, f" in {use.access}"))
    extents = {name: as_poly(size) for name, size in given.items()} | {n: use.size for n, use in first_uses.items()}
    every = _outermost(list(uses(notation, shapes)))
    while missing := [name for name in notation.variables if name not in extents]:
        for name in missing:
            if limiting := [use for use in every if use.at.symbols - extents.keys() == {name}]:
                extents[name] = minimum(*(_longest(name, use, extents) for use in limiting))
                break
        else:
            raise notation.error(
                f"the index {missing[-1]} has no range, since no shape tells it. "
                f"Give one, as in generic(..., ranges={{{missing[-1]!r}: 3}})."
            )
    if notation.target.operand not in shapes:
        every += (Use(notation.target, axis, size) for axis, size in enumerate(output_shape(notation, extents)))
    for use in every:
        _require_inside(use, extents, require)
    return {name: extents[name] for name in notation.variables}


def _outermost(every: list[Use]) -> list[Use]:
    """Of uses that differ only by a constant, as a stencil's do, the first and the last stand for all."""
    offsets: dict[tuple[object, Poly], list[int]] = {}
    for use in every:
        offsets.setdefault((use.at.non_constant_part, use.size), []).append(int(use.at.offset))
    ends = {key: (min(found), max(found)) for key, found in offsets.items()}
    return [use for use in every if use.at.offset in ends[use.at.non_constant_part, use.size]]


def output_shape(notation: Notation, extents: Mapping[str, Poly]) -> Shape:
    """The smallest shape that holds every element which is written."""
    return tuple(
        extents[at.single_factor] if at.single_factor else maximum(0, reach(at, whole(extents)).high + 1)
        for at in notation.target.index
    )


def _longest(name: str, use: Use, extents: Mapping[str, Poly]) -> Poly:
    """The largest extent of `name` that keeps a use in bounds. At least 1 on a non-empty axis, so a misfit raises."""
    step, rest = coefficient(use.at, name), reach(use.at, whole(extents) | {name: Range(ZERO, ZERO)})
    room = use.size - 1 - rest.high if step > 0 else rest.low
    return maximum(room // abs(step) + 1, minimum(use.size, 1))


def _require_inside(use: Use, extents: Mapping[str, Poly], require: Require) -> None:
    low, high = reach(use.at, whole(extents))
    names = sorted(use.at.symbols)
    running = [part for name in names for part in (f", with {name} in 0:", extents[name])]
    for end, margin in ((low, low), (high, use.size - 1 - high)):
        if margin != 0:
            message = (f"{use.access} reaches the index ", end, *running, ", but ", *use.told())
            require(maximum(margin, *(-extents[name] for name in names)), message)
