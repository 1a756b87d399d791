"""Stencils and sweeps on grids."""

import dace
import numpy as np

from dace_programs.registry import inputs_of

N, T, NX, NY, I, J, K = map(dace.symbol, ["N", "T", "NX", "NY", "I", "J", "K"])  # noqa: E741


@dace.program
def jacobi2d(A: dace.float64[N, N], B: dace.float64[N, N]):
    """Five-point relaxation with slices and a time loop."""
    for _ in range(T):
        B[1:-1, 1:-1] = 0.25 * (A[:-2, 1:-1] + A[2:, 1:-1] + A[1:-1, :-2] + A[1:-1, 2:])
        A[1:-1, 1:-1] = 0.5 * B[1:-1, 1:-1] + 0.125 * (B[:-2, 1:-1] + B[2:, 1:-1] + B[1:-1, :-2] + B[1:-1, 2:])


@inputs_of(jacobi2d, small=(11, 3), large=(700, 40))
def _inputs(rng, n, t):
    return {"A": rng.random((n, n)), "B": rng.random((n, n)), "N": n, "T": t}


@dace.program
def heat3d(steps: dace.int32, U: dace.float64[N, N, N]):
    """Seven-point diffusion with dace.map loops."""
    V = np.empty_like(U)
    for _ in range(steps):
        for i, j, k in dace.map[1 : N - 1, 1 : N - 1, 1 : N - 1]:
            V[i, j, k] = 0.4 * U[i, j, k] + 0.1 * (
                U[i - 1, j, k] + U[i + 1, j, k] + U[i, j - 1, k] + U[i, j + 1, k] + U[i, j, k - 1] + U[i, j, k + 1]
            )
        U[1:-1, 1:-1, 1:-1] = V[1:-1, 1:-1, 1:-1]


@inputs_of(heat3d, small=(7, 3), large=(100, 20))
def _inputs(rng, n, t):
    return {"steps": t, "U": rng.random((n, n, n)), "N": n}


@dace.program
def wave2d(
    ex: dace.float64[NX, NY + 1], ey: dace.float64[NX + 1, NY], h: dace.float64[NX, NY], source: dace.float64[T]
):
    """Electromagnetic waves on a staggered grid: augmented slices and a source term."""
    for t in range(T):
        ey[0, :] = source[t]
        ey[1:NX, :] -= 0.4 * (h[1:, :] - h[:-1, :])
        ex[:, 1:NY] -= 0.4 * (h[:, 1:] - h[:, :-1])
        h -= 0.6 * (ex[:, 1:] - ex[:, :-1] + ey[1:, :] - ey[:-1, :])


@inputs_of(wave2d, small=(7, 9, 4), large=(500, 600, 60))
def _inputs(rng, x, y, t):
    return {
        "ex": rng.random((x, y + 1)),
        "ey": rng.random((x + 1, y)),
        "h": rng.random((x, y)),
        "source": rng.random(t),
        "NX": x,
        "NY": y,
        "T": t,
    }


@dace.program
def columns(mix: dace.float64[I, J, K], q: dace.float64[I, J, K], dt: dace.float64):
    """Implicit vertical mixing: a tridiagonal sweep down and up every column."""
    upper = np.ndarray((I, J, K), dtype=np.float64)
    pivot = 1.0 + dt * mix[:, :, 0]
    upper[:, :, 0] = -dt * mix[:, :, 0] / pivot
    q[:, :, 0] /= pivot
    for k in range(1, K):
        lower = -dt * mix[:, :, k - 1]
        pivot[:] = 1.0 - lower + dt * mix[:, :, k] - lower * upper[:, :, k - 1]
        upper[:, :, k] = -dt * mix[:, :, k] / pivot
        q[:, :, k] = (q[:, :, k] - lower * q[:, :, k - 1]) / pivot
    for k in range(K - 2, -1, -1):
        q[:, :, k] -= upper[:, :, k] * q[:, :, k + 1]


@inputs_of(columns, small=(4, 5, 6), large=(150, 150, 60))
def _inputs(rng, i, j, k):
    return {"mix": rng.random((i, j, k)), "q": rng.random((i, j, k)), "dt": 0.3, "I": i, "J": j, "K": k}


@dace.program
def diffusion(field: dace.float64[I + 4, J + 4, K], coeff: dace.float64[I, J, K], out: dace.float64[I, J, K]):
    """Fourth-order horizontal diffusion with a flux limiter."""
    lap = field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2] - 4.0 * field[1:-1, 1:-1]
    dx = lap[1:, 1:-1] - lap[:-1, 1:-1]
    fx = np.where(dx * (field[2:-1, 2:-2] - field[1:-2, 2:-2]) < 0, dx, 0.0)
    dy = lap[1:-1, 1:] - lap[1:-1, :-1]
    fy = np.where(dy * (field[2:-2, 2:-1] - field[2:-2, 1:-2]) < 0, dy, 0.0)
    out[:] = field[2:-2, 2:-2] - coeff * (fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1])


@inputs_of(diffusion, small=(5, 6, 3), large=(200, 200, 80))
def _inputs(rng, i, j, k):
    return {
        "field": rng.random((i + 4, j + 4, k)),
        "coeff": rng.random((i, j, k)),
        "out": np.zeros((i, j, k)),
        "I": i,
        "J": j,
        "K": k,
    }
