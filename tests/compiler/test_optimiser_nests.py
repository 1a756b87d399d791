"""Sweeps, lanes, selects, recomputation and saved broadcasts: what array programs need."""

import random

import numpy as np
import pytest
from ir_programs import Builder, M, N, add, array, count, i, j, k, kept, loop, over, t, times

from codegen.expr import FLOAT64, INT64, Const, op
from dataflow.compiler.algebra.poly import as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of, holds_loops, walk
from dataflow.runtime.build import compiled, generated

HALF = Const(0.5, FLOAT64)


def innermost(program):
    loops = (s for s in walk(program.body) if axes_of(s) and not holds_loops(s.body))
    return [ir.user_name(axes_of(one)[-1][0]) for one in loops]


def transients(program):
    return [s.container for s in program.body if isinstance(s, ir.Allocate)]


@pytest.mark.parametrize("rows", [1, 8, 21])
def test_a_sweep_up_and_down_keeps_its_columns_to_itself(rows):
    build = Builder(array("a", N, M))
    spare = build.allocate(array("c", N, M))
    first = over(build.store("c", [i, 0], lambda load: load("a", i, 0)), i=N)
    up = over(build.store("c", [i, k], lambda load: add(times(load("c", i, k - 1), 0.5), load("a", i, k))), i=N)
    down = over(build.store("a", [i, M - 1 - k], lambda load: add(load("c", i, M - 1 - k), load("a", i, M - k))), i=N)
    better = kept(build.program(spare, first, loop(up, k=(1, M)), loop(down, k=(1, M))), N=rows, M=5)
    assert set(innermost(better)) == {"i"} and sum(bool(axes_of(s)) for s in better.body) == 1


@pytest.mark.parametrize("columns", [3, 600])
def test_sums_down_columns_run_along_the_rows(columns):
    build = Builder(array("a", N, M))
    total = build.allocate(array("total", kind="cell"))
    summing = loop(build.store("total", [], lambda load: add(load("total"), load("a", i, j))), i=N)
    head = []
    whole = build.load(head, "total")
    scaling = over(build.store("a", [i, j], lambda load: add(load("a", i, j), whole)), i=N)
    assert set(innermost(kept(build.program(loop(total, summing, tuple(head), scaling, j=M)), N=3, M=columns))) == {"j"}


def test_a_masked_update_has_no_branch():
    build, head = Builder(array("a", N, M), array("b", N, M)), []
    small = op("less", build.load(head, "a", i, j), Const(2.0, FLOAT64))
    update = ir.Branch(small, build.store("b", [i, j], lambda load: times(load("a", i, j), load("b", i, j))))
    better = kept(build.program(over((*head, update), i=N, j=M)), N=3, M=11)
    assert count(better, ir.Branch) == 0 and len(better.body[-1].axes) == 1


def test_a_branch_that_keeps_an_index_in_bounds_stays():
    build, head = Builder(array("a", N), array("b", M)), []
    condition = op("greater", build.load(head, "a", i), Const(9.0, FLOAT64))
    program = build.program(over((*head, ir.Branch(condition, build.store("b", [i], lambda _: HALF))), i=N))
    assert count(kept(program, N=9, M=1), ir.Branch) == 1


def test_a_chain_of_stencils_needs_no_transient():
    build = Builder(array("a", N + 3), array("b", N))
    steps = []
    for source, target, size in (("a", "p", N + 2), ("p", "q", N + 1), ("q", "b", N)):
        steps += [build.allocate(array(target, size))] * (target != "b")
        steps.append(over(build.store(target, [i], lambda load: add(load(source, i), load(source, i + 1))), i=size))  # noqa: B023
    better = kept(build.program(*steps), N=9)
    assert not transients(better) and count(better, ir.Load) == 4


@pytest.mark.parametrize("columns", [0, 7])
def test_only_the_broadcast_row_is_copied_when_two_sides_overlap(columns):
    build = Builder(array("a", N + 1, M))
    spare = build.allocate(array("new", N + 1, M))
    work = over(build.store("new", [i, j], lambda load: add(load("a", i, j), load("a", 0, j))), i=N + 1, j=M)
    back = over(build.store("a", [i, j], lambda load: load("new", i, j)), i=N + 1, j=M)
    assert [one.shape for one in transients(kept(build.program(spare, work, back), N=4, M=columns))] == [(M,)]


@pytest.mark.parametrize("length", [4, 16, 32, 70, M])
def test_a_total_over_short_rows(length):
    build = Builder(array("a", N, as_poly(length) + 1), array("total", 1))
    kept(build.program(over(build.store("total", [0], lambda load: load("a", i, j), "add"), i=N, j=length)), N=9, M=45)


def test_a_cell_that_threads_reduce_into():
    build = Builder(array("a", N), array("total", 1))
    summing = over(
        build.allocate(array("sum", kind="cell")) and build.store("sum", [], lambda load: load("a", i), "add"), i=N
    )
    program = build.program(
        (ir.Allocate(build.containers["sum"]),), summing, build.store("total", [0], lambda load: load("sum"))
    )
    kept(program, N=100)
    assert "omp parallel" in generated(program).code


def summed_into(build, name, index, formula, kept, **summed):
    """A transient's worth of sums, cleared first."""
    clearing = over(build.store(name, index, lambda _: Const(0.0, FLOAT64)), **kept)
    return clearing + over(build.store(name, index, formula, "add"), **kept, **summed)


def product_offers(program):
    return generated(program).code.count("df_call_tiles_d(context")


def test_the_products_of_a_convolution_become_one():
    build = Builder(array("image", 5, N + 2, M), array("weights", 3, M, M), array("out", 5, N, M))
    spare = build.allocate(array("total", 5, M))
    term = lambda load: times(load("image", i, t + k, var("c")), load("weights", k, var("c"), j))  # noqa: E731
    sums = summed_into(build, "total", [i, j], term, {"i": 5, "j": M}, k=3, c=M)
    storing = over(build.store("out", [i, t, j], lambda load: load("total", i, j)), i=5, j=M)
    program = build.program(loop(spare, sums, storing, t=N))
    assert [len(s.axes) for s in kept(program, N=8, M=17).body] == [3, 5] and product_offers(program) == 1


@pytest.mark.parametrize(("start", "length"), [(t, N - t), (as_poly(0), t + 1), (N - 1 - t, t + 1)])
def test_the_rows_of_a_triangle_share_a_matrix_product(start, length):
    build = Builder(array("data", M, N), array("out", N, N))
    spare = build.allocate(array("total", length))
    term = lambda load: times(load("data", k, t), load("data", k, start + j))  # noqa: E731
    sums = summed_into(build, "total", [j], term, {"j": length}, k=M)
    storing = over(
        build.store("out", [t, start + j], lambda load: times(load("total", j), load("out", t, start + j))), j=length
    )
    program = build.program(loop(spare, sums, storing, t=N))
    kept(program, N=99, M=5)
    assert product_offers(program) == 1


@pytest.mark.parametrize("reads_target", [False, True])
def test_a_transient_is_built_where_it_ends_up(reads_target):
    build = Builder(array("a", N, M), array("out", M))
    spare = build.allocate(array("total", M))
    sums = summed_into(build, "total", [j], lambda load: load("a", i, j), {"j": M}, i=N)
    finish = lambda load: add(load("total", j), load("out", j) if reads_target else HALF)  # noqa: E731
    program = build.program(spare, sums, over(build.store("out", [j], finish), j=M))
    assert len(transients(kept(program, N=3, M=9))) == reads_target


@pytest.mark.parametrize("sizes", [{"N": 3, "M": 5}, {"N": 0, "M": 5}, {"N": 3, "M": 0}])
def test_a_flat_walk_through_a_transposed_array_needs_no_division(sizes):
    build = Builder(array("a", M, N), array("flat", N * M))
    better = kept(
        build.program(over(build.store("flat", [i], lambda load: times(load("a", i % M, i // M), 2)), i=N * M)), **sizes
    )
    assert all(at.is_plain for s in walk(better.body) if isinstance(s, ir.Load) for at in s.source.index)


@pytest.mark.parametrize("rows", [0, 3, 4, 10])
def test_products_with_vectors_take_several_rows_at_once(rows):
    build = Builder(array("a", N, M), array("x", M), array("y", M))
    spare = build.allocate(array("along", N))
    there = summed_into(build, "along", [i], lambda load: times(load("a", i, j), load("x", j)), {"i": N}, j=M)
    back = over(build.store("y", [j], lambda load: times(load("a", i, j), load("along", i)), "add"), i=N, j=M)
    assert kept(build.program(spare, there, back), N=rows, M=45).body[-1].axes[0][1].step == 4


def test_a_loop_that_walks_one_array_both_ways():
    build = Builder(array("a", N, 2))
    kept(build.program(over(build.store("a", [i, 0], lambda load: load("a", N - 1 - i, 1)), i=N)), N=100)


def test_buffers_are_given_back_after_their_last_use():
    build = Builder(array("a", N))
    first, second = build.allocate(array("p", N)), build.allocate(array("q", 2 * N))
    steps = [
        loop(build.store(target, [i], lambda load: add(load(target, i - 1), load(source, N - 1 - i))), i=(1, N))  # noqa: B023
        for source, target in ("ap", "pa", "aq", "qa")
    ]
    kept(program := build.program(first, second, *steps), N=9)
    code = generated(program).code
    assert code.index("df_free(&p_memory)") < code.index("void *q_memory")


def test_a_transient_is_copied_out_before_the_next_is_made():
    build = Builder(array("a", N), array("b", N))
    steps, copies = [], []
    for name, spare in ("ap", "bq"):
        steps += [build.allocate(array(spare, N)), loop(build.store(spare, [i // 2], lambda load: load(name, i)), i=N)]  # noqa: B023
        copies += [over(build.store(name, [i], lambda load: load(spare, i)), i=N // 2)]  # noqa: B023
    better = kept(build.program(*steps, *copies), N=9)
    assert [type(s) for s in better.body if axes_of(s)] == [ir.Loop, ir.Map, ir.Loop, ir.Map]


def test_trying_threads_out_does_not_change_a_sum():
    build = Builder(array("a", N), array("totals", M))
    step = over(build.store("totals", [t], lambda load: load("a", i), "add"), i=N)
    scaling = build.store("a", [0], lambda load: load("a", 0))
    program, values = build.program(loop(step, scaling, t=M)), np.random.default_rng(0).random(200_001)
    compiled(program, ())(a=values, totals=(totals := np.zeros(400)))
    assert "df_trial" in generated(program).code and len(set(totals)) == 1 and np.isclose(totals[0], values.sum())


def random_statement(rng, build, counter):
    """An array statement, as one in a loop over `counter` might be written."""
    rows = rng.choice([{"i": N}, {"i": N}, {"i": N, "j": N}, {"j": N, "i": N}, {"i": (1, N)}])
    second = [j] * 4 * ("j" in rows) + [counter, counter, counter + 1, as_poly(0)]

    def element(names):
        index = [rng.choice([i] * 8 + [i + 1, as_poly(1)]), rng.choice(second)]
        return rng.choice(names), *index[:: rng.choice([1] * 5 + [-1])]

    (name, *index), reads = element("abTU"), [element("abTU") for _ in range(2)]
    formula = lambda load: add(load(*reads[0]), times(load(*reads[1]), 3))  # noqa: E731
    body = build.store(name, index, formula, rng.choice([None, None, None, "add"]))
    if rng.random() < 0.2 and rows.get("i") == N:  # through a temporary, as where two sides may overlap
        spare, own = f"spare{build.count}", [var(axis) for axis in rows]
        making = build.allocate(array(spare, *rows.values(), dtype=INT64))
        making += over(build.store(spare, own, formula, rng.choice([None, None, "add"])), **rows)
        return making + over(build.store(name, index, lambda load: load(spare, *own)), **rows)
    if rng.random() < 0.25:
        head = []
        condition = op("greater", build.load(head, *element("ab")), Const(1, INT64))
        body = (*head, ir.Branch(condition, body))
    return over(body, **rows)


def test_random_sweeps_keep_their_results(seed):
    rng, build = random.Random(seed), Builder(*(array(name, N + 2, N + 2, dtype=INT64) for name in "ab"))
    blocks = [build.allocate(array(name, N + 2, N + 2, dtype=INT64)) for name in "TU"]
    for _ in range(rng.randint(1, 3)):
        is_sweep = rng.random() < 0.7
        body = [random_statement(rng, build, t if is_sweep else as_poly(1)) for _ in range(rng.choice([1, 1, 2]))]
        blocks += [loop(*body, t=N)] if is_sweep else body
    blocks.append(over(build.store("a", [i, j], lambda load: load(rng.choice("TU"), i, j), "add"), i=N, j=N))
    kept(build.program(*blocks), in_c=seed % 10 == 0, N=rng.choice([2, 9]))
