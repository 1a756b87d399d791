"""Every function of the table gives what NumPy gives, and fails where NumPy fails."""

import importlib
import os
import re
import warnings
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from numpy_cases import CASES, ERRORS, REFUSED, arguments, returning
from numpy_support import assert_same, defined

import dataflow as df
from dataflow.numpy_frontend.core.table import ATTRIBUTES, FUNCTIONS, METHODS, SUBSCRIPTS

_CASES_IN_ONE_FUNCTION = 12
_BATCHES = {
    f"{group}-{start}": cases[start : start + _CASES_IN_ONE_FUNCTION]
    for group, cases in CASES.items()
    for start in range(0, len(cases), _CASES_IN_ONE_FUNCTION)
}


@pytest.fixture
def quick_compiles(monkeypatch):
    """Hundreds of small cases test the table, not the C compiler."""
    monkeypatch.setenv("CFLAGS", f"{os.environ.get('CFLAGS', '')} -O0")


def with_arguments(cases):
    """The function of some cases, and what makes its arguments."""
    function, names = returning(cases)
    return function, lambda: [arguments()[name] for name in names]


def check(cases):
    function, fresh = with_arguments(cases)
    ours, theirs = fresh(), fresh()
    with warnings.catch_warnings(action="ignore"):
        expected = function(*theirs)
    for case, found, wanted in zip(cases, df.jit(function)(*ours), expected, strict=True):
        assert_same(found, wanted, case)
    assert_same(ours, theirs, "the arguments afterwards")


@pytest.mark.parametrize("batch", _BATCHES)
def test_results_and_effects_are_numpys(batch, quick_compiles):
    check(_BATCHES[batch])


@pytest.mark.parametrize("case", ERRORS)
def test_errors_are_numpys(case, quick_compiles):
    function, fresh = with_arguments([case])
    with pytest.raises(Exception) as expected:
        function(*fresh())
    kind = next(kind for kind in expected.type.__mro__ if not kind.__name__.startswith(("_", "UFunc")))
    with pytest.raises(kind, match=r"<program \d+>:2"):
        df.jit(function)(*fresh())


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_not_supported_is_refused_with_its_line(case):
    function, fresh = with_arguments([case])
    with pytest.raises(NotImplementedError, match=r"<program \d+>:2"):
        df.jit(function)(*fresh())


def table():
    """The library's NumPy functions, and the names of its methods. Python's own are not on that page."""
    importlib.import_module(library := "dataflow.numpy_frontend.library")
    numpys = re.compile(rf"{library}\.(?!python_functions|sequences|iterators|sorted_lists)")
    ours = [
        {key for key, one in entries.items() if numpys.match(getattr(one, "__module__", ""))}
        for entries in (FUNCTIONS, METHODS | ATTRIBUTES, SUBSCRIPTS)
    ]
    return {*map(id, ours[0]), *ours[2]}, ours[1]


def looked_up(names):
    return {id(attrgetter(name)(np)): name for name in names}


def test_the_docs_list_exactly_the_table():
    page = (Path(__file__).parents[2] / "docs" / "numpy-functions.md").read_text()
    rows = [row.split("|")[2] for row in page.partition("## Functions")[2].partition("##")[0].splitlines()[4:-1]]
    functions, methods = table()
    assert looked_up(re.findall("`(.+?)`", "".join(rows))).keys() == functions
    listed = page.partition("## Methods\n\n")[2].partition("\n\n")[0]
    assert {*re.findall(r"`\.(\w+)`", listed), *re.findall(r"`(ufunc\.\w+)`", page)} == methods


def test_the_cases_use_all_of_the_table():
    text, (functions, methods) = " ".join(case for cases in CASES.values() for case in cases), table()
    used = looked_up(re.findall(r"np\.((?:linalg\.|fft\.|lib\.stride_tricks\.)?\w+)", text))
    assert [one for one in FUNCTIONS if id(one) in functions - used.keys()] == []
    assert [name for name in methods if not re.search(rf"(?<!np)\.{name.removeprefix('ufunc.')}\b", text)] == []


def test_long_sums_in_single_precision_stay_accurate():
    function = defined("def program(x): return x.sum(), x.mean(), x.std(), x.reshape(2, -1).sum(axis=1)")
    x = np.random.default_rng(0).random(1 << 23, np.float32) + np.float32(1000)
    for found, exact in zip(df.jit(function)(x), function(x.astype(float)), strict=True):
        np.testing.assert_allclose(found, exact, rtol=2e-7)


def test_values_on_the_edges_of_bins_are_counted_as_numpy_counts_them():
    function = defined("def program(x, n): return *np.histogram(x, n), np.arange(0.3, 9.9, 0.1), np.mgrid[0.3:9:77j]")
    for x, bins in ((np.arange(3, 704) / 100, 70), (np.linspace(-1.7, 2.9, 461), 230)):
        for found, wanted in zip(df.jit(function)(x, bins), function(x, bins), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_matrices_large_enough_for_blas_and_lapack(dtype):
    function = defined(
        "def program(a, t):\n"
        "    s = a @ a.T.conj() + 100 * np.eye(len(a), dtype=a.dtype)\n"
        "    return np.linalg.solve(s, a[:, ::2]), np.linalg.inv(s), np.linalg.cholesky(s), t[:, ::-1] @ a.T\n"
    )
    rng = np.random.default_rng(0)
    a, t = (
        (rng.random(shape) + (1j if dtype is np.complex128 else 0)).astype(dtype) for shape in ((70, 50), (3, 40, 50))
    )
    assert_same(df.jit(function)(a, t), function(a, t), "results")


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
def test_the_first_of_several_extremes_is_found_in_long_rows(dtype):
    function = defined("def program(a): return a.argmax(), a.argmin(1), a.argmax(0)")
    compiled, rng = df.jit(function), np.random.default_rng(0)
    for length in (127, 128, 129, 256, 1000):
        a = rng.integers(0, 200, (7, length)).astype(dtype)
        if dtype is np.float32:
            a[3, [length - 9, length - 1]], a[4] = np.nan, np.inf
        assert_same(compiled(a), function(a), f"rows of {length}")


def test_an_array_may_be_written_after_a_function_has_read_it_row_by_row():
    function = defined(
        "def program(a):\n"
        "    for k in range(len(a)):\n"
        "        a[k, 0] = a[:, k:].argmax() + a[:, k:].cumsum()[-1] + np.roll(a[:, k:], 1)[0, 0]\n"
        "    return a\n"
    )
    assert_same(df.jit(function)(arguments()["s"]), function(arguments()["s"]), "the array")
