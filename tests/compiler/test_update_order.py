"""Floating-point updates keep their order and their rounding, unless they are the terms of a sum."""

import numpy as np
import pytest
from ir_programs import Builder, M, N, array, count, i, j, kept, loop, over, t
from jit_support import program

import dataflow
import dataflow.lang as ti
from codegen.expr import FLOAT64, INT64, Const, op
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import walk

BIG = Const(1e17, FLOAT64)


@pytest.mark.parametrize(
    "text",
    [
        "for _ in range(20): ; >a += 1e17 ; >a -= 1e17",
        "for _ in range(20): ; >a += b * 1e17 ; >a -= b * 1e17",
        "for t in range(40): ; >a += A[t] * 1e17 ; >a -= A[t] * 1e17",
        "for _ in range(100): ; >a += 1e-17",
        "for _ in range(100): ; >a[0] += 0.1",
        "for _ in range(30): ; >a += 0.1 * b ; >b -= 0.1 * a",
        "for t in range(40): ; >a *= A[t]",
        "for t in range(len(a)): ; >b[0] *= a[t] * (1e200 if t % 2 else 1e-200)",
    ],
)
def test_jit_rounds_each_update_as_numpy_does(text):
    function = program(f"a, b, A ; {text}")
    ours, theirs = ([1 + np.random.default_rng(0).random(s) for s in (70, 70, (40, 70))] for _ in range(2))
    dataflow.jit(function)(*ours), function(*theirs)
    for found, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_kernel_rounds_the_updates_that_its_inner_loop_repeats():
    ti.init(arch=ti.cpu)
    x = ti.field(ti.f32, shape=40)

    @ti.kernel
    def wipe(rounds: ti.i32):
        for cell in x:
            for _ in range(rounds):
                x[cell] += 1e17
                x[cell] -= 1e17

    x.fill(1)
    wipe(20)
    assert not x.to_numpy().any()


def reductions_in(program):
    return [s.reduction for s in walk(program.body) if isinstance(s, ir.Store) and s.reduction]


@pytest.mark.parametrize(
    ("operation", "dtype", "varies", "expected"),
    [
        ("add", FLOAT64, True, ["add"]),
        ("add", FLOAT64, False, []),
        ("add", INT64, False, ["add"]),
        ("multiply", FLOAT64, True, []),
        ("multiply", INT64, True, ["multiply"]),
        ("maximum", INT64, False, ["maximum"]),
        ("maximum", FLOAT64, False, []),
    ],
)
def test_which_updates_become_reductions(operation, dtype, varies, expected):
    build = Builder(array("x", N, dtype=dtype), array("s", 1, dtype=dtype))
    update = build.store("s", [0], lambda load: op(operation, load("s", 0), load("x", t if varies else 0)))
    assert reductions_in(kept(build.program(loop(update, t=N)), in_c=False, N=5)) == expected


def test_a_term_may_vary_through_a_transient():
    build = Builder(array("A", M, N), array("s", N))
    row = build.allocate(array("row", N))
    fill = over(build.store("row", [i], lambda load: load("A", t, i)), i=N)
    update = over(build.store("s", [j], lambda load: op("add", load("s", j), load("row", j))), j=N)
    assert set(reductions_in(kept(build.program(loop(row, fill, update, t=M)), in_c=False, N=5, M=3))) == {"add"}


def test_fusion_does_not_swap_two_updates_of_an_element():
    build = Builder(array("x", N + 1))
    up = over(build.store("x", [i], lambda _: BIG, "add"), i=N)
    down = over(build.store("x", [j + 1], lambda _: op("negative", BIG), "add"), j=N)
    assert count(kept(build.program(up, down), in_c=False, N=9), ir.Map) == 2


@pytest.mark.parametrize(
    "text",
    [
        "a += b[idx]",
        "a += 1 ; b[0] = (a * b[idx]).sum()",
        "a[:] = 1 ; b[0] = b[idx[2]] ; a[:] = 2",
        "a[:] = 1 ; a[:] = b[idx]",
    ],
)
def test_a_bad_index_leaves_the_arguments_as_numpy_does(text):
    function = program(f"a, b, idx ; {text}")
    ours, theirs = ([np.zeros(3), np.ones(3), np.array([0, 1, 3])] for _ in range(2))
    for version, arguments in ((dataflow.jit(function), ours), (function, theirs)):
        with pytest.raises(IndexError):
            version(*arguments)
    np.testing.assert_array_equal(ours, theirs)


def test_two_sums_into_one_total_still_fuse():
    build = Builder(array("x", N), array("s", 1))
    sums = [over(build.store("s", [0], lambda load: load("x", i), "add"), i=N) for _ in range(2)]
    assert count(kept(build.program(*sums), in_c=False, N=9), ir.Map) == 1


def test_a_running_maximum_keeps_the_zero_that_numpy_keeps():
    @dataflow.jit
    def extremes(a):
        least = greatest = a[0]
        for value in a:
            least, greatest = np.minimum(least, value), np.maximum(greatest, value)
        return least, greatest

    for zeros in np.random.default_rng(0).choice([0.0, -0.0], (20, 101)):
        assert np.signbit(extremes(zeros)).tolist() == np.signbit(extremes.py_func(zeros)).tolist()
