"""Makes a function an entry of the table, and reads the kinds of argument that many entries share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from codegen.expr import DType
from dataflow.compiler.algebra import ONE, Poly, maximum, minimum
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.arrays import Array, Order, element_type
from dataflow.numpy_frontend.core.builder import Builder, shown
from dataflow.numpy_frontend.core.scalars import as_constant, as_exact_integer, as_integer, is_number
from dataflow.numpy_frontend.core.table import implements
from dataflow.numpy_frontend.library.tracing import Traced, np, untraced
from dataflow.numpy_frontend.operations.elementwise import as_array, measured, store_result, unwrapped
from dataflow.numpy_frontend.operations.layouts import copy_order, is_column_major, numpy_order, with_layout_order
from dataflow.numpy_frontend.operations.shapes import as_axis, as_shape, as_sizes

Operand: TypeAlias = Any
"""A `Traced`, on which NumPy's own functions and operators can be used."""
Prototype: TypeAlias = Array
"""An array of which only the shape, the type and the layout count."""
Offset: TypeAlias = Poly
"""A distance between diagonals."""
ExactOffset: TypeAlias = Poly
"""One that must fit in an int64. NumPy's triangles negate theirs, which wraps for a larger one."""
Axes = tuple[int, ...]

_FAR = 2**61
_One = TypeVar("_One", bound=Callable[..., Any])


def _flag(b: Builder, value: Any, what: str) -> bool:
    return bool(as_constant(b, value, what) if isinstance(value, Typed | Array) else value)


def _offset(b: Builder, value: Any, what: str) -> Poly:
    """Read an `Offset`. All beyond any array's size mean the same, so it is clamped, and sums cannot overflow."""
    offset = as_integer(b, value, what)
    return offset if b.is_small(offset, _FAR) else b.simplified(maximum(-_FAR, minimum(offset, _FAR)))


def as_arrays(b: Builder, value: Any, what: str) -> list[Array]:
    if isinstance(value, Array) and value.ndim:
        value = [Traced(b, value)[at].value for at in range(b.constant(value.shape[0], f"the length of {what}"))]
    if type(value) not in (list, tuple):
        raise TypeError(f"{what} must be a sequence of arrays")
    return [as_array(b, item) for item in value]


_READERS: dict[str, Callable[[Builder, Any, str], Any]] = {
    "Array": lambda b, value, _: as_array(b, value),
    "Prototype": lambda b, value, _: measured(b, value),
    "list[Array]": as_arrays,
    "Operand": lambda b, value, _: Traced(b, value),
    "DType": lambda b, value, _: element_type(value),
    "Shape": lambda b, value, _: as_shape(b, value),
    "Poly": as_integer,
    "Offset": _offset,
    "ExactOffset": lambda b, value, what: _offset(b, as_exact_integer(b, value, what), what),
    "int": as_constant,
    "bool": _flag,
}


def entry(*functions: Any, **options: Any) -> Callable[[_One], _One]:
    """Like `implements`, but converts each argument as its annotation says. `int` and `bool` must be constants."""

    def register(function: _One) -> _One:
        @functools.wraps(function)
        def implementation(b: Builder, /, *args: Any, **kwargs: Any) -> Any:
            call = inspect.signature(function).bind(b, *args, **kwargs)
            call.apply_defaults()
            for name, value in call.arguments.items():
                kind, optional, _ = function.__annotations__[name].partition(" | None")
                if kind in _READERS and not (optional and value is None):
                    call.arguments[name] = _READERS[kind](b, value, repr(name))
            return untraced(function(*call.args, **call.kwargs))

        implements(*functions, **options)(implementation)
        return function

    return register


def as_axes(b: Builder, axis: Any, rank: int) -> Axes:
    """Read an `axis` argument: one axis, a tuple of them, or None for all."""
    axes = tuple(range(rank)) if axis is None else tuple(as_axis(b, one, rank) for one in as_sizes(b, axis))
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate value in 'axis'")
    return axes


def as_order(order: Any, rank: int, like: Array | None = None) -> Order:
    """Read an `order` argument: C, F, or K and A, which follow the array `like`."""
    rows = tuple(range(rank))
    letter = one_of(order or ("K" if like else "C"), "order", *("CFKA" if like else "CF"))
    if like is not None and like.ndim == rank and letter in "KA":
        return copy_order(like.builder, like, letter)
    is_fortran = letter == "F" or (like is not None and letter == "A" and is_column_major(like.builder, like))
    return rows[::-1] if is_fortran else rows


def laid_out(b: Builder, result: Any, function: Callable[..., Any], *operands: Any, length: int = 2) -> Any:
    """A new array in the order that a function of NumPy's gives its result, for operands like these."""
    result = untraced(result)
    if not isinstance(result, Array) or result.ndim < 2:
        return result
    arrays = [as_array(b, one) for one in untraced(operands)]
    return with_layout_order(b, result, numpy_order(b, function, *arrays, length=length))


def one_of(value: Any, what: str, *choices: Any) -> Any:
    if isinstance(value, Typed | Array) or value not in choices:
        raise CodeError(f"{what} must be one of {', '.join(map(repr, choices))} in compiled code")
    return value


def is_one(b: Builder, size: Poly) -> bool:
    """Whether a size is 1, where that decides a result's rank. It is refused if only a run can tell."""
    if b.same(size, ONE):
        return True
    return not b.expects(size - 2) and b.constant(size, "whether an axis has the length 1") == 1


def require_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast array data from {source!r} to {target!r} according to the rule {casting!r}")


def require_shape(b: Builder, array: Array, shape: Sequence[Poly], what: str) -> None:
    message = f"{what} has the shape ", *shown(array.shape), ", but must have ", *shown(shape)
    if array.ndim != len(shape):
        raise ValueError(f"{what} has {array.ndim} dimensions, but must have {len(shape)}")
    for own, size in zip(array.shape, shape, strict=True):
        b.require_same(own, size, *message)


def delivered(b: Builder, result: Any, out: Any = None, name: str = "") -> Array | Typed:
    """The result, which is a scalar if it has no axes; or else `out`, of the same shape, with the result in it."""
    result = untraced(result)
    if out is None:
        return result if is_number(result) else unwrapped(result)
    if isinstance(out, Array) and not (
        b.dialect.unit_array_is_number and not as_array(b, result).ndim and b.same(out.size, 1)
    ):
        require_shape(b, out, as_array(b, result).shape, f"the output of {name}")
    return store_result(b, out, result, name)


def integer(value: Poly) -> Typed:
    """A symbolic integer as a NumPy int64."""
    return Typed(ir.Index(value))


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    """An index or a shape with any number of items in place of one."""
    return (*items[:axis], *new, *items[axis + 1 :])


def inexact(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else element_type(float)
