"""Whether two iterations of a loop can touch the same element, one of them writing it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from dataflow.algebra.facts import Facts
from dataflow.algebra.overlap import never_equal
from dataflow.algebra.poly import Poly, var
from dataflow.algebra.span import Span
from dataflow.ir import nodes as ir
from dataflow.ir.affine import assuming, facts_after
from dataflow.ir.traversal import axes_of, blocks_of, bound_by, symbols_used, walk


SECOND = "@2nd"


class Use(NamedTuple):
    element: ir.Element
    writes: bool
    reduction: str | None
    facts: Facts
    """What the loops and conditions inside the body establish."""


class Collision(NamedTuple):
    kind: Literal["order", "reduction", "trusted"]
    """Iterations must run in order; or they only reduce; or only the data can tell, and the map says they do not."""
    first: Use
    second: Use
    meeting: Facts
    """When it happens. The second iteration's symbols end in `SECOND`."""


class Body:
    """What a flattened loop body does to the containers outside it."""

    def __init__(self, block: ir.Block, containers: Mapping[str, ir.Container]) -> None:
        self.containers = containers
        self.statements = list(walk(block))
        self.locals = {
            name for s in self.statements for name in (bound_by(s), *(name for name, _ in axes_of(s))) if name
        }
        self.private = {s.container.name for s in self.statements if isinstance(s, ir.Allocate)}
        self.uses: dict[str, dict[Use, None]] = {}
        written = {s.target.container for s in self.statements if isinstance(s, ir.Store)}
        written |= {s.source.container for s in self.statements if isinstance(s, ir.Pop)}
        self.shared = written - self.private
        self._collect(block, Facts())

    @property
    def has_ordered_effects(self) -> bool:
        """Printing, and queues that outlive an iteration."""
        prints = any(isinstance(statement, ir.Print) for statement in self.statements)
        return prints or any(self.containers[name].kind == "stream" for name in self.shared)

    def _collect(self, block: ir.Block, facts: Facts) -> None:
        for statement in block:
            match statement:
                case ir.Load(_, source) if source.container in self.shared:
                    self.uses.setdefault(source.container, {})[Use(source, False, None, facts)] = None
                case ir.Store(target, _, reduction) if target.container in self.shared:
                    self.uses.setdefault(target.container, {})[Use(target, True, reduction, facts)] = None
                case ir.Branch(condition, body, otherwise):
                    self._collect(body, assuming(facts, condition))
                    self._collect(otherwise, assuming(facts, condition, holds=False))
                case _:
                    inner = facts
                    for name, span in axes_of(statement):
                        inner = inner.within(name, span)
                    for part in blocks_of(statement):
                        self._collect(part, inner)
            facts = facts_after(statement, facts)

    def reduction_of(self, container: str) -> str | None:
        """The one operation that the container is reduced with, if the body does nothing else to it."""
        reductions = {use.reduction for use in self.uses[container]}
        return reductions.pop() if len(reductions) == 1 else None

    def read_per_iteration(self, name: str) -> set[str]:
        """The symbols whose values come from data that is looked up by `name`."""
        moving, from_data = {name}, set[str]()
        for statement in self.statements:
            defined = [n for n in (bound_by(statement), *(n for n, _ in axes_of(statement))) if n]
            if defined and not moving.isdisjoint(used := symbols_used(statement)):
                moving.update(defined)
                if isinstance(statement, ir.Load) or not from_data.isdisjoint(used):
                    from_data.update(defined)
        return from_data

    def collisions(self, axes: Sequence[tuple[str, Span]], apart: int, facts: Facts) -> Iterator[Collision]:
        """Between any two iterations of `axes` that differ in axis number `apart`."""
        name, span = axes[apart]
        moving = self.locals | {axis for axis, _ in axes}
        second = {symbol: var(symbol + SECOND) for symbol in moving}
        both: Facts | None = None
        for container, uses in self.uses.items():
            for a, b in ((a, b) for a in uses for b in uses if a.writes or b.writes):
                if any(
                    x == y and _strides_with(x, name, moving)
                    for x, y in zip(a.element.index, b.element.index, strict=True)
                ):
                    continue
                if both is None:
                    own = Facts()
                    for axis in axes:
                        own = own.within(*axis)
                    gap = span.step * span.direction if span.symbols.isdisjoint(moving) else 1
                    both = facts.given(*own.known, *(f.subs(second) for f in own.known), second[name] - var(name) - gap)
                known = both.given(*a.facts.known, *(fact.subs(second) for fact in b.facts.known))
                left, right = (self._coordinates(use.element) for use in (a, b))
                right = [at.subs(second) for at in right]
                if not never_equal(left, right, known):
                    equal = (gap for x, y in zip(left, right, strict=True) for gap in (x - y, y - x))
                    yield Collision(self._kind(container, a, b, name), a, b, known.given(*equal))

    def _coordinates(self, element: ir.Element) -> list[Poly]:
        """The index, and the address too, which is simpler for a reshaped view."""
        address = self.containers[element.container].address(element.index)
        reshaped = any(any(at.atoms()) for use in self.uses[element.container] for at in use.element.index)
        return [*element.index, address] if reshaped else list(element.index)

    def _kind(self, container: str, a: Use, b: Use, name: str) -> Literal["order", "reduction", "trusted"]:
        if a.reduction is not None and a.reduction == b.reduction:
            return "reduction"
        # Updating scattered elements in place is nearly always a forgotten wcr, so only pure scatters are trusted.
        if all(use.writes and use.reduction is None for use in self.uses[container]):
            from_data = self.read_per_iteration(name)
            if all(any(not from_data.isdisjoint(at.symbols) for at in use.element.index) for use in (a, b)):
                return "trusted"
        return "order"


def _strides_with(index: Poly, name: str, moving: set[str]) -> bool:
    line = index.linear_in(name)
    return line is not None and bool(line[0].value) and moving.isdisjoint(line[1].symbols)
