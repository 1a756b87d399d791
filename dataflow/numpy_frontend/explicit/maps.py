"""Maps and consume loops, around a body that the caller translates."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import ONE, minimum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.ir.traversal import Exits
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.builder import CountedLoop
from dataflow.numpy_frontend.core.values import plain
from dataflow.numpy_frontend.explicit.constructs import MapRange
from dataflow.numpy_frontend.explicit.memlets import dimensions, span_of
from dataflow.numpy_frontend.explicit.nodes import Window

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


def map_range(walker: Walker, key: ast.expr) -> MapRange:
    """With a `Span` for each slice."""
    return MapRange(tuple(span_of(walker, part) for part in dimensions(key)))


def emit_map(
    walker: Walker, node: Any, label: str, params: Sequence[str], ranges: MapRange, carried: set[str],
    body: Callable[[list[Any]], None],
) -> None:  # fmt: skip
    """`body` takes the values of the parameters. The `carried` variables pass from one iteration to the next."""
    b, spans = walker.b, ranges.slices
    if len(params) != len(spans):
        raise CodeError(f"the map has {len(spans)} ranges, but {len(params)} parameters: {', '.join(params)}")
    origin = replace(b.origin, what=f"map {label!r}", label=label)
    schedule = ranges.schedule if b.as_graph else ranges.schedule.effective

    def as_map(block: ir.Block) -> ir.Map:
        if any(map(Exits().of, block)):
            raise CodeError("break and return cannot leave a map, whose iterations are independent. Loop over range.")
        return ir.Map(axes, block, schedule, origin)

    with b.counters(params) as counters:
        axes = tuple(zip(counters, spans, strict=True))
        shortest = spans[0].steps if len(spans) == 1 else minimum(*(span.steps for span in spans))
        b.for_loops.append(CountedLoop(node, "", shortest, next(b.clock)))
        try:
            b.scope.iterate(node, carried, axes, lambda: body([plain(var(name)) for name in counters]), as_map)
        finally:
            b.for_loops.pop()


def emit_consume(
    walker: Walker, node: ast.AST, stream: Window, is_done: Any, body: Callable[[list[Any]], None]
) -> None:
    """One worker takes the elements in order, which is one of the ways that several could run."""
    b, scope, queue = walker.b, walker.scope, stream.array
    if queue.memory.container.kind != "stream" or any(span.size != ONE for span in stream.spans):
        raise CodeError("consume takes one stream, such as define_stream gives")
    element = queue.element([span.first for span in stream.spans])

    def step(end: Any) -> None:
        scope.branch(
            non_negative(b.index(b.load("length", element), "") - 1), (), lambda: None, lambda: scope.jump(end)
        )
        if is_done is not None:
            scope.branch(walker.truth_of(b.call(is_done)), (), lambda: scope.jump(end), lambda: None)
        b.emit(ir.Pop(name := b.fresh("element"), element, queue.dtype))
        body([Typed(ir.reference(name, queue.dtype)), 0])

    scope.labelled((), lambda end: scope.loop(node, (), None, lambda: step(end)))
