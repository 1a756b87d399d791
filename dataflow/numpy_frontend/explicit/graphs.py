"""Calls of an `SDFG`, or of an object that gives one. The graph becomes a nested graph."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from dataflow import data, nodes
from dataflow.compiler.algebra import ONE, ZERO, Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.numpy_frontend.boundary.guards import Guard
from dataflow.numpy_frontend.core.arrays import Array, View, copied, empty, packed_strides, stored
from dataflow.numpy_frontend.core.equations import solutions
from dataflow.numpy_frontend.core.mixed import in_one_type, is_scalar
from dataflow.numpy_frontend.core.scalars import as_exact_integer
from dataflow.numpy_frontend.explicit.memlets import Stream
from dataflow.numpy_frontend.explicit.nodes import Window, new_scalar, place
from dataflow.numpy_frontend.operations.elementwise import with_axes_at
from dataflow.sdfg import SDFG
from dataflow.sdfg.fingerprint import fingerprint
from dataflow.symbolic import symbol, to_index, to_sympy

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


def graph_of(
    walker: Walker, callee: Any, args: list[Any], kwargs: dict[str, Any]
) -> tuple[SDFG, list[str], dict[str, Any]]:
    """The graph, the names of its positional arguments, and the arrays that it takes from the callee's closure."""
    if isinstance(callee, SDFG):
        if unknown := sorted(kwargs.keys() - {*callee.arrays, *callee.symbols, *callee.arg_names}):
            raise TypeError(f"the graph {callee.name!r} has no argument {unknown[0]!r}")
        before = fingerprint(callee)
        walker.environment.guards[id(callee), "graph"] = Guard(lambda: fingerprint(callee) == before, True, None)
        return callee, list(callee.arg_names or (name for name in callee.arglist() if not is_result(name))), {}
    described = {name: _described(value) for name, value in kwargs.items()}
    sdfg = callee.__sdfg__(*map(_described, args), **described)
    names = callee.__sdfg_signature__()[0] if hasattr(callee, "__sdfg_signature__") else sdfg.arg_names
    closure = callee.__sdfg_closure__() if hasattr(callee, "__sdfg_closure__") else {}
    return sdfg, list(names), {name: walker.environment.imported(one, name) for name, one in closure.items()}


def _described(value: Any) -> Any:
    if isinstance(value, Array) and value.ndim:
        return data.Array(value.dtype, [to_sympy(ir.in_user_names(size)) for size in value.shape])
    return data.Scalar(value.dtype) if isinstance(value, Array | Typed) else value


def call_graph(walker: Walker, original: SDFG, given: dict[str, Any]) -> Any:
    """Returns what the graph has in `__return`."""
    b, sdfg = walker.b, copy.deepcopy(original)
    sdfg.fill_scope_connectors()
    sdfg.validate()
    for name in sorted(sdfg.free_symbols):  # only integers can be symbols of a program
        if (dtype := sdfg.symbols[name]).dtype.kind not in "iu":
            del sdfg.symbols[name]
            sdfg.add_scalar(name, dtype)
    arguments = {name: one for name, one in sdfg.arrays.items() if one.is_argument and name not in sdfg.constants}
    if any(one.transient and is_result(name) for name, one in sdfg.arrays.items()):
        raise CodeError(f"the size of the result of {sdfg.name!r} depends on data, so a program cannot call it")
    if kept := [name for name, one in sdfg.arrays.items() if one.outlives_graph]:
        raise CodeError(f"{kept[0]!r} outlives each run of {sdfg.name!r}, so a program cannot call that. Pass it in.")
    if missing := [name for name in arguments if name not in given and not is_result(name)]:
        raise TypeError(f"the call of the graph {sdfg.name!r} lacks {', '.join(map(repr, missing))}")
    arrays = {name: _passed(walker, name, given[name], one) for name, one in arguments.items() if name in given}
    values = _symbols(walker, sdfg, given, arrays)
    results = sorted((name for name in arguments if name not in given), key=lambda name: (len(name), name))
    for name in results:
        shape = [size.subs(values) for size in arguments[name].sizes]
        for size in shape:
            b.require_non_negative(size, ValueError, f"the result of {sdfg.name!r} would have the negative size ", size)
        arrays[name] = empty(b, arguments[name].dtype.dtype, shape, name="result", zeroed=True)
    laid = {name: _laid_out(walker, name, array, arguments[name], values) for name, array in arrays.items()}
    read, written = (set().union(*side) for side in zip(*(s.read_and_write_sets() for s in sdfg.states()), strict=True))
    inputs = {name: Window.of(b, array) for name, array in laid.items() if name in read or name not in written}
    outputs = {name: Window.of(b, array) for name, array in laid.items() if name in written}
    node = nodes.NestedSDFG(
        sdfg.name, sdfg, inputs.keys(), outputs.keys(), {n: n for n in values}, debuginfo=b.origin.place
    )
    place(b, node, inputs, outputs, values)
    for name in outputs:
        if laid[name] is not arrays[name]:
            arrays[name].fill(laid[name].at)
    found = [arrays[name].at([ZERO]) if isinstance(arguments[name], data.Scalar) else arrays[name] for name in results]
    return found[0] if results == ["__return"] else tuple(found) or None


def _passed(walker: Walker, name: str, value: Any, descriptor: data.Data) -> View:
    """With as many axes as the graph declares."""
    b, dtype, rank = walker.b, descriptor.dtype.dtype, len(descriptor.shape)
    if is_scalar(value):
        value = new_scalar(b, name, dtype, Typed(converted(in_one_type(value), dtype)))
    if not isinstance(value, Stream | Array) or isinstance(value, Stream) != isinstance(descriptor, data.Stream):
        raise TypeError(f"the graph takes a {type(descriptor).__name__} for {name!r}")
    array = value.queues if isinstance(value, Stream) else stored(b, value)
    if array.dtype != dtype:
        raise TypeError(f"the graph takes {name!r} as {dtype}, but it is given {array.dtype}. Convert it with astype.")
    if array.ndim == rank:
        return array
    own, declared = ([at for at, size in enumerate(shape) if size != ONE] for shape in (array.shape, descriptor.sizes))
    if len(own) != len(declared):
        raise TypeError(f"the graph takes {name!r} with {rank} dimensions, but it is given {array.ndim}")
    return stored(b, with_axes_at(array, dict(zip(own, declared, strict=True)), rank))


def _symbols(walker: Walker, sdfg: SDFG, given: dict[str, Any], arrays: dict[str, View]) -> dict[str, Poly]:
    """Each is given, or solved from a size or a stride, or else is the program's symbol of that name."""
    b, free = walker.b, sdfg.free_symbols
    values = {name: as_exact_integer(b, given[name], repr(name)) for name in sorted(free & given.keys())}
    equations = [pair for name, one in arrays.items() for pair in zip(sdfg.arrays[name].sizes, one.shape, strict=True)]
    strides: list[tuple[Poly, Poly]] = []
    for name, array in arrays.items():
        strides += zip(map(to_index, sdfg.arrays[name].strides), array.element_strides() or (), strict=False)
    for some in (equations, equations + strides):
        for name, value in solutions(b, some, free - values.keys(), lambda _: values):
            values[name] = value
    for name in sorted(free - values.keys()):
        known = walker.scope.find(name) is not None
        values[name] = as_exact_integer(
            b, walker.lookup(name) if known else walker.environment.imported(symbol(name), name)
        )
    return values


def _laid_out(walker: Walker, name: str, array: View, descriptor: data.Data, values: dict[str, Poly]) -> View:
    """The array, or a copy of it with the strides that the graph declares."""
    b, sizes = walker.b, [size.subs(values) for size in descriptor.sizes]
    for own, size in zip(array.shape, sizes, strict=True):
        b.require_same(own, size, f"the graph takes {name!r} with a size of ", size, ", but it is given ", own)
    strides = [to_index(stride).subs(values) for stride in descriptor.strides]

    def fits(actual: Any) -> bool:
        return bool(actual) and all(n == ONE or b.same(x, y) for n, x, y in zip(sizes, actual, strides, strict=True))

    if fits(array.element_strides()) and Window.of(b, array).in_container() is not None:
        return array
    for order in (tuple(range(array.ndim)), tuple(reversed(range(array.ndim)))):
        if fits(packed_strides(array.shape, order)):
            return copied(b, array, order, name)
    raise CodeError(f"the graph takes {name!r} with the strides {descriptor.strides}, which the array does not have")
