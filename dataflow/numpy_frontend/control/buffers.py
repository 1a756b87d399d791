"""Buffer assignment: where an array lives that was made inside a branch or a loop, and is needed after it."""

from collections.abc import Iterable
from dataclasses import replace

from dataflow.compiler.algebra import ONE, Poly, maximum, multiplied, total
from dataflow.compiler.ir import nodes as ir
from dataflow.numpy_frontend.core.arrays import VIEW_OR_COPY, Memory, Order, View, packed_strides, view_axes
from dataflow.numpy_frontend.core.builder import Builder, Shape
from dataflow.numpy_frontend.operations.shapes import flat_position

_LONGEST_CHAIN = 8
NO_ROOM = ", which is all the room that compiled code has reserved"
_ROOM = 1 << 30
_TIMES_THE_ARGUMENTS = 4


def room_for_growth(b: Builder, itemsize: int) -> Poly:
    """How many elements to reserve addresses for, where nothing bounds a size. Memory is only used as they fill."""
    return total(b.argument_sizes) * _TIMES_THE_ARGUMENTS + _ROOM // itemsize


def _lies_alike(buffer: Memory, array: View) -> bool:
    """Whether both have the same order of axes, which decides whether a later `ravel` or `reshape` is a view."""
    moving = [axis for axis in array.order if array.shape[axis] != ONE]
    return len(buffer.order) == array.ndim and [axis for axis in buffer.order if axis in moving] == moving


class BufferAssignment:
    """The memory that outlives one construct.

    A buffer has the shape and the order of the array that it takes, or is longer along its first axis. If nothing
    bounds the size, the buffer is *roomy*: one long axis, of which only the pages that are used take memory.
    """

    def __init__(self, b: Builder, start: int, spare: Iterable[tuple[str, Memory]]) -> None:
        self.b, self.start, self.facts = b, start, b.facts
        self.buffers = list(spare)
        """Each with the variable that it was first for. Those from outside have no other user."""
        self.declarations: list[ir.Statement] = []

    def is_inner(self, value: Poly) -> bool:
        return any(self.b.born.get(name, 0) > self.start for name in value.symbols)

    def taking(self, variable: str, array: View, busy: set[Memory], may_grow: bool) -> View:
        """Copies the array out, to memory that is not `busy`."""
        b, shape = self.b, tuple(map(self.b.simplified, array.shape))
        busy.add(buffer := self._buffer(variable, array, shape, busy, may_grow))
        target = View(buffer, shape, view_axes(len(shape)))
        if buffer.is_roomy:
            room, size = buffer.container.shape[0], multiplied(shape)
            b.require_non_negative(
                room - size, MemoryError, f"{ir.user_name(variable)!r} has grown beyond ", room, NO_ROOM
            )
            index, sizes = (tuple(one[axis] for axis in array.order) for one in (target.index, shape))
            target = View(buffer, shape, (flat_position(index, sizes),))
        b.python.moves.append((array.memory, buffer, self.start))
        if array.memory.write_error:
            buffer.forbid_writes(self.start, array.memory.write_error)
        if array.memory.is_adopted and array.memory.twin:  # the buffer would not see those writes
            array.memory.twin.forbid_writes(self.start, VIEW_OR_COPY)
        with buffer.filling(), b.each(shape, target.order) as index:
            target.put(index, array.at(index))
        return target

    def _buffer(self, variable: str, array: View, shape: Shape, busy: set[Memory], may_grow: bool) -> Memory:
        typed = [(owner, buffer) for owner, buffer in self.buffers if buffer.container.dtype == array.dtype]
        typed = [(owner, buffer) for owner, buffer in typed if buffer.is_roomy or _lies_alike(buffer, array)]
        own = [buffer for owner, buffer in typed if owner == variable]
        roomy = [buffer for buffer in own if buffer.is_roomy]
        fitting = roomy or [buffer for buffer in own if self._fits(shape, buffer)]
        others = [buffer for _, buffer in typed if tuple(map(self.b.simplified, buffer.container.shape)) == shape]
        if found := next((buffer for buffer in (*fitting, *others) if buffer not in busy), None):
            return found
        grows = roomy or (may_grow and not fitting and any(buffer.born == self.start for buffer in own))
        capacity = None if grows else self._capacity(shape)
        if capacity is not None and (not shape or array.order[0] == 0 or not self.is_inner(shape[0])):
            return self._declared(variable, array, capacity, array.order)
        buffer = self._declared(variable, array, (room_for_growth(self.b, array.dtype.itemsize),), (0,))
        buffer.is_roomy = True
        return buffer

    def _fits(self, shape: Shape, buffer: Memory) -> bool:
        b, room = self.b, buffer.container.shape
        if len(room) != len(shape) or not all(map(b.same, shape[1:], room[1:])):
            return False
        return not shape or (buffer.order[0] == 0 and b.proves(room[0] - shape[0])) or b.same(shape[0], room[0])

    def _capacity(self, shape: Shape) -> Shape | None:
        """An upper bound on the shape in terms of what is known before the construct, if there is one."""
        if any(map(self.is_inner, shape[1:])):
            return None
        most = list(shape)
        ceilings = {name: limit for name, limit in self.b.ceilings.items() if self.b.born.get(name, 0) > self.start}
        for _ in range(_LONGEST_CHAIN if shape else 0):
            most[0] = most[0].subs(ceilings)
        if shape and (self.is_inner(most[0]) or not self.b.proves(most[0] - shape[0])):
            return None
        return tuple(size if self.facts.implies(size) else maximum(0, size) for size in most)

    def _declared(self, variable: str, array: View, shape: Shape, order: Order) -> Memory:
        container = ir.Container(self.b.fresh(variable), array.dtype, shape, packed_strides(shape, order))
        self.b.containers[container.name] = container
        self.declarations.append(ir.Allocate(container, replace(self.b.origin, what="an array"), zeroed=False))
        self.buffers.append((variable, buffer := Memory(self.b, container, order, born=self.start)))
        return buffer
