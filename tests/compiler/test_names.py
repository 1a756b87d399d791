"""Names are for people: under any others, a program gives the same results, and the optimiser does the same to it."""

import itertools
import random
from dataclasses import fields, is_dataclass, replace

import pytest
from fuzz import graph_nests, jit_loops, kernels
from fuzz.generators import check

from dataflow.compiler import pipeline
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import with_new_names
from dataflow.compiler.ir.traversal import walk

AWKWARD = ("total", "j", "i", "A_value", "A_0", "lanes_i", "taken", "größe")
"""As the compiler names things itself, and in another order."""


@pytest.mark.parametrize("generator", [jit_loops, kernels, graph_nests], ids=lambda module: module.__name__)
@pytest.mark.parametrize("seed", range(6))
def test_other_names_for_counters(generator, seed):
    print(case := generator.random_case(random.Random(seed), AWKWARD))
    check(case, seed, in_c=False)


def without_text(value):
    if isinstance(value, ir.Origin):
        return replace(value, what="", spelling="", place=None)
    if type(value) is tuple:
        return tuple(map(without_text, value))
    if is_dataclass(value) and isinstance(value, ir.Statement | ir.Element | ir.Fault):
        return replace(value, **{field.name: without_text(getattr(value, field.name)) for field in fields(value)})
    return value


def outline(program):
    loops = (s for s in walk(program.body) if isinstance(s, ir.Map | ir.Loop))
    return [len(loop.axes) if isinstance(loop, ir.Map) else 0 for loop in loops]


@pytest.mark.parametrize("generator", [jit_loops, kernels, graph_nests], ids=lambda module: module.__name__)
def test_one_name_for_everything_and_no_titles(generator, seed, monkeypatch):
    """Every counter, value, transient and label is `x` to the user. The results are those of that version."""
    run_passes = pipeline.run_passes

    def optimised_in_disguise(passes, program, *rest):
        if passes is not pipeline.OPTIMISING:
            return run_passes(passes, program, *rest)
        numbers = itertools.count()
        results = {s.container.name for s in walk(program.body) if isinstance(s, ir.Allocate) and s.container.role}
        body = with_new_names(program.body, lambda old: old if old in results else f"x@{next(numbers)}")
        disguised = run_passes(passes, replace(program, body=without_text(body)), *rest)
        assert outline(disguised) == outline(run_passes(passes, program, *rest))
        return disguised

    monkeypatch.setattr(pipeline, "run_passes", optimised_in_disguise)
    print(case := generator.random_case(random.Random(seed)))
    check(case, seed, in_c=False)
