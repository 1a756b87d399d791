"""Dependence analysis: whether two iterations of a loop can touch the same element, one of them writing it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from codegen.expr import TRUE, Expr, rounds
from dataflow.compiler.algebra import Facts, Poly, Span, symbols_among, var
from dataflow.compiler.algebra.overlap import never_equal
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import assuming, facts_after, inside
from dataflow.compiler.ir.traversal import axes_of, blocks_of, bound_by, symbols_in, symbols_used, walk

SECOND = "@2nd"
Axes = Sequence[tuple[str, Span]]
Marks = frozenset[tuple[object, Poly]]


class Use(NamedTuple):
    """One access inside a loop body."""

    element: ir.Element
    writes: bool
    reduction: str | None
    facts: Facts
    """What the loops and conditions inside the body establish."""


class Dependence(NamedTuple):
    """Two accesses, in different iterations, that may touch one element."""

    kind: Literal["order", "reduction"]
    """Iterations must run in order; or they only reduce, with one operation."""
    first: Use
    second: Use
    meeting: Facts
    """When it happens. The second iteration's symbols end in `SECOND`."""


class AccessSummary:
    """What a flattened loop body does to the containers outside it."""

    def __init__(self, block: ir.Block, containers: Mapping[str, ir.Container]) -> None:
        self.block, self.containers = block, containers
        self.statements = statements = list(walk(block))
        accesses = [access for statement in statements for access in statement.accesses]
        self.locals = set(filter(None, map(bound_by, statements)))
        self.locals.update(name for axes in map(axes_of, statements) for name, _ in axes)
        self.locals.update(name for access in accesses if access.shape for name, _ in access.axes)
        self.private = {statement.container.name for statement in statements if isinstance(statement, ir.Allocate)}
        self.shared = {access.element.container for access in accesses if access.writes} - self.private
        """The containers from outside that it writes."""
        self.read = {access.element.container for access in accesses if access.reads} - self.private
        self.outside = self.shared | self.read

    @cached_property
    def uses(self) -> dict[str, dict[Use, None]]:
        found: dict[str, dict[Use, None]] = {name: {} for name in sorted(self.outside)}
        _collect(self.block, Facts(), found)
        return found

    def about(self, name: str) -> AccessSummary:
        """The same body, with only its dependences on one container counted."""
        narrow = copy(self)
        narrow.uses, narrow.shared, narrow.read = self.uses, self.shared & {name}, self.read & {name}
        return narrow

    @property
    def has_ordered_effects(self) -> bool:
        """Outside effects, and streams and results that outlive an iteration."""
        is_seen = any(statement.has_outside_effects for statement in self.statements)
        returns = any(self.containers[name].role == "result" for name in self.private)
        return is_seen or returns or any(self.containers[name].kind == "stream" for name in self.shared)

    @property
    def may_fail(self) -> bool:
        return any(statement.may_fail for statement in self.statements)

    @cached_property
    def is_opaque(self) -> bool:
        return any(statement.is_opaque for statement in self.statements)

    @cached_property
    def activated(self) -> set[str]:
        """The masks in which it only sets flags, as any number of threads may do at once."""
        masks = {name for name in self.shared - self.read if self.containers[name].role == "mask"}
        stores = (s for s in self.statements if isinstance(s, ir.Store)) if masks else ()
        return masks - {s.target.container for s in stores if (s.value, s.reduction) != (TRUE, "bitwise_or")}

    def reduction_of(self, container: str) -> str | None:
        """The one operation that the container is reduced with, if the body does nothing else to it."""
        reductions = {use.reduction for use in self.uses[container]}
        return reductions.pop() if len(reductions) == 1 else None

    @cached_property
    def from_data(self) -> set[str]:
        """The symbols that it loads, or works out from what it has loaded."""
        names = set[str]()
        for statement in self.statements:
            if isinstance(statement, ir.Load) or not names.isdisjoint(symbols_used(statement)):
                names.update(filter(None, (bound_by(statement), *(name for name, _ in axes_of(statement)))))
        return names

    @cached_property
    def scattered(self) -> set[str]:
        """The containers that it never reads, and only overwrites at positions that it takes from data."""
        if self.is_opaque:
            return set()
        return {
            name
            for name in self.shared - self.read
            if all(
                use.reduction is None and not self.from_data.isdisjoint(symbols_among(*use.element.index))
                for use in self.uses[name]
            )
        }

    @cached_property
    def marked(self) -> set[str]:
        """The scattered containers in which it stores one constant and nothing else, so that order does not matter."""
        values: dict[str, set[Expr]] = {name: set() for name in self.scattered}
        for statement in self.statements:
            if isinstance(statement, ir.Store) and statement.target.container in values:
                values[statement.target.container].add(statement.value)
        return {name for name, stored in values.items() if len(stored) == 1 and not symbols_in(*stored)}

    def dependences(
        self, axes: Axes, apart: int, facts: Facts, other: AccessSummary | None = None, crossing: int | None = None
    ) -> Iterator[Dependence]:
        """Between an iteration of `axes` and one that is further up axis number `apart`.

        The second iteration runs `other` instead of this body, if one is given. With `crossing`, only pairs count
        that the two axes would run in opposite orders. Of those between reductions, one is given per container.
        """
        other, (name, span) = other or self, axes[apart]
        moving = self.locals | other.locals | {axis for axis, _ in axes}
        second = {symbol: var(symbol + SECOND) for symbol in moving}
        differing = [name] if crossing is None else [name, axes[crossing][0]]
        both: Facts | None = None
        reduced: set[tuple[str, str | None]] = set()

        def marks(element: ir.Element) -> Marks:
            """The indices that differ between any two iterations, by dimension. A reshaped view's address counts."""
            indices: list[tuple[object, Poly]] = list(enumerate(element.index))
            if not all(at.is_plain for at in element.index):
                indices.append((element, self.containers[element.container].address(element.index)))
            return frozenset(one for one in indices if any(_strides_with(one[1], axis, moving) for axis in differing))

        for a, b in self._pairs(other, reduced, marks):
            if both is None:
                own = Facts().within_all(axes)
                gap = span.step * span.direction if span.symbols.isdisjoint(moving) else 1
                both = facts.given(*own.known, *(f.subs(second) for f in own.known), second[name] - var(name) - gap)
                if crossing is not None:
                    against, way = axes[crossing][0], axes[crossing][1].direction * span.direction
                    both = both.given((var(against) - second[against]) * way - 1)
            if (meeting := self._meeting(a, b, second, both)) is not None:
                if reduces := a.reduction is not None and a.reduction == b.reduction:
                    reduced.add((a.element.container, a.reduction))
                yield Dependence("reduction" if reduces else "order", a, b, meeting)

    def all_dependences(self, axes: Axes, facts: Facts, other: AccessSummary | None = None) -> Iterator[Dependence]:
        """Between any two iterations, taken by the first axis in which they differ."""
        for depth, axis in enumerate(axes):
            yield from self.dependences(axes[depth:], 0, facts, other)
            facts = facts.within(*axis)

    def overlaps(self, other: AccessSummary, facts: Facts) -> str | None:
        """A container on which the order of the two bodies matters, if there is one."""
        second = {symbol: var(symbol + SECOND) for symbol in other.locals}
        for a, b in self._pairs(other, set(), lambda _: frozenset()):
            dtype = self.containers[a.element.container].dtype
            commute = a.reduction is not None and a.reduction == b.reduction and not rounds(a.reduction, dtype)
            if not commute and self._meeting(a, b, second, facts) is not None:
                return a.element.container
        return None

    def _pairs(
        self, other: AccessSummary, settled: set[tuple[str, str | None]], marks: Callable[[ir.Element], Marks]
    ) -> Iterator[tuple[Use, Use]]:
        """The pairs of uses that may conflict. Uses are compared in groups, since a long body has many that are alike.

        Two that share a mark cannot. Nor are two given that make one of the `settled` reductions, which may grow.
        """
        for name in sorted((self.shared & (other.shared | other.read)) | (self.read & other.shared)):
            ours, theirs = _grouped(self.uses[name], marks), _grouped(other.uses[name], marks)
            for (our_marks, first), (their_marks, second) in product(ours, theirs):
                if our_marks.isdisjoint(their_marks) and (first[0].writes or second[0].writes):
                    for a, b in product(first, second):
                        if a.reduction == b.reduction and (name, a.reduction) in settled:
                            break
                        yield a, b

    def _meeting(self, a: Use, b: Use, second: dict[str, Poly], facts: Facts) -> Facts | None:
        """When the two touch one element; None if that is proved never to happen."""
        known = facts.given(*a.facts.known, *(fact.subs(second) for fact in b.facts.known))
        left, right = list(a.element.index), [at.subs(second) for at in b.element.index]
        if not all(at.is_plain for at in (*left, *right)):  # the address is simpler for a reshaped view
            container = self.containers[a.element.container]
            left, right = [*left, container.address(tuple(left))], [*right, container.address(tuple(right))]
        if never_equal(left, right, known):
            return None
        return known.given(*(gap for x, y in zip(left, right, strict=True) for gap in (x - y, y - x)))


def _grouped(uses: Iterable[Use], marks: Callable[[ir.Element], Marks]) -> list[tuple[Marks, list[Use]]]:
    groups: dict[tuple[Marks, bool, str | None], list[Use]] = {}
    for use in uses:
        groups.setdefault((marks(use.element), use.writes, use.reduction), []).append(use)
    return [(key[0], group) for key, group in groups.items()]


def _collect(block: ir.Block, facts: Facts, found: dict[str, dict[Use, None]]) -> None:
    for statement in block:
        for access in statement.accesses:
            if (uses := found.get(access.element.container)) is not None:
                uses[Use(access.element, access.writes, access.reduction, facts.within_all(access.axes))] = None
        if isinstance(statement, ir.Branch):
            _collect(statement.body, assuming(facts, statement.condition), found)
            _collect(statement.otherwise, assuming(facts, statement.condition, holds=False), found)
        else:
            for part in blocks_of(statement):
                _collect(part, inside(statement, facts), found)
        facts = facts_after(statement, facts)


def _strides_with(index: Poly, name: str, moving: set[str]) -> bool:
    if index.single_factor == name:
        return True
    line = index.linear_in(name)
    return line is not None and bool(line[0].value) and moving.isdisjoint(line[1].symbols)
