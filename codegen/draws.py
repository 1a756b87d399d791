"""Samplers: routines that fill a vector with random numbers, exactly as a generator's own method would.

The routine `draw_<family>_<method>` is `<family>_<method>` in c/numpy_draws.c or c/python_draws.c. What it means is
`in_python`, which also runs where it declines. Before a process uses a sampler, the two are compared on a short stream.
"""

import ctypes
import itertools
import random
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from codegen import binding, streams
from codegen.sources import source_text

FLAGS = ("-ffp-contract=off",)
"""Python rounds each product, and so does NumPy on x86."""
_COUNTS = ("poisson", "negative_binomial", "geometric", "zipf")
_DEFINITION = re.compile(r"^(BOTH|GENERATOR|REPEATED|SAMPLER)\((\w+)", re.MULTILINE)
_PREFIXES = {"BOTH": ("generator_", "legacy_"), "GENERATOR": ("generator_",)}
_ROUTINE = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_PARAMETERS = {
    name: kinds
    for kinds, names in {
        "": "random standard_normal standard_exponential standard_cauchy",
        "d": "exponential standard_gamma chisquare standard_t pareto weibull power rayleigh poisson geometric zipf "
        "expovariate paretovariate",
        "dd": "uniform normal lognormal laplace gumbel logistic gamma beta f wald vonmises negative_binomial gauss "
        "normalvariate lognormvariate gammavariate betavariate weibullvariate",
        "ddd": "triangular",
        "q": "choice choices distinct getrandbits shuffle",
        "qq": "randint integers closed",
        "qqq": "randrange",
        "qd": "binomial",
        "v": "weighted",
    }.items()
    for name in names.split()
}


@cache
def samplers() -> dict[str, str]:
    """The parameters of each: `d` for a float64, `q` for an int64, and `v` for a vector of float64."""
    found = _DEFINITION.findall(source_text("numpy_draws.c", "python_draws.c"))
    names = [prefix + name for macro, name in found for prefix in _PREFIXES.get(macro, ("",)) if name != "CHOSEN"]
    return {name: _PARAMETERS[name.partition("_")[2].removesuffix("_float32")] for name in names}


def result_dtype(sampler: str) -> np.dtype:
    method = sampler.partition("_")[2]
    if method in _COUNTS or samplers()[sampler].startswith(("q", "v")):
        return np.dtype("int64")
    return np.dtype("float32" if method.endswith("_float32") else "float64")


def source(sampler: str) -> str:
    file = "python_draws.c" if sampler.startswith("python") else "numpy_draws.c"
    return f"#define CHOSEN {sampler}\n{source_text(file)}"


def address(sampler: str) -> int:
    """Of a sampler's routine. Raises ImportError unless that draws what the library does."""
    found = binding.routine_address(source(sampler), FLAGS)
    if (parameters := disagreement(sampler, found)) is not None:
        raise ImportError(f"this version of the library draws in another way, as for the parameters {parameters}")
    return found


def in_python(sampler: str, generator: Any, out: np.ndarray, *values: Any) -> None:
    """Fills `out` by the generator's own methods. The samplers that choose among items give their positions."""
    (family, _, method), count = sampler.partition("_"), len(out)
    if method == "shuffle":
        generator.shuffle(out)
    elif family == "python":
        out[:] = _from_random_module(generator, method, count, *values)
    elif method == "weighted":
        out[:] = generator.choice(len(values[0]), count, p=values[0])
    elif method == "distinct":
        out[:] = generator.choice(*values, count, replace=False)
    elif method == "closed":
        out[:] = generator.integers(*values, count, endpoint=True)
    elif method.endswith("_float32"):
        out[:] = getattr(generator, method.removesuffix("_float32"))(count, np.float32)
    else:
        out[:] = getattr(generator, method)(*values, size=count)


def _from_random_module(generator: random.Random, method: str, count: int, *values: Any) -> Sequence[Any]:
    if method == "weighted":
        return generator.choices(range(len(values[0])), values[0].tolist(), k=count)
    if method == "choices":
        return generator.choices(range(*values), k=count)
    if method == "distinct":
        return generator.sample(range(*values), count)
    return [getattr(generator, method)(*([range(*values)] if method == "choice" else values)) for _ in range(count)]


def disagreement(
    sampler: str,
    routine: int,
    reals: Iterable[float] = (0.3, 0.8, 12.5),
    wholes: Iterable[int] = (1, 20, 500),
    counts: Iterable[int] = (1, 1, 15),
) -> tuple[Any, ...] | None:
    """Parameters, made of these values, for which a routine and `in_python` differ in their draws or the next one."""
    kind = next(kind for kind, family in streams.FAMILIES.items() if sampler.startswith(family))
    ours, theirs = (np.random.default_rng(1) if kind is np.random.Generator else kind(1) for _ in range(2))
    if (description := streams.describe(ours)) is None:
        return ()
    weights = [np.full(3, 1 / 3), *(np.array([0, real, 1 - real]) for real in reals), np.arange(100) / 4950]
    choices: dict[str, Any] = {"d": reals, "q": (8,) if sampler.endswith("shuffle") else wholes, "v": weights}
    for *values, count in itertools.product(*(choices[letter] for letter in samplers()[sampler]), counts):
        found, wanted = (np.arange(count, dtype=result_dtype(sampler)) for _ in range(2))
        operands = [np.frombuffer(description[0], np.uint8), found, *map(np.array, values)]
        layout = np.array([count, 1, operands[-1].size, 1])
        addresses = np.array([operand.ctypes.data for operand in operands], np.uintp)
        if _ROUTINE(routine)(None, 1, layout.ctypes.data, addresses.ctypes.data):
            try:
                in_python(sampler, theirs, wanted, *values)
            except (ValueError, ArithmeticError):
                return *values, count
            if not np.array_equal(found, wanted, equal_nan=True) or ours.random() != theirs.random():
                return *values, count
    return None
