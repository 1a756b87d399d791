"""What `compile` does by itself, as `explain` tells it, and that the results stay."""

import numpy as np
import pytest
from support import graph, mapped, run_both

import dataflow as df
from dataflow.sdfg.fingerprint import fingerprint

MATRIX = (["N", "N"], df.float64)
SPARE = (*MATRIX, {"transient": True})
SQUARE = {"i": "0:N", "j": "0:N"}
SUM = "lambda a, b: a + b"


def program(*steps, **options):
    """Each step is ranges, inputs, code and outputs, in a state of its own."""
    sdfg, state = graph(A=MATRIX, B=MATRIX, T=SPARE, U=SPARE, V=SPARE), None
    for step in steps:
        state = sdfg.add_state() if state is None else sdfg.add_state_after(state)
        mapped(state, *step, **options)
    return sdfg


def done(sdfg, n=9):
    """The actions taken, after checking the results."""
    rng = np.random.default_rng(0)
    run_both(sdfg, A=rng.random((n, n)), B=rng.random((n, n)), N=n)
    return [decision.action for decision in sdfg.explain().decisions if decision.applied]


def allocations(sdfg):
    return sdfg.generate_code()[0].code.count("context->allocate(")


def step(source, target, code="2*a + 1", read="i, j", ranges=SQUARE):
    return ranges, {"a": f"{source}[{read}]"}, f"b = {code}", {"b": f"{target}[i, j]"}


def test_a_chain_allocates_nothing_and_the_graph_stays():
    sdfg = program(step("A", "T"), step("T", "U"), step("U", "V"), step("V", "B"))
    sdfg.validate()
    before = fingerprint(sdfg)
    assert done(sdfg).count("thread") == 1 and allocations(sdfg) == 0 and fingerprint(sdfg) == before
    assert sdfg.generate_code(optimize=False)[0].code.count("context->allocate(") == 3


def test_a_transient_with_two_readers_shrinks_after_fusion():
    both = SQUARE, {"a": "T[i, j]", "c": "U[i, j]"}, "b = a * c", {"b": "B[i, j]"}
    sdfg = program(step("A", "T", "math.exp(math.sin(math.cos(a)))"), step("T", "U"), both)
    assert {"fuse", "shrink"} <= set(done(sdfg)) and allocations(sdfg) == 0


def test_a_cheap_stencil_is_recomputed_and_a_costly_one_is_not():
    blur = {"i": "1:N - 1", "j": "0:N"}, {"a": "T[i - 1, j]", "c": "T[i + 1, j]"}, "b = a + c", {"b": "B[i, j]"}
    assert "recompute" in done(program(step("A", "T"), blur))
    costly = program(step("A", "T", "math.exp(math.sin(math.cos(a)))"), blur)
    assert "recompute" not in done(costly) and "did not fuse" in str(costly.explain())


def test_loop_order_follows_strides_unless_a_schedule_is_set():
    columns_first = step("A", "B", ranges={"j": "0:N", "i": "0:N"})
    assert "interchange" in done(program(columns_first))
    assert done(sdfg := program(columns_first, schedule=df.ScheduleType.Sequential)) == []
    assert "schedule was set" in str(sdfg.explain())


@pytest.mark.parametrize("n", [5, 70])
def test_a_transposing_map_is_tiled(n):
    assert "tile" in done(program(step("A", "B", read="j, i")), n)


def test_dead_and_overwritten_stores_go():
    assert done(sdfg := program(step("A", "T"), step("A", "B"), step("A", "B", "a - 1"))).count("remove") == 2
    assert allocations(sdfg) == 0


def test_transients_share_memory():
    turned = [step(a, b, "math.exp(math.sin(math.cos(a + c)))", "j, i") for a, b in ("AT", "TU", "UV", "VB")]
    for one, name in zip(turned, "ATUV", strict=True):
        one[1]["c"] = f"{name}[i, j]"
    assert "reuse" in done(sdfg := program(*turned)) and allocations(sdfg) == 2


def test_a_transient_that_is_summed_into_keeps_its_zeros():
    total = SQUARE, {"a": "A[i, j]"}, "b = a", {"b": df.Memlet("T[0, j]", wcr=SUM)}
    sdfg = program(total, step("T", "B"))
    for _ in range(2):
        done(sdfg)


@pytest.mark.parametrize(("row", "parallel"), [("t", True), ("t - 1", False)])
def test_loops_become_maps_only_by_proof(row, parallel):
    sdfg = program(({"j": "0:N"}, {"a": f"A[{row}, j]"}, "b = a + 1", {"b": "A[t, j]"}))
    sdfg.add_loop(None, sdfg.start_state, None, "t", "1", "t < N", "t + 1")
    assert ("parallelise" in done(sdfg)) is parallel


def test_a_loop_with_a_huge_step():
    sdfg = graph(symbols="K", A=([1], df.int64))
    mapped(body := sdfg.add_state(), {"i": "0:1"}, {"a": "A[0]"}, "b = a + 1", {"b": "A[0]"})
    body.add_edge(body.add_tasklet("once", {}, {"b"}, "b = k"), "b", body.add_write("B"), None, df.Memlet("B[0]"))
    sdfg.add_array("B", [1], df.int64)
    sdfg.add_loop(None, body, None, "k", "1", "k < 9", "k + K")
    sdfg.apply_transformations(df.transformation.dataflow.MapUnroll)
    sdfg(A=(a := np.zeros(1, np.int64)), B=np.zeros(1, np.int64), K=2**63 - 2)
    assert a[0] == 1
