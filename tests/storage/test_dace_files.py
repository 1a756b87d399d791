"""The samples were written by DaCe 1.0.2 and 2.0.0b2. Only the folders of their source files were cut out."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest
from dace_documents import array, code, document, edge, elementwise, node
from saved_graphs import slots
from support import interpreted

import dataflow as df
from dataflow.cli import main
from dataflow.storage import FileFormatError

SAMPLES = Path(__file__).parents[1] / "samples" / "dace"
RNG = np.random.default_rng(0)
A, B = RNG.random((2, 5, 4))
SPD = A @ A.T + np.eye(5)


def opened(name, **options):
    """By way of our own format, which must hold all that was read."""
    sdfg = df.SDFG.from_file(SAMPLES / name, **options)
    return df.SDFG.from_json(sdfg.to_json())


def result(given, values, dtype=float, **options):
    found = np.zeros(len(values), dtype)
    interpreted(df.SDFG.from_json(given, **options), A=values, B=found, N=len(values))
    return found.tolist()


def test_loops_views_and_library_nodes():
    a = SPD.copy()
    opened("cholesky-unsimplified-1.0.sdfgz")(A=a, N=5)
    np.testing.assert_allclose(np.tril(a), np.linalg.cholesky(SPD))
    a, c = RNG.random((2, 3, 4)), RNG.random((4, 4))
    expected = a @ c
    opened("doitgen-1.0.sdfgz")(A=a, C=c)
    np.testing.assert_allclose(a, expected)


def test_constants_and_casts_by_decltype():
    a = A[:, 0].copy()
    expected = a * [1, 2, 3, 1, 2] + 2 * np.pi + np.sin(a)
    found = opened("constants-1.0.sdfgz")(A=a)
    for one, other in zip(found, (range(5), [2.5] * 5, np.linspace(0, 1, 7), [*expected] * 2), strict=True):
        np.testing.assert_allclose(one, other)


def test_argmax_and_argmin_give_the_first_extreme():
    a = A.round(1)
    highest, lowest = opened("argmax-1.0.sdfgz")(A=a)
    assert (highest.tolist(), lowest.tolist()) == (a.argmax(0).tolist(), a.argmin(1).tolist())


def test_calls_of_blas_and_lapack_leave_no_c():
    a, u, v, w = A.copy(), B[:, 0].copy(), B[0].copy(), np.zeros(5)
    opened("gemver-optimised-1.0.sdfgz")(alpha=2.0, A=a, u=u, v=v, w=w)
    updated = A + np.outer(u, B[0])
    np.testing.assert_allclose(w, 2 * updated @ (B[0] + 2 * u @ updated))
    found = opened("linalg-optimised-1.0.sdfgz")(A=SPD, b=u, B=B)
    expected = np.linalg.cholesky(SPD), np.linalg.inv(SPD), np.linalg.solve(SPD, B), B.T, np.eye(5)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other)


@pytest.mark.parametrize("flags", ["NN", "NT", "TN", "TT"])
def test_gemm_follows_its_leading_dimensions(flags):
    first, second = ("CblasTrans" if flag == "T" else "CblasNoTrans" for flag in flags)
    call = f"cblas_dgemm(CblasColMajor, {first}, {second}, 2, 3, 4, double(0.5), _b, 5, _a, 5, double(2), _c, 5);"
    connectors = {"in_connectors": {"_a": None, "_b": None}, "out_connectors": {"_c": None}}
    nodes = [*(node("AccessNode", data=name) for name in "ABC"), node("Tasklet", code=code(call, "CPP"), **connectors)]
    ends = [(0, None, 3, "_a", "A"), (1, None, 3, "_b", "B"), (3, "_c", 2, None, "C")]
    given = document({name: array("float64") for name in "ABC"}, nodes, [edge(*end, "0", "24") for end in ends])
    a, b, c = RNG.random((3, 5, 5))
    expected = c.copy()
    left, right = (x.T if flag == "T" else x for x, flag in zip((a, b), flags[::-1], strict=True))
    expected[:3, :2] = 0.5 * left[:3, :4] @ right[:4, :2] + 2 * c[:3, :2]
    interpreted(df.SDFG.from_json(given), A=a.ravel(), B=b.ravel(), C=c.ravel(), N=25)
    np.testing.assert_allclose(c, expected)
    nodes[3]["attributes"]["code_init"] = code("setup();", "CPP")
    with pytest.raises(FileFormatError, match="holds C"):
        df.SDFG.from_json(given)


def test_regions_of_dace_2():
    a, b = np.array([1, 0.1, 2, 9, 4]), np.zeros(5)
    interpreted(opened("conditional-2.0.sdfg"), A=a, B=b, N=5)
    assert b.tolist() == [3, 0, 6, 0, 0]


def test_a_wcr_outside_a_nested_graph_only_repeats_the_one_inside():
    a = A.copy()
    interpreted(opened("scan-2.0.sdfgz"), A=a, N=5, M=4)
    np.testing.assert_allclose(a, A.cumsum(1))


@pytest.mark.parametrize("name", ["window-1.0.sdfgz", "window-2.0.sdfgz"])
def test_each_version_has_its_own_rule_for_nested_arrays(name):
    found, expected = B.copy(), B.copy()
    for i, j in np.argwhere(A > 0.5):
        if i >= 1 and j < 3:
            expected[i, 1:3] += A[i - 1, j : j + 2]
    interpreted(opened(name), A=A, B=found, N=5, M=4)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("b = a / 2", "int32", [-3, 3]),
        ("b = a / 2", "float64", [-3.5, 3.5]),
        ("b = a % 4 + 10 * (a // 2)", "int64", [-43, 33]),
        ("t = a\nt /= 2\nb = t", "int32", [-3, 3]),
        ("t = a * 1.0\nb = t / 2", "int32", [-3.5, 3.5]),
        ("b = a * a * a", "int8", [-343, 343]),
        ("t = a\nb = -100 * t", "int8", [700, -700]),
        ("__out = a % 4 + a / 2", "int32", [-2.5, 6.5]),
        ("b = py_mod(a, 4) + py_floor(a, 2) + lcm(a, 2)", "int32", [11, 20]),
        ("b = heaviside(a, 1) + ldexp(a, 3) + np_float_pow(a, 2)", "float64", [-7, 106]),
        ("b = min(inf, IfExpr(Lt(a, 0), reciprocal(a / 7), 5))", "float64", [-1, 5]),
    ],
)
def test_tasklets_mean_what_they_did(text, dtype, expected):
    given = elementwise(text, dtype, output="__out" if "__out" in text else "b")
    assert result(given, np.array([-7, 7], dtype)) == expected


def test_an_output_has_its_containers_type_while_the_code_runs():
    assert result(elementwise("b = a\nb = b * 2", "float64", "int32"), np.array([1.75]), np.int32) == [2]


@pytest.mark.parametrize(
    ("last", "count"),
    [
        ("-N/2 + N - 1", 4),
        ("int_ceil(N, 3) - 1", 3),
        ("floor(N/2) + Mod(N, 2) - 1", 4),
        ({"main": "Min(N - 1, 63)", "approx": "63"}, 7),
        ("SymExpr(Min(-1i64 + symbol($N, dtype=dace.int64), 63), 63)", 7),
        ("__int_floor($N, 2)", 4),
    ],
    ids=str,
)
def test_spellings_of_ranges(last, count):
    assert sum(result(elementwise("b = 1", last=last), np.zeros(7, np.int32))) == count


def test_a_copy_within_one_array_may_name_its_destination_first():
    memlet = edge(0, None, 1, None, "A", "0", other_subset={"type": "Indices", "indices": ["2"]}, is_data_src=False)
    values = np.arange(3.0)
    result(document({"A": array("float64")}, [node("AccessNode", data="A")] * 2, [memlet]), values)
    assert values.tolist() == [2, 1, 2]


def nested_in_another(inner):
    return document({}, [node("NestedSDFG", label="outer", sdfg=inner)], [])


@pytest.mark.parametrize(
    "given",
    [
        elementwise("b = a;", language="CPP"),
        nested_in_another(nested_in_another(elementwise("b = a;", language="CPP"))),
        document({}, [node("Tasklet", code=code("pass"), code_init=code("setup();", "CPP"))], []),
        nested_in_another(document({}, [], [], global_code={"frame": code("int n;", "CPP")})),
    ],
)
def test_c_at_any_depth_opens_only_on_request(given, tmp_path, capsys):
    ours = df.SDFG.from_json(given, allow_c=True).to_json()
    for content in (given, ours):
        (path := tmp_path / "c.sdfgz").write_bytes(gzip.compress(json.dumps(content).encode()))
        for load, source in ((df.SDFG.from_json, content), (df.SDFG.from_file, path)):
            with pytest.raises(FileFormatError, match=r"holds C.*allow_c=True"):
                load(source)
        assert main(["draw", str(path)]) == 2 and "--allow-c" in capsys.readouterr().err
        assert main(["draw", str(path), "--allow-c"]) == 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (document({"A": array("float16")}, [], []), '_arrays.A: the type "float16"'),
        (document({"A": {"type": "Structure"}}, [], []), '"Structure", which is not a kind of container'),
        (document({}, [], [], symbols={"f": {"type": "callback"}}), "symbols.f: a call back into Python"),
        (document({}, [node("ConsumeEntry", label="eat")], []), 'node "eat": "type" is "ConsumeEntry"'),
        (document({}, [node("LibraryNode") | {"classpath": "antigravity.Fly"}], []), '"antigravity.Fly" is not known'),
        (document({}, [node("LibraryNode", gamma=2) | {"classpath": "dace.Gemm"}], []), '"gamma" of Gemm'),
        (document({}, [node("NestedSDFG", ext_sdfg_path="other.sdfg")], []), "in another file"),
        (elementwise("module", language="MLIR"), '"MLIR", which is not supported'),
        (elementwise("b = a", last="__import__('os').getpid()"), "not an integer expression"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_held_is_refused_by_name(given, cause):
    with pytest.raises(FileFormatError) as caught:
        df.SDFG.from_json(given, allow_c=True)
    assert cause in str(caught.value)


@pytest.mark.parametrize("name", ["conditional-2.0.sdfg", "doitgen-1.0.sdfgz", "window-2.0.sdfgz"])
def test_any_wrong_value_gives_a_graph_or_a_format_error(name, tmp_path):
    content, marker = (SAMPLES / name).read_bytes(), tmp_path / "ran"
    rng, given, refused = random.Random(1), json.loads(gzip.decompress(content) if "z" in name else content), 0
    wrong = [None, True, -1, 1.5, "", "x y", "1//0", [], [[]], {}, {"a": 1}, f"open({str(marker)!r}, 'w')"]
    for holder, key in rng.sample(list(slots(given)), 120):
        old, holder[key] = holder[key], rng.choice(wrong)
        try:
            df.SDFG.from_json(given)
        except FileFormatError:
            refused += 1
        holder[key] = old
    assert refused > 20 and not marker.exists()
