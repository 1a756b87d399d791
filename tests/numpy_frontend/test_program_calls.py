"""Calls in programs: their arguments, their nested graphs, and what is left to Python."""

import itertools
from contextlib import contextmanager

import numpy as np
import pytest
from jit_support import without_compiler  # noqa: F401
from program_support import run_graph

import dataflow as df
from dataflow.frontend.python.common import DaceSyntaxError

N = df.symbol("N")
pytestmark = pytest.mark.usefixtures("without_compiler")


@df.program
def increment(a: df.float64[1], b: df.float64[1]):
    b[0] = a[0] + 1


@df.program
def double(a, b):
    with df.tasklet:
        x << a  # noqa: F821
        y >> b  # noqa: F821
        y = 2 * x  # noqa: F821, F841


class Scaling:
    @df.method
    def __call__(self, b: df.float64[1]):
        b *= 10


def test_a_callee_writes_the_element_that_it_is_given():
    scale = Scaling()

    @df.program
    def program(A: df.float64[N], B: df.float64[N]):
        for i in df.map[0:N]:
            increment(A[i], B[i])
            double(B[i], b=A[i])
        scale(B[-1])

    graphs = [program.to_sdfg(simplify=simplify) for simplify in (False, True)]
    for run in (program, *(lambda graph=graph, **arrays: run_graph(graph, **arrays, N=3) for graph in graphs)):
        A, B = np.arange(3.0), np.zeros(3)
        run(A=A, B=B)
        assert (A.tolist(), B.tolist()) == ([2, 4, 6], [1, 2, 30])


def test_a_list_serves_as_an_array_that_is_only_read():
    B = np.zeros(1)
    increment([2], B)
    assert B == 3
    with pytest.raises(DaceSyntaxError, match="'b' is a list"):
        increment(B, [0.0])


def test_inline_is_worked_out_by_python():
    def digits(text):
        try:
            return np.array([int(one) for one in text])
        except ValueError:
            return []

    @df.program
    def program(A: df.float64[3]):
        with df.named("filling"):
            A[:] = df.inline(digits("472"))

    run_graph(program.to_sdfg(), A=(A := np.zeros(3)))
    assert A.tolist() == [4, 7, 2]


def test_generators_are_unrolled_and_follow_what_they_read():
    places = [0, 2]

    def generate():
        yield from places

    @df.program
    def program(A: df.float64[3]):
        for i, step in df.unroll(itertools.product(generate(), (1, 10))):
            A[i] += step

    program(A := np.zeros(3))
    places[0] = 1
    program(A)
    assert A.tolist() == [11, 11, 22]


@pytest.mark.filterwarnings("ignore:this call is left to Python")
def test_context_managers_run_around_their_bodies():
    seen, A = [], np.zeros(1)

    @contextmanager
    def watching(name):
        seen.append((name, A[0]))
        yield
        seen.append((name, A[0]))

    @df.program
    def program(A: df.float64[1]):
        with watching("outer"), watching("inner"):
            A += 1
        A += 1

    @df.program
    def leaving(A: df.float64[1]):
        with watching("outer"):
            return A

    program(A)
    assert seen == [("outer", 0), ("inner", 0), ("inner", 1), ("outer", 1)]
    assert (leaving(A).tolist(), seen[4:]) == ([2], [("outer", 2)] * 2)
    with pytest.raises(DaceSyntaxError, match="not supported"):
        program.to_sdfg()


@df.program
def shifted(x, by):
    return x + by


@df.program
def front_of(x):
    return x[:2]


def test_untyped_callees_become_nested_graphs_unless_they_return_views():
    @df.program
    def program(A: df.float32[N], B: df.float64[N]):
        B[1:] = shifted(A[1:], 0.1)
        front_of(A)[:] = 7
        for i in range(N):
            A[:i] = shifted(A[:i], 1.0)

    sdfg, A, B = program.to_sdfg(simplify=False), np.arange(3, dtype=np.float32), np.zeros(3)
    assert [graph.name for graph in sdfg.all_sdfgs_recursive()][1:] == [shifted.name]
    run_graph(sdfg, A=A, B=B, N=3)
    assert (A.tolist(), B.tolist()) == ([9, 8, 2], [0, np.float32(1) + 0.1, np.float32(2) + 0.1])
