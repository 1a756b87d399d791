"""What a compiled function takes for granted about the sizes and integers that it is called with.

Sizes stay symbolic, but NumPy's rules fork on them: a slice is cut short or not, an axis of 1 is stretched or not. Each
such question is answered as the call at hand answers it, and the answer is kept as a guard. A later call that fails a
guard is compiled anew.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dataflow.compiler.algebra import Atom, Poly, maximum, strongest, var

Reach = Mapping[str, tuple[Poly, ...]]
"""For some symbols, values of which the largest in magnitude bounds that of the symbol."""

_BEYOND_ANY_LIMIT = 1 << 128


def magnitude(value: Poly, reach: Reach, given: Mapping[str, int]) -> int:
    """A bound on the absolute value, and on that of each step in computing it."""
    total = 0
    for monomial, coefficient in value.terms.items():
        term = abs(coefficient.numerator)
        for factor in monomial:
            term *= max(1, _factor_magnitude(factor, reach, given))
        total += term
    return total


def _factor_magnitude(factor: str, reach: Reach, given: Mapping[str, int]) -> int:
    if not isinstance(factor, Atom):
        if factor in given:
            return abs(given[factor])
        return max(magnitude(end, reach, given) for end in reach[factor]) if factor in reach else _BEYOND_ANY_LIMIT
    parts = [magnitude(arg, reach, given) for arg in factor.args]
    if factor.kind == "pow":
        return min(parts[0] ** min(parts[1], 128), _BEYOND_ANY_LIMIT)
    if max(parts) >= 2**63:
        return _BEYOND_ANY_LIMIT
    return parts[0] if factor.kind == "floordiv" else parts[1] if factor.kind == "mod" else max(parts)


@dataclass
class Assumptions:
    example: dict[str, int] = field(default_factory=dict)
    """The value of each of the arguments' symbols in the call at hand. Later symbols give way to earlier ones."""
    sizes: set[str] = field(default_factory=set)
    """Those that are lengths or strides, and not the user's own integers."""
    free: set[str] = field(default_factory=set)
    """The symbols of a program's graph, which have no value at hand."""
    equal: dict[str, Poly] = field(default_factory=dict)
    """Symbols that have been replaced, in terms of the others."""
    non_negative: list[Poly] = field(default_factory=list)
    non_zero: list[Poly] = field(default_factory=list)
    small: list[tuple[Poly, Reach, int]] = field(default_factory=list)
    """Values whose magnitude stays below a limit."""

    def value_of(self, value: Poly) -> int | None:
        """In the call at hand, if that alone decides it."""
        try:
            return value.evaluate(self.example) if value.symbols <= self.example.keys() else None
        except (ArithmeticError, ValueError):
            return None

    def is_non_negative(self, value: Poly) -> bool | None:
        if (actual := self.value_of(value)) is None:
            return None
        self.adopt(value if actual >= 0 else -value - 1)
        return actual >= 0

    def adopt(self, value: Poly) -> None:
        """Holds every call to the value not being negative."""
        if not value.is_constant:
            self.non_negative = list(strongest((*self.non_negative, value)))

    def is_zero(self, value: Poly) -> bool | None:
        if (actual := self.value_of(value := value.subs(self.equal))) is None:
            return None
        if not value.is_constant:
            (self.non_zero.append if actual else self._equate)(value)
        return not actual

    def is_valid_size(self, value: Poly) -> bool:
        """Whether it can be worked out and is not negative. Only calls are held to that; proofs do not count on it."""
        if value.symbols and value.symbols <= self.free:  # a graph checks the shapes of its results itself
            return True
        if (actual := self.value_of(value)) is None or actual < 0:
            return False
        if not value.is_constant and value not in self.non_negative:
            self.non_zero.append(maximum(0, value + 1))
        return True

    def is_small(self, value: Poly, reach: Reach, limit: int) -> bool:
        if magnitude(value, reach, self.example) >= limit:
            return False
        if not value.is_constant and (value, reach, limit) not in self.small:
            self.small.append((value, reach, limit))
        return True

    def _equate(self, zero: Poly) -> None:
        """One symbol fewer, if one can be solved for: loops only fuse if their lengths are written alike."""
        latest_first = list(reversed(self.example))
        for name in sorted(latest_first, key=lambda name: name not in self.sizes):
            if (line := zero.linear_in(name)) is not None and line[0] in (1, -1):
                solution = {name: var(name) - zero * line[0]}
                self.equal = {old: value.subs(solution) for old, value in self.equal.items()} | solution
                return
        self.non_negative += [zero, -zero]

    def involving(self, names: set[str]) -> "Assumptions":
        """Those that a change to these symbols can break."""

        def reaches(value: Poly, reach: Reach) -> bool:
            return not names.isdisjoint(value.symbols.union(*(end.symbols for ends in reach.values() for end in ends)))

        return Assumptions(
            equal={name: value for name, value in self.equal.items() if name in names or reaches(value, {})},
            non_negative=[value for value in self.non_negative if reaches(value, {})],
            non_zero=[value for value in self.non_zero if reaches(value, {})],
            small=[one for one in self.small if reaches(*one[:2])],
        )

    def hold_for(self, given: Mapping[str, int]) -> bool:
        try:
            return (
                all(given[name] == value.evaluate(given) for name, value in self.equal.items())
                and all(value.evaluate(given) >= 0 for value in self.non_negative)
                and all(value.evaluate(given) for value in self.non_zero)
                and all(magnitude(value, reach, given) < limit for value, reach, limit in self.small)
            )
        except (ArithmeticError, ValueError):
            return False
