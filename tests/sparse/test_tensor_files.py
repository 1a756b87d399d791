"""Matrix Market and FROSTT files, as people write them."""

import bz2
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from dataflow import sparse
from dataflow.storage import FileFormatError

BANNER = "%%MatrixMarket matrix coordinate"
REAL = f"{BANNER} real general\n"
PLAIN, MATRIX = f"{REAL}% größe\n2 3 2\n2 3 -0.25\n1 1 1500\n", [[1500, 0, 0], [0, 0, -0.25]]


@pytest.fixture
def load(tmp_path):
    def from_content(content, name="a.mtx", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sparse.load(tmp_path / name, **options).to_dense().tolist()

    return from_content


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", " \n\n").replace(" ", "\t"),
        "\n" + PLAIN.upper()[1:].rstrip(),
        PLAIN.replace("1 1 1500", "% between\n  +1 1.0 1.5D+03 # beside"),
        PLAIN.replace("2 3 2", "2 3 3").replace("1500", "1000\n1 1 500"),
        *(PLAIN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "latin-1")),
        gzip.compress(PLAIN.encode()),
        bz2.compress(PLAIN.encode()),
    ],
    ids=lambda content: "",
)
def test_spellings_of_one_matrix(load, content):
    assert load(content) == load(content, "unnamed") == MATRIX


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("unit", [1, 0.1, 1 + 2j])
def test_what_scipy_writes(tmp_path, layout, symmetry, unit):
    a = np.array([[1, 0, 3], [4, 0, 0], [-7, 8, 9]]) * unit
    a = a + {"general": 0, "symmetric": a.T, "skew-symmetric": -a.T, "hermitian": a.conj().T}[symmetry]
    scipy.io.mmwrite(tmp_path / "a.mtx", layout(a), symmetry=symmetry)
    loaded = sparse.load(tmp_path / "a.mtx")
    assert loaded.dtype == a.dtype and loaded.nnz == np.count_nonzero(a)
    np.testing.assert_allclose(loaded, a)


def test_a_pattern_in_the_upper_triangle(load):
    assert load("%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n1 1\n1 2\n") == [[1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("# note\n1 2 5\n2 1 6.5\n", {}, [[0, 5], [6.5, 0]]),
        ("0 1 5\n", {"first_index": 0, "shape": (2, 2)}, [[0, 5], [0, 0]]),
        ("2\n2 2\n1 2 5\n", {}, [[0, 5], [0, 0]]),
        ("2 1\n2 2\n1 2 5\n", {}, [[0, 5], [0, 0]]),
        ("2 1\n3 2\n1 5\n", {}, [5, 1, 2]),
        ("1 9007199254740993\n", {"dtype": np.int64}, [2**53 + 1]),
    ],
)
def test_frostt(load, content, options, expected):
    assert load(content, "a.tns", **options) == expected


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz", "new/a.tns", "a.TNS.xz"])
def test_saving_loses_nothing(tmp_path, name):
    for dense in (
        np.array([[0, 0.1 + 0.2, 0], [-np.inf, np.nan, 0], [0, 0, 0]]),
        np.zeros((2, 3)),
        np.array([0, 7, 0]),
    ):
        sparse.save(tmp_path / name, sparse.from_dense(dense, "coo"))
        assert np.array_equal(sparse.load(tmp_path / name), dense, equal_nan=True)
    sparse.save(tmp_path / name, sparse.from_coordinates([2**60 + 1], [1.0], 2**61))
    assert sparse.load(tmp_path / name).coordinates[0].tolist() == [2**60 + 1]


@pytest.mark.parametrize("name", ["a.mtx", "a.tns"])
@pytest.mark.parametrize("values", [[2**53 + 1, -1], [-(2**63), 2**63 - 1], np.array([2**64 - 1, 1], np.uint64)])
def test_large_integers_are_not_rounded(tmp_path, name, values):
    sparse.save(tmp_path / name, np.array(values))
    assert sparse.load(tmp_path / name).values.tolist() == list(map(int, values))


def test_a_real_file_of_integers_is_read_exactly_when_integers_are_asked_for(load):
    assert load(f"{REAL}1 2 2\n1 1 9007199254740993\n1 2 2.0e1\n", dtype=np.int64) == [[2**53 + 1, 20]]


@pytest.mark.parametrize(
    ("field", "values", "dtype"),
    [
        ("real", ["1e300"], np.float32),
        ("real", ["-1e999"], None),
        ("real", ["1e999", "1D0"], None),
        ("real", ["9223372036854775808"], np.int64),
        ("real", ["0.5"], np.int32),
        ("real", ["3e38", "3e38"], np.float32),
        ("complex", ["inf 1e300"], np.complex64),
        ("complex", ["1 1"], np.float64),
        ("integer", ["-1"], np.uint64),
        ("integer", ["2"], bool),
        ("integer", ["100", "100"], np.int8),
        ("integer", ["9223372036854775807", "1"], None),
    ],
)
def test_a_value_that_its_type_cannot_hold(load, field, values, dtype):
    entries = "".join(f"1 1 {value}\n" for value in values)
    with pytest.raises(FileFormatError, match=r"cannot be held|too large|fits in"):
        load(f"{REAL.replace('real', field)}1 1 {len(values)}\n{entries}", dtype=dtype)


def test_values_that_just_fit(load):
    assert load("1 100\n1 100\n1 -73\n2 -128\n", "a.tns", dtype=np.int8) == [127, -128]
    assert load("1 inf\n1 1\n2 0.1\n", "a.tns", dtype=np.float32) == [np.inf, np.float32(0.1)]


def test_a_hermitian_diagonal_may_hold_rounding_errors(tmp_path):
    a = np.array([[1 + 7e-17j, 2 - 1j], [2 + 1j, -7e-17j]])
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_array(a), symmetry="hermitian")
    assert np.array_equal(sparse.load(tmp_path / "a.mtx"), a)


def test_a_vector_is_saved_as_a_column_that_scipy_reads(tmp_path, load):
    sparse.save(tmp_path / "a.mtx", np.array([0, 1.5, 0]))
    assert scipy.io.mmread(tmp_path / "a.mtx").toarray().tolist() == [[0], [1.5], [0]]
    assert sparse.load(tmp_path / "a.mtx").shape == (3,)
    assert load(f"{REAL}3 1 1\n2 1 1.5\n") == [[0], [1.5], [0]]
    assert load(f"{REAL.replace('matrix', 'vector')}3 1\n2 1.5\n") == [0, 1.5, 0]


def test_scipy_reads_what_is_saved(tmp_path):
    for dense in (np.array([[0, 1 + 2j]]), np.array([[2**62 + 1], [0]]), np.eye(2, dtype=bool)):
        sparse.save(tmp_path / "a.mtx", dense)
        assert np.array_equal(scipy.io.mmread(tmp_path / "a.mtx").toarray(), dense)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mtx", "2 2 1\n1 1 1\n", "line 1: a Matrix Market file begins"),
        ("a.mtx", REAL.replace("real", "rael"), "line 1: 'rael' is not one of"),
        ("a.mtx", f"{REAL}2 2\n", "line 2: expected the numbers of rows, columns, entries"),
        ("a.mtx", f"{REAL}2 2 2\n1 1 1\n", "line 2: this announces 2 entries, but the file ends after 1"),
        ("a.mtx", f"{REAL}2 2 1\n1 1 1\n\n2 2 1\n", "line 5: this is entry 2"),
        ("a.mtx", f"{REAL}2 2 1\n%\n1 3 1\n", "line 4: the coordinate 3 on axis 1 is outside 1 to 2"),
        ("a.mtx", f"{REAL}2 2 1\n0 1 1\n", "line 3: .*first_index=0"),
        ("a.mtx", f"{REAL}2 2 1\n1 1 1,5\n", "line 3: '1,5' is not a number.*decimal point"),
        ("a.mtx", f"{REAL}2 2 1\n1 1 1 2\n", "line 3: .* has 4 fields"),
        ("a.mtx", f"{REAL}2 2 1\n1 1 1.5\n".replace("real", "integer"), "line 3: '1.5' is not a whole number"),
        ("a.mtx", f"{REAL}2 2 2\n1 2 1\n2 1 1\n".replace("general", "symmetric"), "line 4: .*mirror image"),
        ("a.mtx", f"{REAL}2 2 1\n1 1 1\n".replace("general", "skew-symmetric"), "line 3: the diagonal"),
        ("a.mtx", f"{BANNER} real skew-symmetric\n2 2 2\n1 1 1000\n2 1 1e9\n", "line 3: the diagonal"),
        ("a.mtx", f"{BANNER} complex hermitian\n2 2 2\n1 1 1 1000\n2 1 1e9 0\n", "line 3: the diagonal"),
        ("a.mtx", f"{BANNER} complex hermitian\n2 2 1\n1 1 1 0.01\n", "line 3: the diagonal"),
        ("a.mtx", f"{BANNER} unsigned-integer skew-symmetric\n2 2 1\n2 1 5\n", "line 1: .*cannot be unsigned"),
        ("a.mtx", f"{BANNER} integer skew-symmetric\n2 2 1\n2 1 {-(2**63)}\n", "line 3: .*which int64"),
        ("a.mtx.gz", gzip.compress(PLAIN.encode())[:-9], "cut short"),
        ("a.tns", "1 1 1 2\n2 2 3\n", "line 2: .*3 coordinates and a value"),
        ("a.tns", "1,1,2\n", "line 1: .*spaces between"),
        ("a.tns", "2 2\n2 2\n1 1 1\n", "line 1: this announces 2 entries"),
        ("a.tns", "", "shape is unknown"),
    ],
    ids=lambda value: "",
)
def test_errors_name_the_line(load, name, content, message):
    with pytest.raises(FileFormatError, match=f"{name}.*{message}"):
        load(content, name)
