"""What simplifying and its kin remove and keep, and what they leave alone."""

import numpy as np
import pytest
from building import nested, single
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.nodes import MapEntry
from dataflow.transformation import Refusal, excerpt, interstate, passes
from dataflow.transformation import dataflow as xf
from dataflow.transformation.auto.auto_optimize import make_transients_persistent

ARRAY = ([6], df.int64)
SPARE = (*ARRAY, {"transient": True})


def result(sdfg, **symbols):
    arrays = {name: np.arange(1, 7).reshape(one.shape) for name, one in sdfg.arrays.items() if one.is_argument}
    interpreted(sdfg, **arrays, **symbols)
    return {name: array.tolist() for name, array in arrays.items()}


def kept(sdfg, kind, times):
    before = result(sdfg)
    assert sdfg.apply_transformations_repeated(kind) == times and result(sdfg) == before
    return sdfg


def maps_of(sdfg):
    return [node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, MapEntry)]


def step(state, source, target, **nodes):
    return mapped(state, {"i": "0:6"}, {"a": f"{source}[i]"}, "b = 2*a + i", {"b": f"{target}[i]"}, **nodes)


def assigned_in_dead_code():
    sdfg = graph("dead", ["N"], A=ARRAY)
    start, middle = sdfg.add_state(), sdfg.add_state()
    sdfg.add_edge(start, middle, df.InterstateEdge("N < N", {"k": 7}))
    sdfg.add_edge(start, middle, df.InterstateEdge())
    single(sdfg.add_state_after(middle, condition="N > 0"), {}, "b = k", {"b": "A[0]"})
    return sdfg


def in_a_graph_with_that_symbol():
    nested((sdfg := graph(symbols=["N", "k"], A=ARRAY)).add_state(), assigned_in_dead_code(), {}, {"A": "A"})
    single(sdfg.add_state_after(sdfg.start_block), {}, "b = k", {"b": "A[1]"})
    return sdfg


@pytest.mark.parametrize("build", [assigned_in_dead_code, in_a_graph_with_that_symbol])
@pytest.mark.parametrize(
    "change",
    [
        df.SDFG.simplify,
        lambda sdfg: passes.SimplifyPass().apply_pass(sdfg, {}),
        interstate.FalseConditionElimination.apply_to,
    ],
)
def test_a_symbol_that_only_dead_code_assigned_stays_unassigned(build, change):
    sdfg = build()
    assert change(sdfg)
    assert result(sdfg, N=0, k=3) == result(build(), N=0, k=3)
    with pytest.raises(UnboundLocalError):
        result(sdfg, N=1, k=3)


def test_only_a_condition_that_always_holds_is_dropped():
    sdfg = graph(symbols=["N"], A=ARRAY)
    sdfg.add_state_after(sdfg.add_state_after(sdfg.add_state(), condition="N + 1 > N"), condition="N > 0")
    assert not sdfg.apply_transformations(interstate.FalseConditionElimination)
    assert sdfg.apply_transformations_repeated(interstate.TrueConditionElimination) == 1
    assert [edge.data.is_unconditional() for edge in sdfg.edges()] == [True, False]


def test_fusing_reads_each_state_only_a_few_times(monkeypatch):
    names = ["A", *(f"T{at}" for at in range(23)), "A"]
    state = (sdfg := graph(A=ARRAY, **dict.fromkeys(names[1:-1], SPARE))).add_state()
    for at in range(24):
        single(
            state := sdfg.add_state_after(state), {"a": f"{names[at]}[0]"}, "b = a + 1", {"b": f"{names[at + 1]}[0]"}
        )
    reads, names_in = [], excerpt.names_in
    monkeypatch.setattr(excerpt, "names_in", lambda *args: reads.append(args) or names_in(*args))
    sdfg.simplify()
    assert len(sdfg.states()) == 1 and result(sdfg)["A"][0] == 25 and len(reads) < 6 * 24


@pytest.mark.parametrize(
    ("code", "outputs", "count"),
    [
        ("t = a * 2\nx = t + 1\ny = t - b", "AC", 2),
        ("x = b\ny = a", "AB", 1),
        ("x = a / 4\ny = x * 4", "AC", 1),
    ],
)
def test_fission_parts_the_outputs_of_a_tasklet(code, outputs, count):
    state = (sdfg := graph(A=ARRAY, B=ARRAY, C=ARRAY)).add_state()
    mapped(state, {"i": "0:6"}, {"a": "A[i]", "b": "B[i]"}, code, {"x": f"{outputs[0]}[i]", "y": f"{outputs[1]}[i]"})
    assert len(maps_of(kept(sdfg, xf.MapFission, count - 1))) == count


def test_fission_parts_the_statements_of_a_program():
    @df.program
    def three(A: df.int64[6], B: df.int64[6], C: df.int64[6]):
        for i in df.map[0:6]:
            B[i] = A[i] * 2
            C[i] = B[i] + 1
            A[i] = C[i] - i

    assert len(maps_of(kept(three.to_sdfg(), xf.MapFission, 1))) == 3


def test_a_reshaped_view_only_holds_up_the_nodes_that_use_it():
    sdfg = graph(A=([2, 3], df.int64), B=ARRAY, T=SPARE, U=SPARE, W=SPARE)
    sdfg.add_view("flat", *ARRAY)
    first = sdfg.add_state()
    first.add_edge(first.add_read("A"), None, flat := first.add_access("flat"), "views", df.Memlet("A"))
    whole = {"a": "flat[0:6]"}
    _, viewing, _ = mapped(first, {"i": "0:6"}, whole, "b = a[5 - i]", {"b": "T[i]"}, input_nodes={"flat": flat})
    step(second := sdfg.add_state_after(first), "T", "U")
    step(third := sdfg.add_state_after(second), "U", "W")
    last = sdfg.add_state_after(third)
    last.add_nedge(last.add_read("W"), flat := last.add_access("flat"), df.Memlet("W"))
    last.add_edge(flat, "views", last.add_write("A"), None, df.Memlet("A"))
    assert len(maps_of(kept(kept(sdfg, interstate.StateFusion, 3), xf.MapFusion, 1))) == 2
    with pytest.raises(Refusal, match="reshaped"):
        xf.MapTiling.apply_to(sdfg, {"tile_sizes": (2,)}, map_entry=viewing)
    kept(sdfg, xf.RemoveSliceView, 0)


def test_the_access_nodes_at_a_map_are_merged():
    state = (sdfg := graph(A=ARRAY, B=ARRAY)).add_state()
    entry, exit = state.add_map("m", {"i": "0:3"})
    for at in ("i", "i + 3"):
        tasklet = state.add_tasklet("t", {"a"}, {"b"}, "b = 2*a")
        state.add_memlet_path(state.add_read("A"), entry, tasklet, dst_conn="a", memlet=df.Memlet(f"A[{at}]"))
        state.add_memlet_path(tasklet, exit, state.add_write("B"), src_conn="b", memlet=df.Memlet(f"B[{at}]"))
    one, other = state.source_nodes()
    assert xf.InMergeArrays.can_be_applied_to(sdfg, array1=one, array2=other, map_entry=entry)
    kept(sdfg, xf.OutMergeArrays, 1)
    assert sorted(node.data for node in state.data_nodes()) == ["A", "B"]


def test_a_transient_only_turns_persistent_if_its_zeros_are_not_read():
    sdfg = graph(A=ARRAY, B=ARRAY, T=SPARE, U=SPARE)
    state = sdfg.add_state()
    for source, target in ("AT", "TA", "UB", "AU"):
        step(state := sdfg.add_state_after(state), source, target)
    assert make_transients_persistent(sdfg, df.DeviceType.CPU) == {sdfg.cfg_id: {"T"}}
    assert sdfg.arrays["T"].lifetime is df.AllocationLifetime.Persistent and not sdfg.arrays["U"].outlives_graph
