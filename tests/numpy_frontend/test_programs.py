"""`dataflow.program`: declarations, symbols, calls between programs, and the graphs. Most run in the interpreter."""

import copy
import pickle
import statistics
from types import SimpleNamespace
from typing import Optional

import numpy as np
import pytest
import sympy
from jit_support import without_compiler  # noqa: F401
from program_cases import AS_IN_NUMPY, HABITS
from program_support import assert_program_agrees, function_of, run_graph

import dataflow as df
from dataflow.errors import ArgumentError, MissingArgumentError
from dataflow.frontend.python.common import DaceSyntaxError

N, M = df.symbol("N"), df.symbol("M", df.int32)
interpreted = pytest.mark.usefixtures("without_compiler")


@interpreted
@pytest.mark.parametrize(("text", "meaning"), [*((text, None) for text in AS_IN_NUMPY), *HABITS.items()])
def test_calls_and_graphs_agree_with_numpy(text, meaning):
    assert_program_agrees(text, meaning)


@df.program
def smooth(A: df.float64[N], B: df.float64[N], weight: df.float64 = 0.5):
    B[1 : N - 1] = weight * (A[:-2] + A[2:])


def test_a_call_serves_all_sizes_and_a_graph_states_what_it_needs():
    compiled = smooth.compile()
    for size in (7, 12, 2, 1, 0):
        A, B, C = np.arange(float(size)), np.zeros(size), np.zeros(size)
        smooth(A, B)
        assert B[1:-1].tolist() == A[1:-1].tolist()
        if size >= 2:
            compiled(A, C, 0.5)
            assert C.tolist() == B.tolist()
        else:
            with pytest.raises(ValueError, match=r"N - [12] >= 0"):
                compiled(A, C, 0.5)


def test_a_graph_is_as_plain_as_the_code():
    sdfg = smooth.to_sdfg()
    (state,) = sdfg.states()
    outer = [edge.data for node in state.data_nodes() for edge in state.all_edges(node) if node.data in "AB"]
    assert {str(memlet) for memlet in outer} == {"A[0:N]", "B[1:N - 1]"}
    assert sum(isinstance(node, df.nodes.Tasklet) for node in state.nodes()) == 1
    assert (sdfg.arg_names, sdfg.preconditions) == (["A", "B", "weight"], [N - 2])
    assert (smooth.name, smooth.argnames) == ("test_programs_smooth", ["A", "B", "weight"])
    assert pickle.loads(pickle.dumps(smooth)) is smooth is copy.deepcopy(smooth)


@interpreted
def test_symbols_come_from_shapes_strides_keywords_and_parameters():
    rows = df.symbol("rows", df.int32)  # sympy's cache would confuse M * N with that of a namesake
    stride, scale, half = df.symbol("stride"), df.symbol("scale", df.float64), (N + 1) / 2

    @df.program
    def sizes(A: df.int64[2 * N + 1], B: df.data.Array(df.int64, [rows * N], strides=[stride])):
        return N, rows, stride, scale * half, sympy.Min(N, rows)

    found = sizes(np.zeros(7, int), np.zeros(24, int)[::2], scale=1.5)
    assert [one.tolist() for one in found] == [[3], [4], [2], [3.0], [3]]
    symbols = sizes.to_sdfg().symbols
    assert (symbols["N"], symbols["rows"], symbols["scale"]) == (df.int64, df.int32, df.float64)
    with pytest.raises(MissingArgumentError, match="'scale' has no value"):
        sizes(np.zeros(7, int), np.zeros(12, int))
    with pytest.raises(MissingArgumentError, match="no parameter or symbol 'scael'"):
        sizes(np.zeros(7, int), np.zeros(12, int), scale=1, scael=1)

    @df.program
    def square(A: df.float64[N * N], B: df.float64["K"], K: df.int64):  # noqa: F821
        return N + K

    assert square(np.zeros(9), np.zeros(2), 2) == 5 and square(np.zeros(16), np.zeros(3), 3) == 7
    assert run_graph(square.to_sdfg(), A=np.zeros(9), B=np.zeros(2), K=2, N=3) == [5]


@interpreted
def test_assumptions_on_symbols_are_checked():
    P = df.symbol("P", positive=True)
    last = df.program(df.float64[P])(lambda A: A[-P])
    assert last(np.ones(1)) == 1 and last.to_sdfg().assumptions == {"P": {"positive"}}
    with pytest.raises(ValueError, match="positive=True"):
        last(np.ones(0))


@interpreted
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((np.ones(3), np.ones(4)), r"'B' .* has shape \(4,\) with N = 3"),
        ((np.ones(3, np.float32), np.ones(3)), "has dtype float32"),
        ((np.ones((3, 3)), np.ones(3)), "has 2 dimensions"),
        (("text", np.ones(1)), "is a str"),
        ((np.ones(3), np.ones(3), np.ones(3)), "'weight' .* is an array"),
        ((np.ones(3),), "missing a required argument: 'B'"),
    ],
)
def test_arguments_must_fit_their_types(arguments, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        df.program(smooth.f)(*arguments)


@interpreted
def test_parameters_may_be_untyped_optional_or_constant():
    @df.program
    def mixed(A, axis: df.compiletime, k: "df.int32", *more, B: Optional[df.float64[N]] = None, **named):  # noqa: UP045
        total = A.sum(axis=axis) * k + sum(more) + named["extra"]
        return total if B is None else total + B

    A = np.arange(6.0).reshape(2, 3)
    assert mixed(A, 0, 2, 1, 2, extra=1).tolist() == [10, 14, 18]
    assert mixed(A, 1, 1.0, B=np.ones(2), extra=0).tolist() == [4, 13]
    with pytest.raises(ArgumentError, match="not a whole number"):
        mixed(A, 1, 1.5, extra=0)
    sdfg = mixed.to_sdfg(A, 1, B=None, extra=df.float32)
    assert sdfg.arrays["A"].shape == (2, 3) and "axis" not in sdfg.arg_names and "B" not in sdfg.arrays
    assert df.program(lambda A: A + 1).to_sdfg(df.int32[N]).arrays["__return"].shape == (N,)
    with pytest.raises(DaceSyntaxError, match="'A' has no type"):
        mixed.to_sdfg()


@interpreted
def test_programs_call_programs_and_functions():
    offset = df.symbol("offset")

    @df.program(df.float64[M], df.float64)
    def add_length(row, total):
        row += M + offset
        total += 1

    @df.program
    def first(A: df.float64[N]) -> df.int32:
        return A[0] + N

    def twice(value):
        return 2 * value + N

    @df.program
    def outer(A: df.float64[N, M], count: df.float64[1]):
        for i in range(N):
            add_length(A[i, 1:], count, offset=i)
        add_length(A[:, 0:1], count)
        return twice(first(A[0] + 0.5))

    def as_graph(simplify):
        return lambda A, count, **rest: run_graph(outer.to_sdfg(simplify=simplify), A=A, count=count, N=2, M=3, **rest)

    for run in (outer, as_graph(True), as_graph(False)):
        A, count = np.zeros((2, 3)), np.zeros(1)
        assert np.ravel(run(A, count, offset=10)).tolist() == [2 * 15 + 2]
        assert (A.tolist(), count[0]) == ([[12, 2, 2], [12, 3, 3]], 3)


def test_a_graph_that_is_not_simplified_nests_the_programs_that_it_calls():
    @df.program
    def rows(A: df.float64[M, N], B: df.float64[M, N]):
        for i in range(M):
            smooth(A[i], B[i])

    sdfg, A, B = rows.to_sdfg(simplify=False), np.arange(8.0).reshape(2, 4), np.zeros((2, 4))
    assert [one.name for one in sdfg.all_sdfgs_recursive()][1:] == [smooth.name]
    run_graph(sdfg, A=A, B=B, M=2, N=4)
    assert B.tolist() == [[0, 1, 2, 0], [0, 5, 6, 0]]


@interpreted
def test_methods_use_their_objects_arrays_and_constants():
    class Model:
        def __init__(self, factor):
            self.weights, self.settings = np.ones(3), SimpleNamespace(factor=factor, shape=[N, 2])

        @df.method
        def grow(self, A: df.float64[3]):
            self.weights = self.weights + A * self.settings.factor

        @df.method
        def __call__(self, A):
            self.grow(A)
            return np.zeros(self.settings.shape) + self.weights.sum()

    first, second = Model(1), Model(2)
    both = df.program(lambda A: first(A) + second(A))
    assert both(np.ones(3), N=1).tolist() == [[15, 15]]
    first.settings.factor = 0
    first.grow(np.ones(3))
    assert (first.weights[0], second.weights[0], first.grow.argnames) == (2, 3, ["A"])
    sdfg = second.grow.to_sdfg()
    run_graph(sdfg, A=np.ones(3), **second.grow.__sdfg_closure__())
    assert second.weights[0] == 5


@pytest.mark.parametrize(
    ("text", "kind", "complaint"),
    [
        ("a[0] = undefined", DaceSyntaxError, "'undefined' is not defined"),
        ("return np.ones(3) + np.ones(4)", ValueError, r"shapes \(3,\) \(4,\)"),
        ("a[:] = longer", ValueError, r"\(N \+ 1,\) into shape \(N,\)"),
        ("a[N] = 0", IndexError, "index N is out of bounds"),
        ("b = a[::-1] ; b += 1", DaceSyntaxError, "could fill 'b' or make it a view"),
        ("A[0, 0, 0] = 0", IndexError, "too many indices"),
        ("return np.linalg.eigvals(S)", NotImplementedError, "not supported"),
    ],
)
def test_mistakes_are_syntax_errors_with_their_line(text, kind, complaint):
    with pytest.raises(kind, match=rf":4: .*{complaint}") as caught:
        df.program(function_of(text)).to_sdfg()
    assert isinstance(caught.value, DaceSyntaxError)


@interpreted
def test_an_index_that_is_only_sometimes_negative_is_an_error():
    shift = df.program(function_of("for i in range(N): ; >b[i] = a[i - 1]"))
    with pytest.raises(IndexError):
        shift(np.ones(3), np.ones(3))
    cut = df.program(function_of("return a[:idx[0]].sum()")).to_sdfg()
    with pytest.raises(IndexError):
        run_graph(cut, a=np.ones(2), idx=np.array([-1, 0]), N=2)


def test_what_cannot_be_compiled_is_left_to_python(capsys):
    seen = []

    def record(values, label):
        seen.append((label, values))
        values[0] = -1
        return values.sum(), len(seen)

    @df.program
    def observed(A: df.float64[N], out: df.float64[2]):
        for i in range(2):
            A += 1
            out[0], out[1] = record(A[1:], i)
        middle: df.float64 = statistics.median(A)
        if isinstance(statistics.median(A), float):
            print(middle, out)

    A, out = np.zeros(3), np.zeros(2)
    with pytest.warns(UserWarning, match="left to Python"):
        observed(A, out)
    assert [(label, values.tolist()) for label, values in seen] == [(0, [-1, 2]), (1, [-1, 2])]
    assert (A.tolist(), capsys.readouterr().out) == ([2, -1, 2], "2.0 [1. 2.]\n")
    with pytest.warns(UserWarning), pytest.raises(DaceSyntaxError, match="needs the type"):
        df.program(lambda A: statistics.median(A) + 1)(A)


@pytest.mark.filterwarnings("ignore:this call is left to Python")
def test_a_callback_may_reach_the_programs_arrays_in_its_own_way():
    def outcome(wrap):
        table, later, A, seen = np.zeros(2), np.zeros(2), np.zeros(3), []

        def meddle(given, local):
            given[0] += 1
            A[1] += A[0]
            seen.append((given[1], table[0], later[0], local))
            table[1] += 1
            later[1] += 1
            local[0] = 9

        def steps(B):
            for _ in range(3):
                table[0] += 1
                doubled, local = table * 2, B + 1
                meddle(B, local)
                B[2] += doubled[1] + table[1] + B[1] + local[0]
                later[0] += later[1]

        steps = wrap(steps)
        steps(A)
        steps(A)
        return [one.tolist() for one in (table, later, A, *map(np.hstack, seen))]

    assert outcome(df.program) == outcome(lambda f: f)


@pytest.mark.filterwarnings("ignore:this call is left to Python")
def test_what_a_callback_cannot_do_is_refused():
    settings = SimpleNamespace(table=np.ones(2))

    def rebind():
        vars(settings).update(table=np.zeros(2))

    with pytest.raises(RuntimeError, match="compiled into the program"):
        df.program(lambda: (settings.table[0], rebind())[0])()


@interpreted
def test_assigning_an_objects_array_changes_no_other_name():
    fields = SimpleNamespace(u=np.zeros(2), v=np.ones(2))

    def swap():
        fields.u, fields.v = fields.v, fields.u

    def by_variable():
        old = fields.u
        fields.u = fields.v
        fields.v = old

    df.program(swap)()
    assert (fields.u[0], fields.v[0]) == (1, 0)
    df.program(by_variable)()
    assert (fields.u[0], fields.v[0]) == (0, 1)
    with pytest.raises(DaceSyntaxError, match="would change 'old' too"):
        df.program(by_variable).to_sdfg()
    with pytest.raises(DaceSyntaxError, match="lifetime Persistent"):
        df.program(lambda: df.ndarray([2], lifetime=df.AllocationLifetime.Persistent)).to_sdfg()


def test_a_graph_gathers_a_triangle_of_products_as_a_call_does():
    @df.program
    def covariance(data: df.float64[N, M], out: df.float64[M, M]):
        for i in range(M):
            out[i, i:] = data[:, i] @ data[:, i:]

    sdfg = covariance.to_sdfg()
    assert "+ batch" in str(sdfg.explain())
    compiled = sdfg.compile()
    for columns in (0, 1, 100):
        data, out = np.random.default_rng(0).random((3, columns)), np.zeros((columns, columns))
        compiled(data=data, out=out)
        np.testing.assert_allclose(out, np.triu(data.T @ data))


def test_mistakes_are_told_in_the_users_terms():
    size = df.symbol("size", positive=True)

    @df.program
    def fill(A: df.float64[size]):
        A[:] = 1

    @df.program
    def round_brackets(A: df.float64[N]):
        for i in df.map(0, N):
            A[i] = 1

    with pytest.raises(ValueError, match="positive=True, but it is 0"):
        fill(np.zeros(0))
    with pytest.raises(TypeError, match="square brackets"):
        round_brackets.to_sdfg()
    sdfg = fill.to_sdfg()
    entry = next(node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, df.nodes.MapEntry))
    entry.map.params = [*entry.map.params, "extra"]
    with pytest.raises(df.InvalidSDFGError, match=r"map .* 2 parameters and 1 ranges"):
        df.propagate_memlets_sdfg(sdfg)


@interpreted
def test_or_of_one_element_is_numpys_or_an_error():
    program = df.program(function_of("return a or b"))
    sdfg, a, b = program.to_sdfg(), np.array([0.0, 2.0, 0.0]), np.array([3.0, 0.0, 0.0])
    assert program(a, b).tolist() == run_graph(sdfg, a=a, b=b, N=3)[0].tolist() == [True, True, False]
    assert program(a[:1], b[:1]).tolist() == [3.0]
    with pytest.raises(ValueError, match="logical_or"):
        run_graph(sdfg, a=a[:1], b=b[:1], N=1)
    assert_program_agrees("return mask or a > 0.5", sizes=[{"N": 1}])


@interpreted
def test_a_number_that_is_passed_by_reference_is_still_copied():
    def bump(x):
        old = x
        x[0] = x + 1
        return old

    for inner in (df.program(bump), df.program(function_of("old = x ; x[0] = x + 1 ; return old"))):

        @df.program
        def outer(A: df.float64[2]):
            A[1] = inner(A[0])  # noqa: B023

        outer(A := np.array([5.0, 0.0]))
        assert A.tolist() == [6, 5]


@pytest.mark.parametrize(
    ("text", "transients"), [("b[:] = np.copy(a) + 1", 0), ("t = a.copy() ; a[:] = 1 ; b[:] = t + a", 1)]
)
def test_simplifying_removes_a_copy_unless_it_is_needed(text, transients):
    (sdfg := df.program(function_of(text)).to_sdfg()).simplify()
    run_graph(sdfg, a=np.arange(3.0), b=(b := np.zeros(3)), N=3)
    assert b.tolist() == [1, 2, 3] and sum(one.transient for one in sdfg.arrays.values()) == transients
