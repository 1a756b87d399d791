"""What all subsets can be asked: whether one holds another."""

from __future__ import annotations

from dataflow.compiler.algebra import Facts, boxes, symbols_among, var
from dataflow.compiler.algebra.assumptions import Assumptions, joined, margins
from dataflow.compiler.algebra.regions import Box
from dataflow.config import Config


class BoxSet:
    """Some elements of an array: a `Range`, an `Indices` or a `SubsetUnion`."""

    @property
    def boxes(self) -> list[Box]:
        """The strided boxes that it is made of."""
        raise NotImplementedError

    @property
    def assumptions(self) -> Assumptions:
        """What the symbols in it were made with."""
        raise NotImplementedError

    @property
    def free_symbols(self) -> set[str]:
        return set(symbols_among(*(span for box in self.boxes for span in box)))

    def covers(self, other: BoxSet) -> bool:
        """Whether it is proved that every element of the other is one of this one's."""
        if not isinstance(other, BoxSet):
            raise TypeError(f"a subset covers another subset, not {other!r}. Make one with Range.from_string.")
        facts = known_about(self, other)
        if Config.get_bool("optimizer.symbolic_positive"):
            facts = _with_positive_symbols(facts, [*self.boxes, *other.boxes])
        for whole in self.boxes:
            for part in other.boxes:
                require_one_rank(whole, part, "compare")
        return all(any(boxes.covers(whole, part, facts) for whole in self.boxes) for part in other.boxes)

    covers_precise = covers


def known_about(*subsets: BoxSet) -> Facts:
    return Facts().given(*margins(joined(*(subset.assumptions for subset in subsets))))


def _with_positive_symbols(facts: Facts, parts: list[Box]) -> Facts:
    """Sizes are positive. A symbol that a range starts at may be an index, so it may also be 0."""
    spans = [span for box in parts for span in box]
    starts = symbols_among(*(span.first for span in spans))
    return facts.given(*(var(name) - int(name not in starts) for name in sorted(symbols_among(*spans))))


def require_one_rank(left: Box, right: Box, verb: str) -> None:
    if len(left) != len(right):
        one, other = (f"the {len(box)}-d subset [{', '.join(map(str, box))}]" for box in (left, right))
        raise ValueError(f"cannot {verb} {one} with {other}")
