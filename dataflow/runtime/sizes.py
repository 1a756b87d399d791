"""Works out symbols from the shapes and strides of a call's arrays."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from dataflow.algebra.poly import Poly, as_poly
from dataflow.errors import ArgumentError


class Equation(NamedTuple):
    declared: Poly
    actual: int
    source: str
    """Such as "the shape of 'A'"."""


def infer(equations: Sequence[Equation], values: dict[str, int], sources: dict[str, str]) -> None:
    """Add to `values` each symbol that an equation leaves only one choice for, and to `sources` where it came from."""
    progress = True
    while progress:
        progress = False
        for declared, actual, source in equations:
            unknown = declared.symbols - values.keys()
            if (
                len(unknown) == 1
                and (solution := _solve(declared, name := min(unknown), actual, values, source)) is not None
            ):
                values[name], sources[name], progress = solution, source, True


def _solve(declared: Poly, name: str, actual: int, values: Mapping[str, int], source: str) -> int | None:
    known = declared.subs({other: as_poly(values[other]) for other in declared.symbols - {name}})
    if name not in known.symbols:
        return None
    if (line := known.linear_in(name)) is not None:
        solution = (actual - line[1]) * (1 / Fraction(line[0].offset))
        if solution.value is None:
            raise ArgumentError(
                f"{source} has the size {actual} where {declared} is declared, which no integer {name} gives"
            )
        return solution.value
    return _search(known, name, actual)


def _search(known: Poly, name: str, actual: int) -> int | None:
    """For sizes such as `N*N` and `2**K`, which rise strictly: the one value that is not negative, by bisection."""
    if any(coefficient < 0 for monomial, coefficient in known.terms.items() if monomial):
        return None
    if any(
        atom.kind != "pow" or (atom.args[0].value or 0) < 2 or atom.args[1].single_factor != name
        for atom in known.atoms()
    ):
        return None
    most = 64 if any(known.atoms()) else 2 * actual + 2 + abs(int(known.offset))
    found = bisect_left(range(most), actual, key=lambda guess: known.evaluate({name: guess}))
    return found if known.evaluate({name: found}) == actual else None
