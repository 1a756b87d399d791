"""Lets loops that call `exp`, `log`, `sin` and their kin be vectorised, where the C library has vector forms of them.

Equal arguments must give equal results, in a loop's vectors and in its remainder. So a program uses one form of each
function throughout: a vector form if it has a loop that gains by it, and otherwise the more accurate scalar one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from codegen import loops
from codegen.expr import FLOAT64, INT64, Expr, Op, Var
from codegen.sources import source_text

# Not log10 and cbrt: their vector forms miss exact answers, such as that of a power of ten or of a cube.
_FUNCTIONS = {
    "exp", "exp2", "expm1", "log", "log2", "log1p", "pow", "hypot", "erf", "erfc", "sin", "cos", "tan", "asin", "acos",
    "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
}  # fmt: skip
_WITHIN_ONE = {"sin", "cos", "tanh", "erf"}
_STRAIGHT = (loops.Declare, loops.Assign, loops.If, loops.Allocate, loops.Table, loops.Labelled, loops.Leave)
_BINARY = {"pow", "hypot", "atan2"}
_FIRST_VECTORISED = {"exp", "log", "pow", "sin", "cos"}
"""glibc has had vector forms of these since 2.22, and of the others since 2.35. Clang uses only these."""
_CALL = re.compile(rf"\b({'|'.join(sorted(_FUNCTIONS))})(f?)\(")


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
  const {T} real = size * cos{F}(y) * rest, imaginary = size * sin{F}(y) * rest;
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
    prefix = "" if function in _FUNCTIONS else "__builtin_"  # the plain name is a macro of `declarations_for`
    call = f"{prefix}{function}{'f' * (c_type == 'float')}({arguments})"
    if function in _WITHIN_ONE:  # a vector form can pass 1 by a rounding error, and asin would make that NaN
        return f"{c_type} r = {call}; r = r > 1 ? 1 : r; return r < -1 ? -1 : r;"
    return f"return {call};"


def declarations_for(helpers: Mapping[str, str], program: loops.Block = ()) -> list[str]:
    """What must come before a program's helper functions. Most programs need nothing, and compile sooner for it."""
    calls = {name: _CALL.findall(text) for name, text in helpers.items()}
    if not any(calls.values()):
        return []
    in_vectors = {call for helper in _helpers_in_vector_loops(program) for call in calls.get(helper, ())}
    used = sorted({call for found in calls.values() for call in found})
    return [source_text("library_math.h"), *(_declaration(f, end, (f, end) in in_vectors) for f, end in used)]


def _declaration(function: str, suffix: str, in_vectors: bool) -> str:
    name, (c_type, lanes) = function + suffix, ("float", "4, 8, 16") if suffix else ("double", "2, 4, 8")
    signature = f"{name}, {c_type}, {'vv' if function in _BINARY else 'v'}"
    text = f"DF_SCALAR({signature})"
    if in_vectors:
        exists = "DF_GLIBC >= 22" if function in _FIRST_VECTORISED else "DF_GLIBC >= 35 && !defined __clang__"
        text = f"#if {exists}\nDF_VECTOR({signature}, {lanes})\n#else\n{text}\n#endif"
    return f"{text}\n#define {name} df_{name}"


def _helpers_in_vector_loops(program: loops.Block) -> Iterator[str]:
    for loop in loops.walk(program):
        if isinstance(loop, loops.For) and _may_be_vectorised(loop):
            for statement in loops.walk(loop.body):
                if isinstance(statement, loops.Declare | loops.Assign):
                    yield from _helpers_in(statement.value)
                elif isinstance(statement, loops.If):
                    yield from _helpers_in(statement.condition)


def _helpers_in(value: Expr) -> Iterator[str]:
    if isinstance(value, Op):
        yield f"df_{value.name}_{value.args[-1].dtype.name}"
        for argument in value.args:
            yield from _helpers_in(argument)


def _may_be_vectorised(loop: loops.For) -> bool:
    """It has no check and no long inner loop, and does not plainly hand a value from one iteration to the next."""
    reads: set[Expr] = set()
    writes: set[Var | loops.Load] = set()
    for statement in loops.walk(loop.body):
        if not isinstance(statement, _STRAIGHT) and not (isinstance(statement, loops.For) and statement.is_short):
            return False
        if isinstance(statement, loops.Declare):
            reads.add(statement.value)
        elif isinstance(statement, loops.Assign):
            writes.add(statement.target)
    inner = loops.declared_in(loop.body)

    def is_carried(target: Var | loops.Load) -> bool:
        if isinstance(target, Var):
            return target.name not in inner and target in reads
        return any(isinstance(one, loops.Load) and one.buffer == target.buffer and one != target for one in reads)

    return loop.independent or not any(map(is_carried, writes))
