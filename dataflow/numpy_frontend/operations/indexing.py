"""Reading and writing `array[key]`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import BOOL, INT64, UINT64, DType, Expr, op
from dataflow.compiler.algebra import ONE, ZERO, Poly, maximum, minimum
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal, non_negative, opaque
from dataflow.compiler.ir.traversal import read_by
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core import scalars
from dataflow.numpy_frontend.core.arrays import (
    Array,
    Order,
    View,
    computed,
    copied,
    dry_run,
    same_buffer,
    stored,
    view_axes,
)
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar, is_number
from dataflow.numpy_frontend.core.values import Series, plain
from dataflow.numpy_frontend.operations import elementwise
from dataflow.numpy_frontend.operations.elementwise import as_array, assign
from dataflow.numpy_frontend.operations.layouts import common_order, copy_order
from dataflow.numpy_frontend.operations.masks import assigned_under, nonzero, selected
from dataflow.numpy_frontend.operations.shapes import flat_position, only_element, unravelled

_NOT_AN_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays are valid "
    "indices"
)


def position(b: Builder, at: Poly, size: Poly, axis: int = 0, is_whole: bool = False) -> Poly:
    """An index that may count from the end, checked. `is_whole` says that the axis is all of a container's."""
    message = "index ", at, f" is out of bounds for axis {axis} with size ", size
    if b.dialect.no_wraparound and ((from_end := _counts_from_end(b, at)) or not _is_negated(at)):
        inside = at + size if from_end else at
        is_decided = (inside - size).is_constant or (inside.is_constant and size.is_constant)
        if is_decided or not (b.dialect.memlets_check_bounds and is_whole):
            b.require(non_negative(inside, size - 1 - inside), IndexError, *message)
        return inside
    if b.holds(at):
        b.require_non_negative(size - 1 - at, IndexError, *message)
        return at
    if b.holds(-at - 1):
        b.require_non_negative(size + at, IndexError, *message)
        return size + at
    if (lowest := b.lowest(at)) is not None and lowest.is_constant:  # such as `i - 1`, which only wraps at the start
        b.require(non_negative(size + at, size - 1 - at), IndexError, *message)
        return at % size
    inside = as_integer(b, Typed(_from_start(at, size)))
    b.require(non_negative(inside, size - 1 - inside), IndexError, *message)
    return inside


def _counts_from_end(b: Builder, at: Poly) -> bool:
    """In a program, an index does so only if it is negative throughout, as `-1` and `-k` are."""
    if b.holds(at):
        return False
    return b.expects(-at - 1) if _is_negated(at) else b.holds(-at - 1)


def _is_negated(at: Poly) -> bool:
    """Whether it is written to count from the end, as `-k` and `-i - 1` are."""
    return bool(at.terms) and all(weight < 0 for weight in at.terms.values())


def _checked_bound(b: Builder, at: Poly, size: Poly, low: Poly, is_upper: bool) -> Poly:
    """A slice's bound in a program's graph. It is only cut short where that is sure to be needed, so it stays plain."""
    at += size if _counts_from_end(b, at) else 0
    room = size + low - at
    if b.proves(-room - 1):
        return size + low
    if b.proves(low - at - 1):
        return low
    message = "the bound ", at, " of a slice is outside an axis of size ", size
    b.require_non_negative(at - low, IndexError, *message)
    if is_upper and not b.holds(room):
        if (least := b.lowest(room)) is not None and (least.is_constant or (least != room and not least.is_plain)):
            return minimum(at, size + low)
        b.require_non_negative(room, IndexError, *message)
    return at


def _bound(b: Builder, given: Any, size: Poly, low: Poly, is_upper: bool = True) -> Poly:
    """One end of a slice, brought into the range from `low` to `size + low`. The lower one may lie beyond it."""
    at = as_integer(b, given, "a slice's bound")
    if b.dialect.checked_slices:
        return _checked_bound(b, at, size, low, is_upper)
    if not b.holds(at):
        if not b.holds(-at - 1):
            return _clamped_by_the_run(b, at, size, low, may_wrap=True)
        at += size
    fits_above, fits_below = b.holds(size + low - at), b.holds(at - low)
    if not (fits_above and fits_below) and not b.is_regular(at):
        return _clamped_by_the_run(b, at, size, low, may_wrap=False)
    if not fits_above:
        at = size + low if b.holds(at - size - low) else minimum(at, size + low)
    return at if b.holds(at - low) else low if b.holds(low - at) else maximum(at, low)


def _clamped_by_the_run(b: Builder, at: Poly, size: Poly, low: Poly, may_wrap: bool) -> Poly:
    """A slice's bound as a new symbol, which keeps proofs quick. Arrays of one length share it, so slices match."""
    known: dict[Poly, Poly] = b.remembered.setdefault(("bound", at, low, may_wrap), {})
    for length, bound in known.items():
        if b.same(length, size):
            return bound
    value = _from_start(at, size) if may_wrap else ir.Index(at)
    value = op("maximum", op("minimum", value, ir.Index(size + low)), ir.Index(low))
    known[size] = bound = as_integer(b, Typed(opaque(value)))
    b.assume(bound - low, size + low - bound)
    b.reach[str(bound)] = (size + 1,)
    return bound


def _from_start(at: Poly, size: Poly) -> Expr:
    return op("where", non_negative(at), ir.Index(at), ir.Index(at + size))


def sliced(b: Builder, key: slice, size: Poly) -> tuple[Poly, Poly, Poly]:
    """Where a slice starts, its step, and how many elements it takes."""
    step = ONE if key.step is None else as_integer(b, key.step, "a slice's step")
    if b.expects(step - 1):
        start = ZERO if key.start is None else _bound(b, key.start, size, ZERO, is_upper=False)
        stop = size if key.stop is None else _bound(b, key.stop, size, ZERO)
        return start, step, _count(b, stop - start, step)
    if b.expects(-step - 1):
        start = size - 1 if key.start is None else _bound(b, key.start, size, -ONE)
        stop = -ONE if key.stop is None else _bound(b, key.stop, size, -ONE)
        return start, step, _count(b, start - stop, -step)
    b.require(op("logical_not", equal(step, 0)), ValueError, "slice step cannot be zero")
    down = as_integer(b, Typed(op("less", ir.Index(step), ir.Index(ZERO))))
    start = down * (size - 1) if key.start is None else _bound(b, key.start, size, -down)
    stop = size - down * (size + 1) if key.stop is None else _bound(b, key.stop, size, -down)
    return start, step, maximum(0, -((start - stop) // (ONE if step == 0 else step)))


def _count(b: Builder, distance: Poly, step: Poly) -> Poly:
    count = b.simplified((distance + step - 1) // step)
    holds = b.expects if count.symbols.isdisjoint(dict(b.axes)) else b.holds  # a triangle may well end in empty rows
    return count if holds(count) else ZERO if b.holds(-count) else maximum(0, count)


def _parts(b: Builder, key: Any, rank: int) -> list[Any]:
    """The key with its ellipsis expanded: an entry for each axis or mask, and None for each new axis."""
    parts = [_part(b, item) for item in (key if type(key) is tuple else (key,))]
    masks = [part for part in parts if isinstance(part, Array) and part.dtype == BOOL]
    used = sum(part is not None and part is not ... for part in parts) + sum(mask.ndim - 1 for mask in masks)
    if used > rank:
        raise IndexError(f"too many indices for array: array is {rank}-dimensional, but {used} were indexed")
    if len(gaps := [at for at, part in enumerate(parts) if part is ...]) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    at = gaps[0] + 1 if gaps else len(parts)
    return [*parts[:at], *[slice(None)] * (rank - used), *parts[at:]]


def _part(b: Builder, item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice | Poly):
        return item
    if not is_number(item) and not isinstance(item, Array | Series | list | tuple | range):
        raise IndexError(_NOT_AN_INDEX)
    if is_number(item):
        value: Array | Typed = as_scalar(item)
    else:
        value = as_array(b, item, None if isinstance(item, Array | Series) or len(item) else INT64)
    if isinstance(value, Typed) and value.dtype.kind == "f" and b.fraction(value.expr):
        return as_integer(b, value, "an index")
    if value.dtype.kind not in "iub":
        raise IndexError(_NOT_AN_INDEX)
    if isinstance(value, Array) and value.ndim:
        return elementwise.astype(b, value, INT64) if value.dtype == UINT64 else value  # which wraps, in NumPy too
    if value.dtype == BOOL:
        raise CodeError("a single True or False as an index is not supported. Use int() or an if.")
    if isinstance(item, int) and not -(2**63) <= item < 2**63:
        raise IndexError(f"index {item} is out of bounds for any array")
    return scalars.as_exact_integer(b, value)


class _Key(NamedTuple):
    """A subscript whose slices and integers have been applied to `base`, leaving its index arrays."""

    base: Array
    arrays: dict[int, Array]
    """The index arrays, by the first axis of `base` that each indexes."""
    first: int
    """Where the axes that they make go in the result."""
    is_element: bool


def _is_whole_axis(array: Array, axis: int) -> bool:
    if not isinstance(array, View):
        return False
    return (view_axes(array.ndim)[axis], array.shape[axis]) in zip(
        array.index, array.memory.container.shape, strict=True
    )


def _applied(b: Builder, array: Array, key: Any) -> _Key:
    parts, axis = _parts(b, key, array.ndim), 0
    shape: list[Poly] = []
    lines: list[tuple[Poly, Poly, int]] = []  # for each old axis: a start, a step, and the new axis that moves it
    arrays: dict[int, Array] = {}
    for part in parts:
        if part is None:
            shape.append(ONE)
        elif isinstance(part, Poly):
            lines.append((position(b, part, array.shape[axis], axis, _is_whole_axis(array, axis)), ZERO, 0))
        elif isinstance(part, slice):
            start, step, count = sliced(b, part, array.shape[axis])
            lines.append((start, step, len(shape)))
            shape.append(count)
        elif isinstance(part, Array):
            arrays[len(shape)] = part
            for size in array.shape[axis : axis + (part.ndim if part.dtype == BOOL else 1)]:
                lines.append((ZERO, ONE, len(shape)))
                shape.append(size)
        axis = len(lines)
    base = array.remapped(shape, lambda index: [at + index[n] * step if step != 0 else at for at, step, n in lines])
    advanced = [at for at, part in enumerate(parts) if isinstance(part, Poly | Array)]
    together = bool(arrays) and advanced[-1] - advanced[0] < len(advanced)
    return _Key(base, arrays, min(arrays) if together else 0, all(isinstance(part, Poly) for part in parts))


def get_item(b: Builder, array: Array, key: Any) -> Array | Typed:
    base, arrays, first, is_element = applied = _applied(b, array, key)
    if not arrays:
        return base.at(()) if is_element else base
    if (mask := _whole_mask(b, applied)) is not None:
        return selected(b, base, mask)
    shape, place = _gathering(b, base, arrays, first)
    source = stored(b, base)
    return computed(b, array.dtype, shape, lambda index: source.at(place(index)), _gathered_order(b, applied, shape))


def _gathered_order(b: Builder, key: _Key, shape: Shape) -> Order:
    """NumPy lays the axes that the index arrays make outermost, and the others as they were."""
    taken = {at + n for at, one in key.arrays.items() for n in range(one.ndim if one.dtype == BOOL else 1)}
    others = [axis for axis in range(key.base.ndim) if axis not in taken]
    made = range(key.first, key.first + len(shape) - len(others))
    outer = common_order(b, [one for one in key.arrays.values() if one.dtype != BOOL])
    if outer is None or not all(b.same(key.base.shape[axis], 1) for axis in others):
        outer = tuple(range(len(made)))
    places = dict(zip(others, (axis for axis in range(len(shape)) if axis not in made), strict=True))
    return *(made[axis] for axis in outer), *(places[axis] for axis in copy_order(b, key.base) if axis in places)


def set_item(b: Builder, array: Array, key: Any, value: Any, reduction: str | None = None) -> None:
    """`array[key] = value`. A `reduction` combines each value with what is there, also where an index repeats."""
    base, arrays, _, is_element = applied = _applied(b, stored(b, array), key)
    assert isinstance(base, View)
    if not arrays and not reduction:
        is_checked = is_number(value) and base.dtype.kind == "i" and not b.dialect.unchecked_casts
        if is_checked and not np.can_cast(as_scalar(value).dtype, base.dtype):
            value = scalars.to_python(b, as_scalar(value))  # NumPy's own scalars must fit there too
        if is_element and is_number(value):
            base.put((), scalars.assignable(b, as_scalar(value), base.dtype))
        elif is_element and not b.dialect.unit_array_is_number and _is_sequence(value):
            base.put((), scalars.assignable(b, _sequence_as_number(b, value, base.dtype), BOOL))
        else:
            assign(b, base, value)
    elif reduction or (mask := _whole_mask(b, applied)) is None or not assigned_under(b, base, mask, value):
        _scatter(b, base, applied, value, reduction)


def _is_sequence(value: Any) -> bool:
    return value.ndim > 0 if isinstance(value, Array) else isinstance(value, list | tuple | Series)


def _sequence_as_number(b: Builder, value: Array | Series | Sequence[Any], dtype: DType) -> Typed:
    """Only a boolean element takes a sequence: NumPy stores its truth."""
    message = "setting an array element with a sequence."
    if dtype != BOOL:
        is_wrong_type = dtype.kind == "c" or (dtype.kind in "iu" and not isinstance(value, Array))
        raise (TypeError if is_wrong_type else ValueError)(message)
    if isinstance(value, Array):
        return only_element(b, value, message)
    return as_scalar(plain(value.length) if isinstance(value, Series) else len(value))


def set_flat(b: Builder, line: View, key: Any, value: Any) -> None:
    """`array.flat[key] = value`, where `line` is the array as one line. The values are repeated as often as needed."""
    if is_number(value) or is_number(key):
        set_item(b, line, key, value)
        return
    values, places = as_array(b, value, line.dtype), get_item(b, line, key)
    assert isinstance(places, Array)
    if same_buffer(values, line):
        raise CodeError("NumPy would read these values while it overwrites them through `.flat`. Assign a .copy().")
    count, shape = b.simplified(values.size), places.shape
    is_enough = b.holds(count - places.size)

    def element(index: Index) -> Typed:
        at = flat_position(index, shape)
        return values.at(unravelled(at if is_enough else at % count, values.shape))

    with nullcontext() if is_enough or b.holds(count - 1) else b.when(non_negative(count - 1)):
        set_item(b, line, key, computed(b, line.dtype, shape, element))


def _scatter(b: Builder, target: View, key: _Key, value: Any, reduction: str | None) -> None:
    """Store through index arrays, in order, so the last value stays. What one mask has selected is not compacted."""
    operands: list[Any] = [*key.arrays.values(), value]
    mask = None
    chosen = [getattr(one, "selection", None) for one in operands if not is_number(one)]
    is_full = len(key.arrays) == target.ndim and all(array.dtype != BOOL for array in key.arrays.values())
    if is_full and chosen[0] and all(one and one.key == chosen[0].key for one in chosen):
        dense = [one if is_number(one) else one.selection.dense for one in operands]
        if not any(_reads(b, one, target) for one in (chosen[0].mask, *dense) if isinstance(one, Array)):
            operands, mask = dense, chosen[0].mask
    *indices, value = (copied(b, one) if isinstance(one, Array) and _reads(b, one, target) else one for one in operands)
    shape, place = _gathering(b, target, dict(zip(key.arrays, indices, strict=True)), key.first)
    source = elementwise.fitting(b, value, target.dtype, shape)

    def each_element(loops: Callable[[Shape], AbstractContextManager[Index]], use: Callable[..., object]) -> None:
        with loops(shape) as index, nullcontext() if mask is None else b.when(mask.at(index).expr):
            use(place(index), source.at(index))

    if target.memory.is_argument:  # the caller would see what was written before an error, and NumPy writes nothing
        with dry_run(b):
            each_element(b.each, lambda at, value: None)
    each_element(b.in_order, lambda at, value: target.put(at, value, reduction))


def _reads(b: Builder, array: Array, target: View) -> bool:
    """Whether writing the target may change the array."""
    with b.nested() as trial, b.each(array.shape) as index:
        array.at(index)
    return target.memory.container.name in read_by(tuple(trial))


def _gathering(
    b: Builder, base: Array, arrays: dict[int, Array], first: int
) -> tuple[Shape, Callable[[Index], list[Poly]]]:
    """The shape that index arrays select, and what emits the checked place in `base` of each of its elements."""
    indices: dict[int, Array] = {}
    trusted: set[int] = set()
    for axis, array in arrays.items():
        if array.dtype == BOOL:
            _require_mask_fits(b, array, base.shape[axis:], axis)
            indices.update(enumerate(nonzero(b, array), axis))
            trusted.update(range(axis, axis + array.ndim))
        else:
            indices[axis] = array
    common = elementwise.broadcast_shapes(b, *(array.shape for array in indices.values()), error=IndexError)
    others = [size for axis, size in enumerate(base.shape) if axis not in indices]
    spread = {axis: elementwise.broadcast_to(b, array, common, checked=True) for axis, array in indices.items()}

    def place(index: Index) -> list[Poly]:
        rest = iter((*index[:first], *index[first + len(common) :]))
        found = []
        for axis, size in enumerate(base.shape):
            at = as_integer(b, spread[axis].at(index[first : first + len(common)])) if axis in spread else next(rest)
            found.append(
                position(b, at, size, axis, _is_whole_axis(base, axis))
                if axis in spread and axis not in trusted
                else at
            )
        return found

    return (*others[:first], *common, *others[first:]), place


def _require_mask_fits(b: Builder, mask: Array, sizes: Sequence[Poly], first: int) -> None:
    for axis, (own, size) in enumerate(zip(mask.shape, sizes, strict=False), first):
        problem = f"boolean index did not match indexed array along axis {axis}; size of axis is "
        b.require_same(own, size, problem, size, " but size of corresponding boolean axis is ", own, error=IndexError)


def _whole_mask(b: Builder, key: _Key) -> Array | None:
    """The only index array, if it is a mask with the shape of what it indexes."""
    mask = key.arrays.get(0)
    if mask is None or len(key.arrays) > 1 or mask.dtype != BOOL or mask.ndim != key.base.ndim:
        return None
    _require_mask_fits(b, mask, key.base.shape, 0)
    return mask
