"""`ti.math`: the names that Taichi 1.x takes from GLSL."""

from functools import partial
from math import e, inf, nan, pi
from typing import Any

from dataflow.lang.functions import acos, asin, atan2, ceil, cos, exp, floor, log, sin, sqrt, tan, tanh
from dataflow.lang.functions import maximum as max
from dataflow.lang.functions import minimum as min
from dataflow.lang.functions import power as pow
from dataflow.lang.functions import rounded as round
from dataflow.lang.matrix import Matrix, each
from dataflow.lang.scalars import compute
from dataflow.lang.types import matrix, vector

__all__ = [
    "acos", "asin", "atan2", "ceil", "clamp", "cos", "cross", "determinant", "distance", "dot", "e", "exp", "floor",
    "fract", "inf", "inverse", "isinf", "isnan", "ivec2", "ivec3", "ivec4", "length", "log", "mat2", "mat3", "mat4",
    "max", "min", "mix", "nan", "normalize", "pi", "pow", "round", "sign", "sin", "sqrt", "tan", "tanh", "vec2",
    "vec3", "vec4",
]  # fmt: skip

vec2, vec3, vec4 = (vector(n, float) for n in (2, 3, 4))
ivec2, ivec3, ivec4 = (vector(n, int) for n in (2, 3, 4))
mat2, mat3, mat4 = (matrix(n, n, float) for n in (2, 3, 4))
dot, cross, length, normalize = Matrix.dot, Matrix.cross, Matrix.norm, Matrix.normalized
determinant, inverse = Matrix.determinant, Matrix.inverse
sign, isnan, isinf = (partial(each, partial(compute, name)) for name in ("sign", "isnan", "isinf"))


def clamp(value: Any, low: Any, high: Any) -> Any:
    return max(low, min(high, value))


def mix(first: Any, second: Any, share: Any) -> Any:
    return first * (1.0 - share) + second * share


def fract(value: Any) -> Any:
    return value - floor(value)


def distance(first: Matrix, second: Matrix) -> Any:
    return (first - second).norm()
