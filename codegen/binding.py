"""Loads generated C and calls it.

Python checks a call's arguments in full once, and records what it saw as a plan: formats, shapes, strides, ranges of
integers. The C runtime then accepts any call that matches a plan, in about a microsecond, and declines the rest.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from codegen import cache as disk_cache
from codegen.emit import ENTRY_POINT, source_file
from codegen.expr import DType
from codegen.toolchain import Toolchain, find_toolchain

DECLINED, INTERRUPTED, NO_MEMORY = -1, -2, -3
_BUFFER, _INTEGER, _REAL, _FIXED, _FIXED_OR_ABSENT, _ABSENT, _IGNORED = range(7)
_INT64 = np.iinfo(np.int64)

Record = Sequence[int]
"""What a plan expects of one argument."""

_runtimes: dict[Toolchain, Any] = {}
"""Never unloaded: they keep OpenMP's library alive under its idle threads."""


@cache
def _ffi() -> Any:
    import cffi

    ffi = cffi.FFI()
    ffi.cdef(
        f"void {ENTRY_POINT}(void *, void **); int64_t dataflow_threads(void);"
        "int dataflow_call(uint64_t, uint64_t, uint64_t, uint64_t);"
    )
    return ffi


def runtime(toolchain: Toolchain) -> Any:
    if toolchain not in _runtimes:
        _ffi()
        source = source_file("context.h") + source_file("runtime.c")
        _runtimes.setdefault(toolchain, disk_cache.load(source, toolchain, _ffi().dlopen))
    return _runtimes[toolchain]


def buffer_record(value: Any, dtype: DType, written: bool) -> Record:
    view = memoryview(value)
    text = int.from_bytes(view.format.encode().ljust(8, b"\0"), sys.byteorder)
    return _BUFFER, written, dtype.alignment, text, view.ndim, *(view.shape or ()), *(view.strides or ())


def number_record(dtype: DType) -> Record:
    """Any Python number that converts to a real `dtype` without a check failing."""
    if dtype.kind == "f":
        return _REAL, dtype.itemsize, _INT64.min, _INT64.max
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, min(np.iinfo(dtype).max, _INT64.max))
    return _INTEGER, dtype.itemsize, least, most


def index_record(dtype: DType) -> Record:
    """An integer in the range of `dtype`, passed on as 64 bits."""
    return _INTEGER, 8, *number_record(dtype)[2:]


def absent_record() -> Record:
    return (_ABSENT,)


def ignored_record() -> Record:
    return (_IGNORED,)


def fixed_record(value: int, may_be_absent: bool) -> Record:
    return _FIXED_OR_ABSENT if may_be_absent else _FIXED, 8, value, value


class Library:
    """A compiled program. `call(id((names, plans)), id(args), id(kwargs), id(report))` runs it."""

    def __init__(self, source: str) -> None:
        toolchain = find_toolchain()
        if toolchain in _runtimes:
            self._library = disk_cache.load(source, toolchain, _ffi().dlopen)
        else:
            with ThreadPoolExecutor(1) as pool:
                pending = pool.submit(runtime, toolchain)
                self._library = disk_cache.load(
                    source, toolchain, lambda path: (pending.result(), _ffi().dlopen(path))[1]
                )
        self.call = runtime(toolchain).dataflow_call
        self.prints = "__builtin_printf" in source
        self._entry = int(_ffi().cast("uintptr_t", getattr(self._library, ENTRY_POINT)))

    def plan(
        self, records: Sequence[Record], order: Sequence[int], most_positional: int, may_interleave: bool = False
    ) -> bytes:
        """`order` picks the program's parameters from the records. `may_interleave` waives the check for overlap."""
        words = [self._entry, self.prints, most_positional, len(order), *order, may_interleave]
        words += [word for record in records for word in record]
        return struct.pack(f"{len(words)}q", *words)
