"""Random programs keep their results, under the optimiser and under random transformations by hand."""

import random

import numpy as np
from random_programs import ARGUMENTS, random_arguments, random_program
from support import interpreted

from dataflow.ir.interpreter import interpret
from dataflow.optimize.explanation import Explanation
from dataflow.optimize.optimiser import optimised
from dataflow.sdfg.validation import checked_program
from dataflow.transformation import dataflow, interstate

KINDS = [getattr(module, name) for module in (dataflow, interstate) for name in module.__all__]
KINDS += [dataflow.MapFusion, interstate.StateFusion, interstate.LoopToMap] * 2
OPTIONS = {
    dataflow.MapTiling: {"tile_sizes": (2, 3)},
    dataflow.StripMining: {"tile_size": 2},
    dataflow.MapDimShuffle: {"parameters": ["j", "i"]},
}


def results(sdfg, seed, size):
    arguments = random_arguments(seed, size)
    interpreted(sdfg, **arguments)
    return np.stack([arguments[name] for name in ARGUMENTS])


def test_the_optimiser(seed):
    sdfg = random_program(seed)
    program = optimised(checked_program(sdfg), log := Explanation())
    for size in (3, 6):
        arguments = random_arguments(seed, size)
        interpret(program, arguments, arguments)
        assert np.array_equal([arguments[name] for name in ARGUMENTS], results(sdfg, seed, size)), log


def test_the_optimised_c(seed):
    if seed % 3 == 0:
        sdfg, arguments = random_program(seed), random_arguments(seed, 19)
        sdfg(**arguments)
        assert np.array_equal([arguments[name] for name in ARGUMENTS], results(sdfg, seed, 19)), sdfg.explain()


def test_transformations_by_hand(seed):
    sdfg, rng, applied = random_program(seed), random.Random(seed), []
    expected = results(sdfg, seed, 5)
    for kind in rng.choices(KINDS, k=8):
        if sdfg.apply_transformations(kind, OPTIONS.get(kind)):
            applied.append(kind.__name__)
            assert np.array_equal(results(sdfg, seed, 5), expected), applied
    applied.append(sdfg.simplify())
    assert np.array_equal(results(sdfg, seed, 5), expected), applied
