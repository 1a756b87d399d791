"""Replacing symbols and renaming containers."""

import numpy as np
import pytest
from building import nested, single
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.properties import DataProperty, SymbolicProperty
from dataflow.sdfg.state import ConditionalBlock, ControlFlowRegion, LoopRegion

VECTOR = (["N"], df.int64)


def everything():
    """B[k] = A[at[k]] + N for each k; then, if N > K, B[0] += K in a nested graph."""
    sdfg = graph(symbols=["K"], A=VECTOR, at=VECTOR, B=VECTOR)
    sdfg.add_node(loop := LoopRegion("each", "k < N", "k", "k = 0", "k += 1"))
    single(loop.add_state(), {"a": "A[at[k]]"}, "b = a + N", {"b": "B[k]"})
    sdfg.add_node(choice := ConditionalBlock("if_large"))
    sdfg.add_edge(loop, choice, df.InterstateEdge(assignments={"most": "N"}))
    choice.add_branch("most > K", branch := ControlFlowRegion("large"))
    inner = graph("inner", symbols=["K"], x=([1], df.int64))
    single(inner.add_state(), {"a": "x[0]"}, "b = a + K", {"b": "x[0]"})
    nested(branch.add_state(), inner, {"x": "B[0]"}, {"x": "B[0]"}, {})
    return sdfg


def expected(n, k):
    return np.arange(n)[::-1] + n + (np.arange(n) == 0) * k * (n > k)


def test_names_are_swapped_at_once():
    sdfg = everything()
    sdfg.replace_dict({"A": "B", "B": "A", "at": "index", "N": "K", "K": "N", "k": "most", "most": "k"})
    interpreted(sdfg, A=(out := np.zeros(5, np.int64)), B=np.arange(5), index=np.arange(5)[::-1], K=5, N=3)
    assert out.tolist() == expected(5, 3).tolist()
    assert sdfg.start_block.loop_variable == "most" and set(sdfg.arrays) == {"A", "B", "index"}


@pytest.mark.parametrize("values", [{"N": "M + 1", "K": 2}, {df.symbol("N"): df.symbol("M") + 1, "K": "4 - 2"}])
def test_symbols_become_expressions(values):
    sdfg = everything()
    sdfg.replace_dict(values)
    assert sdfg.free_symbols == set(sdfg.symbols) == {"M"}
    interpreted(sdfg, B=(out := np.zeros(5, np.int64)), A=np.arange(5), at=np.arange(5)[::-1], M=4)
    assert out.tolist() == expected(5, 2).tolist()


@pytest.mark.parametrize(
    ("code", "result"),
    [("b = 2 * K", 8), ("K = 7\nb = K", 7), ("K += 1\nb = K", 5), ("b = 0\nfor K in range(K):\n    b += K", 6)],
)
def test_a_tasklets_own_variables_stay(code, result):
    sdfg = graph(symbols=["K"], B=([1], df.int64))
    single(sdfg.add_state(), {}, code, {"b": "B[0]"})
    sdfg.replace("K", "M + 1")
    interpreted(sdfg, B=(out := np.zeros(1, np.int64)), M=3)
    assert out[0] == result


def test_a_maps_parameter_hides_a_symbol_except_in_a_view():
    sdfg = graph(symbols=["i"], B=([4], df.int64))
    tasklet, entry, _ = mapped(state := sdfg.add_state(), {"i": "0:i"}, {}, "b = i", {"b": "B[i]"})
    sdfg.replace("i", 3)
    assert tasklet.code == "b = i"
    state.scope_subgraph(entry).replace("i", "i + 1")
    interpreted(sdfg, B=(out := np.zeros(4, np.int64)))
    assert out.tolist() == [0, 1, 2, 3]


def test_a_maps_parameter_captures_nothing():
    sdfg = graph(symbols=["K"], B=([3], df.int64))
    tasklet, entry, _ = mapped(sdfg.add_state(), {"i": "0:3"}, {}, "b = i * K", {"b": "B[i]"})
    with pytest.raises(ValueError, match="'i' cannot be brought into map"):
        sdfg.replace("K", "i + 1")
    sdfg.replace("i", "K")
    assert entry.params == ["i"]
    sdfg.replace_dict({"i": "K", "K": "i"})
    assert (entry.params, tasklet.code, sdfg.free_symbols) == (["K"], "b = K * i", {"i"})


def test_in_c_only_whole_names_outside_strings_change():
    state = graph(symbols=["N"]).add_state()
    code = 'b = 2 * N + s.N + NN + a; printf("N"); // N'
    tasklet = state.add_tasklet("c", {"a"}, {"b"}, code, df.Language.CPP)
    state.replace_dict({"N": "M - 1", "a": "x"})
    assert tasklet.code == 'b = 2 * (M - 1) + s.N + NN + a; printf("N"); // N'
    with pytest.raises(ValueError, match="used in C"):
        state.replace("M", "K // 2")


def test_the_properties_of_a_library_node():
    class Scale(df.nodes.LibraryNode):
        factor, table = SymbolicProperty(default="N + 1"), DataProperty(default="A")

    sdfg = graph(A=VECTOR)
    sdfg.add_state().add_node(node := Scale("N"))
    sdfg.replace_dict({"N": "M", "A": "Z"})
    assert (node.factor, node.table, node.label) == (df.symbol("M") + 1, "Z", "N")


@pytest.mark.parametrize(("values", "message"), [({"K": 1, "N": "a"}, "its own 'a'"), ({"B": "1"}, "container 'B'")])
def test_a_failure_changes_nothing(values, message):
    sdfg = everything()
    before = sdfg.to_json()
    with pytest.raises(ValueError, match=message):
        sdfg.replace_dict(values)
    assert sdfg.to_json() == before


def test_a_transition():
    edge = df.InterstateEdge("i < N", {"i": "i + 1"})
    edge.replace("i", "j", replace_keys=False)
    assert (edge.condition, edge.assignments) == ("j < N", {"i": "j + 1"})
    reads = df.InterstateEdge("A[i] > n").get_read_memlets({"A": df.int8[9], "n": df.data.Scalar(df.int8)})
    assert sorted(map(str, reads)) == ["A[i]", "n[0]"]
    assert edge.new_symbols(None, {"j": df.int32}) == {"i": df.int32}
    assert df.InterstateEdge(None, {"a": "j / 2", "b": "j < 1", "c": 0}).new_symbols(None, {}) == {
        "a": df.float64, "b": df.bool_, "c": df.int64,
    }  # fmt: skip
