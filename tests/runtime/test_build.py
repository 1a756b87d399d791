"""What front ends ask of a compiled program: fixed arguments, a limit on threads, and results of every kind."""

import pickle
import sys

import numpy as np
import pytest
from ir_programs import Builder, N, add, array, i, over, times

from codegen.expr import FLOAT64, INT64, Const, cast, op
from dataflow.compiler.algebra.poly import var
from dataflow.compiler.ir import nodes as ir
from dataflow.dtypes import ScheduleType
from dataflow.errors import ArgumentError, MissingArgumentError
from dataflow.runtime import compiled as calls
from dataflow.runtime.build import compiled, generated
from dataflow.targets import target_named


@pytest.fixture
def checked_calls(monkeypatch):
    """A list that grows with each call that Python had to check."""
    made, bind = [], calls.bind
    monkeypatch.setattr(calls, "bind", lambda *args: made.append(1) or bind(*args))
    return made


def accumulate():
    b = Builder(array("field", 4), array("x", 4))
    return b.program(over(b.store("field", [i], lambda load: load("x", i), "add"), i=4))


def test_a_fixed_argument_is_neither_passed_nor_checked_again(checked_calls):
    field, x = np.zeros(4), np.arange(4.0)
    function = compiled(accumulate(), ["x"], fixed={"field": field, "unrelated": np.zeros(1)})
    for _ in range(3):
        assert function(x) is None
    function(np.arange(8.0)[::2])
    assert field.tolist() == [0, 5, 10, 15] and len(checked_calls) == 2
    with pytest.raises(MissingArgumentError, match="no argument 'field'"):
        function(x, field=field)


def test_fixed_memory_may_have_any_form_and_is_kept_alive():
    memory = np.zeros(1000, np.uint8)
    references = sys.getrefcount(memory)
    function = compiled(accumulate(), ["x"], fixed={"field": memory})
    function(np.ones(4))
    assert memory.view(np.float64)[:5].tolist() == [1, 1, 1, 1, 0] and sys.getrefcount(memory) > references
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(function)


def test_the_same_code_runs_on_other_memory():
    first, second = np.zeros(4), np.zeros(4)
    function = compiled(accumulate(), ["x"], fixed={"field": first})
    function(np.ones(4))
    compiled(accumulate(), ["x"], fixed={"field": second})(np.full(4, 5.0))
    function(np.ones(4))
    assert first.tolist() == [2] * 4 and second.tolist() == [5] * 4


def test_one_thread_adds_in_order():
    """Two threads would each cancel their own large terms, and keep other small ones."""
    b = Builder(array("x", N), array("total", 2))
    body = b.store("total", [i % 2], lambda load: load("x", i), "add")
    (nest,) = over(body, i=N)
    program = b.program((ir.Map(nest.axes, body, ScheduleType.CPU_Multicore),))
    x, total = np.repeat([1e16, 1.0, 1.0, 1.0, 1.0, -1e16], 2), np.zeros(2)
    compiled(program, threads=1)(x=x, total=total)
    assert total.tolist() == [0, 0]
    with pytest.raises(ValueError, match="0 threads"):
        compiled(program, threads=0)


def test_results_of_any_size_skip_the_checks_in_python(checked_calls):
    b = Builder(array("x", N), array("__return_0", N // 2), array("__return_1", kind="scalar"), array("__return_2"))
    program = b.program(
        over(b.store("__return_0", [i], lambda load: add(load("x", i * 2), load("x", i * 2 + 1))), i=N // 2),
        over(b.store("__return_1", [], lambda load: load("x", i), "add"), i=N),
    )
    function = compiled(program, ["x"])
    for size in (5, 0, 8, 1):
        x = np.arange(float(size))
        pairs, total, untouched = function(x)
        assert pairs.tolist() == (x[: size // 2 * 2 : 2] + x[1::2]).tolist()
        assert type(total) is np.float64 and total == x.sum()
        assert type(untouched) is np.ndarray and untouched.shape == () and untouched == 0
    assert len(checked_calls) == 1


def test_a_result_that_cannot_be_made_is_explained_on_the_fast_path_too():
    b = Builder(array("__return", N))
    function = compiled(b.program(), ["N"])
    assert function(2).tolist() == [0, 0]
    with pytest.raises(ArgumentError, match="negative size"):
        function(-1)
    with pytest.raises(MemoryError, match="__return"):
        function(2**60)


@pytest.mark.parametrize(
    ("ends", "reduction", "skips"),
    [(N, None, True), ((1, N), None, False), ((0, N, 2), None, False), (N, "add", False)],
)
def test_only_a_result_that_is_overwritten_goes_without_zeros(ends, reduction, skips):
    b = Builder(array("__return", N))
    program = b.program(over(b.store("__return", [i], lambda load: Const(1.0, FLOAT64), reduction), i=ends))
    assert generated(program).overwritten == ({"__return"} if skips else set())


def counting(name, size, dtype=INT64):
    allocation = ir.Allocate(array(name, size, dtype=dtype, role="result"), ir.Origin("the result"))
    return allocation, *over((ir.Store(ir.Element(name, (i,)), ir.Index(i)),), i=(1, size))


def test_a_result_whose_size_the_run_decides(checked_calls):
    b = Builder(array("size", 1, dtype=INT64))
    size = b.load(loads := [], "size", 0)
    few = op("less", size, Const(3, INT64))
    arms = counting("__return", var(loads[0].name)), counting("__return@1", var(loads[0].name) * 2, FLOAT64)
    function = compiled(b.program((*loads, ir.Branch(few, *arms))), ["size"])
    for given, expected in [(2, np.arange(2)), (0, np.arange(0)), (4, np.arange(8.0)), (10**5, np.arange(2e5))]:
        result = function(np.array([given]))
        assert result.dtype == expected.dtype and np.array_equal(result, expected) and result.flags.owndata
    assert len(checked_calls) == 1
    with pytest.raises(ValueError, match="negative size"):
        function(np.array([-1]))
    with pytest.raises(MemoryError, match="the result"):
        function(np.array([2**58]))


def test_results_that_the_run_makes_take_their_place_among_the_others():
    b = Builder(array("__return_0", N))
    first, second, third = compiled(b.program(counting("__return_2", N + 1)), ["N"])(2)
    assert first.tolist() == [0, 0] and second is None and third.tolist() == [0, 1, 2]


def test_without_contraction_two_statements_round_twice():
    b = Builder(array("x", 1))
    product = b.store("x", [0], lambda load: times(load("x", 0), load("x", 0)))
    program = b.program(product, b.store("x", [0], lambda load: cast(Const(-1, INT64), FLOAT64), "add"))
    x = np.array([1 + 2.0**-30])
    compiled(program, ["x"], contract="expressions")(x)
    assert x[0] == 2.0**-29


def test_an_unknown_target_is_named():
    with pytest.raises(ValueError, match=r"no target 'gpu'\. Choose 'cpu' or 'cuda'"):
        target_named("gpu")
