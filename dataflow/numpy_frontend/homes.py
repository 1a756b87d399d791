"""Where an array lives that was made inside a branch or a loop, and is needed after it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace

from dataflow.algebra.poly import Poly, maximum
from dataflow.frontend.typed import Typed
from dataflow.ir import nodes as ir
from dataflow.ir.affine import non_negative
from dataflow.numpy_frontend.arrays import Memory, View, empty, packed_strides, view_axes
from dataflow.numpy_frontend.builder import Builder, Shape
from dataflow.numpy_frontend.scalars import as_integer

_LONGEST_CHAIN = 8


class Homes:
    """The memory that outlives one construct. A home is as long as what it takes, or longer along its first axis."""

    def __init__(self, b: Builder, start: int, spare: Iterable[tuple[Hashable, Memory]]) -> None:
        self.b, self.start, self.facts = b, start, b.facts
        self.homes = list(spare)
        """Each with the variable that it was first for. Those from outside have no other user."""
        self.queues: dict[Hashable, Memory] = {}
        """For arrays whose size has no bound: their elements wait in a stream."""
        self.declarations: list[ir.Statement] = []

    def is_inner(self, value: Poly) -> bool:
        return any(self.b.born.get(name, 0) > self.start for name in value.symbols)

    def taking(self, variable: Hashable, array: View, busy: set[Memory], may_grow: bool) -> View:
        """Copies the array out, to memory that is not `busy`."""
        b, shape = self.b, tuple(map(self.b.simplified, array.shape))
        alike = [(owner, home) for owner, home in self.homes if _kind(home) == (array.dtype, array.ndim)]
        own = [home for owner, home in alike if owner == variable]
        others = [home for _, home in alike if tuple(map(b.simplified, home.container.shape)) == shape]
        fitting = [home for home in own if self._fits(shape, home)]
        home = next((home for home in (*fitting, *others) if home not in busy), None)
        grows = may_grow and not fitting and any(one.born == self.start for one in own)
        if home is None and not grows and (capacity := self._capacity(shape)) is not None:
            container = ir.Container(b.fresh(_name(variable)), array.dtype, capacity)
            home = self._declared(replace(container, strides=packed_strides(capacity, array.order)), array.order)
            self.homes.append((variable, home))
        if home is None:
            return self._queued(variable, array, shape)
        busy.add(home)
        target = View(home, shape, view_axes(len(shape)))
        if array.memory.frozen:
            home.freeze(self.start, array.memory.frozen)
        with home.filling(), b.each(shape, home.order) as index:
            target.put(index, array.at(index))
        return target

    def _fits(self, shape: Shape, home: Memory) -> bool:
        b, room = self.b, home.container.shape
        if not all(b.same(size, limit) for size, limit in zip(shape[1:], room[1:], strict=True)):
            return False
        return not shape or (home.order[0] == 0 and b.proves(room[0] - shape[0])) or b.same(shape[0], room[0])

    def _capacity(self, shape: Shape) -> Shape | None:
        """In terms of what is known before the construct."""
        if any(map(self.is_inner, shape[1:])):
            return None
        most = list(shape)
        for _ in range(_LONGEST_CHAIN if shape else 0):
            ceilings = {n: limit for n, limit in self.b.ceilings.items() if self.b.born.get(n, 0) > self.start}
            most[0] = most[0].subs(ceilings)
        if shape and (self.is_inner(most[0]) or not self.b.proves(most[0] - shape[0])):
            return None
        return tuple(size if self.facts.implies(size) else maximum(0, size) for size in most)

    def _declared(self, container: ir.Container, order: tuple[int, ...]) -> Memory:
        self.b.containers[container.name] = container
        self.declarations.append(ir.Allocate(container, replace(self.b.origin, what="an array")))
        return Memory(self.b, container, order, born=self.start)

    def _queued(self, variable: Hashable, array: View, shape: Shape) -> View:
        if (key := (variable, array.dtype, array.ndim)) not in self.queues:
            stream = ir.Container(self.b.fresh(_name(variable)), array.dtype, kind="stream")
            self.queues[key] = self._declared(stream, tuple(range(array.ndim)))
        with self.b.in_order(shape) as index:
            self.b.emit(ir.Store(ir.Element(self.queues[key].container.name), array.at(index).expr))
        return View(self.queues[key], shape, view_axes(len(shape)))

    def unqueued(self, queue: Memory, shape: Shape) -> Memory:
        """New memory with the elements that wait in a stream, if the path that was taken left any there."""
        b, waiting = self.b, ir.Element(queue.container.name)
        result = empty(b, queue.container.dtype, shape, name=queue.container.name)
        with b.when(non_negative(as_integer(b, b.load("length", waiting)) - 1)), b.in_order(shape) as index:
            b.emit(ir.Pop(name := b.fresh("item"), waiting, result.dtype))
            result.put(index, Typed(ir.reference(name, result.dtype)))
        return result.memory


def _kind(memory: Memory) -> tuple[object, int]:
    return memory.container.dtype, len(memory.container.shape)


def _name(variable: Hashable) -> str:
    return ir.user_name(str(variable))
