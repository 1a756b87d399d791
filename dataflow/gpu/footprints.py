"""Which part of each argument a call reads and writes, so that no more of a NumPy array is moved.

The accesses are kept as plain data beside the code. Propagation runs on them once the sizes are known, when every
question about them has an exact answer.
"""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from dataflow.compiler.algebra import Atom, Facts, Poly, Span, as_poly, regions, var
from dataflow.compiler.algebra.regions import Pattern
from dataflow.compiler.analysis.sites import Sites
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import containers_of
from dataflow.runtime.layouts import Ints

Part = tuple[slice, ...]
Patterns = tuple[Pattern, ...]
_MOST_PATTERNS = 64
"""Of an array with more different accesses, all is moved."""


class Moves(NamedTuple):
    inward: tuple[Part, ...]
    outward: Part | None


def recorded(program: ir.Program) -> dict[str, list[Any]]:
    """For each argument, its reads and its writes, as JSON."""
    sites = Sites(containers_of(program))
    found: dict[str, tuple[dict[Pattern, None], ...]] = {container.name: ({}, {}) for container in program.arguments}
    for statement, context in sites.of(program.body):
        for access in statement.accesses:
            if access.element.container in found:
                reads, writes = found[access.element.container]
                pattern = sites.pattern(context.axes, access.element.index, (), context.certain)
                if access.writes:
                    writes[pattern] = None
                if access.reads or access.reduction:
                    reads[pattern] = None
    return {name: [_side_as_json(list(side)) for side in sides] for name, sides in found.items()}


def _side_as_json(patterns: list[Pattern]) -> Any:
    if len(patterns) > _MOST_PATTERNS:
        names = [f"@any{axis}" for axis in range(len(patterns[0].index))]
        patterns = [Pattern(tuple((name, None) for name in names), tuple(map(var, names)), (), False)]
    return list(map(_pattern_as_json, patterns))


def _pattern_as_json(pattern: Pattern) -> Any:
    axes = [[name, span and list(map(_as_json, span))] for name, span in pattern.axes]
    return [axes, list(map(_as_json, pattern.index)), pattern.certain]


def _pattern(axes: Any, index: Any, certain: bool) -> Pattern:
    spans = tuple((name, span and Span(*map(_poly, span))) for name, span in axes)
    return Pattern(spans, tuple(map(_poly, index)), (), certain)


def _as_json(value: Poly) -> Any:
    return [
        [str(weight), [[f.kind, list(map(_as_json, f.args))] if isinstance(f, Atom) else f for f in monomial]]
        for monomial, weight in value.sorted_terms()
    ]


def _poly(terms: Any) -> Poly:
    def factor(given: Any) -> str:
        return given if isinstance(given, str) else Atom(given[0], tuple(map(_poly, given[1])))

    return Poly({tuple(map(factor, factors)): as_poly(Fraction(weight)).offset for weight, factors in terms})


class Footprint:
    """That of one argument."""

    def __init__(self, sides: list[Any]) -> None:
        self._reads, self._writes = (tuple(_pattern(*one) for one in side) for side in sides)
        self._symbols = sorted({name for one in (*self._reads, *self._writes) for name in one.free_symbols})

    def moves(self, shape: Ints, symbols: Mapping[str, Any]) -> Moves:
        return _moves(self._reads, self._writes, shape, tuple((name, int(symbols[name])) for name in self._symbols))


@lru_cache(maxsize=1 << 10)
def _moves(reads: Patterns, writes: Patterns, shape: Ints, symbols: tuple[tuple[str, int], ...]) -> Moves:
    """What is copied back but not sure to be written must be copied in, to come back unchanged."""
    values = {name: as_poly(value) for name, value in symbols}
    (read, _), (written, filled) = (_part(side, shape, values, side is writes) for side in (reads, writes))
    inward = [part for part in (read, None if filled else written) if part is not None]
    if len(inward) == 2 and (outer := next((a for a, b in (inward, inward[::-1]) if _holds(a, b)), None)) is not None:
        inward = [outer]
    return Moves(tuple(inward), written)


def _part(patterns: Patterns, shape: Ints, values: dict[str, Poly], asks_filled: bool) -> tuple[Part | None, bool]:
    """A box around the accesses, or None if there are none; and whether they are sure to touch all of it."""
    if not patterns or 0 in shape:
        return None, False
    # Sizes that fail one of the program's checks may give nonsense, such as a step of 0. The run will report them.
    with suppress(ArithmeticError, ValueError):
        known = [pattern.subs(values) for pattern in patterns]
        box = regions.hull(known, tuple(map(Span.of_size, shape)), Facts())
        ends = [(span.first.value, span.last.value, span.step.value) for span in box]
        if any(first is not None and last is not None and last < first for first, last, _ in ends):
            return None, False
        part = [
            slice(first, last + 1, step)
            for (first, last, step), size in zip(ends, shape, strict=True)
            if first is not None and last is not None and step and step > 0 and first >= 0 and last < size
        ]
        if len(part) == len(shape):
            runs = [one for one in known if _is_sure_to_run(one)]
            return tuple(part), asks_filled and bool(runs) and regions.fills(runs, box, Facts())
    return tuple(slice(0, size, 1) for size in shape), False


def _is_sure_to_run(pattern: Pattern) -> bool:
    nest = regions.nest_of(pattern, Facts())
    return not nest.empty and all(map(Facts().implies, nest.conditions))


def _holds(outer: Part, inner: Part) -> bool:
    return all(
        a == b or (a.step == 1 and a.start <= b.start and b.stop <= a.stop) for a, b in zip(outer, inner, strict=True)
    )
