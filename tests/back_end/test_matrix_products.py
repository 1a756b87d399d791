import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from layouts import random_values, same_view, scattered, without_fall_back
from support import graph, mapped, run_both

import dataflow as df
from codegen.expr import TRUE
from dataflow.compiler.lower import routines

SUM = "lambda a, b: a + b"


def contraction(spec, dtype=df.float64, code="c = a * b", wcr=SUM, strided=False, **options):
    """A map for a product in the notation of `numpy.einsum`. The size of axis `i` is `Ni`."""
    left, right, target = spec.replace("->", ",").split(",")
    arrays = {
        name: ([f"N{i}" for i in axes], dtype, {"strides": [f"{name}_{i}" for i in axes]} if strided else {})
        for name, axes in zip("ABC", (left, right, target), strict=True)
    }
    sdfg = graph(**arrays)
    inputs = {"a": f"A[{', '.join(left)}]", "b": f"B[{', '.join(right)}]"}
    ranges = {i: f"0:N{i}" for i in dict.fromkeys(left + right + target)}
    mapped(sdfg.add_state(), ranges, inputs, code, {"c": df.Memlet(f"C[{', '.join(target)}]", wcr=wcr)}, **options)
    return sdfg


def matrices(rows=37, columns=41, terms=43, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [random_values(rng, shape, dtype) for shape in ((rows, terms), (terms, columns), (rows, columns))]


def goes_to_blas(sdfg):
    return any(f"df_call_{name}" in sdfg.generate_code()[0].code for name in ("product", "tiles"))


@pytest.mark.parametrize(
    ("spec", "dtype"),
    [
        *(("ik,kj->ij", dtype) for dtype in ("float32", "float64", "complex64", "complex128")),
        ("bik,bkj->bij", "float32"),
        ("bik,kj->bij", "float64"),
        ("ikl,ljk->ji", "float64"),
        ("ikl,kj->ijb", "float64"),
    ],
)
@pytest.mark.parametrize("prefer_blas", [False, True])
def test_any_layout_goes_to_a_routine(spec, dtype, prefer_blas, monkeypatch):
    without_fall_back(monkeypatch)
    if prefer_blas:
        monkeypatch.setattr(routines, "_worth_blas", lambda *_: TRUE)
    compiled, rng = contraction(spec, dtype, "c = -a * b * 2", strided=True).compile(), np.random.default_rng(1)
    subscripts = spec.replace("->", ",").split(",")
    for _ in range(40):
        sizes = {i: rng.choice([1, 2, 5, 24] if i in "bl" else [32, 33, 47, 70]) for i in "ijkbl"}
        (a, _), (b, _), (c, memory) = (scattered(rng, [sizes[i] for i in axes], dtype) for axes in subscripts)
        expected = memory.copy()
        product = np.einsum(spec.replace("->ijb", "->ij"), a, b, optimize=True)
        same_view(c, memory, expected)[...] -= 2 * product.reshape(product.shape + (1,) * (c.ndim - product.ndim))
        strides = {
            f"{name}_{i}": stride // array.itemsize
            for name, axes, array in zip("ABC", subscripts, (a, b, c), strict=True)
            for i, stride in zip(axes, array.strides, strict=True)
        }
        compiled(A=a, B=b, C=c, **strides)
        assert np.array_equal(memory, expected), (sizes, strides)


@pytest.mark.parametrize("sizes", [(301, 270, 600), (7, 530, 257), (24, 512, 30), (520, 515, 510)])
def test_products_of_several_blocks(sizes, monkeypatch):
    without_fall_back(monkeypatch)
    a, b, c = matrices(*sizes)
    expected = c + a @ b
    contraction("ik,kj->ij")(A=a, B=b, C=c)
    assert np.array_equal(c, expected)


@pytest.mark.parametrize("reads", [("i, k", "j, k"), ("k, i", "k, j"), ("i, k", "k, j")])
def test_a_matrix_times_itself(reads, monkeypatch):
    without_fall_back(monkeypatch)
    sdfg = graph(A=(["N", "N"], df.float64), C=(["N", "N"], df.float64))
    mapped(state := sdfg.add_state(), dict.fromkeys("ij", "0:N"), {}, "c = 0", {"c": "C[i, j]"})
    inputs, target = {"a": f"A[{reads[0]}]", "b": f"A[{reads[1]}]"}, df.Memlet("C[i, j]", wcr=SUM)
    mapped(sdfg.add_state_after(state), dict.fromkeys("ijk", "0:N"), inputs, "c = a * b", {"c": target})
    a, _, c = matrices(141, 141, 141)
    sdfg(A=a, C=c)
    assert np.array_equal(c, np.einsum(f"{reads[0].replace(', ', '')},{reads[1].replace(', ', '')}->ij", a, a))


@pytest.mark.parametrize("sizes", [(0, 5, 5), (5, 5, 0), (3, 4, 5), (1, 200, 200), (300, 2, 300), (200, 200, 1)])
def test_empty_tiny_and_thin_products(sizes):
    a, b, c = matrices(*sizes)
    expected = c + a @ b
    contraction("ik,kj->ij")(A=a, B=b, C=c)
    assert np.array_equal(c, expected)


def test_windows_and_a_factor_from_memory(monkeypatch):
    without_fall_back(monkeypatch)
    sdfg = graph(**dict.fromkeys("ABC", ([100, 100], df.float64)), F=([3], df.float64))
    inputs = {"a": "A[i + 3, 2 * k]", "b": "B[99 - j, k + 1]", "f": "F[1]"}
    ranges = {"k": "0:50", "j": "10:90:2", "i": "5:65"}
    mapped(sdfg.add_state(), ranges, inputs, "t = a * f\nc = t * b", {"c": df.Memlet("C[i, j]", wcr=SUM)})
    a, b, c = matrices(100, 100, 100)
    expected = c.copy()
    expected[5:65, 10:90:2] += 0.5 * a[8:68, ::2] @ b[89:9:-2, 1:51].T
    sdfg(A=a, B=b, C=c, F=np.array([9, 0.5, 9]))
    assert np.array_equal(c, expected)


def row_by_column(code, wcr=None):
    sdfg = graph(A=(["M", "K"], df.float64), B=(["K", "N"], df.float64), C=(["M", "N"], df.float64))
    inputs = {"a": "A[i, 0:K]", "b": "B[0:K, j]"}
    mapped(sdfg.add_state(), {"i": "0:M", "j": "0:N"}, inputs, code, {"c": df.Memlet("C[i, j]", wcr=wcr)})
    return sdfg


@pytest.mark.parametrize("wcr", [None, SUM])
def test_a_sum_in_the_tasklet(wcr, monkeypatch):
    without_fall_back(monkeypatch)
    a, b, c = matrices()
    c[0, 0] = np.nan
    expected = 3 * a @ b + (c if wcr else 0)
    row_by_column("s = 0.0\nfor k in range(K):\n    s += a[k] * b[k]\nc = 3 * s", wcr)(A=a, B=b, C=c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(("rows", "value", "terms"), [(37, 0, 43), (37, 0, 0), (36, 0, 43), (37, 1, 43)])
def test_clearing_the_target_first(rows, value, terms, monkeypatch):
    if (rows, value, terms) == (37, 0, 43):
        without_fall_back(monkeypatch)
    sdfg = contraction("ik,kj->ij")
    ranges = {"j": "0:Nj", "i": f"0:Ni - {37 - rows}"}
    mapped(sdfg.add_state_before(sdfg.start_state), ranges, {}, f"c = {value}", {"c": "C[i, j]"})
    a, b, c = matrices(terms=terms)
    c[0, 0] = np.nan
    expected = np.where(np.arange(37)[:, None] < rows, value, c) + a @ b
    sdfg(A=a, B=b, C=c)
    assert np.array_equal(c, expected)


def test_products_inside_a_map_on_threads():
    sdfg = graph(**dict.fromkeys("ABC", (["T", 40, 40], df.float64)))
    state = sdfg.add_state()
    entry, exit = state.add_map("each", {"t": "0:T"}, df.ScheduleType.CPU_Multicore)
    inner = state.add_nested_sdfg(contraction("ik,kj->ij"), sdfg, {"A", "B"}, {"C"}, {"Ni": 40, "Nj": 40, "Nk": 40})
    for name in "AB":
        state.add_memlet_path(
            state.add_read(name), entry, inner, dst_conn=name, memlet=df.Memlet(f"{name}[t, 0:40, 0:40]")
        )
    state.add_memlet_path(
        inner, exit, state.add_write("C"), src_conn="C", memlet=df.Memlet("C[t, 0:40, 0:40]", wcr=SUM)
    )
    a, b, c = random_values(np.random.default_rng(2), (3, 9, 40, 40), np.float64)
    expected = c + a @ b
    sdfg(A=a, B=b, C=c)
    assert goes_to_blas(sdfg) and np.array_equal(c, expected)


def test_reading_the_target_and_adding_is_a_sum_too(monkeypatch):
    without_fall_back(monkeypatch)
    sdfg = graph(A=(["M", "K"], df.float64), B=(["K", "N"], df.float64), C=(["M", "N"], df.float64))
    inputs = {"a": "A[i, k]", "b": "B[k, j]", "old": "C[i, j]"}
    mapped(sdfg.add_state(), {"i": "0:M", "j": "0:N", "k": "0:K"}, inputs, "c = old + a * b", {"c": "C[i, j]"})
    a, b, c = matrices()
    expected = c + a @ b
    sdfg(A=a, B=b, C=c)
    assert np.array_equal(c, expected)


@pytest.mark.parametrize("dtype", [df.float64, df.complex128])
def test_a_small_factor_keeps_the_sum_from_overflowing(dtype):
    sdfg = contraction("ik,kj->ij", dtype, code="c = a * b * 0.001")
    assert goes_to_blas(sdfg)
    compiled = sdfg.compile()
    for size in (1, 5e151):
        a, b, c = matrices(terms=200, dtype=dtype.type)
        expected = c + (a * size * 0.001) @ (b * size)
        compiled(A=a * size, B=b * size, C=c)
        np.testing.assert_allclose(c, expected, rtol=1e-12, equal_nan=False)


@pytest.mark.parametrize("factor", [1.0, 0.0, np.inf])
def test_nan_and_infinity_survive(factor):
    sdfg = contraction("ik,kj->ij", code="c = a * b * f")
    sdfg.add_symbol("f", df.float64)
    a, b, c = matrices()
    a[1, 2], a[3, 4], b[2], c[5, 6] = np.nan, np.inf, 0, np.nan
    with np.errstate(invalid="ignore"):
        expected = c + (a[:, :, None] * b * factor).sum(axis=1)
    sdfg(A=a, B=b, C=c, f=factor)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    "build",
    [
        lambda: contraction("ik,kj->ij", df.int64),
        lambda: contraction("ik,kj->ij", code="c = a + b"),
        lambda: contraction("ik,kj->ij", code="c = a * b * k"),
        lambda: contraction("ik,kj->ij", code="c = a * b * a"),
        lambda: contraction("ik,kj->ij", wcr=None),
        lambda: contraction("ik,kj->ij", wcr="lambda a, b: max(a, b)"),
        lambda: contraction("ik,kj->ij", schedule=df.ScheduleType.Sequential),
        lambda: row_by_column("s = 1.0\nfor k in range(K):\n    s += a[k] * b[k]\nc = s"),
        lambda: row_by_column("s = 0.0\nfor k in range(K):\n    s += a[k] * b[k]\nc = s * s"),
        lambda: row_by_column("s = 0.0\nfor k in range(K):\n    s += a[k] * b[k] * s\nc = s"),
        lambda: row_by_column("s = 0.0\nfor k in range(min(i, K)):\n    s += a[k] * b[k]\nc = s"),
    ],
)
def test_other_nests_keep_their_loops(build):
    sdfg = build()
    assert not goes_to_blas(sdfg)
    a, b, c = matrices(5, 6, 7, sdfg.arrays["A"].dtype)
    sizes = {"Ni": 5, "Nj": 6, "Nk": 7} if "Ni" in sdfg.symbols else {"M": 5, "N": 6, "K": 7}
    run_both(sdfg, A=a, B=b, C=c, **sizes)


def test_a_product_that_reads_its_target_keeps_its_loops():
    sdfg = graph(A=(["N", "N"], df.float64), C=(["N", "N"], df.float64))
    ranges, target = dict.fromkeys("ijk", "0:N"), df.Memlet("C[i, j]", wcr=SUM)
    mapped(sdfg.add_state(), ranges, {"a": "A[i, k]", "b": "C[k, j]"}, "c = a * b", {"c": target})
    a, _, c = matrices(4, 4, 4)
    assert not goes_to_blas(sdfg)
    run_both(sdfg, A=a, C=c, N=4)


@pytest.mark.parametrize("step", [0, 20, 41])
def test_rows_of_the_target_that_overlap_lose_nothing(step):
    sdfg = graph(A=([37, 43], df.float64), B=([43, 41], df.float64), C=([37 * 41], df.float64), symbols=["S"])
    ranges, target = {"i": "0:37", "j": "0:41", "k": "0:43"}, df.Memlet("C[i * S + j]", wcr=SUM)
    mapped(sdfg.add_state(), ranges, {"a": "A[i, k]", "b": "B[k, j]"}, "c = a * b", {"c": target})
    (a, b, _), (result, expected) = matrices(), np.zeros((2, 37 * 41))
    for i, row in enumerate(a @ b):
        expected[i * step : i * step + 41] += row
    sdfg(A=a, B=b, C=result, S=step)
    assert np.array_equal(result, expected)


def test_scipy_is_imported_by_the_first_large_product():
    script = """
import sys
sys.path.append("back_end")
from test_matrix_products import contraction, matrices
compiled = contraction("ik,kj->ij").compile()
for size in (64, 512):
    compiled(**dict(zip("ABC", matrices(size, size, size))))
    print("scipy" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True"], done.stderr


@pytest.mark.parametrize("prefer_blas", [False, True])
def test_a_scale_stays_with_its_operand(prefer_blas, monkeypatch):
    """Taken out of the sum, it would come after the overflow."""
    without_fall_back(monkeypatch)
    if prefer_blas:
        monkeypatch.setattr(routines, "_worth_blas", lambda *_: TRUE)
    a = np.random.default_rng(0).uniform(1e20, 2e20, (60, 60)).astype(np.float32)

    def products(x, a):
        return (x * a) @ a, a[::-1] @ (a.T * x), (x * a)[:, ::2] @ -(a * x)[::2]

    for found, expected in zip(df.jit(products)(1e-20, a), products(1e-20, a), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)
