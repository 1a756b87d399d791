"""Graphs that tempt a transformation to change a result, or to break a call. It must keep both, or refuse."""

import numpy as np
import pytest
from building import nested, single, wire
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.sdfg.graph import SubgraphView
from dataflow.sdfg.state import LoopRegion
from dataflow.transformation import dataflow as maps
from dataflow.transformation import helpers, interstate, passes

ARRAY, CELL = ([8], df.int64), ([1], df.int64)
WHOLE = {"A": "A"}


def new_graph(name="test", **more):
    return graph(name, symbols=["N"], A=ARRAY, **more)


def loop_in(region, name="i", end="3"):
    loop = LoopRegion("loop", f"{name} < {end}", name, f"{name} = 0", f"{name} += 1")
    region.add_node(loop, ensure_unique_name=True)
    return loop


def in_c(state, code, memlet):
    wire(state, state.add_tasklet("c", {"a"}, {"b"}, code, df.Language.CPP), {"a": memlet}, {"b": memlet})


def count_inside_a_map(state):
    """A[j] = t = t + 1, where t has access nodes only in the map."""
    entry, exit = state.add_map("count", {"j": "0:4"})
    step = single(state, {"a": "t[0]"}, "b = c = a + 1", {"b": "t[0]"})
    state.add_nedge(entry, state.predecessors(step)[0], df.Memlet())
    state.add_nedge(state.successors(step)[0], exit, df.Memlet())
    step.add_out_connector("c")
    state.add_memlet_path(step, exit, state.add_write("A"), src_conn="c", memlet=df.Memlet("A[j]"))


def counter(lifetime):
    inner = new_graph("inner", t=(*CELL, {"transient": True, "lifetime": lifetime}))
    single(inner.add_state(), {"a": "t[0]"}, "b = c = a + 1", {"b": "t[0]", "c": "A[N]"})
    return inner


def lasting_transient_in_a_loop():
    nested(loop_in(sdfg := new_graph()).add_state(), counter(df.AllocationLifetime.Global), {}, WHOLE, {"N": "i"})
    return sdfg


def lasting_transient_in_a_map():
    state = (sdfg := new_graph()).add_state()
    nested(state, counter(df.AllocationLifetime.Global), {}, WHOLE, {"N": "i"}, [state.add_map("m", {"i": "0:3"})])
    return sdfg


def one_graph_in_two_nodes():
    sdfg, inner = new_graph(), new_graph("inner")
    single(inner.add_state_after(inner.add_state(), assignments={"m": "N + 1"}), {}, "b = m + N", {"b": "A[N]"})
    nested(first := sdfg.add_state(), inner, {}, WHOLE, {"N": 1})
    nested(sdfg.add_state_after(first), inner, {}, WHOLE, {"N": 5})
    return sdfg


def parameter_named_like_a_limit():
    outer = loop_in(sdfg := new_graph(), "j")
    mapped(loop_in(outer, "i", "j").add_state(), {"j": "0:8"}, {"a": "A[j]"}, "b = 2*a + i", {"b": "A[j]"})
    return sdfg


def parameter_named_like_the_counter():
    mapped(loop_in(sdfg := new_graph()).add_state(), {"i": "0:7"}, {"a": "A[i + 1]"}, "b = 2*a + i", {"b": "A[i]"})
    return sdfg


def carried_for_the_whole_graph():
    sdfg = new_graph(t=(*CELL, {"transient": True, "lifetime": df.AllocationLifetime.SDFG}))
    count_inside_a_map(loop_in(sdfg).add_state())
    return sdfg


def argument_used_inside_a_map():
    count_inside_a_map((inner := new_graph("inner", t=CELL)).add_state())
    sdfg = new_graph(t=(*CELL, {"transient": True}))
    nested(sdfg.add_state(), inner, {"t": "t"}, {"A": "A", "t": "t"})
    return sdfg


def reduced_outside():
    single((inner := new_graph("inner")).add_state(), {}, "b = -3", {"b": "A[N]"})
    state, product = (sdfg := new_graph()).add_state(), df.Memlet("A", wcr="lambda a, b: a * b")
    nested(state, inner, {}, {"A": product}, {"N": "i // 2"}, [state.add_map("m", {"i": "0:4"})])
    return sdfg


def two_connectors_on_one_array():
    inner = new_graph("inner", X=ARRAY)
    single(loop_in(inner).add_state(), {"a": "X[i]"}, "b = a + 5", {"b": "A[i + 1]"})
    nested((sdfg := new_graph()).add_state(), inner, {"X": "A"}, WHOLE)
    return sdfg


def assigned_only_in_a_dead_loop():
    loop = loop_in(sdfg := new_graph(), end="0")
    loop.add_state_after(loop.add_state(), assignments={"k": 1})
    single(sdfg.add_state_after(loop, condition="N > 9"), {}, "b = k", {"b": "A[0]"})
    return sdfg


def carried_for_a_dead_reader():
    spare = (*CELL, {"transient": True})
    count_inside_a_map(state := (sdfg := new_graph(t=spare, u=spare)).add_state())
    single(sdfg.add_state_after(state), {"a": "t[0]"}, "b = a", {"b": "u[0]"})
    return sdfg


def float_on_a_transition():
    state = (sdfg := new_graph()).add_state_after(sdfg.add_state(), assignments={"k": "2.5"})
    single(state, {}, "b = 2*k", {"b": "A[0]"})
    return sdfg


def symbol_in_a_reduction():
    state = (sdfg := new_graph()).add_state_after(sdfg.add_state(), assignments={"k": "N + 1"})
    single(state, {}, "b = 2", {"b": df.Memlet("A[0]", wcr="lambda a, b: a*b + k")})
    return sdfg


def symbols_in_c():
    in_c(loop_in(sdfg := new_graph()).add_state(), "b = 2*a + i + N;", "A[0]")
    in_c(sdfg.add_state_after(sdfg.start_block, assignments={"k": "N + 1"}), "b = a + k;", "A[1]")
    return sdfg


def variable_in_c():
    in_c((inner := new_graph("inner")).add_state(), "b = a; for (int j = 1, i = 0; i < N; i++) b += j;", "A[0]")
    nested(loop_in(sdfg := new_graph()).add_state(), inner, WHOLE, WHOLE, {"N": "i"})
    return sdfg


def result(sdfg, compiles=False):
    A = np.arange(8) + 1
    sdfg(A=A, N=3) if compiles else interpreted(sdfg, A=A, N=3)
    return A.tolist()


@pytest.mark.parametrize(
    ("build", "kind", "times"),
    [
        (lasting_transient_in_a_loop, interstate.LoopUnroll, 0),
        (lasting_transient_in_a_map, maps.MapUnroll, 0),
        (one_graph_in_two_nodes, interstate.InlineSDFG, 2),
        (one_graph_in_two_nodes, interstate.RefineNestedAccess, 2),
        (one_graph_in_two_nodes, interstate.StartStateElimination, 2),
        (parameter_named_like_a_limit, interstate.MoveLoopIntoMap, 0),
        (parameter_named_like_the_counter, interstate.MoveLoopIntoMap, 0),
        (carried_for_the_whole_graph, maps.MapToForLoop, 1),
        (argument_used_inside_a_map, interstate.InlineMultistateSDFG, 1),
        (argument_used_inside_a_map, interstate.InlineTransients, 1),
        (carried_for_a_dead_reader, maps.DeadDataflowElimination, 1),
        (float_on_a_transition, interstate.NestSDFG, 1),
        (symbol_in_a_reduction, interstate.StateAssignElimination, 1),
        (reduced_outside, interstate.RefineNestedAccess, 1),
        (two_connectors_on_one_array, interstate.InlineMultistateSDFG, 1),
        (two_connectors_on_one_array, interstate.LoopToMap, 0),
        (assigned_only_in_a_dead_loop, interstate.LoopUnroll, 1),
    ],
)
def test_the_results_stay(build, kind, times):
    assert (sdfg := build()).apply_transformations_repeated(kind) == times
    assert result(sdfg) == result(build())


def test_c_keeps_its_symbols():
    (sdfg := symbols_in_c()).simplify()
    for state in sdfg.states():
        for node in (node for node in state.nodes() if isinstance(node, df.nodes.Tasklet)):
            helpers.nest_state_subgraph(sdfg, state, SubgraphView(state, [node]))
    assert result(sdfg, compiles=True)[:2] == [33, 6]


def test_a_variable_in_c_captures_no_symbol():
    assert not variable_in_c().apply_transformations(interstate.InlineMultistateSDFG)


def test_a_call_may_still_pass_the_symbols_that_are_gone():
    (sdfg := new_graph(t=(*CELL, {"transient": True}))).add_symbol("unused")
    sdfg.add_symbol("M")
    single(state := sdfg.add_state(), {}, "b = M", {"b": "t[0]"})
    single(state, {}, "b = N", {"b": "A[0]"})
    passes.SimplifyPass().apply_pass(sdfg, {})
    sdfg(A := np.zeros(8, np.int64), 5, 7, unused=1)
    assert list(sdfg.symbols) == ["N"] and A[0] == 7


def test_simplifying_leaves_a_graph_with_references():
    (sdfg := new_graph()).add_reference("r", *ARRAY)
    state = sdfg.add_state_after(sdfg.add_state())
    state.add_edge(state.add_read("A"), None, state.add_write("r"), "set", df.Memlet("A"))
    assert sdfg.simplify() == {}
