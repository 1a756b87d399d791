"""Sparse operations as nodes of a graph."""

import numpy as np
import pytest

import dataflow as df
from dataflow import sparse
from dataflow.errors import ArgumentError

X, F = np.array([0, 1.0, 0, 0, 2, 0, 3]), np.array([1.0, 10, 100])


def convolution(order=None):
    operation = sparse.generic("out[p] += x[p + r] * f[r]", order)
    return operation.to_sdfg(out=np.zeros(5), x=sparse.from_dense(X), f=F)


def test_memlets_are_logical_and_volumes_count_entries():
    graph = convolution()
    df.propagate_memlets_sdfg(graph)
    memlets = {edge.data.data: edge.data for edge in graph.start_state.edges()}
    assert str(memlets["x"].subset) == "0:x_size0" and memlets["out"].wcr
    assert {memlet.volume for memlet in memlets.values()} == {df.symbol("R") * df.symbol("x_nnz")}
    report = graph.report(P=10**12, R=3, x_size0=10**12 + 2, x_nnz=1000)
    assert (report.program.elements_written, report.program.operations, report.hazards) == (3000, 6000, [])
    assert "x_nnz stored: compressed" in graph.to_dot()


def test_each_order_has_its_own_code():
    assert len({convolution(order).generate_code()[0].code for order in ("p r", "r p", None)}) == 3


def test_saving_and_loading(tmp_path):
    a = sparse.from_dense(np.diag([1.0, -2, 3, 0]) + np.eye(4, k=1), "dcsc", index_dtype=np.int64)
    operation = sparse.generic("c[i, j] max= a[i + r, j]", order="j i r", ranges={"r": 2})
    (graph := operation.to_sdfg(a=a)).save(tmp_path / "a.json")
    loaded = df.SDFG.from_file(tmp_path / "a.json")
    assert loaded.generate_code() == graph.generate_code()
    for operand in (a, a.to_scipy().tocsr()):
        assert np.array_equal(loaded(a=operand), np.maximum(a.to_dense()[1:], a.to_dense()[:-1]))


def test_an_operation_among_other_nodes():
    graph = convolution()
    after = graph.add_state_after(graph.start_state)
    graph.add_array("twice", ["P"], df.float64)
    reads, writes = {"a": df.Memlet("out[i]")}, {"b": df.Memlet("twice[i]")}
    after.add_mapped_tasklet("double", {"i": "0:P"}, reads, "b = 2 * a", writes, external_edges=True)
    graph.arrays["out"].transient = True
    graph.simplify()
    assert not graph.report().hazards
    graph(x=sparse.from_dense(X), f=F, twice=(twice := np.zeros(5)))
    assert np.array_equal(twice, 2 * np.correlate(X, F))


def test_a_call_is_checked():
    function, out = convolution().compile(), np.zeros(6)
    with pytest.raises(ValueError, match=r"x\[p \+ r\] reaches the index 7"):
        function(out=out, x=sparse.from_dense(X), f=F)
    for x in (X, sparse.from_dense(X.astype(np.float32))):
        with pytest.raises(ArgumentError, match="'x' must be a sparse tensor of float64"):
            function(out=out[:5], x=x, f=F)
    assert not out.any()


def test_only_an_operation_can_touch_a_sparse_container():
    graph = convolution()
    state = graph.add_state_after(graph.start_state)
    state.add_edge(state.add_read("x"), None, state.add_write("f"), None, df.Memlet("f[0:1] -> [0:1]"))
    with pytest.raises(df.InvalidSDFGError, match="'x', which is sparse"):
        graph.validate()
    graph = convolution()
    graph.add_edge(graph.start_state, graph.add_state(), df.InterstateEdge("x[0] > 0"))
    with pytest.raises(df.InvalidSDFGError, match="'x' is sparse"):
        graph.validate()
