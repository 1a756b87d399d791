"""Operations in index notation: large operands, what absent entries mean, SciPy's arrays, and errors."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal
import scipy.sparse

from dataflow import sparse
from dataflow.errors import ArgumentError

CONVOLUTION = "out[p] += x[p + r] * f[r]"
ORDERS = [("p", "r"), ("r", "p"), None]
TIMES_VECTOR = sparse.generic("y[i] += a[i, j] * v[j]")
PRODUCT = sparse.generic("c[i, j] += a[i, k] * b[k, j]")


def thinned(shape, density, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(1, 9, shape) * (rng.random(shape) < density).astype(float)


def random_matrix(shape, count, seed=0):
    rng = np.random.default_rng(seed)
    places = tuple(rng.integers(0, size, count, np.int32) for size in shape)
    return scipy.sparse.coo_array((rng.integers(1, 9, count).astype(float), places), shape).tocsr()


def assert_same(tensor, matrix):
    ours, theirs = tensor.to_scipy(), matrix.sorted_indices()
    assert ours.format == theirs.format and ours.shape == theirs.shape
    for name in ("indptr", "indices", "data"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("order", ORDERS)
def test_a_long_convolution_with_full_thin_and_empty_stretches(order):
    x = np.concatenate([thinned(60_000, density) for density in (1, 0.5, 0, 0.02, 1)])
    stored, convolve = sparse.from_dense(x), sparse.generic(CONVOLUTION, order)
    out, f = np.ones(len(x) - 2), np.array([2.0, -3, 5])
    assert convolve(out=out, x=stored, f=f) is None
    assert np.array_equal(out, 1 + np.correlate(x, f))
    out[:], f[1] = 0, np.nan  # only a stored entry meets the NaN
    convolve(out=out, x=stored, f=f)
    assert np.array_equal(out, np.where(x[1:-1] != 0, np.nan, np.correlate(x, [2, 0, 5])), equal_nan=True)


@pytest.mark.parametrize(("order", "levels"), [("ijab", "csr"), ("abij", "coo"), (None, "dcsc")])
def test_a_large_convolution_in_two_dimensions(order, levels):
    x, f, out = thinned((400, 300), 0.3), thinned((3, 2), 1), np.zeros((398, 299))
    x[50:99] = 1
    sparse.generic("out[i, j] += x[i + a, j + b] * f[a, b]", order and [*order])(
        out=out, x=sparse.from_dense(x, levels), f=f
    )
    assert np.array_equal(out, scipy.signal.correlate2d(x, f, "valid"))


@pytest.mark.parametrize("order", ORDERS)
def test_work_and_memory_follow_the_entries(order):
    places = np.sort(np.random.default_rng(0).choice(10**11, 1000, replace=False)) * 10 + 5
    result = sparse.generic(CONVOLUTION, order)(x=sparse.from_coordinates(places, 2.0, 10**12), f=[1.0, 2, 3])
    assert result.shape == (10**12 - 2,)
    assert np.array_equal(result.coordinates[0], (places[:, None] + [-2, -1, 0]).ravel())
    assert result.values.tolist() == [6, 4, 2] * 1000


def test_huge_matrices_with_few_entries():
    scale, small = 10**10, random_matrix((40, 40), 90).tocoo()
    huge = sparse.from_coordinates(np.array(small.coords, np.int64) * scale, small.data, (40 * scale, 40 * scale))
    for notation, expected in [
        ("c[i, j] += a[i, k] * a[k, j]", small @ small),
        ("c[i, j] = a[i, j] + a[j, i]", small + small.T),
        ("c[i, j] = a[i, j] * a[j, i]", small * small.T),
    ]:
        places, values = sparse.generic(notation)(a=huge).to_coordinates()
        assert np.array_equal(sparse.from_coordinates(places // scale, values, (40, 40)), expected.toarray())
    blurred = sparse.generic("c[i, j] += a[i + r, j + s]", ranges={"r": 2, "s": 2})(a=huge)
    assert blurred.values.sum() == (small.data * (1 + (small.row > 0)) * (1 + (small.col > 0))).sum()


@pytest.mark.parametrize("kind", ["csr", "csc"])
def test_large_sums_and_products_equal_scipys(kind):
    a, b = (random_matrix((3000, 3000), 40_000, seed).asformat(kind) for seed in range(2))
    assert_same(sparse.generic("c[i, j] = a[i, j] + b[i, j]")(a=a, b=b), a + b)
    assert_same(PRODUCT(a=a, b=b), a @ b)  # its rows are long enough for either way to sort them


@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
def test_threads_lose_no_update(kind):
    a, v, y = random_matrix((500, 4000), 300_000), thinned(4000, 1), np.ones(500)
    TIMES_VECTOR(y=y, a=a.asformat(kind), v=v)
    assert np.array_equal(y, 1 + a @ v)


def test_scipys_arrays_are_used_where_they_lie():
    a, v, y = random_matrix((500, 4000), 300_000), np.ones(4000), np.zeros(500)
    TIMES_VECTOR(y=y, a=a, v=v)
    tracemalloc.start()
    TIMES_VECTOR(y=y, a=a, v=v)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.indices.nbytes / 10


@pytest.mark.parametrize("kind", ["lil_matrix", "dok_array", "bsr_array", "dia_matrix", "coo_matrix"])
def test_scipys_other_formats(kind):
    a, y = thinned((6, 8), 0.4), np.zeros(6)
    TIMES_VECTOR(y=y, a=getattr(scipy.sparse, kind)(a), v=np.arange(8.0))
    assert np.array_equal(y, a @ np.arange(8))


@pytest.mark.parametrize("kind", ["coo", "csr", "csc"])
def test_unsorted_and_duplicate_entries_in_scipys_arrays(kind):
    rng = np.random.default_rng(0)
    rows, columns, values = rng.integers(0, 30, (3, 100_000))
    if kind == "coo":
        a = scipy.sparse.coo_array((values, (rows, columns)))
    else:
        a = getattr(scipy.sparse, f"{kind}_array")((values, columns, np.searchsorted(np.sort(rows), np.arange(31))))
    dense, v, f = a.toarray(), thinned(30, 1), thinned((2, 2), 1)
    assert np.array_equal(TIMES_VECTOR(a=a, v=v), dense @ v)
    assert np.array_equal(sparse.generic("y[i] max= a[i, j]")(a=a), dense.max(1))
    out = np.zeros((29, 29))
    sparse.generic("out[i, j] += a[i + r, j + s] * f[r, s]")(out=out, a=a, f=f)
    assert np.array_equal(out, scipy.signal.correlate2d(dense, f, "valid"))
    assert a.nnz == 100_000


@pytest.mark.parametrize("count", [60, 200_000])
def test_scipys_arrays_are_checked_by_each_call(count):
    a, v = random_matrix((20, 10**5), count), thinned(10**5, 1)
    at = a.indptr[7] + 1
    a.indices[at - 1 : at + 1] = a.indices[at]  # a duplicate
    before = a.indices.copy()
    assert sparse.generic("s += a[i, j] ** 2")(a=a) == (a.toarray() ** 2).sum()
    assert np.array_equal(a.indices, before)
    a = random_matrix((20, 10**5), count)
    for array, place, wrong, message in [
        (a.indices, -1, 10**5, "coordinate 100000 on axis 1"),
        (a.indices, 0, -1, "coordinate -1 on axis 1"),
        (a.indptr, 3, 2**30, "must never fall"),
        (a.indptr, -1, a.nnz + 1, "must end at"),
    ]:
        right, array[place], y = array[place], wrong, np.ones(20)
        with pytest.raises(ArgumentError, match=f"operand 'a'.*{message}"):
            TIMES_VECTOR(y=y, a=a, v=v)
        array[place] = right
        assert (y == 1).all()


def test_what_an_absent_entry_means():
    a, b, d = sparse.from_dense([0, 2.0, 0, 4]), sparse.from_dense([1.0, 0, 0, 2]), np.array([np.nan, 1, np.inf, 0])
    for body, expected, stored in [
        ("a[i] * d[i] + b[i]", [1, 2, 0, 2], 3),
        ("a[i] / d[i]", [0, 2, 0, np.inf], 2),
        ("exp(a[i] * b[i]) - 1", [0, 0, 0, np.exp(8) - 1], 1),
        ("a[i] / b[i]", [0, np.inf, np.nan, 2], None),
        ("cos(a[i])", np.cos([0, 2, 0, 4]), None),
    ]:
        result = sparse.generic(f"c[i] = {body}")(
            **{n: v for n, v in zip("abd", (a, b, d), strict=True) if f"{n}[" in body}
        )
        np.testing.assert_allclose(result, expected)
        assert getattr(result, "nnz", None) == stored
    zero = sparse.from_coordinates([0], [0.0], 4)
    assert np.isnan(sparse.generic("s += a[i] * d[i]")(a=zero, d=d))


def test_types_scalars_and_views():
    a = sparse.from_dense(np.array([[0, 2], [3, 0]], np.float32))
    scaled = sparse.generic("c[i, j] = alpha * a[i, j]")
    assert (scaled(a=a, alpha=0.5).dtype, scaled(a=a, alpha=np.float64(2)).dtype) == (np.float32, np.float64)
    assert scaled(a=a, alpha=1j).to_dense().tolist() == [[0, 2j], [3j, 0]]
    assert sparse.generic("n[i] += a[i, j] > 2")(a=a).tolist() == [0, 1]
    assert sparse.generic("m[i, j] = (a[i, j] > 0) & d[i]", "ji")(a=a, d=[True, False]).nnz == 2
    y = np.zeros(4)
    TIMES_VECTOR(y=y[::-2], a=a, v=np.arange(4)[1::2])
    assert y.tolist() == [0, 3, 0, 6]


def test_an_input_is_read_as_it_was_before_the_call():
    y = np.array([1.0, 2])
    TIMES_VECTOR(y=y, a=sparse.from_dense([[0, 1.0], [1, 0]]), v=y)
    assert y.tolist() == [3, 3]
    sparse.generic("y[i] = y[1 - i] * x[i]")(y=y, x=sparse.from_dense([0, 2.0]))
    assert y.tolist() == [0, 6]


def test_empty_axes():
    assert PRODUCT(a=sparse.from_dense(np.zeros((2, 0))), b=sparse.from_dense(np.zeros((0, 3)))).nnz == 0
    assert PRODUCT(a=sparse.from_dense(np.zeros((0, 2))), b=sparse.from_dense(np.ones((2, 3)))).shape == (0, 3)


def test_a_shifted_axis_only_limits_its_index():
    x = sparse.from_dense([0, 1.0, 0, 4])
    assert sparse.generic("d[i] = x[i + 1] - x[i]")(x=x).to_dense().tolist() == [1, -1, 4]


@pytest.mark.parametrize(
    ("notation", "options", "message"),
    [
        ("out[p] += x[p + r * f[r]", {}, "not valid Python"),
        ("out[p] *= x[p]", {}, "write one statement"),
        ("x[p] * f[p]", {}, "write one statement"),
        ("out[p] += x[p * r] * f[r]", {}, r"'p \* r' of x\[p \* r\] is not affine"),
        ("out[p] += x[p // 2]", {}, "not affine"),
        ("out[p] += x[p:]", {}, "not affine"),
        ("out[p] += x(p)", {}, "square brackets"),
        ("out[p] += __import__('os')", {}, "not a function"),
        ("out[p] = x[p + r] * f[r]", {}, "more than once as r runs"),
        ("out[p] += x[p] * x[p, p]", {}, "different numbers of indices"),
        ("out[p] += p[p]", {}, "both an operand and an index"),
        (CONVOLUTION, {"order": ("p", "q")}, "each of the indices p, r once"),
        (CONVOLUTION, {"ranges": {"q": 1}}, "ranges names 'q'"),
    ],
)
def test_slips_in_the_notation(notation, options, message):
    with pytest.raises(sparse.NotationError, match=message):
        sparse.generic(notation, **options)


@pytest.mark.parametrize(
    ("notation", "changes", "message"),
    [
        (CONVOLUTION, {"f": np.ones(4)}, r"x\[p \+ r\] reaches the index 7.*'x' has length 7"),
        (CONVOLUTION, {"f": np.ones((3, 1))}, "'f' has the shape"),
        (CONVOLUTION, {"f": None}, "missing the operand 'f'"),
        (CONVOLUTION, {"g": 1}, "no operand 'g'"),
        (CONVOLUTION, {"f": np.array(["a"] * 3)}, "operand 'f' cannot be used"),
        (CONVOLUTION, {"f": np.ones(3, complex)}, "complex128, which 'out' cannot hold"),
        (CONVOLUTION, {"out": sparse.from_dense(np.ones(5))}, "'out' must be a NumPy array"),
        (CONVOLUTION, {"out": np.broadcast_to(1.0, 5)}, "'out' is an output, but is read-only"),
        ("out[p] = x[p] * f[0]", {}, "p has two ranges: axis 0 of 'out' has length 5.*'x' has length 7"),
        ("out[p] = x[p - 1] * f[0]", {}, r"x\[p - 1\] reaches the index -1"),
        ("out[p] += x[p + r + s] * f[0]", {}, "the index s has no range"),
    ],
)
def test_operands_that_do_not_fit(notation, changes, message):
    operands = {"out": np.ones(5), "x": sparse.from_dense(np.arange(7.0)), "f": np.ones(3)} | changes
    with pytest.raises(ValueError, match=message):
        sparse.generic(notation)(**operands)
    assert (np.asarray(operands["out"]) == 1).all()


def test_round_brackets_on_the_output_are_explained():
    with pytest.raises(sparse.NotationError, match="square brackets"):
        sparse.generic("y(i) = a(i, j) * v(j)")


def test_duplicates_are_summed_in_their_own_type():
    a = scipy.sparse.coo_array((np.array([100, 100], np.int8), ([0, 0], [0, 0])))
    for operand in (a, sparse.from_scipy(a)):
        assert np.array_equal(TIMES_VECTOR(a=operand, v=np.ones(1)), [-56])
