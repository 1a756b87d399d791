"""Numbers, and NumPy's operations on them."""

import numbers
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import (
    BOOL,
    COMPARISONS,
    COMPLEX128,
    FLOAT64,
    INT64,
    UINT64,
    Const,
    DType,
    Expr,
    Op,
    Var,
    all_of,
    cast,
    op,
)
from dataflow.compiler.algebra import ZERO, Poly, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, opaque
from dataflow.compiler.python.arithmetic import build_ufunc, compare, fitted, truth
from dataflow.compiler.python.functions import part
from dataflow.compiler.python.typed import CodeError, Nature, Typed, common_type, converted, literal, numpy_signature
from dataflow.numpy_frontend.core.arrays import Array, element_type
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.values import Held

_PYTHON_TYPES = {"b": BOOL, "i": INT64, "u": INT64, "f": FLOAT64, "c": COMPLEX128}
_ORDERING = ("less", "less_equal", "greater", "greater_equal", "minimum", "maximum")
GROWING = ("add", "subtract", "multiply", "negative", "absolute", "power", "left_shift")
TOO_LARGE = "a Python integer would grow beyond 64 bits, which compiled code cannot hold"


def is_number(value: Any) -> bool:
    return isinstance(value, Typed | numbers.Number | np.bool_)


def as_scalar(value: Any) -> Typed:
    """A number, or the element of an array without axes."""
    if isinstance(value, Array):
        b = value.builder
        if value.ndim and not (b.dialect.unit_array_is_number and all(b.same(size, 1) for size in value.shape)):
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return value.at((ZERO,) * value.ndim)
    if isinstance(value, Held):
        raise value.untyped()
    if isinstance(value, np.generic):
        element_type(value.dtype)
    return value if isinstance(value, Typed) else literal(value)


def python_integer(value: Poly) -> int | Typed:
    """A size or a position, as the user's code sees it."""
    return value.value if value.value is not None else Typed(ir.Index(value), Nature.WEAK)


def to_python(b: Builder, value: Typed) -> Typed:
    """The Python number with the same value."""
    if value.dtype == UINT64:
        return Typed(value.expr, Nature.WEAK)
    if value.dtype.kind in "iu":
        number = python_integer(as_integer(b, value))
        return number if isinstance(number, Typed) else literal(number)
    return Typed(converted(value, _PYTHON_TYPES[value.dtype.kind]), Nature.WEAK)


def as_integer(b: Builder, value: Any, what: str = "a size") -> Poly:
    """What Python would accept as an index. Beyond 64 bits it saturates, which is right for sizes and slices."""
    if isinstance(value, Poly):
        return value
    if not is_number(value) and not isinstance(value, Array | Held):
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}")
    number = as_scalar(value)
    if number.dtype.kind not in "iub":
        if number.nature is Nature.WEAK and (parts := b.fraction(number.expr)) and b.expects(parts[1] - 1):
            return b.simplified(parts[0] // parts[1])
        raise TypeError(f"{what} must be an integer, not {number.dtype}")
    if isinstance(number.expr, Const):  # one beyond 64 bits is beyond any size too
        return as_poly(max(-(2**63), min(int(number.expr.value), 2**63 - 1)))
    if number.dtype == UINT64:  # likewise, and not negative
        number = Typed(op("minimum", number.expr, Const(2**63 - 1, UINT64)))
    wide = converted(number, INT64)
    if (symbolic := as_index(_widened(b, number.expr))) is not None:
        return b.simplified(symbolic)
    if wide not in b.remembered:
        b.emit(ir.Let(name := b.fresh("index"), wide))
        b.remembered[wide] = var(name)
        if number.dtype.itemsize < 8:
            b.reach[name] = (as_poly(256**number.dtype.itemsize),)
        if number.dtype.kind != "i":
            b.assume(var(name))
    return b.remembered[wide]


def as_exact_integer(b: Builder, value: Any, what: str = "a bound") -> Poly:
    """An integer whose very value counts, such as a shift or a bound of a range. It must fit in an int64."""
    known = value.literal if isinstance(value, Typed) else value
    if isinstance(known, int) and not -(2**63) <= known < 2**63:
        raise CodeError(TOO_LARGE)
    if (is_number(value) or isinstance(value, Array)) and (number := as_scalar(value)).dtype == UINT64:
        b.require(compare("less", number, literal(2**63)), OverflowError, TOO_LARGE)
    return as_integer(b, value, what)


def _widened(b: Builder, value: Expr) -> Expr:
    """The value as an int64. A symbol that was cast to a narrower type that it fits becomes the symbol again."""
    match value:
        case Op("cast", (ir.Index(index) as symbolic,), dtype) if dtype.kind == "i":
            if dtype != INT64 and b.is_small(index, np.iinfo(dtype).max):
                return symbolic
    return converted(Typed(value), INT64)


def as_constant(b: Builder, value: Any, what: str) -> int:
    """An integer that decides what code there is, such as an axis."""
    return b.constant(as_exact_integer(b, value, what), what)


def named(b: Builder, value: Typed, name: str = "value") -> Typed:
    """Bind the value to a name, so that it is worked out once however often it is used."""
    match value.expr:
        case Const() | Var() | Op("cast", (ir.Index(),)) if value.dtype.kind == "i" or not isinstance(value.expr, Op):
            return value
    if as_index(value.expr) is not None:
        return value
    return b.let(name, value)


def assignable(b: Builder, value: Typed, dtype: DType) -> Typed:
    """A number as NumPy stores it in an array. Unlike NumPy's own, Python's numbers must fit."""
    is_unchecked = b.dialect.unchecked_casts and value.literal is None and value.dtype.kind != "c"
    if value.nature is not Nature.WEAK or is_unchecked:
        return Typed(converted(value, dtype))
    if value.literal is not None:
        with np.errstate(all="ignore"):
            return literal(np.array(value.literal, dtype)[()])
    if value.dtype.kind == "c" and dtype.kind in "iuf":
        raise TypeError(f"a Python complex number cannot be stored as {dtype}")
    if value.dtype.kind == "f" and dtype.kind in "iu":
        value = truncated(b, value)
    if value.dtype == UINT64 and dtype.kind in "iu":
        fits = compare("less_equal", value, literal(int(np.iinfo(dtype).max)))
        b.require(fits, OverflowError, f"a Python integer does not fit in {dtype}")
    return Typed(fitted(b, value, dtype))


def truncated(b: Builder, value: Typed) -> Typed:
    """Python's `int` of a float."""
    wide = named(b, Typed(converted(value, FLOAT64))).expr
    b.require(op("equal", wide, wide), ValueError, "cannot convert float NaN to integer")
    infinite = "cannot convert float infinity to integer"
    if b.catches(ir.Fault(OverflowError, (infinite,), b.origin)):  # no handler takes the next one
        b.require(op("not_equal", op("absolute", wide), Const(np.inf, FLOAT64)), OverflowError, infinite)
    b.require(op("less", op("absolute", wide), Const(2.0**63, FLOAT64)), OverflowError, TOO_LARGE)
    return Typed(cast(wide, INT64), Nature.WEAK)


def scalar(b: Builder, name: str, *operands: Any) -> Typed:
    """NumPy's ufunc of that name on numbers, giving a NumPy scalar."""
    args = [as_scalar(operand) for operand in operands]
    if name in _ORDERING and any(arg.dtype.kind == "c" and arg.nature is Nature.STRONG for arg in args):
        return _ordered_complex(b, name, *args)
    if name in COMPARISONS:
        return Typed(compare(name, *args))
    if name.startswith("logical"):
        return Typed(op(name, *map(truth, args)))
    if name == "power":  # these exponents give products and roots, which are far quicker than `pow`
        b.compile_in(args[1].expr, lambda setting: setting in (-2, -1, -0.5, 0.5, 1, 1.5, 2, 3, 4))
    types = [arg.type for arg in args]
    if np.float16 in numpy_signature(name, *types):
        raise CodeError(f"NumPy's {name} of {args[0].dtype} gives float16, which is not supported. Cast first.")
    if not numpy_signature(name, *types):
        raise TypeError(f"NumPy's {name} is not defined for {' and '.join(str(arg.dtype) for arg in args)}")
    return Typed(
        build_ufunc(b, name, args, lambda arg, dtype: assignable(b, arg, dtype).expr, partial(_finish_integer, b))
    )


def _ordered_complex(b: Builder, name: str, left: Typed, right: Typed) -> Typed:
    """NumPy orders complex numbers by their real parts first. Code that follows `eig` is compiled for them too."""
    dtype = common_type(left.type, right.type).dtype
    x, y = (named(b, assignable(b, side, dtype)) for side in (left, right))
    if name in ("minimum", "maximum"):
        is_first = _ordered_complex(b, "less_equal" if name == "minimum" else "greater_equal", x, y).expr
        return Typed(op("where", op("logical_or", op("not_equal", x.expr, x.expr), is_first), x.expr, y.expr))
    real, imaginary = ([part(half, b, side) for side in (x, y)] for half in ("real", "imag"))
    is_clear = all_of(compare(name.removesuffix("_equal"), *real), *(compare("equal", one, one) for one in imaginary))
    return Typed(op("logical_or", is_clear, all_of(compare("equal", *real), compare(name, *imaginary))))


def _finish_integer(b: Builder, value: Op) -> Expr:
    """A signed result is symbolic if it cannot wrap round or divide by zero, and otherwise opaque."""
    name, last, dtype = value.name, value.args[-1], value.dtype
    if dtype.kind != "i":
        return value
    if name == "power":
        allowed = op("greater_equal", last, Const(0, dtype))
        b.require(allowed, ValueError, "Integers to negative integer powers are not allowed.")
    if as_index(wide := Op(name, tuple(_widened(b, one) for one in value.args), INT64)) is None:
        return value
    divides = name in ("floor_divide", "remainder") and not (isinstance(last, Const) and last.value > 0)
    if not divides and (symbolic := as_symbolic(b, wide)) is not None:
        return cast(symbolic, dtype)
    return opaque(value) if dtype == INT64 else value


def as_symbolic(b: Builder, value: Op) -> Expr | None:
    """The operation as a symbolic integer, or None if it is not one or might overflow."""
    if (index := as_index(value)) is None or (value.name in GROWING and not b.is_small(index, 2**62)):
        return None
    return ir.Index(b.simplified(index))
