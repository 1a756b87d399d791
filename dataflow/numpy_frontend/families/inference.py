"""Type and shape inference for a library's call, by trying it with other sizes and other data."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dataflow.compiler.algebra import Poly
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.trees import containers_in
from dataflow.numpy_frontend.families.examples import Data, SomeArray, SomeInteger, SomeSparse, Trial, stand_ins
from dataflow.numpy_frontend.families.sizes import formula
from dataflow.numpy_frontend.families.trials import Kind, Outcome, tried

SMALL = 8
"""Integers up to this mostly mean something, such as an axis or a number of coordinates, so they are not scaled."""
_STARTS = (11, 70)
"""What the least of the others is scaled to. The second is for filters, which need some length."""
_AFFORDABLE = 1 << 17
_AFFORDABLE_IF_CUBIC = 1 << 12

Values = dict[Poly, int]


@dataclass
class Inference:
    """`outcomes` has the trials that succeeded. The first is the most typical. There are none unless all agree."""

    b: Builder
    function: Callable[..., Any]
    arguments: Any
    module: str
    name: str

    def __post_init__(self) -> None:
        self.given = list(stand_ins(self.arguments))
        self.sizes = [size for one in self.given if isinstance(one, SomeArray | SomeSparse) for size in one.sizes]
        self.actual = self._at_hand()
        self.outcomes = self._first()
        self.outcomes += self._others(self.outcomes[0].trial) if self.outcomes else []
        if self.outcomes and not self._agree():  # such as a list with an item for each row
            self.outcomes = self._with_each_data(self.actual) if all(map(self._is_known, self.actual)) else []
        self.varied = [one for one in self.actual if len({each.trial.integers[one] for each in self.outcomes}) > 1]
        if self._agree():
            self._guard()
        else:
            self.outcomes = []

    # Choosing the trials

    def _is_known(self, integer: Poly) -> bool:
        return self.b.assumptions.value_of(integer) is not None

    def _at_hand(self) -> Values:
        """Each integer in the call at hand. Where only a run knows it, a guess: sizes tend to be equal."""
        value_of, sizes = self.b.assumptions.value_of, self.sizes
        usual = max([2, *(value_of(size) or 0 for size in sizes)]) if any(map(self._is_known, sizes)) else _STARTS[0]

        def guess(size: Poly) -> int:
            known = self.b.assumptions.example
            value = size.evaluate({name: known.get(name, usual) for name in size.symbols})
            return value if self._is_known(size) or 2 <= value <= 4 * usual else usual

        others = {one.value: value_of(one.value) for one in self.given if isinstance(one, SomeInteger)}
        guesses = {one: 2 if value is None else value for one, value in others.items()}
        return guesses | {size: guess(size) for size in sizes}

    def _scaled(self, start: int, gap: int) -> Values:
        """Smaller integers in the same order. Those that differ by 1 or 2 still do."""
        large = sorted({value for value in self.actual.values() if value > SMALL})
        new = dict.fromkeys(large[:1], start)
        for lower, value in pairwise(large):
            new[value] = new[lower] + (value - lower if value - lower <= 2 else gap)
        return {one: new.get(value, value) for one, value in self.actual.items()}

    def _is_affordable(self, values: Values) -> bool:
        limit = _AFFORDABLE_IF_CUBIC if "linalg" in self.module else _AFFORDABLE
        arrays = [math.prod(values[size] for size in one.sizes) for one in self.given if isinstance(one, SomeArray)]
        numbers = math.prod(max(1, values[one.value]) for one in self.given if isinstance(one, SomeInteger))
        are_few = "linalg" not in self.module or max(values.values(), default=0) <= limit
        return are_few and max([numbers, *arrays]) <= limit

    def _try(self, values: Values, data: Data) -> list[Outcome]:
        outcome = tried(self.function, self.arguments, Trial(values, data, "linalg" in self.module))
        return [] if outcome is None else [outcome]

    def _with_each_data(self, values: Values) -> list[Outcome]:
        found = [one for data in Data if data is not Data.WIDE for one in self._try(values, data)]
        return found or self._try(values, Data.WIDE)

    def _first(self) -> list[Outcome]:
        """At the smallest sizes that the function accepts. An integer that only a run knows may be an axis."""
        unknown = [one for one in self.actual if one not in self.sizes and not self._is_known(one)]
        candidates = [*(self._scaled(start, 3) for start in _STARTS), self.actual]
        candidates[1:1] = [candidates[0] | dict.fromkeys(unknown, 0)] if unknown else []
        for values in candidates:
            is_worth_it = values in (self.actual, candidates[0]) or self._is_affordable(values)
            if is_worth_it and (found := self._with_each_data(values)):
                return found
        return []

    def _others(self, first: Trial) -> list[Outcome]:
        if not self._is_affordable(base := dict(first.integers)) and base == self.actual:
            return []
        seen, found = [base], []
        for values in self._variations(base):
            if values not in seen and (values != self.actual or self._is_affordable(values)):
                seen.append(values)
                found += self._try(values, first.data)
        return found

    def _variations(self, base: Values) -> Iterator[Values]:
        """All integers at once; then each alone, and with those that equal it, past the others on either side."""
        start = min((value for value in base.values() if value > SMALL), default=0)
        if base != self.actual:
            yield from (self._scaled(start + 5, 5), self._scaled(start + 10, 4), self.actual)
        movable = [one for one, value in base.items() if value > 1 or not self._is_known(one)]
        yield base | {one: base[one] + 1 for one in movable}
        least, most = dict.fromkeys(movable, 2), 2 * max(base.values(), default=0) + 3
        for one in movable:
            for group in ([one], [other for other in movable if base[other] == base[one]]):
                yield base | least | dict.fromkeys(group, 3)
                # A small one stays small: it may be an exponent, as the number of a histogram's axes is.
                for value in (base[one] + 1, 2, most if base[one] > SMALL else base[one] + 2):
                    yield base | dict.fromkeys(group, value)
            if not self._is_known(one):  # no guard keeps it from being 1, which may change a rank
                yield base | {one: 1}

    # Conclusions

    def _agree(self) -> bool:
        """A list of numbers, such as a point's neighbours, may have any length whatever the trials show."""
        lists = [one for outcome in self.outcomes for one in containers_in(outcome.result) if isinstance(one, list)]
        is_open = not all(one and all(isinstance(item, np.ndarray) for item in one) for one in lists)
        return not is_open and len({outcome.structure for outcome in self.outcomes}) == 1

    def _guard(self) -> None:
        """Later calls must lie within what was tried. Small sizes are special in many functions."""
        for one, value in self.actual.items():
            if self._is_known(one) and not (one in self.varied and self.b.holds(one - 2)):
                self.b.same(one, value)

    def must_be_writable(self) -> set[SomeArray]:
        """The arrays that may not be read-only. That shows writes that no example brings about, as in `nan_to_num`."""
        first = self.outcomes[0].trial

        def takes(read_only: Collection[SomeArray]) -> bool:
            trial = Trial(first.integers, first.data, first.has_pivots, read_only)
            return tried(self.function, self.arguments, trial) is not None

        return set() if not first.arrays or takes(first.arrays) else {one for one in first.arrays if not takes([one])}

    @property
    def variants(self) -> list[tuple[Kind, ...]]:
        """The types that the results may have. There are several where the data decide, as for `eig`."""
        return list(dict.fromkeys(outcome.kinds for outcome in self.outcomes))

    def length(self, position: int, axis: int, usable: set[Poly]) -> Poly | None:
        """Of an axis of a result, in terms of the integers that are `usable` here. None if only a run can tell.

        A warning may mean that the function has adapted to a short example, as `welch` does.
        """
        is_pinned = not self.varied and all(map(self._is_known, self.actual))
        is_tried = all(one in self.varied or self._is_known(one) for one in self.actual)
        if not is_tried or (not is_pinned and any(outcome.has_warned for outcome in self.outcomes)):
            return None
        seen = [(outcome.trial.integers, outcome.leaves[position].shape[axis]) for outcome in self.outcomes]
        integers = sorted((one for one in self.varied if self._is_known(one) or one in usable), key=self._is_unknown)
        is_search = not any(length for _, length in seen)  # which has found nothing in the examples
        if is_search or (found := formula(seen, integers, halves="fft" in self.module)) is None:
            return None
        for one in integers:  # the trials cannot tell apart integers that were equal in all of them
            twins = [other for other in integers if all(values[one] == values[other] for values, _ in seen)]
            if self._is_known(one) and one != twins[0]:
                self.b.same(one, twins[0])
        return self.b.at_least_zero(self.b.simplified(found))

    def _is_unknown(self, integer: Poly) -> bool:
        return not self._is_known(integer)
