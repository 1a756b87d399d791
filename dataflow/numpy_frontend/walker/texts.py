"""Text that holds run-time values: what `print` shows, and the messages of errors."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.expr import FALSE, FLOAT64, op
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.ir.traversal import walk
from dataflow.compiler.python.printing import printf
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.numpy_frontend.boundary.guards import is_constant, require_constant
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.builder import shown
from dataflow.numpy_frontend.core.mixed import as_dtype, as_index_value, is_scalar
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number, named
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.core.values import Held, Mixed, holds_dynamic
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.walker.python_calls import formatted

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


Piece = str | tuple[Typed, str]
"""Text, or a number with its field for `printf`."""

_PERCENT_FIELD = re.compile(r"(%[-+ #0]*\d*(?:\.\d+)?.)", re.DOTALL)
_FORMAT = re.compile(r"(?P<align>[<>]?)(?P<options>[+ ]?\d*(?:\.\d+)?)(?P<kind>[deEfFgG]?)")
_ON_INTEGERS = re.compile(r"%[-+ 0]*\d{0,3}[di]")
_ON_FLOATS = re.compile(r"%[-+ ]*([1-9]\d{0,2})?(\.\d{1,3})?[eEfFgG]")
_NOT_PRINTABLE = (
    "print can show text, integers, and floats that have a format such as {x:.3e} or %8.2f. "
    "Give this value such a format: a graph and a GPU cannot have Python show it."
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


def f_string(walker: Walker, node: ast.JoinedStr) -> Any:
    """Python makes it when the code runs, unless it holds only constants."""
    parts: list[Any] = []
    for at, piece in enumerate(node.values):
        if not isinstance(piece, ast.FormattedValue):
            parts.append(walker.evaluate(piece))
            continue
        value, conversion = walker.evaluate(piece.value), "" if piece.conversion < 0 else f"!{chr(piece.conversion)}"
        field = value, conversion, walker.evaluate(piece.format_spec) if piece.format_spec else ""
        later = (one for rest in node.values[at + 1 :] for one in ast.walk(rest))
        if not holds_dynamic(field) and (is_constant(value) or not walker.b.python.is_allowed):
            parts.append(f"{{{conversion}:{{}}}}".format(value, field[2]))
        elif not is_scalar(value) and any(isinstance(one, ast.Call) for one in later):  # which may change the value
            parts.append((formatted(walker.b, [field]), "", ""))
        else:
            parts.append(field)
    return "".join(parts) if all(isinstance(part, str) for part in parts) else formatted(walker.b, parts)


def emit_print(walker: Walker, node: ast.Call) -> None:
    """By C, in a graph or on a GPU."""
    args = [_pieces(walker, arg) for arg in node.args]
    options = {keyword.arg: walker.evaluate(keyword.value) for keyword in node.keywords}
    between, end = options.pop("sep", " "), options.pop("end", "\n")
    if options.keys() - {"flush"} or not isinstance(between, str) or not isinstance(end, str):
        raise CodeError("print can take flush, and sep and end as text, but no other options")
    pieces = [*[piece for arg in args for piece in (between, *arg)][1:], end]
    text = "".join(piece.replace("%", "%%") if isinstance(piece, str) else piece[1] for piece in pieces)
    if "\0" in text:
        raise CodeError("print cannot show a null character")
    walker.b.emit(
        printf(text, [_without_nan_sign(walker.b, piece[0]) for piece in pieces if not isinstance(piece, str)])
    )


def _without_nan_sign(b: JoiningBuilder, value: Typed) -> Typed:
    if value.dtype.kind != "f":
        return value
    wide = named(b, Typed(converted(value, FLOAT64))).expr
    return Typed(op("where", op("not_equal", wide, wide), op("absolute", wide), wide))


def _pieces(walker: Walker, node: ast.expr) -> list[Piece]:
    match node:
        case ast.JoinedStr(parts):
            return [piece for part in parts for piece in _pieces(walker, part)]
        case ast.FormattedValue(_, -1):
            return [_formatted(*walker.text_part(node))]
        case ast.FormattedValue():
            return [walker.text([walker.text_part(node)])]
        case ast.BinOp(ast.Constant(str(template)), ast.Mod(), values):
            return list(_interpolated(template, walker.evaluate(values)))
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), args, []):
            return list(_filled(template, walker.spread(args)))
    value = walker.evaluate(node)
    is_float = walker.b.dialect.floats_printed_by_c and isinstance(value, Typed) and value.dtype.kind == "f"
    return [_formatted(value, ".17g" if is_float else None)]


def _formatted(value: Any, spec: str | None) -> Piece:
    """As `format` shows a value, or without a `spec` as `str` does."""
    if not holds_dynamic(value):
        require_constant(value)
        return str(value) if spec is None else format(value, spec)
    found = _FORMAT.fullmatch(spec or "")
    if found is None or (found["align"] and found["options"].lstrip("+ ").startswith("0")):
        raise CodeError(_NOT_PRINTABLE)
    return _field(value, f"%{'-' * (found['align'] == '<')}{found['options']}{found['kind'] or 'd'}")


def _interpolated(template: str, values: Any) -> Iterator[Piece]:
    """`template % values`."""
    pending = list(values) if type(values) is tuple else [values]
    template % tuple(0 if holds_dynamic(value) else value for value in pending)  # raises as Python would
    for position, part in enumerate(_PERCENT_FIELD.split(template)):
        if position % 2 == 0 or part == "%%":
            yield part.replace("%%", "%")
        elif holds_dynamic(value := pending.pop(0)):
            yield _field(value, "%d" if part == "%s" else part)
        else:
            require_constant(value)
            yield part % (value,)


def _filled(template: str, values: list[Any]) -> Iterator[Piece]:
    """`template.format(*values)`."""
    positions = count()
    for text, name, spec, conversion in string.Formatter().parse(template):
        yield text
        if name is not None:
            if conversion or not (name.isdigit() or not name):
                raise CodeError("a field of str.format can only be {} or {0}, with a format. Use an f-string.")
            yield _formatted(values[int(name) if name else next(positions)], spec)


def message(walker: Walker, node: ast.expr) -> list[str | Poly]:
    """That of an error. Integers are filled in when it is raised; for other values, their code is shown."""
    if isinstance(node, ast.JoinedStr):
        return [part for piece in node.values for part in message(walker, piece)]
    with suppress(CodeError), walker.b.nested() as steps:
        value = as_index_value(walker.evaluate(node.value if isinstance(node, ast.FormattedValue) else node))
        if not holds_dynamic(value):
            return [walker.text([walker.text_part(node)])]
        sizes = [as_index(as_scalar(leaf).expr) if is_number(leaf) else None for leaf in leaves_of(value)]
        if not steps and len(known := [size for size in sizes if size is not None]) == len(sizes):
            return [*known] if is_number(value) else shown(known)
    return [ast.unparse(node)]


def _is_read(b: JoiningBuilder, kind: type[Exception]) -> bool:
    """Whether a handler looks at such an error. Python then makes it, so that it has the very arguments."""
    return b.python.is_allowed and any(issubclass(kind, catcher.read) for catcher in b.catchers)


def _has_effects(walker: Walker, args: list[ast.expr]) -> bool:
    """Whether working out a message draws numbers, prints or changes anything, so that it cannot be skipped."""
    if not any(isinstance(node, ast.Call) for arg in args for node in ast.walk(arg)):
        return False
    b, python = walker.b, walker.b.python
    start, slots = next(b.clock), len(python.initial)
    with suppress(CodeError), b.nested() as steps, b.joining(b.scope, (), forks=True) as join:
        walker.spread(args)
    sites = (site for slot, site in python.sites.items() if slot >= slots and site.name)
    stores = (one.target.container for one in walk(tuple(steps)) if isinstance(one, ir.Store))
    return (
        b.last_draw > start
        or bool(join.assigned)
        or any(site.returns is None or site.writes_outside for site in sites)
        or any(b.born.get(name, 0) < start for name in stores)
    )


def emit_assert(walker: Walker, node: ast.Assert) -> None:
    b, condition, notes = walker.b, walker.condition(node.test), [node.msg] if node.msg else []
    if _is_read(b, AssertionError) or _has_effects(walker, notes):
        walker.scope.branch(
            condition, walker.changing(node), lambda: None, partial(_fail, walker, AssertionError, notes)
        )
    else:
        b.require(condition, AssertionError, *(message(walker, node.msg) if node.msg else [ast.unparse(node.test)]))


def emit_raise(walker: Walker, node: ast.expr) -> None:
    kind = walker.evaluate(node.func if isinstance(node, ast.Call) else node)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        raise CodeError("raise takes the class of an exception, or a call of one")
    try:
        kind("a message")
    except TypeError:
        raise CodeError(f"compiled code cannot raise {kind.__name__}, which takes more than a message") from None
    _fail(walker, kind, node.args if isinstance(node, ast.Call) else [])


def _fail(walker: Walker, kind: type[Exception], args: list[ast.expr]) -> None:
    variables = (walker.scope.find(arg.id) for arg in args if isinstance(arg, ast.Name))
    is_needed = _is_read(walker.b, kind) or any(found and isinstance(found.value, Held) for found in variables)
    if is_needed or _has_effects(walker, args):
        call_python(walker.b, _raise, [kind, *walker.spread(args)], name="the error", only_reads=True)
        args = []
    walker.b.require(FALSE, kind, *[part for arg in args for part in (", ", *message(walker, arg))][1:])
    walker.scope.reachable = False


def _raise(kind: type[Exception], *args: Any) -> None:
    raise kind(*args)
