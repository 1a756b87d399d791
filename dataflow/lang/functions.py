"""The functions of numbers and matrices. Given only Python's numbers, they compute at once."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from dataflow.lang import tracing
from dataflow.lang.dtypes import resolved
from dataflow.lang.matrix import Matrix, as_matrix, each
from dataflow.lang.scalars import Scalar, as_type, atomic, compute, expression, reinterpreted, result, selected

__all__ = ["acos", "asin", "atan2", "ceil", "cos", "exp", "floor", "log", "rsqrt", "sin", "sqrt", "tan", "tanh"]
__all__ += ["bit_cast", "bit_shr", "cast", "one", "raw_div", "raw_mod", "zero"]
__all__ += ["logical_and", "logical_not", "logical_or", "select"]
__all__ += ["atomic_add", "atomic_max", "atomic_min", "atomic_mul", "atomic_sub"]
__all__ += ["atomic_and", "atomic_or", "atomic_xor"]


def _entrywise(name: str) -> Callable[..., Any]:
    def function(*operands: Any) -> Any:
        if len(operands) != getattr(np, name).nin:
            raise TypeError(f"{name} takes {getattr(np, name).nin} arguments, not {len(operands)}")
        return each(partial(compute, name), *operands)

    return function


sqrt, exp, log, sin, cos, tan, tanh = map(_entrywise, ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh"))
asin, acos, atan2, absolute, power = map(_entrywise, ("arcsin", "arccos", "arctan2", "absolute", "power"))


def rsqrt(value: Any) -> Any:
    return 1 / sqrt(value)


def _is_float(value: Any) -> bool:
    return value.read().dtype.kind == "f" if isinstance(value, Scalar) else isinstance(value, float | np.floating)


def _rounding(of_float: Callable[[Any], Any]) -> Callable[..., Any]:
    def function(value: Any, dtype: Any = None) -> Any:
        whole = each(lambda number: of_float(number) if _is_float(number) else number, value)
        return whole if dtype is None else cast(whole, dtype)

    return function


def _half_away_from_zero(number: Any) -> Any:
    whole = compute("trunc", number)
    return selected(abs(number - whole) >= 0.5, whole + compute("sign", number), whole)


floor = _rounding(lambda number: compute("floor", number) if isinstance(number, Scalar) else math.floor(number))
ceil = _rounding(lambda number: compute("ceil", number) if isinstance(number, Scalar) else math.ceil(number))
rounded = _rounding(_half_away_from_zero)


def _extreme(name: str) -> Callable[..., Any]:
    def function(first: Any, *others: Any) -> Any:
        values = (first, *others) if others or not isinstance(first, list | tuple | range) else first
        return reduce(partial(each, partial(compute, name)), values)

    return function


minimum, maximum = _extreme("minimum"), _extreme("maximum")


def raw_mod(dividend: Any, divisor: Any) -> Any:
    """The remainder with the sign of the dividend, as in C."""
    return each(partial(compute, "fmod"), dividend, divisor)


def raw_div(dividend: Any, divisor: Any) -> Any:
    """Division that truncates integers, as in C."""

    def divided(a: Any, b: Any) -> Any:
        return a / b if _is_float(a) or _is_float(b) else (a - compute("fmod", a, b)) // b

    return each(divided, dividend, divisor)


def bit_shr(value: Any, count: Any) -> Any:
    """A shift to the right that fills with zeros."""

    def shifted(number: Any, by: Any) -> Any:
        dtype = expression(number).dtype
        return as_type(as_type(number, np.dtype(f"u{dtype.itemsize}")) >> by, dtype)

    return each(shifted, value, count)


def select(condition: Any, then: Any, otherwise: Any) -> Any:
    """Both sides are computed."""
    return each(selected, condition, then, otherwise)


def cast(value: Any, dtype: Any) -> Any:
    return each(partial(as_type, dtype=resolved(dtype)), value)


def bit_cast(value: Any, dtype: Any) -> Any:
    """The same bits, as another type of the same size."""
    tracing.required("ti.bit_cast")
    wanted = resolved(dtype)

    def with_same_bits(number: Any) -> Any:
        old = expression(number)
        if old.dtype.itemsize != wanted.itemsize:
            raise TypeError(f"bit_cast keeps the size, so it cannot make {wanted} of {old.dtype}")
        return result(reinterpreted(old, wanted))

    return each(with_same_bits, value)


def zero(example: Any) -> Any:
    """0, in the type and size of the example."""
    return each(lambda number: as_type(0, expression(number).dtype), example)


def one(example: Any) -> Any:
    return each(lambda number: as_type(1, expression(number).dtype), example)


def _over_entries(combine: Callable[[Any, Any], Any], empty: int) -> Callable[[Any], Any]:
    def function(values: Any) -> Any:
        if isinstance(values, list | tuple):
            return reduce(combine, map(function, values), empty)
        found = as_matrix(values) != 0
        return reduce(combine, found.entries) if isinstance(found, Matrix) else found

    return function


all_of, any_of = _over_entries(operator.and_, 1), _over_entries(operator.or_, 0)


def logical_and(first: Any, second: Any) -> Any:
    return logical_not(logical_not(first) | logical_not(second))


def logical_or(first: Any, second: Any) -> Any:
    return logical_not(logical_not(first) & logical_not(second))


def logical_not(value: Any) -> Any:
    return each(lambda number: compute("equal", number, 0), value)


atomic_add, atomic_sub, atomic_mul = map(atomic, ("add", "subtract", "multiply"))
atomic_min, atomic_max = map(atomic, ("minimum", "maximum"))
atomic_and, atomic_or, atomic_xor = map(atomic, ("bitwise_and", "bitwise_or", "bitwise_xor"))

BUILTINS: dict[Any, Callable[..., Any]] = {
    abs: absolute,
    min: minimum,
    max: maximum,
    pow: power,
    all: all_of,
    any: any_of,
    int: partial(cast, dtype=int),
    float: partial(cast, dtype=float),
    bool: lambda value: value != 0,
    round: _rounding(partial(compute, "rint")),
}
"""What Python's own functions mean for a kernel's values."""
