"""The tools that judge the passes: the printer, the verifier, and the interpreter's distrust of what passes claim."""

from dataclasses import replace

import numpy as np
import pytest
from ir_programs import Builder, M, N, add, array, i, j, loop, over, random_arrays, times

import dataflow
from codegen.expr import FLOAT64, INT64, Const, Op, Var, op
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.interpreter import FalseClaimError, interpret
from dataflow.compiler.ir.printer import format_program
from dataflow.compiler.ir.races import Division
from dataflow.compiler.ir.verifier import VerificationError, verify
from dataflow.compiler.pipeline import run_passes

SIZES = {"N": 3, "M": 4}
ONE = Const(1.0, FLOAT64)


@pytest.fixture
def b():
    return Builder(array("A", N, M), array("x", N))


def test_the_printer(b):
    update = b.store("x", (i,), lambda load: times(add(load("A", i, j), ONE), 2), "add")
    assert format_program(b.program(over(loop(update, j=(1, M)), i=N))) == (
        "def test(A: float64[N, M], x: float64[N], M: int64, N: int64):\n"
        "    map i in 0:N:\n"
        "        for j in 1:M:\n"
        "            value1: float64 = A[i, j]\n"
        "            x[i] += (value1 + 1.0) * 2.0"
    )


def store(name, *index, value=ONE):
    return (ir.Store(ir.Element(name, index), value),)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (over(store("A", i, j), i=N), "the symbol 'j' is not in scope"),
        (over((), i=N) + store("x", i), "the symbol 'i' is not in scope"),
        (over(over((), i=M), i=N), "'i' is already bound"),
        (over(store("A", i), i=N), "'A' has rank 2"),
        (over((ir.Allocate(array("t")),), i=N) + store("t"), "the container 't' is not in scope"),
        ((ir.Let("i", ONE), *store("x", i)), "'i' is a float64, but is used as a int64"),
        ((ir.Load("v", ir.Element("x", (N,)), INT64),), "'x' holds no int64"),
        (store("x", N, value=Op("add", (ONE, ir.Index(N)), FLOAT64)), "makes no float64 from float64, int64"),
        ((ir.Branch(ONE, ()),), "no truth value"),
        ((ir.Labelled("done", over((ir.Leave("done"),), i=N)),), "no block 'done' is around it"),
    ],
)
def test_the_verifier_refuses(b, body, problem):
    with pytest.raises(VerificationError, match=problem):
        verify(b.program(body))


def test_a_pass_that_breaks_the_program_is_named(b, monkeypatch):
    monkeypatch.setenv("DATAFLOW_IR", "verify")

    def unwrapping(block, context):
        return block[0].body

    with pytest.raises(VerificationError, match=r"after unwrapping: the symbol 'i' .*\n  in: x\[i\] = 1.0"):
        run_passes([unwrapping], b.program(over(store("x", i), i=N)))


def test_the_dump_shows_each_pass_also_of_a_cached_program(monkeypatch, capsys):
    def twice(a):
        a *= 2

    monkeypatch.setenv("DATAFLOW_IR", "dump")
    for _ in range(2):
        dataflow.jit(twice)(np.ones(3))
        dump = capsys.readouterr().err
        assert "# after the front end\ndef twice(a: float64[" in dump and "# after simplify" in dump
    monkeypatch.setenv("DATAFLOW_IR", "yes")
    with pytest.raises(ValueError, match="DATAFLOW_IR is 'yes'"):
        dataflow.jit(twice)(np.ones(3))


def run(program, **claims):
    return interpret(program, random_arrays(program, SIZES), SIZES, **claims)


def test_memory_that_is_said_to_need_no_zeros_is_poisoned(b):
    unzeroed = (replace(b.allocate(array("t", N))[0], zeroed=False),)
    copy = over(b.store("x", (i,), lambda load: add(load("t", i), ONE)), i=N)
    run(b.program(unzeroed, over(store("t", i), i=N), copy))
    with pytest.raises(FalseClaimError, match="'x' is left with a value that nothing has written"):
        run(b.program(unzeroed, over(store("t", i), i=(1, N)), copy))
    deciding = ir.Load("v", ir.Element("t", (N - 1,)), FLOAT64), ir.Branch(op("less", Var("v", FLOAT64), ONE), ())
    with pytest.raises(FalseClaimError, match="nothing has written"):
        run(b.program(unzeroed, deciding))
    with pytest.raises(FalseClaimError, match="'x' is left"):
        run(b.program(over(store("x", i), i=(1, N))), overwritten=["x"])


def test_maps_are_watched_for_races(b):
    (shift,) = over(b.store("x", (i,), lambda load: load("x", i - 1)), i=(1, N))
    run(b.program((shift,)))
    with pytest.raises(FalseClaimError, match=r"\(1,\) and \(2,\) of the map over i race on x\[1\]"):
        run(b.program((replace(shift, disjoint=True),)))
    (sums,) = over(b.store("x", (i,), lambda load: load("A", i, j), "add"), i=N, j=M)
    run(b.program((sums,)), threaded={id(sums): Division(0, (0,))})
    run(b.program((sums,)), threaded={id(sums): Division(0, (1,), {"x"})})
    with pytest.raises(FalseClaimError, match="race on x"):
        run(b.program((sums,)), threaded={id(sums): Division(0, (1,))})
