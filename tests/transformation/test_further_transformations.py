"""Stencils, reductions, tasklets, subgraphs and nesting: what each transformation leaves, with the same results."""

from itertools import pairwise

import numpy as np
import pytest
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.nodes import MapEntry, NestedSDFG, Tasklet
from dataflow.sdfg.graph import SubgraphView
from dataflow.subsets import Range
from dataflow.transformation import Refusal, helpers, passes
from dataflow.transformation import dataflow as xf
from dataflow.transformation.interstate import InlineSDFG
from dataflow.transformation.nesting import NestSDFG
from dataflow.transformation.subgraph import MultiExpansion, StencilTiling, SubgraphFusion

VECTOR, MATRIX = (["N"], df.float64), (["N", "N"], df.float64)
SQUARE, INSIDE = {"i": "0:N", "j": "0:N"}, {"i": "1:N - 1", "j": "1:N - 1"}
ADD = "lambda a, b: a + b"


def found(sdfg, kind):
    return [node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, kind)]


def run(sdfg, n=6):
    rng, given = np.random.default_rng(0), sorted(item for item in sdfg.arrays.items() if item[1].is_argument)
    arrays = {k: (rng.random(df.symbolic.evaluate(d.shape, {"N": n})) * n).astype(d.dtype.type) for k, d in given}
    interpreted(sdfg, **arrays, N=n)
    return arrays


def kept(sdfg, change, **options):
    """Make a change, which must keep the results. Returns what it returned."""
    before = run(sdfg)
    outcome = change.apply_to(sdfg, options) if isinstance(change, type) else change()
    sdfg.validate()
    for name, after in run(sdfg).items():
        np.testing.assert_allclose(after, before[name], err_msg=name)
    return outcome


def pipeline(*stages, **arrays):
    """Each stage is `(ranges, inputs, code, output)`. `T`, `U` and `V` are transient matrices."""
    sdfg = graph(**{"A": MATRIX, "B": MATRIX} | dict.fromkeys("TUV", (*MATRIX, {"transient": True})) | arrays)
    state, latest = sdfg.add_state(), {}
    for ranges, inputs, code, output in stages:
        name = output.partition("[")[0] if isinstance(output, str) else output.data
        written = {name: state.add_access(name)}
        mapped(state, ranges, inputs, code, {"out": output}, input_nodes=latest, output_nodes=written)
        latest = latest | written
    return sdfg


def everything(sdfg):
    return SubgraphView(sdfg.start_state, sdfg.start_state.nodes())


DOUBLE = (SQUARE, {"a": "A[i, j]"}, "out = 2*a + i", "T[i, j]")


def stencil(target="B"):
    inputs = {"a": "T[i - 1, j]", "b": "T[i + 1, j]", "c": "T[i, j - 1]"}
    return pipeline(DOUBLE, (INSIDE, inputs, "out = a + b*c", f"{target}[i, j]"))


def test_fusing_a_stencil_recomputes_each_element_that_it_reads():
    kept(sdfg := stencil(), xf.MapFusion)
    assert len(found(sdfg, MapEntry)) == 1 and len(found(sdfg, Tasklet)) == 4 and sdfg.arrays["T"].total_size == 1
    assert not xf.MapFusion.can_be_applied_to(stencil("A")) and not xf.OTFMapFusion.can_be_applied_to(stencil("A"))


def test_what_a_producer_leaves_out_is_still_zero_when_recomputed():
    producer = ({"i": "2:N", "j": "0:N:2"}, *DOUBLE[1:])
    sdfg = pipeline(producer, (INSIDE, {"a": "T[i - 1, j + 1]"}, "out = a + 1", "B[i, j]"))
    assert not xf.MapFusion.can_be_applied_to(sdfg)
    kept(sdfg, xf.OTFMapFusion)


def test_a_buffer_for_each_tile_of_a_stencil():
    kept(sdfg := stencil(), xf.BufferTiling, tile_sizes=(3, 2))
    assert sdfg.arrays["T"].shape == (5, 3)
    sdfg = stencil()
    kept(
        sdfg,
        lambda: [
            StencilTiling.apply_to(sdfg, everything(sdfg), strides=(2,)),
            SubgraphFusion.apply_to(sdfg, everything(sdfg)),
        ],
    )
    assert sdfg.arrays["T"].shape == (4, 3)


@pytest.mark.parametrize(
    ("kind", "options", "ranges"),
    [
        (xf.MapTiling, {"tile_sizes": (4, 1), "prefix": "p"}, ["p_i=0:N:4, j=0:N", "i=p_i:Min(N, p_i + 4)"]),
        (xf.MapTilingWithOverlap, {"tile_sizes": (2, 9), "lower_overlap": (1,), "upper_overlap": (0, 7)}, None),
        (xf.StripMining, {"tile_size": 4, "skew": True}, ["tile_j=0:N:4", "i=0:N, j=0:Min(4, N - tile_j)"]),
        (xf.StripMining, {"tile_size": 4, "tiling_type": df.dtypes.TilingType.NumberOfTiles}, None),
        (xf.StripMining, {"tile_size": 4, "tiling_type": df.dtypes.TilingType.CeilRange}, None),
    ],
)
def test_ways_to_tile(kind, options, ranges):
    kept(sdfg := pipeline((*DOUBLE[:3], "B[i, j]")), kind, **options)
    assert len({entry.label for entry in found(sdfg, MapEntry)}) == 2
    assert ranges is None or [str(entry).partition("[")[2][:-1] for entry in found(sdfg, MapEntry)] == ranges


def test_the_helpers_for_maps():
    (entry,) = found(sdfg := pipeline((*DOUBLE[:3], "B[i, j]")), MapEntry)
    state, shared = sdfg.start_state, entry.map
    kept(sdfg, lambda: [helpers.tile(sdfg, entry, False, False, j=size) for size in (4, 2)])
    kept(sdfg, lambda: helpers.offset_map(state, entry, 0, 2, negative=False))
    outer, inner = kept(sdfg, lambda: helpers.extract_map_dims(sdfg, entry, [1]))
    assert [one.params for one in found(sdfg, MapEntry)] == [["tile_j"], ["tile1_j"], ["j"], ["i"]]
    assert (
        outer.map is shared and helpers.get_parent_map(state, inner) == (outer, state) and str(inner.range) == "2:N + 2"
    )
    assert helpers.get_internal_scopes(state, outer) == [(state, inner)] and helpers.contained_in(state, inner, outer)


def reduced(wcr=ADD, identity=0, rows="0:N"):
    state = (sdfg := pipeline(({"i": rows, "j": "0:N"}, *DOUBLE[1:]), R=VECTOR)).start_state
    state.add_nedge(state.sink_nodes()[0], node := state.add_reduce(wcr, [0], identity), df.Memlet("T"))
    state.add_nedge(node, state.add_write("R"), df.Memlet("R"))
    return sdfg


@pytest.mark.parametrize(("wcr", "identity"), [(ADD, None), ("lambda a, b: min(a, b)", np.inf)])
def test_a_map_reduces_its_own_values_tile_by_tile(wcr, identity):
    kept(sdfg := reduced(wcr, identity), xf.MapReduceFusion)
    assert "T" not in sdfg.arrays and len(found(sdfg, MapEntry)) == 1 + (identity is not None)
    kept(sdfg, lambda: xf.MapTiling.apply_to(sdfg, {"tile_sizes": (4,)}, map_entry=found(sdfg, MapEntry)[-1]))
    kept(sdfg, xf.AccumulateTransient, array="R")
    assert sdfg.arrays["trans_R"].shape == (4,)


def test_a_reduction_stays_if_order_matters_or_it_reads_more_than_the_map_writes():
    assert not any(map(xf.MapReduceFusion.can_be_applied_to, [reduced("lambda a, b: 2*a + b"), reduced(rows="1:N")]))


def test_an_expanded_reduction_fuses():
    sdfg = reduced()
    kept(sdfg, lambda: [sdfg.expand_library_nodes(), sdfg.simplify(), xf.MapWCRFusion.apply_to(sdfg)])
    assert "T" not in sdfg.arrays
    kept(sdfg := reduced(), xf.ReduceExpansion)
    kept(sdfg, lambda: [kind.apply_to(sdfg, everything(sdfg)) for kind in (MultiExpansion, SubgraphFusion)])
    assert sum(isinstance(node, MapEntry) for node in sdfg.start_state.scope_children()[None]) == 1


def test_updates_become_reductions_unless_that_would_round_the_term():
    def update(dtype):
        return pipeline((SQUARE, {"a": "A[i, j]", "r": "R[i]"}, "out = r - a", "R[i]"), R=(["N"], dtype))

    kept(sdfg := update(df.float64), xf.AugAssignToWCR)
    assert list(found(sdfg, Tasklet)[0].in_connectors) == ["a"]
    kept(sdfg, xf.WCRToAugAssign)
    assert len(found(sdfg, Tasklet)[0].in_connectors) == 2 and not xf.AugAssignToWCR.can_be_applied_to(update(df.int64))


def test_fused_tasklets_keep_the_type_of_what_passed_between_them():
    second = (SQUARE, {"a": "T[i, j]"}, "x = a\nout = x / 3", "B[i, j]")
    sdfg = pipeline(
        (*DOUBLE[:2], "x = a\nout = x * 1.5", DOUBLE[3]), second, T=(["N", "N"], df.int32, {"transient": True})
    )
    assert kept(sdfg, lambda: sdfg.apply_transformations_repeated([xf.MapFusion, xf.TaskletFusion])) == 2
    assert len(found(sdfg, Tasklet)) == 1 and "T" not in sdfg.arrays


def test_tasklets_in_c_follow_their_symbols():
    sdfg = graph(A=VECTOR, B=VECTOR, T=(*VECTOR, {"transient": True}))
    between, in_c = {"T": (state := sdfg.add_state()).add_access("T")}, {"language": df.Language.CPP}
    mapped(state, {"i": "0:N - 1"}, {"a": "A[i]"}, "b = a + i;", {"b": "T[i]"}, output_nodes=between, **in_c)
    mapped(state, {"k": "1:N"}, {"a": "T[k - 1]"}, "b = a * k;", {"b": "B[k]"}, input_nodes=between, **in_c)
    assert sdfg.apply_transformations_repeated([xf.MapFusion, xf.TaskletFusion]) == 2
    sdfg(A=np.ones(4), B=(out := np.zeros(4)))
    assert out.tolist() == [0, 1, 4, 9]


def test_copies_and_trivial_maps():
    sdfg = pipeline(
        ({"z": "3:4", **SQUARE}, {"a": "A[i, j]"}, "out = a", "T[i, j]"),
        (SQUARE, {"a": "T[i, j]"}, "out = -a", "B[i, j]"),
    )
    kinds = [xf.TrivialMapElimination, xf.MapFusion, xf.TrivialTaskletElimination]
    assert kept(sdfg, lambda: sdfg.apply_transformations(kinds)) == 3 and len(found(sdfg, Tasklet)) == 1
    state = (sdfg := pipeline()).start_state
    state.add_nedge(state.add_read("A"), state.add_write("B"), df.Memlet("A[1, 1:N] -> [0:N - 1, 2]", wcr=ADD))
    kept(sdfg, xf.CopyToMap)
    assert len(found(sdfg, MapEntry)) == 1


def test_views_and_memlets_that_read_data_are_transformed_too():
    state = (sdfg := pipeline(at=(["N"], df.int32))).start_state
    sdfg.add_view("row", ["N"], df.float64)
    state.add_edge(
        source := state.add_read("A"), None, view := state.add_access("row"), "views", df.Memlet("A[2, 0:N]")
    )
    mapped(state, {"i": "0:3"}, {"a": "row[i]", "b": "A[at[i], 0]"}, "c = a + b", {"c": "B[i, 1]"}, input_nodes=[view])
    kept(sdfg, xf.MapUnroll)
    assert "row" not in sdfg.arrays and source in state and "A[at[2], 0]" in {str(edge.data) for edge in state.edges()}


def test_a_transient_takes_the_place_of_one_that_is_done_with():
    sdfg = pipeline(*((SQUARE, {"a": f"{a}[j, i]"}, "out = a + i", f"{b}[i, j]") for a, b in pairwise("ATUVB")))
    assert kept(sdfg, lambda: passes.TransientReuse().apply_pass(sdfg, {})) == {"V"}
    first = kept(sdfg, lambda: helpers.state_fission(sdfg.start_state.scope_subgraph(found(sdfg, MapEntry)[1])))
    assert first is sdfg.start_state and len(found(first, MapEntry)) == 2


@pytest.mark.parametrize("with_ends", [False, True])
def test_nesting_a_reduction_and_inlining_it_again(with_ends):
    sdfg = pipeline(DOUBLE, (SQUARE, {"a": "T[i, j]"}, "out = a * j", df.Memlet("B[i, 0]", wcr=ADD)))
    scope = (state := sdfg.start_state).scope_subgraph(entry := found(sdfg, MapEntry)[1], with_ends, with_ends)
    with pytest.raises(Refusal, match="only a part of map"):
        helpers.nest_state_subgraph(sdfg, state, SubgraphView(state, [entry]))
    node = kept(sdfg, lambda: helpers.nest_state_subgraph(sdfg, state, scope))
    assert (list(node.in_connectors), list(node.out_connectors)) == (["T"], ["B"])
    kept(sdfg, NestSDFG)
    assert "T" not in sdfg.arrays
    assert kept(sdfg, lambda: sdfg.apply_transformations_repeated(InlineSDFG)) == 2 and not found(sdfg, NestedSDFG)


def test_pruning_what_a_nested_graph_does_not_use():
    inner, state = pipeline((*DOUBLE[:3], "B[i, j]"), C=MATRIX), (sdfg := pipeline(C=MATRIX)).start_state
    node = state.add_nested_sdfg(inner, None, {"A", "B", "C"}, {"B", "C"}, {"N": "N", "unused": 3})
    for name in "ABC":
        state.add_edge(state.add_read(name), None, node, name, df.Memlet(name))
    for name in "BC":
        state.add_edge(node, name, state.add_write(name), None, df.Memlet(name))
    assert kept(sdfg, lambda: sdfg.apply_transformations_repeated([xf.PruneConnectors, xf.PruneSymbols])) == 2
    assert [list(side) for side in (node.in_connectors, node.out_connectors, node.symbol_mapping)] == [
        ["A"],
        ["B"],
        ["N"],
    ]


def test_contiguous_subsets():
    subsets = [Range(text) for text in ("i, j", "i, j + 3", "i, j + 1", "i, j + 2", "i + 2, j")]
    assert helpers.find_contiguous_subsets(subsets) == {Range("i, j:j + 4"), Range("i + 2, j")}
    assert len(helpers.find_contiguous_subsets(subsets, dim=0)) == 5


def test_a_reduction_that_is_repeated_outside_its_graph_stays_one():
    sdfg = pipeline(
        (SQUARE, {"a": "A[i, j]"}, "out = -a", df.Memlet("R[0]", wcr="lambda a, b: max(a, b)")), R=([1], df.float64)
    )
    state = sdfg.start_state
    node = helpers.nest_state_subgraph(sdfg, state, state.scope_subgraph(found(sdfg, MapEntry)[0]))
    assert state.out_edges(node)[0].data.wcr
    assert kept(sdfg, lambda: sdfg.apply_transformations([xf.MapTiling, xf.OutLocalStorage, xf.WCRToAugAssign])) == 1
