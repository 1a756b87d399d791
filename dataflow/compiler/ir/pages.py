"""The physical form of a container of which only some blocks have memory.

A level cuts the container into a grid of equal blocks. Its table gives each block a slot, and the container's memory
is one row-major block for each slot. Slot 0 stands for every block without memory: it holds zeros, so a read needs no
branch. The table of an inner level is itself paged, by the levels above it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any


@dataclass(frozen=True, slots=True)
class Level:
    """One grid of blocks, and the arguments that keep track of it."""

    grid: tuple[int, ...]
    """How many blocks there are along each of the leading axes."""
    mask: str
    """Logically, whether each block is active. Its memory is the table."""
    listed: str
    """Logically, an earlier copy of the mask. Its memory is the sorted list of the blocks that were active."""
    pool: str
    """The allocator of slots. A store to it collects those of inactive blocks."""


@dataclass(frozen=True, slots=True)
class Pages:
    """How to find an element's block. A program needs the arguments of each level, even if no statement names them."""

    levels: tuple[Level, ...]
    """The outermost first. For an allocator, all that it collects."""

    @property
    def masks(self) -> tuple[str, ...]:
        return tuple(level.mask for level in self.levels)


def block_shape(shape: Sequence[int], levels: Sequence[Level]) -> tuple[int, ...]:
    """Of the innermost level's blocks; without levels, all is one block."""
    grid = levels[-1].grid if levels else ()
    return tuple(size // blocks for size, blocks in zip_longest(shape, grid, fillvalue=1))


def flat(index: Sequence[Any], shape: Sequence[int]) -> Any:
    """The row-major position, for integers or symbolic ones."""
    return sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(index))


def split(index: Sequence[Any], shape: Sequence[int], levels: Sequence[Level]) -> tuple[tuple[Any, ...], Any, int]:
    """An element's block in the innermost level's grid, its position within that block, and the block's size."""
    sizes, rank = block_shape(shape, levels), len(levels[-1].grid) if levels else 0
    block = tuple(at // size for at, size in zip(index[:rank], sizes, strict=False))
    within = [at % size for at, size in zip(index[:rank], sizes, strict=False)]
    return block, flat([*within, *index[rank:]], sizes), math.prod(sizes)
