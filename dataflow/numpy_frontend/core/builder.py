"""Writes the IR of an array program, and knows what holds at the place that it has reached."""

import ast
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from codegen.expr import FALSE, TRUE, Expr
from dataflow.compiler.algebra import ONE, ZERO, Facts, Poly, Span, as_poly, maximum, strongest, var
from dataflow.compiler.algebra.extremes import least
from dataflow.compiler.algebra.nest import normalise
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import assuming, cases_of, equal, is_proved, non_negative
from dataflow.compiler.ir.traversal import symbols_in
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.assumptions import Assumptions
from dataflow.numpy_frontend.core.decisions import Decisions, Revision
from dataflow.numpy_frontend.core.dialect import NUMPY
from dataflow.numpy_frontend.core.slots import Slots

Index = tuple[Poly, ...]
Shape = tuple[Poly, ...]

MOST_UNROLLED = 256
_SMALL_STEP = 1 << 24
_COUNTERS = "ijklmn"


@lru_cache(maxsize=1 << 10)
def _facts(known: tuple[Poly, ...], equal: tuple[tuple[str, Poly], ...]) -> Facts:
    values = dict(equal)
    return Facts().given(*(value.subs(values) for value in known))


class CountedLoop(NamedTuple):
    """One of the user's `for` loops."""

    node: ast.For
    counter: str
    length: Poly
    start: int


class Builder(Emitter):
    dialect = NUMPY

    def __init__(self, assumptions: Assumptions, decisions: Decisions) -> None:
        super().__init__()
        self.assumptions = assumptions
        self.decisions, self._decided = decisions, decisions.count
        self.is_draft = False
        """Whether a decision has been revised, so that this walk only serves to collect further ones."""
        self.last_changes: dict[int, int] = {}
        """When each list, dict or iterator was last changed, or memory made unwritable, by when it was made."""
        self.as_graph = False
        """Whether the program is for `to_sdfg`. A graph has fixed types, and cannot be compiled anew for a call."""
        self.python = Slots()
        self.object_state: Any = None
        """The memory that stands for the arrays inside SciPy's objects, once there are any."""
        self.path: tuple[Poly, ...] = ()
        """What is not negative here."""
        self._last_path: tuple[Poly, ...] = ()
        self.axes: tuple[tuple[str, Span], ...] = ()
        """The counted loops around this place."""
        self.for_loops: list[CountedLoop] = []
        """The user's own among them."""
        self.counts: set[str] = set()
        """Variables that start small and only move by small steps. No run lives to see one overflow."""
        self.reach: dict[str, tuple[Poly, ...]] = {}
        self.ceilings: dict[str, Poly] = {}
        """For sizes that only a run knows, the most that they can be."""
        self.argument_sizes: list[Poly] = []
        self.settings: dict[str, tuple[int, Any]] = {}
        """The symbols for numbers in attributes that the code only reads, each with its source and present value."""
        self.clock = itertools.count(1)
        self.born: dict[str, int] = {}
        """When each name was made, which tells what lies inside a branch or a loop."""
        self.looping_since = 0
        """When the innermost of the user's loops around this place began."""
        self.computing: list[tuple[int, object]] = []
        """When and where each array was described whose element is being worked out."""
        self.last_draw = 0
        """When a random generator was last used, if ever. An error must leave it as it is at that line."""
        self.remembered: dict[object, Any] = {}
        """Work that need not be done again in this block."""
        self.call: Callable[..., Any]
        """Translates a call of any function. Whoever walks the user's code provides it."""

    def fresh(self, wish: str) -> str:
        self.born[name := super().fresh(wish)] = next(self.clock)
        return name

    @contextmanager
    def nested(self, origin: ir.Origin | None = None) -> Iterator[list[ir.Statement]]:
        outer, self.remembered = (self.path, self.axes, self.remembered, self.looping_since), {}
        try:
            with super().nested(origin) as block:
                yield block
        finally:
            self._last_path = self.path
            self.path, self.axes, self.remembered, self.looping_since = outer

    def splice(self, block: list[ir.Statement]) -> None:
        super().splice(block)
        self.path = self._last_path

    def revise(self, since: int) -> NoReturn:
        """Goes back to before that moment, to act on what has just been added to `decisions`."""
        if self.decisions.count == self._decided:  # storing a line's results at once has not helped
            raise CodeError("this statement writes an array that it still has to read. Split it.")
        self._decided, self.is_draft = self.decisions.count, True
        raise Revision(since)

    def compile_in(self, value: Expr, is_worth: Callable[[Any], bool] = lambda setting: True) -> None:
        """If the value comes from `settings` alone, the next walk has them as constants."""
        names = symbols_in(value)
        if names and all(name in self.settings and is_worth(self.settings[name][1]) for name in names):
            self.decisions.compiled_in.update(self.settings[name][0] for name in names)
            self.is_draft = True

    def note_change(self, born: int) -> None:
        self.last_changes[born] = next(self.clock)

    def has_changed(self, since: int) -> bool:
        """Whether something that was there at that moment has changed, so that the walker cannot go back there."""
        return any(born < since < last for born, last in self.last_changes.items())

    # What is known

    @property
    def facts(self) -> Facts:
        return _facts((*self.assumptions.non_negative, *self.path), tuple(self.assumptions.equal.items()))

    def assume(self, *values: Poly) -> None:
        """From here to the end of the block, none of them is negative."""
        self.path = strongest((*self.path, *(value for value in values if not value.is_constant)))

    def assume_that(self, condition: Expr, holds: bool = True) -> None:
        self.assume(*assuming(Facts(), condition, holds).known)

    def enter(self, name: str, span: Span) -> None:
        self.born[name] = next(self.clock)
        self.axes += ((name, span),)
        self.assume((var(name) - span.first) * span.direction, (span.last - var(name)) * span.direction)

    def simplified(self, value: Poly | int) -> Poly:
        value = as_poly(value).subs(self.assumptions.equal)
        return value if value.is_plain else self.facts.simplify(value)

    def proves(self, value: Poly) -> bool:
        """That the value is not negative, without assuming anything new."""
        value = value.subs(self.assumptions.equal)
        return value.offset >= 0 if value.is_constant else self.facts.implies(value)

    def holds(self, value: Poly) -> bool:
        """Whether the value is never negative here, in calls like this one. False also if that is not known."""
        if self.proves(value):
            return True
        bound = self.lowest(value)
        return bound is not None and bool(self.assumptions.is_non_negative(bound))

    def expects(self, value: Poly) -> bool:
        """Like `holds`, for what sensible calls satisfy. A program's graph may refuse the others."""
        return self.holds(value)

    def preconditions(self) -> list[Poly]:
        """What a call must keep from being negative, beside what `assumptions` has."""
        return []

    def fraction(self, value: Expr, as_python: bool = False) -> tuple[Poly, Poly] | None:
        """In a program, the numerator and the denominator of a float such as `N / 2`.

        With `as_python`, only if Python's float has the same floor and ceiling, which `N / 49 * 49` has not.
        """
        return None

    def at_least_zero(self, value: Poly) -> Poly:
        return value if self.holds(value) else maximum(0, value)

    def lowest(self, value: Poly) -> Poly | None:
        """Over all iterations of the loops around."""
        value, equal = self.simplified(value), self.assumptions.equal
        if value.symbols.isdisjoint(name for name, _ in self.axes):
            return value
        axes = [(name, span.map(lambda end: end.subs(equal))) for name, span in self.axes]
        nest = normalise(axes, [value], _facts(tuple(self.assumptions.non_negative), tuple(equal.items())))
        return least(nest.values[0], nest).value

    def same(self, left: Poly | int, right: Poly | int) -> bool:
        """Whether two integers are equal here, in calls like this one. False also if that is not known."""
        difference = self.simplified(as_poly(left) - right)
        if (known := self.assumptions.is_zero(difference)) is not None:
            return known
        return self.facts.equal(difference, ZERO)

    def is_regular(self, value: Poly) -> bool:
        """Whether the arguments and the counters of plain loops give it, so that proofs about it may succeed."""
        regular = set(self.assumptions.example)
        for name, span in self.axes:
            if span.symbols <= regular and all(atom.kind != "pow" for end in span for atom in end.atoms()):
                regular.add(name)
        return value.symbols <= regular and all(atom.kind != "pow" for atom in value.atoms())

    def constant(self, value: Poly, what: str) -> int:
        """An integer that must be known when compiling. If it is an argument, each value is compiled for."""
        actual = self.assumptions.value_of(value := self.simplified(value))
        if actual is None:
            self.unroll([loop for loop in self.for_loops if loop.counter in value.symbols])
            raise CodeError(f"{what} must be known when compiling, but depends on a loop or on data")
        self.assumptions.is_zero(value - actual)
        return actual

    def unroll(self, loops: Sequence[CountedLoop]) -> None:
        """Goes back to have these loops unrolled, if the arguments tell that they are short."""
        lengths = [self.assumptions.value_of(self.simplified(loop.length)) for loop in loops]
        if loops and all(length is not None and length <= MOST_UNROLLED for length in lengths):
            self.decisions.unrolled.update(loop.node for loop in loops)
            self.revise(loops[0].start)

    def is_count(self, value: Poly | None) -> bool:
        """Whether it is small, or a small step from one of the `counts`."""
        if value is None:
            return False
        counts = [var(name) for name in sorted(value.symbols & self.counts)]
        return self.is_small(value - counts[0], _SMALL_STEP) if counts else self.is_small(value, 2**62)

    def is_small(self, value: Poly, limit: int) -> bool:
        """Whether its magnitude stays below the limit, in calls like this one."""
        reach = self.reach | {name: (span.first, span.last) for name, span in self.axes}
        return self.assumptions.is_small(value, reach, limit)

    def has_varying_items(self, container: Any) -> bool:
        """Whether the items that a list shows now may be others at run time, as in a later iteration."""
        return False

    # Checks

    def catches(self, fault: ir.Fault) -> bool:
        """Whether a `try` around this place takes it."""
        return False

    def require(self, condition: Expr, exception: type[Exception], *message: str | Poly) -> None:
        """Raise at run time unless the condition holds. Sizes in the message are filled in then."""
        if condition == TRUE or (cases_of(condition) is not None and is_proved(condition, self.facts)):
            return
        fault = ir.Fault(exception, message, self.origin)
        for described, place in self.computing:  # in NumPy, that array would have raised before all that followed it
            if (described < self.last_draw or self.catches(fault)) and place not in self.decisions.stored_at_once:
                self.decisions.stored_at_once.add(place)
                self.revise(described)
        self.emit(ir.Check(condition, fault))
        self.assume_that(condition)

    def check(self, condition: Expr, exception: type[Exception], *message: str | Poly) -> None:
        self.require(condition, exception, "this line ", *message)

    def require_non_negative(self, value: Poly, exception: type[Exception], *message: str | Poly) -> None:
        if not self.proves(value):
            self.require(FALSE if value.is_constant else non_negative(value), exception, *message)

    def require_positive(self, size: Poly, message: str) -> None:
        if not self.holds(size - 1):
            self.require_non_negative(size - 1, ValueError, message)

    def require_same(self, left: Poly, right: Poly, *message: str | Poly, error: type[Exception] = ValueError) -> None:
        if not self.same(left, right):
            self.require(equal(left, right), error, *message)

    # Loops and branches

    @contextmanager
    def each(self, shape: Sequence[Poly], order: Sequence[int] | None = None) -> Iterator[Index]:
        """A map over all indices of a shape, whose axes nest in that order. Iterations may only meet in reductions."""
        moving = [axis for axis in order or range(len(shape)) if shape[axis] != ONE]
        if not moving:
            yield (ZERO,) * len(shape)
            return
        with self.counters(_COUNTERS[axis % len(_COUNTERS)] for axis in moving) as names:
            axes = tuple((name, Span.of_size(shape[axis])) for name, axis in zip(names, moving, strict=True))
            with self.nested() as body:
                for name, span in axes:
                    self.enter(name, span)
                yield tuple(var(names[moving.index(axis)]) if axis in moving else ZERO for axis in range(len(shape)))
        self.emit(ir.Map(axes, tuple(body), origin=self.origin))

    def loop(self, span: Span | Poly) -> AbstractContextManager[Poly]:
        """A loop that runs in order: over a span, or so many times."""
        return self.counted("k", span if isinstance(span, Span) else Span.of_size(span))

    @contextmanager
    def in_order(self, shape: Sequence[Poly]) -> Iterator[Index]:
        """Loops over all indices of a shape, row by row."""
        if not shape:
            yield ()
            return
        with self.loop(shape[0]) as first, self.in_order(shape[1:]) as rest:
            yield first, *rest


def shown(shape: Sequence[Poly]) -> list[str | Poly]:
    """A shape as part of a message."""
    return ["(", *[part for size in shape for part in (",", size)][1:], ",)" if len(shape) == 1 else ")"]
