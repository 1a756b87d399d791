"""Linear algebra in NumPy's style."""

import dace
import numpy as np

from dace_programs.registry import inputs_of

N, M, K, NNZ = map(dace.symbol, ["N", "M", "K", "NNZ"])


@dace.program
def gemm(alpha: dace.float64, beta: dace.float64, A: dace.float64[N, K], B: dace.float64[K, M], C: dace.float64[N, M]):
    """Scaled matrix product in NumPy style."""
    C[:] = alpha * A @ B + beta * C


@inputs_of(gemm, small=(9, 11, 7), large=(900, 1000, 800))
def _inputs(rng, n, m, k):
    return {
        "alpha": 1.5,
        "beta": 0.25,
        "A": rng.random((n, k)),
        "B": rng.random((k, m)),
        "C": rng.random((n, m)),
        "N": n,
        "M": m,
        "K": k,
    }


@dace.program
def rank_update(A: dace.float64[N, M], u: dace.float64[N], v: dace.float64[M], x: dace.float64[M]):
    """A rank-one update and two matrix-vector products, with a returned array."""
    A += np.multiply.outer(u, v)
    return (A @ x) @ A


@inputs_of(rank_update, small=(9, 12), large=(3500, 4000))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "u": rng.random(n), "v": rng.random(m), "x": rng.random(m), "N": n, "M": m}


@dace.program
def conjugate_gradient(A: dace.float64[N, N], b: dace.float64[N], x: dace.float64[N]):
    """Conjugate gradients with scalar temporaries and an early exit."""
    r = b - A @ x
    p = np.copy(r)
    old = np.dot(r, r)
    for _ in range(25):
        q = A @ p
        step = old / np.dot(p, q)
        x += step * p
        r -= step * q
        now = np.dot(r, r)
        if now < 1e-22:
            break
        p[:] = r + (now / old) * p
        old = now


@inputs_of(conjugate_gradient, small=(12,), large=(2800,))
def _inputs(rng, n):
    a = rng.random((n, n))
    return {"A": a + a.T + n * np.eye(n), "b": rng.random(n), "x": np.zeros(n), "N": n}


@dace.program
def correlation(data: dace.float64[N, M]):
    """Correlation matrix: reductions along an axis, broadcasting, a mask and a transpose."""
    mean = np.mean(data, axis=0)
    centred = data - mean
    spread = np.sqrt(np.sum(centred * centred, axis=0) / N)
    spread[spread <= 0.1] = 1.0
    centred[:] = centred / spread
    return np.transpose(centred) @ centred / N


@inputs_of(correlation, small=(14, 6), large=(2000, 700))
def _inputs(rng, n, m):
    data = rng.random((n, m))
    data[:, 2] *= 0.01
    return {"data": data, "N": n, "M": m}


@dace.program
def fourier(signal: dace.complex128[N * M]):
    """A dense Fourier transform of reshaped complex data, with two results."""
    angle = np.ndarray((N, N), dtype=np.float64)
    for i, j in dace.map[0:N, 0:N]:
        angle[i, j] = -6.283185307179586 * ((i * j) % N) / N
    spectrum = np.exp(1.0j * angle) @ np.reshape(signal, (N, M))
    power = np.real(spectrum * np.conj(spectrum))
    return spectrum, power


@inputs_of(fourier, small=(8, 3), large=(600, 400))
def _inputs(rng, n, m):
    return {"signal": rng.random(n * m) + 1j * rng.random(n * m), "N": n, "M": m}


@dace.program
def factor_and_solve(A: dace.float64[N, N], B: dace.float64[N, M], L: dace.float64[N, N], X: dace.float64[N, M]):
    """Cholesky factor and a solve through np.linalg."""
    L[:] = np.linalg.cholesky(A)
    X[:] = np.linalg.solve(A, B)


@inputs_of(factor_and_solve, small=(8, 3), large=(900, 100))
def _inputs(rng, n, m):
    a = rng.random((n, n))
    return {
        "A": a + a.T + 2 * n * np.eye(n),
        "B": rng.random((n, m)),
        "L": np.zeros((n, n)),
        "X": np.zeros((n, m)),
        "N": n,
        "M": m,
    }


@dace.program
def lu(A: dace.float64[N, N]):
    """LU factorisation in place, with dot products of triangular slices."""
    for i in range(N):
        for j in range(i):
            A[i, j] -= A[i, :j] @ A[:j, j]
            A[i, j] /= A[j, j]
        for j in range(i, N):
            A[i, j] -= A[i, :i] @ A[:i, j]


@inputs_of(lu, small=(10,), large=(450,))
def _inputs(rng, n):
    return {"A": rng.random((n, n)) + n * np.eye(n), "N": n}


@dace.program
def spmv(rows: dace.uint32[N + 1], cols: dace.uint32[NNZ], vals: dace.float64[NNZ], x: dace.float64[M]):
    """Compressed rows times a vector, with map bounds read from data."""
    y = np.zeros([N], dtype=np.float64)
    for i in dace.map[0:N]:
        for j in dace.map[rows[i] : rows[i + 1]]:
            y[i] += vals[j] * x[cols[j]]
    return y


@inputs_of(spmv, small=(10, 13, 5), large=(300_000, 100_000, 60))
def _inputs(rng, n, m, most):
    rows = np.concatenate([[0], np.cumsum(rng.integers(0, most, n))]).astype(np.uint32)
    nnz = int(rows[-1])
    return {
        "rows": rows,
        "cols": rng.integers(0, m, nnz).astype(np.uint32),
        "vals": rng.random(nnz),
        "x": rng.random(m),
        "N": n,
        "M": m,
        "NNZ": nnz,
    }
