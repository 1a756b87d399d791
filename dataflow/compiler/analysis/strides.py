"""Stride analysis: how far a block's accesses move through memory as a counter advances, at typical sizes."""

from collections.abc import Mapping

from dataflow.compiler.algebra import Poly
from dataflow.compiler.analysis.dependences import Axes
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import accesses_in, allocated_in

LINE_BYTES = 64
_TYPICAL_SIZE = 1000
"""What a symbol is taken to be, to compare strides."""


def _typical(value: Poly) -> int:
    try:
        return abs(value.evaluate(dict.fromkeys(value.symbols, _TYPICAL_SIZE if value.is_plain else 30)))
    except (ArithmeticError, ValueError):
        return _TYPICAL_SIZE


def strides_of(element: ir.Element, axes: Axes, containers: Mapping[str, ir.Container]) -> tuple[int, ...]:
    """In bytes, for a step along each axis. An address that is not linear counts as a new line each time."""
    container = containers[element.container]
    address = container.address(element.index)
    lines = [(address.linear_in(name), span) for name, span in axes]
    return tuple(
        LINE_BYTES if line is None else _typical(line[0] * span.step) * container.dtype.itemsize for line, span in lines
    )


def elements_in(block: ir.Block) -> list[ir.Element]:
    """Those that the block accesses, of the containers that it does not allocate itself."""
    private, found = allocated_in(block), (access.element for access in accesses_in(block))
    return [element for element in dict.fromkeys(found) if element.container not in private]


def strides_in(block: ir.Block, axes: Axes, containers: Mapping[str, ir.Container]) -> list[tuple[int, ...]]:
    """One for each way in which the block walks each container."""
    found = dict.fromkeys((one.container, strides_of(one, axes, containers)) for one in elements_in(block))
    return [strides for _, strides in found]


def new_bytes(strides: list[tuple[int, ...]], axis: int) -> int:
    """How much of the cache one step along an axis claims."""
    return sum(min(access[axis], LINE_BYTES) for access in strides)
