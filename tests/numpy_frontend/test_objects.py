"""Objects, globals and closures are left as Python would leave them."""

import abc
import dataclasses
import functools
import gc
import types
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from jit_support import assert_same_state, without_compiler  # noqa: F401

import dataflow
from dataflow.numpy_frontend import RecompilationWarning, UnsupportedError, translation

pytestmark = pytest.mark.usefixtures("without_compiler")


class Grid:
    scale = 2.0
    calls = 0

    def __init__(self, n):
        self.n, self.x = n, np.linspace(0, 1, n)

    @staticmethod
    def half(x):
        return x / 2

    @classmethod
    def doubled(cls, n):
        return cls(2 * n)

    @functools.cached_property
    def total(self):
        return self.x.sum()


class Solver:
    def __init__(self, n=5, dt=0.1):
        self.grid, self.dt, self.t, self.steps = Grid(n), dt, 0, 0
        self.u, self.v = np.arange(n) + 1.0, np.ones(n)
        self.parts, self.best, self._gain = [Grid(2), Grid(3)], None, 1.0
        self.tables = {"u": np.ones(2), "count": 0}

    @property
    def gain(self):
        return self._gain

    @gain.setter
    def gain(self, value):
        self._gain = min(value, 3.0)

    def step(self):
        self.u = self.u + self.dt * self.v
        self.t += self.dt
        self.steps += 1

    def advance(self, count):
        for _ in range(count):
            self.step()
        return self.u


@dataclass
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return (self.x**2 + self.y**2) ** 0.5

    def __lt__(self, other):
        return abs(self) < abs(other)


@dataclass(frozen=True, slots=True)
class Frozen:
    u: np.ndarray
    size: int = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "size", len(self.u))


@dataclass
class Log:
    start: dataclasses.InitVar[float]
    values: list = field(default_factory=list)

    def __post_init__(self, start):
        self.last = start


class Pair(NamedTuple):
    left: float
    right: float = 1.0

    def total(self):
        return self.left + self.right


class Shape(abc.ABC):
    def __init__(self, size):
        self.size = size

    @abc.abstractmethod
    def area(self): ...

    def __call__(self, x):
        return self.area() * x


class Square(Shape):
    def __init__(self, size, tag):
        super().__init__(size)
        self.tag = tag

    def area(self):
        return self.size**2


class Buffer:
    __slots__ = ("count", "data")

    def __init__(self, n):
        self.data, self.count = np.zeros(n), 0

    def __len__(self):
        return self.count

    def __getitem__(self, at):
        return self.data[at]

    def __setitem__(self, at, value):
        self.data[at] = value

    def __iadd__(self, value):
        self[self.count] = value
        self.count += 1
        return self


class Doubling:
    def __setattr__(self, name, value):
        super().__setattr__(name, 2 * value)


def stepping(s, other):
    s.step()
    other.dt *= 0.5
    s.step()
    return s.t, s is other


def looping(s, other):
    first = s.u
    return first, s.advance(3), other.u, s.u - s.advance(2)


def swapping(s, other):
    for _ in range(s.grid.n):
        s.v[1:] = s.u[:-1] + s.t
        s.u, s.v = s.v, s.u
    s.w = s.also = s.u[1:]
    return s


def branching(s, other):
    for i in range(s.grid.n):
        if s.u[i] > 2 + s.steps:
            s.best, s.found = i, s.u * i
            s.grid.calls += 1
    while s.t < 0.35:
        s.step()
        if s.steps > 5:
            return "early"
    for part in s.parts:
        part.x = part.x * part.scale
    s.gain += 1.5
    return s.grid.total, hasattr(s, "found"), getattr(other, "absent", 7)


def raising(s, other):
    for _ in range(9):
        s.step()
        if s.t > 0.25:
            raise ValueError("too late")


def overrunning(s, other):
    for _ in range(20):
        s.u, s.v = s.v, s.u
        s.steps += 1
        s.u[s.steps] = 3


def building(s, other):
    s.grid = Grid.doubled(s.grid.n)
    shape, buffer, log, made = Square(s.dt, "a"), Buffer(s.grid.n), Log(1.5), Doubling()
    for x in s.u:
        buffer += Grid.half(shape(x))
        log.values.append(x)
    made.a = len(buffer) + buffer[1]
    shape.owner, s.shape = s, shape
    return Solver(3), buffer, Frozen(s.u), log, made, types.SimpleNamespace(u=s.v), isinstance(shape, Shape)


def arithmetic(s, other):
    at, pair = Vector(s.dt), Pair(s.dt)
    previous = best = at
    for x in s.u:
        previous, at = at, at + 0.5 * -Vector(1.0, y=float(x))
        if best < at and x < 4:
            best = at
        pair = pair._replace(right=pair.total())
    best.x += 1
    return at, previous, best, pair, sum([at, best]), dataclasses.replace(at, y=2)


def in_expressions(s, other):
    if s.u[0] > 0 and s.advance(1)[0] > 1:
        s.best = 1
    return [s.advance(1)[0] for _ in s.v]


def assigning_items(s, other):
    for _ in range(s.grid.n):
        s.tables["u"] = s.tables["u"] + s.tables["count"]
        s.tables["count"] += 1
    return s.tables


def gathering(s, other):
    for _ in range(9):
        s.step()
        s.v = s.v * s.u[(s.u * 0 + s.steps).astype(int)]


def inverting(s, other):
    s.step()
    return np.linalg.inv(np.outer(s.u, s.v * 0))


def counting(s, other):
    total, u = 0, s.u

    def add(x):
        nonlocal total, u
        if x > 1:
            total += x
            u = u * 2

    for x in s.u:
        add(x)
    return total, u


@pytest.mark.parametrize(
    "function",
    [
        stepping,
        looping,
        swapping,
        branching,
        raising,
        overrunning,
        building,
        arithmetic,
        counting,
        in_expressions,
        assigning_items,
        gathering,
        inverting,
    ],
)
def test_objects_end_as_in_python(function):
    jitted = dataflow.jit(function)
    assert_same_state(jitted, lambda: [Solver(), Solver(dt=0.2)], calls=2)
    assert_same_state(jitted, lambda: [Solver(4)] * 2)


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (lambda one: setattr(one, "size", 3), lambda: Frozen(np.ones(2))),
        (lambda one: setattr(one, "other", 3), lambda: Buffer(2)),
        (lambda one: one.absent, Solver),
    ],
)
def test_what_python_forbids_raises(function, make):
    with pytest.raises(AttributeError):
        dataflow.jit(function)(make())


@pytest.fixture
def translations(monkeypatch):
    made, translate = [], translation.Request.translation
    monkeypatch.setattr(translation.Request, "translation", lambda self: made.append(1) or translate(self))
    return made


def test_one_version_serves_a_class_and_keeps_no_object(translations):
    step, solvers = dataflow.jit(Solver.step), [Solver(n) for n in (4, 5, 6)]
    for solver in solvers * 3:
        solver.t, solver.dt = float(solver.t), solver.dt * 0.5
        step(solver)
    assert len(translations) == 1
    assert [(one.steps, one.u[0]) for one in solvers] == [(3, pytest.approx(1.0875))] * 3
    reference = weakref.ref(solver)
    del solver, solvers
    gc.collect()
    assert reference() is None


RATE, NAME, COUNT, FIELD, SHARED = 1.0, "", 0, np.zeros(2), Solver()


def test_a_global_that_changes_is_passed_and_other_causes_are_named(translations, monkeypatch):
    scaled = dataflow.jit(lambda x: x * RATE + len(NAME))
    for rate in range(2, 6):
        monkeypatch.setitem(globals(), "RATE", float(rate))
        assert scaled(2) == 2 * rate
    assert len(translations) == 2
    with pytest.warns(RecompilationWarning, match="'NAME' keeps changing") as caught:
        for length in range(1, 13):
            monkeypatch.setitem(globals(), "NAME", "x" * length)
            assert scaled(0) == length
    assert len(caught) == 1


def test_globals_and_cells_are_assigned(translations):
    seen = 0

    def tick():
        global COUNT, FIELD
        nonlocal seen
        COUNT += 1
        FIELD, seen = FIELD + COUNT, seen + 2

    @dataflow.jit
    def run(n):
        before = COUNT
        for _ in range(n):
            tick()
            SHARED.steps += 1
            Grid.calls += 1
        return before, COUNT, SHARED.grid.calls

    try:
        assert [run(3), run(2)] == [(0, 3, 3), (3, 5, 5)]
        assert (COUNT, FIELD.tolist(), seen, SHARED.steps, Grid.calls, len(translations)) == (5, [15, 15], 10, 5, 5, 1)
    finally:
        Grid.calls = 0


def test_an_argument_may_be_a_global_too():
    @dataflow.jit
    def both(s):
        s.dt = 5.0
        return SHARED.dt

    assert [both(Solver()), both(SHARED), both(Solver())] == [0.1, 5.0, 5.0]


ITEMS, ROWS = [1.0, 2.0], [[0]]


def keeping(s, items, x):
    own = [x, x]
    if x > 0:
        s.given, s.maybe = items, own
    for _ in range(s.grid.n):
        s.parts, s.tables = s.tables, s.parts
    s.own, s.shared = own, ITEMS
    return items


def test_lists_in_attributes_stay_themselves():
    jitted = dataflow.jit(keeping)
    for x in (1.0, -1.0):
        assert_same_state(jitted, lambda x=x: [Solver(), [np.ones(2)], x])
    jitted(solver := Solver(), [np.ones(2)], 1.0)
    assert solver.shared is ITEMS


def test_lists_may_be_one_at_a_later_call(translations):
    @dataflow.jit
    def grow(s, items):
        s.a.append(2.0)
        ROWS.append([len(s.b)])
        return len(s.b), len(items)

    same, space = dataflow.jit(lambda s: s.a is s.b), types.SimpleNamespace
    assert [grow(space(a=[1.0], b=[1.0]), [1.0]) for _ in range(3)] == [(1, 1)] * 3
    assert len(translations) == 1
    assert grow(space(a=(one := [1.0]), b=one), [1.0]) == (2, 1)
    assert grow(space(a=(one := [1.0]), b=[1.0]), one) == (1, 2)
    assert [same(space(a=one, b=other)) for other in (one.copy(), one)] == [False, True]


class Private:
    def __init__(self):
        self.__count = 0

    def divide(self, a, x):
        self.__count += 1
        for i in range(len(a)):
            a[i] = 1 / (x * x)
        self.__last = x
        for i in range(len(a)):
            a[i] = 1 / (x - i)


def test_private_attributes_are_current_after_an_error_in_a_kernel():
    jitted = dataflow.jit(Private.divide)
    for x in (0.5, 0.0, 2.0):
        assert_same_state(jitted, lambda x=x: [Private(), np.zeros(4), x])


def test_settings_are_compiled_in_where_a_variable_would_not_do(translations):
    scaled = dataflow.jit(lambda s, a: a**s.power * s.rate / 2**s.bits * {0.5: 3}[s.key])
    for rate in (1.0, 2.0):
        settings = types.SimpleNamespace(power=2.0, rate=rate, bits=64, key=0.5)
        assert scaled(settings, np.full(2, 2.0))[0] == 12 * rate / 2**64
    assert len(translations) == 1
    assert "power" not in str(
        scaled._version_for(scaled._request((settings, np.ones(2)), {}))[0].translation.positional
    )


def test_a_programs_method_rebinds_arrays():
    class Decay:
        @dataflow.method
        def halve(self):
            self.u = self.u * 0.5

    decay = Decay()
    decay.u = first = np.arange(2)
    decay.halve()
    assert (decay.u.tolist(), first.tolist()) == ([0, 0.5], [0, 1])


def test_a_programs_method_assigns_numbers():
    class Clock:
        t = 0.0

        @dataflow.method
        def tick(self, dt: dataflow.float64):
            self.t += dt

    clock = Clock()
    for _ in range(3):
        clock.tick(0.5)
    assert clock.t == 1.5


def test_a_number_that_decides_the_code_is_compiled_in():
    repeated = dataflow.jit(lambda s: len(["a"] * int(s.dt * 20)))
    assert [repeated(Solver()), repeated(Solver(dt=0.2))] == [2, 4]


def test_a_function_cannot_be_left_in_an_object():
    solver = Solver()
    with pytest.raises(UnsupportedError, match="can be returned"):
        dataflow.jit(lambda s: s.step() or setattr(s, "rule", lambda x: x))(solver)
    assert solver.steps == 0


def test_python_sees_the_attributes_of_the_moment_and_may_not_change_them():
    seen, kept = [], []

    @dataflow.jit
    def run(s, report):
        own = Vector(0.0)
        kept.append(own)
        for _ in range(2):
            s.step()
            own.x += 1
            report(s, own)
            kept.append(Vector(s.t))
        return own

    def report(s, own):
        seen.append((s.steps, s.u[0], own.x))

    own = run(Solver(), dataflow.callback(None)(report))
    assert seen == [(1, 1.1, 1), (2, pytest.approx(1.2), 2)]
    assert kept == [Vector(2.0), Vector(0.1), Vector(0.2)]
    assert kept[0] is own
    with pytest.raises(RuntimeError, match="has changed 'dt'"):
        run(Solver(), dataflow.callback(None)(lambda s, own: setattr(s, "dt", 1.0)))
