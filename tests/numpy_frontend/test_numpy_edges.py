"""NumPy's functions where ranges, signs and layouts are at their edges, through the optimiser and the C compiler."""

import numpy as np
import pytest
from jit_support import assert_agrees, without_compiler  # noqa: F401
from numpy_grid import disagreement
from numpy_support import defined

import dataflow as df

FORTRAN = np.asfortranarray(np.arange(12.0).reshape(3, 4))


def jitted(body, parameters="a"):
    return df.jit(defined(f"def program({parameters}):\n" + "".join(f"    {line}\n" for line in body.splitlines())))


def test_a_write_through_ravel_goes_where_it_goes_in_numpy():
    arrays = [
        "np.take(a, [2, 0], axis=1)", "np.stack([a, a])", "np.argsort(a)", "np.sort(a, 0)", "np.einsum('ij,kj', a, a)",
        "(a * 2)[::2]", "(a.T * 2)[::-1]", "a.T.reshape(6, 2).T + 1", "np.copy(np.broadcast_to(a[0], (2, 4)))",
    ]  # fmt: skip
    lines = [f"b{at} = {array}\nb{at}.ravel()[0] = 99" for at, array in enumerate(arrays)]
    function = jitted("\n".join([*lines, f"return {', '.join(f'b{at}' for at in range(len(arrays)))}"]))
    for a in (FORTRAN, FORTRAN.copy("C")):
        assert not disagreement(function, lambda a=a: [a.copy("K")])


def test_a_layout_that_depends_on_sizes_is_right_in_each_call():
    function = jitted("return a.reshape(n, -1).T + 1, a.reshape(-1, n, order='F') * b", "a, b, n")
    for n, rows in ((1, 1), (12, 1), (3, 4), (3, 1), (4, 3), (1, 12)):
        assert not disagreement(function, lambda n=n, rows=rows: [np.arange(12.0), np.ones((rows, n)), n]), n


def test_a_determinant_does_not_overflow_on_the_way():
    function = jitted("return np.linalg.det(a)")
    for diagonal in ([100.0] * 200 + [0.01] * 200, [0.01] * 200 + [-100.0] * 201, [1e200, 1e200, 0.0], [1e200, -1e200]):
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(function(np.diag(diagonal)), np.linalg.det(np.diag(diagonal)), rtol=1e-9)


def test_factors_are_multiplied_in_numpys_order():
    function = jitted("return np.einsum(',i,i', x[0, 0], a[0], a[0]), np.linalg.multi_dot([a, a, x])", "a, x")
    assert not disagreement(function, lambda: [np.full((6, 6), value, np.float32) for value in (1e20, 1e-20)])


def test_infinities_and_signs():
    function = jitted(
        "return (np.interp(a, [0, 1], [-np.inf, 0]), np.interp(a, [0, 1], [np.inf, np.inf]), np.interp(a, [0], [7]),\n"
        "    np.clip(a, 0, 1), np.clip(a[1], 0, 1), np.clip(-0.0, 0, 1), np.signbit(np.where(a > 0, -np.nan, np.nan)))"
    )
    assert not disagreement(function, lambda: [np.array([0.5, -0.0, 0.0, 1.0, np.nan, np.inf, -np.inf])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_negative_powers_reach_the_subnormals(dtype):
    powers = (-1.5, -2, -3, -7.5, -8)
    function = jitted(f"return {', '.join(f'a[{at}] ** {power}' for at, power in enumerate(powers))}")
    results = np.finfo(dtype).tiny * np.array([1e3, 1, 1e-2, 1e-5])
    bases = np.array([results ** (1 / power) for power in powers], dtype)
    assert not disagreement(function, lambda: [bases])
    assert all(result.all() for result in function(bases))


@pytest.mark.parametrize(
    "case",
    ["a.reshape(n, 4)[10**8]", "np.repeat(a, n)", "np.repeat(a, [n, n, n, n])", "np.tile(a, n)", "np.pad(a, (n, n))"],
)
def test_sizes_do_not_wrap(case):
    with pytest.raises((ValueError, MemoryError)):
        jitted(f"return {case}", "a, n")(np.ones(4), 2**62 + 1)


def test_wide_ranges():
    function = jitted("return np.arange(start, stop, step)", "start, stop, step")
    with pytest.raises(OverflowError):
        function(-(2**62) - 5, 2**62 + 5, 2**61)
    for bounds in ((0, 2**63 - 1, 2**62), (2**63 - 3, 2**63 - 1, 1), (0, 2**62 + 1, 2**61), (0, -(2**62), -(2**60))):
        assert not disagreement(function, lambda bounds=bounds: bounds), bounds


def test_an_assignment_that_fails_writes_nothing():
    a = np.zeros(3)
    with pytest.raises(IndexError):
        jitted("a += b[at]", "a, b, at")(a, np.ones(3), np.array([0, 1, 3]))
    assert not a.any()


def test_a_flat_join_into_one_of_its_parts_is_left_to_numpy():
    function = jitted("np.concatenate([a[2:], a[:2]], axis=None, out=a)")
    function(ours := np.arange(4.0))
    function.py_func(theirs := np.arange(4.0))
    np.testing.assert_array_equal(ours, theirs)


def test_an_integer_beyond_63_bits_is_never_taken_for_the_largest(without_compiler):  # noqa: F811
    a, huge = np.arange(5), np.uint64(2**63 + 3)
    for case in ("np.roll(a, n)", "np.roll(a, (n, n), (0, 0))", "np.roll(a, np.array([n]))", "a[n]", "a[np.array(n)]"):
        function = jitted(f"return {case}", "a, n")
        assert not disagreement(function, lambda: [a.copy(), np.uint64(3)])
        with pytest.raises(OverflowError):
            function(a, huge)
    for case in ("np.roll(a, 2**64 + 2)", "np.rot90(np.outer(a, a), 2**64 + 1)"):  # left to NumPy, but for a graph
        function = jitted(f"return {case}")
        np.testing.assert_array_equal(function(a), function.py_func(a), strict=True)
        with pytest.raises(NotImplementedError, match="beyond 64 bits"):
            function.to_sdfg(a)
    with pytest.raises(NotImplementedError, match="beyond 64 bits"):
        jitted("return np.arange(0, -(2**70), -(2**69))")(a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_of_one_half_is_a_root_only_where_it_is_in_numpy(dtype):
    cases = ["a[0] ** .5", "a[1] ** .5", "pow(a[0], .5)", "a[1] ** x", "np.power(a[0], .5)", "np.power(a[1], x)"]
    cases += ["a ** .5", "a ** x", "a ** np.array(x)", "np.float_power(a, .5)", "a ** np.full(5, .5)"]
    function = jitted(f"return {', '.join(cases)}", "a, x")
    for x in (0.5, 2.5):
        assert not disagreement(function, lambda x=x: [np.array([-np.inf, -0.0, 0.0, -1, 4], dtype), x])


def test_the_operator_takes_numpys_shortcuts_for_complex_powers():
    cases = ["z ** -1", "pow(z, -1)", "z ** n", "z ** -1.0", "np.power(z, -1)", "z[0] ** -1", "z[1] ** -1", "z ** 5"]
    function = jitted(f"return {', '.join(cases)}, z ** .5, z ** x, np.power(z[1:], .5)", "z, n, x")
    z = np.array([complex(np.inf, 0), 2, complex(-4, -0.0), 2j, 1 - 3j])
    for n, x in ((-1, 0.5), (-2, 3.0)):
        assert not disagreement(function, lambda n=n, x=x: [z.copy(), n, x])


def test_a_scalar_that_is_rearranged_stays_a_scalar(without_compiler):  # noqa: F811
    cases = ["{}.reshape(())", "np.reshape({}, ())", "{}.reshape(1)", "np.squeeze({})", "np.moveaxis({}, (), ())"]
    for value in ("a[1]", "a[1, ...]"):
        function = jitted(f"return {', '.join(case.format(value) for case in cases)}, np.reshape(2.0, ())")
        assert not disagreement(function, lambda: [np.arange(3.0)])


@pytest.mark.parametrize(
    "case", ["len({})", "({} + 1).shape", "{}.size", "{}.ndim", "{}.dtype.itemsize", "np.size({})", "np.ones_like({})"]
)
def test_bad_indices_raise_where_only_the_shape_is_used(case, without_compiler):  # noqa: F811
    function = jitted(f"return {case.format('a[at]')}", "a, at")
    for at in ([0, 2], [0, 3]):
        assert not disagreement(function, lambda at=at: [np.ones(3), np.array(at)])


def test_only_a_boolean_element_takes_a_sequence():
    function = jitted("a[0] = b[:1]\na[1] = [0]\na[2] = ()\na[3] = b.tolist()\na[4] = b[None, 1:]", "a, b")
    for b in ([0.0, 2.0], [-1.0, 0.0], [1.0, 2.0, 3.0]):
        assert not disagreement(function, lambda b=b: [np.arange(5) % 2 == 0, np.array(b)])
    for dtype, error in ((float, ValueError), (int, TypeError), (complex, TypeError)):
        with pytest.raises(error, match="with a sequence"):
            jitted("a[0] = [1]")(np.zeros(2, dtype))


def test_diag_of_a_vector_that_may_be_empty():
    function = jitted("v = a[a > 0]\nreturn np.diag(v), np.diag(v[1:], 2), np.diag(v, -1), np.diag(a[:0], 1)")
    for a in ([1.0, -2.0, 3.0, 4.0], [-1.0, -2.0, -3.0, -4.0]):
        assert not disagreement(function, lambda a=a: [np.array(a)])


def test_a_reshape_is_a_view_where_the_sizes_close_the_gaps():
    function = jitted(
        "v = a[1:-1, 1::2]\na[:, : a.shape[1] // 2 * 2].ravel()[1] = -1\nw = b[:, ::2, 1::2].reshape(-1)\n"
        "return v.reshape(v.shape[::-1]), v.reshape(-1)[1:], w, w.reshape(-1, len(b)).T",
        "a, b",
    )
    for rows, columns in ((6, 6), (6, 7), (7, 6), (5, 8)):
        grid = np.arange(3.0 * rows * columns).reshape(3, rows, columns)
        assert_agrees(function, lambda grid=grid: [grid[0].copy(), grid.copy()])
