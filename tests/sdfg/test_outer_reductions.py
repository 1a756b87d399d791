"""A wcr counts once, wherever on the way out it stands."""

import numpy as np
import pytest
from support import graph, mapped, run_both

import dataflow as df

SUM, MAX, MIN = (f"lambda a, b: {body}" for body in ("a + b", "max(a, b)", "min(a, b)"))


def row_sum(*steps):
    """Each step is a range, code for `out` from `x`, and the wcr of its write to y."""
    inner, state = graph(row=([2], df.float64), y=([1], df.float64)), None
    for span, code, wcr in steps:
        state = inner.add_state() if state is None else inner.add_state_after(state)
        mapped(state, {"k": span}, {"x": "row"}, f"out = {code}", {"out": df.Memlet("y[0]", wcr=wcr)})
    return inner


def over_rows(inner, wcr):
    sdfg = graph(A=([2, 2], df.float64), b=([1], df.float64))
    state = sdfg.add_state()
    entry, exit = state.add_map("rows", {"i": "0:2"})
    node = state.add_nested_sdfg(inner, None, {"row"}, {"y"})
    state.add_memlet_path(state.add_read("A"), entry, node, dst_conn="row", memlet=df.Memlet("A[i, 0:2]"))
    state.add_memlet_path(node, exit, state.add_write("b"), src_conn="y", memlet=df.Memlet("b[0]", wcr=wcr))
    return sdfg


ZERO, ADD, BOTH = ("0:1", "0", None), ("0:2", "x[k]", "lambda old, new: new + old"), ("0:1", "x[0] + x[1]", None)


@pytest.mark.parametrize("steps", [[BOTH], [ZERO, ADD], [ZERO, BOTH]])
@pytest.mark.parametrize(("wcr", "expected"), [(SUM, 38), (MAX, 30), (MIN, 3)])
def test_the_result_of_a_nested_graph_is_combined_once(steps, wcr, expected):
    sdfg = over_rows(row_sum(*steps), wcr)
    for _ in range(2):
        run_both(sdfg, A=np.array([[10.0, 20], [1, 2]]), b=(b := np.full(1, 5.0)))
        assert b[0] == expected
        sdfg.simplify()


def test_a_repeated_wcr_counts_once_and_another_needs_a_start():
    over_rows(row_sum(ADD), SUM)(A=np.ones((2, 2)), b=(b := np.ones(1)))
    assert b[0] == 5
    with pytest.raises(df.InvalidSDFGError, match="not sure to be set"):
        over_rows(row_sum(ADD), MAX).validate()


def test_the_edge_from_a_view_may_reduce():
    sdfg = graph(b=([4], df.float64))
    sdfg.add_view("V", [2], df.float64)
    state = sdfg.add_state()
    mapped(state, {"i": "0:2"}, {}, "v = 1", {"v": "V[i]"}, output_nodes={"V": (view := state.add_access("V"))})
    state.add_edge(view, "views", state.add_write("b"), None, df.Memlet("b[1:3]", wcr=SUM))
    sdfg(b=(b := np.full(4, 10.0)))
    assert list(b) == [10, 11, 11, 10]


def test_two_kinds_of_wcr_on_one_path_are_refused():
    sdfg = graph(b=([1], df.float64))
    _, _, exit = mapped(state := sdfg.add_state(), {"i": "0:2"}, {}, "v = 1", {"v": df.Memlet("b[0]", wcr=SUM)})
    state.out_edges(exit)[0].data = df.Memlet("b[0]", wcr=MAX)
    with pytest.raises(df.InvalidSDFGError, match="another wcr"):
        sdfg.validate()
