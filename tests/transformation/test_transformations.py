"""Each transformation by hand: where it applies, what it leaves, and why it refuses."""

import copy

import numpy as np
import pytest
from support import graph, mapped

import dataflow as df
from dataflow.transformation import Refusal, Transformation, require, require_independent
from dataflow.transformation.dataflow import (
    DeadDataflowElimination,
    InLocalStorage,
    MapCollapse,
    MapExpansion,
    MapFission,
    MapFusion,
    MapInterchange,
    MapTiling,
    MapUnroll,
    OutLocalStorage,
    RedundantArray,
    Vectorization,
)
from dataflow.transformation.interstate import DeadStateElimination, InlineSDFG, LoopToMap, StateFusion

VECTOR, MATRIX = (["N"], df.float64), (["N", "N"], df.float64)
SPARE = (*VECTOR, {"transient": True})
SQUARE = {"i": "0:N", "j": "0:N"}


def nodes(sdfg, kind):
    return [node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, kind)]


def maps(sdfg):
    return nodes(sdfg, df.nodes.MapEntry)


def run(sdfg, n=11):
    rng = np.random.default_rng(0)
    shapes = {
        name: df.symbolic.evaluate(d.shape, {"N": n}) for name, d in sorted(sdfg.arrays.items()) if not d.transient
    }
    arrays = {name: rng.random(shape) for name, shape in shapes.items()}
    sdfg.compile(optimize=False)(**arrays)
    return arrays


def transformed(sdfg, kinds, times, **options):
    """Apply repeatedly, and check the count and the results."""
    before = run(sdfg)
    assert sdfg.apply_transformations_repeated(kinds, options) == times
    for name, after in run(sdfg).items():
        np.testing.assert_allclose(after, before[name], err_msg=name)
    return sdfg


def chain(second_range="0:N", read="T[k]"):
    sdfg = graph(A=VECTOR, B=VECTOR, T=SPARE)
    state = sdfg.add_state()
    between = {"T": state.add_access("T")}
    mapped(state, {"i": "0:N"}, {"a": "A[i]"}, "t = 2*a + i", {"t": "T[i]"}, output_nodes=between)
    mapped(state, {"k": second_range}, {"t": read}, "b = t - k", {"b": "B[k]"}, input_nodes=between)
    return sdfg


def transpose():
    sdfg = graph(A=MATRIX, B=MATRIX)
    mapped(sdfg.add_state(), SQUARE, {"a": "A[j, i]"}, "b = a + j", {"b": "B[i, j]"})
    return sdfg


def test_fusion_shrinks_the_transient():
    sdfg = transformed(chain(), MapFusion, 1)
    assert len(maps(sdfg)) == 1 and sdfg.arrays["T"].shape == (1,)


def test_fusion_side_by_side():
    sdfg = graph(A=VECTOR, B=VECTOR, C=VECTOR)
    state = sdfg.add_state()
    for name, (index, span) in zip("BC", [("i", "0:N - 1"), ("j", "1:N")], strict=True):
        mapped(state, {index: span}, {"a": f"A[{index}]"}, f"b = a * {index}", {"b": f"{name}[{index}]"})
    assert len(maps(transformed(sdfg, MapFusion, 1))) == 1


@pytest.mark.parametrize(
    ("sdfg", "reason"), [(chain(read="T[N - 1 - k]"), "'T' may pass"), (chain("1:N"), "ranges differ")]
)
def test_fusion_refuses_with_a_reason_and_changes_nothing(sdfg, reason):
    sdfg.arrays["T"].transient = False
    code = sdfg.generate_code(optimize=False)[0].code
    with pytest.raises(Refusal, match=reason):
        MapFusion.apply_to(sdfg)
    assert sdfg.apply_transformations(MapFusion) == 0 and sdfg.generate_code(optimize=False)[0].code == code


def test_fission_undoes_fusion():
    sdfg = transformed(transformed(chain(), MapFusion, 1), MapFission, 1)
    assert len(maps(sdfg)) == 2 and df.symbolic.evaluate(sdfg.arrays["T"].shape, {"N": 9}) == (9,)


def test_tiling_with_remainders():
    sdfg = transformed(transpose(), MapTiling, 1, tile_sizes=(4, 3))
    assert [m.map.range.strides() for m in maps(sdfg)] == [[4, 3], [1, 1]]
    assert sdfg.start_state.in_edges(sdfg.start_state.sink_nodes()[0])[0].data.volume == df.symbol("N") ** 2


def test_aiming_at_one_map_keeps_references_to_the_others():
    sdfg = chain()
    first, second = maps(sdfg)
    assert MapTiling.can_be_applied_to(sdfg, map_entry=second) and len(maps(sdfg)) == 2
    tiles = MapTiling.apply_to(sdfg, {"tile_sizes": (4,)}, map_entry=second)
    assert sdfg.start_state.entry_node(first) is None and sdfg.start_state.entry_node(second) is tiles
    assert (second.label, tiles.label) == ("step_map", "step_map_tiles")
    Vectorization.apply_to(sdfg, map_entry=first)
    np.testing.assert_allclose(run(sdfg)["B"], run(chain())["B"])


def test_bad_options():
    with pytest.raises(TypeError, match="no option 'tile_size'"):
        transpose().apply_transformations(MapTiling, {"tile_size": 4})
    with pytest.raises(ValueError, match="positive integer"):
        transpose().apply_transformations(MapTiling, {"tile_sizes": (0,)})


def test_expansion_interchange_and_collapse():
    sdfg = transformed(transformed(transpose(), MapExpansion, 1), MapInterchange, 1)
    assert [m.params for m in maps(transformed(sdfg, MapCollapse, 1))] == [["j", "i"]]


def test_a_dependence_is_never_reversed():
    sdfg = graph(A=MATRIX)
    mapped(sdfg.add_state(), {"i": "1:N", "j": "0:N - 1"}, {"a": "A[i - 1, j + 1]"}, "b = a + 1", {"b": "A[i, j]"})
    assert not MapTiling.can_be_applied_to(sdfg)
    with pytest.raises(Refusal, match="dependence through 'A'"):
        MapInterchange.apply_to(transformed(sdfg, MapExpansion, 1))


def test_unrolling():
    sdfg = graph(A=VECTOR)
    mapped(sdfg.add_state(), {"i": "1:7:2"}, {"a": "A[i - 1]"}, "b = a * i", {"b": "A[i]"})
    assert not maps(transformed(sdfg, MapUnroll, 1)) and len(nodes(sdfg, df.nodes.Tasklet)) == 3
    assert chain().apply_transformations(MapUnroll) == 0


@pytest.mark.parametrize(("kind", "name"), [(InLocalStorage, "local_A"), (OutLocalStorage, "local_B")])
def test_local_buffers_for_tiles(kind, name):
    sdfg = transformed(transformed(transpose(), MapTiling, 1, tile_sizes=(4, 4)), kind, 1)
    assert sdfg.arrays[name].shape == (4, 4)


def test_a_redundant_copy():
    sdfg = graph(A=VECTOR, B=VECTOR, T=SPARE)
    state = sdfg.add_state()
    mapped(
        state,
        {"i": "0:N"},
        {"a": "A[i]"},
        "t = 2*a",
        {"t": "T[i]"},
        output_nodes={"T": (spare := state.add_access("T"))},
    )
    state.add_nedge(spare, state.add_write("B"), df.Memlet("T"))
    assert "T" not in transformed(sdfg, RedundantArray, 1).arrays


def test_dead_stores_and_states():
    sdfg = graph(A=VECTOR, T=SPARE)
    first, never = sdfg.add_state(), sdfg.add_state()
    mapped(first, {"i": "0:N"}, {"a": "A[i]"}, "t = a", {"t": "T[i]"})
    mapped(never, {"i": "0:N"}, {}, "a = 0", {"a": "A[i]"})
    sdfg.add_edge(first, never, df.InterstateEdge("N < N - 1"))
    transformed(sdfg, [DeadStateElimination, DeadDataflowElimination], 2)
    assert sdfg.nodes() == [first] and first.is_empty()


def looped(read, write="A[i]", **options):
    sdfg = graph(A=VECTOR, B=VECTOR)
    body = sdfg.add_state()
    tasklet = body.add_tasklet("step", {"a"}, {"b"}, "b = a + i")
    body.add_edge(body.add_read(read[0]), None, tasklet, "a", df.Memlet(read))
    body.add_edge(tasklet, "b", body.add_write("A"), None, df.Memlet(write, **options))
    return sdfg, sdfg.add_loop(None, body, None, "i", "1", "i < N", "i + 2")[2]


@pytest.mark.parametrize(
    ("loop", "times"),
    [
        (looped("B[i]"), 1),
        (looped("A[i - 1]"), 1),
        (looped("A[0]", "A[0]"), 0),
        (looped("B[i]", "A[0]", wcr="lambda a, b: a + b"), 1),
    ],
)
def test_loop_to_map_only_by_proof(loop, times):
    assert len(maps(transformed(loop[0], LoopToMap, times))) == times


def test_the_counter_keeps_its_final_value():
    sdfg, after = looped("B[i]")
    mapped(after, {"k": "0:1"}, {}, "b = i", {"b": "B[k]"})
    assert run(transformed(sdfg, LoopToMap, 1))["B"][0] == 11


def test_nested_loops_become_nested_maps():
    sdfg = graph(A=MATRIX)
    body = sdfg.add_state()
    body.add_edge(body.add_tasklet("set", {}, {"a"}, "a = i - j"), "a", body.add_write("A"), None, df.Memlet("A[i, j]"))
    first, _, last = sdfg.add_loop(None, body, None, "j", "0", "j <= i", "j + 1")
    sdfg.add_loop(None, first, None, "i", "0", "i < N", "i + 1", last)
    transformed(sdfg, LoopToMap, 2).simplify()
    assert len(maps(sdfg)) == 2 and sdfg.number_of_nodes() == 1


def test_state_fusion_keeps_a_write_after_a_read():
    sdfg = graph(A=VECTOR, B=VECTOR)
    first = sdfg.add_state()
    mapped(first, {"i": "0:N"}, {"a": "A[N - 1 - i]"}, "b = a", {"b": "B[i]"})
    mapped(sdfg.add_state_after(first), {"i": "0:N"}, {}, "a = i", {"a": "A[i]"})
    assert transformed(sdfg, StateFusion, 1).number_of_nodes() == 1
    assert first.out_degree(first.exit_node(maps(sdfg)[0])) == 2


def test_inlining_a_squeezed_view_in_a_map():
    inner = graph(symbols=["shift"], column=(["M"], df.float64, {"strides": ["M"]}), row=(["M"], df.float64))
    mapped(inner.add_state(), {"i": "0:M"}, {"a": "column[i]"}, "b = a + shift*i", {"b": "row[i]"})
    sdfg = graph(A=MATRIX, B=MATRIX)
    state = sdfg.add_state()
    entry, exit = state.add_map("rows", {"i": "0:N"})
    node = state.add_nested_sdfg(inner, None, {"column"}, {"row"}, {"M": "N", "shift": "i + 1"})
    state.add_memlet_path(state.add_read("A"), entry, node, dst_conn="column", memlet=df.Memlet("A[0:N, i]"))
    state.add_memlet_path(node, exit, state.add_write("B"), src_conn="row", memlet=df.Memlet("B[i, 0:N]"))
    assert copy.deepcopy(sdfg).simplify() == {"InlineSDFG": 1}
    assert not nodes(transformed(sdfg, InlineSDFG, 1), df.nodes.NestedSDFG)


def test_a_range_fed_through_a_connector_can_be_tiled():
    sdfg = graph(A=VECTOR, end=([1], df.int32))
    state = sdfg.add_state()
    _, entry, _ = mapped(state, {"i": "0:n"}, {}, "a = i + n", {"a": "A[i]"})
    entry.add_in_connector("n")
    state.add_edge(state.add_read("end"), None, entry, "n", df.Memlet("end[0]"))
    assert sdfg.apply_transformations(MapTiling, {"tile_sizes": (2,)}) == 1
    sdfg(A=(a := np.zeros(5)), end=np.array([3], np.int32))
    assert list(a) == [3, 4, 5, 0, 0]


class Reverse(Transformation):
    repeats = False

    def matches(self, sdfg):
        return ({"map_entry": entry} for entry in maps(sdfg))

    def apply(self, sdfg, map_entry):
        require(all(step == 1 for step in map_entry.range.strides()), "it does not step by 1")
        require_independent(sdfg, map_entry)
        map_entry.range = [(last, first, -1) for first, last, _ in map_entry.range]


def test_a_transformation_of_ones_own():
    assert maps(transformed(transpose(), Reverse, 1))[0].range.strides() == [-1, -1]
    sdfg = graph(A=VECTOR)
    mapped(sdfg.add_state(), {"i": "1:N"}, {"a": "A[i - 1]"}, "b = a", {"b": "A[i]"})
    assert sdfg.apply_transformations(Reverse) == 0


def test_transformations_that_undo_each_other_stop():
    sdfg = transpose()
    assert sdfg.apply_transformations_repeated([MapExpansion, MapCollapse]) == 4 and len(maps(sdfg)) == 1


def test_tiles_of_a_triangle_and_of_a_symbolic_size():
    sdfg = graph(symbols="T", A=MATRIX)
    mapped(sdfg.add_state(), {"i": "0:N", "j": "i:N"}, {"a": "A[i, j]"}, "b = a + 1", {"b": "A[i, j]"})
    assert sdfg.apply_transformations(MapTiling, {"tile_sizes": ("T", 3)}) == 1
    sdfg(A=(a := np.zeros((11, 11))), T=4)
    assert np.array_equal(a, np.triu(np.ones((11, 11))))
    for size in (2**63 - 1, "undeclared"):
        with pytest.raises(ValueError, match="symbol"):
            sdfg.apply_transformations(MapTiling, {"tile_sizes": (size,)})


def test_an_accumulator_for_each_tile_of_a_product():
    sdfg = graph(A=MATRIX, C=MATRIX)
    total = df.Memlet("C[i, j]", wcr="lambda a, b: a + b")
    mapped(sdfg.add_state(), SQUARE | {"k": "0:N"}, {"a": "A[i, k]", "b": "A[k, j]"}, "c = a * b", {"c": total})
    assert "local_C" in transformed(transformed(sdfg, MapTiling, 1, tile_sizes=(4,)), OutLocalStorage, 1).arrays


def test_fusion_of_maps_whose_parameters_are_in_another_order():
    sdfg = graph(A=MATRIX, B=MATRIX)
    between = {"A": (state := sdfg.add_state()).add_access("A")}
    mapped(state, {"i": "0:N", "j": "0:3"}, {}, "a = i - j", {"a": "A[i, j]"}, output_nodes=between)
    mapped(state, {"j": "0:3", "i": "0:N"}, {"a": "A[i, j]"}, "b = a * j", {"b": "B[i, j]"}, input_nodes=between)
    assert len(maps(transformed(sdfg, MapFusion, 1))) == 1


def test_a_scalar_that_is_read_by_name_keeps_its_meaning():
    inner = graph(out=VECTOR)
    inner.add_scalar("alpha", df.float64)
    mapped(inner.add_state(), {"i": "0:N"}, {}, "o = alpha * i", {"o": "out[i]"})
    sdfg = graph(A=VECTOR, beta=([1], df.float64))
    sdfg.add_constant("alpha", 100.0)
    node = (state := sdfg.add_state()).add_nested_sdfg(inner, None, {"alpha"}, {"out"})
    state.add_edge(state.add_read("beta"), None, node, "alpha", df.Memlet("beta"))
    state.add_edge(node, "out", state.add_write("A"), None, df.Memlet("A"))
    sdfg.simplify()
    sdfg(A=(a := np.zeros(3)), beta=np.full(1, 2.0))
    assert list(a) == [0, 2, 4]


@pytest.mark.parametrize("symbol", ["index", "other"])
def test_a_symbol_is_not_taken_for_a_temporary_of_the_same_name(symbol):
    sdfg = graph(A=VECTOR, count=([1], df.int32))
    sdfg.add_symbol(symbol, df.int64)
    state = sdfg.add_state()
    _, entry, _ = mapped(state, {"i": "0:n"}, {}, f"a = {symbol}", {"a": "A[i]"})
    entry.add_in_connector("n")
    state.add_edge(state.add_access("count"), None, entry, "n", df.Memlet("count[0]"))
    MapTiling.apply_to(sdfg, {"tile_sizes": [2]})
    values = np.zeros(4)
    sdfg(A=values, count=np.array([3], np.int32), **{symbol: 7})
    assert values.tolist() == [7, 7, 7, 0]
