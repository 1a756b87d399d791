"""The benchmarks' programs are right, and their judge can tell a wrong memlet from a right one."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import dataflow as df


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module


def test_programs_agree_with_numpy(benchmark_module):
    for name, program in benchmark_module("programs").PROGRAMS.items():
        compiled = program.build(df).compile()
        for size in (3, 37, 60 if name == "heat_3d" else 601):
            arguments = program.arguments(size)
            compiled(**arguments)
            for array, expected in program.expected(size).items():
                np.testing.assert_allclose(arguments[array], expected, rtol=1e-10, err_msg=f"{name}, {size}, {array}")


def test_every_generated_nest_propagates_exactly(benchmark_module):
    nests = benchmark_module("nests")
    generated = [nest for _, nest in nests.generate()]
    assert len(generated) == 180
    assert [nest for nest in generated if not all(nests.judge(df, nest, nests.propagated(df, nest)))] == []


@pytest.mark.parametrize(
    ("subset", "volume", "verdict"),
    [
        ("0:2*N - 1:2", "N", (True, True, True)),
        ("0:2*N - 1", "2*N - 1", (True, True, False)),
        ("0:S", "N", (True, False, True)),
        ("0:2*N - 1:4", "N", (False, False, True)),
        ("2*i", "i", (False, False, False)),
    ],
)
def test_the_judge(benchmark_module, subset, volume, verdict):
    nests = benchmark_module("nests")
    memlet = df.Memlet(data="A", subset=subset, volume=volume)
    assert nests.judge(df, nests.Nest(["2*i"], (nests.ROWS,)), memlet) == verdict


def test_the_check_against_dace_tells_a_wrong_result(benchmark_module, tmp_path):
    harness = benchmark_module("harness")
    rng = np.random.default_rng(42)
    a = rng.random((5, 8), dtype=np.float32)
    b = np.where(np.indices(a.shape).sum(0) % 2, -a * a, a * a).T
    with harness.worker({"dataflow": sys.executable}, "dataflow", "dace_jobs.py") as ours:
        assert len(ours.ask("groups")) == 60
        ours.ask("choose", "memlet_paths", str(tmp_path))
        np.savez(tmp_path / "memlet_paths.s.npz", A=a, B=b)
        ours.ask("from_source")
        np.savez(tmp_path / "memlet_paths.s.npz", A=a, B=abs(b))
        with pytest.raises(harness.JobError, match="B differs in 20 of 40"):
            ours.ask("from_source")
