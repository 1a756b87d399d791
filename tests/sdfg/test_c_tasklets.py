"""Tasklets in C. tests/fuzz/c_tasklets.py holds maps of them against plain Python."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import graph, interpreted, mapped

import dataflow as df
from codegen.toolchain import CompilerError
from dataflow import Memlet

C = df.Language.CPP


def one_tasklet(code, output="B[0]", wcr=None, **options):
    sdfg = graph(A=([4], df.float64), B=([4], df.float64))
    state = sdfg.add_state()
    node = state.add_tasklet("mine", {"a"}, {"b"}, code, C, **options)
    state.add_edge(state.add_read("A"), None, node, "a", Memlet("A[0]"))
    state.add_edge(node, "b", state.add_write("B"), None, Memlet(output, wcr=wcr))
    return sdfg


def test_names_spellings_and_code_around_it(capfd):
    values = {
        "b = abs(a) + std::sqrt(4.0);": 3.5,
        "b = min(a, 0) + dace::math::max(N, 2) + int_ceil(N, 2);": 3.5,
        "auto third = static_cast<float>(N) / dace::int32(2); b = double(third);": 1.5,
        "b = table[2] * HALF + scale + p.N; // N is 3": 3.5 + 10 + 7,
        "*b = a[0] + twice(step);": 2.5,
        'printf("%d: %s\\n", (int)N, "std::a"); b = ++__state->count;': 42,
    }
    sdfg = graph(symbols=["N"], A=([1], df.float64), B=([len(values)], df.float64))
    sdfg.add_constant("table", np.array([5.0, 6.0, 7.0]))
    sdfg.add_constant("HALF", 0.5)
    sdfg.add_scalar("scale", df.int32)
    state = sdfg.add_state()
    shared = "#include <cmath>\nstruct { int N; } p = {7};\nint step = 2;\ninline int twice(int x) { return 2 * x; }"
    for at, code in enumerate(values):
        node = state.add_tasklet(f"t{at}", {"a"}, {"b"}, code, C, ["int count;"], shared, "__state->count = 41;")
        state.add_edge(state.add_read("A"), None, node, "a", Memlet("A[0]"))
        state.add_edge(node, "b", state.add_write("B"), None, Memlet(f"B[{at}]"))
    sdfg(A=np.array([-1.5]), B=(result := np.zeros(len(values))), N=3, scale=10)
    assert result.tolist() == list(values.values())
    assert capfd.readouterr().out == "3: std::a\n"


def test_a_pointer_into_a_nested_graph_has_the_strides_of_its_array():
    inner = graph("inner", x=([2, 3], df.float64, {"strides": ["M", 1]}), y=([1], df.float32))
    state = inner.add_state()
    node = state.add_tasklet("corner", {"p"}, {"q"}, "q = exp(p[M + 2] - p[0]);", C)
    state.add_edge(state.add_read("x"), None, node, "p", Memlet("x"))
    state.add_edge(node, "q", state.add_write("y"), None, Memlet("y"))
    sdfg = graph(A=([4, "M"], df.float64), B=([2], df.float32))
    state = sdfg.add_state()
    nested = state.add_nested_sdfg(inner, None, {"x"}, {"y"})
    state.add_edge(state.add_read("A"), None, nested, "x", Memlet("A[1:3, 2:5]"))
    state.add_edge(nested, "y", state.add_write("B"), None, Memlet("B[1]"))
    mapped(sdfg.add_state_after(state), {"i": "0:2"}, {"a": "B[i]"}, "b = math.exp(-a)", {"b": "B[i]"})
    a = np.random.default_rng(0).random((4, 6))
    sdfg(A=a, B=(b := np.zeros(2, np.float32)))
    np.testing.assert_allclose(b, [1, np.exp(-np.exp(a[2, 4] - a[1, 2]))], rtol=1e-5)
    with pytest.raises(IndexError):
        sdfg(A=a[:, :4].copy(), B=b)


@pytest.mark.parametrize(
    ("code", "options", "is_threaded"),
    [
        ("double t = a, u = sqrt(t); for (int k = 0; k < 9; k++) u += k; b = u;", {}, True),
        ("b = a + rand();", {}, False),
        ("static int calls; b = calls++;", {}, False),
        ("b = counter++;", {}, False),
        ("b = helper(a);", {"side_effects": False}, True),
        ("b = a;", {"side_effects": True}, False),
    ],
)
def test_only_code_without_outside_effects_runs_on_threads(code, options, is_threaded):
    sdfg = graph(A=(["N"], df.float64), B=(["N"], df.float64))
    node, _, _ = mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, code, {"b": "B[i]"}, language=C)
    node.side_effects = options.get("side_effects")
    assert not sdfg.report().hazards
    assert ("omp parallel" in sdfg.generate_code()[0].code) == is_threaded


def test_a_graph_holds_c_for_its_tasklets(tmp_path):
    sdfg = one_tasklet("b = a + offset;")
    sdfg.append_global_code("double offset;")
    sdfg.append_init_code("offset = 2;")
    sdfg.append_init_code("offset *= 3;")
    sdfg.save(tmp_path / "graph.sdfg")
    df.SDFG.from_file(tmp_path / "graph.sdfg", allow_c=True)(A=np.ones(4), B=(b := np.zeros(4)))
    assert b[0] == 7
    sdfg.start_state.nodes()[0].code = df.properties.CodeBlock("b = a")
    with pytest.raises(df.InvalidSDFGError, match="init or exit code, but no tasklet in C"):
        sdfg.validate()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_exit_code_runs_once_and_in_reverse_order(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    code = 'printf("%g ", max(abs(a), sqrt(a)) + ipow(2, 3)); b = ++__state->calls;'
    sdfg = one_tasklet(code, state_fields=["int calls;"], code_exit='printf("%d calls ", __state->calls);')
    sdfg.set_exit_code('printf("end");')
    sdfg.save(tmp_path / "graph.sdfg")
    script = (
        "import dataflow, numpy; graph = dataflow.SDFG.from_file('graph.sdfg', allow_c=True)\n"
        "for _ in range(2): graph(A=numpy.full(4, 4.0), B=numpy.zeros(4))"
    )
    command, environment = [sys.executable, "-c", script], os.environ | {"CC": compiler}
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "12 12 2 calls end"


def test_the_compiler_blames_the_tasklet_and_its_line():
    with pytest.raises(CompilerError, match=r"tasklet 'mine', line 2: implicit declaration.*\n +b = missing\(t\);"):
        one_tasklet("double t = a;\nb = missing(t);").compile()


@pytest.mark.parametrize(
    ("sdfg", "message"),
    [
        (lambda: one_tasklet("b = a;\nstd::vector<int> v;"), r"'mine', line 2: 'std::vector' is C\+\+"),
        (lambda: one_tasklet("b = a;", code_global="template <class T> T f();"), r"code_global.*'template' is C\+\+"),
        (lambda: one_tasklet("if (a) return;\nb = a;"), "cannot return"),
        (lambda: one_tasklet("b = a; }"), "'mine'.*opens 0 braces and closes 1"),
        (lambda: one_tasklet("b[1] = a;", "B[0:2]", "lambda x, y: x + y"), "'b' is a pointer.*without a wcr"),
        (lambda: one_tasklet("b[1] = a;", "B[2:6]"), "out of bounds"),
    ],
)
def test_what_cannot_be_compiled_is_refused(sdfg, message):
    with pytest.raises(df.InvalidSDFGError, match=message):
        sdfg().validate()


def test_neither_the_interpreter_nor_a_gpu_runs_c():
    with pytest.raises(NotImplementedError, match="tasklet 'mine' is written in C"):
        interpreted(one_tasklet("b = a;"), A=np.ones(4), B=np.ones(4))
    with pytest.raises(NotImplementedError, match=r"tasklet 'mine'.* GPU"):
        one_tasklet("b = a;").generate_code(target="cuda")
