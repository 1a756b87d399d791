"""Text that holds run-time values: what `print` shows, and the messages of errors."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from codegen.expr import FALSE, FLOAT64, op
from dataflow.compiler.algebra.poly import Poly
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.python.printing import printf
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.numpy_frontend.boundary.guards import require_constant
from dataflow.numpy_frontend.core.builder import shown
from dataflow.numpy_frontend.core.mixed import as_dtype, as_index_value
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number, named
from dataflow.numpy_frontend.core.values import Mixed, leaves_of
from dataflow.numpy_frontend.walker.calls import Calls

Piece = str | tuple[Typed, str]
"""Text, or a number with its field for `printf`."""

_PERCENT_FIELD = re.compile(r"(%[-+ #0]*\d*(?:\.\d+)?.)", re.DOTALL)
_FORMAT = re.compile(r"(?P<align>[<>]?)(?P<options>[+ ]?\d*(?:\.\d+)?)(?P<kind>[deEfFgG]?)")
_ON_INTEGERS = re.compile(r"%[-+ 0]*\d{0,3}[di]")
_ON_FLOATS = re.compile(r"%[-+ ]*([1-9]\d{0,2})?(\.\d{1,3})?[eEfFgG]")
_NOT_PRINTABLE = (
    "print can show text, integers, and floats that have a format such as {x:.3e} or %8.2f. "
    "Give this value such a format, or return it and print it outside."
)


def _field(value: Any, field: str) -> Piece:
    """Only where C shows the very characters that Python does."""
    if isinstance(value, Mixed):  # a format shows the same for all types that it takes
        for option in value.options:
            _field(option, field)
        value = Typed(as_dtype(value, np.dtype(f"{value.common.dtype.kind}8")))
    kind = value.dtype.kind if isinstance(value, Typed) else "O"
    if not ((kind in "iu" and _ON_INTEGERS.fullmatch(field)) or (kind in "iuf" and _ON_FLOATS.fullmatch(field))):
        raise CodeError(_NOT_PRINTABLE)
    if kind == "u" and _ON_INTEGERS.fullmatch(field) and ("+" in field or " " in field):
        raise CodeError(_NOT_PRINTABLE)
    return value, field


class Texts(Calls):
    def print(self, node: ast.Call) -> None:
        args = [self.pieces(arg) for arg in node.args]
        options = {keyword.arg: self.evaluate(keyword.value) for keyword in node.keywords}
        between, end = options.pop("sep", " "), options.pop("end", "\n")
        if options.keys() - {"flush"} or not isinstance(between, str) or not isinstance(end, str):
            raise CodeError("print can take flush, and sep and end as text, but no other options")
        pieces = [*[piece for arg in args for piece in (between, *arg)][1:], end]
        text = "".join(piece.replace("%", "%%") if isinstance(piece, str) else piece[1] for piece in pieces)
        if "\0" in text:
            raise CodeError("print cannot show a null character")
        self.b.emit(printf(text, [self.without_nan_sign(piece[0]) for piece in pieces if not isinstance(piece, str)]))

    def without_nan_sign(self, value: Typed) -> Typed:
        if value.dtype.kind != "f":
            return value
        wide = named(self.b, Typed(converted(value, FLOAT64))).expr
        return Typed(op("where", op("not_equal", wide, wide), op("absolute", wide), wide))

    def pieces(self, node: ast.expr) -> list[Piece]:
        match node:
            case ast.JoinedStr(parts):
                return [piece for part in parts for piece in self.pieces(part)]
            case ast.FormattedValue(_, -1):
                return [self.formatted(*self.text_part(node))]
            case ast.FormattedValue():
                return [self.text([self.text_part(node)])]
            case ast.BinOp(ast.Constant(str(template)), ast.Mod(), values):
                return list(self.interpolated(template, self.evaluate(values)))
            case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), args, []):
                return list(self.filled(template, self.spread(args)))
        return [self.formatted(self.evaluate(node), None)]

    def formatted(self, value: Any, spec: str | None) -> Piece:
        """As `format` shows a value, or without a `spec` as `str` does."""
        if not self.holds_dynamic(value):
            require_constant(value)
            return str(value) if spec is None else format(value, spec)
        found = _FORMAT.fullmatch(spec or "")
        if found is None or (found["align"] and found["options"].lstrip("+ ").startswith("0")):
            raise CodeError(_NOT_PRINTABLE)
        return _field(value, f"%{'-' * (found['align'] == '<')}{found['options']}{found['kind'] or 'd'}")

    def interpolated(self, template: str, values: Any) -> Iterator[Piece]:
        """`template % values`."""
        pending = list(values) if type(values) is tuple else [values]
        template % tuple(0 if self.holds_dynamic(value) else value for value in pending)  # raises as Python would
        for position, part in enumerate(_PERCENT_FIELD.split(template)):
            if position % 2 == 0 or part == "%%":
                yield part.replace("%%", "%")
            elif self.holds_dynamic(value := pending.pop(0)):
                yield _field(value, "%d" if part == "%s" else part)
            else:
                require_constant(value)
                yield part % (value,)

    def filled(self, template: str, values: list[Any]) -> Iterator[Piece]:
        """`template.format(*values)`."""
        positions = count()
        for text, name, spec, conversion in string.Formatter().parse(template):
            yield text
            if name is not None:
                if conversion or not (name.isdigit() or not name):
                    raise CodeError("a field of str.format can only be {} or {0}, with a format. Use an f-string.")
                yield self.formatted(values[int(name) if name else next(positions)], spec)

    def message(self, node: ast.expr) -> list[str | Poly]:
        """That of an error. Integers are filled in when it is raised; for other values, their code is shown."""
        if isinstance(node, ast.JoinedStr):
            return [part for piece in node.values for part in self.message(piece)]
        with suppress(CodeError), self.b.nested() as steps:
            value = as_index_value(self.evaluate(node.value if isinstance(node, ast.FormattedValue) else node))
            if not self.holds_dynamic(value):
                return [self.text([self.text_part(node)])]
            sizes = [as_index(as_scalar(leaf).expr) if is_number(leaf) else None for leaf in leaves_of(value)]
            if not steps and len(known := [size for size in sizes if size is not None]) == len(sizes):
                return [*known] if is_number(value) else shown(known)
        return [ast.unparse(node)]

    def fail(self, node: ast.expr) -> None:
        kind = self.evaluate(node.func if isinstance(node, ast.Call) else node)
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            raise CodeError("raise takes the class of an exception, or a call of one")
        try:
            kind("a message")
        except TypeError:
            raise CodeError(f"compiled code cannot raise {kind.__name__}, which takes more than a message") from None
        args = node.args if isinstance(node, ast.Call) else []
        self.b.require(FALSE, kind, *[part for arg in args for part in (", ", *self.message(arg))][1:])
        self.scope.reachable = False
