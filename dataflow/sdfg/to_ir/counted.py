"""Recognises the cycles whose trip count is known on entry."""

import ast
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from dataflow.compiler.algebra import Atom, Poly, as_poly, direction_of, maximum, minimum, power, symbols_among, var
from dataflow.compiler.algebra.poly import ceil_log
from dataflow.compiler.ir.affine import Cases
from dataflow.sdfg.conditions import cases, integer_form
from dataflow.sdfg.to_ir.structure import Assign, Cycle, Item, Jump, Test, assigned_in, cycles_in, items_in

Predicate = Callable[[str], bool]


class Counted(NamedTuple):
    """`head`, then the test, then `tail`, and again. All expressions are in the user's names, as they are on entry."""

    head: list[Item]
    tail: list[Item]
    exit: Jump
    counter: str
    last: Poly
    """The counter's last value, at the start of an iteration, that passes the test."""
    steps: dict[str, Poly]
    """What each iteration adds to the counter, and to any other variable that moves evenly."""
    on_entry: tuple[Poly, ...] = ()
    """The parts of the test that can only fail the first time. None may be negative."""


class _Iteration:
    """What one iteration of a cycle does to the integers, and the tests that may end it."""

    def __init__(self, cycle: Cycle, is_integer: Predicate, divides_whole: Predicate = lambda name: False) -> None:
        self.body, self.is_integer = cycle.body, is_integer
        self.changing = assigned_in(cycle.body)
        self.irregular = assigned_in([item for item in cycle.body if not isinstance(item, Assign)])
        self.values: dict[str, Poly] = {}
        """At its end, in terms of those at its start."""
        self.truncates = False
        """Whether `/` was read as `//`, which is the same only for what is not negative."""
        self._tests: list[tuple[int, Test, dict[str, Poly]]] = []
        for position, item in enumerate(cycle.body):
            if isinstance(item, Assign):
                source = _rounded(item.value) if divides_whole(item.name) else item.value
                self.truncates |= source is not item.value
                value = integer_form(source, is_integer) if is_integer(item.name) else None
                is_known = value is not None and self.irregular.isdisjoint(value.symbols)
                self.values[item.name] = value.subs(self.values) if value is not None and is_known else var("@unknown")
            elif isinstance(item, Test) and [type(part) for part in item.then + item.otherwise] == [Jump]:
                self._tests.append((position, item, dict(self.values)))
        self.values = {name: value for name, value in self.values.items() if name not in self.irregular}
        steps = {name: value - var(name) for name, value in self.values.items()}
        self.steps = {name: step for name, step in steps.items() if self.is_fixed(step) and step != 0}

    @cached_property
    def has_one_exit(self) -> bool:
        return sum(isinstance(item, Jump) for item in items_in(self.body)) == 1

    def is_fixed(self, value: Poly) -> bool:
        reads_data = any(atom.kind == "element" for atom in value.atoms())
        return not reads_data and all(
            name not in self.changing and name[0] != "@" and self.is_integer(name) for name in value.symbols
        )

    def exits(self) -> Iterator[tuple[list[Item], list[Item], Jump, Cases]]:
        """For each test: the items before it and after it, its jump, and the cases in which the cycle goes on."""
        for position, test, so_far in self._tests:
            head, tail = self.body[:position], self.body[position + 1 :]
            if cycles_in(head):  # the head is translated twice, so loops in it would multiply
                return
            staying = cases(test.condition, bool(test.otherwise), self.is_integer) or []
            (jump,) = test.then + test.otherwise
            assert isinstance(jump, Jump)
            if all(self.irregular.isdisjoint(symbols_among(*case)) for case in staying):
                yield head, tail, jump, [[part.subs(so_far) for part in case] for case in staying]

    def limit(self, staying: Cases, counter: str, way: int, may_be_unequal: bool) -> tuple[Poly, list[Poly]] | None:
        """The last value that passes the test as the counter goes one way, and the parts that only fail at first."""
        if may_be_unequal and _is_inequality(staying):
            staying = [case for case in staying if _slope(case[0], counter, self.is_fixed) == -way]
        if len(staying) != 1 or None in (slopes := [_slope(part, counter, self.is_fixed) for part in staying[0]]):
            return None
        falling = {part: slope for part, slope in zip(staying[0], slopes, strict=True) if slope and slope * way < 0}
        if not falling:
            return None
        last = minimum(*((part - var(counter) * slope) // abs(slope) for part, slope in falling.items())) * way
        return last, [part for part in staying[0] if part not in falling]


def as_counted(cycle: Cycle, is_integer: Predicate, assume_it_ends: bool = False) -> Counted | None:
    """With `assume_it_ends`, a loop whose only way out is `i != N` counts too."""
    each = _Iteration(cycle, is_integer)
    for head, tail, jump, staying in each.exits():
        for counter, step in each.steps.items():
            way = direction_of(step)
            found = each.limit(staying, counter, way, assume_it_ends and each.has_one_exit and step == way)
            if found is not None and (step.is_constant or each.has_one_exit):
                return Counted(head, tail, jump, counter, found[0], each.steps, tuple(found[1]))
    return None


class Scaling(NamedTuple):
    """`i = base*i + shift`, or if it does not grow, `i = (i + shift) // base` with a shift of 0 or `base - 1`."""

    base: int
    shift: int
    grows: bool

    @staticmethod
    def of(name: str, value: Poly) -> "Scaling | None":
        if (line := value.linear_in(name)) and (line[0].value or 0) > 1 and line[1].value is not None:
            return Scaling(int(line[0].offset), line[1].value, grows=True)
        if isinstance(atom := value.single_factor, Atom) and atom.kind == "floordiv":
            shift, base = (atom.args[0] - var(name)).value, atom.args[1].value or 0
            if base > 1 and shift is not None and shift in (0, base - 1):
                return Scaling(base, shift, grows=False)
        return None

    def distance(self, value: Poly) -> Poly:
        """From the value that a step leaves alone, in units that each step multiplies or divides by the base."""
        return value * (self.base - 1) + self.shift if self.grows else value - bool(self.shift)

    def after(self, start: Poly, trips: Poly) -> Poly:
        factor = power(as_poly(self.base), trips)
        if self.grows:
            return (self.distance(start) * factor - self.shift) // (self.base - 1)
        return self.distance(start) // factor + bool(self.shift)


class Geometric(NamedTuple):
    """Like `Counted`, for a counter that is multiplied or divided."""

    head: list[Item]
    tail: list[Item]
    exit: Jump
    counter: str
    last: Poly
    steps: dict[str, Poly]
    scaling: Scaling
    has_one_exit: bool

    def trips(self, start: Poly, last: Poly) -> Poly | None:
        """It is assumed to end. With one exit, a counter that would never get anywhere has then no trip to make."""
        low, high = map(self.scaling.distance, (start, last) if self.scaling.grows else (last, start))
        if low.offset < 1 if low.is_constant else not self.has_one_exit:
            return None
        return ceil_log(high // maximum(1, low) + 1, as_poly(self.scaling.base))


def as_geometric(cycle: Cycle, is_integer: Predicate, divides_whole: Predicate) -> Geometric | None:
    """`divides_whole` says of a symbol whether `i = i / 2` drops the fraction."""
    each = _Iteration(cycle, is_integer, divides_whole)
    for head, tail, jump, staying in each.exits():
        for counter, value in each.values.items():
            if (scaling := Scaling.of(counter, value)) is not None:
                # A halving that goes on while `i != 0` either gets there from above, or never ends.
                is_plain = not each.truncates and symbols_among(*chain(*staying)) == {counter}
                stops = is_plain and not scaling.grows and each.has_one_exit
                found = each.limit(staying, counter, 1 if scaling.grows else -1, stops)
                if found is not None and not found[1] and (len(staying) == 1 or scaling.distance(found[0]) in (1, 2)):
                    return Geometric(head, tail, jump, counter, found[0], each.steps, scaling, each.has_one_exit)
    return None


def _rounded(value: ast.expr) -> ast.expr:
    match value:
        case ast.BinOp(dividend, ast.Div(), divisor):
            return ast.BinOp(dividend, ast.FloorDiv(), divisor)
    return value


def _is_inequality(staying: list[list[Poly]]) -> bool:
    return [len(case) for case in staying] == [1, 1] and staying[0][0] + staying[1][0] == -2


def _slope(constraint: Poly, counter: str, is_fixed: Callable[[Poly], bool]) -> int | None:
    """How the constraint changes with the counter, if nothing else in it changes."""
    line = constraint.linear_in(counter)
    return line[0].value if line is not None and is_fixed(line[1]) else None
