"""Maps give NumPy's results when their iterations are spread over threads and vector lanes."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import graph, mapped

import dataflow as df

THREADS = {"schedule": df.ScheduleType.CPU_Multicore}
SUM, MAX, MIN = "lambda a, b: a + b", "lambda a, b: max(a, b)", "lambda a, b: min(a, b)"
ORDERED = {np.add: SUM, np.multiply: "lambda a, b: a * b", np.minimum: MIN, np.maximum: MAX}
BITWISE = {
    np.bitwise_and: "lambda a, b: a & b",
    np.bitwise_or: "lambda a, b: a | b",
    np.bitwise_xor: "lambda a, b: a ^ b",
}
LOGICAL = {np.logical_and: "lambda a, b: a and b", np.logical_or: "lambda a, b: a or b"}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
LENGTHS = (0, 1, 2, 31, 32, 33, 64, 65, 1000)
"""Around the number of threads and of lanes."""
LINE, SQUARE = {"i": "0:N"}, {"i": "0:N", "j": "0:M"}
VECTOR, MATRIX = (["N"], df.float64), (["N", "M"], df.float64)


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(np.float64)


def one_map(ranges, inputs, code, outputs, options=THREADS, **arrays):
    sdfg = graph(symbols=["N"], **arrays)
    mapped(sdfg.add_state(), ranges, inputs, code, outputs, **options)
    return sdfg.compile()


def into(target, wcr=SUM, **options):
    return {"y": df.Memlet(target, wcr=wcr, **options)}


def uses_threads(program):
    return "omp parallel" in program.code


def samples(dtype, ufunc, length):
    """Values whose reduction depends on nearly every one of them."""
    random, dtype = np.random.default_rng(length), np.dtype(dtype)
    if dtype.kind == "b":
        return (np.arange(length) == 40) ^ (ufunc in (np.multiply, np.minimum, np.bitwise_and, np.logical_and))
    if dtype.kind in "fc":
        values = 1 + random.uniform(-0.05, 0.05, length)
        return (values + 0.05j * random.random(length) if dtype.kind == "c" else values).astype(dtype)
    values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, length, dtype)
    if ufunc in (np.bitwise_and, np.bitwise_or):
        values[random.random(length) * length > 3] = ~dtype.type(0) if ufunc is np.bitwise_and else 0
    return values | 1 if ufunc is np.multiply else values


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, "float32", "float64", "complex64", "complex128"])
def test_every_reduction(dtype):
    kinds = {"b": ORDERED | BITWISE | LOGICAL, "f": ORDERED, "c": dict(list(ORDERED.items())[:2])}
    reductions = kinds.get(np.dtype(dtype).kind, ORDERED | BITWISE)
    sdfg = graph(A=([len(reductions), "N"], np.dtype(dtype)), Y=([len(reductions)], np.dtype(dtype)))
    state = None
    for row, wcr in enumerate(reductions.values()):
        state = sdfg.add_state_after(state) if state else sdfg.add_state()
        mapped(state, LINE, {"a": f"A[{row}, i]"}, "y = a", into(f"Y[{row}]", wcr), **THREADS)
    program = sdfg.compile()
    assert uses_threads(program)
    for length in LENGTHS:
        values = np.array([samples(dtype, ufunc, length + 1) for ufunc in reductions])
        result = values[:, 0].copy()
        program(A=values[:, 1:].copy(), Y=result)
        expected = np.array([ufunc.reduce(row, dtype=dtype) for ufunc, row in zip(reductions, values, strict=True)])
        if result.dtype.kind in "fc":
            np.testing.assert_allclose(result, expected, rtol=1000 * np.finfo(dtype).eps)
        else:
            np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.minimum, np.maximum, np.add])
def test_nan_and_infinities_survive_wherever_they_stand(ufunc, dtype):
    program = one_map(LINE, {"a": "A[i]"}, "y = a", into("Y[0]", ORDERED[ufunc]), A=(["N"], dtype), Y=([1], dtype))
    for special in (np.nan, np.inf, -np.inf):
        for at in range(150):
            values = whole_numbers(150).astype(dtype)
            values[at] = special
            result = values[:1].copy()
            program(A=values[1:], Y=result)
            np.testing.assert_array_equal(result, ufunc.reduce(values))


@pytest.mark.parametrize("bins", [1, 7, 100_000])
def test_histogram(bins):
    arrays = {"A": (["N"], df.int32), "H": (["M"], df.int64)}
    program = one_map(LINE, {"a": "A[i]"}, "y[a] = 1", into("H[0:M]", dynamic=True), **arrays)
    assert uses_threads(program)
    values, counts = np.random.default_rng(0).integers(0, bins, 300_000, np.int32), np.arange(bins)
    program(A=values, H=counts)
    np.testing.assert_array_equal(counts, np.arange(bins) + np.bincount(values, minlength=bins))


@pytest.mark.parametrize(("target", "size", "axis"), [("Y[j]", "M", 0), ("Y[i]", "N", 1)])
@pytest.mark.parametrize("stride", [1, 2])
def test_column_and_row_sums(target, size, axis, stride):
    arrays = {"A": MATRIX, "Y": ([size], df.float64, {"strides": [stride]})}
    program = one_map(SQUARE, {"a": "A[i, j]"}, "y = a", into(target), **arrays)
    assert uses_threads(program)
    for shape in [(1, 1), (1, 70), (70, 1), (0, 5), (301, 203)]:
        values, memory = whole_numbers(*shape), np.ones((shape[1 - axis], stride))
        program(A=values, Y=memory[:, 0])
        np.testing.assert_array_equal(memory[:, 0], 1 + values.sum(axis))
        np.testing.assert_array_equal(memory[:, 1:], 1)


def test_sum_over_the_first_of_three_axes():
    arrays = {"A": ([9, "N", "M"], df.float64), "Y": MATRIX}
    program = one_map({"k": "0:9", **SQUARE}, {"a": "A[k, i, j]"}, "y = a", into("Y[i, j]"), **arrays)
    values, result = whole_numbers(9, 51, 40), np.zeros((51, 40))
    program(A=values, Y=result)
    np.testing.assert_array_equal(result, values.sum(0))


def test_overlapping_and_mixed_reductions_in_one_map():
    outputs = {"p": df.Memlet("Y[i]", wcr=SUM), "q": df.Memlet("Y[i + 1]", wcr=SUM)}
    outputs |= {"low": df.Memlet("E[0]", wcr=MIN), "high": df.Memlet("E[1]", wcr=MAX)}
    arrays = {"A": VECTOR, "Y": (["N + 1"], df.float64), "E": ([2], df.float64)}
    program = one_map(LINE, {"a": "A[i]"}, "p = a; q = 2 * a; low = a; high = a", outputs, **arrays)
    assert uses_threads(program)
    values, result, extremes = whole_numbers(50_000), np.zeros(50_001), np.zeros(2)
    program(A=values, Y=result, E=extremes)
    np.testing.assert_array_equal(result, np.convolve(values, [1, 2]))
    assert list(extremes) == [values.min(), values.max()]


def test_two_reductions_of_one_element_run_in_order():
    outputs = {"p": df.Memlet("Y[0]", wcr=SUM), "q": df.Memlet("Y[K]", wcr=MAX)}
    sdfg = graph(symbols=["K"], A=VECTOR, Y=([2], df.float64))
    mapped(sdfg.add_state(), LINE, {"a": "A[i]"}, "p = a; q = 0", outputs, **THREADS)
    values, result = np.array([-5.0] * 500 + [1.0] * 500), np.zeros(2)
    sdfg(A=values, Y=result, K=0)
    assert result[0] == 500  # the maximum keeps the total from sinking during the first half


def test_updates_under_conditions():
    code = "if a > 3:\n    y = a\nelif a < -3:\n    y = 100"
    program = one_map(LINE, {"a": "A[i]"}, code, into("Y[0]", dynamic=True), A=VECTOR, Y=([1], df.float64))
    values, result = whole_numbers(1001), np.zeros(1)
    program(A=values, Y=result)
    assert result[0] == values[values > 3].sum() + 100 * (values < -3).sum()


def test_a_running_total_is_not_spread_over_lanes():
    code = "total = 0.0\nfor k in range(N):\n    total += a[k]\n    y[k] = total"
    program = one_map({"i": "0:1"}, {"a": "A[0:N]"}, code, {"y": "Y[0:N]"}, A=VECTOR, Y=VECTOR)
    values, result = whole_numbers(200), np.zeros(200)
    program(A=values, Y=result)
    np.testing.assert_array_equal(result, values.cumsum())


def test_reduction_into_a_transient_scalar():
    sdfg = graph(A=VECTOR, Y=VECTOR)
    sdfg.add_scalar("total", df.float64, transient=True)
    mapped(first := sdfg.add_state(), LINE, {"a": "A[i]"}, "y = a", into("total[0]"), **THREADS)
    mapped(sdfg.add_state_after(first), LINE, {"a": "A[i]", "t": "total[0]"}, "y = a - t", {"y": "Y[i]"}, **THREADS)
    values, result = whole_numbers(999), np.zeros(999)
    sdfg(A=values, Y=result)
    np.testing.assert_array_equal(result, values - values.sum())


def test_a_reduction_that_may_not_be_reordered_runs_in_order():
    arrays = {"A": (["N"], df.uint64), "Y": ([1], df.uint64)}
    program = one_map(LINE, {"a": "A[i]"}, "y = a", into("Y[0]", "lambda a, b: 3 * a + b"), **arrays)
    result, expected = np.zeros(1, np.uint64), 0
    program(A=np.arange(5000, dtype=np.uint64), Y=result)
    for value in range(5000):
        expected = (3 * expected + value) % 2**64
    assert result[0] == expected


def test_a_sum_is_the_same_in_every_run():
    program = one_map(LINE, {"a": "A[i]"}, "y = a", into("Y[0]"), A=VECTOR, Y=([1], df.float64))
    values, results = np.random.default_rng(0).standard_normal(100_003), np.zeros((20, 1))
    for result in results:
        program(A=values, Y=result)
    assert len(np.unique(results)) == 1
    assert results[0, 0] == pytest.approx(values.sum())


RANGES = {
    "3:N:4": lambda n: range(3, n, 4),
    "N - 1:-1:-1": lambda n: range(n - 1, -1, -1),
    "N - 2:1:-3": lambda n: range(n - 2, 1, -3),
    "0:N:N // 70 + 1": lambda n: range(0, n, n // 70 + 1),
}


@pytest.mark.parametrize("span", RANGES)
def test_stepped_and_descending_maps(span):
    outputs = {"b": "B[i]", **into("Y[0]")}
    arrays = {"A": VECTOR, "B": VECTOR, "Y": ([1], df.float64)}
    program = one_map({"i": span}, {"a": "A[i]", "old": "B[i]"}, "b = old + 1; y = a", outputs, **arrays)
    assert uses_threads(program)
    for n in range(0, 600, 7):
        values, visits, result, taken = whole_numbers(n), np.zeros(n), np.zeros(1), list(RANGES[span](n))
        program(A=values, B=visits, Y=result)
        np.testing.assert_array_equal(visits, np.isin(np.arange(n), taken))
        assert result[0] == values[taken].sum()


@pytest.mark.parametrize(("target", "axis"), [("Y[i]", 1), ("Y[j]", 0)])
def test_triangular_sums(target, axis):
    arrays = {"A": (["N", "N"], df.float64), "Y": VECTOR}
    program = one_map({"i": "0:N", "j": "0:i + 1"}, {"a": "A[i, j]"}, "y = a", into(target), **arrays)
    assert uses_threads(program)
    for n in (0, 1, 5, 33, 200):
        values, result = whole_numbers(n, n), np.zeros(n)
        program(A=values, Y=result)
        np.testing.assert_array_equal(result, np.tril(values).sum(axis))


def test_a_map_that_reads_the_previous_iteration_runs_in_order():
    program = one_map({"i": "1:N"}, {"a": "A[i - 1]", "b": "A[i]"}, "y = a + b", {"y": "A[i]"}, A=VECTOR)
    values = whole_numbers(200_000)
    expected = values.cumsum()
    program(A=values)
    np.testing.assert_array_equal(values, expected)


def test_the_last_colliding_write_wins():
    program = one_map(SQUARE, {"a": "A[i, j]"}, "y = a", {"y": "Y[i + j]"}, A=MATRIX, Y=(["N + M - 1"], df.float64))
    values, result = whole_numbers(300, 200), np.zeros(499)
    program(A=values, Y=result)
    np.testing.assert_array_equal(result, [*values[:-1, 0], *values[-1]])


def test_rows_run_in_order_while_columns_share_threads():
    inputs = {"a": "A[i - 1, M - 1 - j]", "b": "A[i, j]"}
    program = one_map({"i": "1:N", "j": "0:M"}, inputs, "y = a + b", {"y": "A[i, j]"}, A=MATRIX)
    assert uses_threads(program)
    values = whole_numbers(20, 500)
    expected = values.copy()
    for row in range(1, 20):
        expected[row] += expected[row - 1, ::-1]
    program(A=values)
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("width", [40, "M"], ids=["on the stack", "on the heap"])
def test_each_iteration_has_its_own_transient(width):
    rows = (["N", width], df.float64)
    sdfg = graph(A=rows, B=rows, row=([width], df.float64, {"transient": True}))
    state = sdfg.add_state()
    enter, leave = state.add_map("rows", LINE, **THREADS)
    row, columns = state.add_access("row"), {"j": f"0:{width}"}
    fill, fill_entry, fill_exit = state.add_tasklet("fill", {"a"}, {"y"}, "y = 2 * a"), *state.add_map("fill", columns)
    flip, flip_entry, flip_exit = state.add_tasklet("flip", {"a"}, {"y"}, "y = a"), *state.add_map("flip", columns)
    state.add_memlet_path(state.add_read("A"), enter, fill_entry, fill, dst_conn="a", memlet=df.Memlet("A[i, j]"))
    state.add_memlet_path(fill, fill_exit, row, src_conn="y", memlet=df.Memlet("row[j]"))
    state.add_memlet_path(row, flip_entry, flip, dst_conn="a", memlet=df.Memlet(f"row[{width} - 1 - j]"))
    state.add_memlet_path(flip, flip_exit, leave, state.add_write("B"), src_conn="y", memlet=df.Memlet("B[i, j]"))
    program = sdfg.compile()
    assert uses_threads(program)
    values, result = whole_numbers(20_000, 40), np.zeros((20_000, 40))
    program(A=values, B=result)
    np.testing.assert_array_equal(result, 2 * values[:, ::-1])


def test_a_bad_index_in_any_thread_raises_and_the_next_call_works():
    arrays = {"A": VECTOR, "I": (["N"], df.int64), "Y": VECTOR}
    program = one_map(LINE, {"a": "A[0:N]", "at": "I[i]"}, "y = a[at]", {"y": "Y[i]"}, **arrays)
    assert uses_threads(program)
    values, order, result = whole_numbers(1000), np.random.default_rng(0).permutation(1000), np.zeros(1000)
    for bad in (0, 500, 999, slice(None)):
        broken = order.copy()
        broken[bad] = 123_456
        with pytest.raises(IndexError, match="123456"):
            program(A=values, I=broken, Y=result)
        program(A=values, I=order, Y=result)
        np.testing.assert_array_equal(result, values[order])


def test_maps_that_look_alike_keep_their_own_arrays_and_constants():
    steps = [
        ("A", "B", "a + 1"),
        ("B", "C", "a + 1"),
        ("C", "D", "a + 2"),
        ("A", "E", "a * 0.0"),
        ("A", "F", "a * -0.0"),
    ]
    sdfg, state = graph(**dict.fromkeys("ABCDEF", VECTOR)), None
    for source, target, formula in steps:  # each step reverses, which keeps it from being fused with the next
        state = sdfg.add_state_after(state) if state else sdfg.add_state()
        mapped(state, LINE, {"a": f"{source}[N - 1 - i]"}, f"y = {formula}", {"y": f"{target}[i]"}, **THREADS)
    arrays = {name: np.arange(1.0, 100) for name in "ABCDEF"}
    sdfg(**arrays)
    given = arrays["A"]
    np.testing.assert_array_equal([arrays[name] for name in "BCD"], [given[::-1] + 1, given + 2, given[::-1] + 4])
    assert not np.signbit(arrays["E"]).any() and np.signbit(arrays["F"]).all()


def test_large_maps_use_threads_unasked_and_small_or_sequential_ones_do_not():
    def doubling(size, **options):
        return one_map({"i": f"0:{size}"}, {"a": "A[i]"}, "y = 2 * a", {"y": "A[i]"}, options, A=([size], df.float64))

    assert not uses_threads(doubling(100))
    assert not uses_threads(doubling(10**6, schedule=df.ScheduleType.Sequential))
    program, values = doubling(10**6), np.arange(1e6)
    assert uses_threads(program)
    program(A=values)
    np.testing.assert_array_equal(values, 2 * np.arange(1e6))


def test_an_odd_number_of_threads():
    """OpenMP reads its variables once, so this needs a process of its own."""
    chosen = "histogram or triangular or stepped or bad_index"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen]
    done = subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": "5"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "code", ["y = a[at]", "y = 0\nfor k in range(i % 3 + 1):\n    y += a[at]"], ids=["even", "uneven"]
)
def test_of_several_bad_indices_the_first_is_reported(code):
    arrays = {"A": VECTOR, "I": (["N"], df.int64), "Y": VECTOR}
    program = one_map(LINE, {"a": "A[0:N]", "at": "I[i]"}, code, {"y": "Y[i]"}, **arrays)
    order = np.arange(200_000)
    order[99_999:] += 1_000_000  # a later thread fails at once
    for _ in range(20):
        with pytest.raises(IndexError, match="1099999"):
            program(A=np.ones(200_000), I=order, Y=np.ones(200_000))
