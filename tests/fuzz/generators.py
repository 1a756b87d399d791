"""The generators by name, and how to run one of their programs."""

import random

from fuzz import (
    engines,
    graph_nests,
    graph_states,
    ir_statements,
    jit_arrays,
    jit_loops,
    kernels,
    launches,
    sparse_operations,
)

GENERATORS = {
    module.__name__.removeprefix("fuzz."): module.random_case
    for module in (
        jit_loops,
        jit_arrays,
        kernels,
        launches,
        graph_nests,
        graph_states,
        sparse_operations,
        ir_statements,
    )
}
ONLY_IN_C = {"launches"}
"""The interpreter does not know how sparse fields lie in memory."""


def generate(generator, seed):
    return GENERATORS[generator](random.Random(f"{generator} {seed}"))


def check(case, seed, in_c):
    with (engines.in_c if in_c else engines.in_the_interpreter)(random.Random(seed)):
        case.check()
