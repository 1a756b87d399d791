"""Factorisations, solvers and dynamic programs."""

import numpy as np

from numpy_programs.registry import inputs_of


def _positive_definite(rng, n):
    a = rng.random((n, n))
    return (a + a.T) / 2 + n * np.eye(n)


def cholesky(a):
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


@inputs_of(cholesky, full=(330,), tiny=(7,))
def _(rng, n):
    return (_positive_definite(rng, n),)


def library_cholesky(a):
    a[:] = np.linalg.cholesky(a) + np.triu(a, k=1)


@inputs_of(library_cholesky, full=(1700,), tiny=(7,))
def _(rng, n):
    return (_positive_definite(rng, n),)


def lu_solve(a, b):
    n = a.shape[0]
    for i in range(n):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, n):
            a[i, j] -= a[i, :i] @ a[:i, j]
    x, y = np.zeros_like(b), np.zeros_like(b)
    for i in range(n):
        y[i] = b[i] - a[i, :i] @ y[:i]
    for i in range(n - 1, -1, -1):
        x[i] = (y[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x


@inputs_of(lu_solve, full=(220,), tiny=(7,))
def _(rng, n):
    return _positive_definite(rng, n), rng.random(n)


def triangular_solve(lower, x, b):
    for i in range(x.shape[0]):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]


@inputs_of(triangular_solve, full=(8000,), tiny=(7,))
def _(rng, n):
    lower = rng.random((n, n))
    np.fill_diagonal(lower, n)
    return lower, np.zeros(n), rng.random(n)


def gram_schmidt(a):
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n), dtype=a.dtype)
    for k in range(n):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return q, r


@inputs_of(gram_schmidt, full=(280, 230), tiny=(8, 5))
def _(rng, m, n):
    return (rng.standard_normal((m, n)),)


def durbin(r):
    y = np.empty_like(r)
    y[0] = alpha = -r[0]
    beta = 1.0
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


@inputs_of(durbin, full=(9000,), tiny=(9,))
def _(rng, n):
    return (0.5 / np.arange(2, n + 2),)


def conjugate_gradients(a, b, tolerance=1e-9, most_steps=200):
    x = np.zeros_like(b)
    r = b - a @ x
    p = r.copy()
    residual = r @ r
    steps = 0
    while steps < most_steps:
        ap = a @ p
        alpha = residual / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        previous, residual = residual, r @ r
        if np.sqrt(residual) < tolerance:
            break
        p = r + (residual / previous) * p
        steps += 1
    return x


@inputs_of(conjugate_gradients, full=(2500,), tiny=(7,), tolerance=1e-6)
def _(rng, n):
    a = rng.standard_normal((n, n)) / np.sqrt(2 * n)
    return a + a.T + 2.05 * np.eye(n), rng.random(n), 1e-9, 200


def floyd_warshall(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))


@inputs_of(floyd_warshall, full=(550,), tiny=(7,))
def _(rng, n):
    return (rng.integers(1, 999, (n, n), np.int32),)


def pairs_up(first, second):
    if first + second == 3:
        return 1
    return 0


def nussinov(bases):
    """The most base pairs that a strand of RNA can fold into."""
    n = bases.shape[0]
    table = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            table[i, j] = max(table[i, j - 1], table[i + 1, j])
            if i < j - 1:
                table[i, j] = max(table[i, j], table[i + 1, j - 1] + pairs_up(bases[i], bases[j]))
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


@inputs_of(nussinov, full=(100,), tiny=(9,))
def _(rng, n):
    return (rng.integers(0, 4, n, np.int32),)


def contour_integral(blocks, probe, points):
    """Two moments of the resolvent of a matrix polynomial, along a contour."""
    degree, n = blocks.shape[0] - 1, blocks.shape[1]
    zeroth = np.zeros(probe.shape, dtype=np.complex128)
    first = np.zeros(probe.shape, dtype=np.complex128)
    for z in points:
        matrix = np.zeros((n, n), dtype=np.complex128)
        for k in range(degree + 1):
            matrix += np.power(z, degree / 2 - k) * blocks[k]
        if n == probe.shape[1]:  # noqa: SIM108
            x = np.linalg.inv(matrix)
        else:
            x = np.linalg.solve(matrix, probe)
        if abs(z) < 1.0:
            x = -x
        zeroth += x
        first += z * x
    return zeroth, first


@inputs_of(contour_integral, full=(200, 250, 32), tiny=(5, 7, 3), tolerance=1e-8)
def _(rng, n, m, points):
    shapes = ((3, n, n), (n, m), (points,))
    return tuple(rng.random(shape) + 1j * rng.random(shape) for shape in shapes)
