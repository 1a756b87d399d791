"""What `jit` compiles for, what it notices between calls, what it refuses, and its graphs."""

import copy
import functools
import pickle
import subprocess
import sys
from collections import deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from jit_support import arguments_for, assert_agrees, interpreted, program
from numpy_support import assert_same

import dataflow
from dataflow.numpy_frontend import UnsupportedError
from dataflow.numpy_frontend import function as jit_module

SCALE, TABLE, OPTIONS = 2.0, np.arange(4.0), {"shift": [1]}


@pytest.fixture
def built(monkeypatch):
    """The programs that would have been compiled."""
    programs = []
    monkeypatch.setattr(jit_module, "compiled", lambda one, *a, **k: programs.append(one) or interpreted(one, *a, **k))
    return programs


def smooth(a, weight=0.5, *, steps=1):
    """Averages neighbours."""
    for _ in range(steps):
        a[1:-1] = weight * (a[:-2] + a[2:])
    return a.sum()


@dataflow.jit
def doubled(a):
    return 2 * a


def test_sizes_and_numbers_are_not_compiled_for(built):
    jitted = dataflow.jit(smooth)
    for shape, weight, steps in [((5, 5), 0.5, 1), ((9, 2), 0.25, 3), ((30, 1), 2.0, 0), ((5, 5), 0.1, 2)]:
        call = functools.partial(jitted, weight=weight, steps=steps)
        call.py_func = functools.partial(smooth, weight=weight, steps=steps)
        assert_agrees(call, lambda: [np.random.default_rng(0).random(shape)])  # noqa: B023
    assert len(built) == 1


def test_type_rank_and_layout_are_compiled_for(built):
    jitted, base = dataflow.jit(smooth), np.arange(48.0).reshape(6, 8)
    layouts = [np.copy, np.ravel, np.float32, np.transpose, lambda a: a[::-1, ::2], lambda a: a[1:, 1:]]
    for layout in layouts * 2:
        assert_agrees(jitted, lambda: [layout(base.copy())])  # noqa: B023
    assert len(built) == len(layouts)


def test_short_axes_of_large_arrays_are_compiled_for(built):
    jitted = dataflow.jit(lambda a: a[:2].sum(axis=1))
    for shape in [(5000, 3), (6000, 3), (5000, 4), (10, 4), (5000, 9), (99, 4), (99, 2)]:
        assert_agrees(jitted, lambda: [np.ones(shape)])  # noqa: B023
    assert [one.arguments[0].shape[1].value for one in built] == [3, 4, None, 2]


def test_a_call_that_breaks_an_assumption_gets_its_own_code(built):
    jitted = dataflow.jit(lambda a, b, k: a[:k] + b[-k:])
    for n, m, k in [(5, 5, 2), (6, 9, 3), (4, 1, 3), (3, 3, 9), (5, 5, -1), (5, 5, 0), (0, 0, 1), (5, 2, 4), (7, 7, 1)]:
        assert_agrees(jitted, lambda: [np.arange(n), np.arange(m), k])  # noqa: B023


def shift(a, b):
    a[:] = b * 2
    b += 1
    for i in range(1, len(a)):
        a[i] += b[i - 1]
    return b[1:]


@pytest.mark.parametrize(
    "views",
    [lambda m: (m, m), lambda m: (m[1:], m[:-1]), lambda m: (m, m.T), lambda m: (m[::-1], m[:]),
     lambda m: (m[0], m[:, 0]), lambda m: (m[::2], m[1::2]), lambda m: (m, np.broadcast_to(m[0], m.shape))],
)  # fmt: skip
def test_arguments_that_share_memory(views):
    jitted = dataflow.jit(shift)
    for separate in (True, False, True, False):
        change = copy.deepcopy if separate else tuple
        assert_agrees(jitted, lambda: change(views(np.arange(36.0).reshape(6, 6))))  # noqa: B023


def test_arguments_in_the_gaps_of_two_that_overlap():
    def update(a, b, c, d):
        a += b
        c += 1
        d *= 2

    def arguments():
        x = np.arange(30.0)
        return x[2:12:2], x[0:10:2], x[1::2], x[20::2]

    assert_agrees(dataflow.jit(update), arguments)


def test_memory_shared_between_types_is_refused():
    memory = np.zeros(4)
    with pytest.raises(UnsupportedError, match="share memory"):
        dataflow.jit(shift)(memory, memory.view(np.int64))


def test_a_read_only_argument_is_not_written():
    (frozen := np.zeros(5)).flags.writeable = False
    np.testing.assert_array_equal(doubled(frozen + 1), np.full(5, 2.0))
    with pytest.raises(ValueError, match="read-only"):
        dataflow.jit(smooth)(frozen)


def test_globals_are_never_stale(monkeypatch, built):
    def helper(a, bias=np.ones(4)):  # noqa: B008
        return a * SCALE + bias

    jitted, here = dataflow.jit(lambda a: helper(a) + TABLE + OPTIONS["shift"][0]), sys.modules[__name__]
    changes = [
        lambda: None, lambda: TABLE.fill(3), lambda: helper.__defaults__[0].fill(7),
        lambda: monkeypatch.setattr(here, "SCALE", -0.0), lambda: monkeypatch.setattr(here, "SCALE", 3),
        lambda: monkeypatch.setattr(here, "TABLE", np.ones((2, 1))), lambda: OPTIONS["shift"].insert(0, 5),
        lambda: setattr(helper, "__defaults__", (2,)),
    ]  # fmt: skip
    for change in changes:
        change()
        assert_agrees(jitted, lambda: [np.arange(4)])
    assert len(built) == len(changes) - 2  # an array's elements are read by each call


def test_closures_and_attributes_are_never_stale(built):
    settings, rate, state = SimpleNamespace(dt=0.5), 1, np.zeros(3)

    @dataflow.jit
    def step(a):
        state[:] += a * settings.dt * rate

    step(np.ones(3))
    settings.dt, rate = 2.0, 3
    step(np.ones(3))
    step(state)
    np.testing.assert_array_equal(state, np.full(3, 6.5 * 7))


def test_integers_that_change_from_call_to_call_are_checked(built):
    jitted = dataflow.jit(program("return a[:n].sum(), a[k], n * k"))
    for n, k in [(2, 0), (3, 1), (9, 1), (-2, 2), (4, -1), (3, 1), (2**40, 3), (1, 7)]:
        assert_agrees(jitted, lambda n=n, k=k: [np.arange(7.0), n, k])


class Pendulum:
    def __init__(self):
        self.angles, self.dt = np.arange(3.0), 0.5

    @property
    def total(self):
        return self.angles.sum()

    @dataflow.jit
    def step(self):
        self.angles += self.dt
        return self.total


def test_a_method_updates_arrays_and_its_properties_see_that(built):
    pendulum = Pendulum()
    assert [pendulum.step(), pendulum.step()] == [4.5, 6.0] and len(built) == 1


def test_a_global_may_come_to_hide_a_built_in(built):
    jitted = dataflow.jit(program("return abs(n)"))
    assert jitted(-3) == 3
    jitted.py_func.__globals__["abs"] = smooth.__globals__["doubled"]
    assert jitted(-3) == -6


def test_a_loop_that_replaces_its_arguments_has_one_body(built):
    text = "for t in range(n): ; >for s in range(k): ; >>a = np.tanh(a) + b ; >b = b - a ; return a, b"
    jitted = dataflow.jit(program(text))
    assert_agrees(jitted, lambda: arguments_for(jitted))
    assert repr(built[0].body).count("tanh") == 1


def test_each_step_rounds_as_in_numpy():
    def distances(x):
        return x[:, None] ** 2 + x**2 - 2 * x[:, None] * x

    x = np.random.default_rng(0).normal(size=50)
    np.testing.assert_array_equal(dataflow.jit(distances)(x), distances(x))


def test_print_shows_what_python_does(capfd):
    def report(values, count, name):
        print("start", name, 2.5, (1, "é"), "100%")
        for i, v in enumerate(values):
            print(i, f"{v:.3e}|{v:9.2f}|{v:<+8g}|{i:03d}|{i:>4}|{count:.1f}", np.uint64(i) - np.uint64(1), sep="; ")
            print("%s: %-4d %5.1f%% %s" % (name, i, v, count), "{:G} {}".format(v, i), end="!\n", flush=True)  # noqa: UP031, UP032
        print()

    arguments = np.array([1 / 3, -0.0, 2.5e10, np.inf, -np.nan], np.float32), -7, "%d"
    with np.errstate(all="ignore"):
        report(*arguments)
    wanted = capfd.readouterr().out
    dataflow.jit(report)(*arguments)
    assert capfd.readouterr().out == wanted


def test_arguments_of_other_kinds(built):
    point = namedtuple("point", "x y")

    def mixed(pair, named, dtype, function, flag, mode, scalar, *rest, **others):
        total = function(pair[0] + named.x * named.y).astype(dtype) + pair[1]["b"] + sum(rest) + others["c"]
        return (-total if flag else total) * (scalar if mode == "scaled" else 1), np.zeros(rest[0] - 1)

    jitted, ones = dataflow.jit(mixed), np.ones(3)
    call = functools.partial(jitted, c=1j)
    call.py_func = functools.partial(mixed, c=1j)
    for rest in [(np.float32, np.exp, True, "scaled", np.uint8(3)), (int, doubled, False, "", np.float32(2))]:
        assert_agrees(call, lambda: [(ones, {"b": 2}), point(1.5, ones), *rest, np.int32(3), 4])  # noqa: B023


def test_an_argument_that_is_returned_is_the_same_object():
    def bump(a, n):
        for _ in range(n):
            a += 1
        return a

    assert dataflow.jit(bump)(given := np.zeros(3), 2) is given


def test_it_stands_in_for_the_function():
    class Model:
        gain = 3

        @dataflow.jit
        def apply(self, a):
            return self.gain * a

    jitted = dataflow.jit(target="cpu")(smooth)
    assert (jitted.__name__, jitted.__doc__, jitted.py_func) == ("smooth", "Averages neighbours.", smooth)
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert pickle.loads(pickle.dumps(jitted)).py_func is smooth
    assert Model().apply(np.ones(2)).tolist() == [3, 3]
    with pytest.raises(TypeError, match="missing a required argument: 'a'"):
        jitted()
    with pytest.raises(ValueError, match="'cpu' or 'cuda'"):
        dataflow.jit(smooth, target="tpu")
    with pytest.raises(TypeError, match="def or lambda"):
        dataflow.jit(np.sin)


def test_threads_may_share_a_function():
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: doubled(np.arange(n)).sum(), range(2, 40))
    assert list(found) == [n * (n - 1) for n in range(2, 40)]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("g = zip(a, b); u = [*g], [*g]", "first use"), ("for v in (w := [1, 2]): w[1] = 5", "yet to read"),
        ("w = [1, 2]; u = [w.pop() for v in w]", "yet to read"),

        ("yield a", "Yield"), ("{1, n}", "Set"), ("np.sum(a, banana=1)", "banana"), ("np.sqrt(octets)", "float16"),
        ("a.astype(object)", "object"), ("a[True]", "True"), ("a is b", "`is`"),
        ("a.shape = (-1, 1)", "reshape"), ("class C: ; >pass", "ClassDef"),
        ("for t in range(n): a[0] = t if t else (u := 1)", "NamedExpr"), ("return lambda: 1", "returned"),
        ("for t in range(999): kept.append(a); a += 1", "copy"),
        ("for t in range(999): b += 1; b = b * 2; kept.append(b)", "copy"),
        ("rows = [A[i] for i in range(len(A))]; rows[0][:] = 1", "view or a copy"),
        ("for t in range(1, n): A[:, :t].reshape(-1)[0] = 1", "view or a copy"),
    ],
)  # fmt: skip
def test_a_refusal_names_the_line_and_the_construct(text, named):
    function = program(f"B[:] = 0; kept = [] ; {text}")
    arguments = arguments_for(function)
    with pytest.raises(UnsupportedError, match=r">:4: ") as refusal:
        dataflow.jit(function)(*arguments)
    assert named in str(refusal.value)
    assert_same(arguments, arguments_for(function), "nothing has run")


def test_an_object_with_state_of_its_own_is_refused():
    for use in (lambda q: len(q), lambda q: q * 2, lambda q: 1 if q else 0, lambda q: 1 in q, lambda q: max(q)):
        with pytest.raises(UnsupportedError, match="deque"):
            dataflow.jit(use)(deque([1]))


def test_errors_say_where_and_what():
    def inner(a, i):
        return a[i]

    line = inner.__code__.co_firstlineno + 1
    with pytest.raises(
        IndexError, match=f"test_specialisation.py:{line}: index -4 is out of bounds for axis 0 with size 3"
    ):
        dataflow.jit(lambda a, i: inner(a, i))(np.ones(3), -4)
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(3,\) \(2,\)"):
        dataflow.jit(lambda a, b: a + b)(np.ones(3), np.ones(2))
    with pytest.raises(IndexError, match=rf"(?s):{line}: too many indices.*called from"):
        dataflow.jit(lambda a: inner(a, (0, 0)))(np.ones(3))
    with pytest.raises(UnsupportedError, match="MaskedArray"):
        doubled(np.ma.ones(3))


@pytest.mark.parametrize(
    "text",
    [
        "return n ** 40",
        "w = [2**63 - 1] * (9 * n) ; for i in range(n): ; >t = w[i] + 1 ; return t",
        "t = 2**63 - 2 ; for i in range(n): ; >t += 1 ; return t",
        "for s in range(20 * n): ; >t = 1 << s ; return t",
        "f = 1 ; for i in range(1, 9 * n): ; >f *= i ; return f",
    ],
)
def test_a_python_integer_never_wraps(text):
    with pytest.raises(OverflowError, match="beyond 64 bits"):
        dataflow.jit(program(text))(4)


@pytest.mark.parametrize(
    "text",
    ["A[1:] = A[:-1] * x + a ; return A.sum(axis=0), a[:n] * k", "for t in range(n): ; >a = a + b ; return a",
     "return a[a > 0]", "if a[0] > 0: ; >return a[1:] ; return -b[:-1]", "a += k",
     "t = a * 2 ; if n > 9: ; >return t ; return t[::-1]"],
)  # fmt: skip
def test_the_graph_serves_other_sizes(text):
    function = program(text)
    graph = dataflow.jit(function).to_sdfg(*arguments_for(function))
    graph.validate()
    ours, theirs = (arguments_for(function, 6, 9) for _ in range(2))
    assert_same([graph(*ours), ours], [function(*theirs), theirs], "the outcome")


def test_a_graph_checks_what_it_assumes():
    graph = dataflow.jit(lambda a, k: a[:k] * 2).to_sdfg(np.ones(5), 2)
    with pytest.raises(ValueError, match="k"):
        graph(np.ones(5), 7)


def test_explain_names_the_lines():
    def chain(a):
        b = a + 1
        return np.sqrt(b) * b

    assert f"test_specialisation.py:{chain.__code__.co_firstlineno + 2}" in str(dataflow.jit(chain).explain(np.ones(9)))


def test_a_call_needs_no_sympy(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys, numpy as np, dataflow\n"
        "assert dataflow.jit(lambda a: (a + 1).sum())(np.ones(3)) == 6\n"
        "assert not {'sympy', 'networkx', 'scipy'} & sys.modules.keys()\n"
    )
    subprocess.run([sys.executable, script], check=True)
