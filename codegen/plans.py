"""Call plans: what the C runtime needs to recognise a call that Python has checked, and to make it again.

A plan holds a record for each argument. An argument fits its record only if it has the very same type, so no subclass
or look-alike slips past a check. Whatever else can differ between two calls, runtime.c looks at each time: a buffer's
format, shape, strides, alignment, writability and overlap with the others, and a number's range.
The layout of the records is declared in c/plan.h.
"""

import struct
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import DType
from codegen.ranges import range_of
from codegen.sources import enum_values, struct_fields

_INT64_MAX = 2**63 - 1
_INTEGER_TYPES = frozenset([bool, int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])])
_REAL_TYPES = _INTEGER_TYPES | {float, np.float16, np.float32, np.float64}
_COMPLEX_TYPES = frozenset([complex, np.complex128])


class Record(NamedTuple):
    """What a plan expects of one argument."""

    python_type: type | None
    words: tuple[int, ...]


class Axis(NamedTuple):
    """An axis whose length is `extra` plus the argument at position `size` (-1 for none), which is at most `most`."""

    size: int
    extra: int
    most: int


class Results(NamedTuple):
    """`make` takes the integer arguments at the positions `sizes`, and returns a new list with an item for each result:
    an array, or None for one that the program allocates. If it returns None instead, the call is declined."""

    make: Callable[..., list[Any] | None]
    sizes: tuple[int, ...]


class Plan(NamedTuple):
    """`words` is laid out as plan.h says, and `types` has the Python type of each argument."""

    words: bytes
    types: tuple[type | None, ...]
    make_results: Callable[..., list[Any] | None] | None


def _words(layout: str, **fields: int) -> tuple[int, ...]:
    """One of the structs in plan.h."""
    return tuple([fields[name] for name in struct_fields("plan.h")[layout]])


def _record(python_type: type | None, layout: str, kind: str, *axes: int, **fields: int) -> Record:
    return Record(python_type, _words(layout, kind=enum_values("plan.h")[kind], **fields) + axes)


def packed(
    sources: Sequence[int | np.ndarray], records: Sequence[Record], results: Results | None, **header: int
) -> Plan:
    """A source is a position, or an array whose address is stored, inverted to tell the two apart."""
    places = [one if isinstance(one, int) else ~one.__array_interface__["data"][0] for one in sources]
    make, sizes = results or (None, ())
    head = _words("plan_header", **header, parameter_count=len(places), size_count=len(sizes))
    words = [*head, *places, *sizes, *(word for record in records for word in record.words)]
    return Plan(struct.pack(f"{len(words)}q", *words), tuple(record.python_type for record in records), make)


def absent(value: int = 0) -> Record:
    """An argument that is left out. The program gets `value`, as 64 bits."""
    return _record(None, "absent_record", "ABSENT", value=value)


def ignored(example: Any) -> Record:
    return _record(type(example), "bare_record", "IGNORED")


def buffer(example: Any, dtype: DType, written: bool, axes: Sequence[Axis] | None = None) -> Record:
    """Memory that is laid out like the example's; or with `axes`, packed in row-major order at any such shape."""
    with memoryview(example) as view:
        text = int.from_bytes(view.format.encode().ljust(8, b"\0"), sys.byteorder)
        exact = zip(view.shape or (), view.strides or (), strict=True)
        fields = {"written": written, "alignment": dtype.alignment, "format": text, "rank": view.ndim}
    if axes is None:
        kind, rules = "BUFFER", [_words("exact_axis", length=length, stride=stride) for length, stride in exact]
    else:
        kind, rules = "PACKED", [_words("packed_axis", **axis._asdict()) for axis in axes]
    return _record(type(example), "buffer_record", kind, *chain(*rules), **fields)


def size(example: Any = None) -> Record | None:
    """An integer that some `Axis` refers to, which gives it its value. If it is passed, the two must agree."""
    return _record(type(example), "bare_record", "SIZE") if example is None or type(example) in _INTEGER_TYPES else None


def integer(example: Any, least: int, most: int, width: int = 8) -> Record | None:
    """An integer from `least` to `most`, passed on in `width` bytes. None if C cannot read the example as one."""
    if type(example) not in _INTEGER_TYPES or not -_INT64_MAX - 1 <= least <= _INT64_MAX:
        return None
    return _record(type(example), "integer_record", "INTEGER", width=width, least=least, most=min(most, _INT64_MAX))


def number(example: Any, dtype: DType) -> Record | None:
    """A number that `dtype` can hold. None if C cannot convert the example as Python would."""
    kind = type(example)
    if isinstance(example, np.generic) and example.dtype == dtype:
        return buffer(example, dtype, written=False)
    if dtype.kind in "biu":
        return integer(example, *range_of(dtype), dtype.itemsize)
    if kind in _REAL_TYPES or (dtype.kind == "c" and kind in _COMPLEX_TYPES):
        width = np.finfo(dtype).dtype.itemsize
        return _record(kind, "float_record", "REAL" if kind in _REAL_TYPES else "COMPLEX", width=width)
    return None
