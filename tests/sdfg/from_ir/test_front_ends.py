"""The graphs of kernels and of jitted functions: what they show, and that they work like any other."""

import numpy as np
import pytest
from kernel_support import fresh_session  # noqa: F401
from support import graph, mapped

import dataflow as df
import dataflow.lang as ti
from dataflow.transformation.dataflow import MapFusion, MapTiling


def nodes_of(sdfg, kind):
    return [(node, state) for node, state in sdfg.all_nodes_recursive() if isinstance(node, kind)]


def around_the_map(sdfg):
    """The memlets into the outermost map, and those out of it, by container."""
    entry, state = nodes_of(sdfg, df.nodes.MapEntry)[0]
    sides = state.in_edges(entry), state.out_edges(state.exit_node(entry))
    return [{edge.data.data: edge.data for edge in edges if edge.data.data} for edges in sides]


@ti.kernel
def stencil(a: ti.types.ndarray(), b: ti.types.ndarray()):
    for i, j in ti.ndrange((1, 5), (0, 3)):
        b[i, j] = a[i - 1, j] + a[i + 1, j + 1]


def test_memlets_are_exact():
    reads, writes = around_the_map(stencil.to_sdfg(np.zeros((6, 4)), np.zeros((6, 4))))
    assert (str(reads["a"].subset), reads["a"].volume, reads["a"].dynamic) == ("0:6, 0:4", 24, False)
    assert (str(writes["b"].subset), writes["b"].volume, writes["b"].dynamic) == ("1:5, 0:3", 12, False)


def test_only_what_data_decides_is_wide_and_dynamic():
    bins = ti.field(ti.i32, shape=(5, 7))
    keys = ti.field(ti.i32, shape=9)

    @ti.kernel
    def count():
        for i in keys:
            bins[2, keys[i]] += 1

    sdfg = count.to_sdfg()
    reads, writes = around_the_map(sdfg)
    assert not reads["keys"].dynamic and writes["bins"].dynamic and str(writes["bins"].subset) == "2, 0:7"
    ((tasklet, state),) = nodes_of(sdfg, df.nodes.Tasklet)
    assert [edge.data.wcr for edge in state.out_edges(tasklet)] == ["lambda a, b: a + b"]
    given, found = np.arange(9, dtype=np.int32) % 7, np.zeros((5, 7), np.int32)
    sdfg(keys=given, bins=found)
    assert found[2].tolist() == np.bincount(given).tolist() and found.sum() == 9
    with pytest.raises(IndexError):
        sdfg(keys=given + 1, bins=found)


def test_a_loop_in_a_map_is_a_nested_graph_whose_volume_is_counted():
    @ti.kernel
    def lower_sums(a: ti.types.ndarray(), sums: ti.types.ndarray()):
        for i in range(6):
            total = 0.0
            for j in range(i + 1):
                total += a[i, j]
            sums[i] = total

    a, sums = np.arange(36, dtype=np.float32).reshape(6, 6), np.zeros(6, np.float32)
    sdfg = lower_sums.to_sdfg(a, sums)
    assert len(nodes_of(sdfg, df.nodes.NestedSDFG)) == 1 and around_the_map(sdfg)[0]["a"].volume == 21
    sdfg(a, sums)
    assert sums.tolist() == np.tril(a).sum(axis=1).tolist()


def test_a_sparse_field_is_its_whole_array_and_its_mask():
    x = ti.field(ti.f32)
    ti.root.pointer(ti.i, 4).dense(ti.i, 2).place(x)

    @ti.kernel
    def bump():
        for i in x:
            x[i] += 1

    sdfg = bump.to_sdfg()
    arrays = {name: np.zeros([*map(int, one.shape)], one.dtype) for name, one in sdfg.arglist().items()}
    (mask,) = (array for name, array in arrays.items() if name.endswith("mask"))
    mask[2] = True
    sdfg(**arrays)
    assert arrays["x"].tolist() == [0, 0, 0, 0, 1, 1, 0, 0]


def test_bits_assertions_and_results_survive():
    @ti.kernel
    def bits_of(value: ti.f32) -> ti.i32:
        assert value != 3, "not three"
        result = 0
        if ti.bit_cast(value, ti.i32) < 0:
            result = ti.bit_cast(value, ti.i32)
        return result

    function = bits_of.to_sdfg(1.0).compile()
    assert [np.ravel(function(value))[0] for value in (-0.0, 2.0)] == [-(2**31), 0]
    with pytest.raises(AssertionError, match="not three"):
        function(3.0)


def test_a_kernel_can_be_transformed_and_nested():
    @ti.kernel
    def twice(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in range(10):
            b[i] = a[i] + 1
        for i in range(10):
            a[i] = b[i] * 2

    inner = twice.to_sdfg(np.zeros(10), np.zeros(10))
    assert inner.apply_transformations(MapFusion) == 1
    assert inner.apply_transformations(MapTiling, options={"tile_sizes": [4]}) == 1
    outer = graph("outer", A=([10], df.float64), B=([10], df.float64))
    state = outer.add_state()
    node = state.add_nested_sdfg(inner, None, {"a"}, {"a", "b"}, dict.fromkeys(inner.free_symbols, 10))
    state.add_edge(state.add_read("A"), None, node, "a", df.Memlet("A"))
    for name in "ab":
        state.add_edge(node, name, state.add_write(name.upper()), None, df.Memlet(name.upper()))
    outer(A=(a := np.arange(10.0)), B=(b := np.zeros(10)))
    assert b.tolist() == list(range(1, 11)) and a.tolist() == list(range(2, 22, 2))


# What tasklets can say for the sake of these graphs


def tasklet_run(code, values, result_type=df.int64):
    sdfg = graph("test", a=(["N"], df.typeclass(values.dtype)), b=(["N"], result_type))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"x": "a[i]"}, code, {"y": "b[i]"})
    sdfg(a=values, b=(result := np.zeros(len(values), result_type)))
    return result


@pytest.mark.parametrize(("old", "new"), [("float32", "int32"), ("uint64", "float64"), ("int8", "uint8")])
def test_view_keeps_the_bits(old, new):
    values = np.array([0, 1, -3, 100]).astype(old)
    assert tasklet_run(f"y = x.view(np.{new})", values, df.typeclass(new)).tobytes() == values.tobytes()


@pytest.mark.parametrize("before", ["", "    pass\n"])
def test_raise_shows_integers(before):
    code = f"if x < 0:\n{before}    raise KeyError(f'{{x}} at {{i}} is 100% {{{{wrong}}}}')\ny = x"
    assert tasklet_run(code, np.array([1, 2])).tolist() == [1, 2]
    with pytest.raises(KeyError, match=r"-5 at 1 is 100% \{wrong\}"):
        tasklet_run(code, np.array([1, -5]))


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("raise SystemExit()", "own exceptions"),
        ("raise print('x')", "own exceptions"),
        ("raise", "own exceptions"),
        ("raise ValueError(x)", "one text"),
        ("raise ValueError(f'{x / 2}')", "must be an integer"),
        ("y = x.view(np.float32)", "of one size"),
    ],
)
def test_what_cannot_be_raised_or_viewed(code, complaint):
    with pytest.raises(df.InvalidSDFGError, match=complaint):
        tasklet_run(code, np.array([1]))
