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
static inline {T} {name}({T} _Complex a) {{ /* scaled by a power of two, so that the squares fit */
  const double x = __builtin_fabs(__real__ a), y = __builtin_fabs(__imag__ a);
  union {{ double number; uint64_t bits; }} up = {{x * 0.25 + y * 0.25 + 0x1p-1000}}, down;
  up.bits &= 0x7ff0000000000000, down.bits = 0x7fe0000000000000 - up.bits;
  const double u = x * down.number, v = y * down.number, length = __builtin_sqrt(u * u + v * v) * up.number;
  return (x == __builtin_inf()) | (y == __builtin_inf()) ? __builtin_inf() : length;
}}"""
_DIVIDE = """\
static inline {T} _Complex {name}({T} _Complex a, {T} _Complex b) {{ /* by Smith's method, as in NumPy */
  const _Bool flat = __builtin_fabs{F}(__real__ b) >= __builtin_fabs{F}(__imag__ b);
  const {T} large = flat ? __real__ b : __imag__ b, small = flat ? __imag__ b : __real__ b;
  const {T} x = flat ? __real__ a : __imag__ a, y = flat ? __imag__ a : __real__ a, ratio = small / large;
  const _Bool zero = (large == 0) & (small == 0);
  const {T} scale = zero ? __builtin_inf{F}() : 1 / (large + small * ratio);
  const {T} real = zero ? x : x + y * ratio, imaginary = zero ? y : flat ? y - x * ratio : x * ratio - y;
  return __builtin_complex(real * scale, imaginary * scale);
}}"""
_EXP = """\
static inline {T} _Complex {name}({T} _Complex a) {{ /* part of a large size goes in last, lest it overflow */
  const {T} x = __real__ a, y = __imag__ a, large = sizeof x == 4 ? 80 : 700;
  const {T} size = exp{F}(x > large ? x - 8 : x), rest = x > large ? 2980.9579870417283 : 1;
  const {T} real = size * cos{F}(y + 0.0f) * rest, imaginary = size * sin{F}(y) * rest;
  const _Bool lost = (y - y != 0) & (__builtin_fabs{F}(x) == __builtin_inf{F}());
  return __builtin_complex(lost ? size : real, y == 0 ? y : lost & (x < 0) ? size : imaginary);
}}"""
_COMPLEX = {"where": _WHERE, "absolute": _ABSOLUTE, "divide": _DIVIDE, "exp": _EXP}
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
    if operand.kind == "c" and value.name in _COMPLEX:
        name, (part, suffix) = f"df_{value.name}_{operand}", ("float", "f") if operand.itemsize == 8 else ("double", "")
        return name, _COMPLEX[value.name].format(T=part, F=suffix, name=name)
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
