"""A compiled test of a large compressed level. SciPy's arrays can change at any time, so each call has to look."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from codegen.expr import INT64, DType, Expr, cast, op
from dataflow.algebra.poly import ONE, ZERO, Poly, maximum, minimum, var
from dataflow.algebra.span import Span
from dataflow.frontend.emitter import Emitter
from dataflow.ir import nodes as ir
from dataflow.runtime.build import compiled


def is_sound_and_sorted(positions: np.ndarray, coordinates: np.ndarray, size: int) -> bool:
    """Takes at least two coordinates. They are sorted if they only ever fall where a fibre begins."""
    if positions[0] != 0 or positions[-1] != len(coordinates) or positions.dtype != coordinates.dtype:
        return False
    found = np.array([0, coordinates[0], coordinates[0], 0, 0], coordinates.dtype)
    _screen(coordinates.dtype)(positions, coordinates, found[0:1], found[1:2], found[2:3], found[3:4], found[4:5])
    falls, greatest, least, allowed_falls, falling_positions = found.tolist()
    return bool(falls == allowed_falls and not falling_positions and least >= 0 and greatest < size)


@cache
def _screen(dtype: DType) -> Callable[..., None]:
    emitter, fibres, entries, at = Emitter(), var("fibres"), var("entries"), var("at")
    lengths = {"positions": fibres + 1, "coordinates": entries}
    lengths |= dict.fromkeys(("falls", "greatest", "least", "allowed_falls", "falling_positions"), ONE)
    arguments = tuple(ir.Container(emitter.fresh(name), dtype, (n,), (ONE,)) for name, n in lengths.items())
    emitter.containers.update((container.name, container) for container in arguments)

    def read(name: str, index: Poly) -> Expr:
        return emitter.load("item", ir.Element(name, (index,))).expr

    def note(name: str, value: Expr, reduction: str = "add") -> None:
        emitter.emit(ir.Store(ir.Element(name, (ZERO,)), cast(value, dtype), reduction))

    with emitter.nested() as each_entry:
        coordinate = read("coordinates", at + 1)
        note("falls", op("less_equal", coordinate, read("coordinates", at)))
        note("greatest", coordinate, "maximum")
        note("least", coordinate, "minimum")
    with emitter.nested() as each_fibre:
        begin, end = read("positions", at), read("positions", at + 1)
        note("falling_positions", op("less", end, begin))
        emitter.emit(ir.Let("begin", cast(begin, INT64)))
        first = maximum(1, minimum(var("begin"), entries - 1))
        falls = op("less_equal", read("coordinates", first), read("coordinates", first - 1))
        is_new = op("logical_and", op("less", begin, end), op("greater", ir.Index(var("begin")), ir.Index(ZERO)))
        note("allowed_falls", op("logical_and", is_new, falls))
    loops = (
        ir.Map((("at", Span.of_size(count)),), tuple(body))
        for count, body in ((entries - 1, each_entry), (fibres, each_fibre))
    )
    body = (ir.Region("sparse", tuple(loops), ir.Origin("the test of a sparse operand")),)
    return compiled(ir.Program("screen", arguments, (("fibres", INT64), ("entries", INT64)), body), tuple(lengths))
