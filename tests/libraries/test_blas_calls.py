"""`blas.gemm` and its kin, called inside programs."""

import numpy as np
import pytest

import dataflow as df
from dataflow.libraries import blas

N, M = df.symbol("N"), df.symbol("M")


@df.program
def calls(A: df.float64[N, M], x: df.float64[N], y: df.float64[M], C: df.float64[M, M], r: df.float64[1], beta: float):
    blas.gemm(A, A, C, 2, beta, trans_a=True)
    blas.gemv(A, x, y, 0.5, 3)
    df.libraries.blas.Gemv(A, y, x, 1, 0)
    blas.axpy(2, y, y, y)
    blas.ger(A, x, y, A, -1)
    blas.dot(x, x, r)


def test_calls_agree_with_numpy():
    rng = np.random.default_rng(0)
    for function in (calls, calls.to_sdfg()):
        for beta in (0.0, 2.0):
            A, x, y, r = rng.random((3, 3)), rng.random(3), rng.random(3), np.zeros(1)
            C, u = np.full((3, 3), 1.0 if beta else np.nan), 0.5 * A.T @ x + 3 * y
            expected = A - np.outer(A @ u, 3 * u), A @ u, 3 * u, 2 * A.T @ A + beta, [(A @ u) @ (A @ u)]
            function(A=A, x=x, y=y, C=C, r=r, beta=beta)
            for found, wanted in zip((A, x, y, C, r), expected, strict=True):
                np.testing.assert_allclose(found, wanted)
    assert blas.gemm.Gemm is blas.nodes.gemm.Gemm is blas.Gemm
    assert not blas.environments.openblas.OpenBLAS.is_installed()


def test_a_square_gemv_must_say_whether_it_transposes():
    @df.program
    def square(A: df.float64[N, N], x: df.float64[N], y: df.float64[N]):
        blas.gemv(A, x, y, 1, 0)

    with pytest.raises(Exception, match="Pass trans="):
        square.to_sdfg()
