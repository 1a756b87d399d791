"""Making, checking and converting sparse tensors."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from dataflow import sparse

MATRIX = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 0]])


def lists(arrays):
    return [None if array is None else array.tolist() for array in arrays]


@pytest.mark.parametrize(
    ("name", "positions", "coordinates", "values"),
    [
        ("csr", [None, [0, 2, 2, 4]], [None, [0, 2, 1, 2]], [1, 2, 3, 4]),
        ("csc", [None, [0, 1, 2, 4, 4]], [None, [0, 2, 0, 2]], [1, 3, 2, 4]),
        ("dcsr", [[0, 2], [0, 2, 4]], [[0, 2], [0, 2, 1, 2]], [1, 2, 3, 4]),
        ("coo", [[0, 4], None], [[0, 0, 2, 2], [0, 2, 1, 2]], [1, 2, 3, 4]),
        (["compressed", "dense"], [[0, 2], None], [[0, 2], None], [1, 0, 2, 0, 0, 3, 4, 0]),
    ],
)
def test_the_arrays_of_a_format(name, positions, coordinates, values):
    tensor = sparse.from_dense(MATRIX, name)
    assert (lists(tensor.positions), lists(tensor.coordinates), tensor.values.tolist()) == (
        positions,
        coordinates,
        values,
    )
    assert np.array_equal(sparse.Tensor((3, 4), name, positions, coordinates, values).to_dense(), MATRIX)
    assert np.array_equal(tensor.to_scipy().toarray(), MATRIX)
    assert np.array_equal(pickle.loads(pickle.dumps(tensor)), MATRIX)


@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 0, 3), (1, 1, 1)])
def test_conversion_between_all_formats(shape):
    rng = np.random.default_rng(0)
    dense = (rng.integers(-3, 4, shape) * (rng.random(shape) < 0.3)).astype(np.int16)
    tensor = sparse.from_dense(dense)
    for levels in itertools.product(["dense", "compressed", "singleton"], repeat=3):
        if levels[0] == "singleton" or ("dense", "singleton") in itertools.pairwise(levels):
            continue
        for axes, bits in zip(itertools.permutations(range(3)), itertools.cycle(["int64", "int32"])):
            tensor = tensor.convert(levels, axes, bits)
            assert (tensor.levels, tensor.axes, tensor.index_dtype, tensor.dtype) == (levels, axes, bits, np.int16)
            assert np.array_equal(tensor.to_dense(), dense)
            assert levels[-1] == "dense" or tensor.nnz == np.count_nonzero(dense)


def test_a_singleton_under_a_dense_level_holds_one_entry_a_row():
    permutation = np.eye(3)[[2, 0, 1]]
    tensor = sparse.from_dense(permutation, ["dense", "singleton"])
    assert tensor.coordinates[1].tolist() == [2, 0, 1]
    assert sparse.generic("y[i] += a[i, j] * v[j]")(a=tensor, v=np.arange(3.0)).tolist() == [2, 0, 1]
    with pytest.raises(sparse.TensorError, match="exactly one coordinate"):
        sparse.from_dense(MATRIX, ["dense", "singleton"])


@pytest.mark.parametrize("size", [7, 10**12])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.complex128, bool])
def test_unsorted_and_duplicate_coordinates_give_scipys_result(size, dtype):
    rng = np.random.default_rng(1)
    places, values = rng.integers(0, 7, (2, 90)) * (size // 7), rng.integers(0, 100, 90).astype(dtype)
    theirs = scipy.sparse.coo_array((values, tuple(places)), (size, size))
    ours, borrowed = sparse.from_coordinates(places, values, (size, size)), sparse.from_scipy(theirs)
    theirs.sum_duplicates()
    for tensor in (ours, borrowed):
        assert np.array_equal(tensor.to_coordinates()[0], theirs.coords) and np.array_equal(tensor.values, theirs.data)
    assert ours.index_dtype == (np.int32 if size == 7 else np.int64) and ours.nbytes < 2000


def test_shorthands_for_coordinates():
    assert sparse.from_coordinates([4, 1.0], 2.5).to_dense().tolist() == [0, 2.5, 0, 0, 2.5]
    assert sparse.from_coordinates([], [], (2, 3)).to_dense().shape == (2, 3)
    assert sparse.from_dense(np.float32(3)).to_dense() == 3
    assert np.isnan(sparse.from_dense([0, np.nan]).values).tolist() == [True]


def test_a_tensor_owns_its_structure():
    coordinates, values = np.array([0, 2]), np.array([1.0, 2.0])
    tensor = sparse.Tensor([3], ["compressed"], [[0, 2]], [coordinates], values, index_dtype=np.int64)
    coordinates[1], values[1], tensor.values[0] = 99, 99, 5
    assert tensor.to_dense().tolist() == [5, 0, 2]
    with pytest.raises(ValueError):
        tensor.coordinates[0].flags.writeable = True


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sparse.from_coordinates([[0, 1], [1, 4]], [1, 2], (2, 4)), "entry 1 has the coordinate 4 on axis 1"),
        (lambda: sparse.from_coordinates([-1], [1], 3), "coordinate -1 on axis 0"),
        (lambda: sparse.from_coordinates([0.5], [1], 3), "must be integers"),
        (lambda: sparse.from_coordinates([0, 1], [1, 2, 3], 3), "2 coordinates, but the values"),
        (lambda: sparse.from_coordinates([[0, 0], [1, 1], [1, 0]], [1, 2, 3], (2, 2)), "transpose"),
        (lambda: sparse.from_coordinates([1], [1], 2**31, index_dtype="int32"), "int32 indices cannot"),
        (lambda: sparse.Tensor((2, 2), "csr", [None, [1, 1, 1]], [None, [0]], [1]), "level 1 must start at 0"),
        (lambda: sparse.Tensor((2, 2), "csr", [None, [0, 2, 1]], [None, [0]], [1]), "never fall"),
        (lambda: sparse.Tensor((2, 2), "csr", [None, [0, 1, 2]], [None, [0]], [1]), "must end at"),
        (lambda: sparse.Tensor((2, 2), "csr", [None, [0, 1]], [None, [0]], [1]), "positions of level 1 have the shape"),
        (lambda: sparse.Tensor((2, 2), "csr", [None, [0, 1, 1]], [None, [0]], [1, 2]), "the values have"),
        (lambda: sparse.Tensor((2, 2), "csr", [None, None], [None, [0]], [1]), "needs its positions"),
        (lambda: sparse.from_dense(MATRIX, ["compressed"]), "needs 2 levels"),
        (lambda: sparse.from_dense(MATRIX, ["dense", "sparse"]), "'sparse' is not a kind of level"),
        (lambda: sparse.from_dense(MATRIX, "csr", (0, 0)), "each of the 2 axes once"),
        (lambda: sparse.from_dense(["a"]), "not a supported element type"),
    ],
)
def test_errors(make, message):
    with pytest.raises(sparse.TensorError, match=message):
        make()


def test_calls_need_neither_sympy_nor_scipy():
    script = (
        "import sys; from dataflow import sparse;"
        "assert sparse.generic('s += x[i]')(x=sparse.from_dense([0, 2.0, 3])) == 5;"
        "assert not {'sympy', 'scipy', 'networkx'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
