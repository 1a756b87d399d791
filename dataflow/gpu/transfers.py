"""Moves elements between views of one shape and type: on the device, to it, and from it."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from codegen.cuda.library import DeviceLibrary
from dataflow.gpu.views import View, Work, packed_like, slowest_first
from dataflow.runtime.layouts import Ints

if TYPE_CHECKING:
    from dataflow.compiler.lower.gpu.tiles import Tiling


def copy(work: Work, target: View, source: View, tile: Ints | None = None) -> None:
    """They must not overlap."""
    if 0 not in target.shape:
        library, layout = _prepared(target.shape, target.strides, source.strides, target.dtype.itemsize, tile)
        library.run(work.device, work.stream, (target.address, source.address, *layout))


def upload(work: Work, target: View, source: np.ndarray) -> None:
    """Only the elements cross over: gaps are closed on the host, and opened again on the device."""
    if source.size:
        packed = _packed(work, target)
        ordered = np.asarray(source.transpose(slowest_first(packed.strides)), target.dtype, order="C")
        work.device.upload(packed.address, ordered.ctypes.data, ordered.nbytes, work.stream)
        if packed is not target:
            copy(work, target, packed)


def download(work: Work, target: np.ndarray, source: View) -> None:
    if target.size:
        if (packed := _packed(work, source)) is not source:
            copy(work, packed, source)
        ordered = target.transpose(slowest_first(packed.strides))
        fits = ordered.flags.c_contiguous and ordered.dtype == source.dtype
        landing = ordered if fits else np.empty(ordered.shape, source.dtype)
        work.device.download(landing.ctypes.data, packed.address, landing.nbytes, work.stream)
        if not fits:
            ordered[...] = landing


def _packed(work: Work, view: View) -> View:
    """The view itself if it has no gaps, and otherwise room for its elements."""
    strides = packed_like(view.shape, view.strides, view.dtype.itemsize)
    is_packed = all(size == 1 or a == b for size, a, b in zip(view.shape, strides, view.strides, strict=True))
    return view if is_packed else work.temporary(view.shape, strides, view.dtype)


@lru_cache(maxsize=256)
def _prepared(shape: Ints, to: Ints, source: Ints, itemsize: int, tile: Ints | None) -> tuple[DeviceLibrary, Ints]:
    plan, layout = planned(shape, to, source, itemsize, tile)
    return _library(plan, itemsize), layout


def planned(shape: Ints, to: Ints, source: Ints, itemsize: int, tile: Ints | None) -> tuple[Tiling, Ints]:
    """The tiling of a copy between these strides, and the sizes and steps to run it with."""
    from dataflow.compiler.lower.gpu.tiles import order_of, tiling, usual_tile

    axes: list[tuple[int, int, int, int]] = []
    for axis in (axis for axis in slowest_first(to) if shape[axis] > 1):
        size, written, read = shape[axis], to[axis] // itemsize, source[axis] // itemsize
        if tile is None and axes and axes[-1][1:3] == (size * written, size * read):  # one axis on both sides
            size *= axes.pop()[0]
        axes.append((size, written, read, tile[axis] if tile else 1))
    sizes, writing, reading, sides = zip(*axes or [(1, 1, 1, 1)], strict=True)
    orders = order_of(writing, sizes), order_of(reading, sizes)
    sides = sides if tile else usual_tile(sizes, *orders, itemsize)
    return tiling(sides, sizes, *orders, itemsize), (*sizes, *writing, *reading)


@lru_cache(maxsize=256)
def _library(plan: Tiling, itemsize: int) -> DeviceLibrary:
    """One serves all sizes and strides."""
    from codegen.pipeline import emit_cuda
    from dataflow.compiler.lower.gpu.routines import copy_function

    main = copy_function(plan, itemsize)
    return DeviceLibrary(emit_cuda(main), [None] * len(main.parameters))
