"""Checks what was assumed about a symbol. The statements that follow may then rely on it."""

from collections.abc import Iterable

from codegen.expr import Const, op
from dataflow.compiler.algebra.assumptions import MARGINS
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, non_negative
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError, Typed

_AGAINST_ZERO = {
    "positive": "greater",
    "negative": "less",
    "nonnegative": "greater_equal",
    "nonpositive": "less_equal",
    "nonzero": "not_equal",
}


def check_assumptions(emitter: Emitter, name: str, value: Typed, kinds: Iterable[str]) -> None:
    index = as_index(value.expr)
    for kind in sorted(kinds):
        if index is not None:
            condition = non_negative(MARGINS[kind](index))
        elif kind in _AGAINST_ZERO and value.dtype.kind != "c":
            condition = op(_AGAINST_ZERO[kind], value.expr, Const(value.dtype.type(0).item(), value.dtype))
        else:
            raise CodeError(f"the symbol {name!r} is a {value.dtype}, so it cannot be {kind}. Drop that assumption.")
        message = (
            f"the symbol {name!r} was declared with {kind}=True, but it is ",
            "not" if index is None else index,
            f". Pass a value that is {kind}, or drop the assumption.",
        )
        emitter.emit(ir.Check(condition, ir.Fault(ValueError, message, emitter.origin)))
