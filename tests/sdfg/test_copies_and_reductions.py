"""Copies between access nodes, reduction nodes, streams, and where transients live."""

import itertools

import numpy as np
import pytest
from building import single
from support import graph, interpreted, mapped, run_both

import dataflow as df
from dataflow import InvalidSDFGError, Memlet
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import walk
from dataflow.sdfg.to_ir.graph import to_ir

SUM, S = "lambda a, b: a + b", np.s_
TRANSIENT = {"transient": True}


def copy(state, source, target, memlet, **options):
    state.add_nedge(state.add_read(source), state.add_write(target), Memlet(memlet, **options))


def test_copies_between_any_two_subsets_of_one_size():
    cases = [
        ("A", S[:, :], S[:, :]),
        ("A[1, 0:6] -> [0:6, 2]", S[1, :], S[:, 2]),
        ("{B}[0:6, 2] -> [1, 0:6]", S[1, :], S[:, 2]),
        ("A[0:2, 0:3] -> [1:4, 4:6]", S[:2, :3], S[1:4, 4:]),
        ("A[0:6:2, 1:3] -> [5, 0:6]", S[::2, 1:3], S[5, :]),
        ("A[5:-1:-1, 0] -> [0, 0:6]", S[::-1, 0], S[0, :]),
        ("A[2, 0:6:4:2] -> [0:2, 0:2]", S[2, [0, 1, 4, 5]], S[:2, :2]),
        ("A[3, 4] -> [0, 1]", S[3:4, 4], S[0:1, 1]),
        ("A[1:3, 2:5]", S[1:3, 2:5], S[:2, :3]),
        ("{B}[1:3, 2:5]", S[:2, :3], S[1:3, 2:5]),
        ("A[0:K, 0:2] -> [0:2, 1:K + 1]", S[:3, :2], S[:2, 1:4]),
        ("A[0:K, 0:2] -> [0:3, 1:K]", S[:3, :2], S[:3, 1:3]),
        ("A[0:K, 0:4] -> [0:6, 1:K]", S[:3, :4], S[:, 1:3]),
        ("A[0, 0:K - 3] -> [0:K - 3, 0]", S[0, :0], S[:0, 0]),
    ]
    outputs = {f"B{at}": np.zeros((6, 6), np.float32 if at % 2 else np.int64) for at in range(len(cases))}
    sdfg = graph("copies", ["K"], A=([6, 6], df.int64), **{name: ([6, 6], b.dtype) for name, b in outputs.items()})
    state = sdfg.add_state()
    for name, (memlet, _, _) in zip(outputs, cases, strict=True):
        copy(state, "A", name, memlet.format(B=name))
    run_both(sdfg, A=(a := np.arange(1, 37).reshape(6, 6)), K=3, **outputs)
    for found, (memlet, source, target) in zip(outputs.values(), cases, strict=True):
        expected = np.zeros((6, 6))
        expected[target] = a[source].reshape(expected[target].shape)
        np.testing.assert_array_equal(found, expected, err_msg=memlet)


def test_a_copy_within_an_array_reads_before_it_writes():
    sdfg = graph(**dict.fromkeys("ABC", (["N"], df.int64)))
    state = sdfg.add_state()
    copy(state, "A", "A", "A[0:N - 1] -> [1:N]")
    copy(state, "B", "B", "B[0:N] -> [N - 1:-1:-1]")
    copy(state, "C", "C", "C[0:N - 1] -> [1:N]", wcr=SUM)
    run_both(sdfg, A=(a := np.arange(4)), B=(b := np.arange(4)), C=(c := np.arange(4)), N=4)
    assert (a.tolist(), b.tolist(), c.tolist()) == ([0, 0, 1, 2], [3, 2, 1, 0], [0, 1, 3, 5])


def test_sizes_that_differ_only_when_called_are_an_error():
    sdfg = graph(A=(["N"], df.int64), B=(["M"], df.int64))
    copy(sdfg.add_state(), "A", "B", "A[0:N] -> [0:M]")
    with pytest.raises(ValueError, match="sizes are 3 and 4"):
        sdfg(A=np.ones(3, np.int64), B=(b := np.zeros(4, np.int64)))
    assert not b.any()


def test_a_copy_straight_through_a_map():
    sdfg = graph(A=([4], df.int64), B=([4], df.int64))
    state = sdfg.add_state()
    path = state.add_read("A"), *state.add_map("each", {"i": "0:4"}), state.add_write("B")
    state.add_memlet_path(*path, memlet=Memlet("A[i] -> [3 - i]"))
    run_both(sdfg, A=np.arange(4), B=(b := np.zeros(4, np.int64)))
    assert b.tolist() == [3, 2, 1, 0]


def test_the_readers_of_an_access_node_run_before_it_is_overwritten():
    sdfg = graph(**dict.fromkeys("ABC", ([3], df.int64)))
    state = sdfg.add_state()
    old = state.add_read("A")
    mapped(state, {"i": "0:3"}, {"a": "A[i]"}, "b = a + 10", {"b": "A[i]"}, input_nodes={"A": old})
    mapped(state, {"i": "0:3"}, {"a": "A[i]"}, "b = -a", {"b": "B[i]"}, input_nodes={"A": old})
    state.add_nedge(old, state.add_write("C"), Memlet("A"))
    run_both(sdfg, A=(a := np.arange(3)), B=(b := np.zeros(3, np.int64)), C=(c := np.zeros(3, np.int64)))
    assert (a.tolist(), b.tolist(), c.tolist()) == ([10, 11, 12], [0, -1, -2], [0, 1, 2])


def reduce(state, source, target, wcr, axes, identity, outer_wcr=None):
    node, source, target = state.add_reduce(wcr, axes, identity), Memlet(source), Memlet(target, wcr=outer_wcr)
    state.add_nedge(state.add_read(source.data), node, source)
    state.add_nedge(node, state.add_write(target.data), target)


def test_reductions_over_every_choice_of_axes():
    a = np.random.default_rng(0).random((3, 4, 5)) + 0.5
    kinds = itertools.cycle(
        [(SUM, 0, np.sum), ("lambda a, b: max(a, b)", -np.inf, np.max), ("lambda a, b: a*b", 1, np.prod)]
    )
    choices = [None, [-1], *(axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count))]
    sdfg, expected = graph(A=(["L", "M", "N"], df.float64)), {}
    state = sdfg.add_state()
    for at, (axes, (wcr, identity, function)) in enumerate(zip(choices, kinds, strict=False)):
        expected[f"B{at}"] = np.atleast_1d(function(a, axes and tuple(axes), keepdims=at % 2 == 1))
        sdfg.add_array(f"B{at}", expected[f"B{at}"].shape, df.float64)
        reduce(state, "A", f"B{at}", wcr, axes, identity)
    outputs = {name: np.full_like(wanted, 99) for name, wanted in expected.items()}
    run_both(sdfg, A=a, L=3, M=4, N=5, **outputs)
    for name, wanted in expected.items():
        np.testing.assert_allclose(outputs[name], wanted)


def test_identities_and_what_the_output_holds():
    sdfg = graph(A=(["N"], df.int8), out=([7], df.int64))
    state = sdfg.add_state()
    reduce(state, "A", "out[0]", SUM, None, 0)
    reduce(state, "A", "out[1]", SUM, None, None)
    reduce(state, "A", "out[2]", "lambda a, b: max(a, b)", None, 0, outer_wcr=SUM)
    reduce(state, "A", "out[3]", "lambda a, b: min(a, b)", None, float("inf"))
    reduce(state, "A[0:0]", "out[4]", SUM, None, "N")
    reduce(state, "A[1:N:2]", "out[5]", "lambda a, b: 1000 * a + b", [0], 0)
    reduce(state, "out[4:7]", "out[6]", SUM, 0, 0)
    run_both(sdfg, A=np.array([100, 101, 102, 103], np.int8), out=(out := np.full(7, 7)), N=4)
    assert out.tolist() == [406, 413, 110, 100, 4, 101103, 101114]


def filtering(room):
    sdfg = graph(A=(["N"], df.float64), B=([room], df.float64), count=([1], df.uint32))
    state = sdfg.add_state()
    stream, count = state.add_stream("S", df.float64, transient=True), state.add_write("count")
    outputs = {"b": Memlet("S[0]", dynamic=True), "c": Memlet("count[0]", wcr=SUM, dynamic=True)}
    code = "if a > 0.5:\n    b = a\n    b = -a\n    c = 2"
    options = {"output_nodes": [stream, count], "schedule": df.ScheduleType.CPU_Multicore}
    mapped(state, {"i": "0:N"}, {"a": "A[i]"}, code, outputs, **options)
    state.add_nedge(stream, state.add_write("B"), Memlet("B"))
    return sdfg


def test_a_map_filters_through_a_stream():
    program, a = filtering("M").compile(), np.random.default_rng(0).random(50_000)
    program(A=a, B=(b := np.zeros(100_000)), count=(count := np.zeros(1, np.uint32)))
    np.testing.assert_array_equal(np.sort(b[: count[0]]), np.sort([*a[a > 0.5], *-a[a > 0.5]]))
    assert not b[count[0] :].any()
    with pytest.raises(IndexError, match="drains 8 elements into B"):
        program(A=np.ones(4), B=np.zeros(7), count=count)


def test_an_array_of_streams_sorts_into_buckets():
    sdfg = graph(A=([6], df.int64), B=([2, 4], df.int64))
    sdfg.add_stream("S", df.int64, shape=[2], transient=True)
    fill = sdfg.add_state()
    options = {"schedule": df.ScheduleType.Sequential}
    mapped(fill, {"i": "0:6"}, {"a": "A[i]"}, "b[a % 2] = a", {"b": Memlet("S", dynamic=True)}, **options)
    drain = sdfg.add_state_after(fill)
    for bucket in range(2):
        copy(drain, "S", "B", f"S[{bucket}] -> [{bucket}, 0:4]")
    run_both(sdfg, A=np.array([5, 2, 7, 9, 4, 1]), B=(b := np.zeros((2, 4), np.int64)))
    assert b.tolist() == [[2, 4, 0, 0], [5, 7, 9, 1]]


def test_a_stream_is_a_queue():
    sdfg = graph(A=([3], df.int64), B=(["N"], df.int64))
    sdfg.add_stream("S", df.int64, transient=True)
    copy(fill := sdfg.add_state(), "A", "S", "A")
    single(body := sdfg.add_state(), {"a": "S[0]"}, "b = 2 * a", {"b": "B[k]"})
    sdfg.add_loop(fill, body, None, "k", "0", "k < N", "k + 1")
    run_both(sdfg, A=np.array([4, 5, 6]), B=(b := np.zeros(3, np.int64)), N=3)
    assert b.tolist() == [8, 10, 12]
    with pytest.raises(IndexError, match="empty stream"):
        sdfg(A=b, B=np.zeros(4, np.int64))
    sdfg.out_edges(body)[0].data.condition = "S > 0"
    with pytest.raises(InvalidSDFGError, match="only be read along an edge"):
        sdfg.validate()


def test_a_transient_in_a_map_is_private_to_each_iteration():
    sdfg = graph(A=(["N", 4], df.int64), B=(["N"], df.int64), row=([4], df.int64, TRANSIENT))
    sdfg.add_scalar("total", df.int64, transient=True)
    state = sdfg.add_state()
    entry, exit = state.add_map("rows", {"i": "0:N"}, df.ScheduleType.CPU_Multicore)
    row, total = state.add_access("row"), state.add_access("total")
    state.add_memlet_path(state.add_read("A"), entry, row, memlet=Memlet("A[i, 0:4]"))
    ends = {"input_nodes": [row], "output_nodes": [total]}
    mapped(state, {"j": "0:4"}, {"a": "row[j]"}, "b = a", {"b": Memlet("total", wcr=SUM)}, **ends)
    state.add_memlet_path(total, exit, state.add_write("B"), memlet=Memlet("total[0] -> [i]"))
    run_both(sdfg, A=(a := np.arange(400).reshape(100, 4)), B=(b := np.zeros(100, np.int64)), N=100)
    np.testing.assert_array_equal(b, a.sum(1))


@pytest.mark.parametrize(("code", "maps"), [("b = a + 1", 2), ("if a >= 0: b = a + 1", 0)])
def test_a_scalar_that_many_maps_overwrite_is_private_to_each(code, maps):
    sdfg = graph(A=([2], df.int64), tmp=([1], df.int64, TRANSIENT))
    for state in (first := sdfg.add_state(), sdfg.add_state_after(first)):
        entry, exit = state.add_map("each", {"i": "0:2"})
        tasklet, tmp = state.add_tasklet("step", {"a"}, {"b"}, code), state.add_access("tmp")
        state.add_memlet_path(state.add_read("A"), entry, tasklet, dst_conn="a", memlet=Memlet("A[i]"))
        state.add_edge(tasklet, "b", tmp, None, Memlet("tmp"))
        state.add_memlet_path(tmp, exit, state.add_write("A"), memlet=Memlet("A[i]"))
    bodies = [statement.body for statement in walk(to_ir(sdfg).body) if isinstance(statement, ir.Map)]
    assert sum(isinstance(body[0], ir.Allocate) for body in bodies) == maps
    interpreted(sdfg, A=(a := np.arange(2)))
    assert a.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("size", "setzero", "expected"),
    [(2, False, [1, 2, 3]), ("K", False, [1, 2, 3]), ("K", True, [1, 1, 1]), ("k + 1", False, [1, 1, 1])],
)
def test_a_transient_lasts_through_a_loop_that_leaves_its_size_alone(size, setzero, expected):
    sdfg = graph(out=([3], df.int64), tmp=([size], df.int64, TRANSIENT))
    before, body = sdfg.add_state_after(sdfg.add_state(), assignments={"K": "out[0] + 2"}), sdfg.add_state()
    (tmp,) = body.successors(single(body, {}, "b = 1", {"b": Memlet("tmp[0]", wcr=SUM)}))
    tmp.setzero = setzero
    body.add_nedge(tmp, body.add_write("out"), Memlet("tmp[0] -> [k]"))
    sdfg.add_loop(before, body, None, "k", "0", "k < 3", "k + 1")
    run_both(sdfg, out=(out := np.zeros(3, np.int64)))
    assert out.tolist() == expected


def test_floating_point_products_run_in_order():
    product, sdfg = "lambda a, b: a * b", graph(A=(["N"], df.float64), B=([2], df.float64))
    mapped(first := sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, "b = a", {"b": df.Memlet("B[0]", wcr=product)})
    state = sdfg.add_state_after(first)
    state.add_edge(state.add_read("A"), None, node := state.add_reduce(product, None, 1), None, df.Memlet("A"))
    state.add_edge(node, None, state.add_write("B"), None, df.Memlet("B[1]"))
    sdfg(A=np.tile([10.0, 0.1], 8000), B=(result := np.ones(2)))
    assert result.tolist() == [1, 1]
