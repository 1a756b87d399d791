"""Puts a node of a graph in a program: a tasklet, a library node, a nested graph or a copy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dataflow.compiler.algebra import ONE, ZERO, Poly, Span
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.arrays import Array, Memory, View, copied, stored
from dataflow.numpy_frontend.core.builder import Builder


@dataclass(frozen=True, eq=False)
class Window:
    """A memlet in a program: part of an array, and how it is accessed."""

    array: View
    spans: Box
    volume: Poly | None = None
    """None for one access to each element, and -1 for any number."""
    wcr: str | None = None
    overwrites: bool = False
    """Whether an output is sure to be written in full."""

    @staticmethod
    def of(b: Builder, array: Array, overwrites: bool = False) -> "Window":
        return Window(stored(b, array), tuple(map(Span.of_size, array.shape)), overwrites=overwrites)

    @property
    def elements(self) -> View:
        """With an axis for each span."""
        shape = [self.array.builder.at_least_zero(span.size) for span in self.spans]
        return self.array.remapped(shape, lambda index: list(map(Span.at, self.spans, index)))

    def in_container(self) -> tuple[Box, dict[int, int]] | None:
        """The same elements as a box of the container, and where each wide axis is there. None if they are no box."""
        wide = [axis for axis, span in enumerate(self.spans) if span.size != ONE]
        box, places = [], {}
        for place, at in enumerate(self.array.index):
            if (line := ir.start_and_strides(at, len(self.spans))) is None:
                return None
            first, last = (self.array.placed([span[end] for span in self.spans])[place] for end in (0, 1))
            match [axis for axis in wide if line[1][axis] != ZERO]:
                case []:
                    box.append(Span.point(first))
                case [axis] if axis not in places:
                    box.append(Span(first, last, self.spans[axis].step * line[1][axis]))
                    places[axis] = place
                case _:
                    return None
        return (tuple(box), places) if list(places) == wide and not self.array.part else None


def new_scalar(b: Builder, name: str, dtype: Any, initial: Typed | None = None) -> View:
    """A transient scalar, as an array without axes."""
    container = ir.Container(b.fresh(name), dtype, kind="scalar")
    b.emit(ir.Allocate(container, replace(b.origin, what="a scalar"), zeroed=initial is None))
    scalar = Memory(b, container, (), next(b.clock)).whole
    if initial is not None:
        scalar.put((), initial)
    return scalar


def as_box(b: Builder, window: Window) -> Window:
    """The window itself, or else a copy of its elements, if they are transposed or reshaped."""
    if window.in_container() is not None:
        return window
    copy = copied(b, window.elements, tuple(range(len(window.spans))))
    return replace(window, array=copy, spans=copy.memory.container.box)


def place(
    b: Builder,
    node: Any,
    inputs: Mapping[Any, Any],
    outputs: Mapping[Any, Any],
    symbols: Mapping[str, Poly] | None = None,
) -> None:
    """Each connector has an array, which an output must overwrite, or a `Window`. See `ir.GraphNode`."""
    ends = [
        (connector, one if isinstance(one, Window) else Window.of(b, one, overwrites=writes), writes)
        for writes, side in ((False, inputs), (True, outputs))
        for connector, one in side.items()
    ]
    wire_up(b, node, ends, symbols or {})


def place_reduce(b: Builder, wcr: str, source: View, target: View, axes: Sequence[int], identity: Any) -> None:
    from dataflow.nodes import Reduce  # `jit` does without sympy

    window = as_box(b, Window.of(b, source))
    _, places = window.in_container() or ((), {})
    in_box = None if len(axes) == source.ndim else [places[axis] for axis in axes if axis in places]
    node = Reduce("Reduce", wcr, in_box, identity, debuginfo=b.origin.place)
    place(b, node, {None: window}, {None: Window.of(b, target, overwrites=identity is not None)})


def wire_up(b: Builder, node: Any, ends: Sequence[tuple[Any, Window, bool]], symbols: Mapping[str, Poly]) -> None:
    """Like `place`, from a connector, a window and whether it is written, so that an output can feed several."""
    boxes = [as_box(b, window) for _, window, _ in ends]
    wires = tuple(_wire(b, name, box, writes) for (name, _, writes), box in zip(ends, boxes, strict=True))
    statement = ir.GraphNode(node, wires, tuple((name, b.simplified(value)) for name, value in symbols.items()))
    if b.as_graph:
        b.emit(statement)
    else:
        from dataflow.sdfg.from_ir.nodes import expansion  # graphs take long to import

        containers = {box.array.memory.container.name: box.array.memory.container for box in boxes}
        for one in expansion(statement, containers, b.beside(), b.axes):
            b.emit(one)
    for (_, window, writes), box in zip(ends, boxes, strict=True):
        if writes or box.array.memory.container.kind == "stream":
            box.array.memory.mark_written()
        if writes and box is not window:
            window.elements.fill(box.array.at)


def _wire(b: Builder, connector: str | None, window: Window, writes: bool) -> ir.Wire:
    array, found = window.array, window.in_container()
    assert found is not None
    if writes and not array.writable:
        raise CodeError("a memlet cannot write an array that is read-only")
    array.memory.mark_read()
    if not array.is_whole:  # the graph only knows the bounds of the container under it
        for span, size in zip(window.spans, array.shape, strict=True):
            for margin in (span.extent.first, size - 1 - span.extent.last):
                b.require_non_negative(margin, IndexError, "a memlet is out of bounds for a view of size ", size)
    dynamic = window.volume == -ONE
    touch = ir.Touch(
        array.memory.container.name, found[0], writes, window.volume, dynamic, bool(window.wcr), (), b.origin
    )
    return ir.Wire(connector, touch, window.wcr, writes and window.overwrites and not window.wcr and not dynamic)
