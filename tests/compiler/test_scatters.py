"""Stores to positions read from data give the result of running in order, however they are shared out."""

# ruff: noqa: F811 - fixtures are imported
import os
import subprocess
import sys

import numpy as np
import pytest
from emulation import gpu  # noqa: F401
from kernel_support import fresh_session  # noqa: F401
from support import graph, mapped, run_against_interpreter

import dataflow as df
import dataflow.lang as ti
from codegen.machine import Machine, assuming
from dataflow.compiler import pipeline
from dataflow.compiler.ir.interpreter import interpret
from dataflow.compiler.lower.gpu import scatters
from dataflow.compiler.options import Options
from dataflow.targets import target_named

rng = np.random.default_rng(0)
ANYWHERE = {"o": "O[0:7, 0:3]"}
SCATTERS = {
    "plain": ({"i": "0:N"}, "o[k, 1] = v", ANYWHERE),
    "descending": ({"i": "N - 1:-1:-2"}, "o[k, 0] = v", ANYWHERE),
    "twice, and under a condition": ({"i": "0:N"}, "o[k, 0] = v\nif v > 0.5:\n    o[6 - k, 0] = -v", ANYWHERE),
    "rows": ({"i": "0:N", "j": "0:3"}, "o[k, j] = v + j", ANYWHERE),
    "a loop of varying length": ({"i": "0:N"}, "for j in range(k % 4):\n    o[k, j] = v + j", ANYWHERE),
    "beside other work": (
        {"i": "N - 1:-1:-1"},
        "w = 2 * v\nfor j in range(2):\n    if v > 0.3 * j:\n        o[(k + j) % 7, 2] = v\no[k, 2 * (k % 2)] = -v",
        {**ANYWHERE, "w": "W[i]"},
    ),
}


@pytest.fixture
def at_small_sizes(monkeypatch):
    monkeypatch.setattr(scatters, "_LOGGED_AT_ONCE", 200)
    with assuming(Machine(caches=(1024, 2048, 6400), wake_cost=0, memory_cost=-100)):
        yield


def scatter(case):
    ranges, code, outputs = SCATTERS[case]
    sdfg = graph(I=(["N"], df.int64), V=(["N"], df.float64), W=(["N"], df.float64), O=([7, 3], df.float64))
    outputs = {name: df.Memlet(text, dynamic=name == "o") for name, text in outputs.items()}
    mapped(sdfg.add_state(), ranges, {"k": "I[i]", "v": "V[i]"}, code, outputs)
    return sdfg


def check(sdfg, program):
    for n in (0, 1, 17, 301):
        arguments = {"I": rng.integers(0, 7, n), "V": rng.random(n), "W": np.zeros(n), "O": rng.random((7, 3)), "N": n}
        run_against_interpreter(sdfg, program, arguments)


@pytest.mark.parametrize("case", SCATTERS)
def test_on_threads(case, at_small_sizes):
    program = (sdfg := scatter(case)).compile()
    assert "omp parallel" in program.code
    check(sdfg, program)
    with pytest.raises(IndexError):
        program(I=np.full(99, 11), V=np.ones(99), W=np.ones(99), O=np.ones((7, 3)))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("case", SCATTERS)
def test_the_schemes_are_free_of_races(case, target, at_small_sizes):
    """The interpreter watches each map that claims to be disjoint, and poisons memory that is not zeroed."""
    sdfg, chosen = scatter(case), target_named(target)
    options = Options(chosen.machine)
    plain = pipeline.optimise(sdfg._checked_program(), options)
    program = pipeline.run_passes(chosen.passes(), plain, options)
    assert program != plain
    given = {"I": rng.integers(0, 7, 70), "V": rng.random(70), "W": np.zeros(70), "O": rng.random((7, 3))}
    found, expected = ({name: array.copy() for name, array in given.items()} for _ in range(2))
    interpret(program, found, {"N": 70})
    interpret(plain, expected, {"N": 70})
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("case", ["twice, and under a condition", "rows", "beside other work"])
def test_on_a_gpu(case, gpu, at_small_sizes):
    check(sdfg := scatter(case), sdfg.compile(target="cuda"))
    assert not gpu or all(block[0] * block[1] > 1 for _, block, _ in gpu.launches)


@pytest.mark.parametrize("slots", [1000, 1_000_000])
def test_the_last_of_millions_wins(slots):
    @ti.kernel
    def store(out: ti.types.ndarray(), at: ti.types.ndarray(), values: ti.types.ndarray()):
        for i in at:
            out[at[i]] = values[i]

    at, values = rng.integers(0, slots, 2_000_000, np.int32), rng.random(2_000_000)
    out, expected = np.zeros(slots), np.zeros(slots)
    store(out, at, values)
    expected[at] = values
    np.testing.assert_array_equal(out, expected)


def test_into_a_sparse_field(at_small_sizes):
    x, at = ti.field(ti.i32), ti.field(ti.i32, 5000)
    ti.root.pointer(ti.i, 64).dense(ti.i, 8).place(x)

    @ti.kernel
    def store():
        for i in at:
            x[at[i]] = i

    at.from_numpy(positions := rng.integers(100, 300, 5000, np.int32))
    store()
    expected = np.zeros(512, np.int32)
    expected[positions] = np.arange(5000)
    np.testing.assert_array_equal(x.to_numpy(), expected)


MANY_THREADS = """
import dataflow.lang as ti

def peak_kibibytes():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

ti.init()
n = 1 << 22
grid = ti.field(ti.f64)
{layout}.place(grid)

@ti.kernel
def spread(count: int):
    for i in range(count):
        grid[ti.cast(ti.cast(i, ti.u32) * 40503 % n, ti.i32) // 4096 * 4096] += 1

spread(5000)
ti.sync()
before = peak_kibibytes()
spread(80_000_000)
ti.sync()
grids = (peak_kibibytes() - before) * 1024 / (8 * n)
assert 1 < grids < 5, grids
assert grid.to_numpy().sum() == 80_005_000
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("layout", ["ti.root.dense(ti.i, n)", "ti.root.pointer(ti.i, 1024).dense(ti.i, 4096)"])
def test_many_threads_take_few_copies_of_a_large_grid(layout, tmp_path):
    (script := tmp_path / "spread.py").write_text(MANY_THREADS.format(layout=layout))
    environment = {**os.environ, "OMP_NUM_THREADS": "64", "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
