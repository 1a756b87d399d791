"""Pools for a process whose address space is limited, as by `ulimit -v`.

Blocks must not move while a kernel runs, so a pool normally reserves addresses for all of them at once. Under a limit,
reserved addresses count as used. Each array is then put far from all other memory, and is mapped as it fills.
"""

import ctypes
import mmap
import resource
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from codegen import pools
from codegen.expr import DType
from dataflow.runtime.layouts import array_at

NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_FIRST_BYTES = 1 << 20
_GAP = 2 << 20
_FAILED = ctypes.c_void_p(-1).value


class Part(NamedTuple):
    """One of a pool's arrays."""

    name: str
    dtype: DType
    length: int
    """How many of its elements a block has."""
    is_full: bool
    """Whether an active block uses all of those, which a dynamic node's lists need not."""

    @property
    def size(self) -> int:
        return self.length * self.dtype.itemsize


def address_limit() -> int | None:
    """The most bytes that the process may map, where bytes that it never touches count too."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with suppress(OSError):
        if Path("/proc/sys/vm/overcommit_memory").read_text().strip() == "2":
            limits.append(sys.maxsize)
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


@cache
def _libc() -> Any:
    libc, address, size, number = ctypes.CDLL(None), ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.restype, libc.mmap.argtypes = address, (address, size, number, number, number, ctypes.c_long)
    libc.munmap.argtypes = (address, size)
    return libc


def _map(wish: int, size: int) -> int | None:
    """Zeros, at the address wished for if that is free. Nothing that is mapped already can be replaced."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE
    address: int = _libc().mmap(wish, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
    return None if address == _FAILED else address


def _address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class _Stretch:
    """A range of addresses far from all other memory. Only its front is mapped."""

    start: int
    end: int

    def __init__(self, room: int) -> None:
        # The system hands out addresses from near its libraries downwards, so it is far from ever getting here.
        lowest = _rounded(_address_of(_libc().mmap) // 4, _GAP)
        wish = max((other.end for other in list(_stretches)), default=lowest)
        if (start := _map(wish, mmap.PAGESIZE)) is None:
            raise MemoryError
        self.start, self.end, self._mapped = start, wish + _rounded(room, _GAP) + _GAP, [mmap.PAGESIZE]
        weakref.finalize(self, lambda mapped: _libc().munmap(start, mapped[0]), self._mapped).atexit = False
        _stretches.add(self)

    def extend_to(self, size: int) -> bool:
        if (more := _rounded(size, mmap.PAGESIZE) - self._mapped[0]) <= 0:
            return True
        wish = self.start + self._mapped[0]
        if (address := _map(wish, more)) == wish:
            self._mapped[0] += more
        elif address is not None:
            _libc().munmap(address, more)
        return address == wish


class GrowingPool:
    """Its arrays have their full length, but only the slots up to the pool's capacity may be touched."""

    def __init__(self, parts: Sequence[Part], offsets: Sequence[int], most: int) -> None:
        """The pool's own array is the last part. Each array starts at its offset into a page."""
        self._parts, self._offsets, self._most = parts, offsets, most
        self._stretches = [_Stretch(size) for size in self._sizes(most)]
        self._address = self._stretches[-1].start + offsets[-1]
        self._header = (ctypes.c_int64 * pools.HEADER).from_address(self._address)
        if not self._extend_to(min(most, max(1, _FIRST_BYTES // sum(part.size for part in parts)))):
            raise MemoryError
        self._header[pools.GROW] = _address_of(_grow)
        _pools[self._address] = self

    def arrays(self) -> dict[str, np.ndarray]:
        slots = pools.slots_for(self._most)
        return {
            part.name: array_at(stretch.start + offset, (slots * part.length,), part.dtype, self).view(_Unprintable)
            for part, stretch, offset in zip(self._parts, self._stretches, self._offsets, strict=True)
        }

    def grow(self) -> None:
        """By a quarter, or by less if there is no room for that."""
        capacity = self._header[pools.CAPACITY]
        more = min(capacity // 4 + 1, self._most - capacity)
        while more and not self._extend_to(capacity + more):
            more //= 2

    def _sizes(self, capacity: int) -> list[int]:
        slots = pools.slots_for(capacity)
        return [offset + slots * part.size for part, offset in zip(self._parts, self._offsets, strict=True)]

    def _extend_to(self, capacity: int) -> bool:
        if is_mapped := all(map(_Stretch.extend_to, self._stretches, self._sizes(capacity))):
            self._header[pools.CAPACITY] = capacity
        return is_mapped


class _Unprintable(np.ndarray):
    """An array whose end is not mapped, so that printing it, as a debugger does, would crash."""

    def __repr__(self) -> str:
        return f"<{self.size} {self.dtype} of a pool>"

    __str__ = __repr__


_stretches: weakref.WeakSet[_Stretch] = weakref.WeakSet()
_pools: weakref.WeakValueDictionary[int, GrowingPool] = weakref.WeakValueDictionary()
_grow = pools.Grower(lambda address: _pools[address].grow())
