"""Work on whole fields and nodes that is launched as a kernel is: it follows the active cells, and can be deferred."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow.algebra.poly import Poly, as_poly
from dataflow.frontend.emitter import Emitter
from dataflow.ir import nodes as ir
from dataflow.lang.fields.access import Accesses
from dataflow.lang.launch.task import Launchable

_GIVEN = "given"


def _launcher(
    node: Any,
    name: str,
    write: Callable[[Accesses], None],
    key: Hashable = None,
    given: ir.Container | DType | None = None,
) -> Callable[..., Any]:
    """The kernel that `write` emits. Its one parameter, if it has any, is an array or a number."""
    state, key = node.session.state, (node, name, key)
    if key not in state:
        emitter = Emitter()
        emitter.origin, accesses = ir.Origin(f"kernel {name!r}"), Accesses(emitter)
        arrays = {_GIVEN: given} if isinstance(given, ir.Container) else {}
        emitter.containers |= arrays
        write(accesses)
        accesses.collect()
        body = accesses.tidied(tuple(emitter.block))
        symbols = ((_GIVEN, given),) if isinstance(given, np.dtype) else ()
        program = ir.Program(name, (*accesses.containers.values(), *arrays.values()), symbols, body)
        state[key] = node.session.launcher(Launchable(name, program, (_GIVEN,) * (given is not None), bool(arrays)))
    launcher: Callable[..., Any] = state[key]
    return launcher


def _assigning(node: Any, value: Callable[[Accesses, Sequence[Poly]], Any]) -> Callable[[Accesses], None]:
    """A loop that sets each active element of a field. `value` is given indices that start at 0."""

    def write(accesses: Accesses) -> None:
        def body(index: list[Poly]) -> None:
            plain = [at - first for at, first in zip(index, node.field.offset, strict=True)]
            accesses.store(node, index, value(accesses, plain), None, node.field.name)

        accesses.loop(node, [f"i{axis}" for axis in range(len(node.shape))], body)

    return write


def deactivate_all(node: Any) -> None:
    _launcher(node, "deactivate_all", lambda accesses: accesses.deactivate_all(node))()


def fill(node: Any, number: np.generic) -> None:
    """The number has the field's type."""
    is_integer = number.dtype.kind in "biu"
    dtype = np.dtype("int64") if is_integer else number.dtype
    write = _assigning(node, lambda accesses, index: ir.reference(_GIVEN, dtype))
    _launcher(node, "fill", write, given=dtype)(number.astype(dtype).item())


def from_array(node: Any, array: np.ndarray) -> None:
    """The array has the field's type and shape."""
    shape = tuple(map(as_poly, array.shape))
    source = ir.Container(_GIVEN, array.dtype, shape, ir.row_major(shape))
    write = _assigning(
        node, lambda accesses, index: accesses.emitter.load("value", ir.Element(_GIVEN, tuple(index))).expr
    )
    _launcher(node, "from_numpy", write, given=source)(array)


def copy(node: Any, source: Any) -> None:
    """From the node of a field of the same shape."""

    def value(accesses: Accesses, index: Sequence[Poly]) -> Any:
        theirs = [at + first for at, first in zip(index, source.field.offset, strict=True)]
        return accesses.load(source, theirs, source.field.name).expr

    _launcher(node, "copy_from", _assigning(node, value), source)()
