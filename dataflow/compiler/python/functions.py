"""The functions and constants that code may use."""

import inspect
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from codegen.c_operations import C_TYPES
from codegen.expr import BOOL, FLOAT64, INT64, UINT64, Const, DType, Op, op
from dataflow.compiler.python.arithmetic import OPERATOR_NAMES, apply, select, to_type, truth
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError, Nature, Slot, Typed, converted, literal, nature_of

_signature = lru_cache(maxsize=1 << 10)(inspect.signature)


def mismatch(implementation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Why an entry of a table of functions cannot be called with these arguments. Empty if it can."""
    try:
        _signature(implementation).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return ""


def _extreme(name: str, emitter: Emitter, first: Typed, second: Typed, *others: Typed) -> Typed:
    """Python's `min` and `max`: the first argument, unless a later one compares beyond it."""
    for other in (second, *others):
        slot = Slot.of(first).merged(Slot.of(other))
        if slot.type.dtype.kind in "iub" and None in (first.literal, other.literal):
            first = slot.holding(op(name, *(converted(side, slot.type.dtype) for side in (first, other))))
        else:
            first, other = (emitter.let("side", v) if isinstance(v.expr, Op) else v for v in (first, other))
            first = select(apply(emitter, "less" if name == "minimum" else "greater", other, first).expr, other, first)
    return first


def _real(value: Typed) -> Typed:
    return value if value.dtype.kind in "fc" else Typed(converted(value, FLOAT64), nature_of(FLOAT64, [value.type]))


def _in_floats(emitter: Emitter, name: str, *args: Typed) -> Typed:
    return apply(emitter, name, *map(_real, args))


def _pow(emitter: Emitter, base: Typed, exponent: Typed) -> Typed:
    """`math.pow`. Unlike a square root, its power 0.5 is positive for -0 and for -inf."""
    if exponent.literal != 0.5 or base.dtype.kind != "f":
        return _in_floats(emitter, "power", base, exponent)
    base = emitter.let("base", base)
    root = op("absolute", op("sqrt", base.expr))
    is_lowest = op("equal", base.expr, Const(-math.inf, base.dtype))
    return Typed(op("where", is_lowest, Const(math.inf, base.dtype), root), base.nature)


def _special(name: str, emitter: Emitter, value: Typed) -> Typed:
    if value.dtype.kind == "c":
        raise CodeError(f"{name} is not defined for complex numbers")
    return Typed(op(name, _real(value).expr), _real(value).nature)


def _rounded(name: str, emitter: Emitter, value: Typed) -> Typed:
    if value.dtype.kind == "c":
        raise CodeError("a complex number cannot be rounded. Round .real and .imag.")
    return value if value.dtype.kind in "iub" else apply(emitter, name, value)._replace(whole=True)


def _integral(name: str, emitter: Emitter, value: Typed) -> Typed:
    """Python's rounding gives an integer of any size, which float32 would lose in the arithmetic that follows."""
    rounded = _rounded(name, emitter, value)
    return Typed(converted(rounded, FLOAT64), Nature.WEAK, whole=True) if rounded.dtype.kind == "f" else rounded


def _round(whole: Callable[..., Typed], emitter: Emitter, value: Typed, digits: Typed | None = None) -> Typed:
    if digits is None:
        return whole("rint", emitter, value)
    if type(digits.literal) is not int or not 0 <= digits.literal <= 22:
        raise CodeError("round takes a number of digits from 0 to 22, written out")
    scale = literal(10.0**digits.literal)
    scaled = apply(emitter, "rint", apply(emitter, "multiply", value, scale))
    return value if value.dtype.kind in "iub" else apply(emitter, "divide", scaled, scale)


def _log(emitter: Emitter, value: Typed, base: Typed | None = None) -> Typed:
    natural = _in_floats(emitter, "log", value)
    return natural if base is None else apply(emitter, "divide", natural, _in_floats(emitter, "log", base))


def part(name: str, emitter: Emitter, value: Typed) -> Typed:
    """`real` or `imag`."""
    if value.dtype.kind == "c":
        return Typed(Op(name, (value.expr,), np.finfo(value.dtype).dtype), value.nature)
    return value if name == "real" else value._replace(expr=Const(0, value.dtype))


def _complex(emitter: Emitter, real: Typed, imaginary: Typed | None = None) -> Typed:
    dtype = np.dtype("complex128")
    if imaginary is None:
        return Typed(converted(real, dtype), Nature.WEAK)
    if "c" in (real.dtype.kind, imaginary.dtype.kind):
        return apply(emitter, "add", real, apply(emitter, "multiply", imaginary, literal(1j)))
    return Typed(Op("complex", (converted(real, FLOAT64), converted(imaginary, FLOAT64)), dtype), Nature.WEAK)


def _int(emitter: Emitter, value: Typed) -> Typed:
    if value.dtype.kind == "c":
        raise CodeError("int does not take a complex number. Take .real, .imag or abs().")
    return Typed(value.expr if value.dtype == UINT64 else converted(value, INT64), Nature.INDEX)


def _float(emitter: Emitter, value: Typed) -> Typed:
    if value.dtype.kind == "c":
        raise CodeError("float does not take a complex number. Take .real, .imag or abs().")
    return Typed(converted(value, FLOAT64))


def _int_ceil(emitter: Emitter, dividend: Typed, divisor: Typed) -> Typed:
    if dividend.dtype.kind != "u":
        return apply(emitter, "negative", apply(emitter, "floor_divide", apply(emitter, "negative", dividend), divisor))
    inexact = apply(emitter, "not_equal", apply(emitter, "remainder", dividend, divisor), literal(0))
    return apply(emitter, "add", apply(emitter, "floor_divide", dividend, divisor), inexact)


def _ieee_remainder(emitter: Emitter, dividend: Typed, divisor: Typed) -> Typed:
    raise CodeError("math.remainder is not supported. Use % or math.fmod, which round the quotient differently.")


def _ufunc(name: str, compute: Callable[..., Typed] = apply) -> Callable[..., Typed]:
    """With as many parameters as the ufunc has operands, so that `mismatch` can check a call."""
    if getattr(np, name).nin == 1:
        return lambda emitter, value: compute(emitter, name, value)
    return lambda emitter, left, right: compute(emitter, name, left, right)


def _cast(dtype: DType) -> Callable[..., Typed]:
    return lambda emitter, value: to_type(value, dtype)


def _scaled(factor: float) -> Callable[..., Typed]:
    return lambda emitter, value: apply(emitter, "multiply", value, literal(factor))


_TRANSCENDENTAL = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh hypot fabs copysign nextafter"
_INVERSE = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
_UFUNCS = "minimum maximum fmin fmax sign signbit isnan isinf isfinite gcd conjugate rint fmod positive"
_ROUNDING = ("floor", "ceil", "trunc")
_ALIASES = {
    "abs": "absolute", "Abs": "absolute", "conj": "conjugate", "pow": "power", "mod": "remainder", "Mod": "remainder",
    "int_floor": "floor_divide", "true_divide": "divide", "ceiling": "ceil", "Min": "min", "Max": "max",
    "deg2rad": "radians", "rad2deg": "degrees", "angle": "phase", "ite": "where",
}  # fmt: skip

FUNCTIONS: dict[str, Callable[..., Typed]] = {
    **{name: _ufunc(name) for name in (*OPERATOR_NAMES, *_UFUNCS.split())},
    **{f"logical_{name}": _ufunc(f"logical_{name}") for name in ("and", "or", "xor", "not")},
    **{name: _ufunc(name, _in_floats) for name in _TRANSCENDENTAL.split()},
    **{f"{prefix}{name}": _ufunc(f"arc{name}", _in_floats) for name in _INVERSE for prefix in ("a", "arc")},
    **{name: partial(_special, name) for name in ("erf", "erfc", "gamma", "lgamma")},
    **{name: partial(_integral, name) for name in _ROUNDING},
    **{f"np.{name}": partial(_rounded, name) for name in _ROUNDING},
    **{name: _cast(np.dtype(name)) for name in C_TYPES},
    **{name: partial(part, name) for name in ("real", "imag")},
    **{name: partial(_extreme, f"{name}imum") for name in ("min", "max")},
    "math.pow": _pow,
    "math.remainder": _ieee_remainder,
    "radians": _scaled(math.pi / 180),
    "degrees": _scaled(180 / math.pi),
    "int_ceil": _int_ceil,
    "log": _log,
    "round": partial(_round, _integral),
    "np.round": partial(_round, _rounded),
    "square": lambda emitter, value: apply(emitter, "power", value, literal(2)),
    "clip": lambda emitter, value, low, high: apply(emitter, "minimum", apply(emitter, "maximum", value, low), high),
    "where": lambda emitter, condition, then, otherwise: select(truth(condition), then, otherwise),
    "phase": lambda emitter, z: _in_floats(emitter, "arctan2", part("imag", emitter, z), part("real", emitter, z)),
    "int": _int,
    "float": _float,
    "complex": _complex,
    "bool": lambda emitter, value: Typed(truth(value), Nature.WEAK),
    "bool_": _cast(BOOL),
}
"""Each takes the emitter and the arguments. A bare name also serves every module that has no entry of its own."""
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in _ALIASES.items()}

CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau, "inf": math.inf, "nan": math.nan}
MODULES = {"math": "math", "cmath": "cmath", "np": "np", "numpy": "np", "dace": "dataflow", "dataflow": "dataflow"}
"""The names that a module goes by in code, and in `FUNCTIONS`."""
