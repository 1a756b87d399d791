import itertools
import math
import pickle
import warnings

import numpy as np
import pytest
from layouts import random_values, same_view, scattered, without_fall_back
from support import graph, mapped, run_both

import dataflow as df
from codegen import routines
from codegen.toolchain import CompilerError
from dataflow.compiler.ir import nodes as ir

SIZES = [1, 2, 3, 3, 4, 5, 7, 8, 15, 16, 17, 33, 64, 65, 128, 256, 257, 1024, 1030, 2100, 70001]


def random_shape(rng, least, most):
    while not least <= math.prod(shape := tuple(map(int, rng.choice(SIZES, rng.integers(1, 7))))) <= most:
        pass
    return shape


def check_random_copy(rng, shape, dtype, tile=None):
    gaps = rng.random() < 0.5
    dst, memory = scattered(rng, shape, dtype, gaps)
    src, _ = scattered(rng, [1 if gaps and rng.random() < 0.15 else n for n in shape], dtype, gaps)
    expected = memory.copy()
    np.copyto(same_view(dst, memory, expected), src)
    df.copyto(dst, src, tile)
    assert np.array_equal(memory, expected), (shape, dst.strides, src.shape, src.strides)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_random_layouts_in_the_cache_and_past_it(dtype):
    rng, itemsize = np.random.default_rng(1), np.dtype(dtype).itemsize
    for _ in range(60):
        check_random_copy(rng, random_shape(rng, 2**14, 2**17), dtype)
    for _ in range(30 if dtype == "float32" else 8):
        check_random_copy(rng, random_shape(rng, 2**23 // itemsize, 10**7 // itemsize), dtype)


def test_small_and_tiled_copies():
    rng = np.random.default_rng(2)
    for _ in range(100):
        check_random_copy(rng, random_shape(rng, 1, 3000), "float32")
    for shape, tile in [((37,), (8,)), ((37, 50), (16, 64)), ((5, 19, 7), (2, 4, 1)), ((300, 400), (200, 150))]:
        check_random_copy(rng, shape, "float32", tile)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1501, 1503), (1, 0)),
        ((2048, 1024), (1, 0)),
        ((3, 700_001), (1, 0)),
        ((700_001, 3), (1, 0)),
        ((901, 903, 3), (1, 0, 2)),
        ((51, 53, 801), (1, 0, 2)),
        ((41, 43, 37, 39), (2, 0, 3, 1)),
        ((2_100_001,), (0,)),
    ],
)
def test_a_map_that_permutes_goes_to_the_routine(shape, axes, monkeypatch):
    without_fall_back(monkeypatch)
    sizes, names = [f"N{axis}" for axis in range(len(shape))], [f"i{axis}" for axis in range(len(shape))]
    sdfg = graph(A=(sizes, df.float32), B=([sizes[axis] for axis in axes], df.float32))
    ranges = {name: f"0:{size}" for name, size in zip(names, sizes, strict=True)}
    target = f"B[{', '.join(names[axis] for axis in axes)}]"
    mapped(sdfg.add_state(), ranges, {"a": f"A[{', '.join(names)}]"}, "b = a", {"b": target})
    source = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    sdfg(A=source, B=(result := np.zeros(source.transpose(axes).shape, np.float32)))
    assert np.array_equal(result, source.transpose(axes))


def test_a_memlet_copy_goes_to_the_routine_and_survives_pickling(monkeypatch):
    without_fall_back(monkeypatch)
    sdfg = graph(A=([400, 500], df.float32), B=([300, 300], df.float32, {"strides": [1, 300]}))
    state = sdfg.add_state()
    state.add_nedge(state.add_read("A"), state.add_write("B"), df.Memlet("A[10:390:2, 50:300] -> [5:195, 1:251]"))
    source, result = np.random.default_rng(3).random((400, 500), np.float32), np.zeros((300, 300), np.float32, "F")
    expected = result.copy()
    expected[5:195, 1:251] = source[10:390:2, 50:300]
    pickle.loads(pickle.dumps(sdfg.compile()))(A=source, B=result)
    assert np.array_equal(result, expected)


def transposing(source="A[i, j]", target="B[j, i]", code="b = a", ranges=None, dtype=df.float32, **options):
    sdfg = graph(A=(["N", "N"], df.float32), B=(["N", "N"], dtype), symbols=["S"])
    mapped(sdfg.add_state(), ranges or {"i": "0:N", "j": "0:N"}, {"a": source}, code, {"b": target}, **options)
    return sdfg


@pytest.mark.parametrize(
    "options",
    [
        {"code": "b = a + 1"},
        {"dtype": df.float64},
        {"target": "B[0, i]"},
        {"source": "B[i, j]"},
        {"source": "A[i, (j + 1) % N]"},
        {"target": df.Memlet("B[j, i]", wcr="lambda a, b: a + b")},
        {"ranges": {"i": "0:N", "j": "0:i"}},
        {"ranges": {"i": "0:16", "j": "0:min(N, 16)"}},
        {"schedule": df.ScheduleType.Sequential},
    ],
    ids=str,
)
def test_other_maps_keep_their_loops(options):
    sdfg, rng = transposing(**options), np.random.default_rng(4)
    assert "df_call" in transposing().generate_code()[0].code
    assert "df_call" not in sdfg.generate_code()[0].code
    result = random_values(rng, (17, 17), sdfg.arrays["B"].dtype)
    run_both(sdfg, A=random_values(rng, (17, 17), np.float32), B=result, N=17)


@pytest.mark.parametrize("step", [0, 100, 200])
def test_iterations_that_meet_for_some_strides_run_in_order(step):
    sdfg = graph(A=([200, 200], df.float32), B=([40_000], df.float32), symbols=["S"])
    mapped(sdfg.add_state(), {"i": "0:200", "j": "0:200"}, {"a": "A[j, i]"}, "b = a", {"b": "B[i * S + j]"})
    source, (result, expected) = np.random.default_rng(5).random((200, 200), np.float32), np.zeros((2, 40_000), "f")
    for i in range(200):
        expected[i * step : i * step + 200] = source[:, i]
    sdfg(A=source, B=result, S=step)
    assert np.array_equal(result, expected)


def test_loops_stand_in_if_the_routine_cannot_be_built(monkeypatch):
    def refuse(source):
        raise CompilerError("no compiler")

    monkeypatch.setattr(routines.binding, "routine_address", refuse)
    monkeypatch.setattr(routines, "address", routines.address.__wrapped__)
    source, result = np.arange(151 * 153).reshape(151, 153), np.zeros((151, 153), np.int64, "F")
    with pytest.warns(RuntimeWarning, match="slower loops"):
        df.copy_graph((151, 153), dst_order=(0, 1), dtype=df.int64)(src=source, dst=result)
    assert np.array_equal(result, source)


def test_new_sizes_and_strides_do_not_recompile(monkeypatch):
    df.copyto(np.zeros((4, 5, 6), np.int32), np.ones((4, 5, 6), np.int32))
    monkeypatch.setattr(ir, "Program", None)
    rng = np.random.default_rng(6)
    for shape in [(1, 1, 1), (9, 1, 3), (40, 50, 60), (2, 0, 2)]:
        check_random_copy(rng, shape, "int32")


def test_every_bit_is_kept():
    bits = np.random.default_rng(7).integers(0x7F800001, 0x7FFFFFFF, (200, 300), np.uint32)  # NaNs, some signalling
    df.copyto(result := np.zeros((300, 200), np.float32).T, bits.view(np.float32))
    assert np.array_equal(result.view(np.uint32), bits)


@pytest.mark.parametrize(
    ("source", "target"),
    [("int8", "float64"), ("float64", "float32"), ("float32", "int16"), ("int64", "uint8"), ("complex64", "bool"),
     ("bool", "complex128"), ("complex128", "float32"), (">f4", "float32"), ("float32", ">f4")],
)  # fmt: skip
def test_casting_follows_numpy(source, target):
    src = (np.random.default_rng(8).random((70, 90)) * 250 - 125).astype(source).T
    for casting in ("no", "equiv", "safe", "same_kind", "unsafe"):
        outcomes = []
        for copyto in (np.copyto, df.copyto):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    copyto(dst := np.zeros(src.shape, target), src, casting=casting)
                    outcomes.append((dst.tobytes(), [warning.category for warning in caught]))
                except TypeError:
                    outcomes.append(TypeError)
        assert outcomes[0] == outcomes[1], casting


@pytest.mark.parametrize("src", [3, 2.5, True, np.float64(7), [1, 2, 3], np.ones((1, 1, 3)), np.arange(2.0)[:, None]])
def test_sources_broadcast(src):
    result, expected = np.zeros((2, 2, 3), np.float32)
    df.copyto(result, src)
    np.copyto(expected, src)
    assert np.array_equal(result, expected)


def test_arrays_without_axes_and_fields_of_records():
    df.copyto(single := np.zeros(()), np.full((1,), 4.0))
    assert single == 4
    records = np.zeros((6, 5), [("flag", "u1"), ("value", "f4")])
    df.copyto(records["value"], values := np.arange(30, dtype=np.float32).reshape(5, 6).T)
    df.copyto(back := np.zeros((6, 5), np.float32), records["value"])
    assert np.array_equal(back, values) and not records["flag"].any()


@pytest.mark.parametrize(
    "views",
    [lambda a: (a, a.T), lambda a: (a[1:], a[:-1]), lambda a: (a[:-1], a[1:]), lambda a: (a, a[::-1, ::-1]),
     lambda a: (a, a[3]), lambda a: (a, a[:, 3:4]), lambda a: (a[:, ::2], a[:, 1::2]), lambda a: (a, a)],
)  # fmt: skip
def test_overlap_reads_the_source_first(views):
    result, expected = (np.arange(40_000, dtype=np.float32).reshape(200, 200) for _ in range(2))
    df.copyto(*views(result))
    dst, src = views(expected)
    dst[...] = src.copy()
    assert np.array_equal(result, expected)


@pytest.mark.parametrize(
    ("dst", "src", "options", "error", "text"),
    [
        ([0.0], np.ones(1), {}, TypeError, "must be a NumPy array"),
        (np.zeros(3), np.ones(4), {}, ValueError, r"broadcast src of shape \(4,\) to dst of shape \(3,\)"),
        (np.zeros(3), np.ones((2, 3)), {}, ValueError, "broadcast"),
        (np.broadcast_to(0.0, 3), np.ones(3), {}, ValueError, "read-only"),
        (np.zeros(3, int), np.ones(3), {}, TypeError, "same_kind"),
        (np.zeros(3, int), 1.5, {}, TypeError, "same_kind"),
        (np.zeros(3, np.uint8), 300, {}, OverflowError, "300"),
        (np.zeros(3, object), np.ones(3), {}, TypeError, "not a supported element type"),
        (np.zeros(3), np.ones(3), {"casting": "rough"}, ValueError, "casting"),
        *((np.zeros(3), np.ones(3), {"tile": tile}, ValueError, "tile") for tile in [(0,), (2, 2), (1.0,), 4, "a"]),
    ],
)
def test_bad_calls_write_nothing(dst, src, options, error, text):
    with pytest.raises(error, match=text):
        df.copyto(dst, src, **options)
    assert not np.any(dst)


def test_copy_graph_lays_its_arguments_out_as_told():
    orders = [(0, 1, 2), (1, 2, 0)]
    for tile, src_order, dst_order in itertools.product([None, (4, 2, 8)], orders, orders[1:]):
        sdfg = df.copy_graph((9, 5, 7), tile, src_order, dst_order, df.int16)
        assert sdfg.arrays["dst"].strides == (35, 1, 5)
        steps = [[step for *_, step in node.map.range.ndrange()] for node, _ in sdfg.all_nodes_recursive()
                 if isinstance(node, df.nodes.MapEntry)]  # fmt: skip
        assert steps == ([list(tile), [1, 1, 1]] if tile else [[1, 1, 1]])
        source = np.arange(315, dtype=np.int16).reshape(9, 5, 7)
        sdfg(src=source, dst=(result := np.zeros_like(source)))
        assert np.array_equal(result, source)


def test_copy_graph_takes_symbolic_sizes():
    sdfg = df.copy_graph((df.symbol("i0"), "M"), (4, 4), (0, 1), (1, 0), np.float64)
    sdfg(src=(source := np.arange(35.0).reshape(5, 7).T), dst=(result := np.zeros((7, 5))))
    assert np.array_equal(result, source)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"tile": (4,)}, "each of the 2 axes"),
        ({"tile": (4, -4)}, "positive"),
        ({"src_order": (0, 0)}, "src_order"),
        ({"dst_order": (1, 2)}, "dst_order"),
        ({"dst_order": "CF"}, "dst_order"),
        ({"shape": (8, -1)}, "negative"),
        ({"shape": 8}, "a size for each axis"),
    ],
)
def test_copy_graph_refuses(options, text):
    with pytest.raises(ValueError, match=text):
        df.copy_graph(**{"shape": (8, 8), **options})
