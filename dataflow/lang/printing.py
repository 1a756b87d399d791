"""`print` and the messages of `assert`, in Taichi's formats."""

import re
import string
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.printing import printf
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.lang.matrix import Matrix
from dataflow.lang.scalars import Scalar, expression, is_number, loaded

_SPEC = re.compile(r"([+ ]?#?0?\d*(?:\.\d+)?)([dxXoeEfFgG]?)")
_PERCENT = re.compile(r"%%|%([-+ #0]*\d*(?:\.\d+)?[a-zA-Z])")


class Text(NamedTuple):
    """Text with values in it that only the run knows. Each comes with its format."""

    parts: list[str | tuple[Any, str]]


def formatted(template: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Text:
    """`template.format(...)`."""
    parts: list[str | tuple[Any, str]] = []
    following = iter(args)
    for before, name, spec, _ in string.Formatter().parse(template):
        parts.append(before)
        if name is not None:
            value = next(following) if not name else args[int(name)] if name.isdigit() else kwargs[name]
            parts.append((loaded(value), spec or ""))
    return Text(parts)


def interpolated(template: str, values: Any) -> Text:
    """`template % values`."""
    escaped = template.replace("{", "{{").replace("}", "}}")
    fields = _PERCENT.sub(lambda found: f"{{:{found[1].rstrip('sri')}}}" if found[1] else "%", escaped)
    return formatted(fields, values if isinstance(values, tuple) else (values,), {})


def _pieces(value: Any, spec: str = "") -> Iterator[str | tuple[Typed, str]]:
    if isinstance(value, Text):
        for part in value.parts:
            yield from (part,) if isinstance(part, str) else _pieces(*part)
    elif isinstance(value, Matrix | list | tuple):
        yield "["
        for at, item in enumerate(value):
            yield ", " * bool(at)
            yield from _pieces(item, spec)
        yield "]"
    elif isinstance(value, Scalar) or (is_number(value) and not spec):
        yield Typed(expression(value)), spec
    else:
        yield format(value, spec)


def _field(value: Typed, spec: str) -> str:
    if (found := _SPEC.fullmatch(spec)) is None:
        raise CodeError(f"the format {spec!r} is not supported in a kernel. Use one such as 5d, x, .3f, e or g.")
    options, kind = found.groups()
    if value.dtype.kind != "f":
        return f"%{options}{kind or 'd'}"
    return f"%{options}{kind or 'g'}" if spec else "%f" if value.dtype.itemsize == 4 else "%.12f"


def emit_print(emitter: Emitter, *values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    pieces = [piece for at, value in enumerate(values) for piece in (sep * bool(at), *_pieces(value))]
    text = "".join(p.replace("%", "%%") if isinstance(p, str) else _field(*p) for p in (*pieces, end))
    emitter.emit(printf(text, [piece[0] for piece in pieces if not isinstance(piece, str)]))


def message(emitter: Emitter, value: Any) -> list[str | Poly]:
    """An error can carry integers, but not floats."""
    return [
        piece if isinstance(piece, str) else "(a float)" if piece[0].dtype.kind == "f" else emitter.index(piece[0], "")
        for piece in _pieces(value)
    ]
