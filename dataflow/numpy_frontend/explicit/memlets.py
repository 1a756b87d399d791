"""Reads the ranges and memlets that a program spells out: `0:N:2`, `A[i, 0:M]`, `B(1, lambda x, y: x + y)[i]`."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, direction_of
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.mixed import as_index_value, in_one_type, is_scalar
from dataflow.numpy_frontend.core.scalars import as_exact_integer
from dataflow.numpy_frontend.core.values import plain
from dataflow.numpy_frontend.explicit.code import lambda_text
from dataflow.numpy_frontend.explicit.nodes import Window, new_scalar, place
from dataflow.numpy_frontend.operations.shapes import only_element

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker

_EXACT: dict[type, Callable[[Poly, Poly], Poly]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv, ast.Div: operator.floordiv,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Stream:
    """A queue, or an array of queues. Only memlets reach its elements."""

    queues: View


def integer(walker: Walker, node: ast.expr) -> Poly:
    """As in a graph's ranges and subsets, the arithmetic is exact and `/` rounds down."""
    if isinstance(node, ast.BinOp) and type(node.op) in _EXACT:
        return _EXACT[type(node.op)](integer(walker, node.left), integer(walker, node.right))
    if isinstance(value := as_index_value(walker.evaluate(node)), Array):
        value = only_element(walker.b, value, f"{ast.unparse(node)} must be one integer, not an array of them")
    return as_exact_integer(walker.b, value, repr(ast.unparse(node)))


def dimensions(key: ast.expr) -> list[ast.expr]:
    return key.elts if isinstance(key, ast.Tuple) else [key]


def span_of(walker: Walker, node: ast.expr, size: Poly | None = None) -> Span:
    """A slice or an index. Nothing is clamped; with a `size`, what is sure to be negative counts from the end."""

    def position(part: ast.expr) -> Poly:
        at = integer(walker, part)
        return at + size if size is not None and walker.b.proves(-at - 1) else at

    if not isinstance(node, ast.Slice):
        return Span.point(position(node))
    if (step := ONE if node.step is None else integer(walker, node.step)) == ZERO:
        raise ValueError("a range cannot have a step of zero")
    if size is None and (node.upper is None or (node.lower is None and direction_of(step) < 0)):
        raise CodeError(f"the range {ast.unparse(node)!r} of a map needs both ends, as in 0:N")
    start, stop = (ZERO, size or ZERO) if direction_of(step) > 0 else ((size or ZERO) - 1, -ONE)
    return Span.of_slice(
        position(node.lower) if node.lower else start, position(node.upper) if node.upper else stop, step
    )


def window_of(walker: Walker, node: ast.expr, writes: bool) -> Window:
    """`A`, `A[subset]`, `A(volume)[subset]` or `A(volume, wcr)[subset]`."""
    match node:
        case ast.Subscript(owner, key) if (whole := _data(walker, owner, writes)) is not None:
            return replace(whole, spans=_subset(walker, whole.array, key, ast.unparse(node)))
    if (whole := _data(walker, node, writes)) is None:
        raise CodeError(f"{ast.unparse(node)!r} is no array, stream or number, so a memlet cannot name it")
    return whole


def _data(walker: Walker, node: ast.expr, writes: bool) -> Window | None:
    b = walker.b
    if isinstance(node, ast.Call):
        if not 1 <= len(node.args) <= 2 or node.keywords:
            raise CodeError(f"{ast.unparse(node)!r} is no memlet. Write A(volume) or A(volume, lambda old, new: ...).")
        wcr = lambda_text(walker, walker.evaluate(node.args[1])) if node.args[1:] else None
        return replace(window_of(walker, node.func, writes), volume=integer(walker, node.args[0]), wcr=wcr)
    value = walker.evaluate(node)
    if isinstance(value, Stream | Array):
        return Window.of(b, value.queues if isinstance(value, Stream) else value)
    if not is_scalar(value):
        return None
    if writes:
        raise CodeError(f"{ast.unparse(node)!r} is a constant, so a memlet cannot write it. Use define_local_scalar.")
    return Window.of(b, in_scalar(walker, value, node.id if isinstance(node, ast.Name) else "value"))


def _subset(walker: Walker, array: View, key: ast.expr, text: str) -> tuple[Span, ...]:
    parts, shape = list(dimensions(key)), array.shape or (ONE,)
    gap = next(
        (at for at, part in enumerate(parts) if isinstance(part, ast.Constant) and part.value is ...), len(parts)
    )
    del parts[gap : gap + 1]
    if len(parts) > len(shape):
        raise CodeError(f"the memlet {text} has {len(parts)} dimensions, but its array has {len(shape)}")
    parts[gap:gap] = [ast.Slice()] * (len(shape) - len(parts))
    spans = tuple(span_of(walker, part, size) for part, size in zip(parts, shape, strict=True))
    if not array.ndim and spans != (Span.point(ZERO),):
        raise IndexError(f"the memlet {text} is out of bounds for a scalar")
    return spans[: array.ndim]


def in_scalar(walker: Walker, number: Any, name: str) -> View:
    value = in_one_type(number)
    return new_scalar(walker.b, name, value.dtype, value)


@contextmanager
def numbers_in_memory(walker: Walker, names: Iterable[str]) -> Iterator[set[str]]:
    """Meanwhile, those of the variables that hold numbers are scalars, which memlets can write. Yields their names."""
    bindings = walker.scope.bindings
    numbers = [name for name in sorted(names) if name in bindings and is_scalar(bindings[name].value)]
    scalars = {name: in_scalar(walker, walker.lookup(name), name) for name in numbers}
    for name, scalar in scalars.items():
        walker.scope.bind(name, scalar)
    yield set(scalars)
    for name, scalar in scalars.items():
        walker.scope.bind(name, plain(scalar.at(())))


def copy(walker: Walker, source: ast.expr, target: ast.expr) -> None:
    """`source >> target`, between arrays and streams."""
    read, written = window_of(walker, source, writes=False), window_of(walker, target, writes=True)
    place(walker.b, None, {None: replace(read, wcr=None)}, {None: replace(written, wcr=written.wcr or read.wcr)})
