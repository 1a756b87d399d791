"""The tile of a copy between layouts, and how it lies in shared memory. An order lists axes from the fastest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from codegen.cuda.nodes import BLOCK, WARP

Ints = tuple[int, ...]

_WIDEST = 16
"""Bytes in one load or store of a thread."""
_USUAL_BYTES, _MOST_BYTES, _MOST_ELEMENTS = 16 << 10, 32 << 10, 8192
"""Of a tile: enough to keep memory busy, and as much as a block's registers and shared memory hold with ease."""
_SHARED_BYTES = 48 << 10
_LONG_ROW = 64
"""Bytes. Rows that both sides have in common need no shared memory from this length on."""


class Tiling(NamedTuple):
    """The constants of `df_copy`, in its order."""

    tile: Ints
    target_order: Ints
    source_order: Ints
    pitches: Ints
    staged: int
    threads: int
    target_width: int
    source_width: int
    walk: Ints


def order_of(strides: Sequence[int], sizes: Sequence[int]) -> Ints:
    """Axes that do not move go last. Of equal strides, the later axis counts as the faster."""
    return tuple(sorted(range(len(sizes)), key=lambda at: (sizes[at] == 1 or strides[at] == 0, abs(strides[at]), -at)))


def usual_tile(sizes: Sequence[int], target_order: Ints, source_order: Ints, itemsize: int) -> Ints:
    """Grows by doubling, always on the side whose runs of neighbouring elements are shorter."""
    tile, room = [1] * len(sizes), min(_USUAL_BYTES // itemsize, _MOST_ELEMENTS)

    def run(order: Ints) -> tuple[int, int | None]:
        """Its length, and the axis that ends it."""
        end = next((at for at, axis in enumerate(order) if tile[axis] < sizes[axis]), None)
        return (0, None) if end is None else (math.prod(tile[axis] for axis in order[: end + 1]), order[end])

    while (axis := min(run(target_order), run(source_order), key=lambda found: found[0])[1]) is not None:
        side = min(2 * tile[axis], sizes[axis]) if sizes[axis] < WARP else 2 * tile[axis]
        if math.prod(tile) // tile[axis] * side > room:
            break
        tile[axis] = side
    return tuple(tile)


def _walk(tile: Ints, sizes: Sequence[int], orders: tuple[Ints, Ints]) -> Ints:
    """Blocks that run at the same time are to continue each other's rows on both sides, as memory's pages like it."""
    counts = [-(-size // side) for size, side in zip(sizes, tile, strict=True)]
    continuing = (next((axis for axis in order if counts[axis] > 1), order[0]) for order in orders)
    return tuple(dict.fromkeys((*sorted(continuing, key=counts.__getitem__), *orders[0])))


def tiling(tile: Ints, sizes: Sequence[int], target_order: Ints, source_order: Ints, itemsize: int) -> Tiling:
    """A tile that does not fit a block is halved until it does."""
    to, source = ([axis for axis in order if tile[axis] > 1] for order in (target_order, source_order))
    common = next((at for at, pair in enumerate(zip(to, source, strict=True)) if pair[0] != pair[1]), len(to))
    is_direct = common == len(to) or math.prod(tile[axis] for axis in to[:common]) * itemsize >= _LONG_ROW
    # The target's threads step along the padded axis, whose odd number of words takes them through all the banks.
    pitches, reach, word = [0] * len(tile), 1, max(1, 4 // itemsize)
    for axis in source:
        if not is_direct and axis == to[common]:
            reach = (-(-reach // word) | 1) * word
        pitches[axis], reach = reach, reach * tile[axis]
    elements = math.prod(tile)
    if elements > min(_MOST_ELEMENTS, _MOST_BYTES // itemsize) or reach * itemsize > _SHARED_BYTES:
        longest = tile.index(max(tile))
        smaller = tuple(-(-side // 2) if axis == longest else side for axis, side in enumerate(tile))
        return tiling(smaller, sizes, target_order, source_order, itemsize)
    walk = _walk(tile, sizes, (target_order, source_order))
    source_order = target_order if is_direct else source_order
    widths = [math.gcd(tile[order[0]], _WIDEST // itemsize) for order in (target_order, source_order)]
    threads = min(BLOCK, -(-elements // max(widths) // WARP) * WARP)
    staged = 0 if is_direct else reach
    return Tiling(tile, target_order, source_order, tuple(pitches), staged, threads, widths[0], widths[1], walk)
