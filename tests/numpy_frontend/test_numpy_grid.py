"""Every entry of the table against NumPy, over layouts, special values, types, empty arrays and extreme integers.

The expressions are those of `numpy_cases`, which another test holds against the table. They run in the interpreter,
whose arithmetic is NumPy's own; the operations that they are made of run in C, on every pair of special values.
Each 30 `--seeds` add one round of other random values and of mixed layouts.
"""

import re
from copy import copy

import numpy as np
import pytest
from jit_support import outcome, without_compiler  # noqa: F401
from numpy_cases import CASES, WITH_INTEGERS, arguments, returning
from numpy_grid import KINDS, LAYOUTS, disagreement, mismatches, special_values
from numpy_support import defined

import dataflow as df
from codegen.c_operations import C_TYPES
from dataflow.numpy_frontend.library.ufuncs import UFUNCS

ARGUMENTS = arguments()
POSITIONS = ("k", "j")
"""These arguments are indices, so their values stay."""

# What the order of a sum decides: whether its extremes overflow or cancel, and the sign of a zero from LAPACK.
ADDS_UP = r"sum|mean|std|var|cov|corr|average|trace|trapez|dot|inner|@|matmul|convolve|linalg|add\.|weights|prod|fft"
FACTORISES = r"linalg\.(solve|inv|det|cholesky)|fft"
# What NumPy leaves to the CPU or to its BLAS.
UNSTABLE_SORT = r"argsort\(w\)"
COMPLEX_PRODUCT = r"(@|dot|correlate|einsum).*\bz\b"
FLOAT_TO_INTEGER = r"dtype=int\b|astype\(int\)|round\(.*-1\)|reciprocal"


@pytest.fixture
def rounds(request):
    return range(max(1, request.config.getoption("--seeds") // 30))


def assert_all_agree(cases, variations):
    """`variations` gives, for a case and its arrays' names: a title, what changes an argument, and the leeway."""
    problems = []
    for case in cases:
        function, names = returning([case])
        jitted, arrays = df.jit(function), [name for name in names if isinstance(ARGUMENTS[name], np.ndarray)]
        for title, change, leeway in variations(case, arrays) if arrays else ():

            def make(names=names, change=change, seed=case + title):
                random, given = np.random.default_rng(list(seed.encode())), [ARGUMENTS[name] for name in names]
                return [
                    change(name, one.copy(), random) if isinstance(one, np.ndarray) else one
                    for name, one in zip(names, given, strict=True)
                ]

            if (problem := disagreement(jitted, make, **{"scale": 1.0} | leeway)) and not is_documented(problem):
                problems.append(f"{case}, {title}: {problem}")
    assert not problems, "\n".join(problems)


def is_documented(problem):
    refusals = "float16|not defined for complex|(greatest of|searching) complex numbers|real values|Cast the values"
    return re.match(rf"refused: .*({refusals})|raised TypeError.*same_kind", problem)


@pytest.mark.parametrize("group", CASES)
def test_layouts(group, rounds, without_compiler):  # noqa: F811
    def mixed(name, array, random):
        return LAYOUTS[random.choice([layout for layout in LAYOUTS if layout != "broadcast"])](array)

    def variations(case, arrays):
        has_axes = any(ARGUMENTS[name].ndim > 1 for name in arrays)
        chosen = LAYOUTS if group == "many axes" or rounds[1:] else ("Fortran", "reversed")
        for layout in chosen if has_axes else ("reversed",):
            if layout != "broadcast" or group == "many axes":  # whose cases write no argument
                yield layout, lambda name, array, random, layout=layout: LAYOUTS[layout](array), {}
        yield from ((f"mixed {number}", mixed, {}) for number in rounds if len(arrays) > 1)

    assert_all_agree(CASES[group], variations)


@pytest.mark.parametrize("group", CASES)
def test_special_values(group, rounds, without_compiler):  # noqa: F811
    def variations(case, arrays):
        left_out = {
            "zeros": rf"{UNSTABLE_SORT}|{FACTORISES}|cov\(i|mean\(i, d",
            "non-finite": rf"{UNSTABLE_SORT}|{FACTORISES}|{COMPLEX_PRODUCT}|{FLOAT_TO_INTEGER}|(@|cov\(|mean\()\bi\b",
            "extremes": rf"{UNSTABLE_SORT}|{ADDS_UP}|{FLOAT_TO_INTEGER}",
        }
        for kind in (kind for kind in KINDS if not re.search(left_out[kind], case)):

            def change(name, array, random, kind=kind):
                share = 0 if name in POSITIONS else 0.4 if kind == "non-finite" else 1
                special = random.choice(special_values(array.dtype, [kind]), array.shape)
                if array.dtype.kind in "iu" and re.search(ADDS_UP, case):
                    special = special % 4
                return np.where(random.random(array.shape) < share, special, array)

            yield from ((f"{kind} {number}", change, {"scale": float(kind != "extremes")}) for number in rounds)

    assert_all_agree(CASES[group], variations)


@pytest.mark.parametrize("group", CASES)
def test_empty_arrays_and_axes_of_one(group, rounds, without_compiler):  # noqa: F811
    def variations(case, arrays):
        for old in sorted({size for name in arrays for size in ARGUMENTS[name].shape} - {0})[: 3 if rounds[1:] else 1]:
            for new in (0, 1):

                def change(name, array, random, old=old, new=new):
                    return array[tuple(slice(new if size == old else None) for size in array.shape)].copy("F")

                if new == 0 and "add.at(v, k[:4], v)" in case:  # it has two faults, which NumPy finds in another order
                    continue
                # The layout of a sum over nothing follows the strides of an empty array, which are arbitrary.
                yield f"{new} for {old}", change, {"strides": not re.search("einsum|trapezoid", case)}

    assert_all_agree(CASES[group], variations)


@pytest.mark.parametrize("group", sorted(CASES.keys() - {"ufuncs"}))
def test_types(group, rounds, without_compiler):  # noqa: F811
    types = ["bool", "int8", "uint8", "int64", "float32", "complex64"]

    def variations(case, arrays):
        if re.search(rf"{UNSTABLE_SORT}|{FACTORISES}|weights=f|arange\(i", case):
            return
        for dtype in types if rounds[1:] else [types[len(case) % len(types)]]:

            def change(name, array, random, dtype=np.dtype(dtype)):  # noqa: B008
                if name in POSITIONS:
                    return array
                if dtype.kind in "fc" or (dtype.itemsize == 8 and re.search(ADDS_UP, case)):
                    return array.real.astype(dtype) if dtype.kind in "fc" else random.integers(-9, 9, array.shape)
                return random.choice(special_values(dtype), array.shape)

            yield dtype, change, {"signed_zeros": dtype != "complex64"}

    assert_all_agree(CASES[group], variations)


BEYOND_INT64 = np.uint64(2**63 + 3)
EXTREME_INTEGERS = (2, 2**63 - 1, -(2**63), 2**62 + 1, -(2**62) - 1, 2**61, BEYOND_INT64)
NUMPY_OVERFLOWS = {
    2**63 - 1: r"(arange|tri|hanning|space)\(.*p[,)].*\[|bincount|histogram",
    -(2**63): "matrix_power",
}
SIZES_THAT_WRAP = r"(arange|tri|hanning)\(p|space\(0, 1, p|(histogram|pad)\(\w, \(?p"
"""Beyond an int64, NumPy makes these empty or fails by accident. Here they are too big, which is a `ValueError`."""


def test_extreme_sizes_and_offsets(without_compiler):  # noqa: F811
    """What needs more than 64 bits may raise `OverflowError`, and what NumPy limits to 32 bits may be allowed."""
    problems = []
    for case in WITH_INTEGERS:
        function, names = returning([case], ["p"])
        jitted = df.jit(function)
        for p in EXTREME_INTEGERS:
            if re.search(NUMPY_OVERFLOWS.get(p, "^$"), case):
                continue
            problem = disagreement(jitted, lambda p=p, names=names: [p, *(copy(ARGUMENTS[name]) for name in names)])
            if p is BEYOND_INT64 and re.search(SIZES_THAT_WRAP, case) and problem.startswith("raised ValueError"):
                continue
            if problem and not (p != 2 and re.search("OverflowError|must be known when compiling", problem)):
                problems.append(f"{case} with {p}: {problem}")
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("p", [2**63, 2**63 + 3, 2**64 - 1])
def test_integers_beyond_int64_give_numpys_value_or_an_error(p):
    p, a = np.uint64(p), ARGUMENTS["a"]
    for case in ("tri(3, k=p)", "tril(a, p)", "triu(a, p)", "triu_indices(3, p)", "pad(i, 1, constant_values=p)"):
        function, names = returning([f"np.{case}"], ["p"])
        with pytest.raises(OverflowError):
            df.jit(function)(p, *(ARGUMENTS[name] for name in names))
    assert not disagreement(df.jit(lambda p, a: np.cov(a, ddof=p)), lambda: [p, a])


def test_special_python_floats(without_compiler):  # noqa: F811
    problems = []
    for case in (case for cases in CASES.values() for case in cases if re.search(r"(?<![.\w])x\b", case)):
        function, names = returning([case])
        jitted = df.jit(function)
        for x in () if re.search(r"dtype=int|arange|mgrid|np.dot", case) else (-0.0, np.nan, -np.inf, 5e-324):
            given = ARGUMENTS | {"x": x}
            if problem := disagreement(jitted, lambda given=given, names=names: [copy(given[n]) for n in names]):
                problems.append(f"{case} with {x}: {problem}")
    assert not problems, "\n".join(problems)


def operations_on(x, y):
    """Those that NumPy has for this type, without the ones that are documented as refused."""
    cases = [f"np.{ufunc.__name__}({'x, y'[: 3 * ufunc.nin - 2]})" for ufunc in UFUNCS]
    cases += [f"np.power(x, {power})" for power in (0, 1, 3, 8, -2, -3, -8, -0.5, 1.5, -1.5, 2.5, -7.5)]
    cases += ["x ** 0.5", "np.clip(x, 0, 1)", "np.clip(x, -y, y)", "np.power(x, y & 3)", "np.copysign(x, -np.nan)"]
    cases += [f"x.astype(np.{name})" for name in C_TYPES]
    refused = {"c": "less|greater|max|min|clip|expm1|log1p"}.get(x.dtype.kind, "signbit" if x.itemsize == 1 else "^$")
    for case in cases:
        result, error = outcome(defined(f"def program(x, y): return {case}"), (x, y))
        if error is None and result.dtype != np.float16 and not re.search(refused, case):
            yield case


def is_defined(case, x, y):
    """Where NumPy's own result does not depend on the CPU."""
    if x.dtype.kind in "fc" and (target := re.search(r"astype\(np\.(u?int\d+)", case)):
        return abs(x.real) < 100 if target[1][0] == "i" else (x.real >= 0) & (x.real < 100)
    if x.dtype.kind == "c" and re.search("multiply|square", case):  # some CPUs fuse the products with their sum
        parts = abs(np.array([x.real, x.imag, y.real, y.imag]))
        return ~(np.isfinite(parts) & (parts != 0) & ((parts > 1e30) | (parts < 1e-30))).any(axis=0)
    if x.dtype.kind == "c" and "exp" in case:  # C leaves the signs of these zeros open
        return ~((x.real == -np.inf) & ~np.isfinite(x.imag))
    if re.search("max|min", case):
        return (x != 0) | (y != 0)
    return x != 0 if "reciprocal" in case and x.dtype.kind in "iub" else True


@pytest.mark.parametrize("dtype", C_TYPES)
def test_compiled_operations_on_every_pair_of_special_values(dtype, rounds):
    if dtype in ("int16", "uint16", "uint32") and not rounds[1:]:
        pytest.skip("runs with more seeds")
    values = special_values(np.dtype(dtype))
    if values.dtype.kind == "c":
        x = np.tile(values, 4)
        y = np.random.default_rng(0).permutation(x)
    else:
        x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    cases = list(operations_on(x, y))
    function = defined(f"def program(x, y): return {', '.join(cases)}")
    for case, found, wanted in zip(cases, df.jit(function)(x, y), outcome(function, (x, y))[0], strict=True):
        assert found.dtype == wanted.dtype, case
        wrong = mismatches(found, wanted) & is_defined(case, x, y)
        assert not wrong.any(), f"{case} of {x[wrong][:3]}, {y[wrong][:3]}: {found[wrong][:3]} for {wanted[wrong][:3]}"
