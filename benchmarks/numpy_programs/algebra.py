"""Products of matrices and vectors, and statistics, after PolyBench."""

import numpy as np

from numpy_programs.registry import inputs_of


def gemm(alpha, beta, c, a, b):
    c[:] = alpha * a @ b + beta * c


@inputs_of(gemm, full=(1300, 1400, 1500), tiny=(5, 6, 7))
def _(rng, m, n, k):
    return 1.5, 1.2, rng.random((m, n)), rng.random((m, k)), rng.random((k, n))


def three_products(a, b, c, d):
    return a @ b @ c @ d


@inputs_of(three_products, full=(1100,), tiny=(5,))
def _(rng, n):
    return tuple(rng.random((n + k, n + k + 1)) for k in range(4))


def atax(a, x):
    return (a @ x) @ a


@inputs_of(atax, full=(8000, 9000), tiny=(5, 7))
def _(rng, m, n):
    return rng.random((m, n)), rng.random(n)


def gemver(alpha, beta, a, u1, v1, u2, v2, w, x, y, z):
    a += np.outer(u1, v1) + np.outer(u2, v2)
    x += beta * y @ a + z
    w += alpha * a @ x


@inputs_of(gemver, full=(4000,), tiny=(7,))
def _(rng, n):
    return 1.5, 1.2, rng.random((n, n)), *(rng.random(n) for _ in range(8))


def gesummv(alpha, beta, a, b, x):
    return alpha * a @ x + beta * b @ x


@inputs_of(gesummv, full=(4200,), tiny=(7,))
def _(rng, n):
    return 1.5, 1.2, rng.random((n, n)), rng.random((n, n)), rng.random(n)


def syrk(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


@inputs_of(syrk, full=(220, 200), tiny=(7, 5))
def _(rng, n, m):
    return 1.5, 1.2, rng.random((n, n)), rng.random((n, m))


def symm(alpha, beta, c, a, b):
    partial = np.empty(c.shape[1], dtype=c.dtype)
    c *= beta
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[:i, j] += alpha * b[i, j] * a[i, :i]
            partial[j] = b[:i, j] @ a[i, :i]
        c[i, :] += alpha * (b[i, :] * a[i, i] + partial)


@inputs_of(symm, full=(140, 160), tiny=(5, 7))
def _(rng, m, n):
    return 1.5, 1.2, rng.random((m, n)), rng.random((m, m)), rng.random((m, n))


def trmm(alpha, a, b):
    rows, columns = b.shape
    for i in range(rows):
        for j in range(columns):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    b *= alpha


@inputs_of(trmm, full=(220, 240), tiny=(5, 7))
def _(rng, m, n):
    return 1.5, rng.random((m, m)), rng.random((m, n))


def doitgen(a, c):
    nr, nq, width = a.shape
    a[:] = np.reshape(np.reshape(a, (nr, nq, 1, width)) @ c, (nr, nq, width))


@inputs_of(doitgen, full=(180, 160, 200), tiny=(3, 4, 5))
def _(rng, nr, nq, width):
    return rng.random((nr, nq, width)), rng.random((width, width))


def correlation(data):
    samples, m = data.shape
    deviation = np.std(data, axis=0)
    deviation[deviation <= 0.1] = 1.0
    data -= np.mean(data, axis=0)
    data /= np.sqrt(samples) * deviation
    result = np.eye(m, dtype=data.dtype)
    for i in range(m - 1):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result


@inputs_of(correlation, full=(1400, 1200), tiny=(9, 6))
def _(rng, samples, m):
    return (rng.random((samples, m)) * rng.random(m),)


def covariance(data):
    return np.cov(data.T)


@inputs_of(covariance, full=(4000, 1200), tiny=(9, 6))
def _(rng, samples, m):
    return (rng.random((samples, m)),)


def csr_product(row_starts, columns, values, x):
    y = np.empty(row_starts.size - 1, values.dtype)
    for i in range(row_starts.size - 1):
        first, last = row_starts[i], row_starts[i + 1]
        y[i] = values[first:last] @ x[columns[first:last]]
    return y


@inputs_of(csr_product, full=(45000, 16), tiny=(9, 2))
def _(rng, n, per_row):
    row_starts = np.concatenate([[0], np.cumsum(rng.integers(0, 2 * per_row + 1, n))]).astype(np.uint32)
    stored = int(row_starts[-1])
    return row_starts, rng.integers(0, n, stored, np.uint32), rng.random(stored), rng.random(n)


def k_means(points, centres, rounds):
    labels = np.zeros(len(points), dtype=np.int64)
    for _ in range(rounds):
        distances = ((points[:, np.newaxis, :] - centres[np.newaxis, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        for k in range(len(centres)):
            members = labels == k
            if members.any():
                centres[k] = points[members].mean(axis=0)
    return labels


@inputs_of(k_means, full=(20000, 12, 8, 10), tiny=(30, 3, 2, 2))
def _(rng, n, k, dimensions, rounds):
    return rng.random((n, dimensions)), rng.random((k, dimensions)), rounds
