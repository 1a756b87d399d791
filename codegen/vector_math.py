"""Lets loops that call `exp`, `log`, `sin` and their kin be vectorised, where the C library has vector forms of them.

glibc declares the ones it has for this CPU family, but only to programs built with -ffast-math. The functions
themselves handle NaN, infinities and subnormals, so the macro is set for its header alone and the compiler relaxes
nothing. Any other C library gives plain declarations.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from codegen.expr import FLOAT64, INT64, Op

# Not log10 and cbrt: their vector forms miss exact answers, such as that of a power of ten or of a cube.
_FUNCTIONS = {
    "exp", "exp2", "expm1", "log", "log2", "log1p", "pow", "hypot", "erf", "erfc", "sin", "cos", "tan", "asin", "acos",
    "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
}  # fmt: skip
_WITHIN_ONE = {"sin", "cos", "tanh", "erf"}
_CALL = re.compile(rf"\b({'|'.join(sorted(_FUNCTIONS))})f?\(")
_HEADER = """\
#if __has_include(<bits/math-vector.h>) && !defined __FAST_MATH__
#define __FAST_MATH__ 1
#include <math.h>
#undef __FAST_MATH__
#else
#include <math.h>
#endif
"""


_WHERE = """\
static inline {T} _Complex {name}(_Bool c, {T} _Complex a, {T} _Complex b) {{
  return __builtin_complex(c ? __real__ a : __real__ b, c ? __imag__ a : __imag__ b);
}}"""
_ABSOLUTE = """\
static inline {T} {name}({T} _Complex a) {{ /* scaled by a power of two where the squares would not fit */
  const double x = __builtin_fabs(__real__ a), y = __builtin_fabs(__imag__ a), size = x + y;
  const double down = size > 0x1p500 ? 0x1p-600 : size < 0x1p-500 ? 0x1p600 : 1;
  const double up = size > 0x1p500 ? 0x1p600 : size < 0x1p-500 ? 0x1p-600 : 1;
  const double length = __builtin_sqrt(x * down * (x * down) + y * down * (y * down)) * up;
  return (x == __builtin_inf()) | (y == __builtin_inf()) ? __builtin_inf() : length;
}}"""
_FROM_INTEGER = """\
static inline double {name}(int64_t a) {{
#if defined __AVX2__ && !defined __AVX512DQ__ /* no instruction for it, so each half goes into a mantissa */
  union {{ uint64_t bits; double number; }} low = {{(a & 0xffffffff) | 0x4330000000000000}},
                                          high = {{(uint64_t)a >> 32 ^ 0x4530000080000000}};
  return high.number - 0x1.00000801p84 + low.number;
#else
  return a;
#endif
}}"""


def vector_helper(value: Op) -> tuple[str, str] | None:
    """The name and the definition of a function for an operation whose plain form would keep its loop scalar."""
    operand = value.args[-1].dtype
    if operand.kind == "c" and value.name in ("where", "absolute"):
        part, text = "float" if operand.itemsize == 8 else "double", _WHERE if value.name == "where" else _ABSOLUTE
        return (name := f"df_{value.name}_complex_{part}"), text.format(T=part, name=name)
    if value.name == "cast" and operand == INT64 and value.dtype == FLOAT64:
        return "df_from_integer", _FROM_INTEGER.format(name="df_from_integer")
    return None


def library_call(function: str, c_type: str, arguments: str) -> str:
    """The body of a helper that calls a real function of the C library."""
    prefix = "" if function in _FUNCTIONS else "__builtin_"  # a built-in does not see the header's declarations
    if function == "cos":  # beside a sine of the same value, GCC would make both one call of the scalar sincos
        arguments += " + 0.0f"
    call = f"{prefix}{function}{'f' * (c_type == 'float')}({arguments})"
    if function in _WITHIN_ONE:  # a vector form can pass 1 by a rounding error, and asin would make that NaN
        return f"{c_type} r = {call}; r = r > 1 ? 1 : r; return r < -1 ? -1 : r;"
    return f"return {call};"


def headers_for(helpers: Iterable[str]) -> list[str]:
    """What must come before these helper functions. Most programs need nothing, and compile sooner for it."""
    return [_HEADER] if any(map(_CALL.search, helpers)) else []
