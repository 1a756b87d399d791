"""Recognises the cycles whose trip count is known on entry."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from dataflow.algebra.poly import Poly, minimum, var
from dataflow.algebra.span import direction_of
from dataflow.freeze.conditions import cases, integer_form
from dataflow.freeze.structure import Assign, Cycle, Item, Jump, Test, assigned_in, items_in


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


def as_counted(cycle: Cycle, is_integer: Callable[[str], bool]) -> Counted | None:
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
        pure = all(atom.kind != "element" for atom in value.atoms())
        return (
            pure
            and value.symbols.isdisjoint(changing)
            and all(not s.startswith("@") and is_integer(s) for s in value.symbols)
        )

    steps = {name: value - var(name) for name, value in values.items() if name not in irregular}
    steps = {name: step for name, step in steps.items() if is_fixed(step) and step != 0}
    for position, test, so_far in tests:
        head, tail = cycle.body[:position], cycle.body[position + 1 :]
        # The head is translated twice, so loops in it would multiply.
        if any(isinstance(item, Cycle) for item in items_in(head)):
            return None
        for counter, step in steps.items():
            staying = cases(test.condition, bool(test.otherwise), is_integer) or []
            if len(staying) != 1 or (
                not step.is_constant and sum(isinstance(i, Jump) for i in items_in(cycle.body)) > 1
            ):
                continue
            limits = [_limit(c.subs(so_far), counter, direction_of(step), is_fixed) for c in staying[0]]
            if limits and None not in limits and all(irregular.isdisjoint(c.symbols) for c in staying[0]):
                last = minimum(*(limit for limit in limits if limit is not None)) * direction_of(step)
                (jump,) = test.then + test.otherwise
                assert isinstance(jump, Jump)
                return Counted(head, tail, jump, counter, last, steps)
    return None


def _limit(constraint: Poly, counter: str, direction: int, is_fixed: Callable[[Poly], bool]) -> Poly | None:
    """`L` such that the constraint says `direction * counter <= L`."""
    slope, rest = constraint.linear_in(counter) or (None, None)
    if slope is None or rest is None or not is_fixed(rest) or (slope.value or 0) * direction >= 0:
        return None
    return rest // (slope * -direction)
