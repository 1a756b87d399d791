"""Gives a call device memory, in the layout that its code expects, for each argument that is not already so."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dataflow.compiler.ir.nodes import Container
from dataflow.errors import ArgumentError
from dataflow.gpu import transfers
from dataflow.gpu.views import View, Work
from dataflow.runtime.layouts import Ints, has_strides, overlaps_itself, reach

if TYPE_CHECKING:
    from dataflow.gpu.footprints import Moves, Part

_ALIGNMENT = 256
"""That of an allocation. The first element keeps it, even where it has no memory."""


class Staging:
    """Each method returns the address for the code."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self._copies_back: list[Callable[[], None]] = []

    def from_host(self, container: Container, array: np.ndarray, steps: Ints, moves: Moves) -> int:
        """Only the stretch that the call touches has memory, and only what it reads is filled."""
        parts = [*moves.inward, *([] if moves.outward is None else [moves.outward])]
        if not parts:
            return 0
        whole = _unplaced(self.work, container, array.shape, steps, may_overlap=has_strides(array, steps))
        ends = [end for part in parts for end in _cut(whole, part).ends]
        low = min(ends) // _ALIGNMENT * _ALIGNMENT
        whole = whole._replace(address=self.work.borrow(max(ends) - low) - low)
        for part in moves.inward:
            transfers.upload(self.work, _cut(whole, part), array[part] if part else array)
        if (back := moves.outward) is not None:
            target = array[back] if back else array
            self._copies_back.append(partial(transfers.download, self.work, target, _cut(whole, back)))
        return whole.address

    def from_device(self, container: Container, view: View, steps: Ints, written: bool) -> int:
        """For an array that lies otherwise than declared, or that an output overlaps."""
        twin = self.work.temporary(*_unplaced(self.work, container, view.shape, steps).layout)
        transfers.copy(self.work, twin, view)
        if written:
            self._copies_back.append(partial(transfers.copy, self.work, view, twin))
        return twin.address

    def result(self, container: Container, shape: Ints, steps: Ints, zeroed: bool) -> View:
        return self.work.new(*_unplaced(self.work, container, shape, steps).layout, zeroed)

    def finish(self) -> None:
        """After a run that went well."""
        for copy_back in self._copies_back:
            copy_back()


def _unplaced(work: Work, container: Container, shape: Ints, steps: Ints, may_overlap: bool = False) -> View:
    view = View(work.device, 0, shape, tuple(step * container.dtype.itemsize for step in steps), container.dtype)
    if max(map(abs, reach(shape, view.strides, container.dtype.itemsize))) > 2**60:
        raise MemoryError(f"there is not enough memory for the array {container.name!r} of shape {shape}")
    if not (may_overlap or container.is_contiguous) and overlaps_itself(view._replace(address=2**61).outline()):
        raise ArgumentError(
            f"the strides {steps} declared for {container.name!r} cannot hold an array of shape {shape}"
        )
    return view


def _cut(view: View, part: Part) -> View:
    return view._replace(
        address=view.address + sum(one.start * stride for one, stride in zip(part, view.strides, strict=True)),
        shape=tuple(len(range(one.start, one.stop, one.step)) for one in part),
        strides=tuple(one.step * stride for one, stride in zip(part, view.strides, strict=True)),
    )
