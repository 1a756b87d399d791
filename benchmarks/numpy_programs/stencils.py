"""Stencils on regular grids, after PolyBench."""

import numpy as np

from numpy_programs.registry import inputs_of


def jacobi_1d(steps, a, b):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3


@inputs_of(jacobi_1d, full=(2500, 24000), tiny=(3, 11))
def _(rng, steps, n):
    return steps, rng.random(n), rng.random(n)


def jacobi_2d(steps, a, b):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


@inputs_of(jacobi_2d, full=(80, 500), tiny=(3, 9))
def _(rng, steps, n):
    return steps, rng.random((n, n)), rng.random((n, n))


def heat_3d(steps, u, rate):
    for _ in range(steps):
        centre = u[1:-1, 1:-1, 1:-1]
        u[1:-1, 1:-1, 1:-1] = centre + rate * (
            (u[2:, 1:-1, 1:-1] - 2.0 * centre + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] - 2.0 * centre + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] - 2.0 * centre + u[1:-1, 1:-1, :-2])
        )


@inputs_of(heat_3d, full=(50, 70), tiny=(3, 7))
def _(rng, steps, n):
    return steps, rng.random((n, n, n)), 0.125


def fdtd_2d(ex, ey, hz, source):
    for t in range(source.shape[0]):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


@inputs_of(fdtd_2d, full=(100, 400, 450), tiny=(3, 7, 9))
def _(rng, steps, nx, ny):
    return *rng.random((3, nx, ny)).copy(), np.sin(np.arange(steps) / 7)


def seidel_2d(steps, a):
    n = a.shape[0]
    for _ in range(steps):
        for i in range(1, n - 1):
            above = a[i - 1, :-2] + a[i - 1, 1:-1] + a[i - 1, 2:]
            a[i, 1:-1] += above + a[i, 2:] + a[i + 1, :-2] + a[i + 1, 1:-1] + a[i + 1, 2:]
            for j in range(1, n - 1):
                a[i, j] = (a[i, j] + a[i, j - 1]) / 9.0


@inputs_of(seidel_2d, full=(10, 170), tiny=(2, 8))
def _(rng, steps, n):
    return steps, rng.random((n, n))


def adi(steps, u):
    """Alternating-direction implicit diffusion: tridiagonal solves along the columns, and then along the rows."""
    n = u.shape[0]
    v, p, q = np.ones_like(u), np.zeros_like(u), np.ones_like(u)
    r = 0.5 * n * n / steps
    off, diagonal = -r / 2, 1.0 + r
    for _ in range(steps):
        for j in range(1, n - 1):
            pivot = off * p[1:-1, j - 1] + diagonal
            p[1:-1, j] = -off / pivot
            right = (1.0 + 2.0 * off) * u[j, 1:-1] - off * (u[j, :-2] + u[j, 2:])
            q[1:-1, j] = (right - off * q[1:-1, j - 1]) / pivot
        for j in range(n - 2, 0, -1):
            v[j, 1:-1] = p[1:-1, j] * v[j + 1, 1:-1] + q[1:-1, j]
        for j in range(1, n - 1):
            pivot = off * p[1:-1, j - 1] + diagonal
            p[1:-1, j] = -off / pivot
            right = (1.0 + 2.0 * off) * v[1:-1, j] - off * (v[:-2, j] + v[2:, j])
            q[1:-1, j] = (right - off * q[1:-1, j - 1]) / pivot
        for j in range(n - 2, 0, -1):
            u[1:-1, j] = p[1:-1, j] * u[1:-1, j + 1] + q[1:-1, j]


@inputs_of(adi, full=(25, 220), tiny=(2, 8), tolerance=1e-8)
def _(rng, steps, n):
    return steps, rng.random((n, n))


def game_of_life(board, steps):
    for _ in range(steps):
        rows = board + np.roll(board, 1, axis=0) + np.roll(board, -1, axis=0)
        neighbours = rows + np.roll(rows, 1, axis=1) + np.roll(rows, -1, axis=1) - board
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.int32)
    return board


@inputs_of(game_of_life, full=(600, 150), tiny=(9, 3))
def _(rng, n, steps):
    return (rng.random((n, n)) < 0.4).astype(np.int32), steps
