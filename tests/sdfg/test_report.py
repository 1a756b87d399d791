import json

import pytest
from support import graph, mapped

import dataflow as df

N, M = df.symbol("N"), df.symbol("M")
VECTOR = (["N"], df.float64)
SPARE = (["N"], df.float64, {"transient": True})


def matrix_vector():
    sdfg = graph(A=(["N", "M"], df.float64), x=(["M"], df.float32), y=VECTOR)
    total = df.Memlet("y[i]", wcr="lambda a, b: a + b")
    mapped(sdfg.add_state(), {"i": "0:N", "j": "0:M"}, {"a": "A[i, j]", "b": "x[j]"}, "c = a * b", {"c": total})
    return sdfg


def test_numbers():
    report = matrix_vector().report(N=10, M=20)
    (cost,) = report.maps
    assert (cost.elements_read, cost.elements_written, cost.bytes_read, cost.bytes_written) == (400, 200, 2400, 1600)
    assert (cost.footprint, cost.footprint_bytes, cost.operations, cost.intensity) == (230, 1760, 400, 0.1)
    assert report.program.elements_read == 400 and not cost.dynamic and not report.hazards
    assert "2,400" in str(report) and json.loads(json.dumps(report.to_dict()))["maps"][0]["operations"] == 400


def test_symbols_and_some_sizes():
    cost = matrix_vector().report().program
    assert (cost.elements_read, cost.footprint, cost.intensity) == (2 * N * M, N * M + N + M, 0.1)
    assert matrix_vector().report(N=3).program.operations == 6 * M


def test_empty_ranges_count_nothing():
    sdfg = graph(A=VECTOR, B=VECTOR)
    mapped(sdfg.add_state(), {"i": "1:N - 1"}, {"a": "A[i - 1]", "b": "A[i + 1]"}, "c = a + b", {"c": "B[i]"})
    cost = sdfg.report(N=1).program
    assert (cost.elements_read, cost.footprint, cost.operations, cost.intensity) == (0, 0, 0, None)


def test_state_loops_multiply_volume_but_not_footprint():
    sdfg = matrix_vector()
    sdfg.add_loop(None, sdfg.start_state, None, "t", "0", "t < 5", "t + 1")
    cost = sdfg.report(N=10, M=20).maps[0]
    assert (cost.elements_read, cost.footprint, cost.dynamic) == (2000, 230, False)


def test_a_loop_on_data_has_no_bound():
    sdfg = matrix_vector()
    sdfg.add_loop(None, sdfg.start_state, None, None, None, "y[0] < 1", None)
    cost = sdfg.report(N=10, M=20).program
    assert (cost.elements_read, cost.footprint, cost.dynamic) == (None, 230, True)


def test_sizes_are_checked():
    with pytest.raises(TypeError, match="no symbol 'K'"):
        matrix_vector().report(K=1)
    with pytest.raises(TypeError, match="N must be an integer"):
        matrix_vector().report(N=1.5)


@pytest.mark.parametrize("sizes", [{}, {"N": 6, "M": 4}])
@pytest.mark.parametrize("index", ["i // 2", "i + j", "0", "i*(M - 1) + j"])
def test_colliding_writes_come_with_their_iterations(index, sizes):
    sdfg = graph(symbols="NM", A=([1000], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N", "j": "0:M"}, {}, "a = i", {"a": f"A[{index}]"})
    (hazard,) = sdfg.report(**sizes).hazards
    first, second = hazard.iterations
    at = sizes | hazard.sizes
    assert hazard.kind == "collision" and first != second and "test_report.py" not in hazard.container
    for iteration in (first, second):
        assert 0 <= iteration["i"] < at["N"] and 0 <= iteration["j"] < at["M"]
        assert (df.symbolic.evaluate(index, at | iteration),) == hazard.element


def test_no_collision_at_sizes_where_there_is_none():
    sdfg = graph(symbols="N", A=([1], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {}, "a = i", {"a": "A[0]"})
    assert not sdfg.report(N=1).hazards and sdfg.report(N=2).hazards


def test_any_reduction_is_no_collision():
    sdfg = graph(A=VECTOR, s=([1], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, "b = a", {"b": df.Memlet("s[0]", wcr="lambda a, b: 2*a + b")})
    assert not sdfg.report().hazards


def test_a_scatter_is_no_hazard():
    sdfg = graph(A=VECTOR, at=(["N"], df.int64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"k": "at[i]"}, "a[k] = 1", {"a": df.Memlet("A", dynamic=True)})
    assert not sdfg.report().hazards


@pytest.mark.parametrize(("written", "missed"), [("0:N", None), ("0:N - 1", 9), ("1:N", 0), ("0:N:2", 1)])
def test_reads_of_what_was_never_written(written, missed):
    sdfg = graph(A=VECTOR, T=SPARE)
    first = sdfg.add_state()
    mapped(first, {"i": written}, {}, "t = 1", {"t": "T[i]"})
    mapped(sdfg.add_state_after(first), {"k": "0:N"}, {"t": "T[k]"}, "a = t", {"a": "A[k]"})
    found = [(h.kind, h.container, h.element, h.iterations) for h in sdfg.report(N=10).hazards]
    assert found == ([] if missed is None else [("unwritten", "T", (missed,), ({"k": missed},))])
    assert len(sdfg.report().hazards) == len(found)


def test_a_read_before_the_first_write_of_a_loop():
    sdfg = graph(A=VECTOR, T=SPARE)
    first = sdfg.add_state()
    mapped(first, {"i": "0:N"}, {"t": "T[i]"}, "a = t", {"a": "A[i]"})
    mapped(last := sdfg.add_state_after(first), {"i": "0:N"}, {}, "t = 1", {"t": "T[i]"})
    sdfg.add_loop(None, first, None, "step", "0", "step < 9", "step + 1", last)
    assert sdfg.report(N=4).hazards[0].iterations == ({"step": 0, "i": 0},)


def test_a_flattened_index_is_no_collision():
    sdfg = graph(symbols="NM", A=(["N*M"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N", "j": "0:M"}, {}, "a = i", {"a": "A[i*M + j]"})
    assert not sdfg.report().hazards


@pytest.mark.parametrize(("second", "ordered", "races"), [("0:N", False, 1), ("0:N", True, 0), ("N:2*N", False, 0)])
def test_writes_that_no_edge_orders(second, ordered, races):
    sdfg = graph(A=(["2*N"], df.float64))
    state = sdfg.add_state()
    _, _, exit = mapped(state, {"i": "0:N"}, {}, "a = 1", {"a": "A[i]"})
    _, entry, _ = mapped(state, {"i": second}, {}, "a = 2", {"a": "A[i]"})
    if ordered:
        state.add_nedge(state.successors(exit)[0], entry, df.Memlet())
    assert len(sdfg.report().hazards) == races


def test_the_footprint_of_a_stencil_is_readable():
    sdfg = graph(A=(["N", "M"], df.float64), B=(["N", "M"], df.float64))
    reads = {"a": "A[i - 1, j]", "b": "A[i + 1, j]", "c": "A[i, j - 1]", "d": "A[i, j + 1]", "e": "A[i, j]"}
    mapped(sdfg.add_state(), {"i": "1:N - 1", "j": "1:M - 1"}, reads, "out = a + b + c + d + e", {"out": "B[i, j]"})
    assert (sdfg.report().program.footprint - (N * M - 4) - (N - 2) * (M - 2)).expand() == 0


def test_a_gather_with_a_volume_has_a_bounded_footprint():
    sdfg = graph(A=(["M"], df.float64), B=VECTOR)
    gather = df.Memlet("A[0:M]", volume=1)
    _, entry, _ = mapped(state := sdfg.add_state(), {"i": "0:N"}, {"a": gather}, "b = a[i*i % M]", {"b": "B[i]"})
    cost = sdfg.report(N=3, M=100).program
    assert (cost.elements_read, cost.footprint, cost.dynamic) == (3, 6, True)
    assert not state.in_edges(entry)[0].data.exact
    with pytest.raises(ValueError, match="negative shape"):
        sdfg.report(N=-3)


def test_setzero_excuses_no_other_transient_of_the_same_name():
    inner, sdfg = graph(A=VECTOR, T=SPARE), graph(A=VECTOR, T=SPARE)
    for one in (inner, sdfg):
        mapped(one.add_state(), {"i": "0:N"}, {"t": "T[i]"}, "a = t", {"a": "A[i]"})
    for node in inner.start_state.data_nodes():
        node.setzero = node.data == "T"
    assert not inner.report(N=4).hazards
    state = sdfg.add_state_after(sdfg.start_state)
    state.add_edge(state.add_nested_sdfg(inner, None, set(), {"A"}), "A", state.add_write("A"), None, df.Memlet("A"))
    assert [(hazard.kind, hazard.container) for hazard in sdfg.report(N=4).hazards] == [("unwritten", "T")]
