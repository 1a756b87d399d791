"""`printf` with a format that is checked against its arguments, since C would not."""

import re

import numpy as np

from codegen.expr import FLOAT64, INT64, UINT64, Expr
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.arithmetic import to_type
from dataflow.compiler.python.typed import CodeError, Typed, converted

_FIELD = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:hh|h|ll|l|L|z|j|t)?(.?)", re.DOTALL)


def printf(text: str, args: list[Typed | str]) -> ir.Print:
    pending, values = list(args), list[Expr]()

    def field(match: re.Match[str]) -> str:
        options, kind = match.groups()
        if match.group() == "%%":
            return "%%"
        if not kind or kind not in "diuxXoeEfFgGs":
            raise CodeError(f"printf cannot print {match.group()!r}. Use %d, %u, %x, %o, %e, %f, %g or %s.")
        if not pending:
            raise CodeError(f"printf has no value for {match.group()!r}")
        value = pending.pop(0)
        if isinstance(value, str) and kind == "s":
            return (f"%{options}s" % value).replace("%", "%%")
        if not isinstance(value, str) and value.whole and kind in "diuxXo":
            value = Typed(converted(value, INT64))
        if isinstance(value, str) or kind == "s" or value.dtype.kind not in ("iub" if kind in "diuxXo" else "iubf"):
            found = "text" if isinstance(value, str) else value.dtype
            raise CodeError(f"printf cannot print {found} as {match.group()!r}. Change the format, or cast the value.")
        if kind not in "diuxXo":
            values.append(converted(value, FLOAT64))
            return f"%{options}{kind}"
        if kind in "di" and value.dtype.kind != "u":
            values.append(converted(value, INT64))
            return f"%{options}ll{kind}"
        bits = to_type(value, np.dtype(f"uint{8 * value.dtype.itemsize}"))
        values.append(converted(bits, UINT64))
        return f"%{options}ll{'u' if kind in 'di' else kind}"

    checked = _FIELD.sub(field, text)
    if pending:
        raise CodeError(f"printf has {len(pending)} more values than its format has fields")
    return ir.Print(checked, tuple(values))
