"""A compiled test of a large compressed level. SciPy's arrays can change at any time, so each call has to look."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from codegen.expr import INT64, Const, DType, Expr, all_of, cast, op
from dataflow.compiler.algebra.poly import ONE, ZERO, Poly, maximum, minimum, var
from dataflow.compiler.algebra.span import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import Typed
from dataflow.dtypes import ScheduleType
from dataflow.runtime.build import compiled

_FIBRES, _ENTRIES = var("fibres"), var("entries")
_FINDINGS = ("falls", "greatest", "least", "allowed_falls", "falling_positions")
_BLOCKS = 64


def is_sound_and_sorted(positions: np.ndarray, coordinates: np.ndarray, size: int) -> bool:
    """Takes at least two coordinates. They are sorted if they only ever fall where a fibre begins."""
    if positions[0] != 0 or positions[-1] != len(coordinates) or positions.dtype != coordinates.dtype:
        return False
    found = np.array([0, coordinates[0], coordinates[0], 0, 0], coordinates.dtype)
    _screen(coordinates.dtype)(positions, coordinates, *found[:, None])
    falls, greatest, least, allowed_falls, falling_positions = found.tolist()
    return bool(falls == allowed_falls and not falling_positions and least >= 0 and greatest < size)


class _Screen:
    """Works block by block, so that the look at where fibres begin finds the coordinates in the cache."""

    def __init__(self, dtype: DType) -> None:
        self.emitter, self.dtype = Emitter(), dtype
        lengths = {"positions": _FIBRES + 1, "coordinates": _ENTRIES} | dict.fromkeys(_FINDINGS, ONE)
        self.arguments = tuple(
            ir.Container(self.emitter.fresh(name), dtype, (n,), (ONE,)) for name, n in lengths.items()
        )
        self.emitter.containers.update((container.name, container) for container in self.arguments)

    def program(self) -> ir.Program:
        first, stop = (minimum((var("block") + at) * (_FIBRES // _BLOCKS + 1), _FIBRES) for at in (0, 1))
        with self.emitter.nested() as block:
            begin, end = (self.clamped(self.read("positions", at), _ENTRIES) for at in (first, stop))
            with self.emitter.counted("entry", Span(begin, end - 1)) as entry:
                self.entry(entry)
            with self.emitter.counted("fibre", Span(first, stop - 1)) as fibre:
                self.fibre(fibre)
        blocks = ir.Map((("block", Span.of_size(_BLOCKS)),), tuple(block), ScheduleType.CPU_Multicore)
        body = (ir.Region("sparse", (blocks,), ir.Origin("the test of a sparse operand")),)
        return ir.Program("screen", self.arguments, (("fibres", INT64), ("entries", INT64)), body)

    def entry(self, at: Poly) -> None:
        coordinate = self.read("coordinates", at)
        self.note("falls", op("less_equal", coordinate, self.read("coordinates", at - 1)))
        self.note("greatest", coordinate, "maximum")
        self.note("least", coordinate, "minimum")

    def fibre(self, at: Poly) -> None:
        begin, end = self.read("positions", at), self.read("positions", at + 1)
        first = self.clamped(begin, _ENTRIES - 1)
        falls = op("less_equal", self.read("coordinates", first), self.read("coordinates", first - 1))
        self.note("allowed_falls", all_of(op("less", begin, end), op("greater", begin, Const(0, self.dtype)), falls))
        self.note("falling_positions", op("less", end, begin))

    def clamped(self, position: Expr, most: Poly) -> Poly:
        """The positions are not known to be sound yet."""
        return maximum(1, minimum(self.emitter.index(Typed(position), "a position"), most))

    def read(self, name: str, index: Poly) -> Expr:
        return self.emitter.load("item", ir.Element(name, (index,))).expr

    def note(self, finding: str, value: Expr, reduction: str = "add") -> None:
        self.emitter.emit(ir.Store(ir.Element(finding, (ZERO,)), cast(value, self.dtype), reduction))


@cache
def _screen(dtype: DType) -> Callable[..., None]:
    program = _Screen(dtype).program()
    return compiled(program, [argument.name for argument in program.arguments])
