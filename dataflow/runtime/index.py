"""The cache's index: from a hash of the IR, the target and the machine model to code that was generated before.

A warm start finds its code here, and so never imports the optimiser.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

import codegen
from codegen.cache import remembered
from dataflow.compiler.algebra import Poly
from dataflow.compiler.generated import Generated
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import deep_recursion, walk
from dataflow.compiler.options import debug_mode

_OF_THE_GRAPH = ("element", "route", "routes")
"""Fields that point back at a user's graph. No code or message depends on them."""
_PLAIN = (str, bytes, int, float, complex, type(None), Enum, np.generic)


def looked_up(program: ir.Program, options: tuple[Any, ...], generate: Callable[[], Generated]) -> Generated:
    """What `generate` gives, which must depend only on the program, the options and the library's own code."""
    raised = [s.fault.exception for s in walk(program.body) if isinstance(s, ir.Check | ir.Call) and s.fault]
    if (library := _library()) is None or debug_mode() == "dump":
        return Generated.from_json(generate().to_json(raised), raised)
    alike = [raised.index(kind) for kind in raised]  # two classes can have one name
    key = "\n".join([library, np.__version__, spelled((debug_mode(), options, program, alike))])
    return Generated.from_json(remembered(key, lambda: generate().to_json(raised)), raised)


def spelled(value: Any) -> str:
    """A text that is the same in every process, and differs for programs that differ in anything, messages included."""
    parts: list[str] = []
    with deep_recursion():
        _spell(value, parts)
    return " ".join(parts)


def _spell(value: Any, parts: list[str]) -> None:
    if isinstance(value, float | complex | np.inexact) and value != value:  # `repr` leaves out the sign of a NaN
        parts.append(f"{type(value).__name__}:{np.asarray(value).tobytes().hex()}")
    elif isinstance(value, _PLAIN):
        parts.append(repr(value))
    elif isinstance(value, Poly):
        parts.append(f"<{value}>")
    elif isinstance(value, np.dtype):
        parts.append(value.str)
    elif isinstance(value, type):
        parts.append(f"{value.__module__}.{value.__qualname__}")
    elif isinstance(value, frozenset):
        parts += "{", *sorted(map(spelled, value)), "}"
    else:
        kind: Any = type(value)
        parts.append(f"{kind.__name__}(")
        for item in value if isinstance(value, tuple | list) else [getattr(value, n) for n in _fields(kind)]:
            _spell(item, parts)
        parts.append(")")


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    if not is_dataclass(kind):
        raise TypeError(f"the IR holds a {kind.__name__}, which has no stable spelling. Use a tuple or a dataclass.")
    of_the_graph = _OF_THE_GRAPH if kind in (ir.Origin, ir.Touch, ir.View) else ()
    return tuple(field.name for field in fields(kind) if field.name not in of_the_graph)


@cache
def _library() -> str | None:
    """Changes whenever the library's code does. None if that happened under this process, which then runs a mixture."""
    roots = [os.path.dirname(os.path.dirname(__file__)), os.path.dirname(codegen.__file__)]
    try:
        files = sorted(file for root in roots for file in _sources(root))
    except OSError:
        return None
    is_mixed = any(codegen.IMPORTED_AT < changed < time.time_ns() for _, _, changed in files)
    return None if is_mixed or not files else repr(files)


def _sources(folder: str) -> Iterator[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith((".py", ".c", ".h", ".cu", ".cuh")):
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _sources(entry.path)
