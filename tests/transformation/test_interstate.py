"""Transformations of control flow, on loop regions and on cycles of states."""

import copy

import numpy as np
import pytest
from building import nested, single
from fuzz.graph_regions import RegionsCase
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.sdfg.state import BreakBlock, ConditionalBlock, ContinueBlock, ControlFlowRegion, LoopRegion
from dataflow.transformation import Refusal
from dataflow.transformation import interstate as xf
from dataflow.transformation.dataflow import MapToForLoop
from dataflow.transformation.interstate.loop_detection import DetectLoop, find_for_loop
from dataflow.transformation.passes.analysis import loop_analysis

ARRAY, SPARE = ([8], df.int64), ([1], df.int64, {"transient": True})
both_forms = pytest.mark.parametrize("as_states", [False, True])


def new_graph(**more):
    return graph(symbols=["N"], A=ARRAY, B=ARRAY, **more)


def add_loop(region, name="i", condition="< N", first="0", step="1"):
    loop = LoopRegion("loop", f"{name} {condition}", name, f"{name} = {first}", f"{name} += {step}")
    region.add_node(loop, ensure_unique_name=True)
    return loop


def then(region, inputs, code, outputs):
    """A state with one tasklet, at the end of a region."""
    last = region.sink_nodes()
    single(state := region.add_state_after(last[0]) if last else region.add_state(), inputs, code, outputs)
    return state


def jump_if(loop, condition, kind):
    loop.add_node(choice := ConditionalBlock("choice"))
    choice.add_branch(condition, branch := ControlFlowRegion("branch"))
    branch.add_node(kind("jump"))


def results(sdfg):
    found = []
    for n in (0, 1, 5):
        interpreted(sdfg, **(arrays := {"A": np.arange(8), "B": np.arange(8) % 3}), N=n)
        found.append([array.tolist() for array in arrays.values()])
    return found


def count(sdfg, kind):
    return sum(isinstance(node, kind) for node, _ in sdfg.all_nodes_recursive())


def applied(sdfg, kind, as_states=False, times=1, **options):
    before = results(sdfg)
    if as_states:
        df.sdfg.utils.inline_loop_blocks(sdfg)
    assert sdfg.apply_transformations_repeated(kind, options) == times
    assert results(sdfg) == before
    return sdfg


@both_forms
def test_unrolling_leaves_states_that_fuse(as_states):
    loop = add_loop(sdfg := new_graph(), condition=">= 1", first="5", step="-2")
    then(loop, {"a": "A[i + 2]"}, "b = a + i", {"b": "A[i]"})
    applied(sdfg, xf.LoopUnroll, as_states).simplify()
    assert count(sdfg, df.nodes.Tasklet) == 3 and sdfg.number_of_nodes() == 1


@both_forms
@pytest.mark.parametrize("jump", [BreakBlock, ContinueBlock])
def test_unrolling_keeps_jumps_and_the_final_value(as_states, jump):
    jump_if(loop := add_loop(sdfg := new_graph(), condition="< 3"), "i == N", jump)
    then(loop, {}, "b = 9", {"b": "A[i]"})
    then(sdfg, {}, "b = i", {"b": "B[0]"})
    assert not count(applied(sdfg, xf.LoopUnroll, as_states), LoopRegion)


def test_each_copy_gets_the_transients_that_start_afresh():
    loop = add_loop(sdfg := new_graph(t=SPARE), condition="< 3")
    state = then(loop, {"a": "t[0]"}, "b = a + 1; c = a + 1", {"b": "t[0]", "c": "A[i]"})
    for node in state.data_nodes():
        node.setzero = node.data == "t"
    applied(sdfg, xf.LoopUnroll)


@both_forms
@pytest.mark.parametrize("begin", [True, False])
def test_peeling_holds_for_loops_that_are_too_short(as_states, begin):
    then(add_loop(sdfg := new_graph()), {"a": "A[i]"}, "b = 2*a + i", {"b": "A[i + 1]"})
    then(sdfg, {}, "b = i", {"b": "B[0]"})
    applied(sdfg, xf.LoopPeeling, as_states, count=2, begin=begin)
    assert count(sdfg, df.nodes.Tasklet) == 4 and count(sdfg, LoopRegion) == (not as_states)


@pytest.mark.parametrize(("condition", "times"), [("<= N", 1), ("< N + 2", 0), ("< 3", 0)])
def test_only_a_single_iteration_is_trivial(condition, times):
    then(add_loop(sdfg := new_graph(), condition=condition, first="N"), {}, "b = i", {"b": "A[i]"})
    applied(sdfg, xf.TrivialLoopElimination, times=times)


@both_forms
@pytest.mark.parametrize(("read", "times"), [("B[i]", 1), ("t[0]", 0), ("A[0]", 0)])
def test_a_body_with_control_flow_becomes_a_map_only_by_proof(as_states, read, times):
    jump_if(loop := add_loop(sdfg := new_graph(t=SPARE)), "B[i] == 1", ContinueBlock)
    then(loop, {"a": read}, "b = a + 1", {"b": "t[0]"})
    then(loop, {"a": "t[0]"}, "b = a*i", {"b": "A[i]"})
    assert count(applied(sdfg, xf.LoopToMap, as_states, times), df.nodes.MapEntry) == times


def test_a_refusal_leaves_a_cycle_of_states_as_it_was():
    then(add_loop(sdfg := new_graph()), {"a": "A[i]"}, "b = a", {"b": "A[i + 1]"})
    df.sdfg.utils.inline_loop_blocks(sdfg)
    before = sdfg.nodes(), [(*edge,) for edge in sdfg.edges()]
    with pytest.raises(Refusal, match="two iterations may touch the same element of 'A'"):
        xf.LoopToMap.apply_to(sdfg)
    assert (sdfg.nodes(), [(*edge,) for edge in sdfg.edges()]) == before


@both_forms
@pytest.mark.parametrize(("read", "times"), [("A[j]", 1), ("A[j + 1]", 0)])
def test_moving_a_loop_into_a_map(as_states, read, times):
    mapped(add_loop(sdfg := new_graph()).add_state(), {"j": "0:7"}, {"a": read}, "b = 2*a + i", {"b": "A[j]"})
    assert count(applied(sdfg, xf.MoveLoopIntoMap, as_states, times), df.nodes.NestedSDFG) == times


def test_maps_become_loops():
    state = (sdfg := new_graph()).add_state()
    outer, inner = state.add_map("outer", {"i": "N:0:-2"}), state.add_map("inner", {"j": "0:n"})
    tasklet = state.add_tasklet("add", {}, {"b"}, "b = i + j")
    inner[0].add_in_connector("n")
    state.add_memlet_path(state.add_read("B"), outer[0], inner[0], dst_conn="n", memlet=df.Memlet("B[i]"))
    state.add_nedge(inner[0], tasklet, df.Memlet())
    sums = df.Memlet("A[j]", wcr="lambda a, b: a + b")
    state.add_memlet_path(tasklet, inner[1], outer[1], state.add_write("A"), src_conn="b", memlet=sums)
    assert count(applied(sdfg, MapToForLoop, times=2), LoopRegion) == 2


def test_the_range_of_a_loop_region():
    questions = loop_analysis.get_init_assignment, loop_analysis.get_loop_end, loop_analysis.get_loop_stride
    assert [ask(add_loop(new_graph(), condition="> 1", first="N", step="-2")) for ask in questions] == [
        df.symbol("N"),
        2,
        -2,
    ]
    assert loop_analysis.get_loop_end(add_loop(new_graph(), condition="< A[i]")) is None


def test_lifting_and_detecting_cycles_of_states():
    sdfg = new_graph()
    body = then(sdfg, {}, "b = 9", {"b": "A[i]"})
    before, guard, after = sdfg.add_loop(None, body, None, "i", "1", "i <= N", "i + 2")
    assert find_for_loop(sdfg, guard, body) == ("i", (1, df.symbol("N"), 2), ([before], body))
    single(turn := sdfg.add_state_after(after, assignments={"j": 0}), {}, "b = 7", {"b": "B[j]"})
    sdfg.add_edge(turn, turn, df.InterstateEdge("j < 2", {"j": "j + 1"}))
    assert copy.deepcopy(sdfg).apply_transformations_once_everywhere(DetectLoop) == 2
    assert count(applied(copy.deepcopy(sdfg), xf.LoopUnroll), df.nodes.Tasklet) == 4
    assert count(applied(sdfg, xf.LoopLifting, times=2), LoopRegion) == 2


@pytest.mark.parametrize(("read", "times"), [("X[i]", 1), ("t[0]", 0)])
def test_inlining_control_flow_into_a_loop(read, times):
    inner = graph("inner", symbols=["M"], X=ARRAY, t=SPARE)
    loop = add_loop(inner, condition="< M")
    then(loop, {"a": read}, "b = a + 1", {"b": "t[0]"})
    then(loop, {"a": "t[0]"}, "b = a + M", {"b": "X[i]"})
    state = add_loop(sdfg := new_graph(t=SPARE)).add_state()
    node = nested(state, inner, {"X": "A"}, {"X": "A"}, {"M": "i + 1"})
    state.add_nedge(state.successors(node)[0], state.add_write("B"), df.Memlet("A"))
    assert count(applied(sdfg, xf.InlineMultistateSDFG, times=times), df.nodes.NestedSDFG) == 1 - times


def test_moving_the_border_of_a_nested_graph():
    inner = graph("inner", symbols=["k", "m"], A=ARRAY, t=([1], df.int64))
    single(inner.add_state_after(inner.add_state(), assignments={"m": "k + 1"}), {}, "b = m", {"b": "t[0]"})
    then(inner, {"a": "t[0]"}, "b = a", {"b": "A[k]"})
    node = nested((sdfg := new_graph(t=SPARE)).add_state(), inner, {}, {"A": "A", "t": "t"}, {"k": "N"})
    for kind in (xf.StartStateElimination, xf.InlineTransients, xf.RefineNestedAccess):
        applied(sdfg, kind)
    assert node.symbol_mapping["m"] == df.symbol("N") + 1 and "t" not in sdfg.arrays and inner.arrays["A"].shape == (1,)


def test_assignments_and_empty_states_go():
    sdfg = new_graph()
    single(state := sdfg.add_state_after(sdfg.add_state(), assignments={"k": 3}), {}, "b = k", {"b": "A[k]"})
    sdfg.add_state_after(state, assignments={"unused": 1})
    applied(applied(sdfg, xf.EndStateElimination), xf.StateAssignElimination)
    assert [edge.data.assignments for edge in sdfg.edges()] == [{}]


@pytest.mark.parametrize(("value", "states"), [("N + 1", 2), ("k + 1", 3), ("A[0]", 3)])
def test_fusing_states_moves_an_assignment_up_if_its_value_is_the_same_there(value, states):
    sdfg = new_graph()
    single(first := sdfg.add_state_after(sdfg.add_state(), assignments={"k": 1}), {}, "b = 4", {"b": "A[0]"})
    single(sdfg.add_state_after(first, assignments={"m": value}), {}, "b = k + m", {"b": "B[0]"})
    assert applied(sdfg, xf.StateFusion, times=3 - states).number_of_nodes() == states


def test_simplifying_keeps_only_the_branch_that_runs():
    (sdfg := new_graph()).add_node(choice := ConditionalBlock("choice"))
    for condition in ("N < N", "N + 1 > N", None):
        choice.add_branch(condition, branch := ControlFlowRegion("branch"))
        then(add_loop(branch), {}, f"b = {len(choice.branches)}", {"b": "A[i]"})
    sdfg.add_state_before(choice)
    before = results(sdfg)
    sdfg.simplify()
    assert [type(block) for block in sdfg.nodes()] == [LoopRegion] and results(sdfg) == before


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_keep_the_results(seed):
    RegionsCase(seed, tries=4).check(compiles=False)
