"""A few programs from each generator. `long_fuzz.py` runs many, on fresh seeds."""

import pytest
from fuzz.generators import ONLY_IN_C, SHARES, check, generate


@pytest.mark.parametrize("generator", sorted(SHARES.keys() - ONLY_IN_C))
def test_through_the_optimiser_and_the_interpreter(generator, seed):
    print(case := generate(generator, seed))
    check(case, seed, in_c=False)


@pytest.mark.parametrize("generator", SHARES)
@pytest.mark.parametrize("seed", [-1, -2, -3])
def test_through_c(generator, seed):
    print(case := generate(generator, seed))
    check(case, seed, in_c=True)
