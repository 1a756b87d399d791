"""What loops run over, and the built-in functions of sequences."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from types import FunctionType
from typing import Any

import numpy as np

from codegen.expr import BOOL, INT64, op
from codegen.streams import FAMILIES
from dataflow.compiler.algebra import ONE, ZERO, Poly, as_poly, maximum, minimum, multiplied
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python import functions
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature, Typed, literal
from dataflow.numpy_frontend.core import scalars
from dataflow.numpy_frontend.core.arrays import Array, cell, copied, stored
from dataflow.numpy_frontend.core.builder import MOST_UNROLLED, Builder
from dataflow.numpy_frontend.core.lists import copied_items, is_stored_list, listed, with_arrays
from dataflow.numpy_frontend.core.mixed import as_dtype, fits, is_scalar, named_mixed, selected, types_of
from dataflow.numpy_frontend.core.mixed_lists import is_mixed_list
from dataflow.numpy_frontend.core.scalars import as_exact_integer, as_scalar, is_number, named, python_integer
from dataflow.numpy_frontend.core.table import FUNCTIONS, TRAITS, Traits, implements
from dataflow.numpy_frontend.core.values import (
    CONTAINERS,
    Choice,
    Generator,
    Held,
    Instance,
    Mixed,
    Series,
    is_dynamic,
    plain,
)
from dataflow.numpy_frontend.operations.elementwise import as_array, measured, ufunc, unwrapped
from dataflow.numpy_frontend.operations.python_numbers import operated
from dataflow.numpy_frontend.operations.shapes import as_shape, unravelled

SHORT = 16
"""A sequence that is no longer than this is better unrolled than kept in an array."""


def as_series(b: Builder, value: Any) -> Series | None:
    """None for what can only be unrolled."""
    if isinstance(value, range):
        return _range(b, value.start, value.stop, value.step)
    if isinstance(value, list | tuple | bytes) and len(value) > SHORT and set(map(type, value)) in ({int}, {float}):
        return None if b.has_varying_items(value) else listed(b, as_array(b, list(value)), True)
    if not isinstance(value, Array):
        return value if isinstance(value, Series) else None
    if not value.ndim:
        raise TypeError("iteration over a 0-d array")
    array = stored(b, value)
    return Series(array.shape[0], partial(row, array), (array,))


def row(array: Array, at: Poly) -> Array | Typed:
    return unwrapped(array.subarray(at))


@implements(method="tolist")
def _tolist(b: Builder, value: Any) -> Any:
    array = as_array(b, value)
    return listed(b, copied(b, array), True, array.ndim) if array.ndim else scalars.to_python(b, array.at(()))


def unrolled(b: Builder, value: Any) -> list[Any]:
    """The items of a sequence. If its length depends on the arguments, each length is compiled for."""
    if not isinstance(value, Array | Series) or (series := as_series(b, value)) is None:
        if isinstance(value, Generator):
            raise CodeError("a generator cannot be used here. Make it a list first.")
        if isinstance(value, Held):
            raise value.untyped()
        if (is_dynamic(value) or is_number(value)) and not isinstance(value, Instance):
            raise TypeError("this object is not iterable")
        if not isinstance(value, CONTAINERS):
            raise CodeError(f"an object of type {type_of(value).__name__} cannot be iterated in compiled code")
        if len(value) > 16 * MOST_UNROLLED:
            raise CodeError(f"a sequence of {len(value)} items is too long to unroll. Use an array, and a for loop.")
        return list(value)
    if (length := b.constant(series.length, "the length of this sequence")) > MOST_UNROLLED:
        raise CodeError(f"a sequence of {length} items is too long to unroll. Use an array, and a for loop.")
    return [plain(series.item(as_poly(at))) for at in range(length)]


@implements(range, reads=int)
def _range(b: Builder, *args: Any) -> Series:
    if not 1 <= len(args) <= 3:
        raise TypeError(f"range expected one to three arguments, got {len(args)}")
    bounds = [as_exact_integer(b, arg) for arg in args]
    start, stop, step = (ZERO, *bounds, ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
    b.require(op("logical_not", equal(step, 0)), ValueError, "range() arg 3 must not be zero")
    count = -((start - stop) // (ONE if step == 0 else step))
    length = count if b.proves(count) else maximum(0, count)
    return Series(length, lambda at: python_integer(start + at * step), bounds=(start, stop, step))


@implements(len, takes_mixed=True)
def _len(b: Builder, value: Any) -> Any:
    if isinstance(value, Array) and value.ndim:
        return python_integer(b.simplified(measured(b, value).shape[0]))
    if isinstance(value, Series):
        if value.bounds and not b.is_small(value.length, 2**63):
            b.require_non_negative(2**63 - 1 - value.length, OverflowError, "this range has too many items for len")
        return python_integer(value.length)
    if is_dynamic(value):
        raise TypeError("len() of unsized object")
    if not isinstance(value, CONTAINERS):
        raise CodeError(f"len of an object of type {type(value).__name__} is not supported")
    return len(value)


def _enumerated_index(b: Builder, first: Any, steps: Poly) -> Any:
    start = scalars.as_integer(b, first)
    if b.is_small(start, 2**62):
        return python_integer(start + steps)
    return plain(operated(b, "add", python_integer(start), python_integer(steps)))


@implements(enumerate, takes_mixed=True, gives_iterator=True)
def _enumerate(b: Builder, iterable: Any, start: Any = 0) -> Any:
    first = Typed(as_dtype(start, INT64)) if isinstance(start, Mixed) else python_integer(as_exact_integer(b, start))
    if (series := as_series(b, iterable)) is None:
        return tuple((_enumerated_index(b, first, as_poly(at)), item) for at, item in enumerate(unrolled(b, iterable)))
    return Series(series.length, lambda at: (_enumerated_index(b, first, at), series.item(at)), (series,))


@implements(zip, takes_mixed=True, gives_iterator=True)
def _zip(b: Builder, *iterables: Any, strict: bool = False) -> Any:
    found = [series for one in iterables if (series := as_series(b, one)) is not None]
    if len(found) < len(iterables) or not found:
        return tuple(zip(*(unrolled(b, one) for one in iterables), strict=strict))
    length = found[0].length
    for other in found[1:]:
        if strict:
            b.require_same(length, other.length, "zip() has arguments of different lengths")
        elif not b.same(length, other.length):
            length = minimum(length, other.length)
    return Series(length, lambda at: tuple(series.item(at) for series in found), tuple(found))


@implements(map, takes_mixed=True)
def _map(b: Builder, function: Any, *iterables: Any) -> Any:
    lengths = (one.length for iterable in iterables if (one := as_series(b, iterable)) is not None)
    if any(isinstance(one, Generator) for one in iterables) or any(is_long(b, length) for length in lengths):
        return b.call(list, b.call(itertools.starmap, function, b.call(zip, *iterables)))
    return tuple(b.call(function, *items) for items in zip(*(unrolled(b, one) for one in iterables), strict=False))


@implements(reversed, takes_mixed=True, gives_iterator=True)
def _reversed(b: Builder, sequence: Any) -> Any:
    if (series := as_series(b, sequence)) is None:
        return tuple(reversed(unrolled(b, sequence)))
    if series.bounds and series.bounds[2] in (1, -1):
        start, stop, step = series.bounds
        return _range(b, stop - step, start - step, -step)
    return Series(series.length, lambda at: series.item(series.length - 1 - at), (series,))


@implements(itertools.product, takes_mixed=True, gives_iterator=True)
def _product(b: Builder, *iterables: Any, repeat: int = 1) -> Any:
    """Only of ranges: Python takes the items of the others before the loop starts."""
    found = [series for one in iterables * repeat if (series := as_series(b, one)) is not None and series.bounds]
    if len(found) < len(iterables) * repeat or not found:
        return tuple(itertools.product(*(unrolled(b, one) for one in iterables), repeat=repeat))
    shape = tuple(series.length for series in found)

    def item(at: Poly) -> tuple[Any, ...]:
        return tuple(series.item(place) for series, place in zip(found, unravelled(at, shape), strict=True))

    return Series(multiplied(shape), item, factors=tuple(found))


@implements(np.ndindex, reads=int, gives_iterator=True)
def _ndindex(b: Builder, *shape: Any) -> Any:
    sizes = as_shape(b, shape[0] if len(shape) == 1 else shape)
    return _product(b, *(_range(b, size) for size in sizes))


@implements(attribute="flat")
def _flat(b: Builder, value: Any) -> Series:
    array = stored(b, as_array(b, value))
    line = array.remapped((array.size,), lambda index: unravelled(index[0], array.shape))
    return Series(array.size, lambda at: line.at((at,)), (array,), flat=line)


def _whole(b: Builder, sequence: Any) -> tuple[Array | None, bool]:
    """The array that holds a sequence's items, if one does, and whether they are Python's own numbers."""
    if not isinstance(sequence, Series) or sequence.array is None:
        return sequence if isinstance(sequence, Array) else None, False
    if sequence.depth > 1:
        raise CodeError("this function of a list of lists is not supported")
    return sequence.array, sequence.is_weak


def _plus(left: Any, right: Any) -> Any:
    """Translated like the user's code, as the next few are, so that each number keeps its own type."""
    return left + right


def _is_less(left: Any, right: Any) -> Any:
    return left < right


def _picked(is_second: Any, first: Any, second: Any) -> Any:
    return second if is_second else first


def _folded(function: Any, result: Any, items: Any) -> Any:
    for item in items:
        result = function(result, item)
    return result


def _any(items: Any) -> bool:
    return any(item for item in items)


def _all(items: Any) -> bool:
    return all(item for item in items)


def _add(b: Builder, left: Any, right: Any) -> Any:
    if isinstance(left, Choice) or isinstance(right, Choice):
        return b.call(_plus, left, right)
    return (operated if is_number(left) and is_number(right) else ufunc)(b, "add", left, right)


@implements(sum, takes_mixed=True)
def _sum(b: Builder, iterable: Any, start: Any = 0) -> Any:
    array, is_weak = _whole(b, iterable)
    if is_mixed_list(iterable) or (array is not None and isinstance(start, Mixed)):
        return b.call(_folded, _plus, start, iterable)
    if array is None:
        return reduce(partial(_add, b), unrolled(b, iterable), start)
    if is_weak and array.dtype.kind == "i":  # Python's integers do not wrap
        estimate = FUNCTIONS[np.sum](b, array, dtype=np.float64)
        FUNCTIONS[int](b, operated(b, "multiply", estimate, 1.001))
    first = type_of(start)(0) if is_number(start) else as_array(b, start).dtype
    total = FUNCTIONS[np.sum](b, array, axis=0, dtype=np.result_type(array.dtype, first))
    result = _add(b, start, scalars.to_python(b, total) if is_weak else total)
    if (is_scalar(result) and types_of(result) == types_of(start)) if is_number(start) else array.ndim == 1:
        return result
    if b.as_graph or b.holds(array.shape[0] - 1):
        return result
    is_empty = plain(Typed(equal(b.simplified(array.shape[0]), 0)))
    return b.call(_picked, is_empty, result, start)


@implements(math.prod)
def _prod(b: Builder, iterable: Any) -> Any:
    return reduce(partial(operated, b, "multiply"), [1, *unrolled(b, iterable)])


def _min_or_max(name: str, b: Builder, first: Any, second: Any) -> Any:
    """Python's `min` or `max` of two values."""
    if are_numbers := is_scalar(first) and is_scalar(second):
        first, second = (
            named_mixed(b, one) if isinstance(one, Mixed) else named(b, as_scalar(one)) for one in (first, second)
        )
        if len(types_of(first, second)) == 1:
            return functions.FUNCTIONS[name](b, first, second)
    is_second = b.call(_is_less, *((second, first) if name == "min" else (first, second)))
    if are_numbers and is_scalar(is_second) and is_dynamic(is_second):
        result = selected(b, [as_dtype(is_second, BOOL)], [second, first])
        dtype = result.common.dtype if isinstance(result, Mixed) else BOOL
        if isinstance(result, Mixed) and dtype.kind == "i" and all(fits(one, dtype) for one in result.options):
            common = op(f"{name}imum", as_dtype(first, dtype), as_dtype(second, dtype))  # which the algebra can read
            return replace(result, common=Typed(common))
        if result is not None:
            return result
    return b.call(_picked, is_second, first, second)


def _best(is_min: bool, items: Any, key: Any, default: tuple[Any, ...]) -> Any:
    best: tuple[Any, ...] = ()
    for item in items:
        score = item if key is None else key(item)
        if not len(best) or (score < best[0] if is_min else score > best[0]):
            best = score, item
    if not len(best) and not len(default):
        raise ValueError("min() or max() of an empty sequence")
    return best[1] if len(best) else default[0]


def _extreme(name: str, b: Builder, *args: Any, key: Any = None, **options: Any) -> Any:
    if options.keys() - ({"default"} if len(args) == 1 else set()):
        raise TypeError(f"{name}() takes a key, and with one argument a default")
    if key is not None or options or (len(args) == 1 and getattr(args[0], "fields", None) is not None):
        return b.call(_best, name == "min", args[0] if len(args) == 1 else args, key, tuple(options.values()))
    if len(args) == 1 and is_mixed_list(items := args[0]) and not items.mixed.inner:
        b.require_non_negative(items.length - 1, ValueError, f"{name}() arg is an empty sequence")
        return b.call(_folded, min if name == "min" else max, items.item(ZERO), items)
    array, is_weak = _whole(b, args[0]) if len(args) == 1 else (None, False)
    if array is None:
        if not (values := unrolled(b, args[0]) if len(args) == 1 else list(args)):
            raise ValueError(f"{name}() arg is an empty sequence")
        return reduce(partial(_min_or_max, name, b), values)
    if array.ndim != 1:
        raise ValueError("The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()")
    b.require_non_negative(array.shape[0] - 1, ValueError, f"{name}() arg is an empty sequence")
    best = cell(b, array.at((ZERO,)))
    with b.loop(array.shape[0]) as at:
        best.put((), _min_or_max(name, b, best.at(()), array.at((at,))))
    return scalars.to_python(b, best.at(())) if is_weak else best.at(())


def _quantified(name: str, b: Builder, iterable: Any) -> Any:
    array, _ = _whole(b, iterable)
    if array is not None and array.ndim == 1:
        return scalars.to_python(b, as_scalar(FUNCTIONS[getattr(np, name)](b, array)))
    items = iterable if isinstance(iterable, Series | Array | Generator) else unrolled(b, iterable)
    if isinstance(items, list) and all(map(is_scalar, items)):
        truths = [Typed(as_dtype(item, BOOL), Nature.WEAK) for item in items]
        either = partial(operated, b, "bitwise_or" if name == "any" else "bitwise_and")
        return reduce(either, truths, literal(name == "all"))
    return b.call(_any if name == "any" else _all, items)


def is_long(b: Builder, length: Poly) -> bool:
    """Whether a sequence of this length cannot be unrolled."""
    known = b.assumptions.value_of(length := b.simplified(length))
    return known > MOST_UNROLLED if known is not None else all(one.counter not in length.symbols for one in b.for_loops)


def _each(items: Any) -> Iterator[Any]:
    yield from items


def _list(b: Builder, iterable: Any = ()) -> Any:
    if is_mixed_list(iterable):
        return iterable.mixed.copy(ZERO, ONE, iterable.length)
    if isinstance(iterable, Series) and iterable.array is not None and iterable.array.ndim == 1:
        return listed(b, copied(b, iterable.array), iterable.is_weak)
    if is_stored_list(iterable) and iterable.fields is not None:
        return with_arrays(b, iterable, partial(copied_items, b))
    if isinstance(iterable, Array) and iterable.ndim == 1 and is_long(b, iterable.shape[0]):
        return listed(b, copied(b, iterable), False)
    if isinstance(iterable, Series | range) and (series := as_series(b, iterable)) and is_long(b, series.length):
        return listed(b, copied(b, as_array(b, series)), True) if series.bounds else b.call(list, b.call(_each, series))
    return unrolled(b, iterable)


def type_of(value: Any) -> type:
    if isinstance(value, Series) and value.bounds:
        return range
    if isinstance(value, Closure):
        return FunctionType
    if isinstance(value, Instance):
        return value.cls
    if isinstance(value, Held) and isinstance(value.kind, type) and value.kind in FAMILIES:
        return value.kind
    if isinstance(value, Typed):
        return value.dtype.type if value.nature is Nature.STRONG else type(value.dtype.type(0).item())
    if is_dynamic(value) and not isinstance(value, Array):
        raise CodeError("the type of this value is not known in compiled code")
    return np.ndarray if isinstance(value, Array) else type(value)


_TAKE_MIXED: dict[Any, Callable[..., Any]] = {
    min: partial(_extreme, "min"),
    max: partial(_extreme, "max"),
    any: partial(_quantified, "any"),
    all: partial(_quantified, "all"),
    tuple: lambda b, iterable=(): tuple(unrolled(b, iterable)),
    list: _list,
    dict: lambda b, *args, **kwargs: dict(*args, **kwargs),
    slice: lambda b, *bounds: slice(*bounds),
}
TRAITS.update(dict.fromkeys(_TAKE_MIXED, Traits(takes_mixed=True)))
FUNCTIONS.update(_TAKE_MIXED)
implements(type)(lambda b, value: type_of(value))


@implements(isinstance)
def _isinstance(b: Builder, value: Any, kinds: Any) -> bool:
    if not is_stored_list(value):
        return issubclass(type_of(value), kinds)
    return issubclass(list, kinds)
