"""Recognises the cycles whose trip count is known on entry."""

from collections.abc import Callable
from typing import NamedTuple

from dataflow.compiler.algebra import Poly, direction_of, minimum, symbols_among, var
from dataflow.sdfg.conditions import cases, integer_form
from dataflow.sdfg.to_ir.structure import Assign, Cycle, Item, Jump, Test, assigned_in, cycles_in, items_in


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


def as_counted(cycle: Cycle, is_integer: Callable[[str], bool], assume_it_ends: bool = False) -> Counted | None:
    """With `assume_it_ends`, a loop whose only way out is `i != N` counts too."""
    changing = assigned_in(cycle.body)
    irregular = assigned_in([item for item in cycle.body if not isinstance(item, Assign)])
    values: dict[str, Poly] = {}
    tests: list[tuple[int, Test, dict[str, Poly]]] = []
    for position, item in enumerate(cycle.body):
        if isinstance(item, Assign):
            value = integer_form(item.value, is_integer) if is_integer(item.name) else None
            is_known = value is not None and irregular.isdisjoint(value.symbols)
            values[item.name] = value.subs(values) if value is not None and is_known else var("@unknown")
        elif isinstance(item, Test) and [type(part) for part in item.then + item.otherwise] == [Jump]:
            tests.append((position, item, dict(values)))

    def is_fixed(value: Poly) -> bool:
        reads_data = any(atom.kind == "element" for atom in value.atoms())
        return not reads_data and all(s not in changing and s[0] != "@" and is_integer(s) for s in value.symbols)

    steps = {name: value - var(name) for name, value in values.items() if name not in irregular}
    steps = {name: step for name, step in steps.items() if is_fixed(step) and step != 0}
    for position, test, so_far in tests:
        head, tail = cycle.body[:position], cycle.body[position + 1 :]
        # The head is translated twice, so loops in it would multiply.
        if cycles_in(head):
            return None
        one_exit = sum(isinstance(item, Jump) for item in items_in(cycle.body)) == 1
        for counter, step in steps.items():
            way, staying = direction_of(step), cases(test.condition, bool(test.otherwise), is_integer) or []
            if assume_it_ends and one_exit and step == way and _is_inequality(staying):
                staying = [case for case in staying if _slope(case[0].subs(so_far), counter, is_fixed) == -way]
            if len(staying) != 1 or not (step.is_constant or one_exit):
                continue
            parts = [part.subs(so_far) for part in staying[0]]
            slopes = [_slope(part, counter, is_fixed) for part in parts]
            if None in slopes or not irregular.isdisjoint(symbols_among(*staying[0])):
                continue
            falling = {part: slope for part, slope in zip(parts, slopes, strict=True) if slope and slope * way < 0}
            if falling:
                last = minimum(*((part - var(counter) * slope) // abs(slope) for part, slope in falling.items())) * way
                (jump,) = test.then + test.otherwise
                assert isinstance(jump, Jump)
                return Counted(head, tail, jump, counter, last, steps, tuple(p for p in parts if p not in falling))
    return None


def _is_inequality(staying: list[list[Poly]]) -> bool:
    return [len(case) for case in staying] == [1, 1] and staying[0][0] + staying[1][0] == -2


def _slope(constraint: Poly, counter: str, is_fixed: Callable[[Poly], bool]) -> int | None:
    """How the constraint changes with the counter, if nothing else in it changes."""
    line = constraint.linear_in(counter)
    return line[0].value if line is not None and is_fixed(line[1]) else None
