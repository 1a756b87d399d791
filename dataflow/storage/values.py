"""Expressions, subsets and numbers as text, and back."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

from dataflow import data, dtypes, nodes
from dataflow.compiler.algebra import Poly, Span
from dataflow.compiler.algebra.parse import ExpressionError, excerpt, parse_index, parse_spans
from dataflow.dtypes import NAMES, ScheduleType
from dataflow.sdfg import blocks, regions
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.transition import python_text
from dataflow.storage.fields import Fields, FileFormatError
from dataflow.subsets import Range
from dataflow.symbolic import to_sympy

BLOCK_KINDS: dict[str, Any] = {
    "state": SDFGState, "region": regions.ControlFlowRegion, "named_region": regions.NamedRegion,
    "call_region": regions.FunctionCallRegion, "loop": regions.LoopRegion, "conditional": regions.ConditionalBlock,
    "break": blocks.BreakBlock, "continue": blocks.ContinueBlock, "return": blocks.ReturnBlock,
}  # fmt: skip
"""A class stands before its subclasses."""
CONTAINER_KINDS = {
    "array": data.Array,
    "view": data.View,
    "reference": data.Reference,
    "scalar": data.Scalar,
    "stream": data.Stream,
}
"""A class stands before its subclasses."""
TYPES = {name: dtypes.typeclass(name) for name in NAMES.split()}
DECLARABLE_TYPES = TYPES | {repr(t): t for t in (dtypes.float16, dtypes.string, *map(dtypes.pointer, TYPES.values()))}
ELEMENT_TYPES = {name: np.dtype(name) for name in NAMES.split()}
# A Python number takes the type of what it is combined with, so it is not the same as a float64 or an int64.
_PYTHON_KINDS = {"python_bool": "b", "python_int": "i", "python_float": "f", "python_complex": "c"}
_KINDS = {name: dtype.kind for name, dtype in ELEMENT_TYPES.items()} | _PYTHON_KINDS
_PLAIN_NUMBERS: dict[type, type] = {bool: bool, numbers.Integral: int, numbers.Real: float, numbers.Complex: complex}
_NAN_BITS = re.compile(r"nan\((0x[0-9a-f]+)\)")
C_PARTS = ("code_global", "code_init", "code_exit")
MAX_TERMS = 400
MAX_NESTING = 200
MAX_DIMENSIONS = 64


@lru_cache(maxsize=1 << 14)
def index_text(value: Poly) -> str:
    text = str(value)
    try:
        misread = value.symbols - parse_index(text).symbols
    except ValueError as error:
        raise FileFormatError(f"an expression could not be read back: {error}") from None
    # Python's parser folds some letters into others, such as the micro sign into mu.
    if renamed := sorted(name for name in misread if parse_index(name).symbols != {name}):
        raise FileFormatError(f"the symbol {renamed[0]!r} would be read back under another name. Rename it.")
    return text


def _span_text(span: Span) -> str:
    """Unlike `str`, it keeps the step of a range that has one element."""
    parts = [span.first, span.stop, span.step, span.tile]
    if span.tile == 1:
        parts = parts[:3] if span.step != 1 else parts[:2] if span.first != span.last else parts[:1]
    return ":".join(map(index_text, parts))


def subset_text(subset: Range | None) -> str | None:
    return None if subset is None else ", ".join(map(_span_text, subset.spans))


def _within_limit(value: Poly) -> Poly:
    """A short text can multiply out to a sum that sympy takes minutes over."""
    if any(len(part.terms) > MAX_TERMS for part in (value, *(arg for atom in value.atoms() for arg in atom.args))):
        raise ExpressionError(f"multiplied out, it has more than the limit of {MAX_TERMS} terms")
    return value


@lru_cache(maxsize=1 << 14)
def parse_expression(text: str) -> Poly:
    return _within_limit(parse_index(text))


@lru_cache(maxsize=1 << 14)
def _spans(text: str) -> tuple[Span, ...]:
    return tuple(span.map(_within_limit) for span in parse_spans(text)) if text else ()


def parse_subset(text: str) -> Range:
    return Range(_spans(text))


def parse_indices(texts: Iterable[str]) -> list[Poly]:
    return [parse_expression(text) for text in texts]


def mapped_symbol(text: str) -> Any:
    """As sympy, which is what the builder keeps, wherever that spells the same text. So it cannot change the C."""
    with suppress(ValueError, TypeError, ArithmeticError):
        value = to_sympy(parse_expression(text))
        if python_text(value) == text:
            return value
    return text


def has_c_parts(node: nodes.Node) -> bool:
    """Whether it is a tasklet with C beside its code."""
    return isinstance(node, nodes.Tasklet) and any(str(getattr(node, key)) for key in C_PARTS) | bool(node.state_fields)


def option_text(value: Enum | None, default: str = "Default") -> str | None:
    name = getattr(value, "name", value)
    return None if name in (None, default) else str(name)


def read_schedule(fields: Fields) -> ScheduleType:
    return fields.choice("schedule", ScheduleType.__members__, ScheduleType.Default)


def _as_reals(array: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Views of a flat array of floats or complex numbers, as floats and as their bits; and the mask of a mantissa."""
    reals = array.view(array.real.dtype)
    return reals, reals.view(f"u{reals.itemsize}"), (1 << np.finfo(reals.dtype).nmant) - 1


def _array_text(array: np.ndarray) -> str:
    if array.dtype.kind not in "fc":
        return " ".join(str(value).lower() for value in array.ravel().tolist())
    reals, bits, mask = _as_reals(array.astype(array.dtype.newbyteorder("=")).ravel())
    words = list(map(repr, reals.tolist()))
    for at in np.flatnonzero(np.isnan(reals)):
        mantissa, usual = int(bits[at]) & mask, (mask + 1) // 2
        words[at] = ("-nan" if np.signbit(reals[at]) else "nan") + (f"({mantissa:#x})" if mantissa != usual else "")
    return " ".join(words)


def number_record(value: Any) -> dict[str, Any]:
    """A number or an array. Values are text, which no JSON tool rounds and which can hold NaN."""
    if isinstance(value, np.ndarray | np.generic):
        shape = {"shape": list(value.shape)} if isinstance(value, np.ndarray) else {}
        return {"type": value.dtype.name, **shape, "value": _array_text(np.asarray(value))}
    for kind, plain in _PLAIN_NUMBERS.items():
        if isinstance(value, kind):
            return {"type": f"python_{plain.__name__}", "value": _array_text(np.asarray(plain(value)))}
    raise FileFormatError(f"{value!r} is neither a number nor a NumPy array")


def read_number(fields: Fields) -> Any:
    kind, name = fields.choice("type", _KINDS), fields.get("type", str)
    shape = None if name in _PYTHON_KINDS else fields.items("shape", int, None)
    if shape and (len(shape) > 64 or min(shape) < 0):
        raise fields.error('"shape" must have at most 64 sizes, none of them negative')

    def parse(text: str) -> Any:
        elements = _elements(_NAN_BITS.sub("nan", text).split(), kind, math.prod(shape or ()))
        with np.errstate(over="raise"):
            array = np.array(elements, ELEMENT_TYPES.get(name))
        if _NAN_BITS.search(text):
            _restore_nans(array, text.split())
        if name in _PYTHON_KINDS:
            return array.item()
        return array[0] if shape is None else array.reshape(shape)

    return fields.parsed("value", parse)


def _restore_nans(array: np.ndarray, words: Sequence[str]) -> None:
    """Gives each NaN the mantissa that its word spells out."""
    _, bits, mask = _as_reals(array)
    for at, word in enumerate(words):
        if found := _NAN_BITS.search(word):
            if not 0 < (mantissa := int(found[1], 16)) <= mask:
                raise ExpressionError(f"{excerpt(word)} is not a NaN of the type {array.dtype}")
            bits[at] = int(bits[at]) & ~mask | mantissa


def _elements(words: Sequence[str], kind: str, count: int) -> list[Any]:
    if len(words) != (needed := count * (2 if kind == "c" else 1)):
        raise ValueError(f"it has {len(words)} numbers, but its type and shape need {needed}")
    values = [_word(word, kind) for word in words]
    return list(map(complex, values[::2], values[1::2])) if kind == "c" else values


def _word(word: str, kind: str) -> Any:
    try:
        return {"true": True, "false": False}[word] if kind == "b" else int(word) if kind in "iu" else float(word)
    except (KeyError, ValueError):
        expected = "true or false" if kind == "b" else "an integer" if kind in "iu" else "a number"
        raise ExpressionError(f"{excerpt(word)} is not {expected}") from None
