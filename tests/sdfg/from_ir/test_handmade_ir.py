"""Corners of turning a program into a graph that random programs seldom reach."""

from dataclasses import replace

import numpy as np
import pytest
from ir_programs import Builder, N, array, i, loop, over

from codegen.expr import FLOAT64, INT64, Const, op
from dataflow.compiler.algebra.poly import var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.sdfg.from_ir.graph import from_ir

ONE = Const(1.0, FLOAT64)


def result(name, size):
    allocation = ir.Allocate(array(name, size, dtype=INT64, role="result"))
    return allocation, *over((ir.Store(ir.Element(name, (i,)), ir.Index(i)),), i=(1, size))


@pytest.mark.parametrize("written", [True, False])
def test_a_result_whose_size_is_data(written, tmp_path):
    b = Builder(array("size", 1, dtype=INT64))
    b.load(loads := [], "size", 0)
    sdfg = from_ir(b.program((*loads, *result("__return@3", var(loads[0].name))[: 1 + written])), ["size"])
    sdfg.simplify()
    sdfg.save(tmp_path / "saved.json")
    function = type(sdfg).from_file(tmp_path / "saved.json").compile()
    assert [function(np.array([size])).tolist() for size in (3, 0)] == [[0, 1 * written, 2 * written], []]


def test_results_of_one_shape_from_several_places_are_one_argument():
    b = Builder(array("x", N))
    arms = result("__return", N), result("__return@1", N)[:1]
    function = from_ir(b.program((ir.Branch(non_negative(N - 3), *arms),)), ["x"]).compile()
    assert [function(np.zeros(size)).tolist() for size in (3, 2)] == [[0, 1, 2], [0, 0]]


def test_results_of_one_shape_do_not_share_what_they_hold():
    b = Builder(array("x", N))
    first, second = result("__return", N), result("__return@1", N)[:1]
    in_turn = ir.Branch(non_negative(N - 1), first), ir.Branch(non_negative(N - 2), second)
    assert from_ir(b.program(in_turn), ["x"])(np.zeros(3)).tolist() == [0, 0, 0]
    b.containers |= {block[0].container.name: block[0].container for block in (first, second)}
    turned = over(b.store("__return@1", [i], lambda load: load("__return", N - 1 - i)), i=N)
    assert from_ir(b.program(first, second, turned), ["x"])(np.zeros(3)).tolist() == [2, 1, 0]


def test_the_last_of_several_results_is_returned():
    later = (ir.Branch(non_negative(N - 3), result("__return@1", N - 3), result("__return@2", N + 1)[:1]),)
    body = (*result("__return", N), ir.Branch(non_negative(N - 2), later))
    sdfg = from_ir(Builder(array("x", N)).program(body), ["x"])
    for _ in range(2):
        assert [sdfg(np.zeros(size)).tolist() for size in (1, 2, 3, 5)] == [[0], [0, 0, 0], [], [0, 1]]
        sdfg.simplify()


def test_what_the_front_end_assumed_is_checked():
    b = Builder(array("x", N))
    function = from_ir(replace(b.program(over(b.store("x", [i], lambda load: ONE), i=N)), assumed=(N - 2,)), ["x"])
    function(x := np.zeros(2))
    with pytest.raises(ValueError, match="needs N - 2 >= 0, but that is -1"):
        function(x[:1])
    assert x.tolist() == [1, 1]


def test_a_transient_that_the_run_does_not_come_to_may_have_a_negative_size():
    b = Builder(array("x", N))
    body = b.allocate(array("t", N - 2)) + over(b.store("x", [i], lambda load: op("add", load("t", i), ONE)), i=N - 2)
    sdfg = from_ir(b.program((ir.Branch(non_negative(N - 2), body),)), ["x"])
    for size, expected in [(1, [0]), (3, [1, 0, 0])]:
        sdfg(x := np.zeros(size))
        assert x.tolist() == expected


def test_a_transient_in_a_loop_starts_as_zeros_each_time():
    b = Builder(array("x", N))
    body = b.allocate(array("t", 2)) + b.store("t", [1], lambda load: ONE, "add")
    from_ir(b.program(loop(body, b.store("x", [i], lambda load: load("t", 1)), i=N)), ["x"])(x := np.zeros(3))
    assert x.tolist() == [1, 1, 1]


def test_a_view_keeps_its_bounds():
    b = Builder(array("x", 9))
    view = ir.View(array("head", 2), ir.Element("x", (var(ir.view_axis(0)) + 1,)), ())
    program = replace(b.program((view, ir.Store(ir.Element("head", (N,)), ONE))), symbols=(("N", INT64),))
    sdfg = from_ir(program, ["x", "N"])
    sdfg(x := np.zeros(9), 1)
    with pytest.raises(IndexError, match=r"head has shape \(2,\)"):
        sdfg(x, 2)
    assert np.flatnonzero(x).tolist() == [2]


def test_a_division_that_is_not_reached_does_not_raise():
    b = Builder(array("x", 4))
    store = b.store("x", [i % N], lambda load: ONE, "add")
    body = over((ir.Branch(non_negative(N - 1), store),), i=4)
    sdfg = from_ir(replace(b.program(body), symbols=(("N", INT64),)), ["x", "N"])
    for divisor, expected in [(0, [0, 0, 0, 0]), (3, [2, 1, 1, 0])]:
        sdfg(x := np.zeros(4), divisor)
        assert x.tolist() == expected


def test_a_very_long_run_of_statements():
    b = Builder(array("x", 2))
    steps = [b.store("x", [n % 2], lambda load, n=n: op("add", load("x", (n + 1) % 2), ONE)) for n in range(300)]
    from_ir(b.program(*steps), ["x"])(x := np.zeros(2))
    assert x.tolist() == [299, 300]


def test_a_queue_is_refused():
    with pytest.raises(NotImplementedError, match="consumes a queue"):
        queue = array("queue", 1, kind="stream")
        from_ir(Builder().program((ir.Allocate(queue), ir.Pop("item", ir.Element("queue", (N,)), queue.dtype))))


def test_arrays_that_nothing_reads_are_left_out():
    b = Builder(array("x", N))
    first = b.allocate(array("s", N)) + over(b.store("s", [i], lambda load: load("x", i)), i=N)
    second = b.allocate(array("t", N)) + over(b.store("t", [i], lambda load: load("s", i)), i=N)
    assert list(from_ir(b.program(first, second)).arrays) == ["x"]
