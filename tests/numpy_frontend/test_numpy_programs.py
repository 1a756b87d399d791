"""The benchmarks' NumPy programs compile as they are, and agree with NumPy."""

import sys
from pathlib import Path

import pytest

import dataflow as df

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from numpy_programs import PROGRAMS


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_agrees_with_numpy(name):
    PROGRAMS[name].check(df.jit(PROGRAMS[name].function), "tiny")


def test_the_judge_sees_a_wrong_result_and_a_missing_effect():
    with pytest.raises(ArithmeticError):
        PROGRAMS["atax"].check(lambda a, x: (a @ x) @ a + 1e-6, "tiny")
    with pytest.raises(ArithmeticError):
        PROGRAMS["jacobi_1d"].check(lambda steps, a, b: None, "tiny")
