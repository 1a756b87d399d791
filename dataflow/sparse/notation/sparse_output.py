"""Assembly of a sparse result. The loops run twice: a symbolic phase sizes it, and a numeric phase writes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from codegen.expr import INT64, Const, Expr, identity
from dataflow.compiler.algebra import ONE, ZERO, Poly, minimum
from dataflow.compiler.ir.affine import less
from dataflow.compiler.python.typed import Typed
from dataflow.sparse.notation.dense_output import as_term, skipped_any
from dataflow.sparse.notation.operands import Result
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.schedule import output_axes
from dataflow.sparse.notation.state import Locate, Output
from dataflow.sparse.notation.workspace import RowCounter, Workspace
from dataflow.sparse.notation.writer import Slot, Writer
from dataflow.sparse.tensors.results import Layout

_MOST_COUNTED = 1 << 52
"""No memory holds so many entries. A part's count stops here, so that neither it nor the sum of all can wrap round."""


def layout_of(problem: Problem, result: Result) -> Layout:
    axes, in_order = output_axes(problem.notation, problem.schedule)
    gathers = in_order == len(axes) - 1 and problem.workspace and not problem.counts_zeros
    has_rows = len(axes) > 1 and in_order > 0 and (result.format.levels[0], result.format.axes[0]) == ("dense", axes[0])
    is_sorted = gathers or in_order == len(axes)
    return Layout(axes, has_rows and is_sorted, is_sorted, problem.notation.reduction or "add", problem.counts_zeros)


class Arrays:
    """The program's results, as `tensors.results` takes them, with room for `count` entries."""

    def __init__(self, writer: Writer, result: Result, layout: Layout, count: Poly) -> None:
        self.writer, self.layout = writer, layout
        kinds = [(result.format.index_dtype, count, False)] * len(layout.axes) + [(result.dtype, count, False)]
        if layout.has_rows:
            kinds[0] = (INT64, result.shape[layout.axes[0]] + 1, True)
        *self.indices, self.values = (
            writer.array(f"__return_{at}", dtype, length, zeroed=zeroed, returned=True)
            for at, (dtype, length, zeroed) in enumerate(kinds)
        )

    def write(self, position: Poly, coordinates: Sequence[Poly], value: Expr) -> None:
        for array, coordinate in list(zip(self.indices, coordinates, strict=True))[self.layout.has_rows :]:
            self.writer.store(array, [position], coordinate)
        self.writer.store(self.values, [position], value)

    def move(self, source: Poly, target: Poly, count: Poly) -> None:
        """Moves entries towards the front."""
        for array in (*self.indices[self.layout.has_rows :], self.values):
            with self.writer.loop("entry", ZERO, count) as entry:
                self.writer.store(array, [target + entry], self.writer.read(array, source + entry))


class SparseOutput(Output):
    """Writes one part's entries from `cursor` on. Without arrays it is the symbolic phase, which only counts them."""

    def __init__(self, writer: Writer, problem: Problem, result: Result, cursor: Slot, arrays: Arrays | None) -> None:
        self.writer, self.problem, self.cursor, self.arrays, self.dtype = writer, problem, cursor, arrays, result.dtype
        self.layout = layout_of(problem, result)
        self.indices = [problem.notation.target.index[axis] for axis in self.layout.axes]
        self.in_order = output_axes(problem.notation, problem.schedule)[1]
        self.reduces = self.in_order == len(self.indices) < len(problem.schedule.loops)
        self.row: RowCounter | Workspace | None = None
        if self.layout.is_sorted and self.in_order < len(self.indices):
            length = result.shape[self.layout.axes[-1]]
            reduction = self.layout.reduction
            self.row = Workspace(writer, length, self.dtype, reduction) if arrays else RowCounter(writer, length)

    @contextmanager
    def around(self, depth: int, at: Locate) -> Iterator[None]:
        with ExitStack() as scope:
            if depth == self.in_order and self.reduces:
                scope.enter_context(self.reducing(at))
            elif depth == self.in_order and self.row is not None:
                scope.enter_context(self.gathering(at, self.row))
            yield
        if not self.arrays and depth < len(self.problem.schedule.loops):
            self.cursor.set(minimum(self.cursor.get(), _MOST_COUNTED))
        if depth == 1 and self.layout.has_rows and self.arrays:
            self.writer.store(self.arrays.indices[0], [at(self.indices[0]) + 1], self.cursor.get())

    @contextmanager
    def reducing(self, at: Locate) -> Iterator[None]:
        """The loops inside make one entry, if they visit anything."""
        writer, reduction, zero = self.writer, self.layout.reduction, Const(0, self.dtype)
        self.total = writer.cell("total", identity(reduction, self.dtype), self.dtype).element.container
        self.visits = writer.cell("visits", 0).element.container
        yield
        with writer.when(less(ZERO, writer.load(self.visits))):
            if self.problem.counts_zeros:
                with writer.when(skipped_any(self.problem, writer.read(self.visits))):
                    writer.store(self.total, (), zero, reduction)
            self.append(at, lambda: writer.read(self.total))

    @contextmanager
    def gathering(self, at: Locate, row: RowCounter | Workspace) -> Iterator[None]:
        """The loops inside make one row, in any order."""
        row.start()
        yield
        start, leading = self.cursor.get(), [at(index) for index in self.indices[:-1]]
        arrays = self.arrays
        if arrays and isinstance(row, Workspace):
            row.drain(lambda rank, column, value: arrays.write(start + rank, [*leading, column], value))
        self.cursor.set(start + row.count.get())

    def put(self, at: Locate, value: Callable[[], Typed]) -> None:
        def term() -> Expr:
            return as_term(self.writer, value(), self.dtype, self.layout.reduction)

        if self.row is not None:
            self.row.add(at(self.indices[-1]), term)
        elif self.reduces:
            self.writer.store(self.visits, (), 1, "add")
            if self.arrays:
                self.writer.store(self.total, (), term(), self.layout.reduction)
        else:
            self.append(at, term)

    def append(self, at: Locate, value: Callable[[], Expr]) -> None:
        position = self.cursor.get()
        if self.arrays:
            self.arrays.write(position, [at(index) for index in self.indices], value())
        self.cursor.set(position + 1)


class Estimate(Output):
    """A symbolic phase that adds only an upper bound to `cursor`, which is far cheaper than an exact count."""

    def __init__(self, cursor: Slot) -> None:
        self.cursor, self.reserve = cursor, self.add

    @staticmethod
    def serves(problem: Problem, result: Result) -> bool:
        """Whether the bound is of use. The points of inner loops that only reduce say little about the entries."""
        in_order = output_axes(problem.notation, problem.schedule)[1]
        return in_order < len(result.shape) or in_order == len(problem.schedule.loops)

    def put(self, at: Locate, value: Callable[[], Typed]) -> None:
        self.add(ONE)

    def add(self, count: Poly) -> None:
        self.cursor.set(minimum(self.cursor.get() + count, _MOST_COUNTED))
