"""Fusion pairs axes by what they index, whatever their counters are called."""

import pytest
from ir_programs import Builder, M, N, array, count, i, j, kept, over, times
from jit_support import assert_program_agrees

from dataflow.compiler.ir import nodes as ir


@pytest.mark.parametrize(
    "text",
    [
        "short += 1 ; for i in range(1, B.shape[1]): ; >B[:, i] += short",
        "short[:] = A[:, 0] ; for i in range(len(short)): ; >A[i] += b",
    ],
)
def test_loops_over_rows_after_whole_array_statements(text):
    assert_program_agrees(text, sizes=((3, 4), (5, 5)))


def test_axes_in_another_order_fuse_under_any_names():
    b = Builder(array("A", N, M), array("B", M, N))
    first = over(b.store("A", (i, j), lambda load: times(load("A", i, j), 2)), i=N, j=M)
    second = over(b.store("B", (i, j), lambda load: times(load("A", j, i), 3)), i=M, j=N)
    assert count(kept(b.program(first, second), N=3, M=4), ir.Map) == 1
