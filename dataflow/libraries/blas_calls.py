"""What `blas.gemm(...)` and its kin do inside a program, as entries of the jit's table of functions."""

from __future__ import annotations

from typing import Any

from dataflow import dtypes
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.values import is_dynamic
from dataflow.numpy_frontend.library.entries import Operand, delivered
from dataflow.numpy_frontend.library.tracing import np, traced


def _blend(b: Builder, alpha: Operand, new: Operand, beta: Any, out: Operand, name: str) -> None:
    """`out = alpha * new + beta * out`. As in BLAS, the old values count for nothing if `beta` is 0, even NaN."""
    result, factor = alpha * new, traced(b, beta)
    if is_dynamic(beta):
        result = result + np.where(factor != 0, factor * out, 0)
    elif beta != 0:
        result = result + factor * out
    delivered(b, result, out.value, name)


def gemm(
    b: Builder,
    A: Operand,
    B: Operand,
    C: Operand,
    alpha: Operand = 1,
    beta: Any = 0,
    trans_a: bool = False,
    trans_b: bool = False,
) -> None:
    _blend(b, alpha, (A.mT if trans_a else A) @ (B.mT if trans_b else B), beta, C, "gemm")


def gemv(b: Builder, A: Operand, x: Operand, y: Operand, alpha: Operand, beta: Any, trans: bool | None = None) -> None:
    if trans is None:
        fits = [x.shape == (size,) for size in A.shape]
        if all(fits):  # DaCe would transpose it, which few expect
            raise CodeError("the shapes do not tell whether gemv should transpose a square matrix. Pass trans=.")
        trans = fits[0]
    _blend(b, alpha, (A.T if trans else A) @ x, beta, y, "gemv")


def dot(b: Builder, x: Operand, y: Operand, result: Operand, acctype: Any = None) -> None:
    dtype = np.result_type(x.dtype, y.dtype, result.dtype) if acctype is None else dtypes.typeclass(acctype).dtype
    delivered(b, np.broadcast_to(x.to(dtype) @ y.to(dtype), (1,) * result.ndim), result.value, "dot")


def axpy(b: Builder, a: Operand, x: Operand, y: Operand, result: Operand) -> None:
    delivered(b, a * x + y, result.value, "axpy")


def ger(b: Builder, A: Operand, x: Operand, y: Operand, output: Operand, alpha: Operand) -> None:
    delivered(b, alpha * np.outer(x, y) + A, output.value, "ger")
