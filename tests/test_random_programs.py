"""A few programs from each generator. `long_fuzz.py` runs many, on fresh seeds."""

import pytest
from fuzz.cases import SkippedError
from fuzz.generators import GENERATORS, ONLY_IN_C, check, generate


@pytest.mark.parametrize("generator", sorted(GENERATORS.keys() - ONLY_IN_C))
def test_through_the_optimiser_and_the_interpreter(generator, seed):
    run(generator, seed, in_c=False)


@pytest.mark.parametrize("generator", GENERATORS)
def test_through_c(generator, request):
    for seed in range(request.config.getoption("--seeds") // 5):
        run(generator, -1 - seed, in_c=True)


def run(generator, seed, in_c):
    print(case := generate(generator, seed))
    try:
        check(case, seed, in_c)
    except SkippedError as reason:
        pytest.skip(str(reason))
