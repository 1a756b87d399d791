"""The programs of programs.py as one would write them for parallel Numba, with the arguments in the same order."""

import numpy as np
from numba import njit, prange

# The freedoms that the graphs' reductions and multiply-adds have; NaN and infinities still count.
parallel = njit(parallel=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@parallel
def _five_points(A, B, N):
    for i in prange(1, N - 1):
        for j in range(1, N - 1):
            B[i, j] = 0.2 * (A[i, j] + A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])


@njit
def jacobi_2d(A, B, N, T):
    for _ in range(T):
        _five_points(A, B, N)
        _five_points(B, A, N)


@parallel
def _seven_points(A, B, N):
    for i in prange(1, N - 1):
        for j in range(1, N - 1):
            for k in range(1, N - 1):
                across = A[i - 1, j, k] + A[i + 1, j, k] + A[i, j - 1, k] + A[i, j + 1, k]
                B[i, j, k] = 0.25 * A[i, j, k] + 0.125 * (across + A[i, j, k - 1] + A[i, j, k + 1])


@njit
def heat_3d(A, B, N, T):
    for _ in range(T):
        _seven_points(A, B, N)
        _seven_points(B, A, N)


@parallel
def blur(A, B, N):
    rows = np.empty((N, N - 2))
    for i in prange(N):
        for j in range(N - 2):
            rows[i, j] = (A[i, j] + A[i, j + 1] + A[i, j + 2]) * (1.0 / 3.0)
    for i in prange(N - 2):
        for j in range(N - 2):
            B[i, j] = (rows[i, j] + rows[i + 1, j] + rows[i + 2, j]) * (1.0 / 3.0)


@parallel
def softmax(A, B, N):
    for i in prange(N):
        peak, total = A[i].max(), 0.0
        for j in range(N):
            B[i, j] = np.exp(A[i, j] - peak)
            total += B[i, j]
        for j in range(N):
            B[i, j] /= total


@njit
def matrix_product(A, B, C, N):
    """Numba hands this to SciPy's BLAS."""
    np.dot(A, B, C)
