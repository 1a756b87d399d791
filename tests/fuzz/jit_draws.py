"""Functions that draw from several generators. Their results, and the states that they leave, must be Python's."""

import random
from dataclasses import dataclass, replace

import numpy as np
from numpy_support import assert_same, defined

import dataflow
from fuzz.cases import compiled_source, skipped_if_refused, with_fewer_lines

_NUMPY = (
    "random({size})", "standard_normal({size})", "normal(x, 2, {size})", "normal(a, 1).sum()", "uniform(-1, n, {size})",
    "exponential(size={size})", "poisson(n, {size})", "binomial(n, 0.4, {size})", "choice(n, {size})",
    "choice(a, {size})", "choice(a, {size}, p=np.ones(n) / n)", "choice(n, 2, replace=False)", "permutation(n)",
    "permutation(a)", "hypergeometric(n, 3, 2, {size})", "dirichlet([1, 2], {size})", "gamma(n - 2.5, size={size})",
)  # fmt: skip
_LEGACY = (*_NUMPY, "rand()", "randn()", "randn(n, 2)", "randint(n)", "randint(-n, 9, {size})")
_METHODS = {
    "np.random": _LEGACY,
    "old": _LEGACY,
    "new": (*_NUMPY, "integers(n, size={size})", "integers(1, n, {size}, np.int8, True)"),
    "own": (
        "random()",
        "gauss(x, 1)",
        "randint(1, n)",
        "randrange(n - 2)",
        "uniform(0, n)",
        "choice(a)",
        "triangular()",
    ),
}
_SIZES = ("None", "None", "2", "n", "(2, n)", "0")


def states_of(*generators):
    """Of NumPy's global generator, of Python's and of these, as text."""

    def state(one):
        if isinstance(one, np.random.Generator):
            return one.bit_generator.state
        return one.get_state(legacy=False) if hasattr(one, "get_state") else one.getstate()

    with np.printoptions(threshold=1 << 10):
        return [repr(state(one)) for one in (np.random, random, *generators)]


@dataclass(frozen=True)
class DrawsCase:
    lines: tuple[str, ...]
    length: int

    def __str__(self):
        lines = ("x = 0.5", *self.lines, "return x")
        return "def program(a, n, old, new, own):\n" + "".join(f"    {line}\n" for line in lines)

    def smaller(self):
        return (replace(self, lines=tuple(lines)) for lines in with_fewer_lines(self.lines))

    def outcome(self, function):
        np.random.seed(1)
        array = np.arange(self.length) / 4
        generators = np.random.RandomState(2), np.random.default_rng(3), random.Random(4)
        try:
            result = function(array, self.length, *generators)
        except ValueError:
            result = "ValueError"
        return (result, array), states_of(*generators)

    def check(self):
        compiled_source(str(self))
        wanted, expected = self.outcome(function := defined(str(self)))
        with skipped_if_refused():
            found, states = self.outcome(dataflow.jit(function))
        assert states == expected, "a generator is left in another state"
        assert_same(found, wanted, "the result")


def _number(rng):
    owner = rng.choice(list(_METHODS))
    call = f"{owner}.{rng.choice(_METHODS[owner]).format(size=rng.choice(_SIZES))}"
    return call if owner == "own" else f"float(np.sum({call}))"


def _statements(rng, count, depth):
    for _ in range(count):
        first, second, owner = _number(rng), _number(rng), rng.choice(["np.random", "old", "new"])
        if depth and rng.random() < 0.4:
            yield rng.choice(
                ["for _ in range(n):", "for _ in range(2):", f"if {first} > 0.5:", "while new.random() < 0.5:"]
            )
            yield from (f"    {line}" for line in _statements(rng, rng.randint(1, 2), depth - 1))
            continue
        yield rng.choice([
            f"x = float({first} - {second})", f"x = float({first} if x > 0.5 else {second})", first,
            f"a[{owner}.choice(n)] += {first}", f"a[{owner}.choice(n)] = {first}", f"a += {owner}.random(n) * a[::-1]",
            f"x = float(x > 0 and {first} > 1)", f"{owner}.shuffle(a[{rng.choice([':', '::2', '::-1'])}])",
            f"x = float(sum({first} for _ in range(n)))", f"{rng.choice(['np.random', 'old', 'own'])}.seed(n)",
        ])  # fmt: skip


def random_case(rng):
    return DrawsCase(tuple(_statements(rng, rng.randint(1, 3), 2)), rng.choice([2, 3, 3, 5]))
