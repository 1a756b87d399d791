"""Fused multiply-adds that the source spells out, so that rounding does not depend on the statements around them."""

from __future__ import annotations

from typing import Literal

from codegen.c_operations import c_type
from codegen.expr import DType, Expr, Op, op

Contraction = Literal["any", "expressions", "sums"]
"""Which products may skip their rounding before an addition: any that the compiler finds, those written as `a * b + c`
in one expression, or only those that a reduction adds to its total."""

_HELPER = """\
static inline {T} {name}({T} a, {T} b, {T} c) {{
#if defined __FP_FAST_FMA || defined __FMA__ || defined __ARM_FEATURE_FMA
  return __builtin_fma{F}(a, b, c);
#else
  return a * b + c;
#endif
}}"""


def helper(name: str, dtype: DType) -> str:
    return _HELPER.format(name=name, T=c_type(dtype), F="f" * (dtype.itemsize == 4))


def terms_of(value: Op) -> tuple[Expr, Expr, Expr] | None:
    """`(a, b, c)` if the value is written as `a * b + c`, up to signs and order."""
    if value.name not in ("add", "subtract") or value.dtype.kind != "f":
        return None

    def signed(term: Expr) -> Expr:
        return op("negative", term) if value.name == "subtract" else term

    match value.args:
        case Op("multiply", (a, b)), other:
            return a, b, signed(other)
        case other, Op("multiply", (a, b)):
            return signed(a), b, other
    return None
