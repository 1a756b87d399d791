"""Lets loops that call `exp`, `log`, `sin` and their kin be vectorised, where the C library has vector forms of them.

glibc declares the ones it has for this CPU family, but only to programs built with -ffast-math. The functions
themselves handle NaN, infinities and subnormals, so the macro is set for its header alone and the compiler relaxes
nothing. Any other C library gives plain declarations.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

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
