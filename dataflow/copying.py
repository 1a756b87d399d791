"""Copies between layouts. They are ordinary graphs: the speed comes from how the compiler treats any copy."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from codegen.expr import DType
from dataflow import dtypes
from dataflow.algebra.poly import ONE
from dataflow.memlet import Memlet
from dataflow.sdfg import SDFG
from dataflow.symbolic import Symbolic, to_index

__all__ = ["copy_graph", "copyto"]

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Tile = tuple[int, ...] | None
_Layout = tuple[tuple[int, ...], tuple[int, ...], DType]
"""An array's shape, strides and type."""

_CONVERTING_TILE = 64


def copy_graph(
    shape: Sequence[Symbolic],
    tile: Sequence[int] | None = None,
    src_order: Sequence[int] | None = None,
    dst_order: Sequence[int] | None = None,
    dtype: Any = dtypes.float32,
) -> SDFG:
    """A graph that copies its argument `src` to `dst`.

    An order lists the axes from the fastest in memory to the slowest; the default is C's. With a `tile`, one map steps
    over tiles and another within each. Without, the compiler chooses.
    """
    if isinstance(shape, str) or not hasattr(shape, "__len__") or len(shape) == 0:
        raise ValueError(f"the shape {shape!r} must list a size for each axis, such as (256, 256)")
    if any(to_index(size).is_constant and to_index(size).offset < 0 for size in shape):
        raise ValueError(f"the shape {tuple(shape)} has a negative size")
    tile = _checked_tile(tile, len(shape))
    orders = {"src": _checked_order("src_order", src_order, len(shape))}
    orders["dst"] = _checked_order("dst_order", dst_order, len(shape))
    graph = SDFG("copy")
    for name, order in orders.items():
        strides, reach = {}, ONE
        for axis in order:
            strides[axis], reach = str(reach), reach * to_index(shape[axis])
        graph.add_array(name, shape, dtype, strides=[strides[axis] for axis in range(len(shape))])
    _add_copy(graph, orders["dst"][::-1], tile)
    return graph


def copyto(dst: np.ndarray, src: Any, tile: Sequence[int] | None = None, *, casting: Casting = "same_kind") -> None:
    """`numpy.copyto`, with its rules for broadcasting, casting and overlap, at the speed of memory in any layout.

    `tile` gives the size of a tile along each axis of `dst`; the default is nearly always faster. A program is compiled
    once for each rank, tile and pair of types, and serves all sizes and strides.
    """
    if type(dst) is not np.ndarray or type(src) is not np.ndarray:
        dst, src = _as_arrays(dst, src, casting)
    if tile is not None:
        tile = _checked_tile(tile, dst.ndim)
    run = _prepared((dst.shape, dst.strides, dst.dtype), (src.shape, src.strides, src.dtype), tile, casting)
    if not dst.flags.writeable:
        raise ValueError("dst is read-only. Pass a writable array.")
    if np.may_share_memory(dst, src):
        src, shared = np.empty_like(src), src
        copyto(src, shared)
        return copyto(dst, src, tile, casting=casting)
    return run(dst, src)


def _as_arrays(dst: Any, src: Any, casting: Casting) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(dst, np.ndarray):
        raise TypeError(f"dst must be a NumPy array, not {type(dst).__name__}")
    if type(src) not in (int, float, complex):
        return np.asarray(dst), np.asarray(src)
    number = np.empty((), dst.dtype)  # Python's numbers have no type of their own, and NumPy has rules for them
    np.copyto(number, src, casting)
    return np.asarray(dst), number


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))


def _checked_tile(tile: Any, rank: int) -> Tile:
    if tile is None:
        return None
    if not hasattr(tile, "__len__") or len(tile) != rank or not all(_is_whole(n) and 0 < n < 2**62 for n in tile):
        raise ValueError(
            f"the tile {tile!r} must hold a positive integer for each of the {rank} axes, such as {(16,) * rank}"
        )
    return tuple(map(int, tile))


def _checked_order(what: str, order: Any, rank: int) -> tuple[int, ...]:
    usual = tuple(reversed(range(rank)))
    if order is None:
        return usual
    if not hasattr(order, "__len__") or not all(map(_is_whole, order)) or sorted(order) != sorted(usual):
        raise ValueError(f"{what} {order!r} must name each of the {rank} axes once, the fastest first, such as {usual}")
    return tuple(map(int, order))


@lru_cache(maxsize=256)
def _prepared(dst: _Layout, src: _Layout, tile: Tile, casting: Casting) -> Callable[[np.ndarray, np.ndarray], None]:
    """Everything about a copy that its layouts decide, so that a repeated one costs little more than the call."""
    (shape, dst_strides, dst_type), (src_shape, src_strides, src_type) = dst, src
    types = [dtypes.typeclass(dtype.newbyteorder("=")) for dtype in (dst_type, src_type)]
    if not np.can_cast(src_type, dst_type, casting):
        raise TypeError(
            f"cannot cast src from {src_type} to {dst_type} by the rule {casting!r}. Pass casting='unsafe' to allow it."
        )
    extra = len(src_shape) - len(shape)
    padded = (1,) * -extra + src_shape[max(extra, 0) :]
    if any(n != 1 for n in src_shape[: max(extra, 0)]) or any(
        n not in (1, m) for n, m in zip(padded, shape, strict=True)
    ):
        raise ValueError(f"cannot broadcast src of shape {src_shape} to dst of shape {shape}")

    if src_type.kind == "c" and dst_type.kind not in "cb":

        def copy_real_parts(dst: np.ndarray, src: np.ndarray) -> None:
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)
            copyto(dst, src.real, tile, casting=casting)

        return copy_real_parts
    if 0 in shape:
        return lambda dst, src: None
    if not shape:
        return lambda dst, src: copyto(dst.reshape(1), src.reshape(1), casting=casting)
    if src_shape != shape:
        return lambda dst, src: copyto(dst, np.broadcast_to(src.reshape(padded), shape), tile, casting=casting)

    # With the axes in the target's order, one program serves all layouts.
    axes = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, -abs(dst_strides[axis])))
    if tile is not None:
        tile = tuple(tile[axis] for axis in axes)
    elif types[0] != types[1]:
        tile = _tile_for_converting([abs(src_strides[axis]) * (shape[axis] > 1) for axis in axes])
    program = _program(len(shape), *types, tile)
    strides = [
        divmod(given[axis], dtype.itemsize)
        for given, dtype in ((dst_strides, dst_type), (src_strides, src_type))
        for axis in axes
    ]
    # Strides that are not whole elements are left out, and the call then works on a packed copy.
    known = [] if any(rest for _, rest in strides) else [stride for stride, _ in strides]
    return lambda dst, src: program(dst.transpose(axes), src.transpose(axes), *known)


def _tile_for_converting(src_strides: list[int]) -> Tile:
    """A copy that converts stays a nest of loops, so it needs a tile where the layouts differ in their fastest axis."""
    last = len(src_strides) - 1
    fastest = min(
        (axis for axis, stride in enumerate(src_strides) if stride), key=src_strides.__getitem__, default=last
    )
    return (
        None
        if fastest == last
        else tuple(_CONVERTING_TILE if axis in (fastest, last) else 1 for axis in range(last + 1))
    )


@lru_cache(maxsize=256)
def _program(rank: int, dst_type: dtypes.typeclass, src_type: dtypes.typeclass, tile: Tile) -> Callable[..., None]:
    graph = SDFG("copyto")
    graph.arg_names = ["dst", "src"]
    for name, dtype in (("dst", dst_type), ("src", src_type)):
        strides = [f"{name}_stride{axis}" for axis in range(rank)]
        graph.add_array(name, [f"size{axis}" for axis in range(rank)], dtype, strides=strides)
        graph.arg_names += strides
    _add_copy(graph, range(rank), tile)
    return graph.compile()


def _add_copy(graph: SDFG, slowest_first: Sequence[int], tile: Tile) -> None:
    sizes, state = graph.arrays["dst"].sizes, graph.add_state("copy")
    taken = frozenset().union(*(size.symbols for size in sizes))
    at, corner = ([_unused(f"{stem}{axis}", taken) for axis in range(len(sizes))] for stem in ("i", "tile"))
    if tile is None:
        maps = [state.add_map("elements", {at[axis]: f"0:{sizes[axis]}" for axis in slowest_first})]
    else:
        tiles = {corner[axis]: f"0:{sizes[axis]}:{tile[axis]}" for axis in sorted(slowest_first)}
        within = {at[k]: f"{corner[k]}:min({corner[k]} + {tile[k]}, {sizes[k]})" for k in slowest_first}
        maps = [state.add_map("tiles", tiles), state.add_map("elements", within)]
    entries, exits = zip(*maps, strict=True)
    move, element = state.add_tasklet("move", ["value"], ["result"], "result = value"), ", ".join(at)
    state.add_memlet_path(state.add_read("src"), *entries, move, dst_conn="value", memlet=Memlet(f"src[{element}]"))
    state.add_memlet_path(
        move, *exits[::-1], state.add_write("dst"), src_conn="result", memlet=Memlet(f"dst[{element}]")
    )


def _unused(name: str, taken: frozenset[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
