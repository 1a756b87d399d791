"""Broadcasting, element-wise operations, and assignment."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import BOOL, FALSE, INT64, Const, DType, op
from dataflow.compiler.algebra import ONE, ZERO, Poly, as_poly, minimum
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.ir.traversal import walk
from dataflow.compiler.python.typed import CodeError, Nature, Typed, common_type, converted, literal
from dataflow.numpy_frontend.core import arrays
from dataflow.numpy_frontend.core.arrays import Array, Computed, View, computed, stored
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape, shown
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar, assignable, is_number, named, scalar
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.core.values import Held, Series, is_dynamic
from dataflow.numpy_frontend.operations.layouts import common_order, copy_order

_FEW = 16
_MOST_LISTED = 4096


def as_array(b: Builder, value: Any, dtype: DType | None = None) -> Array:
    """What `np.asarray` makes of an array, a number, or nested sequences of them."""
    if isinstance(value, Array):
        return value if dtype is None or dtype == value.dtype else astype(b, value, dtype)
    if is_number(value):
        number = named(b, as_scalar(value))
        number = assignable(b, number, dtype or number.dtype)
        return computed(b, number.dtype, (), lambda _: number, cheap=True)
    if isinstance(value, range):
        start, step = value.start, value.step
        value = Series(as_poly(len(value)), lambda at: Typed(ir.Index(start + at * step)), bounds=(ZERO,))
    if isinstance(value, Series) and b.assumptions.is_zero(b.simplified(value.length)):
        value = []
    if isinstance(value, Series) and value.array is not None:
        return astype(b, value.array, dtype or value.array.dtype)
    if isinstance(value, Series) and isinstance(value.fields, tuple | list):
        return _of_records(b, value.fields, value.length, dtype)
    if isinstance(value, Series) and value.flat is not None:
        return value.flat if dtype is None or dtype == value.flat.dtype else astype(b, value.flat, dtype)
    if isinstance(value, Series) and value.bounds:
        return computed(b, dtype or INT64, (value.length,), lambda index: as_scalar(value.item(*index)), cheap=True)
    if isinstance(value, Held):
        raise value.untyped()
    if not isinstance(value, list | tuple):
        raise CodeError(f"an object of type {type(value).__name__} cannot be used as an array")
    if len(leaves := list(leaves_of(value))) > _FEW and all(is_number(one) and not is_dynamic(one) for one in leaves):
        return _table(b, np.array(value, dtype))
    if len(value) > _MOST_LISTED:
        raise CodeError(f"a sequence of more than {_MOST_LISTED} items is too long to unroll. Pass an array.")
    return _listed(b, [as_array(b, item, dtype) for item in value], dtype)


def _of_records(b: Builder, fields: Any, length: Poly, dtype: DType | None) -> Array:
    """For a list of tuples. A field whose numbers differ in type takes the type of the others, if that is as wide."""
    leaves = list(leaves_of(fields))
    if not all(isinstance(leaf, Series) for leaf in leaves):
        raise CodeError("this list holds more than numbers and arrays, so it cannot be used as an array")
    sure = [leaf.array.dtype for leaf in leaves if leaf.mixed is None]
    every = np.result_type(*sure, *(one for leaf in leaves if leaf.mixed for one in leaf.mixed.columns))
    if dtype is None and (not sure or np.result_type(*sure) != every):
        raise CodeError("only a run knows the types of the numbers in this list. Give the array a dtype.")
    kind = dtype or every

    def stacked(part: Any) -> Array:
        if isinstance(part, Series):
            return astype(b, part.array or part.mixed.cast(kind, length), kind)  # type: ignore[union-attr]
        both = _listed(b, [stacked(one) for one in part], kind)
        return both.remapped((length, both.shape[0], *both.shape[2:]), lambda at: (at[1], at[0], *at[2:]))

    found = stacked(fields)
    return computed(b, kind, found.shape, found.at, cheap=True)


def measured(b: Builder, value: Any) -> Array:
    """An array of which only the shape or the type is needed. What its elements would raise is raised all the same."""
    arrays.run_checks(b, array := as_array(b, value))
    return array


def _table(b: Builder, values: np.ndarray) -> Array:
    """An array of constants. It is no view, so it is copied before anything can write it."""
    shape, dtype = tuple(map(as_poly, values.shape)), arrays.element_type(values.dtype)
    table = ir.Container(b.fresh("table"), dtype, shape, ir.row_major(shape), values=tuple(values.ravel().tolist()))
    b.emit(ir.Allocate(table))
    return astype(b, arrays.Memory(b, table, tuple(range(len(shape))), next(b.clock)).whole, dtype)


def _listed(b: Builder, items: list[Array], dtype: DType | None) -> View:
    dtype = dtype or np.result_type(*(item.dtype for item in items) if items else [float])
    inner, ragged = items[0].shape if items else (), "setting an array element with a sequence: the shapes differ"
    for item in items:
        if item.ndim != len(inner):
            raise ValueError(ragged)
        for mine, first in zip(item.shape, inner, strict=True):
            b.require_same(mine, first, ragged)
    result = arrays.empty(b, dtype, (as_poly(len(items)), *inner))
    for position, item in enumerate(items):
        result.subarray(as_poly(position)).fill(item.at)
    return result


def astype(b: Builder, array: Array, dtype: DType) -> Array:
    """A cast. It is a new array even if the type stays the same."""
    return computed(b, dtype, array.shape, array.at, copy_order(b, array), cheap=array.is_cheap)


def unwrapped(array: Array) -> Array | Typed:
    """NumPy gives a scalar where a result has no axes."""
    return array if array.ndim else array.at(())


def broadcast_shapes(b: Builder, *shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    message = ["operands could not be broadcast together with shapes", *(p for s in shapes for p in (" ", *shown(s)))]
    result: list[Poly] = []
    for back in range(max(map(len, shapes), default=0), 0, -1):
        size = ONE
        for other in (shape[-back] for shape in shapes if len(shape) >= back):
            size = _common_size(b, size, other, error, message)
        result.append(b.simplified(size))
    return tuple(result)


def _common_size(b: Builder, left: Poly, right: Poly, error: type[Exception], message: Sequence[str | Poly]) -> Poly:
    if left == ONE or right == ONE:
        return right if left == ONE else left
    if b.same(left, right) or b.same(right, 1):
        return left
    if b.same(left, 1):
        return right
    if b.dialect.declared_broadcasts:
        b.require(equal(left, right), error, *message)
        return left
    stretches = op("logical_or", equal(left, 1), equal(right, 1))
    b.require(op("logical_or", equal(left, right), stretches), error, *message)
    return as_integer(b, Typed(op("where", equal(left, 1), ir.Index(right), ir.Index(left))))


def _not_broadcast(source: Sequence[Poly], target: Sequence[Poly]) -> tuple[str | Poly, ...]:
    return "could not broadcast input array from shape ", *shown(source), " into shape ", *shown(target)


def broadcast_to(b: Builder, array: Array, shape: Sequence[Poly], checked: bool = False) -> Array:
    """Stretch an array to a shape, storing a costly one first. `checked` shapes came from `broadcast_shapes`."""
    message = _not_broadcast(array.shape, shape)
    if (extra := len(shape) - array.ndim) < 0:
        b.require(FALSE, ValueError, *message)
        return computed(b, array.dtype, shape, lambda _: literal(0))
    lasts: list[Poly | None] = []  # where each axis stops following the index
    for own, size in zip(array.shape, shape[extra:], strict=True):
        if b.dialect.declared_broadcasts and not b.same(own, 1):
            b.require_same(own, size, *message)
            lasts.append(None)
        elif own == ONE or not b.same(own, size):
            stretched = b.same(own, 1)
            if not stretched and not checked:
                b.require(op("logical_or", equal(own, size), equal(own, 1)), ValueError, *message)
            lasts.append(ZERO if stretched else own - 1)
        else:
            lasts.append(None)
    repeats = [last is not None and size != ONE for last, size in zip([*[ZERO] * extra, *lasts], shape, strict=True)]
    if not extra and not any(repeats):
        return array
    if any(repeats) and not array.is_cheap:
        array = stored(b, array)

    def place(index: Index) -> list[Poly]:
        pairs = zip(index[extra:], lasts, strict=True)
        return [at if last is None else ZERO if last == ZERO else minimum(at, last) for at, last in pairs]

    return array.remapped(shape, place)


def elementwise(b: Builder, function: Callable[..., Typed], *operands: Any) -> Array | Typed:
    """Applies a function of scalars to operands that broadcast. Python's numbers stay weak, as NumPy has them."""
    given = [named(b, as_scalar(one)) if is_number(one) else as_array(b, one) for one in operands]
    given = [one.at(()) if isinstance(one, Array) and not one.ndim else one for one in given]
    if not (shaped := [one for one in given if isinstance(one, Array)]):
        return function(*given)._replace(nature=Nature.STRONG)
    shape = broadcast_shapes(b, *(array.shape for array in shaped))
    spread = [broadcast_to(b, one, shape, checked=True) if isinstance(one, Array) else one for one in given]
    with b.nested():  # a trial, only for the type
        samples = (Typed(ir.reference("@sample", one.dtype)) if isinstance(one, Array) else one for one in given)
        dtype = function(*samples).dtype

    def element(index: Index) -> Typed:
        return function(*(one.at(index) if isinstance(one, Array) else one for one in spread))

    result = computed(b, dtype, shape, element, common_order(b, shaped))
    first = shaped[0].selection
    if first is not None and all(array.selection and array.selection.key == first.key for array in shaped):
        dense = elementwise(b, function, *map(_dense, given))
        assert isinstance(dense, Array)
        result.selection = arrays.Selection(first.key, first.mask, dense)
    return result


def _dense(value: Array | Typed) -> Array | Typed:
    return value.selection.dense if isinstance(value, Array) and value.selection else value


def ufunc(b: Builder, name: str, *operands: Any) -> Array | Typed:
    """NumPy's ufunc of that name, among those that `codegen` has."""
    formulas = [as_scalar(one) if is_number(one) else getattr(one, "formula", None) for one in operands]
    is_one_exponent = name == "power" and (is_number(operands[1]) or getattr(operands[1], "ndim", 1) == 0)
    result = elementwise(b, partial(_power_or_root, b) if is_one_exponent else partial(scalar, b, name), *operands)
    if isinstance(result, Computed) and all(formula is not None for formula in formulas):
        result.formula = name, *formulas
    return result


def _power_or_root(b: Builder, base: Typed, exponent: Typed) -> Typed:
    """Given 0.5 as the one exponent of all elements, `np.power` takes square roots. They differ for -0 and -inf."""
    dtype = common_type(base.type, exponent.type).dtype
    if dtype.kind != "f" or exponent.dtype.kind != "f":
        return scalar(b, "power", base, exponent)
    base, exponent = named(b, assignable(b, base, dtype)), assignable(b, exponent, dtype)
    if isinstance(exponent.expr, Const):
        return scalar(b, "sqrt", base) if exponent.expr.value == 0.5 else scalar(b, "power", base, exponent)
    sign = where(scalar(b, "less", base, 0), literal(np.nan), scalar(b, "copysign", 1.0, base), dtype)
    correction = where(scalar(b, "equal", exponent, 0.5), sign, literal(1), dtype)
    return scalar(b, "multiply", scalar(b, "power", base, exponent), correction)  # a call in a branch is not vectorised


def where(condition: Typed, then: Typed, otherwise: Typed, dtype: DType) -> Typed:
    return Typed(op("where", converted(condition, BOOL), converted(then, dtype), converted(otherwise, dtype)))


def aligned(b: Builder, value: Any, shape: Shape) -> Any:
    """In a program, an array that is assigned to that shape has its axes of 1 moved, if it could not fit otherwise."""
    if not b.dialect.movable_unit_axes or not isinstance(value, Array):
        return value
    own, target = ([n for n, size in enumerate(sizes) if b.simplified(size) != ONE] for sizes in (value.shape, shape))
    if len(own) > len(target) or all(axis + len(shape) - value.ndim in target for axis in own):
        return value
    return with_axes_at(value, dict(zip(reversed(own), reversed(target), strict=False)), len(shape))


def with_axes_at(array: Array, places: dict[int, int], rank: int) -> Array:
    """Moves some axes to new places. The others, old and new, have the length 1."""
    sizes = {place: array.shape[axis] for axis, place in places.items()}
    shape = [sizes.get(place, ONE) for place in range(rank)]
    return array.remapped(shape, lambda index: [index[places[n]] if n in places else ZERO for n in range(array.ndim)])


def fitting(b: Builder, value: Any, dtype: DType, shape: Shape) -> Array:
    """A value as it would be assigned to an array of that type and shape."""
    source = aligned(b, value, shape) if isinstance(value, Array) else as_array(b, value, dtype)
    message = _not_broadcast(source.shape, shape)
    while source.ndim > len(shape):
        b.require_same(source.shape[0], ONE, *message)
        source = source.subarray(ZERO)
    return broadcast_to(b, source, shape)


def assign(b: Builder, target: View, value: Any) -> None:
    """`target[...] = value`, as if the value were worked out in full before anything is written."""
    source = fitting(b, value, target.dtype, target.shape)
    memory, before = target.memory, target.memory.written
    if isinstance(source, View) and (source.memory, source.index, source.part) == (memory, target.index, target.part):
        return
    with b.nested() as direct, b.each(target.shape, target.order) as index:
        target.put(index, source.at(index))
    after, memory.written = memory.written, before  # none of that is emitted yet
    if _reads_what_it_wrote(b, direct, target):
        assign(b, target, arrays.copied(b, source, target.order))
        return
    if memory.is_argument and any(statement.may_fail for statement in walk(tuple(direct))):
        arrays.run_checks(b, source, target.order)  # an assignment that fails leaves the caller's array as it was
    b.block += direct
    memory.written = after


def _reads_what_it_wrote(b: Builder, block: list[ir.Statement], target: View) -> bool:
    """Whether one iteration of a map may load an element that another stores."""
    if not isinstance(nest := block[-1], ir.Map):
        return False
    name, statements = target.memory.container.name, list(walk(nest.body))
    written = {s.target for s in statements if isinstance(s, ir.Store)}
    if all(s.source in written for s in statements if isinstance(s, ir.Load) and s.source.container == name):
        return False
    from dataflow.compiler.analysis.dependences import AccessSummary  # most cached programs start without it

    containers = b.containers | {name: target.memory.container}
    return any(AccessSummary(nest.body, containers).all_dependences(nest.axes, b.facts))


def require_castable(source: DType, target: DType, name: str, casting: Any = "same_kind") -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"Cannot cast ufunc {name!r} output from {source!r} to {target!r} with casting rule {casting!r}"
        )


def store_result(b: Builder, out: Any, result: Any, name: str, casting: Any = "same_kind") -> View:
    """What `out=` and the in-place operators do with the result of the function of that name."""
    if not isinstance(out, Array):
        raise TypeError("return arrays must be of ArrayType")
    source, target = as_array(b, result), stored(b, out)
    if not (b.dialect.unchecked_casts and casting == "same_kind"):
        require_castable(source.dtype, target.dtype, name, casting)
    assign(b, target, source if b.dialect.movable_unit_axes else broadcast_to(b, source, target.shape))
    target.selection = None
    return target
