"""Lowers calls, and hands large copies and matrix products to the routines of `codegen`."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice

from codegen import loops
from codegen.callbacks import describe_function
from codegen.expr import FLOAT64, TRUE, Const, DType, Expr, Var, all_of, cast, integer, map_leaves, op
from codegen.machine import Machine
from codegen.sources import enum_values
from dataflow.compiler.algebra import ZERO, Poly, branches, maximum
from dataflow.compiler.analysis.idioms import Copy, MatrixProduct, Strided
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.lower.values import index, value

_LONG_ROW = 32
_NUMBERS = {"b": "AS_BOOL", "i": "AS_INT", "u": "AS_UNSIGNED", "f": "AS_FLOAT", "c": "AS_COMPLEX"}
_BLAS_LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}


def lower_call(
    call: ir.Call, containers: Mapping[str, ir.Container], threads: Expr, failure: loops.Block
) -> loops.Statement:
    """The callee's routine, if it has one, then its Python function. Each gets every operand's shape and strides."""
    if call.callee.source is not None:
        return loops.InlineCall(
            call.callee.source,
            tuple(map(value, call.values)),
            tuple(_first_of(one, containers) for one in call.operands),
        )
    if call.callee.python is not None:
        return _python_call(call, call.callee.python, containers)
    layout, addresses, operands = list[Expr](), list[Expr](), []
    for element, _, writes, _, shape in call.operands:
        container = containers[element.container]
        found = ir.start_and_strides(container.address(element.index), len(shape))
        assert found is not None
        start, strides = found
        layout += map(index, (*shape, *strides))
        addresses.append(loops.Load(loops.Buffer(container.name, container.dtype), index(start)))
        operands.append((container.dtype, len(shape), writes))
    function = describe_function(call.callee.function, call.callee.keywords, operands)
    python = loops.RoutineCall("python", TRUE, threads, tuple(layout), tuple(addresses), failure, function)
    return replace(python, routine=call.callee.routine, otherwise=(python,), text="") if call.callee.routine else python


def _python_call(call: ir.Call, python: ir.PythonCall, containers: Mapping[str, ir.Container]) -> loops.Statement:
    """See `call_object` in python.h. The other operands follow, so that the C compiler knows them to be reachable."""
    values, kinds = map(value, call.values), enum_values("python.h")
    starts = [_first_of(one, containers) for one in call.operands]
    records: list[Expr | int] = [len(python.arguments), len(python.results)]
    operands: list[Expr] = []
    for position, one in enumerate((*python.arguments, *python.results)):
        if one.dtype is None:
            records += kinds["AS_OBJECT"], one.at
        elif one.kind == "array":
            records += kinds["AS_ARRAY"], one.dtype.num, one.dtype.itemsize, one.writable, next(values), one.rank
            records += islice(values, 2 * one.rank)
            operands.append(starts[one.at])
        else:
            records += kinds["AS_SCALAR" if one.kind == "scalar" else _NUMBERS[one.dtype.kind]], one.dtype.num
            operands.append(next(values) if position < len(python.arguments) else starts[one.at])
    operands += [start for start in starts if start not in operands]
    numbers = tuple(one if isinstance(one, Expr) else integer(int(one)) for one in records)
    return loops.RoutineCall("object", TRUE, integer(1), numbers, tuple(operands), ())


def adopted_slot(allocation: ir.Statement, following: ir.Statement | None) -> int | None:
    """If a new container is at once filled from an array that could take its place, the slot of that array."""
    if not isinstance(allocation, ir.Allocate) or not isinstance(following, ir.Call):
        return None
    python = following.callee.python
    is_filled = python and python.adopts and following.shared == [allocation.container.name]
    return python.arguments[-1].at if python and is_filled else None


def _first_of(box: ir.Access, containers: Mapping[str, ir.Container]) -> loops.Load:
    container, origin = containers[box.element.container], {name: ZERO for name, _ in box.axes}
    address = container.address(tuple(at.subs(origin) for at in box.element.index))
    return loops.Load(loops.Buffer(container.name, container.dtype), index(address))


def call_routine(
    work: Copy | MatrixProduct | None,
    place: Callable[[ir.Element], Expr],
    threads: Expr,
    machine: Machine,
    otherwise: loops.Block,
) -> loops.Block:
    """A call of the work's routine where that pays. `otherwise` has its own loops."""
    if work is None:
        return otherwise
    dtype = work.dtype
    if isinstance(work, Copy):
        name, worthwhile = f"copy_{dtype.itemsize}", _worth_copying(work, machine)
        layout = (integer(len(work.sizes)), *_axes(range(len(work.sizes)), work.sizes, work.target, work.source))
        operands: tuple[Expr, ...] = (start_of(work.target, dtype), start_of(work.source, dtype))
    else:
        name, worthwhile = f"product_{_BLAS_LETTERS[dtype.name]}", _at_least(work.sizes, machine.large_product)
        layout = _product_layout(work)
        starts = (start_of(one, dtype) for one in (work.target, work.left, work.right))
        operands = (*starts, *factors_of(work, place))
        if worthwhile is not None and dtype.kind == "f":
            in_tiles = (loops.RoutineCall(f"tiles_{name[-1]}", worthwhile, threads, layout, operands, otherwise),)
            otherwise, worthwhile = in_tiles, _worth_blas(work, threads, machine)
    if worthwhile is None:
        return otherwise
    return (loops.RoutineCall(name, worthwhile, threads, layout, operands, otherwise),)


def start_of(operand: Strided, dtype: DType) -> loops.Load:
    return loops.Load(loops.Buffer(operand.container, dtype), index(operand.start))


def factors_of(product: MatrixProduct, place: Callable[[ir.Element], Expr]) -> list[Expr]:
    """Each reads the scalars that it needs from where they lie."""
    scalars: dict[Expr, Expr] = {Var(load.name, load.dtype): place(load.source) for load in product.scalars}
    return [map_leaves(value(one), lambda leaf: scalars.get(leaf, leaf)) for one in product.factors]


def _worth_blas(product: MatrixProduct, threads: Expr, machine: Machine) -> Expr | None:
    """BLAS is best at large plain matrices, given all the cores. It also knows how to halve a symmetric product."""
    strides = list(zip(product.sizes, product.target.strides, product.left.strides, product.right.strides, strict=True))
    rows, columns, terms = ([size for size, *moves in strides if moves[still] == 0] for still in (2, 1, 0))
    if len(terms) > 1 or threads == integer(1):
        return None
    is_own = product.left[:2] == product.right[:2]
    limits = [_at_least((*rows, *columns, *terms), machine.huge_product >> 6 * is_own)]
    limits += [_at_least(side, machine.wide_matrix) for side in (rows, columns)]
    return None if None in limits else all_of(*filter(None, limits))


def _at_least(sizes: Iterable[Poly], count: int) -> Expr | None:
    """The condition that there are so many iterations; None if there never are, as in a tile."""
    sizes = list(sizes)
    limits = [[max(0, part.offset) for part in branches(size, "min") if part.is_constant] for size in sizes]
    if all(limits) and math.prod(map(min, limits)) < count:
        return None
    total: Expr = Const(1.0, FLOAT64)  # in floating point, where it cannot wrap round
    for size in sizes:
        total = op("multiply", total, cast(index(maximum(0, size)), FLOAT64))
    return op("greater_equal", total, Const(float(count), FLOAT64))


def _worth_copying(copy: Copy, machine: Machine) -> Expr | None:
    large = _at_least(copy.sizes, machine.large_copy)
    huge = _at_least(copy.sizes, max(1, machine.large_straight_copy // copy.dtype.itemsize))
    if large is None or copy.target.strides[-1] != 1 or copy.source.strides[-1] != 1:
        return large
    if len(copy.sizes) == 1 or (copy.sizes[-1].value or 0) >= _LONG_ROW:
        return huge
    short_rows = op("logical_and", large, op("less", index(copy.sizes[-1]), integer(_LONG_ROW)))
    return short_rows if huge is None else op("logical_or", short_rows, huge)


def _product_layout(product: MatrixProduct) -> tuple[Expr, ...]:
    kept = [axis for axis, stride in enumerate(product.target.strides) if stride != 0]
    summed = [axis for axis in range(len(product.sizes)) if axis not in kept]
    head = map(integer, (int(product.accumulates), len(kept), len(summed)))
    return (*head, *_axes([*kept, *summed], product.sizes, product.target, product.left, product.right))


def _axes(order: Iterable[int], sizes: tuple[Poly, ...], *operands: Strided) -> list[Expr]:
    return [index(number) for axis in order for number in (sizes[axis], *(one.strides[axis] for one in operands))]
