"""Allocates the memory of a tree's branch. That of sparse nodes is only address space, until it is written."""

import math
import mmap
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from codegen import pools
from codegen.expr import INT64, DType
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.pages import block_shape
from dataflow.lang.fields.growing_pools import NO_RESERVE, GrowingPool, Part, address_limit
from dataflow.lang.fields.layout import Layout
from dataflow.lang.launch.session import Session
from dataflow.runtime.layouts import address_of

_SLOT = np.dtype("int32")
_MOST_ADDRESSES = 1 << 39
"""Bytes of address space for the blocks of one pointer node."""
_PAGE, _LINE, _HUGE_PAGE = 4096, 64, 2 << 20


def allocate(top: Layout, session: Session) -> list[str]:
    """Give memory to every container of a branch, or to none. Returns their names."""
    arrays: dict[str, np.ndarray] = {}
    try:
        for node in top.walk():
            number = len(session.arrays) + len(arrays)
            if node.kind == "pointer":
                arrays |= _pool(node, number)
            if not node.levels:
                make = _reserved if node.sparse_path else _zeros
                for one in _containers(node):
                    arrays[one.name] = make(math.prod(one.fixed_shape), one.dtype, number).reshape(one.fixed_shape)
    except (MemoryError, OSError, OverflowError, ValueError):
        raise MemoryError(
            f"there is no memory for a {node.kind} node of shape {node.grid}. "
            "Make it smaller, or cut it into blocks with another pointer node."
        ) from None
    session.arrays.update(arrays)
    return list(arrays)


def _containers(node: Layout) -> tuple[ir.Container, ...]:
    """A node's containers, unless it is a pointer, whose table and list have layouts of their own."""
    return (node.values,) if node.kind == "place" else (node.mask, node.listed) if node.is_sparse else ()


def _stagger(number: int) -> int:
    """Where in a page an array starts, so that equal indices of different fields fall into different cache sets."""
    return number * 9 * _LINE % _PAGE


def _zeros(count: int, dtype: DType, number: int) -> np.ndarray:
    raw = np.zeros(count * dtype.itemsize + _PAGE, np.uint8)
    start = (_stagger(number) - address_of(raw)) % _PAGE
    return raw[start : start + count * dtype.itemsize].view(dtype)


def _reserved(count: int, dtype: DType, number: int, fills_up: bool = False) -> np.ndarray:
    """Zeros that take memory page by page. What fills up from the front gets huge pages, once it is large."""
    size = count * dtype.itemsize + _PAGE
    if size < _HUGE_PAGE:
        return _zeros(count, dtype, number)
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
    with suppress(AttributeError, OSError, ValueError):  # only Linux takes this advice
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        if fills_up:
            memory.madvise(mmap.MADV_HUGEPAGE, _HUGE_PAGE)
    return np.frombuffer(memory, dtype, count, _stagger(number))


def _block_parts(pointer: Layout) -> Iterator[Part]:
    """What one block holds."""
    levels = pointer.levels
    for node in pointer.walk():
        if node.kind == "pointer" and node.levels[:-1] == levels:
            yield Part(node.mask.name, _SLOT, math.prod(block_shape(node.grid, levels)), False)
        elif node.kind != "pointer" and node.levels == levels:
            is_full = all(above.kind != "dynamic" for above in node.path)
            for one in _containers(node):
                yield Part(one.name, one.dtype, math.prod(block_shape(one.fixed_shape, levels)), is_full)


def _pool(pointer: Layout, number: int) -> dict[str, np.ndarray]:
    """Addresses for all blocks, or a pool that grows if the system has too few to give away."""
    level, limit = pointer.levels[-1], address_limit()
    parts = [
        *_block_parts(pointer),
        Part(level.listed, INT64, 2 * pools.ITEM, False),
        Part(level.pool, INT64, pools.RECORD, False),
    ]
    block_bytes, most_bytes = sum(part.size for part in parts), min(_MOST_ADDRESSES, limit or _MOST_ADDRESSES)
    capacity = max(1, min(math.prod(pointer.grid), np.iinfo(_SLOT).max, most_bytes // block_bytes))
    table = {level.mask: _reserved(math.prod(pointer.grid), _SLOT, number)} if len(pointer.levels) == 1 else {}
    if limit is None or capacity * block_bytes < _HUGE_PAGE:
        with suppress(OSError):
            arrays = {
                part.name: _reserved(pools.slots_for(capacity) * part.length, part.dtype, number + at, part.is_full)
                for at, part in enumerate(parts)
            }
            arrays[level.pool][pools.CAPACITY] = capacity
            return table | arrays
    return table | GrowingPool(parts, [_stagger(number + at) for at in range(len(parts))], capacity).arrays()
