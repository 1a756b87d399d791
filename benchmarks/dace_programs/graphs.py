"""Graphs that are built by hand: scopes, copies and control flow."""

import dace
import numpy as np
from dace.properties import CodeBlock
from dace.sdfg.state import BreakBlock, ConditionalBlock, ContinueBlock, ControlFlowRegion, LoopRegion

from dace_programs.registry import inputs_of


def conditional():
    """A conditional block with break, continue and else inside a loop region."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("conditional")
    sdfg.using_experimental_blocks = True
    sdfg.add_array("A", [n], dace.float64)
    sdfg.add_array("B", [n], dace.float64)
    sdfg.add_symbol("i", dace.int64)
    loop = LoopRegion("scan", "i < N", "i", "i = 0", "i = i + 1")
    sdfg.add_node(loop, is_start_block=True)
    choice = ConditionalBlock("choice")
    loop.add_node(choice, is_start_block=True)
    stop, skip, work = (ControlFlowRegion(s, sdfg=sdfg) for s in ("stop", "skip", "work"))
    choice.add_branch(CodeBlock("A[i] > 5"), stop)
    choice.add_branch(CodeBlock("A[i] < 0.3"), skip)
    choice.add_branch(None, work)
    stop.add_node(BreakBlock("leave"), is_start_block=True)
    skip.add_node(ContinueBlock("again"), is_start_block=True)
    state = work.add_state("triple", is_start_block=True)
    triple = state.add_tasklet("triple", {"a"}, {"b"}, "b = 3 * a")
    state.add_edge(state.add_read("A"), None, triple, "a", dace.Memlet("A[i]"))
    state.add_edge(triple, "b", state.add_write("B"), None, dace.Memlet("B[i]"))
    return sdfg


@inputs_of(conditional, small=(20,), large=(8_000_000,))
def _inputs(rng, n):
    a = rng.random(n)
    a[-4] = 9
    return {"A": a, "B": np.zeros(n), "N": n}


def copies():
    """Copies between arrays: windows, strides, other_subset, and data that names either end."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("copies")
    sdfg.add_array("A", [n, n], dace.float64)
    sdfg.add_array("padded", [n + 2, n + 2], dace.float64)
    sdfg.add_array("spread", [2 * n], dace.float64)
    sdfg.add_array("flat", [n * n], dace.float64)
    sdfg.add_transient("column", [n], dace.float64)
    state = sdfg.add_state()
    a, column = state.add_read("A"), state.add_access("column")
    state.add_nedge(
        a, state.add_write("padded"), dace.Memlet(data="A", subset="0:N, 0:N", other_subset="1:N + 1, 1:N + 1")
    )
    state.add_nedge(a, column, dace.Memlet("A[0:N, 2] -> [0:N]"))
    state.add_nedge(
        column, state.add_write("spread"), dace.Memlet.simple("spread", "0:2 * N:2", other_subset_str="0:N")
    )
    state.add_nedge(a, state.add_write("flat"), dace.Memlet(data="A", subset="0:N, 0:N", other_subset="0:N * N"))
    return sdfg


@inputs_of(copies, small=(5,), large=(3200,))
def _inputs(rng, n):
    return {
        "A": rng.random((n, n)),
        "padded": np.zeros((n + 2, n + 2)),
        "spread": np.zeros(2 * n),
        "flat": np.zeros(n * n),
        "N": n,
    }


def dynamic_range():
    """Segment sums: a map whose range arrives on connectors, after SDFG.replace and a JSON round trip."""
    n, e = dace.symbol("COUNT"), dace.symbol("E")
    sdfg = dace.SDFG("dynamic_range")
    sdfg.add_array("offsets", [n + 1], dace.int32)
    sdfg.add_array("values", [e], dace.float64)
    sdfg.add_array("sums", [n], dace.float64)
    state = sdfg.add_state()
    outer, outer_exit = state.add_map("segments", {"i": "0:COUNT"})
    inner, inner_exit = state.add_map("items", {"j": "lo:hi"})
    offsets = state.add_read("offsets")
    for connector, index in (("lo", "i"), ("hi", "i + 1")):
        inner.add_in_connector(connector)
        state.add_memlet_path(offsets, outer, inner, dst_conn=connector, memlet=dace.Memlet(f"offsets[{index}]"))
    add = state.add_tasklet("add", {"v"}, {"s"}, "s = v")
    state.add_memlet_path(state.add_read("values"), outer, inner, add, dst_conn="v", memlet=dace.Memlet("values[j]"))
    state.add_memlet_path(
        add,
        inner_exit,
        outer_exit,
        state.add_write("sums"),
        src_conn="s",
        memlet=dace.Memlet.simple("sums", "i", wcr_str="lambda a, b: a + b"),
    )
    sdfg.replace("COUNT", "N")
    return dace.SDFG.from_json(sdfg.to_json())


@inputs_of(dynamic_range, small=(8, 6), large=(300_000, 80))
def _inputs(rng, n, most):
    offsets = np.concatenate([[0], np.cumsum(rng.integers(0, most, n))]).astype(np.int32)
    return {"offsets": offsets, "values": rng.random(offsets[-1]), "sums": np.zeros(n), "N": n, "E": int(offsets[-1])}


def loop_regions():
    """Nested loop regions, and one that tests after its body."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("loop_regions")
    sdfg.using_experimental_blocks = True
    sdfg.add_array("A", [n, n], dace.float64)
    for counter in "ijk":
        sdfg.add_symbol(counter, dace.int64)
    rows = LoopRegion("rows", "i < N", "i", "i = 1", "i = i + 1")
    sdfg.add_node(rows, is_start_block=True)
    columns = LoopRegion("columns", "j >= 0", "j", "j = N - 2", "j = j - 1")
    rows.add_node(columns, is_start_block=True)
    body = columns.add_state("body", is_start_block=True)
    mix = body.add_tasklet("mix", {"up", "right"}, {"out"}, "out = 0.5 * (up + right)")
    read = body.add_read("A")
    body.add_edge(read, None, mix, "up", dace.Memlet("A[i - 1, j]"))
    body.add_edge(read, None, mix, "right", dace.Memlet("A[i, j + 1]"))
    body.add_edge(mix, "out", body.add_write("A"), None, dace.Memlet("A[i, j]"))
    once = LoopRegion("once", "k < 0", "k", "k = 2", "k = k + 1", inverted=True)
    sdfg.add_node(once)
    sdfg.add_edge(rows, once, dace.InterstateEdge())
    mark = once.add_state("mark", is_start_block=True)
    mark.add_edge(
        mark.add_tasklet("mark", {}, {"out"}, "out = -k"), "out", mark.add_write("A"), None, dace.Memlet("A[0, k]")
    )
    return sdfg


@inputs_of(loop_regions, small=(7,), large=(3500,))
def _inputs(rng, n):
    return {"A": rng.random((n, n)), "N": n}


def mapped_tasklet():
    """Two mapped tasklets in two states, a constant, a scalar and __return."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("mapped")
    sdfg.add_array("A", [n, n], dace.float64)
    sdfg.add_scalar("shift", dace.float64)
    sdfg.add_array("__return", [n], dace.float64)
    sdfg.add_constant("SCALE", 3)
    work = sdfg.add_state("work")
    clear = sdfg.add_state_before(work, "clear", is_start_block=True)
    clear.add_mapped_tasklet("zero", {"i": "0:N"}, {}, "o = 0", {"o": dace.Memlet("__return[i]")}, external_edges=True)
    work.add_mapped_tasklet(
        "rows",
        {"i": "0:N", "j": "0:i + 1"},
        {"a": dace.Memlet("A[i, j]"), "s": dace.Memlet("shift[0]")},
        "o = SCALE * a + s",
        {"o": dace.Memlet("__return[i]", wcr="lambda x, y: x + y")},
        external_edges=True,
    )
    return sdfg


@inputs_of(mapped_tasklet, small=(9,), large=(5500,))
def _inputs(rng, n):
    return {"A": rng.random((n, n)), "shift": 0.5, "N": n}


def memlet_paths():
    """Nested maps wired with memlet paths, Memlet.simple and a register between tasklets."""
    n, m = dace.symbol("N"), dace.symbol("M")
    sdfg = dace.SDFG("paths")
    sdfg.add_array("A", [n, m], dace.float32)
    sdfg.add_array("B", [m, n], dace.float32)
    sdfg.add_scalar("t", dace.float32, transient=True, storage=dace.StorageType.Register)
    state = sdfg.add_state()
    a, b, t = state.add_read("A"), state.add_write("B"), state.add_access("t")
    outer, outer_exit = state.add_map("outer", {"i": "0:N"}, schedule=dace.ScheduleType.CPU_Multicore)
    inner, inner_exit = state.add_map("inner", {"j": "0:M"}, schedule=dace.ScheduleType.Sequential)
    square = state.add_tasklet("square", {"x"}, {"y"}, "y = x * x")
    sign = state.add_tasklet("sign", {"x"}, {"y"}, "y = x if (i + j) % 2 == 0 else -x")
    state.add_memlet_path(a, outer, inner, square, dst_conn="x", memlet=dace.Memlet.simple(a, "i, j"))
    state.add_edge(square, "y", t, None, dace.Memlet("t"))
    state.add_edge(t, None, sign, "x", dace.Memlet("t"))
    state.add_memlet_path(sign, inner_exit, outer_exit, b, src_conn="y", memlet=dace.Memlet.simple("B", "j, i"))
    return sdfg


@inputs_of(memlet_paths, small=(5, 8), large=(3000, 3000))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m), dtype=np.float32), "B": np.zeros((m, n), np.float32), "N": n, "M": m}


def nested_graph():
    """A nested graph in a map, on strided columns, with a symbol mapping."""
    n, m, length, step = (dace.symbol(s) for s in ("N", "M", "L", "S"))
    inner = dace.SDFG("differences")
    inner.add_array("x", [length], dace.float64, strides=[step])
    inner.add_array("y", [length - 1], dace.float64)
    inner.add_symbol("bias", dace.int32)
    inner.add_state().add_mapped_tasklet(
        "subtract",
        {"k": "0:L - 1"},
        {"a": dace.Memlet("x[k]"), "b": dace.Memlet("x[k + 1]")},
        "c = b - a + bias",
        {"c": dace.Memlet("y[k]")},
        external_edges=True,
    )
    sdfg = dace.SDFG("nested")
    sdfg.add_array("A", [n, m], dace.float64)
    sdfg.add_array("B", [m, n - 1], dace.float64)
    state = sdfg.add_state()
    entry, exit_ = state.add_map("columns", {"j": "0:M"})
    node = state.add_nested_sdfg(inner, sdfg, {"x"}, {"y"}, symbol_mapping={"L": "N", "S": "M", "bias": "2 * j"})
    state.add_memlet_path(state.add_read("A"), entry, node, dst_conn="x", memlet=dace.Memlet("A[0:N, j]"))
    state.add_memlet_path(node, exit_, state.add_write("B"), src_conn="y", memlet=dace.Memlet("B[j, 0:N - 1]"))
    return sdfg


@inputs_of(nested_graph, small=(6, 4), large=(2500, 2500))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "B": np.zeros((m, n - 1)), "N": n, "M": m}


def state_machine():
    """add_loop around a branch on data, with assignments on the edges."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("state_machine")
    sdfg.add_array("A", [n], dace.int32)
    sdfg.add_array("B", [n], dace.int32)
    start = sdfg.add_state("start", is_start_block=True)
    before, test, take, join, after = (sdfg.add_state(s) for s in ("before", "test", "take", "join", "after"))
    sdfg.add_edge(start, before, dace.InterstateEdge(assignments={"kept": "0"}))
    sdfg.add_loop(before, test, after, "i", "0", "i < N", "i + 1", loop_end_state=join)
    sdfg.add_edge(test, take, dace.InterstateEdge("A[i] % 3 == 0"))
    sdfg.add_edge(test, join, dace.InterstateEdge("A[i] % 3 != 0"))
    sdfg.add_edge(take, join, dace.InterstateEdge(assignments={"kept": "kept + 1"}))
    take.add_nedge(take.add_read("A"), take.add_write("B"), dace.Memlet("A[i] -> [kept]"))
    return sdfg


@inputs_of(state_machine, small=(25,), large=(8_000_000,))
def _inputs(rng, n):
    return {"A": rng.integers(0, 100, n).astype(np.int32), "B": np.full(n, -1, np.int32), "N": n}


def drained_stream():
    """A map pushes to a stream, which an edge drains into an array."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("stream")
    sdfg.add_array("A", [n], dace.int32)
    sdfg.add_array("out", [n], dace.int32)
    sdfg.add_stream("S", dace.int32, transient=True)
    state = sdfg.add_state()
    entry, exit_ = state.add_map("all", {"i": "0:N"})
    pick = state.add_tasklet("pick", {"a"}, {"s"}, "if (a & 1) == 1:\n    s = a >> 1")
    stream = state.add_access("S")
    state.add_memlet_path(state.add_read("A"), entry, pick, dst_conn="a", memlet=dace.Memlet("A[i]"))
    state.add_memlet_path(pick, exit_, stream, src_conn="s", memlet=dace.Memlet.simple("S", "0", num_accesses=-1))
    state.add_nedge(stream, state.add_write("out"), dace.Memlet("out[0:N]"))
    return sdfg


@inputs_of(drained_stream, small=(30,), large=(3_000_000,), unordered="out")
def _inputs(rng, n):
    return {"A": rng.integers(2, 1000, n).astype(np.int32), "out": np.zeros(n, np.int32), "N": n}


def views():
    """A reshaping view that is read and a column view that is written."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("views")
    sdfg.add_array("A", [4 * n], dace.float64)
    sdfg.add_array("B", [n, 3], dace.float64)
    sdfg.add_view("quads", [n, 4], dace.float64)
    sdfg.add_view("column", [n], dace.float64, strides=[3])
    state = sdfg.add_state()
    quads, column = state.add_access("quads"), state.add_access("column")
    state.add_edge(state.add_read("A"), None, quads, "views", dace.Memlet("A[0:4 * N]"))
    state.add_mapped_tasklet(
        "determinant",
        {"i": "0:N"},
        {"q": dace.Memlet("quads[i, 0:4]")},
        "d = q[0] * q[3] - q[1] * q[2]",
        {"d": dace.Memlet("column[i]")},
        external_edges=True,
        input_nodes={"quads": quads},
        output_nodes={"column": column},
    )
    state.add_edge(column, "views", state.add_write("B"), None, dace.Memlet("B[0:N, 1]"))
    return sdfg


@inputs_of(views, small=(7,), large=(5_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(4 * n), "B": np.zeros((n, 3)), "N": n}
