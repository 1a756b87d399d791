"""Finds the state of a random generator in memory, so that C can draw from it in place. See c/streams.h.

NumPy documents the way to a bit generator. The spare normal of a `RandomState` and the words of a Mersenne Twister
have no such way, so they are looked for in a generator whose state is known. What is not found is not used.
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
_WORDS = 624
_STREAM = struct.Struct("6P")

Description = tuple[bytes, Any, Any, Any, Any]
"""A `df_stream`, the generator, its bit generator, and its lock's `acquire` and `release`: None for the GIL."""


def describe(generator: Any) -> Description | None:
    """None if only Python can draw from it. The C runtime calls this."""
    kind, address = type(generator), id(generator)
    if kind is random.Random and (offset := _twister_offset()):
        stream = _STREAM.pack(address, 0, address + offset + 4, address + offset, 0, 0)
        return stream, generator, None, None, None
    if kind not in (np.random.Generator, np.random.RandomState):
        return None
    bits, spare, words, position = generator._bit_generator, 0, 0, 0
    if kind is np.random.RandomState:
        if not (offset := _spare_offset()):
            return None
        spare = address + offset
        if type(bits) is np.random.MT19937 and (offset := _key_offset()):
            words, position = id(bits) + offset, id(bits) + offset + 4 * _WORDS
    bitgen, field = id(bits) + _bitgen_offset(), address + _field_offset(kind is np.random.Generator)
    stream = _STREAM.pack(bitgen, spare, words, position, ctypes.addressof(_distributions()), field)
    return stream, generator, bits, bits.lock.acquire, bits.lock.release


def _memory_of(value: object) -> bytes:
    return ctypes.string_at(id(value), type(value).__basicsize__)


@cache
def _bitgen_offset() -> int:
    """It is a field of the base class, so the same for all bit generators."""
    bits = np.random.PCG64(0)
    return int(bits.ctypes.bit_generator.value) - id(bits)


@cache
def _field_offset(is_generator: bool) -> int:
    """Of a generator's pointer to its bit generator."""
    kind: Any = np.random.Generator if is_generator else np.random.RandomState
    return _memory_of(kind(bits := np.random.PCG64(0))).index(struct.pack("P", id(bits)))


@cache
def _key_offset() -> int:
    state: Any = (known := np.random.MT19937(0)).state["state"]
    return max(0, _memory_of(known).find(struct.pack(f"{_WORDS}Ii", *state["key"], state["pos"])))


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
    return max(0, _memory_of(known).find(struct.pack(f"i{_WORDS}I", position, *words))) if has_gil else 0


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
