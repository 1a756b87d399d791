"""The generators by name, and how to run one of their programs."""

import importlib
import random

from fuzz import engines

SHARES = {
    "jit_loops": 17, "jit_rounding": 20, "jit_arrays": 4, "kernels": 11, "launches": 2, "graph_nests": 3,
    "graph_states": 2, "graph_regions": 2, "sparse_operations": 5, "ir_statements": 36, "jit_python": 3,
    "library_nodes": 2, "c_tasklets": 1, "programs": 4, "explicit_programs": 2,
    "dace_tasklets": 1, "transformations": 2, "jit_objects": 3, "jit_draws": 3, "jit_libraries": 2,
    "python_calls": 2,
}  # fmt: skip
"""Of the long fuzz's programs, for each module of this package that has a `random_case`."""
ONLY_IN_C = {"launches", "c_tasklets"}
"""The interpreter does not know how sparse fields lie in memory, and cannot run C."""
_MODULES = {name: importlib.import_module(f"fuzz.{name}") for name in SHARES}


def generate(generator, seed):
    return _MODULES[generator].random_case(random.Random(f"{generator} {seed}"))


def check(case, seed, in_c):
    with (engines.in_c if in_c else engines.in_the_interpreter)(random.Random(seed)):
        case.check()
