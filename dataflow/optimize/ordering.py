"""The order of a nest's axes, from the strides of its accesses, and its tiles, from their footprints."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path

from dataflow.algebra.poly import Poly, as_poly, symbols_among
from dataflow.analysis.idioms import as_copy, as_matrix_product
from dataflow.dtypes import ScheduleType
from dataflow.ir import nodes as ir
from dataflow.ir.traversal import walk
from dataflow.optimize.explanation import Explanation, name_of
from dataflow.transforms.loops import collapse, interchange, tile
from dataflow.transforms.questions import Where

_LINE_BYTES = 64
_USUAL_CACHES = {1: 32 << 10, 2: 512 << 10}
_TYPICAL_SIZE = 1000
"""What a symbol is taken to be, to compare strides."""
_SHORT_AXIS = 8
"""An axis with fewer steps is not worth vectorising, or tiling."""


@cache
def cache_bytes(level: int) -> int:
    """The size of one core's data cache."""
    with suppress(OSError, ValueError):
        for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
            if int((folder / "level").read_text()) == level and (folder / "type").read_text().strip() != "Instruction":
                return int((folder / "size").read_text().strip().removesuffix("K")) << 10
    return _USUAL_CACHES[level]


def _typical(value: Poly) -> int:
    try:
        return abs(value.evaluate(dict.fromkeys(value.symbols, _TYPICAL_SIZE if value.is_plain else 30)))
    except (ArithmeticError, ValueError):
        return _TYPICAL_SIZE


def _strides(nest: ir.Map, where: Where) -> list[list[int]]:
    """For each access to memory outside the nest, how many bytes it moves with a step along each axis."""
    private = {s.container.name for s in walk(nest.body) if isinstance(s, ir.Allocate)}
    elements = [
        s.source if isinstance(s, ir.Load) else s.target for s in walk(nest.body) if isinstance(s, ir.Load | ir.Store)
    ]
    found = {}
    for element in (element for element in elements if element.container not in private):
        container = where.containers[element.container]
        lines = [(container.address(element.index).linear_in(name), span) for name, span in nest.axes]
        strides = tuple(
            _LINE_BYTES if line is None else _typical(line[0] * span.step) * container.dtype.itemsize
            for line, span in lines
        )
        found[element.container, strides] = list(strides)
    return list(found.values())


def arranged(nest: ir.Map, where: Where, log: Explanation) -> ir.Map:
    if nest.schedule is not ScheduleType.Default:
        log.note("rearrange", name_of(nest.origin), f"its schedule was set to {nest.schedule.name}", applied=False)
        return nest
    innermost = not any(isinstance(statement, ir.Map | ir.Loop | ir.Repeat) for statement in walk(nest.body))
    if len(nest.axes) < 2 or not innermost or as_copy(nest, where.containers) is not None:
        return nest
    nest = _reordered(nest, where, log)
    return nest if as_matrix_product(nest, where.containers) is not None else _tiled(nest, where, log)


def _is_short(nest: ir.Map, axis: int, limit: int = _SHORT_AXIS) -> bool:
    return (nest.axes[axis][1].steps.value or limit) < limit


def _reordered(nest: ir.Map, where: Where, log: Explanation) -> ir.Map:
    """Innermost goes the axis along which the fewest new cache lines are touched. The others keep their order."""
    strides = _strides(nest, where)
    cost = [sum(min(access[axis], _LINE_BYTES) for access in strides) for axis in range(len(nest.axes))]
    long = [axis for axis in range(len(nest.axes)) if not _is_short(nest, axis) and cost[axis]]
    if not long or _is_short(nest, len(nest.axes) - 1):
        return nest
    best = min(reversed(long), key=cost.__getitem__)
    if best != len(nest.axes) - 1 and cost[best] < cost[-1]:
        with log.trying("interchange", name_of(nest.origin)):
            name = ir.user_name(nest.axes[best][0])
            nest = interchange(nest, [*(axis for axis in range(len(cost)) if axis != best), best], where)
            log.note("interchange", name_of(nest.origin), f"{name} has the shortest strides, so it goes innermost")
    return nest


def _tiled(nest: ir.Map, where: Where, log: Explanation) -> ir.Map:
    strides, rank = _strides(nest, where), len(nest.axes)
    if not symbols_among(*(span for _, span in nest.axes)).isdisjoint(name for name, _ in nest.axes):
        return nest  # it is a triangle, or tiled already
    across = {
        access.index(min(filter(None, access)))
        for access in strides
        if access[-1] >= _LINE_BYTES and min(filter(None, access)) < _LINE_BYTES
    }
    if across:
        axes, level, cause = {*across, rank - 1}, 1, "arrays are walked in different directions"
    elif any(
        not access[0] and sum(bool(s) and not _is_short(nest, a) for a, s in enumerate(access)) > 1
        for access in strides
    ):
        axes, level, cause = set(range(rank)), 2, "a matrix is swept again and again"
    else:
        return nest
    axes = {axis for axis in axes if not _is_short(nest, axis)}

    def footprint(size: int) -> int:
        moving = [[access[axis] for axis in axes if access[axis]] for access in strides]
        return sum(min(*steps, _LINE_BYTES) * size ** len(steps) for steps in moving if steps)

    size = next((size for size in (256, 128, 64, 32) if footprint(size) <= cache_bytes(level)), 16)
    axes = {axis for axis in axes if not _is_short(nest, axis, 2 * size)}
    if len(axes) > 1:
        with log.trying("tile", name_of(nest.origin)):
            nest = collapse(tile(nest, [as_poly(size) if axis in axes else None for axis in range(rank)], where), where)
            room = f"{footprint(size) >> 10} of the level {level} cache's {cache_bytes(level) >> 10} KiB"
            log.note("tile", name_of(nest.origin), f"{cause}; tiles of {size} take {room}")
    return nest
