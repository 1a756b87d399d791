"""Long programs are right, and the work of compiling them grows in step with their length."""

import cProfile
import pstats

import numpy as np
import pytest
from jit_support import program

import dataflow
from codegen.passes import function_splitting
from dataflow.compiler import pipeline
from dataflow.compiler.options import Options
from dataflow.runtime.target import CPU


def arms(n):
    return [f">{'el' * (k > 0)}if i == {k * 37 % 211}: b[i] = {k}" for k in range(n)]


SHAPES = {
    "arrays": lambda n: [f"a = a * .5 + b * {k}" for k in range(n)],
    "updates": lambda n: [f"a += b * {k}" for k in range(n)],
    "elements": lambda n: [f"a[{k}] = b[{k}] + a[{k + 1}]" for k in range(n)],
    "branches": lambda n: [f"if a[{k}] > .5: a = a - b" for k in range(n // 8)],
    "arms": lambda n: ["for i in range(len(a)):", *arms(n)],
}


def long(lines):
    return program(" ; ".join(["a, b", *lines, "return a"]))


def arguments():
    return list(np.random.default_rng(0).random((2, 300)).copy())


def assert_agrees(function, make=arguments):
    ours, theirs = ([np.array(one) for one in make()] for _ in range(2))
    np.testing.assert_array_equal(dataflow.jit(function)(*ours), function(*theirs))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("shape", SHAPES)
def test_results(shape):
    assert_agrees(long(SHAPES[shape](120)))


def test_a_long_elif_checks_only_the_arms_that_run_and_before_it_writes():
    function = dataflow.jit(long(["for i in range(len(a)):", *arms(20)]))
    function(np.zeros(22), b := np.zeros(12))  # the first arms are for 0, 11 and 22
    assert b[11] == 6
    with pytest.raises(IndexError, match="22"):
        function(np.zeros(23), b := np.zeros(12))
    assert not b.any()


def calls_made(lines):
    """A measure of work that does not depend on the machine's load."""
    jitted = dataflow.jit(long(lines))

    def generate():
        version, *_ = jitted._version_for(jitted._request(arguments(), {}))
        pipeline.generate(version.translation.program, Options(), CPU)

    (profile := cProfile.Profile()).runcall(generate)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("shape", SHAPES)
def test_three_times_the_program_is_about_three_times_the_work(shape, monkeypatch):
    monkeypatch.delenv("DATAFLOW_IR", raising=False)
    assert calls_made(SHAPES[shape](150)) < 3.7 * calls_made(SHAPES[shape](50))


def test_variables_exits_and_errors_pass_between_the_parts_of_a_long_function(monkeypatch):
    for name, value in (("_SHORTEST_PART", 3), ("_LONGEST_BLOCK", 16), ("_LONGEST_LOOP_BODY", 16)):
        monkeypatch.setattr(function_splitting, name, value)
    steps = [
        line
        for k in range(4)
        for line in (
            f">y = a[{k}] * total",
            f">if b[i] < .{k + 1}: total += y",
            f">if a[i] > .9{9 - k}: continue",
            f">if total > {30 + k}: break",
            f">if b[i] == {k + 2}: return b",
            ">b[i] += (a * y).max() + a[int(b[i])]",
        )
    ]
    function = long(["total = a[0]", "for i in range(len(a)):", *steps, "a[0] = total"])
    assert_agrees(function)
    assert_agrees(function, lambda: [np.full(9, 0.5), np.arange(9.0)])
    with pytest.raises(IndexError):
        dataflow.jit(function)(np.full(9, 0.5), np.full(9, 99.0))
