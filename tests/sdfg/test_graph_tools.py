"""Walking and editing graphs."""

import itertools
import random

import numpy as np
import pytest
from building import nested, single, wire
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.sdfg import infer_types, scope, utils
from dataflow.sdfg.graph import OrderedDiGraph, SubgraphView
from dataflow.sdfg.state import ConditionalBlock, ControlFlowRegion, LoopRegion

VECTOR = (["N"], df.int64)


def random_graph(rng, acyclic):
    made, names = OrderedDiGraph(), rng.sample("abcdefg", 7)
    made.add_nodes_from(sorted(names))
    for a, b in (itertools.combinations if acyclic else itertools.permutations)(names, 2):
        if rng.random() < 0.25:
            made.add_edge(a, b)
    return made


def test_walks(seed):
    dag, cyclic = (random_graph(random.Random(seed), acyclic) for acyclic in (True, False))
    for reverse in (False, True):
        order = list(utils.dfs_topological_sort(dag, reverse=reverse))
        assert sorted(order) == dag.nodes()
        assert all((order.index(edge.src) > order.index(edge.dst)) == reverse for edge in dag.edges())
    assert not dag.has_cycles() and cyclic.has_cycles() == any(True for _ in cyclic.find_cycles())
    reachable = sorted(cyclic.reachable_from("a"))
    assert sorted(utils.dfs_topological_sort(cyclic, "a")) == sorted(cyclic.bfs_nodes("a")) == reachable
    assert sorted(utils.dfs_conditional(cyclic, "a")) == reachable
    assert sorted(["a", *(edge.dst for edge in cyclic.dfs_edges("a"))]) == reachable
    for node, later in utils.postdominators(dag, return_alldoms=True)[1].items():
        ways = [set(way) for sink in dag.sink_nodes() for way in dag.all_simple_paths(node, sink)]
        assert later == set.intersection(*ways or [{node}])


def stencil():
    """B[i] = A[i - 1] + A[i + 1] in two nested maps, with a path and an access node for each neighbour."""
    sdfg = graph(A=VECTOR, B=VECTOR)
    state = sdfg.add_state()
    maps = [state.add_map("once", {"k": "0:1"}), state.add_map("each", {"i": "1:N - 1"})]
    tasklet = state.add_tasklet("add", {"a", "b"}, {"c"}, "c = a + b")
    wire(state, tasklet, {"a": "A[i - 1]", "b": "A[i + 1]"}, {"c": "B[i]"}, maps)
    return sdfg, state, tasklet, maps


def test_consolidating_edges():
    sdfg, state, _, maps = stencil()
    assert utils.consolidate_edges(sdfg) == 2
    (edge,) = state.in_edges(maps[0][0])
    assert edge.data.subset == df.subsets.Range("0:N") and len(state.data_nodes()) == 2
    sdfg.validate()
    interpreted(sdfg, A=np.arange(5), B=(out := np.zeros(5, np.int64)), N=5)
    assert out.tolist() == [0, 2, 4, 6, 0]


def test_scopes_and_their_symbols():
    sdfg, state, tasklet, ((outer, _), (inner, exit)) = stencil()
    other, other_entry, other_exit = mapped(state, {"j": "0:N"}, {}, "b = 1", {"b": "B[j]"})
    assert set(state.symbols_defined_at(tasklet)) == {"N", "k", "i"} and state.free_symbols == {"N"}
    assert state.scope_subgraph(inner, False, False).nodes() == [tasklet] == list(state.all_nodes_between(inner, exit))
    assert [(leaf.entry, leaf.parent.entry) for leaf in state.scope_leaves()] == [(inner, outer), (other_entry, None)]
    assert scope.scope_contains_scope(state.scope_dict(), outer, tasklet)
    assert scope.common_parent_scope(state.scope_dict(), inner, other_entry) is None
    order = list(utils.scope_aware_topological_sort(state))
    assert order[order.index(other_entry) :][:3] == [other_entry, other, other_exit]
    assert all(order.index(edge.src) < order.index(edge.dst) for edge in state.edges())
    assert len(utils.concurrent_subgraphs(state)) == 2
    infer_types.set_default_schedule_and_storage_types(sdfg)
    assert (outer.schedule, inner.schedule) == (df.ScheduleType.CPU_Multicore, df.ScheduleType.Sequential)


def test_a_subgraph_view_follows_its_graph():
    _, state, tasklet, (_, (inner, exit)) = stencil()
    view = SubgraphView(state, [tasklet, exit, inner])
    assert view.source_nodes() == [inner] and view.number_of_edges() == 3 and view.graph is state
    state.remove_edge(next(state.in_edges_by_connector(tasklet, "a")))
    assert view.in_degree(tasklet) == 1


def test_following_data_through_views_and_nested_graphs():
    inner = graph("inner", x=VECTOR, y=([1], df.int64))
    inner.add_view("v", ["N"], df.int64)
    inside = inner.add_state()
    tasklet = single(inside, {"a": "v[0]"}, "b = a", {"b": "y[0]"})
    view = inside.predecessors(tasklet)[0]
    tie = inside.add_edge(x := inside.add_read("x"), None, view, "views", df.Memlet("x"))
    sdfg = graph(A=VECTOR, B=VECTOR)
    nested(state := sdfg.add_state(), inner, {"x": "A"}, {"y": "B[0]"})
    assert utils.get_view_edge(inside, view) is tie and utils.get_all_view_nodes(inside, view) == [view, x]
    assert utils.get_all_view_edges(inside, view) == [tie] and utils.get_last_view_node(inside, view) is x
    assert utils.get_global_memlet_path_src(inner, inside, tie).data == "A"
    assert [(ends[0].data, where) for ends, _, where, _ in utils.trace_nested_access(x, inside, inner)] == [
        ("A", state), ("x", inside),
    ]  # fmt: skip
    assert (inner.sdfg_id, sdfg.sdfg_list) == (1, [sdfg, inner])


def test_nesting_without_a_parent_and_inlining():
    inner, sdfg = graph("inner", y=(["M"], df.int64)), graph(B=VECTOR)
    mapped(inner.add_state(), {"i": "0:M"}, {}, "b = i", {"b": "y[i]"}, schedule=df.ScheduleType.GPU_Device)
    state = sdfg.add_state_after(sdfg.add_state())
    wire(state, state.add_nested_sdfg(inner, {}, {"y"}, {"M": "N"}), {}, {"y": "B"})
    assert (utils.inline_sdfgs(sdfg), utils.fuse_states(sdfg)) == (1, 1)
    interpreted(sdfg, B=(out := np.zeros(3, np.int64)), N=3)
    assert out.tolist() == [0, 1, 2]


def test_the_ends_of_paths_and_the_parts_of_a_state():
    sdfg, state, tasklet, ((outer, _), (inner, _)) = stencil()
    (read, _), (write,) = state.in_edges(tasklet), state.out_edges(tasklet)
    source, target = utils.find_input_arraynode(state, read), utils.find_output_arraynode(state, write)
    assert (source.data, target.data) == ("A", "B") and utils.get_global_memlet_path_dst(sdfg, state, write) is target
    with pytest.raises(RuntimeError, match="ends at tasklet 'add'"):
        utils.find_input_arraynode(state, write)
    with pytest.raises(KeyError, match="opens no map"):
        state.exit_node(tasklet)
    assert utils.nodes_in_all_simple_paths(state, source, tasklet) == {source, outer, inner, tasklet}
    assert not utils.nodes_in_all_simple_paths(state, source, tasklet, lambda node: node is not inner)
    sdfg.add_transient("t", *VECTOR)
    state.add_nedge(source, copy := state.add_write("t"), df.Memlet("A"))
    assert utils.weakly_connected_component(state, copy).nodes() == state.nodes()
    assert [set(part) for part in utils.concurrent_subgraphs(state)] == [set(state) - {copy}, {source, copy}]
    outer.add_in_connector("n")
    bound = state.add_edge(source, None, outer, "n", df.Memlet("A[0]"))
    assert utils.dynamic_map_inputs(state, outer) == [bound] and not utils.has_dynamic_map_inputs(state, inner)
    utils.remove_edge_and_dangling_path(state, write)
    assert target not in state and not tasklet.out_connectors


def test_local_transients():
    sdfg, state, _, ((outer, _), (inner, _)) = stencil()
    for name in "top", "middle", "inmost":
        sdfg.add_transient(name, *VECTOR)
    state.add_access("top")
    for entry, name in (outer, "top"), (outer, "middle"), (inner, "inmost"):
        state.add_nedge(entry, state.add_access(name), df.Memlet())
    found = [utils.local_transients(sdfg, state, entry) for entry in (None, outer, inner)]
    assert found == [["top"], ["middle"], ["inmost"]]
    assert utils.local_transients(sdfg, state, outer, include_nested=True) == ["middle", "inmost"]


def test_symbols_are_defined_once_they_are_assigned():
    sdfg, first, tasklet, _ = stencil()
    empty = sdfg.add_state_after(first, assignments={"x": "0.5"})
    sdfg.add_node(loop := LoopRegion("loop", "t < T", "t", "t = 0", "t = t + 1"))
    sdfg.add_edge(empty, loop, df.InterstateEdge(assignments={"y": "x"}))
    last = single(loop.add_state(), {}, "b = t", {"b": "B[0]"})
    defined = {node: symbols for _, node, symbols in utils.traverse_sdfg_with_defined_symbols(sdfg)}
    assert set(defined[tasklet]) == {"N", "k", "i"}
    assert defined[last] == {"N": df.int64, "x": df.float64, "y": df.float64, "t": df.int64}
    assert utils.get_next_nonempty_states(sdfg, first) == {loop}
    sdfg.add_symbol("unused")
    utils.prune_symbols(sdfg)
    assert set(sdfg.symbols) == {"N"}


def test_the_free_symbols_of_regions():
    sdfg = graph(B=([1], df.int64))
    sdfg.add_node(loop := LoopRegion("loop", "t < T", "t", "t = start", "t = t + step"))
    single(before := loop.add_state(), {}, "b = early + t", {"b": "B[0]"})
    single(after := loop.add_state_after(before, assignments={"early": 1, "step": 2}), {}, "b = step", {"b": "B[0]"})
    loop.add_edge(after, choice := ConditionalBlock("choice"), df.InterstateEdge())
    choice.add_branch("flag", assigns := ControlFlowRegion("assigns"))
    assigns.add_edge(assigns.add_state(), assigns.add_break(), df.InterstateEdge(assignments={"other": 1}))
    choice.add_branch(None, reads := ControlFlowRegion("reads"))
    single(reads.add_state(), {}, "b = other", {"b": "B[0]"})
    assert loop.free_symbols == {"T", "start", "early", "flag", "other"}


def test_a_map_does_not_capture_a_symbol_of_c():
    sdfg = graph(B=VECTOR)
    sdfg.add_symbol("K")
    mapped(state := sdfg.add_state(), {"i": "0:N"}, {}, "b = K;", {"b": "B[i]"}, language=df.Language.CPP)
    assert state.free_symbols == {"N", "K"}
    with pytest.raises(ValueError, match="has its own"):
        sdfg.replace("K", "i + 1")


def test_a_new_name_is_not_that_of_a_constant():
    (sdfg := graph()).add_constant("c", 1)
    assert sdfg.add_transient("c", *VECTOR, find_new_name=True)[0] == "c_0"


def test_moving_edges():
    sdfg = graph(A=VECTOR, B=VECTOR)
    old = single(state := sdfg.add_state(), {"a": "A[1]"}, "b = a", {"b": "B[0]"})
    new = state.add_tasklet("new", {}, {}, "b = a + 5")
    utils.change_edge_dest(state, old, new)
    utils.change_edge_src(state, old, new)
    state.remove_node(old)
    interpreted(sdfg, A=np.arange(2), B=(out := np.zeros(2, np.int64)), N=2)
    assert out.tolist() == [6, 0]


def test_races_are_reported_on_request():
    sdfg = graph(B=([2], df.int64))
    state = sdfg.add_state()
    for value in (1, 2):
        single(state, {}, f"b = {value}", {"b": "B[0]"})
    with df.config.set_temporary("experimental.check_race_conditions", value=True), pytest.warns(match="overlap"):
        sdfg.validate()
