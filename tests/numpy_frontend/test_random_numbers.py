"""Compiled code draws what Python draws, and leaves each generator as Python leaves it."""

import random
import threading

import numpy as np
import pytest
from fuzz.jit_draws import states_of
from jit_support import without_compiler  # noqa: F401
from numpy_support import assert_same, defined

import dataflow
from dataflow.numpy_frontend import UnsupportedError

SHARED = [
    "random()", "random((n, 2))", "random(())", "uniform(a, 9)", "uniform(high=n, size=[2, n])", "normal()",
    "normal(a[1], n)", "normal(a[:, None], [1, 2.5])", "standard_normal(0)", "gamma(n, size=a.shape)", "poisson(2.5)",
    "poisson(a)", "binomial(n, 0.3)", "binomial(2.0, 0.3, 3)", "hypergeometric(n, 3, 2)", "logseries(0.5)",
    "noncentral_f(n, 2, 1)", "multinomial(n, [0.5, 0.5])", "multinomial(n, np.ones(n) / n, (2, 3))", "dirichlet(a + 1)",
    "multivariate_normal(a, np.eye(n), 2)", "choice(n)", "choice(a)", "choice([-1, 1], (n, n))", "choice(range(2, n))",
    "choice(a, p=a / a.sum())", "choice(n, 2, False)", "choice(a, 2, False, a / a.sum())", "choice(2, p=[1, 0])",
    "choice(['up', 'down']) == 'up'", "choice(['up'])", "permutation(n)", "permutation(a)", "permutation(np.eye(n))",
    "permutation([3, 1, 2])", "shuffle(a)", "shuffle(a[::-2])", "shuffle(a.reshape(-1, 2))", "bytes(3)",
]  # fmt: skip
LEGACY = [
    "rand()", "rand(*a.shape)", "randn()", "randn(n, 2)", "random_sample(2)", "randint(n)", "randint(-n, 1e3, 2)",
    "randint(n, dtype=np.int64)", "randint(n, dtype=np.uint8)", "randint(2, dtype=bool)", "randint([1, 2], n)",
    "randint(2**63)", "seed(n)", "randn()",
]  # fmt: skip
CALLS = {
    "np.random": [*LEGACY, "ranf()", "sample(2)"],
    "old": [*SHARED, *LEGACY, "tomaxint()"],
    "new": [
        *SHARED, "integers(n)", "integers(1, n, 3, endpoint=True)", "integers(n, dtype=int)",
        "integers(n, size=3, dtype='int8')", "random(dtype=np.float32)", "standard_normal(n, 'float32')",
        "standard_gamma(2, dtype=np.float32)", "standard_exponential(method='inv')", "random(out=np.empty(n))",
        "choice(np.eye(n))", "choice(np.eye(n), 2, axis=1)", "choice(n, 3, False, shuffle=False)",
        "multinomial([2, 3], [0.5, 0.5])", "multivariate_hypergeometric([4, 2], 3)", "permuted(np.eye(n), axis=1)",
    ],
    "own": [
        "random()", "uniform(0, n)", "uniform(a[0], 1)", "gauss(0, 1)", "gauss(sigma=a[1])", "gauss()",
        "expovariate(n)", "expovariate(a[0])", "triangular(0, n)", "vonmisesvariate(0, 1)", "randint(1, n)",
        "randrange(n)", "randrange(n, 0, -2)", "getrandbits(n)", "choice(a)", "choice([(0, 1), (1, 0)])[0]",
        "choice('xy') == 'x'", "choices([4, 5, 6], k=2)", "choices(range(n), a, k=n)", "sample(range(n), 2)",
        "choices([1, 2], cum_weights=[1, 3])", "sample([0.5, 1.5, 2.5], k=3)", "shuffle(a)", "seed(n)", "random()",
    ],
}  # fmt: skip


def outcome(function, *arguments):
    np.random.seed(1)
    random.seed(2)
    generators = np.random.RandomState(3), np.random.default_rng(4), random.Random(5)
    try:
        with np.errstate(all="ignore"):
            result = function(array := np.arange(4) / 2, 4, *generators, *arguments)
    except (ValueError, IndexError, TypeError, ZeroDivisionError, OverflowError) as error:
        result = type(error).__name__
    return (result, array), states_of(*generators)


def assert_draws_alike(function, *calls):
    jitted = dataflow.jit(function)
    for arguments in calls or [()]:
        (found, states), (wanted, expected) = outcome(jitted, *arguments), outcome(function, *arguments)
        assert_same(found, wanted, "the result")
        assert states == expected
    return wanted[0]


def returning(expression):
    return defined(f"def program(a, n, old, new, own):\n    return {expression}")


@pytest.mark.usefixtures("without_compiler")
@pytest.mark.parametrize("owner", CALLS)
def test_each_form_of_call(owner):
    results = assert_draws_alike(returning(", ".join(f"{owner}.{call}" for call in CALLS[owner])))
    assert len(results) == len(CALLS[owner])


@pytest.mark.usefixtures("without_compiler")
def test_errors():
    for call in (
        "old.normal(0, -n)", "new.uniform(0, np.inf)", "old.randint(n, n)", "new.choice(n, 5, False)", "old.rand(-n)",
        "old.choice(a, p=a)", "new.choice(a[:0])", "new.choice(a, p=[1.0])", "own.choice(a[:0])", "own.randint(n, 0)",
        "own.expovariate(n - 4)", "a[np.array([0, n])] + old.rand(2)", "old.rand() + old.rand(0.5)",
        "own.sample(range(n), 5)", "new.normal(a, a[1:n])",
    ):  # fmt: skip
        assert isinstance(assert_draws_alike(returning(call)), str), call


@pytest.mark.usefixtures("without_compiler")
def test_lists_and_closures():
    def program(a, n, old, new, own):
        def step():
            return own.choice([-1, 1])

        tour, doors, wins = list(range(20)), [0, 0, 1], 0
        own.shuffle(tour)
        for _ in range(n):
            i, j = own.sample(range(20), 2)
            tour[i], tour[j] = tour[j], tour[i]
            new.shuffle(doors)
            wins += doors[0] + step()
        return tour, wins, isinstance(new, np.random.Generator), new is old, new is None

    assert assert_draws_alike(program)[2:] == (True, False, False)


@dataflow.callback(float)
def noise():
    return np.random.randn() + random.gauss(0, 1)


def test_python_and_compiled_code_take_turns():
    def program(a, n, old, new, own, stop):
        local, total = np.random.default_rng(n), 0.0
        for step in range(7):
            total += np.random.randn() + random.gauss(0, 1) + local.random()
            a[step % n] = noise() + np.random.randn(1)[0] + old.randn() + new.random() + random.gauss(0, 1)
            try:
                total += old.normal(0, step - 2)
            except ValueError:
                total -= 1
            a[np.random.randint(stop - step) % n] = total
        return total, local.random()

    assert assert_draws_alike(program, (11,), (3,)) == "ValueError"


def walk(rng, steps):
    found = np.empty(steps)
    for at in range(steps):
        found[at] = rng.random()
    return found


def test_one_version_serves_all_generators_and_needs_no_python(monkeypatch):
    jitted = dataflow.jit(walk)
    jitted(np.random.default_rng(), 5)
    monkeypatch.setattr("dataflow.numpy_frontend.function.translated", None)
    monkeypatch.setattr("dataflow.numpy_frontend.translation.translated", None)
    monkeypatch.setattr("codegen.draws.in_python", None)
    for bits in (np.random.MT19937, np.random.Philox, np.random.SFC64):
        np.testing.assert_array_equal(*(one(np.random.Generator(bits(1)), 5) for one in (jitted, walk)))


@pytest.mark.parametrize("make", [np.random.default_rng, random.Random])
def test_threads_that_share_a_generator_draw_each_number_once(make):
    jitted, shared, parts = dataflow.jit(walk), make(0), []
    jitted(make(1), 5)

    def work(function):
        parts.extend(function(shared, 500) for _ in range(40))

    threads = [threading.Thread(target=work, args=[function]) for function in (jitted, jitted, walk)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), np.sort(walk(make(0), 60_000)))


def test_refusals():
    with pytest.raises(UnsupportedError, match=r"rng\.random is not supported in a graph"):
        dataflow.jit(walk).to_sdfg(np.random.default_rng(), 3)
    with pytest.raises(UnsupportedError, match="overwrite rows"):
        outcome(dataflow.jit(returning("own.shuffle(np.eye(n))")))
