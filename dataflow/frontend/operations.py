"""Reductions and element-wise functions."""

import ast
from typing import Any

from dataflow.dtypes import ReductionType
from dataflow.memlet import reduction_text
from dataflow.numpy_frontend.explicit.constructs import elementwise, reduce
from dataflow.sdfg.to_ir.ports import reduction_parts, same_reduction

__all__ = ["detect_reduction_type", "elementwise", "reduce"]

_BODIES = {
    "a + b": "Sum", "a * b": "Product", "min(a, b)": "Min", "max(a, b)": "Max", "a - b": "Sub", "a / b": "Div",
    "a & b": "Bitwise_And", "a | b": "Bitwise_Or", "a ^ b": "Bitwise_Xor", "a != b": "Logical_Xor", "b": "Exchange",
}  # fmt: skip


def detect_reduction_type(wcr_str: Any, openmp: bool = False) -> ReductionType | None:
    """Which of the named reductions a lambda is, or else `Custom`. None for no reduction."""
    if not wcr_str or (wcr := reduction_text(wcr_str)) is None:
        return None
    old, new, body = reduction_parts(wcr)
    if isinstance(body, ast.BoolOp) and sorted(map(ast.unparse, body.values)) == sorted([old, new]):
        return ReductionType.Logical_And if isinstance(body.op, ast.And) else ReductionType.Logical_Or
    names = (name for text, name in _BODIES.items() if same_reduction(wcr, f"lambda a, b: {text}"))
    return ReductionType[next(names, "Custom")]
