"""Propagation of one memlet, scope or state, under assumptions, and on the graphs of programs."""

import numpy as np
import pytest
from support import graph, mapped

import dataflow as df
from dataflow.sdfg import propagation
from dataflow.sdfg.outer_memlets import unsqueeze_memlet
from dataflow.subsets import Range

N, M = df.symbol("N"), df.symbol("M")
SUM = "lambda a, b: a + b"


def summary(memlet):
    return str(memlet), memlet.volume, memlet.dynamic


def two_maps():
    """Reads A[i, j] and A[i + 1, j] in two maps, with every outer memlet still naming all of its array."""
    sdfg = graph(A=(["N + 2", "M"], df.float64), B=(["N + 2"], df.float64))
    state = sdfg.add_state()
    (rows, end_rows), (cells, end_cells) = state.add_map("rows", {"i": "0:N"}), state.add_map("cells", {"j": "1:M"})
    tasklet, source = state.add_tasklet("add", {"a", "b"}, {"c"}, "c = a + b"), state.add_read("A")
    for name, index in (("a", "i, j"), ("b", "i + 1, j")):
        state.add_memlet_path(source, rows, cells, tasklet, dst_conn=name, memlet=df.Memlet(f"A[{index}]"))
    result = df.Memlet("B[i]", wcr=SUM)
    state.add_memlet_path(tasklet, end_cells, end_rows, state.add_write("B"), src_conn="c", memlet=result)
    for edge in state.edges():
        if tasklet not in (edge.src, edge.dst):
            edge.data = sdfg.make_array_memlet(edge.data.data)
    return sdfg, state, rows, cells


def test_one_memlet():
    _, state, rows, cells = two_maps()
    first = state.out_edges(cells)[0]
    alone, both = (propagation.propagate_memlet(state, first.data, cells, union) for union in (False, True))
    assert summary(alone) == ("A[i, 1:M]", M - 1, False) and summary(both) == ("A[i:i + 2, 1:M]", 2 * M - 2, False)
    assert propagation.propagate_memlet(state, first.data, cells, True, connector=first.src_conn) == alone
    assert summary(df.propagate_memlet(state, both, rows, False)) == ("A[0:N + 1, 1:M]", 2 * N * (M - 1), False)


def test_a_subset_through_a_range():
    array = df.data.Array(df.float64, [N, M])

    def through(text, **options):
        return summary(propagation.propagate_subset([df.Memlet(text)], array, ["i"], Range("0:8"), **options))

    assert through("A[2*i, j]") == ("A[0:15:2, j]", 8, False)
    assert through("A[2*i, j]", defined_variables={N}) == ("A[0:15:2, 0:M]", 8, False)
    assert through("A[i, 0] -> [3, i]", use_dst=True) == ("A[3, 0:8]", 8, False)


def test_one_scope_then_one_state():
    sdfg, state, rows, _ = two_maps()
    sdfg.add_state()  # so that the graph has no start yet
    incoming, outgoing = state.in_edges(rows)[1], state.out_edges(state.exit_node(rows))[0]
    propagation.propagate_memlets_scope(sdfg, state, state.scope_leaves(), propagate_exit=False)
    assert (str(incoming.data), str(outgoing.data)) == ("A[1:N + 1, 1:M]", "B[0:N + 2]")
    propagation.propagate_memlets_state(sdfg, state)
    assert (*summary(outgoing.data), outgoing.data.wcr) == ("B[0:N]", N * (M - 1), False, SUM)


def test_one_nested_graph():
    sdfg, inner = graph(A=([10], df.float64)), graph(a=([8], df.float64))
    mapped(inner.add_state(), {"i": "1:4"}, {}, "x = 1", {"x": "a[i]"})
    node = (state := sdfg.add_state()).add_nested_sdfg(inner, None, {}, {"a"})
    edge = state.add_edge(node, "a", state.add_write("A"), None, df.Memlet("A[2:10]"))
    propagation.propagate_memlets_nested_sdfg(sdfg, state, node)
    assert summary(edge.data) == ("A[3:6]", 3, False)
    assert unsqueeze_memlet(df.Memlet("a[1:4]"), edge.data) == edge.data
    assert unsqueeze_memlet(df.Memlet("a[0, 1:3, 0]"), df.Memlet("A[i, 2:N:2]")).subset == Range("i, 4:8:2")


def test_ranges_of_states():
    sdfg = graph(symbols="N")
    first, _, last = sdfg.add_loop(None, body := sdfg.add_state(), None, "j", "i", "j < N", "j + 2")
    sdfg.add_loop(None, first, None, "i", "0", "i < N", "i + 1", last)
    propagation.propagate_states(sdfg)
    assert body.ranges == {"i": Range("0:N"), "j": Range("i:N:2")}
    propagation.reset_state_annotations(sdfg)
    assert (body.executions, body.dynamic_executions, body.ranges) == (0, True, {})


def test_assumptions_are_used_and_checked():
    def program(size):
        sdfg = df.SDFG("first")
        sdfg.add_array("A", [size], df.float64)
        _, entry, _ = mapped(state := sdfg.add_state(), {"i": "0:4"}, {}, "a = 1", {"a": "A[min(0, N - 1)]"})
        df.propagate_memlets_sdfg(sdfg)
        return sdfg, str(state.out_edges(state.exit_node(entry))[0].data)

    sdfg, subset = program(df.symbol("N", positive=True))
    assert (subset, program(N)[1]) == ("A[0]", "A[Min(0, N - 1)]")
    sdfg(A=(array := np.zeros(2)))
    assert list(array) == [1, 0]
    with pytest.raises(ValueError, match="'N' was declared with positive=True, but it is 0"):
        sdfg(A=np.zeros(0))


def test_a_graph_in_a_notebook():
    page = two_maps()[0]._repr_html_()
    assert page.startswith("<div") and "<svg" in page and "volume N*(M &#45; 1)" in page


@df.program
def as_written(a: df.int32):
    for i in range(20):
        j = 0
        while j < 20:
            if a < 10:
                a += 2
            else:
                a += i


def test_an_unsimplified_program_has_a_state_for_each_statement():
    sdfg = as_written.to_sdfg(simplify=False)
    propagation.propagate_states(sdfg)
    found = {edge.data.label: (edge.dst.executions, edge.dst.dynamic_executions) for edge in sdfg.edges()}
    assert (found["(i < 20)"], found["(not (i < 20))"], found["i=(i + 1)"]) == ((20, False), (1, False), (21, False))
    assert (found["(j < 20)"], found["(not (j < 20))"]) == ((0, True), (20, False))
    (head,) = (edge.dst for edge in sdfg.edges() if edge.data.label == "(i < 20)")
    assert sdfg.out_edges(sdfg.out_edges(head)[0].dst)[0].data.label == "j=0"
