"""What the C runtime needs to take a call by itself: what the arguments must be, and a way to make the results."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from codegen import plans
from codegen.ranges import range_of
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir.nodes import Container
from dataflow.compiler.ir.ranges import LONGEST_AXIS
from dataflow.runtime import layouts
from dataflow.runtime.arguments import Call, Signature, layout_symbols
from dataflow.runtime.sizes import Sizes

_Maker = Callable[[], np.ndarray | None]


class Expectations:
    """What a later call's arguments must be for the checks that one call has passed to hold again.

    Where every shape is as simple as `(N, M + 1)`, any sizes are allowed. Otherwise, only those of the one call.
    """

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        inputs = [container for container in signature.passed if container.name not in signature.returned]
        self.sizes, self.axes = layout_symbols(inputs), _free_axes(signature, inputs)

    def records(self, call: Call) -> list[plans.Record] | None:
        """One for each of the signature's names. None if only Python can check such a call."""
        records = [record for name in self.signature.names if (record := self._record(call, name)) is not None]
        return records if len(records) == len(self.signature.names) else None

    def _record(self, call: Call, name: str) -> plans.Record | None:
        given, value = call.given.get(name), call.values.get(name)
        if isinstance(value, np.integer):
            return self._integer_symbol(name, given, int(value))
        if name not in call.given:
            return plans.absent()
        if value is None and name in self.signature.constants:
            return plans.integer(given, int(given), int(given)) if isinstance(given, int | np.integer) else None
        if value is None:
            return plans.ignored(given)
        if name not in call.in_place:
            return plans.number(given, value.dtype)
        try:
            return plans.buffer(given, value.dtype, name in self.signature.written, self.axes.get(name))
        except (TypeError, ValueError, BufferError):  # it came through DLPack
            return None

    def _integer_symbol(self, name: str, given: Any, value: int) -> plans.Record | None:
        if name not in self.sizes:
            return plans.integer(given, *range_of(self.signature.symbols[name]))
        if self.axes:
            return plans.size(given)
        return plans.absent(value) if given is None else plans.integer(given, value, value)


def _free_axes(signature: Signature, inputs: list[Container]) -> dict[str, list[plans.Axis]]:
    """The axes of every array whose layout has symbols, or nothing if the C runtime cannot follow one of them."""
    found = {}
    for container in inputs:
        if any(value.symbols for value in (*container.shape, *container.strides)):
            axes = [axis for length in container.shape if (axis := _axis(signature, length)) is not None]
            if len(axes) < len(container.shape) or not container.is_contiguous:
                return {}
            found[container.name] = axes
    return found


def _axis(signature: Signature, length: Poly) -> plans.Axis | None:
    if abs(extra := int(length.offset)) > LONGEST_AXIS:
        return None
    if length.value is not None:
        return plans.Axis(-1, extra, 0)
    name = (length - extra).single_factor
    if name is None or name not in signature.symbols:
        return None
    most = min(range_of(signature.symbols[name]).most, LONGEST_AXIS - extra)
    return plans.Axis(signature.names.index(name), extra, most)


def result_maker(signature: Signature) -> plans.Results:
    """A function that allocates a call's results, from the symbols that their layouts depend on.

    It gives None for a result that the run allocates, and None for all if it fails, so that the full checks say why.
    """
    containers = {c.name: c for c in signature.passed if c.name in signature.returned}
    symbols = {name: signature.symbols[name] for name in sorted(layout_symbols(containers.values()))}

    def maker(name: str, sizes: Sizes) -> _Maker:
        if (container := containers.get(name)) is None:
            return lambda: None
        shape, strides = sizes.checked_layout(container, None)
        make = layouts.allocator(shape, strides, container.dtype, name not in signature.overwritten)
        if not container.is_contiguous and layouts.overlaps_itself(make()):
            raise ValueError(f"the strides of {name!r} cannot hold it")
        return make

    @lru_cache(maxsize=256)
    def makers(values: tuple[int, ...]) -> list[_Maker]:
        sizes = Sizes(signature.name, symbols, dict(zip(symbols, values, strict=True)), ())
        return [maker(name, sizes) for name in signature.returned]

    def make_results(*values: int) -> list[np.ndarray | None] | None:
        try:
            return [make() for make in makers(values)]
        except (ValueError, OverflowError, MemoryError):
            return None

    return plans.Results(make_results, tuple(map(signature.names.index, symbols)))
