"""Operations on whole fields, such as `fill`, as kernels: they follow the active cells, and can be deferred."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import DType, Expr
from dataflow.compiler.algebra import Poly, Span, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter
from dataflow.lang.fields.access import Accesses
from dataflow.lang.launch.launchers import Launchers
from dataflow.lang.launch.task import Launchable
from dataflow.lang.scalars import as_truth, converted, reinterpreted

_GIVEN = "given"
Source = Callable[[Accesses, Sequence[Poly]], Expr]
"""Gives the value for an element, from indices that start at 0."""


def _launcher(
    node: Any,
    name: str,
    write: Callable[[Accesses], None],
    key: Hashable = None,
    given: ir.Container | DType | None = None,
) -> Callable[..., Any]:
    """The kernel that `write` emits. Its one parameter, if it has any, is an array or a number."""
    launchers: Launchers = node.session.bulk_launchers
    key = node, name, key
    if (launcher := launchers.get(key)) is None:
        emitter = Emitter()
        emitter.origin, accesses = ir.Origin(f"kernel {name!r}"), Accesses(emitter)
        arrays = {_GIVEN: given} if isinstance(given, ir.Container) else {}
        emitter.containers |= arrays
        write(accesses)
        accesses.collect()
        body = accesses.simplify(tuple(emitter.block))
        symbols = ((_GIVEN, given),) if isinstance(given, np.dtype) else ()
        program = ir.Program(name, (*accesses.containers.values(), *arrays.values()), symbols, body)
        launcher = node.session.launcher(Launchable(name, program, (_GIVEN,) * (given is not None), bool(arrays)))
        launchers.add(key, launcher, accesses.containers)
    return launcher


def _shifted(index: Sequence[Poly], node: Any, sign: int = 1) -> list[Poly]:
    """From indices that start at 0 to those of a field, or back."""
    return [at + sign * first for at, first in zip(index, node.field.offset, strict=True)]


def _counters(node: Any) -> list[str]:
    return [f"i{axis}" for axis in range(len(node.shape))]


def _set_active(accesses: Accesses, node: Any, source: Source) -> None:
    """A loop that sets each active element of a field."""

    def body(index: list[Poly]) -> None:
        accesses.store(node, index, source(accesses, _shifted(index, node, -1)), None, node.field.name)

    accesses.loop(node, _counters(node), body)


def _set_non_zero(accesses: Accesses, node: Any, source: Source, among: Any = None) -> None:
    """A loop that stores each value that an inactive cell does not read as: all but +0, so also -0.0.

    Only the active cells of `among` can have one.
    """

    def body(index: list[Poly]) -> None:
        value = converted(source(accesses, index), node.layout.dtype)
        with accesses.emitter.when(as_truth(reinterpreted(value, np.dtype(f"u{value.dtype.itemsize}")))):
            accesses.store(node, _shifted(index, node), value, None, node.field.name)

    if among is not None and among.layout.span == node.layout.span:
        accesses.loop(among, _counters(node), lambda index: body(_shifted(index, among, -1)))
        return
    emitter, layout = accesses.emitter, node.layout
    with emitter.counters(_counters(node)) as names, emitter.nested() as block:
        body([var(name) * span for name, span in zip(names, layout.span, strict=True)])
    axes = tuple(zip(names, map(Span.of_size, layout.grid), strict=True))
    emitter.emit(ir.Map(axes, tuple(block), origin=emitter.origin))


def deactivate_all(node: Any) -> None:
    _launcher(node, "deactivate_all", lambda accesses: accesses.deactivate_all(node))()


def fill(node: Any, number: np.generic) -> None:
    """Set the active elements to a number of the field's type."""
    is_integer = number.dtype.kind in "biu"
    dtype = np.dtype("int64") if is_integer else number.dtype
    write = partial(_set_active, node=node, source=lambda accesses, index: ir.reference(_GIVEN, dtype))
    _launcher(node, "fill", write, given=dtype)(number.astype(dtype).item())


def from_array(node: Any, array: np.ndarray) -> None:
    """Set a sparse field from an array of its type and shape."""

    def value(accesses: Accesses, index: Sequence[Poly]) -> Expr:
        return accesses.emitter.load("value", ir.Element(_GIVEN, tuple(index))).expr

    def write(accesses: Accesses) -> None:
        _set_active(accesses, node, value)
        _set_non_zero(accesses, node, value)

    shape = tuple(map(as_poly, array.shape))
    _launcher(node, "from_numpy", write, given=ir.Container(_GIVEN, array.dtype, shape, ir.row_major(shape)))(array)


def copy(node: Any, source: Any) -> None:
    """Set a field from another of the same shape. Both are given by their nodes."""

    def value(accesses: Accesses, index: Sequence[Poly]) -> Expr:
        return accesses.load(source, _shifted(index, source), source.field.name)

    def write(accesses: Accesses) -> None:
        _set_active(accesses, node, value)
        if not set(node.layout.sparse_path) <= set(source.layout.sparse_path):  # else active wherever the source is
            _set_non_zero(accesses, node, value, among=source)

    _launcher(node, "copy_from", write, source)()
