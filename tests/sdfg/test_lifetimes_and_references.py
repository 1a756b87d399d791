"""Transients that outlive their graphs, and references."""

import pickle

import numpy as np
import pytest
from building import nested, single
from support import graph, interpreted, mapped

import dataflow as df
from dataflow import AllocationLifetime as Lifetime
from dataflow.sdfg.references import without_references
from dataflow.transformation.dataflow import MapTiling

VECTOR = (["N"], df.int64)


def counter(lifetime, size="N"):
    """Adds 1 to a transient, and copies that out."""
    sdfg = graph("counter", B=([size], df.int64), count=([size], df.int64, {"transient": True, "lifetime": lifetime}))
    mapped(first := sdfg.add_state(), {"i": f"0:{size}"}, {"a": "count[i]"}, "b = a + 1", {"b": "count[i]"})
    second = sdfg.add_state_after(first)
    second.add_nedge(second.add_read("count"), second.add_write("B"), df.Memlet("count"))
    return sdfg


def twice_nested(lifetime):
    sdfg = graph(B=VECTOR)
    state = sdfg.add_state()
    maps = [state.add_map("twice", {"k": "0:2"})]
    nested(state, counter(lifetime, "M"), {}, {"B": "B"}, {"M": "N"}, maps)
    return sdfg


def calls(function, *sizes):
    return [(function(out := np.zeros(size, np.int64)), int(out[-1]))[1] for size in sizes]


def test_persistent_values_last_as_long_as_the_function_and_their_shape():
    sdfg = counter(Lifetime.Persistent)
    sdfg.simplify()
    function = sdfg.compile()
    assert calls(function, 3, 3, 3, 4, 4) == [1, 2, 3, 1, 2]
    assert calls(pickle.loads(pickle.dumps(function)), 4) == [1]
    function.finalize()
    assert calls(function, 4) == [1] and function.argnames == ["B", "N"]


@pytest.mark.parametrize(
    ("lifetime", "counts"), [(Lifetime.SDFG, [1, 1]), (Lifetime.Global, [2, 2]), (Lifetime.Persistent, [2, 4])]
)
def test_lifetimes_in_a_nested_graph(lifetime, counts):
    sdfg = twice_nested(lifetime)
    sdfg.simplify()
    assert calls(sdfg, 3, 3) == counts


def test_an_external_transient_lives_in_the_workspace():
    function = counter(Lifetime.External).compile()
    with pytest.raises(ValueError, match="workspace of 24 bytes"):
        calls(function, 3)
    function.initialize(N=3)
    assert function.get_workspace_sizes() == {df.StorageType.CPU_Heap: 24}
    function.set_workspace(df.StorageType.CPU_Heap, workspace := np.array([5, 6, 7]))
    assert calls(function, 3) == [8] and workspace.tolist() == [6, 7, 8]


def test_persistent_scratch_space_is_optimised_away():
    sdfg = graph(A=VECTOR, B=VECTOR, scratch=(*VECTOR, {"transient": True, "lifetime": Lifetime.Persistent}))
    mapped(first := sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, "b = a + 1", {"b": "scratch[i]"})
    mapped(sdfg.add_state_after(first), {"i": "0:N"}, {"a": "scratch[i]"}, "b = a * 2", {"b": "B[i]"})
    assert "scratch_[" not in sdfg.generate_code()[0].code


def test_a_persistent_size_cannot_vary_within_a_call():
    sdfg = twice_nested(Lifetime.Persistent)
    next(node for node in sdfg.start_state if isinstance(node, df.nodes.NestedSDFG)).symbol_mapping["M"] = "k + 1"
    with pytest.raises(df.InvalidSDFGError, match="'count' has the lifetime Persistent"):
        sdfg.validate()


def row_chooser():
    """Sets a reference to row `i` of A if i >= 0, or to B if i == -1; then changes `i`, and doubles the row."""
    sdfg = graph(symbols=["i"], A=([3, 2], df.int64), B=([2], df.int64))
    sdfg.add_reference("row", [2], df.int64)
    start, use = sdfg.add_state(), sdfg.add_state()
    for condition, memlet in (("i >= 0", df.Memlet("A[i, 0:2]")), ("i == -1", df.Memlet("B"))):
        sdfg.add_edge(start, state := sdfg.add_state(), df.InterstateEdge(condition))
        state.add_edge(state.add_read(memlet.data), None, state.add_write("row"), "set", memlet)
        sdfg.add_edge(state, use, df.InterstateEdge(assignments={"i": 0}))
    sdfg.add_edge(start, use, df.InterstateEdge())
    mapped(use, {"j": "0:2"}, {"a": "row[j]"}, "b = 2 * a", {"b": "row[j]"})
    return sdfg


def test_a_reference_views_what_it_was_last_set_to():
    function = df.SDFG.from_json(row_chooser().to_json()).compile()
    a, b = np.ones((3, 2), np.int64), np.ones(2, np.int64)
    for i in (2, -1, 2, 1):
        function(A=a, B=b, i=i)
    assert a[:, 1].tolist() == [1, 2, 4] and b.tolist() == [2, 2]
    with pytest.raises(ValueError, match="row is used before it is set"):
        function(A=a, B=b, i=-2)


def test_a_reference_that_is_set_and_used_in_one_state():
    sdfg = graph(A=([4], df.int64))
    sdfg.add_reference("half", [2], df.int64)
    state = sdfg.add_state()
    state.add_edge(state.add_read("A"), None, half := state.add_access("half"), "set", df.Memlet("A[2:4]"))
    tasklet = single(state, {}, "b = a + 10", {"b": "half[1]"})
    tasklet.add_in_connector("a")
    state.add_edge(half, None, tasklet, "a", df.Memlet("half[0]"))
    interpreted(without_references(sdfg), A=(a := np.arange(4)))
    assert a.tolist() == [0, 1, 2, 12]


def test_references_are_refused_where_they_would_be_misread():
    before = (sdfg := row_chooser()).to_json()
    sdfg.simplify(validate=False)
    assert sdfg.to_json() == before
    with pytest.raises(df.InvalidSDFGError, match="reference 'row'"):
        sdfg.apply_transformations(MapTiling)
    sdfg = graph(B=([1], df.int64))
    sdfg.add_reference("unset", [1], df.int64)
    single(sdfg.add_state(), {"a": "unset[0]"}, "b = a", {"b": "B[0]"})
    with pytest.raises(df.InvalidSDFGError, match="never set"):
        sdfg.validate()
