"""Calls: the optimiser, the interpreter and the generated C all go by the effects that a call declares."""

from dataclasses import replace

import numpy as np
import pytest
from ir_programs import Builder, M, N, add, array, count, i, j, kept, loop, over, random_arrays, times

from codegen.expr import FLOAT64, Const
from codegen.machine import Machine, assuming
from dataflow.compiler.algebra.poly import as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import less
from dataflow.compiler.ir.interpreter import FalseClaimError, interpret
from dataflow.compiler.ir.printer import format_program
from dataflow.compiler.ir.verifier import VerificationError, verify
from dataflow.compiler.rewrites.calls import inline_calls
from dataflow.runtime.build import compiled

at, ONE = var(ir.view_axis(0)), Const(1.0, FLOAT64)
seen = []


def transform(source, target):
    target[...] = np.fft.fft(source).real


def double(source, target):
    target[...] = 2 * source


def record(source, limit=None):
    seen.append(source.sum())
    if len(seen) == limit:
        raise KeyError("enough")


def refuse(source):
    return False


def scribble(source):
    source[...] = 0


def line(name, *index, size=M, writes=False):
    return ir.Access(ir.Element(name, tuple(map(as_poly, index))), not writes, writes, shape=(as_poly(size),))


def call(function, *operands, keywords=(), **fields):
    return (ir.Call(ir.Callee(f"{__name__}:{function.__name__}", keywords), operands, **fields),)


def test_a_loop_of_calls_is_parallel_only_if_their_boxes_are_apart():
    build = Builder(array("A", N, M), array("B", N, M))
    apart = loop(call(transform, line("A", i, M - 1 - at), line("B", i, at, writes=True)), i=N)
    chained = loop(call(transform, line("B", at, i - 1, size=N), line("B", at, i, size=N, writes=True)), i=(1, M))
    with assuming(Machine(cores=2, wake_cost=0)):
        better = kept(build.program(apart, chained), N=6, M=4)
    assert [type(statement) for statement in better.body] == [ir.Map, ir.Loop]


def test_values_do_not_pass_a_call_that_touches_them():
    build = Builder(array("A", M), array("B", M), array("C", 2))
    first = lambda load: load("B", 0)  # noqa: E731
    steps = (
        build.allocate(array("T", M)),
        over(build.store("T", [j], lambda load: add(load("A", j), ONE)), j=M),
        build.store("B", [0], lambda _: ONE),
        build.store("A", [0], lambda _: ONE),
        call(transform, line("T", at), line("B", at, writes=True)),
        build.store("C", [0], first),
        call(transform, line("A", at), line("B", at, writes=True)),
        build.store("A", [0], first),
    )
    assert count(kept(build.program(*steps), M=5), ir.Call) == 2


def test_a_call_goes_if_it_is_overwritten_unless_it_has_outside_effects():
    build = Builder(array("A", N, M), array("B", M))
    for has_outside_effects in (False, True):
        calls = call(double, line("A", i, at), line("B", at, writes=True), has_outside_effects=has_outside_effects)
        program = build.program(over(calls, i=N), over(build.store("B", [j], lambda _: ONE), j=M))
        assert count(kept(program, in_c=False, N=2, M=3), ir.Call) == has_outside_effects


def test_outside_effects_keep_their_order_and_exceptions_come_through():
    build = Builder(array("A", N, M))
    program = build.program(
        over(call(record, line("A", i, at), keywords=(("limit", 30),), has_outside_effects=True), i=N)
    )
    matrix, seen[:] = np.arange(80.0).reshape(40, 2), []
    with assuming(Machine(cores=2, wake_cost=0)), pytest.raises(KeyError, match="enough") as caught:
        compiled(program, ())(A=matrix)
    assert seen == list(matrix.sum(axis=1)[:30])
    assert caught.traceback[-1].name == "record" and not caught.traceback[-1].locals


@pytest.mark.parametrize(("function", "error"), [(refuse, "refused at 2"), (scribble, "read-only")])
def test_a_callee_can_fail_but_cannot_write_what_it_only_reads(function, error):
    fault = ir.Fault(ValueError, ("refused at ", M))
    program = Builder(array("A", M)).program(call(function, line("A", at), fault=fault))
    for run in (lambda A: interpret(program, {"A": A}, {"M": 2}), lambda A: compiled(program, ())(A=A)):
        with pytest.raises(ValueError, match=error):
            run(np.ones(2))


def doubling(source_size=M, target_size=M, done=M):
    build = Builder(array("A", M), array("B", M))
    body = over(build.store("B", [j], lambda load: times(load("A", j), 2.0)), j=done)
    operands = line("A", at, size=source_size), line("B", at, size=target_size, writes=True)
    return build.program(call(double, *operands, body=body, worthwhile=less(3, M)))


def test_the_expansion_serves_small_sizes_and_targets_that_cannot_call():
    for size in (2, 5):
        kept(doubling(), M=size)
    assert count(replace(doubling(), body=inline_calls(doubling().body)), ir.Call) == 0
    with pytest.raises(NotImplementedError, match="refuse cannot be part of a graph"):
        inline_calls(call(refuse, line("A", at)))
    assert "(in A[@view0] for @view0 in 0:M, out B[@view0] for @view0 in 0:M) if 3 < M" in format_program(doubling())


@pytest.mark.parametrize(
    ("sizes", "problem"),
    [({"source_size": M - 1}, r"reads A\[2\]"), ({"target_size": M - 1}, r"writes B\[2\]"), ({"done": 2}, "nothing")],
)
def test_the_interpreter_holds_an_expansion_to_its_boxes(sizes, problem):
    program = doubling(**sizes)
    with pytest.raises(FalseClaimError, match=problem):
        interpret(program, random_arrays(program, {"M": 3}), {"M": 3})


def test_an_operand_must_have_strides():
    with pytest.raises(VerificationError, match="no strides"):
        verify(Builder(array("A", M)).program(call(refuse, line("A", at // 2))))
