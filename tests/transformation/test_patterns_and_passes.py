"""Transformations and passes that users write, in DaCe's way, and what becomes of a graph when one fails."""

import importlib

import numpy as np
import pytest
from support import graph, interpreted, mapped

import dataflow as df
from dataflow import nodes, properties
from dataflow.sdfg.fingerprint import fingerprint
from dataflow.sdfg.graph import SubgraphView
from dataflow.sdfg.state import ConditionalBlock, ControlFlowRegion, LoopRegion
from dataflow.sdfg.utils import node_path_graph
from dataflow.transformation import Refusal, Transformation, passes
from dataflow.transformation import pass_pipeline as ppl
from dataflow.transformation import transformation as xf
from dataflow.transformation.auto.auto_optimize import auto_optimize, greedy_fuse
from dataflow.transformation.dataflow import GPUTransformMap, MapFusion, MapTiling
from dataflow.transformation.optimizer import Optimizer
from dataflow.transformation.passes import analysis
from dataflow.transformation.passes.pattern_matching import enumerate_matches, match_patterns

VECTOR = (["N"], df.float64)


def chain(in_loop=False):
    sdfg = region = graph(A=VECTOR, B=VECTOR, T=(*VECTOR, {"transient": True}))
    if in_loop:
        sdfg.add_node(region := LoopRegion("once", "t < 1", "t", "t = 0", "t = t + 1"))
    between = {"T": (state := region.add_state()).add_access("T")}
    mapped(state, {"i": "0:N"}, {"a": "A[i]"}, "b = a + 1", {"b": "T[i]"}, "first", output_nodes=between)
    mapped(state, {"i": "0:N"}, {"a": "T[i]"}, "b = a + 2", {"b": "B[i]"}, "second", input_nodes=between)
    return sdfg


def result(sdfg, **symbols):
    interpreted(sdfg, A=np.zeros(8), B=(out := np.zeros(8)), N=8, **symbols)
    return out.tolist()


@properties.make_properties
class Scale(xf.SingleStateTransformation):
    entry = xf.PatternNode(nodes.MapEntry)
    tasklet = xf.PatternNode(nodes.Tasklet)
    factor = properties.Property(dtype=int, default=2)

    @classmethod
    def expressions(cls):
        return [node_path_graph(cls.entry, cls.tasklet)]

    def can_be_applied(self, graph, expr_index, sdfg, permissive=False):
        return self.tasklet.code.as_string.count("*") < 3

    def apply(self, graph, sdfg):
        self.tasklet.code = f"{self.tasklet.code}\nb = b * {self.factor}"
        return self.tasklet


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_pattern_applies_once_everywhere_or_until_it_says_no(in_loop):
    once, everywhere, repeated = (chain(in_loop) for _ in range(3))
    assert once.apply_transformations(Scale, {"factor": 3}) == 1 and result(once)[0] == 5
    assert everywhere.apply_transformations_once_everywhere(Scale) == 2 and result(everywhere)[0] == 8
    assert repeated.apply_transformations_repeated(Scale) == 6 and result(repeated)[0] == 80


def test_aiming_a_pattern():
    state = (sdfg := chain()).start_state
    first, second = Optimizer(sdfg).get_pattern_matches(patterns=[Scale])
    assert sdfg.cfg_list[first.cfg_id].node(first.state_id).node(first.subgraph[Scale.tasklet]).label == "first"
    assert Scale.apply_to(sdfg, entry=second.entry, tasklet=second.tasklet) is second.tasklet
    (by_numbers := Scale()).setup_match(sdfg, 0, 0, first.subgraph, 0, options={"factor": 5})
    assert by_numbers.can_be_applied(state, 0, sdfg)
    by_numbers.apply(state, sdfg)
    assert result(sdfg)[0] == 14
    with pytest.raises(TypeError, match="aimed with entry, tasklet"):
        Scale.apply_to(sdfg, map_entry=first.entry)


def test_listing_matches_changes_nothing():
    sdfg = chain()
    sdfg.validate()
    before = fingerprint(sdfg)
    assert {MapFusion, MapTiling, Scale} <= set(map(type, Optimizer(sdfg).get_pattern_matches()))
    (found,) = enumerate_matches(sdfg, node_path_graph(nodes.MapExit, nodes.AccessNode, nodes.MapEntry))
    (fusion,) = match_patterns(sdfg, MapFusion)
    assert fusion.array in found.nodes() and fingerprint(sdfg) == before
    fusion.apply(sdfg.start_state, sdfg)
    assert sdfg.arrays["T"].shape == (1,) and result(sdfg)[0] == 3


def test_patterns_of_states_and_subgraphs():
    class DropEmpty(xf.MultiStateTransformation):
        before, last = xf.PatternNode(df.SDFGState), xf.PatternNode(df.SDFGState)

        def can_be_applied(self, graph, expr_index, sdfg, permissive=False):
            return self.last.is_empty() and not graph.out_degree(self.last)

        def apply(self, graph, sdfg):
            graph.remove_node(self.last)

    class Count(xf.SubgraphTransformation):
        def apply(self, sdfg):
            return len(self.subgraph_view(sdfg).nodes())

    (state,) = (sdfg := chain(in_loop=True)).states()
    state.parent_graph.add_state_after(state.parent_graph.add_state_after(state))
    assert sdfg.apply_transformations_repeated(DropEmpty) == 2 and sdfg.states() == [state]
    assert (
        Count.apply_to(sdfg, *state.data_nodes()) == Count.apply_to(sdfg, SubgraphView(state, state.data_nodes())) == 3
    )


def wreck(sdfg, ending):
    state = sdfg.states()[0]
    entry = next(node for node in state.nodes() if isinstance(node, nodes.MapEntry))
    entry.map.range[0], entry.map.params[0], sdfg.arrays["T"].shape = (0, 3, 1), "k", (4,)
    state.out_edges(entry)[0].data.subset.offset([1], False)
    state.remove_node(state.data_nodes()[0])
    sdfg.add_array("new", [1], df.int32)
    sdfg.add_state()
    if ending:
        raise ending("halfway")


@pytest.mark.parametrize("ending", [Refusal, KeyboardInterrupt, None])
def test_a_failure_leaves_the_graph_as_it_was(ending):
    class Pattern(Scale):
        def apply(self, graph, sdfg):
            wreck(sdfg, ending)

    class Plain(Transformation):
        def matches(self, sdfg):
            yield {"state": sdfg.states()[0]}

        def apply(self, sdfg, state):
            wreck(sdfg, ending)

    sdfg = chain(in_loop=True)
    sdfg.validate()
    before = fingerprint(sdfg)
    for kind in (Pattern, Plain):
        with pytest.raises(ending or df.InvalidSDFGError):
            kind.apply_to(sdfg)
        if ending is Refusal:
            assert sdfg.apply_transformations(kind) == 0
        else:
            with pytest.raises(ending or df.InvalidSDFGError):
                sdfg.apply_transformations([MapFusion, kind])
        assert fingerprint(sdfg) == before


def test_a_pipeline_runs_an_analysis_again_only_when_it_is_out_of_date():
    class Look(ppl.Pass):
        runs = 0

        def modifies(self):
            return ppl.Modifies.Nothing

        def should_reapply(self, modified):
            return modified & ppl.Modifies.Symbols

        def apply_pass(self, sdfg, results):
            self.runs += 1
            return self.runs

    def changing(name, what):
        members = {"modifies": lambda _: what, "depends_on": lambda _: {Look}, "apply_pass": lambda _, g, r: r["Look"]}
        return type(name, (ppl.Pass,), members)()

    steps = [
        changing(*one) for one in zip("ABC", [ppl.Modifies.Nodes, ppl.Modifies.Symbols, ppl.Modifies.CFG], strict=True)
    ]
    assert ppl.Pipeline(steps).apply_pass(chain(), {}) == {"Look": 2, "A": 1, "B": 1, "C": 2}


def test_passes_over_states_scopes_and_parts():
    class Labels(ppl.ScopePass):
        def apply(self, scope, state, results):
            return scope.label

    class Names(ppl.VisitorPass):
        def visit_Memlet(self, memlet, parent, results):
            return memlet.data

    (state,) = (sdfg := chain(in_loop=True)).states()
    steps = [Labels(), Names(), analysis.AccessSets(), analysis.StateReachability(), MapFusion()]
    found = ppl.Pipeline(steps).apply_pass(sdfg, {})
    assert list(found["Labels"].values()) == ["first_map", "second_map"] and set(found["Names"].values()) == set("ABT")
    assert found["AccessSets"][0][state] == (set("AT"), set("TB")) and found["StateReachability"][0][state] == {state}
    assert found["MapFusion"] == 1


@pytest.mark.parametrize("flag", [0, 1])
def test_constants_are_propagated_only_where_all_paths_agree(flag):
    sdfg = graph(symbols=["flag"], A=VECTOR, B=VECTOR)
    start, choice, loop = (
        sdfg.add_state(),
        ConditionalBlock("choice"),
        LoopRegion("loop", "t < c", "t", "t = 0", "t += 1"),
    )
    sdfg.add_edge(start, choice, df.InterstateEdge(assignments={"c": "2", "d": "1", "u": "N - 5"}))
    choice.add_branch("flag == 1", branch := ControlFlowRegion("then"))
    branch.add_state_after(branch.add_state(), assignments={"d": "c + 1"})
    sdfg.add_edge(choice, loop, df.InterstateEdge())
    mapped(loop.add_state(), {"i": "0:u"}, {}, "b = c + 10*d + 100*t", {"b": "B[i + c + t]"})
    before = result(sdfg, flag=flag)
    assert passes.ConstantPropagation().apply_pass(sdfg, {}) == {(0, "c"), (0, "u")}
    assert result(sdfg, flag=flag) == before and loop.loop_condition == "t < 2"


def test_the_simplifications_by_name():
    sdfg = chain()
    sdfg.add_symbol("unused")
    dead = [sdfg.add_transient(name, *VECTOR)[0] for name in ("never", "unread")][1]
    for state in (sdfg.add_state_after(sdfg.start_state), sdfg.add_state_before(sdfg.start_state)):
        mapped(state, {"i": "0:N"}, {}, "b = i", {"b": f"{dead}[i]"})
    found = passes.SimplifyPass(skip={"FuseStates"}).apply_pass(sdfg, {})
    assert len(found["DeadDataflowElimination"]) == 2 and found["RemoveUnusedSymbols"] == {(0, "unused")}
    assert set(sdfg.arrays) == set("ABT") and passes.FuseStates().apply_pass(sdfg, {}) == 2
    assert passes.SimplifyPass().apply_pass(sdfg, {}) is None and result(sdfg)[0] == 3


def test_auto_optimize():
    sdfg = chain()
    sdfg.add_state_after(sdfg.start_state)
    assert auto_optimize(sdfg, df.DeviceType.CPU, symbols={"N": 8}) is sdfg and not sdfg.free_symbols
    greedy_fuse(sdfg, False)
    assert len(sdfg.states()) == 1 and sdfg.arrays["T"].shape == (1,) and result(sdfg)[0] == 3
    for ask in (lambda: auto_optimize(sdfg, df.DeviceType.GPU), lambda: sdfg.apply_transformations(GPUTransformMap)):
        with pytest.raises(NotImplementedError, match="target='cuda'"):
            ask()


@pytest.mark.parametrize(
    "path",
    [
        "dataflow.map_fusion.MapFusion", "dataflow.tiling.MapTiling", "dataflow.local_storage.InLocalStorage",
        "subgraph.composite.CompositeFusion", "passes.constant_propagation.ConstantPropagation",
    ],
)  # fmt: skip
def test_dace_s_module_paths(path):
    module, _, name = path.rpartition(".")
    assert getattr(importlib.import_module(f"dataflow.transformation.{module}"), name).__name__ == name


def test_a_scalar_becomes_a_symbol_that_starts_as_zero():
    sdfg = graph(A=VECTOR, B=VECTOR)
    sdfg.add_scalar("s", df.int64, transient=True)
    latest = (state := sdfg.add_state()).add_read("s")
    for at in range(2):
        step = state.add_tasklet("step", {"old"}, {"new"}, "new = 2 * old + 3")
        state.add_edge(latest, None, step, "old", df.Memlet("s"))
        state.add_edge(step, "new", latest := state.add_access("s"), None, df.Memlet("s"))
        mapped(state, {"i": f"{at}:N:2"}, {"a": "s"}, "b = a", {"b": "B[i]"}, input_nodes=[latest])
    assert result(sdfg) == [3, 9] * 4
    assert passes.ScalarToSymbolPromotion().apply_pass(sdfg, {}) == {"s"} and result(sdfg) == [3, 9] * 4
    assert passes.ConstantPropagation().apply_pass(sdfg, {}) == {(0, "s")} and result(sdfg) == [3, 9] * 4
