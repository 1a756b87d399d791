"""Strided views of device memory, whoever owns it, and the order between the streams that work on them."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from codegen.cuda import driver
from codegen.cuda.driver import DEFAULT_STREAM, Device
from codegen.cuda.errors import DriverError
from codegen.expr import DType
from dataflow.errors import ArgumentError
from dataflow.runtime.layouts import Ints, address_of, array_at, packed_strides, reach


class Memory:
    """An allocation. It is freed in the order of the default stream, which every call that uses it is ordered with."""

    def __init__(self, device: Device, address: int) -> None:
        self.exports: list[None] = []
        """Not empty once another library has seen it, and may be using it on any stream."""
        weakref.finalize(self, _free, device, address, self.exports).atexit = False


def _free(device: Device, address: int, exports: list[None]) -> None:
    with suppress(DriverError):
        if exports:
            device.wait_for_all()
        device.free(address, DEFAULT_STREAM)


class Outline(np.ndarray):
    """An array at a device's addresses, for NumPy to do arithmetic on layouts with. Reading an element would crash."""

    _view: View
    """What it stands for. NumPy's views of it have none."""

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on a GPU>"

    __str__ = __repr__


class View(NamedTuple):
    device: Device
    address: int
    shape: Ints
    strides: Ints
    """In bytes."""
    dtype: DType
    owner: Any = None
    """Keeps the memory alive."""
    writable: bool = True
    stream: int | None = DEFAULT_STREAM
    """Where its owner's work is queued. None if it is ready on the default stream, but the owner's is not known."""

    @property
    def layout(self) -> tuple[Ints, Ints, DType]:
        return self.shape, self.strides, self.dtype

    @property
    def steps(self) -> Ints:
        """The strides in elements."""
        return tuple(stride // self.dtype.itemsize for stride in self.strides)

    @property
    def ends(self) -> tuple[int, int]:
        """The address of its lowest byte, and the one just past its highest."""
        low, high = reach(self.shape, self.strides, self.dtype.itemsize)
        return self.address + low, self.address + high

    def packed_as(self, dtype: DType) -> tuple[Ints, Ints, DType]:
        """The layout of a copy without gaps."""
        return self.shape, packed_like(self.shape, self.strides, dtype.itemsize), dtype

    def outline(self) -> np.ndarray:
        if 0 in self.shape:
            array = np.empty(self.shape, self.dtype)
        else:
            array = array_at(self.address, self.shape, self.dtype, self.owner, self.strides, self.writable)
        outline = array.view(Outline)
        outline._view = self
        return outline

    def like(self, outline: np.ndarray) -> View:
        """The part that a view of its outline stands for."""
        address = address_of(outline) if outline.size else self.address
        return self._replace(address=address, shape=outline.shape, strides=outline.strides, dtype=outline.dtype)


@lru_cache(maxsize=256)
def in_bytes(shape: Ints, steps: Ints | None, itemsize: int) -> Ints:
    """The strides for these steps in elements; without steps, the row-major ones."""
    return tuple(step * itemsize for step in steps or packed_strides(shape))


def slowest_first(strides: Ints) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def packed_like(shape: Ints, example: Ints, itemsize: int) -> Ints:
    """Strides without gaps, with the axes in the order that the example's strides have."""
    return packed_strides(shape, slowest_first(example), itemsize)


class Work:
    """A stretch of work on one stream, after what the arrays' owners have queued and before what they will queue."""

    def __init__(self, views: Iterable[View]) -> None:
        device, self.stream, self._waits = None, DEFAULT_STREAM, False
        self._streams: dict[int, None] = {}
        for view in views:  # one plain loop, since a small kernel takes no longer than this
            if view.device is not device and 0 not in view.shape:
                if device is not None:
                    numbers = " and ".join(sorted(str(one.ordinal) for one in (device, view.device)))
                    raise ArgumentError(f"the arrays are on the GPUs {numbers}. Move them to one.")
                device = view.device
            self._streams[view.stream or DEFAULT_STREAM] = None
            if view.stream is None:
                self._waits = True
            elif self.stream == DEFAULT_STREAM:
                self.stream = view.stream
        self.device = device or driver.current_device()
        self._borrowed: list[int] = []
        self._kept: list[Memory] = []

    def __enter__(self) -> Work:
        if len(self._streams) > 1:
            for other in self._streams:
                self.device.order(other, self.stream)
        return self

    def __exit__(self, *raised: object) -> None:
        for address in self._borrowed:
            self.device.free(address, self.stream)
        if len(self._streams) > 1:
            for other in self._streams:
                self.device.order(self.stream, other)
        if self._waits:
            self.device.wait(self.stream)
        self._kept.clear()

    def borrow(self, size: int) -> int:
        """Memory until the work ends."""
        self._borrowed.append(self.device.allocate(size, self.stream))
        return self._borrowed[-1]

    def temporary(self, shape: Ints, strides: Ints, dtype: DType) -> View:
        low, high = reach(shape, strides, dtype.itemsize)
        return View(self.device, self.borrow(high - low) - low, shape, strides, dtype)

    def adopt(self, address: int) -> Memory:
        """Takes over an allocation of this stream that is to outlive the work."""
        self._streams[DEFAULT_STREAM] = None
        self._kept.append(Memory(self.device, address))
        return self._kept[-1]

    def new(self, shape: Ints, strides: Ints, dtype: DType, zeroed: bool = False) -> View:
        low, high = reach(shape, strides, dtype.itemsize)
        address = self.device.allocate(high - low, self.stream, zeroed)
        return View(self.device, address - low, shape, strides, dtype, self.adopt(address))
