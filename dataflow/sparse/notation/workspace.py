"""A dense workspace, or sparse accumulator, for one row of a result, as in Gustavson's matrix product."""

from collections.abc import Callable

import numpy as np

from codegen.expr import BOOL, INT64, UINT64, Const, DType, Expr, cast, identity, negated, op
from dataflow.compiler.algebra import ZERO, Poly, as_poly, minimum
from dataflow.compiler.ir.affine import less
from dataflow.sparse.notation.writer import Writer, expression

_INT32 = np.dtype("int32")
_LANES = 32
_COMPARISONS_PER_WORD = 16
"""Vectorised comparisons that cost as much as looking at one word of a bitmap."""
_WORDS_PER_ENTRY = 8
"""Words of a bitmap that cost as much to scan as one entry costs to extract."""
_DE_BRUIJN = 0x03F79D71B4CB0A89
"""Times a power of two, its top six bits tell which power that was."""
_EXPONENTS = tuple(sorted(range(64), key=lambda exponent: (_DE_BRUIJN << exponent) % 2**64 >> 58))

Write = Callable[[Poly, Poly, Expr], None]
"""Takes an entry's rank in its row, its column and its value."""


class RowCounter:
    """Counts different columns. Each is stamped with the number of the row that last met it, so nothing is cleared."""

    def __init__(self, writer: Writer, length: Poly) -> None:
        self.writer, self.stamps, self.rows = writer, writer.array("stamps", INT64, length), writer.cell("rows", 0)

    def start(self) -> None:
        self.stamp = self.rows.get() + 1
        self.rows.set(self.stamp)
        self.count = self.writer.cell("count", 0)

    def add(self, column: Poly, value: Callable[[], Expr]) -> None:
        stamp = self.writer.slot(self.stamps, column)
        self.count.set(self.count.get() + self.writer.count(less(stamp.get(), self.stamp)))
        stamp.set(self.stamp)


class Workspace:
    """Accumulates a row's values by column, and lists the columns that it has seen."""

    def __init__(self, writer: Writer, length: Poly, dtype: DType, reduction: str) -> None:
        self.writer, self.reduction, self.empty = writer, reduction, identity(reduction, dtype)
        self.words = writer.pin("words", length // 64 + 1)
        self.totals = writer.array("totals", dtype, length, zeroed=False)
        self.seen, self.bitmap = writer.array("seen", BOOL, length), writer.array("bitmap", UINT64, self.words)
        self.columns = writer.array("columns", _INT32, length + _LANES)
        self.exponents = writer.table("exponents", _INT32, _EXPONENTS)
        with writer.loop("column", ZERO, length) as column:
            writer.store(self.totals, [column], self.empty)

    def start(self) -> None:
        self.count = self.writer.cell("count", 0)

    def add(self, column: Poly, value: Callable[[], Expr]) -> None:
        writer, count = self.writer, self.count.get()
        writer.store(self.totals, [column], value(), self.reduction)
        writer.store(self.columns, [count], column)
        self.count.set(count + writer.count(negated(writer.read(self.seen, column))))
        writer.store(self.seen, [column], Const(True, BOOL))

    def drain(self, write: Write) -> None:
        """Writes the row in order, and clears the workspace. Neither sort branches on the order of the columns."""
        writer, count = self.writer, self.count.get()

        def take(rank: Poly, column: Poly) -> None:
            write(rank, column, writer.read(self.totals, column))
            writer.store(self.totals, [column], self.empty)
            writer.store(self.seen, [column], Const(False, BOOL))

        is_short = less(count * count, (self.words + count * _WORDS_PER_ENTRY) * _COMPARISONS_PER_WORD)
        writer.branch(is_short, lambda: self._by_ranking(count, take), lambda: self._by_bitmap(count, take))

    def _by_ranking(self, count: Poly, take: Callable[[Poly, Poly], None]) -> None:
        """A column's rank is the number of smaller ones, which vector units count quickly in a short row."""
        writer = self.writer
        with writer.loop("group", ZERO, writer.pin("groups", (count + _LANES - 1) // _LANES)) as group:
            first, ranks = group * _LANES, writer.array("ranks", _INT32, as_poly(_LANES))
            with writer.loop("other", ZERO, count) as other:
                column = writer.read(self.columns, other)
                with writer.loop("lane", ZERO, as_poly(_LANES)) as lane:
                    writer.store(ranks, [lane], op("less", column, writer.read(self.columns, first + lane)), "add")
            with writer.loop("lane", ZERO, writer.pin("lanes", minimum(_LANES, count - first))) as lane:
                take(writer.load(ranks, lane), writer.load(self.columns, first + lane))

    def _by_bitmap(self, count: Poly, take: Callable[[Poly, Poly], None]) -> None:
        writer, one = self.writer, Const(1, UINT64)
        with writer.loop("entry", ZERO, count) as entry:
            column = writer.load(self.columns, entry)
            bit = op("left_shift", one, cast(expression(column % 64), UINT64))
            writer.store(self.bitmap, [column // 64], bit, "bitwise_or")
        rank = writer.cell("rank", 0)
        with writer.loop("word", ZERO, self.words) as word, writer.repeat(64) as stop_if:
            bits = writer.read(self.bitmap, word)
            stop_if(op("equal", bits, Const(0, UINT64)))
            lowest = op("bitwise_and", bits, op("negative", bits))
            writer.store(self.bitmap, [word], op("bitwise_xor", bits, lowest))
            hashed = op("right_shift", op("multiply", lowest, Const(_DE_BRUIJN, UINT64)), Const(58, UINT64))
            take(at := rank.get(), word * 64 + writer.load(self.exponents, writer.pin("hashed", hashed)))
            rank.set(at + 1)
