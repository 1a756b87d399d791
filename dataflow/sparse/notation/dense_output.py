"""Writing the results of an operation into a dense array."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from codegen.expr import FLOAT64, INT64, Const, DType, Expr, cast, identity, op
from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.python.arithmetic import fitted
from dataflow.compiler.python.typed import Typed
from dataflow.sparse.notation.operands import Dense
from dataflow.sparse.notation.patterns import EVERYWHERE
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.state import Locate, Output
from dataflow.sparse.notation.writer import Writer, expression


def float_product(factors: list[Poly]) -> Expr:
    """A product in floating point, where it cannot overflow."""
    product: Expr = Const(1.0, FLOAT64)
    for factor in factors:
        product = op("multiply", product, cast(expression(factor), FLOAT64))
    return product


def skipped_any(problem: Problem, visits: Expr) -> Expr:
    """Whether a reduction that visited so many points has skipped any, and so an implicit zero."""
    points = float_product([problem.extents[name] for name in problem.notation.reduced])
    return op("less", cast(visits, FLOAT64), points)


def as_term(writer: Writer, value: Typed, dtype: DType, reduction: str | None) -> Expr:
    """A value of the body in the output's type. An integer that had wrapped round could win a maximum wrongly."""
    if reduction not in ("maximum", "minimum") or dtype.kind not in "iu" or np.can_cast(value.dtype, dtype):
        return fitted(writer.emitter, value, dtype)
    own, wanted = np.iinfo(value.dtype), np.iinfo(dtype)
    ends = Const(max(own.min, wanted.min), value.dtype), Const(min(own.max, wanted.max), value.dtype)
    loser, winner = ends if reduction == "maximum" else ends[::-1]
    term = writer.emitter.let("term", value).expr
    fits = op("less_equal" if reduction == "maximum" else "greater_equal", term, winner)
    writer.emitter.check(fits, OverflowError, f"has a {reduction} that does not fit in {dtype}. Pass a wider output.")
    return cast(op(reduction, term, loser), dtype)


class DenseOutput(Output):
    takes_any_order = True

    def __init__(self, writer: Writer, problem: Problem, array: Dense) -> None:
        self.writer, self.problem, self.array, self.notation = writer, problem, array, problem.notation
        self.dtype = array.dtype
        self.kept = {name: problem.extents[name] for name in self.notation.kept}
        self.visits = ""

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Around the loops: accounts for the implicit zeros at the points that they skip."""
        writer, problem, reduction = self.writer, self.problem, self.notation.reduction
        if problem.starts_empty and reduction in ("maximum", "minimum"):
            self.fill(identity(reduction, self.dtype))
        elif reduction is None and problem.pattern != EVERYWHERE and not problem.starts_empty:
            self.fill(Const(0, self.dtype))
        if problem.counts_zeros:
            self.visits = writer.array("visits", INT64, *self.kept.values())
        yield
        if problem.counts_zeros:
            with writer.map(self.kept) as at, writer.when(skipped_any(problem, writer.read(self.visits, *at.values()))):
                self.store(lambda index: index.subs(at), Const(0, self.dtype), reduction)

    def fill(self, value: Expr) -> None:
        with self.writer.map(self.kept) as at:
            self.store(lambda index: index.subs(at), value, None)

    def store(self, at: Locate, value: Expr, reduction: str | None) -> None:
        index = self.array.at(tuple(map(at, self.notation.target.index)))
        self.writer.store(self.array.container.name, index, value, reduction)

    def put(self, at: Locate, value: Callable[[], Typed]) -> None:
        reduction = self.notation.reduction
        self.store(at, as_term(self.writer, value(), self.dtype, reduction), reduction)
        if self.visits:
            self.writer.store(self.visits, [at(var(name)) for name in self.kept], 1, "add")


class Subtotal(Output):
    """Adds up the points of one element, for a co-iteration that stores the sum itself."""

    takes_any_order = True

    def __init__(self, writer: Writer, dtype: DType) -> None:
        self.writer, self.dtype, self.nothing = writer, dtype, identity("add", dtype)
        self.cell = writer.cell("total", self.nothing, dtype).element.container

    def put(self, at: Locate, value: Callable[[], Typed]) -> None:
        self.writer.store(self.cell, (), as_term(self.writer, value(), self.dtype, "add"), "add")

    def value(self) -> Expr:
        return self.writer.read(self.cell)
