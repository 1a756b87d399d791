"""Python's built-in functions, the `math` module, NumPy's scalar types, and what every array has."""

import cmath
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from codegen.c_operations import C_TYPES
from codegen.expr import BOOL, COMPLEX128, FLOAT64, INT64, UINT64, Const, DType, Expr, Op, all_of, negated, op
from dataflow.compiler.algebra import ONE, as_poly
from dataflow.compiler.python import functions
from dataflow.compiler.python.arithmetic import compare, truth
from dataflow.compiler.python.typed import CodeError, Nature, Typed, converted, literal
from dataflow.numpy_frontend.core import scalars
from dataflow.numpy_frontend.core.arrays import Array, View, computed
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number, named, python_integer, scalar, to_python
from dataflow.numpy_frontend.core.table import ATTRIBUTES, FUNCTIONS, implements
from dataflow.numpy_frontend.library.ufuncs import power_operator
from dataflow.numpy_frontend.operations.elementwise import as_array, measured, ufunc, unwrapped
from dataflow.numpy_frontend.operations.indexing import get_item
from dataflow.numpy_frontend.operations.layouts import copy_order
from dataflow.numpy_frontend.operations.python_numbers import is_python_integer, operated
from dataflow.numpy_frontend.operations.shapes import only_element, reshaped

_MOST_DIGITS = 22
"""A float holds the powers of ten up to this one exactly."""


def _real(value: Any) -> Typed:
    if (number := as_scalar(value)).dtype.kind == "c":
        raise TypeError("a real number is needed here, not a complex one")
    return Typed(converted(number, FLOAT64), Nature.WEAK)


@implements(method="item")
def _item(b: Builder, array: Any, *index: Any) -> Typed:
    if index:
        array = as_array(b, array)
        array = get_item(b, reshaped(b, array, [as_poly(-1)]) if len(index) == 1 else array, index)
    return to_python(b, only_element(b, array, "can only convert an array of size 1 to a Python scalar"))


@implements(method="bit_length")
def _bit_length(b: Builder, value: Any) -> Typed:
    rest, length = Typed(converted(_abs(b, value), UINT64)), Typed(Const(0, UINT64))
    for width in (32, 16, 8, 4, 2, 1):
        is_wider = compare("greater_equal", rest, literal(1 << width))
        step = named(b, Typed(op("where", is_wider, Const(width, UINT64), Const(0, UINT64))))
        rest, length = named(b, scalar(b, "right_shift", rest, step)), scalar(b, "add", length, step)
    return Typed(converted(scalar(b, "add", length, rest), INT64), Nature.WEAK)


@implements(int, math.trunc)
def _int(b: Builder, value: Any) -> Typed:
    if (number := as_scalar(value)).dtype.kind in "iub":
        return to_python(b, Typed(converted(number, INT64)) if number.dtype == BOOL else number)
    return scalars.truncated(b, _real(number))


def _rounded(name: str, b: Builder, value: Any) -> Typed:
    number = as_scalar(value)
    return _int(b, number if number.dtype.kind in "iub" else scalar(b, name, _real(number)))


@implements(round)
def _round(b: Builder, number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _rounded("rint", b, number)
    if (value := as_scalar(number)).nature is not Nature.WEAK:
        return FUNCTIONS[np.round](b, number, ndigits)
    if not 0 <= (digits := scalars.as_constant(b, ndigits, "the number of digits")) <= _MOST_DIGITS:
        raise CodeError(f"round of a Python number takes from 0 to {_MOST_DIGITS} digits. Use np.round.")
    return _int(b, value) if value.dtype.kind in "iub" else _to_digits(b, named(b, _real(value)).expr, digits)


def _to_digits(b: Builder, x: Expr, digits: int) -> Typed:
    """Python rounds the exact `x * 10**digits`. If that product is rounded to a tie, its rounding error decides."""

    def let(value: Expr) -> Expr:
        return named(b, Typed(value)).expr

    scale, half = Const(10.0**digits, FLOAT64), Const(0.5, FLOAT64)
    fraction, exponent = math.frexp(scale.value)
    upper = math.ldexp(round(fraction * 2**26), exponent - 26)
    high = let(Op("from_bits", (op("bitwise_and", Op("bits", (x,), UINT64), Const(2**64 - 2**27, UINT64)),), FLOAT64))
    product = let(op("multiply", x, scale))
    error = op("negative", product)
    for part in (high, op("subtract", x, high)):  # Dekker's product: these halves multiply exactly
        for factor in (upper, scale.value - upper):
            error = op("add", error, op("multiply", part, Const(factor, FLOAT64)))
    nearest, error = let(op("rint", product)), let(error)
    is_tie = all_of(op("equal", op("absolute", op("subtract", product, nearest)), half), truth(Typed(error)))
    whole = op("where", is_tie, op("add", product, op("copysign", half, error)), nearest)
    has_more_digits = op("less", op("absolute", product), Const(2.0**53, FLOAT64))
    return Typed(op("where", has_more_digits, op("copysign", op("divide", whole, scale), x), x), Nature.WEAK)


@implements(complex)
def _complex(b: Builder, real: Any = 0, imag: Any = None) -> Typed:
    parts = [to_python(b, as_scalar(one)) for one in (real, imag) if one is not None]
    return functions.FUNCTIONS["complex"](b, *parts)


@implements(abs)
def _abs(b: Builder, value: Any) -> Any:
    return operated(b, "absolute", value) if is_number(value) else ufunc(b, "absolute", value)


@implements(pow)
def _pow(b: Builder, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operated(b, "power", base, exp) if is_number(base) and is_number(exp) else power_operator(b, base, exp)
    if not all(isinstance(one, bool) or is_python_integer(one) for one in (base, exp, mod)):
        raise TypeError("pow() with a modulus takes only Python's integers")
    return b.call(_modular_power, base, exp, mod)


def _modular_power(base: int, exponent: int, modulus: int) -> int:
    """Square-and-multiply. It is translated like the user's code, as the next two are."""
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size, bits = abs(modulus), abs(exponent)
    power, square = 1 % size, _modular_inverse(base % size, size) if exponent < 0 else base % size
    while bits:
        if bits & 1:
            power = _modular_product(power, square, size)
        square, bits = _modular_product(square, square, size), bits >> 1
    return power % modulus


def _modular_product(left: int, right: int, modulus: int) -> int:
    """By doubling, if the product may need more than 63 bits."""
    if modulus <= 2**31:
        return left * right % modulus
    total = 0
    while right:
        if right & 1:
            total = (total - modulus + left) % modulus
        left, right = (left - modulus + left) % modulus, right >> 1
    return total


def _modular_inverse(value: int, modulus: int) -> int:
    """The extended Euclidean algorithm."""
    rest, factor, following = modulus, 0, 1
    while value:
        factor, following = following, factor - rest // value * following
        rest, value = value, rest % value
    if rest != 1:
        raise ValueError("base is not invertible for the given modulus")
    return factor % modulus


def _cast(dtype: DType, b: Builder, value: Any = 0) -> Any:
    if is_number(value):
        return scalars.assignable(b, as_scalar(value), dtype)
    return unwrapped(as_array(b, value, dtype))


def _part(name: str, b: Builder, value: Any) -> Any:
    if not isinstance(value, Array):
        return functions.part(name, b, as_scalar(value))
    if value.dtype.kind != "c":
        if name == "real":
            return value
        zeros = Typed(Const(0, value.dtype))
        return computed(b, value.dtype, value.shape, lambda _: zeros, copy_order(b, value, "A"), cheap=True)
    if isinstance(value, View):
        return View(value.memory, value.shape, value.index, name, value.writable)
    dtype = np.finfo(value.dtype).dtype
    shape, order = (*value.shape, ONE * 2), (*value.order, value.ndim)  # in NumPy, it skips the other halves
    halves = computed(b, dtype, shape, lambda index: functions.part(name, b, value.at(index[:-1])), order)
    return halves.remapped(value.shape, lambda index: (*index, ONE * (name == "imag")))


# The math module

_TOTAL = "atan atan2 tanh asinh erf erfc fabs copysign cbrt hypot nextafter degrees radians"
_WITH_A_DOMAIN = "sin cos tan sqrt asin acos acosh atanh log log2 log10 log1p fmod"
_OVERFLOWING = "exp exp2 expm1 sinh cosh pow gamma lgamma"


def _is_pole(name: str, x: Typed, y: Typed | None = None) -> Expr:
    if name == "pow" and y is not None:
        return all_of(compare("equal", x, literal(0)), compare("less", y, literal(0)), Op("isfinite", (y.expr,), BOOL))
    is_whole = all_of(op("equal", op("floor", x.expr), x.expr), Op("isfinite", (x.expr,), BOOL))
    return all_of(compare("less_equal", x, literal(0)), is_whole)


def _math(name: str, b: Builder, *args: Any) -> Typed:
    """Where NumPy gives NaN or infinity, `math` raises, though not in a program."""
    if name == "log" and len(args) == 2:
        return operated(b, "divide", *(_math(name, b, arg) for arg in args))
    values = [named(b, _real(arg)) for arg in args]
    function = functions.FUNCTIONS["math.pow" if name == "pow" else name]
    result = reduce(partial(function, b), values) if name == "hypot" and values[1:] else function(b, *values)
    result = named(b, result._replace(nature=Nature.WEAK))
    if b.dialect.ieee_floats:
        return result
    if name == "sqrt":
        b.require(negated(compare("less", values[0], literal(0))), ValueError, "math domain error")
    elif name in ("sin", "cos", "tan"):
        b.require(negated(Op("isinf", (values[0].expr,), BOOL)), ValueError, "math domain error")
    elif name not in _TOTAL.split():
        if name in ("pow", "gamma", "lgamma"):
            b.require(negated(_is_pole(name, *values)), ValueError, "math domain error")
        are_numbers = all_of(*(op("equal", value.expr, value.expr) for value in values))
        b.require(negated(all_of(are_numbers, Op("isnan", (result.expr,), BOOL))), ValueError, "math domain error")
        finite = all_of(*(Op("isfinite", (value.expr,), BOOL) for value in values))
        kind, cause = (OverflowError, "range") if name in _OVERFLOWING.split() else (ValueError, "domain")
        b.require(negated(all_of(finite, Op("isinf", (result.expr,), BOOL))), kind, f"math {cause} error")
    return result


def _weakly(name: str, dtype: DType, b: Builder, *args: Any) -> Typed:
    return scalar(b, name, *(Typed(converted(as_scalar(arg), dtype)) for arg in args))._replace(nature=Nature.WEAK)


def _cmath(name: str, b: Builder, value: Any) -> Typed:
    """`cmath` raises for the logarithm of 0, for an infinite angle and on overflow."""
    z = named(b, Typed(converted(as_scalar(value), COMPLEX128)))
    result = named(b, scalar(b, name, z)._replace(nature=Nature.WEAK))
    real, imag = (functions.part(half, b, z).expr for half in ("real", "imag"))
    if name == "log":
        b.require(compare("not_equal", z, literal(0)), ValueError, "math domain error")
    elif name != "sqrt":
        angle, other = (imag, real) if name == "exp" else (real, imag)
        is_defined = {"exp": op("greater", other, Const(-math.inf, FLOAT64)), "tan": Op("isfinite", (other,), BOOL)}
        fails = all_of(Op("isinf", (angle,), BOOL), is_defined.get(name, op("equal", other, other)))
        b.require(negated(fails), ValueError, "math domain error")
        overflows = all_of(Op("isfinite", (z.expr,), BOOL), Op("isinf", (result.expr,), BOOL))
        b.require(negated(overflows), OverflowError, "math range error")
    return result


@implements(math.gcd)
def _gcd(b: Builder, first: Any, second: Any) -> Typed:
    for one in (first, second):
        scalars.as_integer(b, one, "an argument")  # which refuses floats
    sizes = [_abs(b, to_python(b, as_scalar(one))) for one in (first, second)]
    return _weakly("gcd", UINT64 if UINT64 in (size.dtype for size in sizes) else INT64, b, *sizes)


_SMALL_ONES: dict[Any, Callable[..., Any]] = {
    bool: lambda b, value: Typed(truth(only_element(b, value, "an array's truth is ambiguous")), Nature.WEAK),
    divmod: lambda b, x, y: (operated(b, "floor_divide", x, y), operated(b, "remainder", x, y)),
    math.floor: partial(_rounded, "floor"),
    math.ceil: partial(_rounded, "ceil"),
    cmath.phase: lambda b, z: functions.FUNCTIONS["phase"](b, _complex(b, z)),
}
_MATH = [name for name in f"{_TOTAL} {_WITH_A_DOMAIN} {_OVERFLOWING}".split() if hasattr(math, name)]
_SCALAR_TYPES = {kind: name for kind in np.sctypeDict.values() if (name := np.dtype(kind).name) in C_TYPES}
FUNCTIONS.update(_SMALL_ONES)
for _name in _MATH:
    implements(getattr(math, _name), reads=float)(partial(_math, _name))
for _name in ("isnan", "isinf", "isfinite"):
    implements(getattr(math, _name), reads=float)(partial(_weakly, _name, FLOAT64))
implements(float, reads=float)(lambda b, value: _real(value))
FUNCTIONS.update((getattr(cmath, name), partial(_cmath, name)) for name in ("sqrt", "exp", "sin", "cos", "tan", "log"))
FUNCTIONS.update((kind, partial(_cast, np.dtype(name))) for kind, name in _SCALAR_TYPES.items())


def _shape(b: Builder, value: Any) -> tuple[int | Typed, ...]:
    return tuple(python_integer(b.simplified(size)) for size in measured(b, value).shape)


def _dtype(b: Builder, value: Any) -> Any:
    return (measured(b, value) if isinstance(value, Array) else value).dtype


ATTRIBUTES.update(
    shape=_shape,
    ndim=lambda b, value: measured(b, value).ndim,
    size=lambda b, value: python_integer(b.simplified(measured(b, value).size)),
    dtype=_dtype,
    itemsize=lambda b, value: _dtype(b, value).itemsize,
    nbytes=lambda b, value: python_integer(measured(b, value).size * value.dtype.itemsize),
    real=partial(_part, "real"),
    imag=partial(_part, "imag"),
)
