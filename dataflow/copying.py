"""Copies between layouts. They are ordinary graphs: the speed comes from how the compiler treats any copy."""

import numbers
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from codegen.expr import DType
from dataflow import dtypes
from dataflow.compiler.algebra import ONE
from dataflow.gpu import DeviceArray, transfers
from dataflow.gpu.foreign import device_view
from dataflow.gpu.views import View, Work, packed_like, slowest_first
from dataflow.memlet import Memlet
from dataflow.runtime.layouts import reach
from dataflow.sdfg import SDFG
from dataflow.symbolic import Symbolic, to_index

__all__ = ["copy_graph", "copyto"]

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Tile = tuple[int, ...] | None
_Layout = tuple[tuple[int, ...], tuple[int, ...], DType]
"""An array's shape, strides and type."""

_CONVERTING_TILE = 64
_DISCARDED = "Casting complex values to real discards the imaginary part"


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
        strides, length = {}, ONE
        for axis in order:
            strides[axis], length = str(length), length * to_index(shape[axis])
        graph.add_array(name, shape, dtype, strides=[strides[axis] for axis in range(len(shape))])
    _add_copy(graph, orders["dst"][::-1], tile)
    return graph


def copyto(dst: Any, src: Any, tile: Sequence[int] | None = None, *, casting: Casting = "same_kind") -> None:
    """`numpy.copyto`, with its rules for broadcasting, casting and overlap, at the speed of memory in any layout.

    `tile` gives the size of a tile along each axis of `dst`; the default is nearly always faster. A program is compiled
    once for each rank, tile and pair of types, and serves all sizes and strides. Either array may be on a GPU.
    """
    if type(dst) is not np.ndarray or type(src) is not np.ndarray:
        target, source = device_view("dst", dst), device_view("src", src)
        if target is not None:
            return _copy_on_device(target, source or src, tile, casting)
        src = src if source is None else DeviceArray(source).to_numpy()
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
        raise TypeError(f"dst must be a NumPy array or an array on a GPU, not {type(dst).__name__}")
    return np.asarray(dst), _as_source(src, dst.dtype, casting)


def _as_source(src: Any, dtype: DType, casting: Casting) -> np.ndarray:
    if type(src) not in (int, float, complex):
        return np.asarray(src)
    number = np.empty((), dtype)  # Python's numbers have no type of their own, and NumPy has rules for them
    np.copyto(number, src, casting)
    return number


def _copy_on_device(dst: View, src: Any, tile: Sequence[int] | None, casting: Casting) -> None:
    """Uploads, conversions and overlap go by way of another array, until a plain copy is left."""
    tile = _checked_tile(tile, len(dst.shape))
    if not dst.writable:
        raise ValueError("dst is read-only. Pass a writable array.")
    if not isinstance(src, View):
        return _copy_from_host(dst, _as_source(src, dst.dtype, casting), tile, casting)
    strides, dst_reach, src_reach = _checked_on_device(dst.layout, src.layout, casting)
    if src.dtype.kind == "c" and dst.dtype.kind not in "cb":
        warnings.warn(_DISCARDED, np.exceptions.ComplexWarning, stacklevel=3)
        return _copy_on_device(dst, src._replace(dtype=np.finfo(src.dtype).dtype), tile, casting)
    overlap = (
        dst.address + dst_reach[0] < src.address + src_reach[1]
        and src.address + src_reach[0] < dst.address + dst_reach[1]
    )
    if src.dtype != dst.dtype and 0 not in dst.shape:
        is_straight = src.shape == dst.shape and slowest_first(src.strides) == slowest_first(dst.strides)
        if is_straight and tile is None and not overlap and min(dst.strides, default=1) > 0:
            return _convert_on_device(dst, src)
        with Work([src]) as work:
            converted = work.new(*src.packed_as(dst.dtype))
        _convert_on_device(converted, src)
        return _copy_on_device(dst, converted, tile, casting)
    with Work((dst, src)) as work:
        if overlap:
            src, shared = work.temporary(*src.packed_as(src.dtype)), src
            transfers.copy(work, src, shared)
            strides = _checked_on_device(dst.layout, src.layout, casting)[0]
        broadcast = src if src.shape == dst.shape else src._replace(shape=dst.shape, strides=strides)
        return transfers.copy(work, dst, broadcast, tile)


def _copy_from_host(dst: View, src: np.ndarray, tile: Tile, casting: Casting) -> None:
    """Straight into `dst` if the two lie alike. Otherwise the device, which is the faster at it, rearranges."""
    _checked_on_device(dst.layout, (src.shape, src.strides, src.dtype), casting)
    dtype = src.dtype.newbyteorder("=")
    with Work([dst]) as work:
        if (src.shape, dtype, slowest_first(src.strides)) == (dst.shape, dst.dtype, slowest_first(dst.strides)):
            return transfers.upload(work, dst, src)
        moved = work.new(src.shape, packed_like(src.shape, src.strides, dtype.itemsize), dtype)
        transfers.upload(work, moved, src)
    return _copy_on_device(dst, moved, tile, casting)


@lru_cache(maxsize=256)
def _checked_on_device(dst: _Layout, src: _Layout, casting: Casting) -> tuple[tuple[int, ...], ...]:
    """The strides of `src` once it is broadcast, and how far each array reaches."""
    padded = _padded_shape(dst, src, casting)
    if any(size > 1 and stride == 0 for size, stride in zip(*dst[:2], strict=True)) and 0 not in dst[0]:
        raise ValueError("the elements of dst overlap one another. Pass a copy.")
    strides = ((0,) * len(padded) + src[1])[len(src[1]) :]
    broadcast = tuple(stride * (size != 1) for size, stride in zip(padded, strides, strict=True))
    return broadcast, *(reach(shape, steps, dtype.itemsize) for shape, steps, dtype in (dst, src))


def _convert_on_device(dst: View, src: View) -> None:
    """Between arrays of one shape whose axes lie in the same order."""
    axes = slowest_first(dst.strides)
    pair = [view.like(np.atleast_1d(view.outline().transpose(axes))) for view in (dst, src)]
    program = _program(len(pair[0].shape), dtypes.typeclass(dst.dtype), dtypes.typeclass(src.dtype), None, "cuda")
    program(*map(DeviceArray, pair), *pair[0].steps, *pair[1].steps)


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


def _padded_shape(dst: _Layout, src: _Layout, casting: Casting) -> tuple[int, ...]:
    """That of `src`, at the rank of `dst`. Raises unless it can be cast and broadcast."""
    (shape, _, dst_type), (src_shape, _, src_type) = dst, src
    if not np.can_cast(src_type, dst_type, casting):
        raise TypeError(
            f"cannot cast src from {src_type} to {dst_type} by the rule {casting!r}. Pass casting='unsafe' to allow it."
        )
    extra = len(src_shape) - len(shape)
    padded = (1,) * -extra + src_shape[max(extra, 0) :]
    fits = all(n in (1, m) for n, m in zip(padded, shape, strict=True))
    if not fits or any(n != 1 for n in src_shape[: max(extra, 0)]):
        raise ValueError(f"cannot broadcast src of shape {src_shape} to dst of shape {shape}")
    return padded


@lru_cache(maxsize=256)
def _prepared(dst: _Layout, src: _Layout, tile: Tile, casting: Casting) -> Callable[[np.ndarray, np.ndarray], None]:
    """Everything about a copy that its layouts decide, so that a repeated one costs little more than the call."""
    (shape, dst_strides, dst_type), (src_shape, src_strides, src_type) = dst, src
    types = [dtypes.typeclass(dtype.newbyteorder("=")) for dtype in (dst_type, src_type)]
    padded = _padded_shape(dst, src, casting)
    if src_type.kind == "c" and dst_type.kind not in "cb":

        def copy_real_parts(dst: np.ndarray, src: np.ndarray) -> None:
            warnings.warn(_DISCARDED, np.exceptions.ComplexWarning, stacklevel=3)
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
    moving = [axis for axis, stride in enumerate(src_strides) if stride]
    fastest = min(moving, key=src_strides.__getitem__, default=last)
    if fastest == last:
        return None
    return tuple(_CONVERTING_TILE if axis in (fastest, last) else 1 for axis in range(last + 1))


@lru_cache(maxsize=256)
def _program(
    rank: int, dst_type: dtypes.typeclass, src_type: dtypes.typeclass, tile: Tile, target: str = "cpu"
) -> Callable[..., None]:
    graph = SDFG("copyto")
    graph.arg_names = ["dst", "src"]
    for name, dtype in (("dst", dst_type), ("src", src_type)):
        strides = [f"{name}_stride{axis}" for axis in range(rank)]
        graph.add_array(name, [f"size{axis}" for axis in range(rank)], dtype, strides=strides)
        graph.arg_names += strides
    _add_copy(graph, range(rank), tile)
    return graph.compile(target=target)


def _add_copy(graph: SDFG, nesting: Sequence[int], tile: Tile) -> None:
    sizes, state = graph.arrays["dst"].sizes, graph.add_state("copy")
    taken = frozenset().union(*(size.symbols for size in sizes))
    at, corner = ([_unused(f"{stem}{axis}", taken) for axis in range(len(sizes))] for stem in ("i", "tile"))
    if tile is None:
        maps = [state.add_map("elements", {at[axis]: f"0:{sizes[axis]}" for axis in nesting})]
    else:
        tiles = {corner[axis]: f"0:{sizes[axis]}:{tile[axis]}" for axis in sorted(nesting)}
        within = {at[k]: f"{corner[k]}:min({corner[k]} + {tile[k]}, {sizes[k]})" for k in nesting}
        maps = [state.add_map("tiles", tiles), state.add_map("elements", within)]
    entries, exits = zip(*maps, strict=True)
    move, element = state.add_tasklet("move", ["value"], ["result"], "result = value"), ", ".join(at)
    state.add_memlet_path(state.add_read("src"), *entries, move, dst_conn="value", memlet=Memlet(f"src[{element}]"))
    written = Memlet(f"dst[{element}]")
    state.add_memlet_path(move, *exits[::-1], state.add_write("dst"), src_conn="result", memlet=written)


def _unused(name: str, taken: frozenset[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
