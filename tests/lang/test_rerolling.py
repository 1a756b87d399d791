"""A long static loop becomes a loop again where it can, and computes what it would unrolled."""

import numpy as np
import pytest
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti
from dataflow.lang import rerolling
from dataflow.lang.launch import memory

WEIGHTS = [0.1, -0.0, float("inf"), 3, 2.5, 1e-3, 7.0, -4.0]
ORDER = [5, 2, 7, 0, 3, 3, 6, 1]


def run_all():
    x, hashes = ti.field(ti.f32, shape=(3, 8), offset=(0, -4)), ti.field(ti.u64, shape=8)
    sparse, sums = ti.field(ti.i32), ti.field(ti.f32, shape=(3, 4))
    ti.root.pointer(ti.i, 16).bitmasked(ti.i, 4).place(sparse)

    @ti.func
    def first_above(i, limit):
        for j in ti.static(range(8)):
            if x[i, j - 4] > limit:
                return j
        return -1

    @ti.kernel
    def work(t: ti.f32):
        for j in ti.static(range(8)):
            hashes[ORDER[j]] += ti.u64(2**63 + 3**j) // (j + 1) + (2**40 * j) % 1000
        for i in range(3):
            kept = []
            for j in ti.static(range(8)):
                x[i, j - 4] = (t + j / 3) * WEIGHTS[j] + ti.random()
            for j in ti.static(range(8)):
                doubled = x[i, 3 - j] * 2
                kept.append(doubled)
            for j, k in ti.static(ti.ndrange(4, 5)):
                if (i + j + k) % 3:
                    sparse[i * 20 + j * 5 + k] += j * k
            for j in ti.static(range(1, 6)):
                for k in range(0, 2 * j, j):
                    sums[i, 0] += k
                for k in ti.static(range(4)):
                    sums[i, 1] = sums[i, 1] * 0.5 + j**k
            sums[i, 2], sums[i, 3] = kept[1] + kept[7], first_above(i, 5)

    work(0.5)
    return [field.to_numpy() for field in (x, hashes, sparse, sums)]


@pytest.fixture
def programs(monkeypatch):
    """The C of each program that is compiled."""
    found, compiled = [], memory.compiled

    def noted(*args, **options):
        found.append((function := compiled(*args, **options)).code)
        return function

    monkeypatch.setattr(memory, "compiled", noted)
    return found


def test_rerolled_loops_compute_the_same(monkeypatch, programs):
    unrolled = run_all()
    monkeypatch.setattr(rerolling, "_FEWEST_STATEMENTS", 1)
    ti.init(async_mode=True)
    for ours, expected in zip(run_all(), unrolled, strict=True):
        np.testing.assert_array_equal(ours, expected)
    assert len(programs[-1]) < len(programs[0]) * 0.7


def test_a_long_static_loop_gives_short_code(programs):
    w, out = ti.field(ti.f32, shape=(2, 400)), ti.field(ti.f32, shape=2)

    @ti.kernel
    def waves(t: ti.f32):
        for i in out:
            total = 0.0
            for j in ti.static(range(400)):
                if ti.static(j % 3):
                    total += w[i, j] * ti.sin(t + j)
                else:
                    total -= w[i, j] * ti.sin(t + j)
            out[i] = total

    w.from_numpy(weights := np.random.default_rng(0).random((2, 400)))
    waves(0.5)
    j = np.arange(400)
    assert np.allclose(out.to_numpy(), weights @ (np.sin(0.5 + j) * np.where(j % 3, 1, -1)), atol=1e-3)
    assert programs[0].count("sinf") < 100
