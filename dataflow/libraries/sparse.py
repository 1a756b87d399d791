"""Products with a sparse matrix that is given as the three plain arrays of the CSR format."""

from __future__ import annotations

from typing import Any

from dataflow import lazy, library
from dataflow.compiler.algebra import ONE, ZERO, Span
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.typed import literal
from dataflow.libraries.operation import Operands, Operation, is_nonzero
from dataflow.numpy_frontend.core.scalars import scalar
from dataflow.numpy_frontend.library.entries import Operand
from dataflow.numpy_frontend.library.reductions import accumulator
from dataflow.numpy_frontend.library.tracing import np, traced
from dataflow.properties import Property

__all__ = ["CSRMM", "CSRMV"]


class _SparseProduct(Operation):
    required, outputs, factors = ("_a_rows", "_a_cols", "_a_vals", "_b"), ("_c",), ("alpha", "beta")
    alpha = Property(default=1, desc="The factor of the product")
    beta = Property(default=0, desc="The factor of `_cin`")

    def __init__(self, name: str, location: Any = None, alpha: Any = 1, beta: Any = 0) -> None:
        super().__init__(name, inputs=[*self.required, *["_cin"] * is_nonzero(beta)], location=location)
        self.alpha, self.beta = alpha, beta

    def times(self, given: Operands, dense: Operand) -> Operand:
        b, (rows, columns, values) = given.builder, (given.raw(name, 1).array for name in self.required[:3])
        dtype = np.result_type(values.dtype, dense.dtype, given.output.container.dtype)
        right, shape = dense.to(dtype).array, (rows.shape[0] - ONE, *dense.shape[1:])
        totals = accumulator(b, shape, literal(dtype.type(0)))
        with b.each(shape[:1]) as (row,):
            first, stop = (b.index(rows.at((row + step,)), "a position") for step in (ZERO, ONE))
            inside = non_negative(first, columns.shape[0] - stop, values.shape[0] - stop)
            b.require(inside, IndexError, "row ", row, " has the positions ", first, ":", stop, ", out of bounds")
            with b.loop(Span(first, stop - 1)) as at:
                column, value = b.index(columns.at((at,)), "a column"), values.at((at,))
                inside = non_negative(column, right.shape[0] - 1 - column)
                b.require(inside, IndexError, "row ", row, " has the column ", column, ", out of bounds")
                with b.each(shape[1:]) as rest:
                    totals.put((row, *rest), scalar(b, "multiply", value, right.at((column, *rest))), "add")
        return given.blend(self.alpha, traced(b, totals), self.beta, "_cin")


class CSRMV(_SparseProduct, kind="csrmv"):
    """`_c = alpha * (a @ _b) + beta * _cin`, for a vector `_b`."""

    def compute(self, given: Operands) -> Operand:
        return self.times(given, given.raw("_b", 1))


class CSRMM(_SparseProduct, kind="csrmm"):
    """`_c = alpha * (a @ _b) + beta * _cin`, for a matrix `_b`."""

    transB = Property(dtype=bool, desc="Whether to transpose `_b`")

    def __init__(self, name: str, location: Any = None, transB: bool = False, alpha: Any = 1, beta: Any = 0) -> None:
        super().__init__(name, location, alpha, beta)
        self.transB = transB

    def compute(self, given: Operands) -> Operand:
        dense = given.raw("_b", 2)
        return self.times(given, dense.T if self.transB else dense)


lazy.submodules(__name__, "nodes csrmm csrmv nodes.csrmm nodes.csrmv")
library.register_library(__name__, "sparse")
