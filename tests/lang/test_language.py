"""Kernels against plain Python and NumPy."""

import math

import numpy as np
import pytest

import dataflow.lang as ti


@pytest.mark.filterwarnings("ignore:.*truncated")
def test_integers_floor_and_wrap_and_floats_truncate():
    out = ti.field(ti.f64, 14)

    @ti.kernel
    def compute(a: ti.i32, b: ti.i32, big: ti.i32, byte: ti.u8):
        whole = 1
        whole = -2.7
        results = [a // b, a % b, a / b, ti.raw_div(a, b), ti.raw_mod(a, b), a >> 1, ti.bit_shr(a, 28)]
        results.extend([big + 1, big + 1 > big, (big + 2) // 2, byte + byte, byte + 100, whole, (a < b) + (a < 0)])
        for k in ti.static(range(14)):
            out[k] = results[k]

    compute(-7, 2, 2**31 - 1, 200)
    assert out.to_numpy().tolist() == [-4, 1, -3.5, -3, -1, -4, 15, -(2**31), 0, -(2**30), 144, 300, -2, 2]


def test_an_index_that_wraps_before_a_remainder():
    x, y = ti.field(ti.i32, 7), ti.field(ti.i32, 100)
    x.from_numpy(np.arange(7, dtype=np.int32))

    @ti.kernel
    def gather(n: ti.i32):
        for i in y:
            if i * 100000000 > 0:
                y[i] = x[i * 73856093 % n]

    gather(7)
    i = np.arange(100, dtype=np.int32)
    assert np.array_equal(y.to_numpy(), np.where(i * np.int32(100000000) > 0, i * np.int32(73856093) % 7, 0))


@pytest.mark.parametrize("fp", [ti.f32, ti.f64])
def test_functions(fp):
    ti.init(default_fp=fp)
    pairs = [(ti.sin, np.sin), (ti.cos, np.cos), (ti.tan, np.tan), (ti.tanh, np.tanh), (ti.exp, np.exp)]
    pairs += [(ti.log, np.log), (ti.sqrt, np.sqrt), (ti.asin, np.arcsin), (ti.acos, np.arccos), (ti.abs, np.abs)]
    pairs += [(ti.floor, np.floor), (ti.ceil, np.ceil), (ti.round, np.round), (ti.rsqrt, lambda v: v**-0.5)]
    pairs += [(lambda v: ti.atan2(v, 2), lambda v: np.arctan2(v, 2)), (lambda v: v**1.5 + 2**v,) * 2]
    pairs += [(lambda v: ti.max(v, 0.5, 0) + ti.min(v, 0.4), lambda v: np.maximum(v, 0.5) + np.minimum(v, 0.4))]

    @ti.kernel
    def table(x: ti.ext_arr(), out: ti.types.ndarray()):
        for i in range(x.shape[0]):
            for k in ti.static(range(len(pairs))):
                out[k, i] = pairs[k][0](x[i])

    x = np.linspace(0.1, 0.9, 8).astype(fp)
    table(x, out := np.zeros((len(pairs), 8), fp))
    np.testing.assert_allclose(out, [theirs(x) for _, theirs in pairs], rtol=20 * np.finfo(fp).eps)
    assert [ours(0.3) for ours, _ in pairs] == pytest.approx([theirs(0.3) for _, theirs in pairs])


def test_control_flow():
    steps = ti.field(ti.i32, 30)

    def collatz(n):
        count = 0
        while True:
            if n <= 1:
                break
            count += 1
            if n % 2 == 0 and n > 0:
                n //= 2
                continue
            n = 3 * n + 1
        a, b = count, 0
        for j in range(9, 0, -2):
            if j == 3:
                return a - b
            a, b = b + j, a
        return -1

    inside = ti.func(collatz)

    @ti.kernel
    def run():
        for i in steps:
            if i == 7:
                continue
            steps[i] = inside(i)

    run()
    assert steps.to_numpy().tolist() == [0 if i == 7 else collatz(i) for i in range(30)]


def test_only_the_chosen_side_is_evaluated():
    x = ti.field(ti.i32, 4)
    x.fill(3)

    @ti.kernel
    def count() -> ti.i32:
        total = 0
        for i in range(-2, 8):
            if 0 <= i < 4 and x[i] > 0:
                total += 1
            total += x[i] if i == 2 else 10
            total += (ti.Vector([x[i], 0]) if i == 1 else ti.Vector([0, 100])).sum()
        return total

    assert count() == 4 + 93 + 903


def test_updates_of_what_threads_share():
    n = 300_000
    x, bins, order = ti.field(ti.i32, n), ti.field(ti.i32, 10), ti.field(ti.i32, n)
    low, slots = ti.field(ti.i32, ()), ti.field(ti.i32, ())
    data = np.random.default_rng(0).integers(-1000, 1000, n, dtype=np.int32)
    x.from_numpy(data)

    @ti.kernel
    def run() -> (ti.i64, ti.i32):
        total, high = ti.cast(5, ti.i64), -5000
        for i in x:
            total -= x[i]
            bins[x[i] % 10] += 1
            ti.atomic_max(high, x[i])
            low[None].atomic_min(x[i])
        for i in x:
            if x[i] > 0:
                order[ti.atomic_add(slots[None], 1)] = i
        return total, high

    assert run() == (5 - data.sum(), data.max())
    assert low[None] == data.min() and np.array_equal(bins.to_numpy(), np.bincount(data % 10))
    assert np.array_equal(np.sort(order.to_numpy()[: slots[None]]), np.flatnonzero(data > 0))


def test_a_serial_loop_keeps_its_order_and_may_break():
    x = ti.field(ti.i32, 100)

    @ti.kernel
    def run():
        ti.loop_config(serialize=True)
        for i in range(1, 100):
            if i == 50:
                break
            x[i] = x[i - 1] + i

    run()
    assert x.to_numpy().tolist() == [i * (i + 1) // 2 * (i < 50) for i in range(100)]


def test_functions_take_values_and_templates_take_references():
    x = ti.Vector.field(2, ti.f32, 1)

    @ti.func
    def change(by_value, by_reference: ti.template(), step=1):
        by_value += 100
        by_reference += step

    @ti.func
    def ramp(v):
        if v < 0:
            return 0
        return v

    @ti.func
    def factorial(n: ti.template()):
        if ti.static(n == 0):
            return 1
        else:
            return n * factorial(n - 1)

    @ti.kernel
    def run() -> ti.types.vector(4, ti.f32):
        a, b = 1, 2
        for _ in range(3):
            change(a, b)
        change(x[0], x[0], step=ti.Vector([1, 2]))
        return ti.Vector([a, b, ramp(0.5) + ramp(-1.0), factorial(5)])

    assert run().to_list() == [1, 5, 0.5, 120] and x[0].to_list() == [1, 2]


def test_each_template_and_instance_gets_its_own_kernel():
    @ti.data_oriented
    class Grid:
        def __init__(self, n):
            self.n, self.x = n, ti.field(ti.f32, n)

        @ti.func
        def scaled(self, i):
            return i * self.n

        @ti.kernel
        def fill(self, shift: ti.template(), by: float = 1.0):
            for i in self.x:
                self.x[i] = self.scaled(i) * by + shift

    small, large = Grid(2), Grid(3)
    for shift in (1, 2.5, 1):
        small.fill(shift), large.fill(shift, by=2)
        assert small.x.to_numpy().tolist() == [shift, 2 + shift]
        assert large.x.to_numpy().tolist() == [shift, 6 + shift, 12 + shift]


def test_arrays_of_any_type_rank_and_layout():
    @ti.kernel
    def double(a: ti.types.ndarray()):
        for index in ti.grouped(a):
            a[index] *= 2

    @ti.kernel
    def lengths(
        points: ti.types.ndarray(dtype=ti.types.vector(2, ti.f64), ndim=1), shift: ti.types.vector(2, ti.f64)
    ) -> ti.f64:
        total = ti.f64(0)
        for i in points:
            total += (points[i] + shift).norm()
        return total

    for array in (np.arange(5.0), np.arange(12).reshape(3, 4).T, np.arange(10, dtype=np.uint8)[::2], np.arange(7.0)):
        expected = array * 2
        double(array)
        assert np.array_equal(array, expected)
    assert lengths(np.array([[2.0, 4], [4, 12]]), [1, 0]) == 18


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_matrices(n):
    ti.init(default_fp=ti.f64)
    rng = np.random.default_rng(n)
    a, v = rng.random((n, n)) + np.eye(n), rng.random(n)
    matrix, vector = ti.Matrix.field(n, n, float, ()), ti.Vector.field(n, float, ())
    matrix.from_numpy(a), vector.from_numpy(v)

    def formula(m, u):
        scalars = m.determinant() + m.trace() + u.dot(u) + u.norm() + m.sum() + m.max() + ti.Vector.unit(n, 0).sum()
        return m.inverse() @ m.transpose() + u.outer_product(m @ u.normalized()) * scalars - ti.Matrix.diag(n, 2)

    @ti.kernel
    def run() -> ti.types.matrix(n, n, float):
        return formula(matrix[None], vector[None])

    scalars = np.linalg.det(a) + a.trace() + v @ v + np.linalg.norm(v) + a.sum() + a.max() + 1
    expected = np.linalg.inv(a) @ a.T + np.outer(v, a @ v / np.linalg.norm(v)) * scalars - 2 * np.eye(n)
    np.testing.assert_allclose(run(), expected)
    np.testing.assert_allclose(formula(matrix[None], vector[None]), expected)


def test_matrix_entries_by_run_time_indices():
    m = ti.Matrix.field(2, 3, ti.i32, 1)

    @ti.kernel
    def run(rows: ti.i32) -> ti.types.vector(3, ti.i32):
        for i, j in ti.ndrange(rows, 3):
            m[0][i, j] = 10 * i + j
        v = ti.Vector([m[0][1, k] for k in range(3)])
        v = ti.Vector([v.y, v.x, v[rows]])
        v[rows] += 1
        return v.cross(ti.Matrix.cols([[1, 0, 0], [0, 0, 1]]) @ ti.Vector([1, 2]))

    assert run(2).to_list() == np.cross([11, 10, 13], [1, 0, 2]).tolist()
    with pytest.raises(IndexError, match="index 2 in a 2 x 3 matrix"):
        run(3)


@pytest.mark.parametrize("n", [2, 3])
def test_decompositions(n):
    ti.init(default_fp=ti.f64)
    given = np.random.default_rng(n).normal(size=(50, n, n))
    given[0], given[1], given[2], given[3] = 0, np.eye(n), 1, np.diag(np.arange(n) - 2.0)
    a, u, s, v, r, p = (ti.Matrix.field(n, n, float, 50) for _ in range(6))
    a.from_numpy(given)

    @ti.kernel
    def run():
        for i in a:
            u[i], s[i], v[i] = ti.svd(a[i])
            r[i], p[i] = ti.polar_decompose(a[i])

    run()
    u, s, v, r, p = (field.to_numpy() for field in (u, s, v, r, p))
    assert np.allclose(u @ s @ v.mT, given) and np.allclose(r @ p, given) and np.allclose(p, p.mT)
    assert np.allclose(abs(s.diagonal(0, 1, 2)), np.linalg.svd(given, compute_uv=False))
    for rotation in (u, v, r):
        assert np.allclose(rotation @ rotation.mT, np.eye(n)) and np.allclose(np.linalg.det(rotation), 1)


def test_bits():
    @ti.kernel
    def bits(x: ti.f32) -> ti.i32:
        return ti.bit_cast(x, ti.i32)

    @ti.kernel
    def number(x: ti.u64) -> ti.f64:
        return ti.bit_cast(x, ti.f64)

    assert bits(-1.5) == np.float32(-1.5).view(np.int32)
    assert number(int(np.float64(-math.pi).view(np.uint64))) == -math.pi


def test_random_numbers_follow_the_seed_and_not_the_threads():
    def drawn(**options):
        ti.init(**options)
        x, k = ti.field(float, (2, 100_000)), ti.field(int, 100_000)

        @ti.kernel
        def draw():
            for i in k:
                x[0, i], x[1, i], k[i] = ti.random(), ti.random(), ti.random(int)

        draw()
        first = x.to_numpy()
        draw()
        return np.vstack([first, x.to_numpy()]), k.to_numpy()

    floats, integers = drawn(random_seed=1)
    assert floats.min() >= 0 and floats.max() < 1 and np.allclose(floats.mean(1), 0.5, atol=0.01)
    assert np.allclose(np.corrcoef([*floats, np.roll(floats[0], 1)]), np.eye(5), atol=0.02)
    assert integers.min() < -(2**30) and integers.max() > 2**30
    assert np.array_equal(drawn(random_seed=1, cpu_max_num_threads=1)[0], floats)
    assert not np.array_equal(drawn(random_seed=2)[0], floats)


def test_print(capfd):
    @ti.kernel
    def show(x: ti.f32):
        for i in range(2):
            print(i, x, ti.Matrix([[i, 2], [3, 4]]), "100%s", sep="|")
        print(f"{x:.1f} {ti.Vector([1, 2])}", "{}+{}".format(x > 0, 1), "%d" % int(x), end="!\n")  # noqa: UP031, UP032

    show(2.5)
    lines = [f"{i}|2.500000|[[{i}, 2], [3, 4]]|100%s" for i in range(2)]
    assert capfd.readouterr().out.splitlines() == [*lines, "2.5 [1, 2] 1+1 2!"]


def test_a_kernel_survives_init():
    @ti.kernel
    def third() -> float:
        one = 1.0
        return one / 3

    assert third() == np.float32(1 / 3)
    ti.init(default_fp=ti.f64)
    assert third() == 1 / 3


def test_a_kernel_is_a_graph():
    x, y = ti.field(ti.f32, 16), ti.field(ti.f32, 16)

    @ti.kernel
    def differences():
        for i in range(4, 10):
            y[i] = x[i + 1] - x[i]

    graph = differences.to_sdfg()
    graph.validate()
    subsets = {str(edge.data.subset) for state in graph.states() for edge in state.edges()}
    assert {"4:11", "4:10"} <= subsets


def test_wide_indices_and_a_variable_called_index():
    ti.init(default_ip=ti.i64)
    x = ti.field(ti.i64, 8)

    @ti.kernel
    def run(n: int, big: ti.i32):
        for i in range(n):
            x[2 * i + 1] = i + 2**40
        index = ti.cast(big + big, ti.i64)
        x[0] = index

    run(4, 2**30)
    assert x.to_numpy().tolist() == [-(2**31), 2**40, 0, 2**40 + 1, 0, 2**40 + 2, 0, 2**40 + 3]


def test_the_names_from_glsl():
    tm = ti.math

    @ti.kernel
    def shade(p: tm.vec2) -> tm.vec4:
        return tm.vec4(tm.normalize(p), tm.clamp(tm.length(p), 0, 2), tm.mix(tm.fract(1.25), tm.sign(-p.x), 0.5))

    assert shade(tm.vec2(3, 4)) == ti.approx([0.6, 0.8, 2, -0.375])


def test_shifts_and_constant_choices_promote():
    flag = True

    @ti.kernel
    def run(byte: ti.u8, n: ti.i32) -> ti.types.vector(7, ti.f64):
        picked, chosen, half = ti.select(flag, 1, 2.5), n if flag else 0.5 * n, ti.Vector([1, 2]).yx if flag else None
        picked += 0.5
        chosen += 0.5
        return [byte << 16 | byte, n << ti.i64(40), -n >> ti.u32(1), picked, chosen, half.x, ti.logical_or(0, n)]

    assert run(200, 3).to_list() == [200 << 16 | 200, 3 << 40, -2, 1.5, 3.5, 2, 1]


def test_a_lambda_does_not_take_the_declared_types_of_the_function_around_it():
    @ti.kernel
    def halves(x: ti.i32) -> ti.i32:
        return (lambda x: x / 2)(x + 0.5) * 4

    assert halves(3) == 7
