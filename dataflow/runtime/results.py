"""Allocates the arrays that a call returns, for the C runtime."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from dataflow.runtime import layouts
from dataflow.runtime.arguments import Signature, layout_symbols
from dataflow.runtime.sizes import Sizes

_Maker = Callable[[], np.ndarray | None]


def result_maker(signature: Signature) -> tuple[list[str], Callable[..., list[np.ndarray | None] | None]]:
    """The symbols that the results' layouts depend on, and a function from their values to new results.

    It gives None for a result that the run allocates, and None in all if that takes the full checks to explain.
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

    return list(symbols), make_results
