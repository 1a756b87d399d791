"""Programs whose branches, bounds or indices depend on their data."""

import dace
import numpy as np

from dace_programs.registry import inputs_of

N, M, W, E = map(dace.symbol, ["N", "M", "W", "E"])


@dace.program
def edit_distance(a: dace.int32[N], b: dace.int32[M]):
    """Edit distance: scalar loops, a branch on data, and min."""
    table = np.zeros((N + 1, M + 1), dtype=np.int32)
    for i in range(N + 1):
        table[i, 0] = i
    for j in range(M + 1):
        table[0, j] = j
    for i in range(1, N + 1):
        for j in range(1, M + 1):
            if a[i - 1] == b[j - 1]:
                table[i, j] = table[i - 1, j - 1]
            else:
                table[i, j] = 1 + min(table[i - 1, j - 1], min(table[i - 1, j], table[i, j - 1]))
    return table


@inputs_of(edit_distance, small=(9, 12), large=(2500, 3000))
def _inputs(rng, n, m):
    return {"a": rng.integers(0, 4, n).astype(np.int32), "b": rng.integers(0, 4, m).astype(np.int32), "N": n, "M": m}


@dace.program
def julia_set(points: dace.complex128[N, M], c: dace.complex128[1], limit: dace.int64, count: dace.int64[N, M]):
    """Escape times of complex points: a while loop inside a map."""
    for i, j in dace.map[0:N, 0:M]:
        z = points[i, j]
        n = 0
        while n < limit and np.absolute(z) < 2.0:
            z = z * z + c[0]
            n += 1
        count[i, j] = n


@inputs_of(julia_set, small=(7, 8, 20), large=(400, 400, 40))
def _inputs(rng, n, m, limit):
    points = rng.uniform(-1.3, 1.3, (n, m)) + 1j * rng.uniform(-1.3, 1.3, (n, m))
    return {
        "points": points,
        "c": np.array([-0.4 + 0.6j]),
        "limit": limit,
        "count": np.zeros((n, m), np.int64),
        "N": n,
        "M": m,
    }


@dace.program
def knapsack(weight: dace.int64[N], value: dace.float64[N], best: dace.float64[W + 1]):
    """Knapsack: a downward loop whose bound and indices come from data."""
    best[:] = 0
    for i in range(N):
        w = weight[i]
        for c in range(W, w - 1, -1):
            best[c] = max(best[c], best[c - w] + value[i])


@inputs_of(knapsack, small=(8, 20), large=(2000, 20_000))
def _inputs(rng, n, w):
    return {"weight": rng.integers(1, w // 2, n), "value": rng.random(n), "best": np.ones(w + 1), "N": n, "W": w}


@dace.program
def pagerank(src: dace.int32[E], dst: dace.int32[E], degree: dace.float64[N], rank: dace.float64[N]):
    """PageRank over an edge list: a gather by index array and a scattered sum."""
    for _ in range(6):
        share = rank / degree
        flow = share[src]
        rank[:] = 0.15 / N
        for e in dace.map[0:E]:
            rank[dst[e]] += 0.85 * flow[e]


@inputs_of(pagerank, small=(9, 30), large=(50_000, 800_000))
def _inputs(rng, n, e):
    src, dst = rng.integers(0, n, e).astype(np.int32), rng.integers(0, n, e).astype(np.int32)
    return {
        "src": src,
        "dst": dst,
        "degree": np.maximum(np.bincount(src, minlength=n), 1.0),
        "rank": np.full(n, 1 / n),
        "N": n,
        "E": e,
    }


@dace.program
def shortest_paths(D: dace.int32[N, N]):
    """All-pairs shortest paths with np.minimum and np.add.outer."""
    for k in range(N):
        D[:] = np.minimum(D, np.add.outer(D[:, k], D[k, :]))


@inputs_of(shortest_paths, small=(10,), large=(500,))
def _inputs(rng, n):
    d = rng.integers(1, 100, (n, n)).astype(np.int32)
    np.fill_diagonal(d, 0)
    return {"D": d, "N": n}
