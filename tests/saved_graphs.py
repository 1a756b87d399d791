"""Graphs for the tests of files, pictures and the command."""

import numpy as np
from support import graph, mapped

import dataflow as df
from dataflow import Memlet
from dataflow.libraries.blas import Dot
from dataflow.sdfg.state import ConditionalBlock, ControlFlowRegion, FunctionCallRegion, LoopRegion, NamedRegion

ADD = "lambda a, b: a + b"


def scale():
    """B = 2*A."""
    sdfg = graph("scale", A=(["N"], df.float64), B=(["N"], df.float64))
    mapped(sdfg.add_state("main"), {"i": "0:N"}, {"a": "A[i]"}, "b = 2 * a", {"b": "B[i]"}, "double")
    return sdfg


def windowed():
    """B[2:N - 1] = A[2:N - 1] + 1, by a nested graph that touches only part of its windows."""
    inner = graph("inner", x=(["M"], df.float64), y=(["M"], df.float64))
    mapped(inner.add_state("work"), {"k": "1:M - 1"}, {"a": "x[k]"}, "b = a + 1", {"b": "y[k]"})
    sdfg = graph("windowed", A=(["N"], df.float64), B=(["N"], df.float64))
    state = sdfg.add_state("main")
    node = state.add_nested_sdfg(inner, None, {"x"}, {"y"}, {"M": "N - 1"})
    state.add_edge(state.add_read("A"), None, node, "x", Memlet("A[1:N]"))
    state.add_edge(node, "y", state.add_write("B"), None, Memlet("B[1:N]"))
    return sdfg


def nested(depth):
    """A[0] = 7, that many graphs down."""
    sdfg = graph("level", A=(["N"], df.float64))
    state = sdfg.add_state("main")
    state.add_edge(state.add_tasklet("set", {}, {"a"}, "a = 7"), "a", state.add_write("A"), None, Memlet("A[0]"))
    for _ in range(depth):
        inner, sdfg = sdfg, graph("level", A=(["N"], df.float64))
        state = sdfg.add_state("main")
        node = state.add_nested_sdfg(inner, None, {}, {"A"}, {"N": "N"})
        state.add_edge(node, "A", state.add_write("A"), None, Memlet("A[0:N]"))
    return sdfg


def chain(states):
    """Five nodes in each of that many states."""
    sdfg, last = graph("chain", A=(["N"], df.float64)), None
    for _ in range(states):
        last = sdfg.add_state() if last is None else sdfg.add_state_after(last)
        mapped(last, {"i": "0:N"}, {"a": "A[i]"}, "b = a + 1", {"b": "A[i]"})
    return sdfg


def everything():
    """Every feature of the file format. `check_everything` says what it computes."""
    sdfg = graph("everything")
    sdfg.add_symbol("N", df.int32)
    sdfg.add_symbol("gain", df.float32)
    sdfg.add_array("A", ["N", 4], df.float64, strides=[1, "N"])
    sdfg.add_array("B", ["N"], df.float64, offset=[-1])
    sdfg.add_array("Z", [2], df.complex128)
    sdfg.add_array("kept", ["N"], df.float64)
    sdfg.add_array("total", [3], df.float64)
    sdfg.add_scalar("limit", df.float64)
    sdfg.add_transient("rows", ["N"], df.float64, df.StorageType.CPU_Heap, lifetime=df.AllocationLifetime.SDFG)
    sdfg.add_transient("spare", [1], df.float64)
    sdfg.add_view("column", ["N"], df.float64)
    sdfg.add_stream("queue", df.float64, buffer_size="N", transient=True)
    sdfg.arg_names = ["B", "A", "Z", "kept", "total", "limit", "gain"]
    sdfg.specialize({"STEPS": 3, "missing": float("nan"), "turn": 1j, "on": True, "tenth": np.float32(0.1)})
    sdfg.add_constant("weights", np.array([[1, 2], [3, 4]], np.int16))
    sdfg.add_constant("edges", np.array([-np.inf, -0.0]))

    body = sdfg.add_state("body")
    start = sdfg.add_state("start", is_start_block=True)
    _sums(start)
    sdfg.add_loop(start, body, _filter(sdfg.add_state("filter")), "t", "0", "t < STEPS", "t + 1")

    inner = graph("bump", x=(["M"], df.float64))
    ranges = {"k": "M - 1:0:-1"}
    mapped(inner.add_state("work"), ranges, {"a": "x[k]"}, "b = a + by", {"b": "x[k]"}, "add", unroll_map=True)
    inner.add_symbol("by", df.int64)
    node = body.add_nested_sdfg(inner, None, {"x"}, {"x"}, {"M": "N - 1", "by": "t + 1"}, name="raise")
    body.add_edge(body.add_read("B"), None, node, "x", Memlet("B[2:N + 1]"))
    body.add_edge(node, "x", body.add_write("B"), None, Memlet("B[2:N + 1]"))
    return sdfg


def _sums(state):
    rows, reduce = state.add_access("rows"), state.add_reduce(ADD, [1], 0.5, df.ScheduleType.Sequential)
    state.add_nedge(state.add_read("A"), reduce, Memlet("A[0:N, 0:4]"))
    state.add_nedge(reduce, rows, Memlet("rows[0:N]"))
    state.add_nedge(rows, state.add_write("B"), Memlet("rows[0:N] -> [1:N + 1]"))

    largest = state.add_reduce("lambda a, b: max(a, b)", None, "-N")
    state.add_nedge(state.add_read("A"), largest, Memlet("A[0:N, 0:4:3]"))
    state.add_nedge(largest, state.add_write("total"), Memlet("total[1]"))

    code = "# größe\nz[0] = turn * weights[1, 0]\nz[1] = missing if on else tenth"
    fill = state.add_tasklet("fill", {}, {"z": df.complex128}, code)
    state.add_edge(fill, "z", state.add_write("Z"), None, Memlet("Z[0:2]", volume=2))

    spare = state.add_access("spare")
    spare.setzero = True
    term = Memlet("spare[0]", wcr=ADD)
    options = {"output_nodes": [spare], "schedule": df.ScheduleType.CPU_Multicore}
    mapped(state, {"j": "0:10:8:2"}, {}, "s = j * gain", {"s": term}, "tiles", **options)
    state.add_nedge(spare, state.add_write("total"), Memlet("spare[0] -> [0]"))


def _filter(state):
    column, queue = state.add_access("column"), state.add_access("queue")
    state.add_edge(state.add_read("A"), None, column, "views", Memlet("A[0:N, 2]"))
    inputs, outputs = {"a": "column[i]", "most": "limit[0]"}, {"out": Memlet("queue[0]", dynamic=True)}
    code = "if edges[0] < a < most:\n    out = a"
    options = {"input_nodes": [column], "output_nodes": [queue], "schedule": df.ScheduleType.Sequential}
    mapped(state, {"i": "0:N"}, inputs, code, outputs, "keep", **options)
    state.add_nedge(queue, state.add_write("kept"), Memlet("kept[0:N]"))
    return state


def check_everything(sdfg):
    a = np.asfortranarray(np.arange(24.0).reshape(6, 4))
    b, z, kept, total = np.zeros(6), np.zeros(2, complex), np.zeros(6), np.zeros(3)
    sdfg(b, a, z, kept, total, 11.0, 0.5, N=6)
    np.testing.assert_array_equal(b, a.sum(axis=1) + 0.5 + [0, 0, 6, 6, 6, 6])
    np.testing.assert_array_equal(z, [3j, np.nan])
    np.testing.assert_array_equal(kept, [2, 6, 10, 0, 0, 0])
    np.testing.assert_array_equal(total, [(0 + 1 + 8 + 9) * 0.5, 23, 0])


def structured():
    """All that format 2 added. It triples A up to its first negative element, skipping zeros, and sums A's squares."""
    sdfg = df.SDFG("structured")
    sdfg.add_array("A", [df.symbol("N", positive=True)], df.float64, alignment=64)
    sdfg.add_array("total", [1], df.float64)
    sdfg.preconditions.append(df.symbol("N") - 2)
    sdfg.set_global_code("static double triple(double x) { return 3 * x; }")
    sdfg.add_node(loop := LoopRegion("scan", "i < N", "i", "i = 0", "i = i + 1", inverted=True))
    loop.add_node(choice := ConditionalBlock("choice"))
    stop, skip, work = ControlFlowRegion("stop"), NamedRegion("skip"), FunctionCallRegion("work", {"x": "A"})
    for condition, branch in (("A[i] < 0", stop), ("A[i] == 0", skip), (None, work)):
        choice.add_branch(condition, branch)
    stop.add_break("leave")
    skip.add_continue("again")
    state = work.add_state("in_c")
    node = state.add_tasklet("triple", {"a"}, {"b"}, "b = triple(a);", df.Language.CPP, side_effects=False)
    state.add_edge(state.add_read("A"), None, node, "a", Memlet("A[i]"))
    state.add_edge(node, "b", state.add_write("A"), None, Memlet("A[i]"))
    state = sdfg.add_state_after(loop, "squares")
    state.add_node(dot := Dot("dot"))
    for connector in ("_x", "_y"):
        state.add_edge(state.add_read("A"), None, dot, connector, Memlet("A"))
    state.add_edge(dot, "_result", state.add_write("total"), None, Memlet("total"))
    sdfg.add_edge(state, sdfg.add_return("done"), df.InterstateEdge())
    return sdfg


def check_structured(sdfg):
    a, total = np.array([1.0, 0, 2, -1, 5]), np.zeros(1)
    sdfg(A=a, total=total)
    assert (a.tolist(), total[0]) == ([3, 0, 6, -1, 5], 71)


def slots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from slots(item)
