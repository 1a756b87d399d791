"""What is known at one point of an operation's loops, and where their results go."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from codegen.expr import TRUE, Expr
from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.typed import Typed
from dataflow.sparse.notation.fibres import Place
from dataflow.sparse.notation.patterns import Pattern, holds
from dataflow.sparse.notation.ranges import Range, Ranges

Locate = Callable[[Poly], Poly]
"""The value that an index of the notation has, once the loops that it depends on are entered."""


class Output(ABC):
    """Receives the body's value at each point that the loops visit."""

    takes_any_order = False
    """Whether points may come in any order, and, in a sum, with extra zeros among them."""
    reserve: Callable[[Poly], None] | None = None
    """If set, an innermost loop is not emitted: this gets an upper bound on its number of iterations instead."""

    def around(self, depth: int, at: Locate) -> AbstractContextManager[None]:
        """Emits code before and after all that runs inside the outermost `depth` loops."""
        return nullcontext()

    @abstractmethod
    def put(self, at: Locate, value: Callable[[], Typed]) -> None:
        """Takes one point. Calling `value` emits the body."""


@dataclass(frozen=True)
class State:
    loops: Sequence[str]
    depth: int
    """How many of them have been entered."""
    ranges: Ranges
    """The range of every loop. For one that has been entered, both ends are its value."""
    places: Mapping[str, Place]
    limits: Mapping[str, Poly]
    """The indices without a loop of their own that may still leave their ranges, in terms of the loops."""
    may_fork: bool
    """Whether a loop further in may get a second version for stretches without gaps."""
    may_unroll: bool
    """Whether a loop further in may get a second version for points away from the edges."""
    tested: Expr = TRUE
    """The pattern's condition, as far as the code is known to be inside it."""

    @property
    def stored(self) -> dict[str, Expr]:
        return {key: place.stored for key, place in self.places.items()}

    def inside(self, name: str, value: Poly, moved: Mapping[str, Place]) -> State:
        ranges, places = {**self.ranges, name: Range(value, value)}, {**self.places, **moved}
        return replace(self, depth=self.depth + 1, ranges=ranges, places=places)

    def knowing(self, pattern: Pattern) -> State:
        """The state inside a test that the pattern holds."""
        return replace(self, tested=holds(pattern, self.stored))


Descend = Callable[[State], None]
"""Writes all that runs inside a loop."""
