"""Decides which axes of a nest may be spread over threads, and along which of them memory lies."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from codegen.cuda.operations import has_atomic
from dataflow.compiler.algebra import Facts, Poly, Span, branches, maximum, minimum, multiplied, symbols_among, var
from dataflow.compiler.algebra.extremes import greatest
from dataflow.compiler.algebra.nest import normalise
from dataflow.compiler.analysis.dependences import AccessSummary, Dependence
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.ir.renaming import with_values
from dataflow.compiler.ir.traversal import Exits, axes_of, bound_by, symbols_used, walk

Containers = Mapping[str, ir.Container]
Axis = tuple[str, Poly]
"""A position, and how many there are, counting from 0."""

_SECTOR_BYTES = 32
"""The least that the device reads of its memory."""
_TYPICAL_SIZE = 1000
"""What a symbol is taken to be, to compare strides."""


class Spread(NamedTuple):
    """A box of positions whose iterations may run in any order, or all at once."""

    axes: tuple[Axis, ...]
    body: ir.Block
    reduced: frozenset[str]
    """The containers in which iterations may reduce into the same element."""

    @property
    def size(self) -> Poly:
        return multiplied(count for _, count in self.axes)

    def is_below(self, count: int) -> bool:
        """Whether it is sure to have fewer iterations."""
        return self.size.is_constant and self.size.offset < count

    def facts_inside(self, facts: Facts) -> Facts:
        return facts.within_all((name, Span.of_size(count)) for name, count in self.axes)


def spread(nest: ir.Map | ir.Loop, containers: Containers, facts: Facts) -> Spread | None:
    """As many axes as can be spread. The others go into the body, where they run in order."""
    axes, body = axes_of(nest), AccessSummary(nest.body, containers)
    in_order = isinstance(nest, ir.Map) and nest.is_sequential
    is_disjoint = isinstance(nest, ir.Map) and nest.disjoint
    if in_order or body.has_ordered_effects or Exits().of(nest):
        return None
    box, inner, reduced, there = _Box(facts), list[tuple[str, Span]](), set[str](), facts
    for depth, (name, span) in enumerate(axes):
        dependences = iter(()) if is_disjoint else body.dependences(axes[depth:], 0, there)
        found = None if inner else _reductions(dependences, body)
        # Past an axis that must keep its order, another can only be spread if it keeps all iterations apart.
        if found is None and inner and span.symbols.isdisjoint(other for other, _ in inner):
            found = None if any(body.dependences(axes, depth, facts)) else set()
        if found is not None and box.add(name, span):
            reduced |= found
        else:
            inner.append((name, span))
        there = there.within(name, span)
    if not box.axes:
        return None
    block = (ir.Map(tuple(inner), nest.body),) if inner else nest.body
    return Spread(tuple(box.axes), box.around(block), frozenset(reduced))


def _reductions(dependences: Iterator[Dependence], body: AccessSummary) -> set[str] | None:
    """The containers that need atomics; None if those would not be enough."""
    names = set()
    for kind, use, _, _ in dependences:
        name = use.element.container
        if kind == "reduction" and use.reduction and has_atomic(use.reduction, body.containers[name].dtype):
            names.add(name)
        elif name not in body.marked:
            return None
    return names


class _Box:
    """Turns ranges into positions. One that depends on an outer axis gets the most that it can need, and a guard."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.axes: list[Axis] = []
        self.values: dict[str, Poly] = {}
        self.guards: list[Poly] = []

    def add(self, name: str, given: Span) -> bool:
        span = given.map(lambda end: end.subs(self.values))
        if (count := upper_bound(span.steps, self.axes)) is None:
            return False
        position = name if span.first == 0 and span.step == 1 else f"{name}@position"
        self.axes.append((position, count if self.facts.implies(count) else maximum(0, count)))
        self.values[name] = span.first + var(position) * span.step
        self.guards += [
            part - 1 - var(position) for part in branches(span.steps, "min") if count not in (part, span.steps)
        ]
        return True

    def around(self, block: ir.Block) -> ir.Block:
        block = with_values(block, self.values)
        return (ir.Branch(non_negative(*self.guards), block),) if self.guards else block


def upper_bound(value: Poly, axes: Sequence[Axis]) -> Poly | None:
    """Over all positions, in terms of other symbols."""
    names = {name for name, _ in axes}
    if fixed := [part for part in branches(value, "min") if part.symbols.isdisjoint(names)]:
        return minimum(*fixed)
    nest = normalise([(name, Span.of_size(count)) for name, count in axes], [value], Facts())
    bound = None if nest.empty else greatest(nest.values[0], nest).value
    known = (value.symbols - names) | symbols_among(*(count for _, count in axes))
    return bound if bound is not None and bound.symbols <= known else None


def typical(value: Poly) -> int:
    try:
        return abs(value.evaluate(dict.fromkeys(value.symbols, _TYPICAL_SIZE)))
    except (ArithmeticError, ValueError):
        return _TYPICAL_SIZE


def bytes_per_thread(name: str, block: ir.Block, containers: Containers) -> int:
    """How many bytes the block's accesses cost for each further thread, if threads are neighbours along `name`."""
    derived, private, cost = set[str](), set[str](), 0
    for statement in walk(block):
        if isinstance(statement, ir.Allocate):
            private.add(statement.container.name)
        if (bound := bound_by(statement)) and symbols_used(statement) & {name, *derived}:
            derived.add(bound)
        derived.update(axis for axis, span in axes_of(statement) if span.first.symbols & {name, *derived})
        for access in statement.accesses:
            if access.element.container not in private:
                cost += _step_bytes(name, derived, containers[access.element.container], access.element.index)
    return cost


def _step_bytes(name: str, derived: set[str], container: ir.Container, index: tuple[Poly, ...]) -> int:
    """An index that is wrapped or clamped mostly steps as the plain one does, so the step is found by trying."""
    address = container.address(index)
    if not derived.isdisjoint(address.symbols):
        return _SECTOR_BYTES
    here, there = (address.subs({name: Poly({(): at})}) for at in (17, 18))
    return min(_SECTOR_BYTES, typical(there - here) * container.dtype.itemsize)


def by_nearness(axes: Sequence[Axis], block: ir.Block, containers: Containers) -> list[Axis]:
    """The axis along which the accesses lie nearest goes last. The others keep their order."""
    costs = ((bytes_per_thread(axis[0], block, containers), axis) for axis in reversed(axes) if axis[1] != 1)
    moving = [(cost, axis) for cost, axis in costs if cost]
    nearest = min(moving, key=lambda item: item[0])[1] if moving else axes[-1]
    return [*(axis for axis in axes if axis != nearest), nearest]
