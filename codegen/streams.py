"""Finds the state of a random generator in memory, so that C can draw from it in place. See c/streams.h.

NumPy documents the way to a bit generator. The spare normal of a `RandomState` and the twister of a `random.Random`
have no such way, so they are looked for in a generator whose state is known. If they are not found, Python draws.
"""

import ctypes
import random
import struct
import sys
from functools import cache
from typing import Any

import numpy as np

from codegen.sources import enum_values

FAMILIES: dict[type, str] = {np.random.Generator: "generator", np.random.RandomState: "legacy", random.Random: "python"}
"""Not their subclasses, which may draw in their own way."""
_STREAM = struct.Struct("3P")


def describe(generator: Any) -> tuple[Any, bytes] | None:
    """A generator's lock, which is None for the GIL, and its `df_stream`. The C runtime calls this."""
    kind, address = type(generator), id(generator)
    if kind is random.Random:
        twister = _twister_offset()
        return (None, _STREAM.pack(address + twister, address, 0)) if twister else None
    if kind is np.random.Generator:
        bits, spare = generator.bit_generator, 0
    elif kind is np.random.RandomState and (offset := _spare_offset()):
        bits, spare = generator._bit_generator, address + offset
    else:
        return None
    return bits.lock, _STREAM.pack(id(bits) + _bitgen_offset(), spare, ctypes.addressof(_distributions()))


def _memory_of(value: object) -> bytes:
    return ctypes.string_at(id(value), type(value).__basicsize__)


@cache
def _bitgen_offset() -> int:
    """It is a field of the base class, so the same for all bit generators."""
    bits = np.random.PCG64(0)
    return int(bits.ctypes.bit_generator.value) - id(bits)


@cache
def _spare_offset() -> int:
    known = np.random.RandomState(0)
    known.standard_normal()
    state: Any = known.get_state(legacy=False)
    return max(0, _memory_of(known).find(struct.pack("id", 1, state["gauss"])))


@cache
def _twister_offset() -> int:
    *words, position = (known := random.Random(0)).getstate()[1]
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return max(0, _memory_of(known).find(struct.pack(f"i{len(words)}I", position, *words))) if has_gil else 0


@cache
def _distributions() -> ctypes.Array[ctypes.c_void_p]:
    """Their addresses."""
    library = ctypes.CDLL(sys.modules[np.random.Generator.__module__].__file__)
    names = [name for name in enum_values("numpy_draws.c") if name.startswith("random_")]
    if missing := [name for name in names if not hasattr(library, name)]:
        raise ImportError(f"this NumPy does not export {missing[0]}")
    addresses = {name: ctypes.cast(getattr(library, name), ctypes.c_void_p).value for name in names}
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0":  # only until then is RandomState known to share this one
        addresses["random_binomial_btpe"] = None
    return (ctypes.c_void_p * len(names))(*addresses.values())
