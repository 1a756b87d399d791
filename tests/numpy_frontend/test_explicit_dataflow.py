"""Maps, tasklets, streams and calls of graphs in programs. Most run in the interpreter, as a call and as a graph."""

import numpy as np
import pytest
from jit_support import without_compiler  # noqa: F401
from program_support import assert_program_agrees, function_of, run_graph

import dataflow as df
from dataflow import nodes
from dataflow.frontend.python.common import DaceSyntaxError
from dataflow.sdfg.state import BreakBlock, ConditionalBlock, ContinueBlock, LoopRegion, ReturnBlock

N, M = df.symbol("N"), df.symbol("M")
interpreted = pytest.mark.usefixtures("without_compiler")
TASKLET, IN_MAP = "with df.tasklet: ; ", "for i in df.map[0:N]: ; >with df.tasklet: ; "
SUM = "lambda p, q: p + q"

# fmt: off
MEANINGS = {
    "for i, j in df.map[1:N:2, M - 1:0:-1] @ df.ScheduleType.Sequential: ; >A[i, j] = B[i, j] + i * j":
        "for i in range(1, N, 2): ; >A[i, 1:] = B[i, 1:] + i * np.arange(1, M)",
    "for i in df.map[0:N/2]: ; >a[i] = 1": "a[:N // 2] = 1",
    "for i in df.map[0:N]: ; >for j in df.map[idx[i]:N]: ; >>a[i] += b[j]":
        "for i in range(N): ; >a[i] += b[idx[i]:].sum()",
    "for i in df.map[0:N]: ; >if mask[i]: ; >>continue ; >t = A[i] * 2 ; >c[:] += t": "c += 2 * A[~mask].sum(0)",
    "s = 0.0 ; for i, j in df.map[0:N, 0:M]: ; >s += A[i, j] ; return s": "return A.sum()",
    "i = 2 ; for i in df.map[0:N]: ; >a[i] = 1 ; a[i] = 5": "a[:] = 1 ; a[2] = 5",
    IN_MAP + ">>u << a[idx[i]] ; >>w << x ; >>v >> b[-1 + N - i] ; >>v = math.sqrt(u) * w + k + i":
        "b[::-1] = np.sqrt(a[idx]) * x + k + np.arange(N)",
    IN_MAP + ">>row << A[i, 1:] ; >>v >> a[i] ; >>v = row[0] - row[M - 2]": "a[:] = A[:, 1] - A[:, -1]",
    IN_MAP + ">>u << a[i] ; >>v >> b[i] ; >>v >> twice[2 * i] ; >>v = u + c[1]": "b[:] = twice[::2] = a + c[1]",
    IN_MAP + f">>u << ints[i] ; >>v >> a(1, {SUM})[:] ; >>v[u] = 1": "np.add.at(a, ints, 1)",
    IN_MAP + ">>u << a[i] ; >>if u > 0.5: ; >>>v >> b(-1)[i] ; >>>v = u": "b[a > 0.5] = a[a > 0.5]",
    "s = 1.0 ; " + IN_MAP + f">>u << a[i] ; >>v >> s(1, {SUM}) ; >>v = u ; return s": "return 1 + a.sum()",
    "s = 1.0 ; if flag: ; >" + TASKLET + ">>v >> s ; >>v = 3 ; return s": "return 3.0",
    "t = x ; if flag: ; >t = a[0] ; " + TASKLET + ">v >> b[0] ; >t = 2 ; >v = t ; return t": "b[0] = 2 ; return a[0]",
    "V = A.T[1:] ; " + TASKLET + ">u << V[0:2, 1:3] ; >v >> V[2, :] ; >v[1] = u[0, 1]": "A[1, 3] = A[2, 1]",
    "w, f = (2, -0.5), df.float32 ; " + TASKLET + ">v >> a[-1] ; >v = f(w[1] ** 2) + w[k - 2] + A.shape[1]":
        "a[-1] = 2.25 + M",
    "@df.map ; def f(i: _[0:N], j: _[0:M]): ; >u << A[i, j] ; >v >> c(1, lambda p, q: min(p, q))[j] ; >v = u":
        "c[:] = np.minimum(c, A.min(0))",
    "@df.mapscope(_[0:N]) ; def rows(i): ; >s = df.define_local_scalar(df.float64) ; >@df.map(_[0:M]) ; >def f(j): ; "
    f">>u << A[i, j] ; >>v >> s(1, {SUM}) ; >>v = u ; >a[i] = s": "a[:] = A.sum(1)",
    "@df.tasklet ; def f(): ; >'A docstring.' ; >v >> one ; >v = N": "one[0] = N",
    "t = df.define_local([N, 2], a.dtype) ; a >> t[:, 1] ; return t": "return np.stack([0 * a, a], 1)",
    "a[1:] << a[:-1]": "a[1:] = a[:-1].copy()",
    "queue = df.define_stream(df.float64) ; " + IN_MAP + ">>u << a[i] ; >>v >> queue(-1) ; >>if u > 0.5: ; >>>v = u ; "
    "queue >> b": "b[:(a > 0.5).sum()] = a[a > 0.5]",
    "queues = df.define_streamarray([2], df.float64) ; a >> queues[1] ; " + IN_MAP + ">>u << queues[1] ; >>v >> b[i] ; "
    ">>v = -u": "b[:] = -a",
    "queue = df.define_stream(df.float64) ; " + TASKLET + ">v >> queue(2) ; >v.push(x) ; >v.push(1) ; queue >> b":
        "b[:2] = x, 1",
    "def f(at): ; >" + TASKLET + ">>i >> b[at] ; >>i = at ; for i in df.map[1:N]: ; >f(i - 1)":
        "b[:-1] = np.arange(N - 1)",
    f"df.reduce({SUM}, T[1], a, axis=1)": "a += T[1].sum(1)",
    f"df.reduce({SUM}, A.T, a, 0, x)": "a[:] = x + A.sum(1)",
    f"df.reduce({SUM}, A[:, 1], c[2], identity=0)": "c[2] = A[:, 1].sum()",
    "return df.reduce('lambda p, q: max(p, q)', -T, axis=(0, 2))": "return np.max(-T, (0, 2))",
    "@df.reduce(A, c, axis=0, identity=1) ; def f(p, q): ; >return p * q": "c[:] = A.prod(0)",
    "return df.elementwise(lambda p: log(p) + k, single)": "return np.log(single) + np.float32(k)",
    "return np.sum(ints), T[1:, 2].max(1), single.prod()": None,
}
MISTAKES = {
    "for i in df.map[0:N]: ; >if a[i]: ; >>break": "cannot leave a map",
    "for i in df.map[0:N, 0:M]: ; >A[i] = 0": "2 ranges, but 1 parameters",
    "for i in df.map[:]: ; >a[i] = 0": "needs both ends",
    TASKLET + ">u << a[0] ; >u >> a[1]": "used twice",
    TASKLET + ">u << a[0, 1]": "2 dimensions",
    TASKLET + ">v >> a[0] ; >v = nowhere": "'nowhere' is not defined",
    TASKLET + ">v >> a(1, lambda p, q: p + x)[0] ; >v = 1": "reads 'x'",
    "exp = lambda p: 2 ; " + TASKLET + ">v >> a[0] ; >v = exp(1)": "cannot call the function 'exp'",
    "return df.reduce(lambda p, q: p - 2 * q, a)": "needs an identity",
}
# fmt: on


def nodes_of(sdfg, kind):
    return [node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, kind)]


@interpreted
@pytest.mark.parametrize("text", MEANINGS)
def test_calls_and_graphs_agree_with_numpy(text):
    assert_program_agrees(text, MEANINGS[text], sizes=[{"N": 6, "M": 4, "K": 3}])


@interpreted
@pytest.mark.parametrize("text", MISTAKES)
def test_mistakes_are_named(text):
    function = function_of(text)
    arguments = {"a": np.ones(3), "A": np.ones((3, 3)), "x": 1.0}
    with pytest.raises(DaceSyntaxError, match=MISTAKES[text]):
        df.program(function)(**{name: arguments[name] for name in function.__annotations__})


@df.program
def shifted(A: df.float64[N], B: df.float64[N], by: df.int64, scale: df.float64):
    @df.map(_[0:N:2])  # noqa: F821
    def move(row):
        a << A[row + by]  # noqa: F821
        s << scale  # noqa: F821
        b >> B(1, lambda x, y: x + y)[row]  # noqa: F821
        b = a * s + row  # noqa: F821, F841


def test_the_graph_is_as_it_was_written():
    sdfg = shifted.to_sdfg()
    (state,), (entry,), (tasklet,) = sdfg.nodes(), nodes_of(sdfg, nodes.MapEntry), nodes_of(sdfg, nodes.Tasklet)
    assert (str(entry), tasklet.label, tasklet.code.as_string) == ("move[row=0:N:2]", "move", "b = a * s + row")
    memlets = {edge.dst_conn: str(edge.data) for edge in state.in_edges(tasklet)}
    assert memlets == {"a": "A[by + row]", "s": "scale[0]"}
    assert state.out_edges(tasklet)[0].data.wcr == "lambda x, y: x + y"
    assert isinstance(sdfg.arrays["scale"], df.data.Scalar)


def test_a_call_checks_the_bounds_of_memlets():
    shifted(np.arange(4.0), B := np.ones(4), 1, 10.0)
    assert B.tolist() == [11, 1, 33, 1]
    with pytest.raises(IndexError, match="tasklet 'move' reads A"):
        shifted(np.arange(4.0), B, 2, 10.0)


def test_a_tasklet_in_c():
    @df.program
    def program(A: df.int64[N], x: df.int64):
        for i in df.map[0:N]:
            with df.tasklet(df.Language.CPP):
                a >> A[i]  # noqa: F821
                "a = i % 2 ? x : N;"

    for function in (program, program.to_sdfg()):
        function(A := np.zeros(3, np.int64), 7)
        assert A.tolist() == [3, 7, 3]


def test_numpy_statements_give_a_plain_graph():
    text = "t = np.empty(N) ; t[:] = a * x ; b[:] = t ; for i in df.map[0:N]: ; >one[0] += b[i] ; return np.sum(A, 0)"
    sdfg = df.program(function_of(text)).to_sdfg()
    (state,) = sdfg.nodes()
    assert list(sdfg.arrays) == ["a", "b", "A", "one", "__return", "x", "t"]
    assert [len(nodes_of(sdfg, kind)) for kind in (nodes.MapEntry, nodes.Tasklet, nodes.Reduce)] == [2, 2, 1]
    assert {edge.data.data for edge in state.edges() if edge.data.wcr} == {"one"}
    assert not any(edge.data.is_empty() for edge in state.edges())


def test_a_range_from_data_comes_through_connectors():
    text = "for i in df.map[0:N - 1]: ; >for j in df.map[ints[i]:ints[i + 1]]: ; >>a[i] += b[j]"
    (state,) = df.program(function_of(text)).to_sdfg().nodes()
    _, inner = nodes_of(state, nodes.MapEntry)
    bounds = {edge.dst_conn: str(edge.data) for edge in state.in_edges(inner) if edge.data.data == "ints"}
    assert sorted(bounds.values()) == ["ints[i + 1]", "ints[i]"] and bounds.keys() == inner.range.free_symbols


def test_an_unsimplified_graph_has_a_state_for_each_part():
    text = "for i in range(20): ; >j = 0 ; >while j < 20: ; >>if k < 3: ; >>>a[0] += 1 ; >>j += 2"
    sdfg = df.program(function_of(text)).to_sdfg(simplify=False)
    state, counts = sdfg.start_state, []
    for _ in range(9):
        counts.append(state.executions)
        state = sdfg.out_edges(state)[0].dst
    assert counts == [1, 1, 21, 20, 20, 20, 220, 200, 200]
    assert [edge.data.condition.as_string for edge in sdfg.in_edges(state)] == ["k < 3"]


def test_loops_and_branches_as_regions():
    text = "for i in range(N): ; >if a[i] < 0: ; >>continue ; >if a[i] > 8: ; >>break ; >if i > 4: ; >>return ; "
    sdfg = df.program(function_of(text + ">a[i] = 7 ; a[0] = 3"), use_experimental_cfg_blocks=True).to_sdfg()
    assert all(nodes_of(sdfg, kind) for kind in (LoopRegion, ConditionalBlock, BreakBlock, ContinueBlock, ReturnBlock))
    for given, expected in (([1, -1, 2, 9, 1], [3, -1, 7, 9, 1]), ([1] * 7, [7, 7, 7, 7, 7, 1, 1])):
        run_graph(sdfg, a=(a := np.array(given, float)), N=len(a))
        assert a.tolist() == expected


def scaling():
    sdfg = df.SDFG("scaling")
    sdfg.add_array("x", ["L + 1"], df.float64)
    sdfg.add_array("__return", ["L"], df.float64)
    sdfg.add_symbol("factor", df.float64)
    reads, writes = {"u": df.Memlet("x[i + 1]")}, {"v": df.Memlet("__return[i]"), "w": df.Memlet("x[i]")}
    sdfg.add_state().add_mapped_tasklet("f", {"i": "0:L"}, reads, "v = w = u * factor", writes, external_edges=True)
    return sdfg


class Convertible:
    def __sdfg__(self, *args, **kwargs):
        return scaling()

    def __sdfg_signature__(self):
        return ["x"], []


@interpreted
@pytest.mark.parametrize("callee", [scaling(), Convertible()])
def test_a_called_graph_is_nested(callee):
    @df.program
    def program(A: df.float64[N, M]):
        return callee(A[:, 1], factor=A[0, 0] + 2)

    sdfg = program.to_sdfg()
    assert len(nodes_of(sdfg, nodes.NestedSDFG)) == 1
    for function in (program, lambda A: run_graph(sdfg, A=A, N=3, M=2)[0]):
        assert function(A := np.arange(6.0).reshape(3, 2)).tolist() == [6, 10]
        assert A.tolist() == [[0, 6], [2, 10], [4, 5]]


@interpreted
def test_a_called_graph_may_change_between_calls():
    callee = scaling()
    program = df.program(lambda x: callee(x=x, factor=2.0))
    assert program(np.ones(2)) == 2
    nodes_of(callee, nodes.Tasklet)[0].code = "v = w = u - factor"
    assert program(np.ones(2)) == -1


@interpreted
def test_consume_runs_until_the_stream_is_empty():
    @df.program
    def fibonacci(n: df.int32[1], result: df.int64[1]):
        pending = df.define_stream(df.int32)
        n >> pending

        @df.consume(pending, 4)
        def split(element, worker):
            more >> pending(-1)  # noqa: F821
            leaf >> result(-1, lambda x, y: x + y)[0]  # noqa: F821
            if element < 2:
                leaf = element  # noqa: F841
            else:
                more = element - 1
                more = element - 2  # noqa: F841

    fibonacci(np.array([7], np.int32), result := np.zeros(1, np.int64))
    assert result == 13
    with pytest.raises(NotImplementedError, match="consumes a queue"):
        fibonacci.to_sdfg()


def test_the_functions_also_work_in_plain_python():
    A = np.arange(6.0).reshape(2, 3)
    assert list(df.map[0:2, 1:3]) == [(0, 1), (0, 2), (1, 1), (1, 2)]
    assert df.reduce(lambda p, q: p + q, A, axis=1, identity=1).tolist() == [4, 13]
    assert df.elementwise(lambda p: p * 2, A).tolist() == (2 * A).tolist()
