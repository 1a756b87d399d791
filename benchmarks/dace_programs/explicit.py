"""Explicit tasklets and memlets, and the other constructs that only DaCe's programs have."""

# `a << A[i]` and `b >> B[i]` declare a tasklet's connectors.
# ruff: noqa: F821, F841

import math

import dace
import numpy as np

from dace_programs.registry import inputs_of

N, BINS, M, L, K = map(dace.symbol, ["N", "BINS", "M", "L", "K"])

reverse = dace.SDFG("reverse")
reverse.add_array("x", [N], dace.float64)
reverse.add_array("y", [N], dace.float64)
reverse.add_state().add_mapped_tasklet(
    "flip",
    {"i": "0:N"},
    {"a": dace.Memlet("x[N - 1 - i]")},
    "b = a + 1",
    {"b": dace.Memlet("y[i]")},
    external_edges=True,
)


@dace.program
def calls_sdfg(A: dace.float64[N], B: dace.float64[N]):
    """A program that calls a hand-built graph."""
    doubled = A * 2
    reverse(x=doubled, y=B)
    B += A


@inputs_of(calls_sdfg, small=(13,), large=(8_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "B": np.zeros(n), "N": n}


class Settings:
    clip = True
    ceiling = 0.7


@dace.program
def activate(x: dace.float64[N], kind: dace.compiletime, settings: dace.compiletime):
    if kind == "tanh":
        x[:] = np.tanh(x)
    else:
        x[:] = x * x
    if settings.clip:
        x[:] = np.minimum(x, settings.ceiling)


SETTINGS = Settings()


@dace.program
def compiletime(A: dace.float64[N], B: dace.float64[N]):
    """Compile-time arguments choose a branch and supply constants."""
    activate(A, "tanh", SETTINGS)
    activate(B, "square", SETTINGS)


@inputs_of(compiletime, small=(15,), large=(3_000_000,))
def _inputs(rng, n):
    return {"A": 2 * rng.random(n), "B": 2 * rng.random(n), "N": n}


@dace.program
def collatz(start: dace.int64[N], done: dace.int64[1]):
    """While, break, continue, elif and an early return."""
    steps = np.full((N,), -1, dtype=np.int64)
    for i in range(N):
        if start[i] < 0:
            break
        if start[i] % 5 == 0:
            continue
        value = start[i]
        count = 0
        while True:
            if value == 1:
                break
            elif value % 2 == 0:
                value = value // 2
            else:
                value = 3 * value + 1
            count += 1
        steps[i] = count
        done[0] += 1
    if done[0] > 3:
        return steps
    done[0] = -1
    return steps


@inputs_of(collatz, small=(20,), large=(150_000,))
def _inputs(rng, n):
    start = rng.integers(1, 10 * n, n)
    start[-3] = -1
    return {"start": start, "done": np.zeros(1, np.int64), "N": n}


@dace.program
def tree_sum(A: dace.float64[N]):
    """A tree sum: a while loop whose counter doubles around a strided map."""
    stride = 1
    while stride < N:
        for i in dace.map[0 : N - stride : 2 * stride]:
            with dace.tasklet:
                left << A[i]
                right << A[i + stride]
                out >> A[i]
                out = left + right
        stride *= 2


@inputs_of(tree_sum, small=(21,), large=(8_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "N": n}


@dace.program
def peaks(A: dace.float64[N], width: dace.int32[N], B: dace.float64[N]):
    """Dynamic memlets: a write that may not happen, and reads in a loop of the tasklet."""
    for i in dace.map[0 : N - 4]:
        with dace.tasklet:
            a << A(-1)[:]
            w << width[i]
            b >> B(-1)[i]
            s = 0.0
            for k in range(w):
                s += a[i + k]
            if s > 1.0:
                b = s


@inputs_of(peaks, small=(30,), large=(4_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "width": rng.integers(0, 5, n).astype(np.int32), "B": np.full(n, -1.0), "N": n}


@dace.program
def histogram(values: dace.uint8[N], counts: dace.uint32[BINS]):
    """A dynamic write with conflict resolution at an index that the tasklet computes."""
    for i in dace.map[0:N]:
        with dace.tasklet:
            v << values[i]
            out >> counts(1, lambda a, b: a + b)[:]
            out[v % BINS] = 1


@inputs_of(histogram, small=(60, 7), large=(4_000_000, 200))
def _inputs(rng, n, bins):
    return {
        "values": rng.integers(0, 256, n).astype(np.uint8),
        "counts": np.zeros(bins, np.uint32),
        "N": n,
        "BINS": bins,
    }


@dace.program
def shuffle(
    table: dace.float64[M, M], row: dace.int32[N], col: dace.int32[N], order: dace.int32[N], out: dace.float64[N]
):
    """Memlets whose indices are read from other arrays."""

    @dace.map(_[0:N])
    def move(i):
        t << table[row[i], col[i]]
        o >> out[order[i]]
        o = 2 * t + i


@inputs_of(shuffle, small=(17, 5), large=(3_000_000, 500))
def _inputs(rng, n, m):
    return {
        "table": rng.random((m, m)),
        "row": rng.integers(0, m, n).astype(np.int32),
        "col": rng.integers(0, m, n).astype(np.int32),
        "order": rng.permutation(n).astype(np.int32),
        "out": np.zeros(n),
        "N": n,
        "M": m,
    }


@dace.program
def gradient(A: dace.float64[N, M], B: dace.float64[N, M]):
    """The map decorator, with a windowed connector and math functions."""

    @dace.map(_[1 : N - 1, 1 : M - 1])
    def magnitude(i, j):
        w << A[i - 1 : i + 2, j - 1 : j + 2]
        b >> B[i, j]
        gx = w[1, 2] - w[1, 0]
        gy = w[2, 1] - w[0, 1]
        b = math.sqrt(gx * gx + gy * gy)


@inputs_of(gradient, small=(7, 9), large=(3000, 3500))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "B": np.zeros((n, m)), "N": n, "M": m}


@dace.program
def scale_rows(A: dace.float64[N, M], B: dace.float64[N, M], first: dace.float64[N]):
    """A mapscope that holds a local scalar, two tasklets and an inner map."""

    @dace.mapscope(_[0:N])
    def rows(i):
        factor = dace.define_local_scalar(dace.float64)
        with dace.tasklet:
            a << A[i, 0]
            f >> factor
            f = 1 / (1 + a)

        @dace.map(_[0:M])
        def columns(j):
            a << A[i, j]
            f << factor
            b >> B[i, j]
            b = a * f

        with dace.tasklet:
            f << factor
            o >> first[i]
            o = f


@inputs_of(scale_rows, small=(6, 8), large=(4000, 4000))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "B": np.zeros((n, m)), "first": np.zeros(n), "N": n, "M": m}


class Oscillator:
    def __init__(self, stiffness, dt, steps):
        self.stiffness = stiffness
        self.dt = dt
        self.steps = steps

    @dace.method
    def force(self, x: dace.float64[N]):
        return -self.stiffness * np.sin(x)

    @dace.method
    def advance(self, x: dace.float64[N], v: dace.float64[N]):
        for _ in range(self.steps):
            v += self.dt * self.force(x)
            x += self.dt * v


def methods():
    """Methods that call each other and read constant fields of their object."""
    oscillator = Oscillator(3.0, 0.05, 4)
    return oscillator.advance.to_sdfg()


@inputs_of(methods, small=(12,), large=(1_000_000,))
def _inputs(rng, n):
    return {"x": rng.random(n), "v": rng.random(n), "N": n}


@dace.program
def running_sum(x: dace.float64[L], y: dace.float64[L]):
    y[0] = x[0]
    for k in range(1, L):
        y[k] = y[k - 1] + x[k]


@dace.program
def squared_norm(x: dace.float64[L]):
    return np.sum(x * x)


@dace.program
def nested_programs(A: dace.float64[N, M], B: dace.float64[N, M], norms: dace.float64[N]):
    """Programs that call programs on rows and columns, with their own symbols."""
    for i in dace.map[0:N]:
        running_sum(A[i], B[i])
    for i in range(N):
        norms[i] = squared_norm(B[i, 1:])


@inputs_of(nested_programs, small=(5, 7), large=(2500, 4000))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "B": np.zeros((n, m)), "norms": np.zeros(n), "N": n, "M": m}


@dace.program
def distances(A: dace.float64[N, K], B: dace.float64[M, K], D: dace.float64[N, M], nearest: dace.float64[N]):
    """define_local, both forms of dace.reduce, and dace.elementwise."""
    terms = dace.define_local([N, M, K], dace.float64)

    @dace.map(_[0:N, 0:M, 0:K])
    def difference(i, j, k):
        a << A[i, k]
        b << B[j, k]
        t >> terms[i, j, k]
        t = (a - b) * (a - b)

    dace.reduce(lambda x, y: x + y, terms, D, axis=2, identity=0)
    least = dace.reduce(lambda x, y: min(x, y), D, axis=1, identity=1e30)
    nearest[:] = dace.elementwise(lambda x: 1 / (1 + x), least)


@inputs_of(distances, small=(5, 6, 4), large=(1000, 1000, 40))
def _inputs(rng, n, m, k):
    return {
        "A": rng.random((n, k)),
        "B": rng.random((m, k)),
        "D": np.ones((n, m)),
        "nearest": np.zeros(n),
        "N": n,
        "M": m,
        "K": k,
    }


@dace.program
def keep_large(A: dace.float32[N], kept: dace.float32[N], count: dace.uint32[1], threshold: dace.float32):
    """A filter through a stream."""
    queue = dace.define_stream(dace.float32, N)
    for i in dace.map[0:N]:
        with dace.tasklet:
            a << A[i]
            t << threshold
            q >> queue(-1)
            c >> count(-1, lambda x, y: x + y)[0]
            if a > t:
                q = a
                c = 1
    queue >> kept


@inputs_of(keep_large, small=(40,), large=(3_000_000,), unordered="kept")
def _inputs(rng, n):
    return {
        "A": rng.random(n, dtype=np.float32),
        "kept": np.zeros(n, np.float32),
        "count": np.zeros(1, np.uint32),
        "threshold": np.float32(0.6),
        "N": n,
    }


COEFFICIENTS = [0.5, -1.25, 2.0]


@dace.program
def unrolled(x: dace.float64[N + 3], y: dace.float64[N]):
    """Loops over dace.unroll, a list of constants and dace.nounroll."""
    for k in dace.unroll(range(4)):
        y += (k + 1) * x[k : N + k]
    for c in COEFFICIENTS:
        y[:] = y * x[:N] + c
    for _r in dace.nounroll(range(2)):
        y *= 0.5


@inputs_of(unrolled, small=(11,), large=(4_000_000,))
def _inputs(rng, n):
    return {"x": rng.random(n + 3), "y": rng.random(n), "N": n}


@dace.program
def statistics(A: dace.float64[N, M], total: dace.float64[1], least: dace.float64[M], largest: dace.float64[N]):
    """Sum, minimum and a user's own conflict resolution, from a tasklet decorator and a map."""

    @dace.tasklet
    def clear():
        t >> total[0]
        t = 0

    @dace.map
    def gather(i: _[0:N], j: _[0:M]):
        a << A[i, j]
        t >> total(1, lambda x, y: x + y)[0]
        lo >> least(1, lambda x, y: min(x, y))[j]
        hi >> largest(1, lambda x, y: x if x > y else y)[i]
        t = a * a
        lo = a
        hi = a


@inputs_of(statistics, small=(7, 9), large=(2400, 2500))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "total": np.ones(1), "least": np.ones(m), "largest": np.zeros(n), "N": n, "M": m}
