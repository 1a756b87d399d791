import copy

import numpy as np
import pytest
import sympy
from fuzz.memlets import Level, build
from support import graph, mapped, run_both

import dataflow as df
from dataflow.sdfg.propagation import propagate_memlets_sdfg, propagate_states
from dataflow.subsets import Range
from dataflow.symbolic import evaluate

N, M = df.symbol("N"), df.symbol("M")


def propagated(ranges, *indices, kind="map"):
    """The memlet around a nest that writes A at these indices."""
    levels = [
        Level(kind, name, *(*text.split(":"), 1)[:2], int((*text.split(":"), 1)[2])) for name, text in ranges.items()
    ]
    sdfg = build(levels, indices)
    propagate_memlets_sdfg(sdfg)
    return sdfg.start_state.edges()[0].data


@pytest.mark.parametrize("kind", ["map", "loop"])
@pytest.mark.parametrize(
    ("ranges", "indices", "subset", "volume", "footprint", "exact"),
    [
        ({"i": "0:8"}, ["2*i"], "0:15:2", 8, 8, True),
        ({"i": "0:N"}, ["i % 3"], "0:Min(3, N)", N, sympy.Min(3, N), True),
        ({"i": "0:N"}, ["(i + 1) % N"], "0:N", N, N, True),
        ({"i": "0:5"}, ["(i - 2)**2"], "0:5", 5, None, False),
        ({"i": "0:N"}, ["5", "i"], "0:Max(6, N)", 2 * N, ..., False),
        ({"i": "0:N", "j": "0:i + 1"}, ["i, j"], "0:N, 0:N", N * (N + 1) / 2, N * (N + 1) / 2, False),
        ({"i": "0:N", "j": "0:i"}, ["i, j"], "1:N, 0:N - 1", N * (N - 1) / 2, N * (N - 1) / 2, False),
        ({"t": "0:N:4", "i": "t:min(t + 4, N)"}, ["i"], "0:N", N, N, True),
        ({"t": "0:N:4", "i": "0:min(4, N - t)"}, ["t + i"], "0:N", N, N, True),
        ({"i": "0:N", "j": "0:M"}, ["i*M + j"], "0:N*M", N * M, N * M, True),
        ({"i": "0:N", "j": "0:M"}, ["i + j"], "0:N + M - 1", N * M, N + M - 1, True),
        ({"i": "N:0:-1"}, ["-3*i"], "-3*N:-2:3", N, N, True),
        ({"i": "1:N - 1"}, ["i - 1:i + 2"], "0:N", 3 * N - 6, N, True),
        ({"i": "0:N"}, ["i // 2"], "0:(N + 1) // 2", N, ..., True),
        ({"i": "0:N"}, ["2*i", "2*i + 1"], "0:2*N", 2 * N, 2 * N, True),
        ({"i": "0:N"}, ["i, i"], "0:N, 0:N", N, N, False),
        ({"i": "0:N", "j": "0:i", "k": "0:j"}, ["0"], "0", N * (N - 1) * (N - 2) / 6, 1, True),
        ({"i": "0:N", "j": "0:2**i"}, ["0"], "0", 2**N - 1, 1, True),
    ],
)
def test_subsets_and_volumes(kind, ranges, indices, subset, volume, footprint, exact):
    memlet = propagated(ranges, *indices, kind=kind)
    assert (memlet.subset, memlet.volume, memlet.dynamic, memlet.exact) == (Range(subset), volume, False, exact)
    assert footprint is ... or memlet.footprint == footprint


def test_a_footprint_without_a_closed_form_is_still_a_number():
    assert propagated({"i": "0:5"}, "(i - 2)**2").footprint_at() == 3


def test_an_empty_range_has_volume_zero():
    memlet = propagated({"i": "2:N", "j": "3:M"}, "i, j")
    assert [memlet.volume_at(N=n, M=m) for n, m in [(0, 0), (1, 9), (9, 2), (4, 5)]] == [0, 0, 0, 4]
    assert propagated({"i": "10:0", "j": "20:0"}, "i, j").volume == 0
    with pytest.raises(TypeError, match="give a value for M"):
        memlet.volume_at(N=1)


def test_symbolic_tiles():
    sdfg = graph(symbols="T", A=(["N"], df.float64))
    state = sdfg.add_state()
    outer, inner = state.add_map("tiles", {"t": "0:N:T"}), state.add_map("tile", {"i": "t:min(t + T, N)"})
    tasklet = state.add_tasklet("one", {}, {"a"}, "a = 1")
    state.add_memlet_path(outer[0], inner[0], tasklet, memlet=df.Memlet())
    state.add_memlet_path(tasklet, inner[1], outer[1], state.add_write("A"), src_conn="a", memlet=df.Memlet("A[i]"))
    for _ in range(2):  # as built, and as propagated
        assert (state.edges()[-1].data.subset, state.edges()[-1].data.volume) == (Range("0:N"), N)
        propagate_memlets_sdfg(sdfg)
    assert "fail(" not in sdfg.generate_code()[0].code.split("df_program(")[0].split("df_free_queues")[-1]


def nested_reader(window, inner_shape, index, dynamic=False, **options):
    inner = graph(a=(inner_shape, df.float64, options), b=([1], df.float64))
    total = df.Memlet("b[0]", wcr="lambda a, b: a + b")
    read = df.Memlet(f"a[{index}]", dynamic=dynamic)
    mapped(inner.add_state(), {"i": "0:2"}, {"x": read}, "y = x[0]" if ":" in index else "y = x", {"y": total})
    sdfg = graph(A=([10, 10], df.float64), B=([1], df.float64))
    state = sdfg.add_state()
    node = state.add_nested_sdfg(inner, None, {"a"}, {"b"})
    edge = state.add_edge(state.add_read("A"), None, node, "a", df.Memlet(f"A[{window}]"))
    state.add_edge(node, "b", state.add_write("B"), None, df.Memlet("B[0]"))
    return sdfg, edge


@pytest.mark.parametrize(
    ("window", "shape", "index", "options", "subset"),
    [
        ("2:8, 3", [6], "i + 2", {"strides": [10]}, "4:6, 3"),
        ("1, 0:10:2", [5], "i + 1", {"strides": [2]}, "1, 2:5:2"),
        ("2:6, 0:10", [40], "10*i + 13", {}, "3:5, 3"),
        ("2:6, 0:10", [10, 4], "i, 1", {"strides": [1, 10]}, "3, 0:2"),
        ("4, 2:6", [10], "0:10", {"dynamic": True}, "4, 2:6"),
        ("4, 2:6", [4], "i", {"offset": [1]}, "4, 3:5"),
    ],
)
def test_a_window_is_narrowed_but_never_widened_or_moved(window, shape, index, options, subset):
    sdfg, edge = nested_reader(window, shape, index, **options)
    code = sdfg.generate_code()[0].code
    for _ in range(2):
        propagate_memlets_sdfg(sdfg)
        assert edge.data.subset == Range(subset) and Range(window).covers(edge.data.subset)
    assert copy.deepcopy(sdfg).generate_code()[0].code == code
    run_both(sdfg, A=np.arange(100.0).reshape(10, 10), B=np.zeros(1))


def test_a_range_read_from_data_is_dynamic():
    sdfg = graph(A=(["N"], df.float64), ends=([2], df.int64))
    state = sdfg.add_state()
    _, entry, exit = mapped(state, {"i": "low:high"}, {}, "a = 1", {"a": "A[i]"})
    for position, name in enumerate(["low", "high"]):
        entry.add_in_connector(name)
        state.add_edge(state.add_read("ends"), None, entry, name, df.Memlet(f"ends[{position}]"))
    propagate_memlets_sdfg(sdfg)
    memlet = state.out_edges(exit)[0].data
    assert (memlet.subset, memlet.dynamic, memlet.volume, memlet.exact) == (Range("0:N"), True, 0, False)


def test_propagation_needs_no_valid_graph():
    sdfg = graph(A=([4], df.float64))
    _, _, exit = mapped(state := sdfg.add_state(), {"i": "0:undeclared"}, {}, "not Python at all", {"a": "A[i + 1]"})
    propagate_memlets_sdfg(sdfg)
    assert state.out_edges(exit)[0].data.subset == Range("1:undeclared + 1")


def runs(state):
    return state.executions, state.dynamic_executions


def test_executions_of_triangular_loops():
    sdfg = graph(symbols="N")
    body = sdfg.add_state()
    first, inner_guard, last = sdfg.add_loop(None, body, None, "j", "0", "j <= i", "j + 1")
    before, guard, after = sdfg.add_loop(None, first, None, "i", "0", "i < N", "i + 1", last)
    propagate_states(sdfg)
    assert [runs(s) for s in (before, guard, first, after)] == [(1, False), (N + 1, False), (N, False), (1, False)]
    assert runs(body) == (N * (N + 1) / 2, False) and runs(inner_guard) == (N * (N + 3) / 2, False)


def test_executions_of_branches_and_breaks():
    sdfg = graph(symbols="N", A=([1], df.float64))
    test, left, right, join, end = (sdfg.add_state() for _ in range(5))
    sdfg.add_edge(test, left, df.InterstateEdge("A[0] > 0"))
    sdfg.add_edge(test, right, df.InterstateEdge("A[0] <= 0"))
    for side in (left, right):
        sdfg.add_edge(side, join, df.InterstateEdge())
    sdfg.add_edge(join, end, df.InterstateEdge())
    _, _, after = sdfg.add_loop(None, test, None, "i", "N", "i > 0", "i - 2", end)
    propagate_states(sdfg)
    assert [evaluate(s.executions, {"N": 7}) for s in (left, join)] == [4, 4]
    assert [s.dynamic_executions for s in (left, right, join)] == [True, True, False]
    sdfg.add_edge(join, after, df.InterstateEdge("A[0] > 5"))
    propagate_states(sdfg)
    assert evaluate(test.executions, {"N": 7}) == 4 and test.dynamic_executions and runs(after) == (1, False)


def test_a_loop_on_data_is_unbounded():
    sdfg = graph(A=([1], df.float64))
    _, guard, after = sdfg.add_loop(None, body := sdfg.add_state(), None, None, None, "A[0] > 1", None)
    propagate_states(sdfg)
    assert [runs(s) for s in (guard, body, after)] == [(0, True), (0, True), (1, False)]


@pytest.mark.parametrize("kind", ["map", "loop"])
def test_nesting_fifty_deep(kind):
    memlet = propagated({f"i{depth}": "0:2" for depth in range(50)}, "i0 + 2*i49", kind=kind)
    assert (memlet.subset, memlet.volume) == (Range("0:4"), 2**50)


@pytest.mark.parametrize("condition", ["i != N", "0 <= i < N", "i < N/2", "i < N and M > 2", "2*i + 1 <= N and i < M"])
def test_loop_conditions_that_can_be_counted(condition):
    sdfg = graph(symbols="NM", A=([1], df.int64))
    body = sdfg.add_state()
    mapped(body, {"k": "0:1"}, {}, "a = 1", {"a": df.Memlet("A[0]", wcr="lambda a, b: a + b")})
    sdfg.add_loop(None, body, None, "i", "0", condition, "i + 1")
    propagate_states(sdfg)
    assert not body.dynamic_executions
    for sizes in ({"N": 7, "M": 3}, {"N": 8, "M": 9}, {"N": 5, "M": 1}, {"N": 0, "M": 4}):
        trips = next(i for i in range(99) if not eval(condition, {"i": i, **sizes}))
        sdfg(A=(counted := np.zeros(1, np.int64)), **sizes)
        assert counted[0] == sdfg.report(**sizes).program.elements_written == trips
        assert trips == 0 or evaluate(body.executions, sizes) == trips


def test_a_band_has_a_readable_volume():
    assert propagated({"i": "0:N", "j": "max(0, i - 1):min(N, i + 2)"}, "i, j").volume == 3 * N - 2


def test_a_union_is_not_exact_if_one_part_can_be_empty_alone():
    sdfg = graph(symbols="M", A=(["2*N"], df.float64))
    first = sdfg.add_state()
    mapped(first, {"i": "0:N"}, {}, "a = 1", {"a": "A[i]"})
    mapped(sdfg.add_state_after(first), {"i": "0:N", "j": "0:M"}, {}, "a = 1", {"a": "A[N + i]"})
    outer = graph(symbols="M", A=(["2*N"], df.float64))
    state = outer.add_state()
    edge = state.add_edge(state.add_nested_sdfg(sdfg, None, {}, {"A"}), "A", state.add_write("A"), None, df.Memlet("A"))
    propagate_memlets_sdfg(outer)
    assert (edge.data.subset, edge.data.exact, edge.data.footprint_at(N=5, M=0)) == (Range("0:2*N"), False, 5)


def test_a_memlet_may_index_with_data():
    sdfg = graph(A=(["N"], df.float64), at=(["M"], df.int32), B=(["M"], df.float64))
    _, entry, _ = mapped(state := sdfg.add_state(), {"i": "0:M"}, {"a": "A[at[i]]"}, "b = a", {"b": "B[i]"})
    propagate_memlets_sdfg(sdfg)
    assert (state.in_edges(entry)[0].data.subset, state.in_edges(entry)[0].data.volume) == (Range("0:N"), M)
    sdfg(A=np.arange(5.0), at=np.array([4, 0], np.int32), B=(b := np.ones(2)))
    assert list(b) == [4, 0]
    with pytest.raises(IndexError):
        sdfg(A=np.arange(5.0), at=np.array([5, 0], np.int32), B=b)
