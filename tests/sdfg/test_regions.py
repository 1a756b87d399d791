"""Loop regions, conditional blocks and jumps: what they run, what they count, and what is refused."""

import copy

import numpy as np
import pytest
from building import single
from dataflow.sdfg.analysis.cfg import back_edges, blockorder_topological_sort
from fuzz.graph_regions import RegionsCase
from support import graph, interpreted, mapped, run_both

import dataflow as df
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import walk
from dataflow.sdfg import utils
from dataflow.sdfg.state import BreakBlock, ConditionalBlock, ContinueBlock, ControlFlowRegion, LoopRegion, ReturnBlock
from dataflow.sdfg.to_ir.graph import to_ir

N = df.symbol("N")


def looping(condition="i < N", jump=None, **options):
    """`for i: (if i == 2: jump); A[i] += 1`, then `A[7] = i`."""
    sdfg = graph(symbols=["N"], A=([8], df.int64))
    sdfg.add_node(loop := LoopRegion("loop", condition, "i", "i = 0", "i += 1", **options))
    single(body := loop.add_state("body"), {"a": "A[i]"}, "b = a + 1", {"b": "A[i]"})
    if jump is not None:
        loop.add_edge(choice := ConditionalBlock("choice"), body, df.InterstateEdge())
        choice.add_branch(df.properties.CodeBlock("i == 2"), branch := ControlFlowRegion("branch"))
        branch.add_node(jump("jump"))
    single(sdfg.add_state_after(loop, "after"), {}, "b = i", {"b": "A[7]"})
    return sdfg, loop, body


def result(sdfg, n=4):
    interpreted(sdfg, A=(found := np.zeros(8, np.int64)), N=n)
    return "".join(map(str, found))


@pytest.mark.parametrize(
    ("options", "n", "expected"),
    [
        ({}, 4, "11110004"),
        ({}, 0, "00000000"),
        ({"inverted": True}, 0, "10000001"),
        ({"inverted": True}, 4, "11110004"),
        ({"inverted": True, "update_before_condition": False}, 4, "11111004"),
        ({"jump": BreakBlock}, 4, "11000002"),
        ({"jump": ContinueBlock}, 4, "11010004"),
        ({"jump": ReturnBlock}, 4, "11000000"),
        ({"jump": BreakBlock, "condition": None}, 0, "11000002"),
    ],
)
def test_a_loop_runs_alike_as_a_region_and_inlined(options, n, expected):
    sdfg, _, _ = looping(**options)
    assert result(copy.deepcopy(sdfg), n) == expected
    assert sdfg.using_explicit_control_flow and utils.inline_control_flow_regions(sdfg)
    sdfg.validate()
    assert sdfg.nodes() == sdfg.states() and result(sdfg, n) == expected


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_python(seed):
    RegionsCase(seed, tries=0).check(compiles=False)


@pytest.mark.parametrize("jump", [None, BreakBlock, ContinueBlock, ReturnBlock])
def test_a_counted_region_is_a_counted_loop(jump):
    loops = [type(s) for s in walk(to_ir(looping(jump=jump)[0]).body) if isinstance(s, ir.Loop | ir.Repeat)]
    assert loops == [ir.Loop]


def test_blocks_are_counted_and_memlets_pass_out_of_loops():
    inner, loop, body = looping()
    sdfg = graph(symbols=["N"], A=([8], df.int64))
    state = sdfg.add_state()
    node = state.add_nested_sdfg(inner, None, {"A"}, {"A"})
    reading = state.add_edge(state.add_read("A"), None, node, "A", df.Memlet("A"))
    state.add_edge(node, "A", state.add_write("A"), None, df.Memlet("A"))
    df.propagate_memlets_sdfg(sdfg)
    assert (loop.executions, body.executions, body.dynamic_executions) == (1, N, False)
    assert reading.data.volume == N and reading.data.volume_at(N=3) == 3


def test_walking_the_blocks():
    sdfg, loop, body = looping(jump=BreakBlock)
    labels = lambda blocks: " ".join(block.label for block in blocks)  # noqa: E731
    assert labels(sdfg.nodes()) == "loop after" and labels(sdfg.states()) == "body after"
    assert labels(sdfg.all_control_flow_regions()) == "test loop branch"
    assert labels(blockorder_topological_sort(sdfg)) == "loop choice jump body after"
    assert len(list(sdfg.all_interstate_edges())) == 2 and (body.parent_graph, body.sdfg) == (loop, sdfg)
    assert loop.free_symbols == {"N"} and loop.has_break and not loop.has_continue
    twin = copy.deepcopy(loop)
    assert twin.parent_graph is None and all(block.parent_graph is twin for block in twin.nodes())
    utils.inline_control_flow_regions(sdfg := looping()[0])
    assert labels(blockorder_topological_sort(sdfg)) == "loop_init loop_guard loop_body loop_latch loop_end after"
    assert [edge.src.label for edge in back_edges(sdfg)] == ["loop_latch"]


def test_a_region_may_be_filled_before_it_is_added():
    loop = LoopRegion("loop", "i < N", "i", "i = 0", "i = i + 2")
    single(loop.add_state(), {}, "b = 1", {"b": "A[i]"})
    (sdfg := graph(symbols=["N"], A=([8], df.int64))).add_node(loop)
    assert result(sdfg) == "10100000"


def test_a_changed_region_is_checked_again():
    sdfg, loop, _ = looping()
    for attribute, value in (("inverted", True), ("loop_condition", "i < 3"), ("update_statement", "i = i + 2")):
        before = sdfg._checked_program()
        setattr(loop, attribute, value)
        assert sdfg._checked_program() != before


def test_a_picture_shows_the_statements_and_the_conditions():
    dot = looping(jump=BreakBlock)[0].to_dot()
    assert all(text in dot for text in ("i = 0; while i < N; i += 1", "if i == 2", "break", "runs at most N times"))


def else_first(sdfg, loop, body):
    loop.add_edge(body, choice := ConditionalBlock("choice"), df.InterstateEdge())
    for condition in (None, "i > 0"):
        choice.add_branch(condition, ControlFlowRegion("branch"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sdfg, loop, _: sdfg.add_edge(loop, BreakBlock("out"), df.InterstateEdge("N > 0")), "is in no loop"),
        (lambda sdfg, loop, body: sdfg.add_edge(loop, body, df.InterstateEdge()), "'body' is in two regions"),
        (lambda _, loop, __: setattr(loop, "update_statement", "i + 1"), "update of loop 'loop'.*assigns no symbol"),
        (lambda _, loop, __: setattr(loop, "init_statement", "A = 0"), "assigns the container 'A'"),
        (lambda _, loop, __: setattr(loop, "loop_condition", "i < M"), "condition of loop 'loop' uses the symbol 'M'"),
        (lambda _, loop, __: loop.add_state("other"), "loop 'loop' has no clear start"),
        (else_first, "after the one without a condition"),
    ],
)
def test_what_is_refused(spoil, message):
    spoil(*(parts := looping()))
    with pytest.raises(df.InvalidSDFGError, match=message):
        parts[0].validate()


def test_a_range_indexes_a_connector_that_brings_several_elements():
    state = (sdfg := graph(A=([8], df.int64), rows=([4], df.int32), symbols=["N"])).add_state()
    _, entry, _ = mapped(state, {"i": "ends[0]:ends[1]"}, {}, "b = i", {"b": "A[i]"})
    entry.add_in_connector("ends")
    state.add_edge(state.add_read("rows"), None, entry, "ends", df.Memlet("rows[N:N + 2]"))
    for _ in range(2):
        run_both(sdfg, A=(found := np.zeros(8, np.int64)), rows=np.array([0, 2, 5, 8], np.int32), N=1)
        assert found.tolist() == [0, 0, 2, 3, 4, 0, 0, 0]
        sdfg.apply_transformations(df.transformation.dataflow.MapTiling, {"tile_sizes": (2,)})
