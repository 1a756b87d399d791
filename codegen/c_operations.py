"""Each scalar operation in C, with NumPy's meaning. Headers are avoided: they cost more than most programs."""

import math
import re
from functools import cache
from typing import Any

import numpy as np

from codegen.expr import FLOAT64, INT64, INT128, DType, Op
from codegen.sources import source_text

C_TYPES = {
    "bool": "_Bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float32": "float",
    "float64": "double",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
}

INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
    "logical_and": "&", "logical_or": "|", "logical_xor": "^",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
}  # fmt: skip
PREFIX = {"negative": "-", "positive": "+", "invert": "~", "logical_not": "!"}

_COMPLEX_LIBRARY = {
    **{name: name for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
_REAL_ONLY = "cbrt exp2 expm1 log2 log10 log1p hypot floor ceil trunc rint fabs fmod copysign erf erfc lgamma"
_LIBRARY = {
    **_COMPLEX_LIBRARY,
    **{name: name for name in _REAL_ONLY.split()},
    "arctan2": "atan2", "power": "pow", "absolute": "fabs", "gamma": "tgamma", "nextafter": "nextafter",
}  # fmt: skip

_KNOWN_POWER_OF_TWO = "__builtin_constant_p(b) && b > 0 && !(b & (b - 1))"

# For exponents that only the C compiler finds to be constant, as in a variable. The front ends reduce the others.
# For a negative power a large product is scaled down, since it may overflow before its reciprocal is 0.
_KNOWN_POWERS = (
    "if (__builtin_constant_p(b)) {{ {T} m = a == -__builtin_inf{F}() ? -a : a + 0, root = __builtin_sqrt{F}(m), "
    "s = __builtin_fabs{F}(a) > 1 ? 0x1p-54f : 1; "
    "if (b == 2) return a * a; if (b == -1) return 1 / a; if (b == 1) return a; "
    "if (b == 1.5) return m * root; if (b == -0.5) return 1 / root; if (b == -1.5) return s / (s * m * root); "
    "if (b == -2) return s / (s * a * a); if (b == -3) return s / (s * a * a * a); }} "
)

_VECTOR_LIBRARY = {
    "exp", "exp2", "expm1", "log", "log2", "log1p", "pow", "hypot", "erf", "erfc", "sin", "cos", "tan", "asin", "acos",
    "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
}  # fmt: skip
"""The functions that vector_math.py declares. The vector forms of log10 and cbrt miss exact answers, so not those."""
_WITHIN_ONE = {"sin", "cos", "tanh", "erf"}
_IN_HEADER = {
    ("fma", "f"): "fma_float",
    ("floor_divide", "f"): "floor_divide_float",
    ("floor_divide", "V"): "floor_divide_int128",
    ("remainder", "V"): "remainder_int128",
    ("power", "c"): "power_complex",
}
"""The functions in operations.h, by operation and kind of operand. The kind of `INT128` is V."""

# By operation, then by the kinds of operand it is for: the body of a function of `a` and `b`.
# {T} is their type, {U} its unsigned twin, {R} the result's, and {F} the suffix of the C library's functions.
_BODIES: dict[str, dict[str, str]] = {
    "add": {"b": "return a | b;"},
    "multiply": {
        "c": "return __builtin_complex(DF_ROUNDED(__real__ a * __real__ b) - __imag__ a * __imag__ b, "
        "__real__ a * __imag__ b + __imag__ a * __real__ b);"
    },
    "saturating_subtract": {"i": "{T} r; return __builtin_sub_overflow(a, b, &r) ? (a >> 63) ^ __INT64_MAX__ : r;"},
    "rounded": {"f": "return DF_ROUNDED(a);"},
    "invert": {"b": "return !a;"},
    "floor_divide": {
        "i": f"if ({_KNOWN_POWER_OF_TWO}) return a >> __builtin_ctzll(b); "
        "if (b > 0) {{ {T} flip = -(a < 0); return flip ^ ({U})(flip ^ a) / ({U})b; }} "
        "return b == 0 ? 0 : b == -1 ? -a : a / b - (a % b > 0);",
        "u": "return b ? a / b : 0;",
    },
    "remainder": {
        "i": f"if ({_KNOWN_POWER_OF_TWO}) return a & (b - 1); "
        "if (b == 0 || b == -1) return 0; {T} r = a % b; return (b > 0 ? r < 0 : r > 0) ? r + b : r;",
        "u": "return b ? a % b : 0;",
        "f": "{T} r = __builtin_fmod{F}(a, b); if (r == 0) return __builtin_copysign{F}(0, b); "
        "return (r < 0) != (b < 0) ? r + b : r;",
    },
    "fmod": {"i": "return b == 0 || b == -1 ? 0 : a % b;", "u": "return b ? a % b : 0;"},
    "power": {"iu": "uint64_t r = 1, x = a; for (; b > 0; b >>= 1, x *= x) if (b & 1) r *= x; return r;"},
    "left_shift": {"iu": "return ({U})b < 8 * sizeof a ? (uint64_t)a << b : 0;"},
    "right_shift": {
        "i": "return a >> (({U})b < 8 * sizeof a ? b : 8 * ({T})sizeof a - 1);",
        "u": "return b < 8 * sizeof a ? a >> b : 0;",
    },
    "minimum": {"biuV": "return a < b ? a : b;", "f": "{T} r = a < b ? a : b; return a != a ? a : r;"},
    "maximum": {"biuV": "return a > b ? a : b;", "f": "{T} r = a > b ? a : b; return a != a ? a : r;"},
    "fmin": {"biu": "return a < b ? a : b;", "f": "{T} r = a < b ? a : b; return b != b ? a : r;"},
    "fmax": {"biu": "return a > b ? a : b;", "f": "{T} r = a > b ? a : b; return b != b ? a : r;"},
    "absolute": {"bu": "return a;", "i": "return a < 0 ? -a : a;", "c": "return __builtin_cabs{F}(a);"},
    "sign": {"iu": "return (a > 0) - (a < 0);", "f": "return a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a;"},
    "gcd": {"iu": "{U} x = a < 0 ? -a : a, y = b < 0 ? -b : b; while (y) {{ {U} r = x % y; x = y; y = r; }} return x;"},
    "conjugate": {"biuf": "return a;", "c": "return ~a;"},
    "real": {"c": "return __real__ a;"},
    "imag": {"c": "return __imag__ a;"},
    "complex": {"f": "return __builtin_complex(a, b);"},
    "bits": {"f": "union {{ {T} number; {U} bits; }} u = {{a}}; return u.bits;"},
    "from_bits": {"u": "union {{ {T} bits; {R} number; }} u = {{a}}; return u.number;"},
    "signbit": {"f": "return __builtin_signbit(a);"},
    "isnan": {"biufc": "return a != a;"},
    "isinf": {
        "biu": "return 0;",
        "f": "return __builtin_fabs{F}(a) == __builtin_inf{F}();",
        "c": "return __builtin_isinf(__real__ a) || __builtin_isinf(__imag__ a);",
    },
    "isfinite": {"biufc": "return a - a == 0;"},
    **{name: {"biu": "return a;"} for name in ("floor", "ceil", "trunc")},
}  # fmt: skip


@cache
def c_type(dtype: DType) -> str:
    return "__int128" if dtype == INT128 else C_TYPES[dtype.name]


@cache
def function_body(name: str, operand: DType, result: DType, arity: int) -> str | None:
    """The body of the helper function for an operation; None where C has an operator for it, or nothing at all."""
    if (name, operand.kind) in _IN_HEADER:
        return _body_in_header(_IN_HEADER[name, operand.kind], operand)
    suffix = _suffix(operand)
    if name == "cast":
        return _float_to_integer(result) if operand.kind in "fc" and result.kind in "iu" else None
    for kinds, body in _BODIES.get(name, {}).items():
        if operand.kind in kinds:
            own, unsigned = c_type(operand), f"uint{8 * operand.itemsize}_t"
            return body.format(T=own, U=unsigned, F=suffix, R=c_type(result))
    if operand.kind == "f" and name in _LIBRARY:
        shortcuts = _KNOWN_POWERS.format(T=c_type(operand), F=suffix) if name == "power" else ""
        return shortcuts + _library_call(_LIBRARY[name], operand, ", ".join("ab"[:arity]))
    if operand.kind == "c" and name in _COMPLEX_LIBRARY:
        return f"return __builtin_c{_COMPLEX_LIBRARY[name]}{suffix}(a);"
    return None


def vectorisable_body(value: Op) -> str | None:
    """A helper's body for an operation whose plain form in C would keep its loop from being vectorised."""
    operand = value.args[-1].dtype
    if operand.kind == "c" and value.name in ("where", "absolute", "divide", "exp"):
        return _body_in_header(f"{value.name}_complex", operand)
    if value.name == "cast" and operand == INT64 and value.dtype == FLOAT64:
        return _body_in_header("cast_int64_float64", operand)
    return None


def library_calls(value: Op) -> list[tuple[str, str]]:
    """Those of the functions that vector_math.py declares which the operation calls, each with its type's suffix."""
    operand = value.args[-1].dtype
    if operand.kind == "c" and value.name == "exp":
        return [(function, _suffix(operand)) for function in ("exp", "cos", "sin")]
    is_called = operand.kind == "f" and _LIBRARY.get(value.name) in _VECTOR_LIBRARY
    return [(_LIBRARY[value.name], _suffix(operand))] if is_called else []


def _suffix(dtype: DType) -> str:
    return "f" if dtype.name in ("float32", "complex64") else ""


@cache
def _body_in_header(function: str, operand: DType) -> str:
    body = source_text("operations.h").partition(f" {function}(")[2].partition("{")[2].partition("\n}")[0]
    body = re.sub(r"\bF\((\w+)\)", rf"\1{_suffix(operand)}", body)
    return re.sub(r"\bT\b", c_type(operand).removesuffix(" _Complex"), body) + "\n"


def _library_call(function: str, operand: DType, arguments: str) -> str:
    call = f"{'' if function in _VECTOR_LIBRARY else '__builtin_'}{function}{_suffix(operand)}({arguments})"
    if function in _WITHIN_ONE:  # a vector form can pass 1 by a rounding error, and asin would make that NaN
        return f"{c_type(operand)} r = {call}; r = r > 1 ? 1 : r; return r < -1 ? -1 : r;"
    return f"return {call};"


def is_supported(name: str, operand: DType) -> bool:
    if name in INFIX or name in PREFIX:
        return operand.kind != "c" or not name.startswith(("less", "greater"))
    return function_body(name, operand, operand, 1) is not None


def _float_to_integer(result: DType) -> str:
    """C leaves values that do not fit undefined. As on x86, they give the least int32 or int64, cut to size."""
    if np.can_cast(result, np.int32):
        return "return (double)a > -0x1p31 && (double)a < 0x1p31 ? (int32_t)a : -0x7fffffff - 1;"
    beyond = "(double)a >= 0x1p63 && (double)a < 0x1p64 ? (uint64_t)(double)a : " if result.name == "uint64" else ""
    return f"return {beyond}(double)a > -0x1p63 && (double)a < 0x1p63 ? (int64_t)a : -0x7fffffffffffffff - 1;"


def literal(value: Any, dtype: DType) -> str:
    if dtype.kind == "b":
        return str(int(value))
    if dtype == INT128 and -(2**63) <= value < 2**63:
        return f"(__int128){literal(value, INT64)}"
    if dtype == INT128:
        high, low = divmod(value % 2**128, 2**64)
        return f"(__int128)((unsigned __int128){high}ull << 64 | {low}ull)"
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return f"__builtin_complex({literal(complex(value).real, part)}, {literal(complex(value).imag, part)})"
    if dtype.kind == "f":
        suffix = "f" if dtype.itemsize == 4 else ""
        with np.errstate(over="ignore"):
            number = float(dtype.type(value))
        if math.isfinite(number):
            return f"{number!r}{suffix}"
        sign = "-" * (math.copysign(1, number) < 0)
        return f'{sign}__builtin_nan{suffix}("")' if math.isnan(number) else f"{sign}__builtin_inf{suffix}()"
    if dtype.kind == "u" and dtype.itemsize >= 4:
        return f"{int(value)}{'ull' if dtype.itemsize == 8 else 'u'}"
    if int(value) == np.iinfo(dtype).min and dtype.itemsize >= 4:
        return f"({int(value) + 1} - 1)"
    return str(int(value))


def string_literal(text: str) -> str:
    """Any text as a C string. All but plain characters are escaped, so it can end neither the string nor the line."""
    plain = " !#$%&'()+,-.:;<=>[]^_{|}~"
    return (
        '"'
        + "".join(c if (c := chr(b)).isascii() and (c.isalnum() or c in plain) else f"\\{b:03o}" for b in text.encode())
        + '"'
    )
