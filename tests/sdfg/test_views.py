"""Nested graphs and views, against NumPy's `as_strided`."""

import random

import numpy as np
import pytest
from building import nested, single
from numpy.lib.stride_tricks import as_strided
from support import graph, mapped, run_both

import dataflow as df
from dataflow import InvalidSDFGError, Memlet


def numbering(shape, strides=None, name="inner"):
    """Sets each element of `x` to ten times its value plus its position, counting from 1."""
    inner = graph(name, x=(shape, df.int64, {"strides": strides}))
    ranges = {f"k{axis}": f"0:{size}" for axis, size in enumerate(shape)}
    element, position = f"x[{', '.join(ranges)}]", "0"
    for index, size in zip(ranges, shape, strict=True):
        position = f"({position}) * ({size}) + {index}"
    mapped(inner.add_state(), ranges, {"a": element}, f"b = 10 * a + {position} + 1", {"b": element})
    return inner


def number(array, start, shape, strides):
    """What `numbering` does to a view that starts at an element of `array`."""
    view = as_strided(array[tuple(slice(at, None) for at in start)], shape, [8 * stride for stride in strides])
    view[...] = 10 * view + np.arange(1, view.size + 1).reshape(shape)


def random_window(rng, shape):
    """A strided box, and a view of it with its axes shuffled and those of length 1 dropped at random."""
    start, slices, axes = [], [], []
    for axis, size in enumerate(shape):
        start.append(rng.randrange(size - 1))
        kept = range(start[-1], rng.randint(start[-1] + 1, size), rng.choice([1, 1, 2]))
        slices.append(f"{kept.start}:{kept.stop}:{kept.step}")
        if len(kept) > 1 or rng.random() < 0.4:
            axes.append((len(kept), kept.step * int(np.prod(shape[axis + 1 :]))))
    rng.shuffle(axes)
    return ", ".join(slices), start, *zip(*(axes or [(1, 1)]), strict=True)


WINDOWS = [
    ("0:4, 0:5, 0:6", (0, 0, 0), (120,), (1,)),
    ("0:4, 0:5, 0:6", (0, 0, 0), (8, 15), (15, 1)),
    ("0:4, 0:5, 0:6", (0, 0, 0), (2, 2, 10, 3), (60, 30, 3, 1)),
    ("0:4, 0:5, 0:6", (0, 0, 0), (4,), (37,)),
    ("1:3, 0:5, 0:6", (1, 0, 0), (10, 6), (6, 1)),
    ("2, 1:5, 0:6", (2, 1, 0), (4,), (5,)),
    ("2, 3, 0:6", (2, 3, 0), (3, 2), (1, 3)),
    ("3:-1:-1, 2, 5:1:-2", (3, 2, 5), (4, 2), (-30, -2)),
    *(random_window(random.Random(seed), (4, 5, 6)) for seed in range(20)),
]


@pytest.mark.parametrize("propagations", [0, 2])
def test_a_nested_array_lays_its_strides_from_the_start_of_the_window(propagations):
    sdfg = graph(**{f"A{at}": ([4, 5, 6], df.int64) for at in range(len(WINDOWS))})
    state = sdfg.add_state()
    for at, (window, _, shape, strides) in enumerate(WINDOWS):
        nested(state, numbering(shape, strides), {"x": f"A{at}[{window}]"}, {"x": f"A{at}[{window}]"})
    for _ in range(propagations):
        df.propagate_memlets_sdfg(sdfg)
    arrays = {name: np.arange(120).reshape(4, 5, 6) for name in sdfg.arrays}
    run_both(sdfg, **arrays)
    for found, (window, *view) in zip(arrays.values(), WINDOWS, strict=True):
        number(expected := np.arange(120).reshape(4, 5, 6), *view)
        np.testing.assert_array_equal(found, expected, err_msg=f"{window} as {view}")


def test_a_view_node_lies_as_a_nested_array_does():
    sdfg = graph(**{f"A{at}": ([4, 5, 6], df.int64) for at in range(12)})
    state = sdfg.add_state()
    for at, (window, _, shape, strides) in enumerate(WINDOWS[:12]):
        name, _ = sdfg.add_view(f"v{at}", shape, df.int64, strides=strides)
        node = nested(state, numbering(shape, strides), {"x": name}, {"x": name})
        (before,), (after,) = state.predecessors(node), state.successors(node)
        state.add_edge(state.add_read(f"A{at}"), None, before, "views" if at % 2 else None, Memlet(f"A{at}[{window}]"))
        state.add_edge(after, "views" if at % 2 else None, state.add_write(f"A{at}"), None, Memlet(f"A{at}[{window}]"))
    arrays = {f"A{at}": np.arange(120).reshape(4, 5, 6) for at in range(12)}
    run_both(sdfg, **arrays)
    for found, (window, *view) in zip(arrays.values(), WINDOWS, strict=False):
        number(expected := np.arange(120).reshape(4, 5, 6), *view)
        np.testing.assert_array_equal(found, expected, err_msg=f"{window} as {view}")


def test_symbolic_windows():
    cases = [
        ("0:N, 1", (0, 1), ["N"], ["M"]),
        ("0:N, 0:M", (0, 0), ["N * M"], [1]),
        ("0:N, 0:M", (0, 0), ["M", "N"], [1, "M"]),
        ("0:N, 0:M", (0, 0), ["M", "N"], ["N", 1]),
        ("1:N, 1:M:2", (1, 1), ["N - 1", "M // 2"], ["M", 2]),
        ("0:N, 0:M", (0, 0), ["min(N, M)"], ["M + 1"]),
        ("1:N, 0:M", (1, 0), ["(N - 1) * M"], [1]),
    ]
    sdfg = graph(**{f"A{at}": (["N", "M"], df.int64) for at in range(len(cases))})
    state = sdfg.add_state()
    for at, (window, _, shape, strides) in enumerate(cases):
        nested(state, numbering(shape, strides), {"x": f"A{at}[{window}]"}, {"x": f"A{at}[{window}]"})
    for n, m in ((3, 5), (4, 2), (2, 2)):
        arrays = {name: np.zeros((n, m), np.int64) for name in sdfg.arrays}
        run_both(sdfg, **arrays, N=n, M=m)
        for found, (window, start, *layout) in zip(arrays.values(), cases, strict=True):
            shape, strides = (df.symbolic.evaluate(part, {"N": n, "M": m}) for part in layout)
            number(expected := np.zeros((n, m), np.int64), start, shape, strides)
            np.testing.assert_array_equal(found, expected, err_msg=f"{window} as {layout}")


@pytest.mark.parametrize("dtype", [df.int32, df.uint32])
def test_three_levels_with_renamed_symbols(dtype):
    middle = graph("middle", plane=(["M", "N"], df.int64, {"strides": ["S", 1]}))
    for name in "MNS":
        middle.add_symbol(name, dtype)
    state = middle.add_state()
    column = {"x": "plane[1:M, j]"}
    columns = [state.add_map("columns", {"j": "0:N:2"})]
    nested(state, numbering(["L"], ["S"]), column, column, {"L": "M - 1", "S": "S"}, columns)
    sdfg = graph(A=([2, "N", "M"], df.int64))
    state, plane = sdfg.add_state(), {"plane": "A[i, 0:N, 1:M]"}
    nested(state, middle, plane, plane, {"M": "N", "N": "M - 1", "S": "M"}, [state.add_map("planes", {"i": "0:2"})])
    df.propagate_memlets_sdfg(sdfg)
    run_both(sdfg, A=(a := np.zeros((2, 4, 5), np.int64)), N=4, M=5)
    expected = np.zeros_like(a)
    expected[:, 1:, 1::2] = np.arange(1, 4)[:, None]
    np.testing.assert_array_equal(a, expected)


def test_offsets_on_both_sides_of_a_window_in_a_column_major_array():
    inner = graph("inner", x=([2], df.int64, {"offset": [-5], "strides": [3]}))
    single(inner.add_state(), {}, "b = 1; c = 2", {"b": "x[5]", "c": "x[6]"})
    sdfg = graph(A=([3, 4], df.int64, {"offset": [1, -1], "strides": [1, 3]}))
    nested(sdfg.add_state(), inner, {}, {"x": "A[0, 2:4]"})
    run_both(sdfg, A=(a := np.zeros((3, 4), np.int64, "F")))
    assert a.tolist() == [[0, 0, 0, 0], [0, 1, 2, 0], [0, 0, 0, 0]]


def test_strides_that_may_agree_are_compared_when_called():
    sdfg = graph(A=([2, 3], df.int64, {"strides": ["P", "Q"]}))
    nested(sdfg.add_state(), numbering([3]), {"x": "A[1, 0:3]"}, {"x": "A[1, 0:3]"})
    run_both(sdfg, A=(a := np.zeros((2, 3), np.int64)), P=3, Q=1)
    assert a.tolist() == [[0, 0, 0], [1, 2, 3]]
    with pytest.raises(ValueError, match=r"strides \[1\] over a window with the strides \[Q\]"):
        sdfg(A=np.zeros((2, 3), np.int64, "F"), P=1, Q=2)


@pytest.mark.parametrize("inner_wcr", [None, "lambda a, b: a + b"])
def test_scalars_float_symbols_and_a_reduction_that_is_applied_once(inner_wcr):
    inner = df.SDFG("inner")
    inner.add_scalar("x", df.float64)
    inner.add_scalar("y", df.float64)
    single(inner.add_state(), {"a": "x"}, "b = a * scale + whole", {"b": Memlet("y", wcr=inner_wcr)})
    sdfg = graph(A=(["N"], df.float64), total=([1], df.float64))
    sdfg.add_symbol("alpha", df.float64)
    state, total = sdfg.add_state(), Memlet("total[0]", wcr="lambda a, b: a + b")
    symbols = {"scale": "alpha % 1", "whole": "floor(alpha) if i > 0 else 0"}
    nested(state, inner, {"x": "A[i]"}, {"y": total}, symbols, [state.add_map("each", {"i": "0:N"})])
    run_both(sdfg, A=np.arange(5.0), total=(found := np.ones(1)), alpha=2.25, N=5)
    assert found[0] == 1 + 10 * 0.25 + 4 * 2


def test_a_nested_graph_has_its_own_symbols_and_transients():
    inner = graph("inner", ["N"], y=([1], df.int64), seen=([1], df.int64, {"transient": True}))
    state = inner.add_state_after(inner.add_state(), assignments={"N": "N + 1"})
    single(state, {"a": "seen[0]"}, "b = a + N; c = 100", {"b": "y[0]", "c": "seen[0]"})
    sdfg = graph(symbols=["N"], A=([3], df.int64))
    nested(body := sdfg.add_state(), inner, {}, {"y": "A[k]"})
    single(sdfg.add_loop(None, body, None, "k", "0", "k < 2", "k + 1")[2], {}, "b = N", {"b": "A[2]"})
    run_both(sdfg, A=(a := np.zeros(3, np.int64)), N=4)
    assert a.tolist() == [5, 5, 4]


def test_a_view_of_a_view_inside_a_map():
    sdfg = graph(A=([3, 6], df.int64), B=([3, 2], df.int64))
    sdfg.add_view("block", [2, 3], df.int64)
    sdfg.add_view("column", [2], df.int64, strides=[3])
    state = sdfg.add_state()
    (entry, exit), block, column = state.add_map("rows", {"i": "0:3"}), *map(state.add_access, ("block", "column"))
    state.add_memlet_path(state.add_read("A"), entry, block, memlet=Memlet("A[i, 0:6]"))
    state.add_nedge(block, column, Memlet("block[0:2, 1]"))
    state.add_memlet_path(column, exit, state.add_write("B"), memlet=Memlet("B[i, 0:2]"))
    run_both(sdfg, A=(a := np.arange(18).reshape(3, 6)), B=(b := np.zeros((3, 2), np.int64)))
    np.testing.assert_array_equal(b, a[:, 1::3])


@pytest.mark.parametrize(
    ("dtype", "inputs", "outputs", "message"),
    [
        (df.int64, {"x": "A[0:4]"}, {}, "only an input"),
        (df.int64, {"x": "A[0:4]"}, {"x": "B[0:4]"}, "One connector is one view"),
        (df.int64, {"x": "A[0:4]"}, {"x": "A[1:5]"}, "One connector is one view"),
        (df.int64, {"x": "A[0:3]"}, {"x": "A[0:3]"}, r"only given A\[0:3\]"),
        (df.int32, {"x": "A[0:4]"}, {"x": "A[0:4]"}, "Give both one type"),
    ],
)
def test_windows_that_are_refused(dtype, inputs, outputs, message):
    sdfg = graph(A=([8], dtype), B=([8], dtype))
    nested(sdfg.add_state(), numbering([4]), inputs, outputs)
    with pytest.raises(InvalidSDFGError, match=message):
        sdfg.validate()
