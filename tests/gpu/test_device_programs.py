"""Graphs on a GPU, against the reference interpreter or NumPy."""

# ruff: noqa: F811 - fixtures are imported
import math

import numpy as np
import pytest
from building import nested, single
from calling import axpy
from emulation import emulation, gpu  # noqa: F401
from fuzz import ir_statements
from fuzz.graph_states import random_arguments, random_program
from support import graph, mapped, run_against_interpreter

import dataflow as df
from dataflow.compiler.ir.interpreter import interpret
from dataflow.gpu import to_device
from dataflow.runtime.build import compiled
from dataflow.targets import target_named
from dataflow.transformation.dataflow import MapTiling

SUM = "lambda a, b: a + b"
rng = np.random.default_rng(7)


def agrees(sdfg, *calls, **options):
    """Each call is a dict of all the arguments and symbols."""
    program = sdfg.compile(target="cuda", **options)
    for arguments in calls:
        run_against_interpreter(sdfg, program, arguments)


def one_map(ranges, inputs, code, outputs, **arrays):
    sdfg = graph(**arrays)
    mapped(sdfg.add_state(), ranges, inputs, code, outputs)
    return sdfg


def summed(text, wcr=SUM):
    return df.Memlet(text, wcr=wcr)


def test_a_map_of_any_length(gpu):
    program = axpy().compile(target="cuda")
    for size in (0, 1, 255, 769, 1024, 5000):
        x, y = rng.random(size), rng.random(size)
        expected = 3 * x + y
        program(x=x, y=y, a=3)
        np.testing.assert_allclose(y, expected)


def pytest_generate_tests(metafunc):
    """Each random program takes three compilers, so only a sixth of the seeds are tried."""
    if "number" in metafunc.fixturenames:
        metafunc.parametrize("number", range(max(1, metafunc.config.getoption("--seeds") // 6)))


def test_random_graphs(gpu, number):
    agrees(random_program(number), *(random_arguments(number, size) for size in (3, 19)), optimize=number % 4 > 0)


def test_random_control_flow_and_types(gpu, number, capfd):
    program = ir_statements.random_program(number)
    run = compiled(program, target=target_named("cuda"), optimize=number % 3 > 0)
    for size in (2, 17):
        found, expected = (ir_statements.random_arrays(number, size) for _ in range(2))
        try:
            printed = interpret(program, expected, {"N": size, "scale": 1.5}).printed
        except ArithmeticError:
            with pytest.raises(ArithmeticError):
                run(**found, scale=1.5)
            capfd.readouterr()
            continue
        run(**found, scale=1.5)
        assert capfd.readouterr().out == printed
        for name, array in found.items():
            tolerance = 1e-4 * (array.dtype.kind == "f")
            np.testing.assert_allclose(array, expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


def test_four_axes_of_any_shape_and_direction(gpu):
    shape = ["K", "L", "M", "N"]
    ranges = {"k": "0:K", "l": "L - 1:-1:-1", "m": "0:M", "n": "0:N:2"}
    sdfg = one_map(
        ranges, {"a": "A[k, l, m, n]"}, "b = a + k - l * m + n", {"b": "B[k, l, m, n]"},
        A=(shape, df.int32), B=(shape, df.int32),
    )  # fmt: skip
    agrees(sdfg, *(
        {"A": rng.integers(0, 99, sizes, "i"), "B": np.zeros(sizes, "i"), **dict(zip(shape, sizes, strict=True))}
        for sizes in [(2, 3, 5, 7), (70, 3, 1, 1), (1, 1, 2, 700), (1, 2, 300, 3), (0, 3, 3, 3)]
    ))  # fmt: skip


def test_more_rows_than_a_grid_has(gpu):
    sdfg = one_map(
        {"i": "0:M", "j": "0:N"}, {"a": "A[i]"}, "b = a + 1", {"b": summed("B[i, j]")},
        A=(["M"], df.uint8), B=(["M", "N"], df.uint8),
    )  # fmt: skip
    rows = 65535 * 16 + 11
    a, b = rng.integers(0, 99, rows, np.uint8), np.zeros((rows, 65), np.uint8)
    sdfg.compile(target="cuda")(A=a, B=b)
    assert (b == a[:, None] + 1).all()
    assert not gpu or gpu.launches[0][0][1] == 65535


@pytest.mark.parametrize("margin", [1, 31])
def test_the_warps_of_a_stencil_start_on_a_line_of_the_cache(gpu, margin):
    sdfg = one_map(
        {"i": "1:M", "j": f"{margin}:N"}, {"a": "A[i - 1, j]", "b": "A[i, j - 1]"}, "c = a - b", {"c": "B[i, j]"},
        A=(["M", "N"], df.float32), B=(["M", "N"], df.float32),
    )  # fmt: skip
    program = sdfg.compile(target="cuda")
    for shape in [(19, 640), (18, 641), (11, 40)]:
        a, b, expected = rng.random(shape, np.float32), to_device(np.ones(shape, "f")), np.ones(shape, "f")
        program(A=a, B=b)
        expected[1:, margin:] = a[:-1, margin:] - a[1:, margin - 1 : -1]
        np.testing.assert_array_equal(b.to_numpy(), expected)
    # From the margin on, 641 columns would fit five blocks of 128.
    assert not gpu or [grid[0] for grid, block, _ in gpu.launches if block == (128, 2, 1)] == [5, 6, 1]


def test_an_index_above_32_bits(gpu):
    sdfg = one_map({"i": "S:S + 600"}, {}, "b = i * 3", {"b": "B[i - S]"}, B=([600], df.int64), symbols="S")
    agrees(sdfg, {"B": np.zeros(600, np.int64), "S": 2**40})
    far = one_map({"i": "0:3"}, {}, "b = i + 1", {"b": "B[i]"}, B=([3], df.int8, {"strides": [2**31 + 5]}))
    far.compile(target="cuda")(B=(b := np.zeros(3, np.int8)))
    assert b.tolist() == [1, 2, 3]


def test_triangles_and_tiles(gpu):
    arrays = {"A": (["N", "N"], df.float64), "B": (["N", "N"], df.float64)}
    sdfg = one_map({"i": "0:N", "j": "0:i + 1"}, {"a": "A[j, i]"}, "b = a * 2", {"b": "B[i, j]"}, **arrays)
    tiled = one_map({"i": "1:N", "j": "0:N"}, {"a": "A[j, i]"}, "b = a * 2", {"b": "B[i, j]"}, **arrays)
    assert tiled.apply_transformations(MapTiling, options={"tile_sizes": (8, 16)})
    for one in (sdfg, tiled):
        agrees(one, *({"A": rng.random((n, n)), "B": np.zeros((n, n)), "N": n} for n in (0, 1, 37)))
    assert not gpu or all(math.prod(block) == 256 for _, block, _ in gpu.launches)


def test_a_sum_takes_one_atomic_for_each_block(gpu):
    sdfg = one_map(
        {"i": "0:N"}, {"a": "A[i]"}, "s = a", {"s": summed("S[0]")}, A=(["N"], df.float32), S=([1], df.float32)
    )
    program, a, total = sdfg.compile(target="cuda"), rng.random(9000, np.float32), np.ones(1, np.float32)
    program(A=a, S=total)
    np.testing.assert_allclose(total, 1 + a.sum(dtype=float), rtol=1e-5)
    assert not gpu or (gpu.count("atomics") == gpu.launches[0][0][0] == 5 and gpu.count("shuffles") > 0)
    program(A=np.full(2000, 1e-44, np.float32), S=(tiny := np.zeros(1, np.float32)))
    assert tiny[0] == np.float32(1e-44) * 2000


def test_every_kind_of_reduction(gpu):
    kinds = {
        "a + b": ["int8", "uint16", "int64", "complex64", "complex128"], "a * b": ["int32"],
        "min(a, b)": ["int16", "uint32", "int64", "float32"], "max(a, b)": ["uint8", "int32", "uint64", "float64"],
        "a | b": ["bool", "int32"], "a & b": ["uint64"], "a ^ b": ["int8", "int64"],
    }  # fmt: skip
    cases = [(f"lambda a, b: {wcr}", np.dtype(name)) for wcr, names in kinds.items() for name in names]
    sdfg, arguments = graph(I=([300], df.int64)), {"I": rng.integers(0, 3, 300)}
    state = sdfg.add_state()
    inputs, outputs, code = {"at": "I[i]"}, {}, []
    for n, (wcr, dtype) in enumerate(cases):
        for name, size in ((f"A{n}", 300), (f"S{n}", 1), (f"H{n}", 3)):
            sdfg.add_array(name, [size], dtype)
            arguments[name] = (rng.choice([1, -1, 1, 1, 3] if dtype.kind in "iu" else [1, -1, 0.5, 2], size)).astype(
                dtype
            )
        inputs[f"a{n}"] = f"A{n}[i]"
        outputs |= {f"s{n}": summed(f"S{n}[0]", wcr), f"h{n}": summed(f"H{n}[0:3]", wcr)}
        code += [f"s{n} = a{n}", f"h{n}[at] = a{n}"]
    mapped(state, {"i": "0:300"}, inputs, "\n".join(code), outputs)
    agrees(sdfg, arguments)
    assert not gpu or gpu.count("shuffles") > 0


@pytest.mark.parametrize("kept", ["i", "j"])
def test_sums_along_an_axis(gpu, kept):
    sdfg = one_map(
        {"i": "0:M", "j": "0:N"}, {"a": "A[i, j]"}, "s = a", {"s": summed(f"S[{kept}]")},
        A=(["M", "N"], df.int64), S=(["M" if kept == "i" else "N"], df.int64),
    )  # fmt: skip
    program = sdfg.compile(target="cuda")
    for shape in [(3, 9000), (9000, 3), (40, 70), (300, 5), (0, 4), (4, 0)]:
        a, sums = rng.integers(-9, 9, shape), np.ones(shape[kept == "j"], np.int64)
        program(A=a, S=sums)
        np.testing.assert_array_equal(sums, 1 + a.sum(axis=int(kept == "i")))
    assert not gpu or ({block[0] for _, block, _ in gpu.launches} >= {1, 256} and gpu.count("atomics") < 11000)


def test_a_histogram_gathers_in_shared_memory(gpu):
    sdfg = one_map(
        {"i": "0:N"}, {"at": "I[i]"}, "h[at] = 1", {"h": summed("H[0:K]")}, I=(["N"], df.int64), H=(["K"], df.int32)
    )
    program = sdfg.compile(target="cuda")
    for bins in (7, 4096, 4097):
        at, counts = rng.integers(0, bins, 3000), np.zeros(bins, np.int32)
        program(I=at, H=counts)
        np.testing.assert_array_equal(counts, np.bincount(at, minlength=bins))
    at[1234] = 5000
    with pytest.raises(IndexError, match="5000"):
        program(I=at, H=counts)


def softmax():
    """Each row has a maximum, a transient of its own, and a sum."""
    row = graph("row", x=(["N"], df.float64), y=(["N"], df.float64), e=(["N"], df.float64, {"transient": True}))
    for name in ("top", "total"):
        row.add_scalar(name, df.float64, transient=True)
    first = row.add_state()
    mapped(first, {"j": "0:N"}, {"a": "x[j]"}, "m = a", {"m": summed("top[0]", "lambda a, b: max(a, b)")})
    second = row.add_state_after(first)
    outputs = {"b": "e[j]", "s": summed("total[0]")}
    mapped(second, {"j": "0:N"}, {"a": "x[j]", "m": "top[0]"}, "b = math.exp(a - m)\ns = b", outputs)
    mapped(
        row.add_state_after(second), {"j": "0:N"}, {"a": "e[N - 1 - j]", "s": "total[0]"}, "b = a / s", {"b": "y[j]"}
    )
    sdfg = graph(X=(["M", "N"], df.float64), Y=(["M", "N"], df.float64))
    state = sdfg.add_state()
    nested(state, row, {"x": "X[i, 0:N]"}, {"y": "Y[i, 0:N]"}, maps=[state.add_map("rows", {"i": "0:M"})])
    return sdfg


def test_a_team_shares_the_loops_of_a_row(gpu):
    program = softmax().compile(target="cuda")
    for shape in [(11, 70), (2, 1500), (300, 5)]:
        x, y = rng.random(shape), np.zeros(shape)
        program(X=x, Y=y)
        np.testing.assert_allclose(y, (np.exp(x) / np.exp(x).sum(1, keepdims=True))[:, ::-1])
    assert not gpu or [block for _, block, _ in gpu.launches] == [(32, 8, 1), (256, 1, 1), (1, 256, 1)]


def test_a_failure_in_a_team_leaves_nobody_at_a_barrier(gpu):
    row = graph("row", at=(["N"], df.int64), x=([5], df.float64), s=([1], df.float64))
    mapped(row.add_state(), {"j": "0:N"}, {"k": "at[j]", "v": "x[0:5]"}, "t = v[k]", {"t": summed("s[0]")})
    sdfg = graph(I=(["M", "N"], df.int64), X=([5], df.float64), S=(["M"], df.float64), T=([1], df.float64))
    state = sdfg.add_state()
    nested(state, row, {"at": "I[i, 0:N]", "x": "X"}, {"s": "S[i]"}, maps=[state.add_map("rows", {"i": "0:M"})])
    single(sdfg.add_state_after(state), {}, "t = 1", {"t": "T[0]"})
    program, x = sdfg.compile(target="cuda"), rng.random(5)
    for shape in [(9, 40), (2, 1100)]:
        at, sums, after = rng.integers(0, 5, shape), np.zeros(shape[0]), df.gpu.to_device(np.zeros(1))
        program(I=at, X=x, S=sums, T=np.zeros(1))
        np.testing.assert_allclose(sums, x[at].sum(1))
        at[1, 17] = -3
        with pytest.raises(IndexError, match="-3"):
            program(I=at, X=x, S=sums, T=after)
        assert after.to_numpy() == 0


def test_what_must_keep_its_order_does(gpu):
    along = one_map(
        {"i": "1:N", "j": "0:N"},
        {"a": "A[i - 1, j]", "b": "A[i, j]"},
        "c = a + b",
        {"c": "A[i, j]"},
        A=(["N", "N"], df.int64),
    )
    wave = one_map(
        {"i": "1:N", "j": "1:N"},
        {"a": "A[i - 1, j]", "b": "A[i, j - 1]"},
        "c = a + b",
        {"c": "A[i, j]"},
        A=(["N", "N"], df.int64),
    )
    last = one_map({"i": "0:N", "j": "0:N"}, {}, "c = i * N + j", {"c": "A[0, 0]"}, A=(["N", "N"], df.int64))
    for sdfg in (along, wave, last):
        agrees(sdfg, {"A": rng.integers(0, 9, (20, 20)), "N": 20})
    assert not gpu or [math.prod(block) for _, block, _ in gpu.launches] == [
        256,
        1,
        256,
        1,
    ]  # the third gathers A[1:, 1:]


def jacobi(condition="t < T"):
    sdfg = graph(A=(["N", "N"], df.float64), B=(["N", "N"], df.float64, {"transient": True}), symbols="T")
    inner, first = {"i": "1:N - 1", "j": "1:N - 1"}, sdfg.add_state()
    around = {"n": "A[i - 1, j]", "s": "A[i + 1, j]", "w": "A[i, j - 1]", "e": "A[i, j + 1]"}
    mapped(first, inner, around, "b = (n + s + w + e) / 4", {"b": "B[i, j]"})
    mapped(second := sdfg.add_state_after(first), inner, {"b": "B[i, j]"}, "a = b", {"a": "A[i, j]"})
    sdfg.add_loop(sdfg.add_state(is_start_block=True), first, None, "t", "0", condition, "t + 1", second)
    return sdfg


def test_a_state_loop_leaves_its_data_on_the_device(gpu):
    agrees(jacobi(), {"A": rng.random((21, 21)), "N": 21, "T": 5})
    assert not gpu or (len(gpu.launches) <= 11 and gpu.uploaded <= 21 * 21 * 8 and gpu.downloaded == 19 * 19 * 8)


def test_a_state_loop_that_looks_at_data(gpu):
    a = np.ones((9, 9))
    a[1:-1, 1:-1] = 0
    agrees(jacobi("t < T and A[4, 4] < 0.5"), {"A": a, "N": 9, "T": 99})
    assert 0.5 <= a[4, 4] < 0.6


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_matrix_products(gpu, dtype):
    sdfg = one_map(
        {"b": "0:2", "i": "0:M", "j": "0:N", "k": "0:K"}, {"x": "A[b, i, k]", "y": "B[j, k]"}, "z = 2 * x * y",
        {"z": summed("C[b, i, j]")}, A=([2, "M", "K"], dtype), B=(["N", "K"], dtype), C=([2, "M", "N"], dtype),
    )  # fmt: skip
    program, unit = sdfg.compile(target="cuda"), 1j if dtype == "complex128" else 1
    for m, n, k in [(70, 65, 37), (5, 4, 90), (40, 40, 0)]:
        a, b, c = (
            (rng.integers(-3, 4, s) + unit * rng.integers(0, 2, s)).astype(dtype)
            for s in [(2, m, k), (n, k), (2, m, n)]
        )
        expected = c + 2 * a @ b.T
        program(A=a, B=b, C=c)
        np.testing.assert_array_equal(c, expected)
    assert not gpu or gpu.launches[0][0] == (4, 2, 1)


UNARY = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf"
UNARY += " erfc gamma lgamma np.floor np.ceil np.trunc rint abs sign signbit isnan isinf isfinite int32 uint64"
BINARY = "minimum maximum fmin fmax hypot atan2 fmod copysign nextafter min"
OPERATIONS = {
    "f": [
        *(f"{name}(a)" for name in UNARY.split()), *(f"{name}(a, b)" for name in BINARY.split()),
        "a // b", "a % b", "a / b", "a ** b", "a ** 1.5", "a + math.inf", "a if b < 0 else math.nan",
    ],
    "i": [
        "a + b", "a - b", "a * b", "-a", "abs(a)", "a // (b or 1)", "a % (b or 1)", "a // 4", "a % 8", "a << (b & 127)",
        "a >> (b & 127)", "gcd(a, b)", "a ** (b & 7)", "~a", "a + 1 > a", "sign(a)", "fmod(a, b)",
    ],
    "c": [
        "a + b", "a * b", "a / b", "-a", "abs(a)", "conj(a)", "a.real", "a.imag", "a == b", "exp(a)", "log(a)",
        "sqrt(a)", "sin(a)", "cos(a)", "sinh(a)", "cosh(a)", "a ** b", "complex64(a)", "isnan(a)", "isinf(a)",
        "bool(a)", "a * 2.5j",
    ],
}  # fmt: skip


@pytest.mark.parametrize("name", ["float32", "float64", "int8", "uint16", "int32", "int64", "complex64", "complex128"])
def test_numbers_mean_what_they_mean_in_numpy(gpu, name):
    dtype = np.dtype(name)
    if dtype.kind in "iu":
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 3, 77, *[-1, -7] * (dtype.kind == "i")]
    else:
        values = (
            [0, -0.0, 1, -7, 0.3, 2.5, math.inf, -math.inf, math.nan]
            if dtype.kind == "f"
            else [1, -4, 0.5 + 2j, -1.5 - 0.25j, 3j]
        )
    operations, (a, b) = OPERATIONS[dtype.kind.replace("u", "i")], np.meshgrid(*[np.array(values, dtype)] * 2)
    sdfg = one_map(
        {"i": "0:N"}, {"a": "A[i]", "b": "B[i]"}, "\n".join(f"c[{n}] = {text}" for n, text in enumerate(operations)),
        {"c": f"C[i, 0:{len(operations)}]"}, A=(["N"], dtype), B=(["N"], dtype), C=(["N", len(operations)], dtype),
    )  # fmt: skip
    agrees(sdfg, {"A": a.ravel(), "B": b.ravel(), "C": np.zeros((a.size, len(operations)), dtype), "N": a.size})


def test_constants_scalars_and_awkward_names(gpu):
    sdfg = graph(threadIdx=(["größe"], df.complex128), fault=([1], df.complex128), symbols=["launch"])
    sdfg.add_constant("table", np.array([1.5, np.inf, -2]))
    for name, dtype in (("z", df.complex128), ("flag", df.bool), ("small", df.int8), ("half", df.float32)):
        sdfg.add_scalar(name, dtype)
    state = sdfg.add_state()
    code = "b = z + table[i % 3] + (small if flag else 0) + half + launch"
    mapped(state, {"i": "0:größe"}, {}, code, {"b": "threadIdx[i]"}, name="__real__")
    single(
        sdfg.add_state_after(state), {"a": "threadIdx[0]"}, "b = a * table[2] if a.real > 0 else a", {"b": "fault[0]"}
    )
    arrays = {"threadIdx": np.zeros(40, complex), "fault": np.zeros(1, complex), "größe": 40}
    agrees(sdfg, arrays | {"z": 1 + 2j, "flag": True, "small": -3, "half": 0.5, "launch": 9})


def test_printing_keeps_its_order(gpu, capfd):
    sdfg = one_map({"i": "0:3"}, {"a": "A[i]"}, 'printf("%d\\n", a)\nb = a + 1', {"b": "A[i]"}, A=([3], df.int64))
    sdfg.compile(target="cuda")(A=(a := np.array([5, 6, 7])))
    assert capfd.readouterr().out == "5\n6\n7\n" and a.tolist() == [6, 7, 8]


def test_what_cannot_run_is_refused_by_name():
    sdfg = one_map({"i": "0:3"}, {"a": "A[i]"}, "b = asin(a)", {"b": "A[i]"}, A=([3], df.complex128))
    with pytest.raises(df.gpu.UnsupportedError, match="arcsin of a complex"):
        sdfg.generate_code(target="cuda")
    sdfg = graph(A=([3], df.float64))
    sdfg.add_stream("queue", df.float64, transient=True)
    state = sdfg.add_state()
    mapped(state, {"i": "0:3"}, {}, "b = i", {"b": "queue[0]"})
    state.add_nedge(state.sink_nodes()[0], state.add_write("A"), df.Memlet("A"))
    with pytest.raises(df.gpu.UnsupportedError, match="the stream 'queue'"):
        sdfg.generate_code(target="cuda")


def test_a_small_factor_keeps_a_product_from_overflowing(gpu):
    arrays = {name: (["N", "N"], df.float64) for name in "ABC"}
    axes, inputs = dict.fromkeys("ijk", "0:N"), {"a": "A[i, k]", "b": "B[k, j]"}
    sdfg = one_map(axes, inputs, "c = a * b * 0.001", {"c": summed("C[i, j]")}, **arrays)
    a, c = np.full((40, 40), 1e154), np.zeros((40, 40))
    sdfg.compile(target="cuda")(A=a, B=a.copy(), C=c)
    np.testing.assert_allclose(c, 4e306)


def test_a_long_product_with_a_scaled_operand(gpu):
    def product(x, a, b):
        return (x * a) @ b

    a, b = (rng.uniform(1e20, 2e20, shape).astype(np.float32) for shape in ((32, 1100), (1100, 33)))
    np.testing.assert_allclose(df.jit(product, target="cuda")(1e-20, a, b), product(1e-20, a, b), rtol=1e-5)


@pytest.mark.parametrize(("target", "axis"), [("S[0]", None), ("S[i]", 1), ("S[j]", 0)])
def test_parts_of_floating_point_sums_are_gathered_in_a_fixed_order(gpu, target, axis):
    arrays = {"A": (["M", "N"], df.float64), "S": (["K"], df.float64)}
    sdfg = one_map({"i": "0:M", "j": "0:N"}, {"a": "A[i, j]"}, "s = a", {"s": summed(target)}, **arrays)
    program = sdfg.compile(target="cuda")
    for shape in [(2, 9000), (2000, 9), (40, 70), (0, 4)]:
        a = rng.integers(-9, 9, shape).astype(float)
        sums = np.ones(np.size(a.sum(axis)))
        program(A=a, S=sums)
        np.testing.assert_array_equal(sums, np.ravel(1 + a.sum(axis)))
    assert "df_is_last(&" in sdfg.generate_code(target="cuda")[0].code
