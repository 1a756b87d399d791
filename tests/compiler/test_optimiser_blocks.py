"""Forwarding, overwritten stores, merged branches and long chains: what a queue of launches needs."""

import random

import pytest
from ir_programs import Builder, N, add, array, count, i, j, kept, loop, over, times

from codegen.expr import BOOL, FLOAT64, INT64, TRUE, Const, op
from codegen.machine import Machine
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.poly import as_poly
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import containers_of, walk
from dataflow.compiler.options import Options
from dataflow.compiler.rewrites.dead_code import overwritten
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.compiler.schedule.threads import threading

ONE = Const(1.0, FLOAT64)


def fields(*names):
    return Builder(array("list", N, dtype=BOOL, role="list"), *(array(name, 4 * N) for name in names))


def field_loop(build, target, formula):
    head = []
    on = build.load(head, "list", i)
    cells = over(build.store(target, [4 * i + j], lambda load: formula(lambda name: load(name, 4 * i + j))), j=4)
    return over((*head, ir.Branch(on, cells)), i=N)


def test_field_loops_fuse_down_to_one_inner_loop():
    build = fields("x", "y")
    steps = [
        field_loop(build, "xy"[n % 2], lambda at: add(times(at("x"), 0.5), times(at("y"), 0.25))) for n in range(24)
    ]
    better = kept(build.program(*steps), N=5)
    assert [count(better, kind) for kind in (ir.Map, ir.Branch, ir.Load, ir.Store)] == [2, 1, 3, 2]


@pytest.mark.parametrize(
    ("options", "maps", "stores"),
    [
        (Options(), 2, 2),
        (Options(fuse_unrelated=True), 1, 2),
        (Options(fusion=False), 2, 2),
        (Options(dead_stores=False), 2, 3),
        (Options(fusion=False, dead_stores=False), 3, 3),
    ],
)
def test_options(options, maps, stores):
    build = Builder(array("x", N), array("y", N))
    program = build.program(*(over(build.store(name, [i], lambda _: ONE), i=N) for name in "xyx"))
    better = kept(program, options, in_c=False, N=3)
    assert (count(better, ir.Map), count(better, ir.Store)) == (maps, stores)


def test_a_dead_map_with_two_outputs_is_found_past_other_statements():
    build = Builder(array("x", N), array("y", N), array("z", N))
    both = over(*(build.store(name, [i], lambda load: load("z", i)) for name in "xy"), i=N)
    fills = [over(build.store(name, [i], lambda _: ONE), i=end) for name, end in (("x", N // 2), ("y", N), ("x", N))]
    assert count(kept(build.program(both, *fills), Options(fusion=False), N=5), ir.Load) == 0


def test_overwriting_between_field_loops():
    build = fields("x", "y")
    fill, update = field_loop(build, "x", lambda _: ONE), field_loop(build, "x", lambda at: at("x"))
    again, clears_list = field_loop(build, "x", lambda at: at("y")), build.store("list", [0], lambda _: TRUE)
    context = RewriteContext(Facts(), build.containers)
    assert overwritten(fill, again, context) == {"x"}
    assert overwritten(fill, update, context) == overwritten(fill, clears_list + again, context) == set()


def test_an_update_of_one_element_is_a_reduction():
    build = Builder(array("x", N), array("total", 1))
    update = build.store("total", [0], lambda load: op("subtract", load("total", 0), load("x", i)))
    better = kept(build.program(over(update, i=N)), N=70)
    assert [s.reduction for s in walk(better.body) if isinstance(s, ir.Store)] == ["add"]


def test_activating_a_mask_does_not_stop_threads():
    build = Builder(array("mask", N, dtype=BOOL, role="mask"))
    program = build.program(over(build.store("mask", [i // 8], lambda _: TRUE, "bitwise_or"), i=N))
    plan = threading(program.body[0], AccessSummary(program.body[0].body, containers_of(program)), Facts(), Machine())
    assert plan is not None and not plan.shared


def random_block(rng, build, depth):
    def element():
        return rng.choice("ab"), rng.choice([as_poly(0), as_poly(1), i, i, i + 1, *[j] * (depth > 1)])

    block = ()
    for _ in range(rng.randint(2, 6)):
        kind = rng.random()
        if kind < 0.25 and depth < 3:
            head = []
            condition = op("greater", build.load(head, *rng.choice([("a", 0), element()])), Const(1, INT64))
            arms = (random_block(rng, build, depth + 2 * (depth > 1)) for _ in range(2)) if kind < 0.08 else None
            block += (*head, ir.Branch(condition, *(arms or [build.store("b", [i], lambda load: load(*element()))])))
        elif kind < 0.35 and depth == 1:
            block += loop(random_block(rng, build, 2), j=3)
        else:
            (name, at), other = element(), element()
            first = rng.choice([(name, at), element()])
            formula = lambda load: add(load(*first), times(load(*other), 3))  # noqa: B023, E731
            block += build.store(name, [at], formula, rng.choice([None, None, None, "add", "maximum"]))
    return block


def test_random_blocks_keep_their_results(seed):
    rng, build = random.Random(seed), Builder(*(array(name, N + 3, dtype=INT64) for name in "ab"))
    kept(build.program(*(over(random_block(rng, build, 1), i=N) for _ in range(2))), in_c=seed % 10 == 0, N=4)
