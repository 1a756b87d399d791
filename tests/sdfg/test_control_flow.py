"""State graphs: loops, branches and symbols, up to random graphs checked against a direct walk."""

import random

import numpy as np
import pytest
from building import nested, single
from support import graph, interpreted, mapped, run_both

import dataflow as df
from dataflow import InterstateEdge

STEPS = 60


def random_condition(rng):
    a, b = rng.sample("ijk", 2)
    return rng.choice(
        [
            f"{a} < {rng.randrange(8)}",
            f"{a} <= N",
            f"{a} > {b} - {rng.randrange(4)}",
            f"{a} % {rng.choice([2, 3, -3])} == 0",
            f"{a} != {rng.randrange(5)} and {b} < N + 2",
            f"not ({a} >= -3) or {b} == 1",
            f"0 <= {a} < 2 * N",
            f"(count[0] + {a}) % 4 < 2",
            f"{a}",
        ]
    )


def random_assignments(rng):
    a, b = rng.sample("ijk", 2)
    values = [f"{a} + 1", f"{a} + 1", f"{a} - 2", f"{b} + 1", "0", f"({a} * 3 + {b}) % 7", f"-{b} // 2", "count[0] % 5"]
    return rng.choice([{}, {a: rng.choice(values)}, {a: rng.choice(values)}, {a: rng.choice(values), b: f"{b} + N"}])


def random_machine(rng):
    """Any shape at all. Each state's first transition stops the run after a number of steps."""
    size = rng.randint(2, 7)
    edges = [(0, 1, "1", {"i": "0", "j": "N", "k": "1"})]
    for source in range(1, size):
        edges.append((source, size, f"count[0] >= {STEPS}", {}))
        conditions = [random_condition(rng) for _ in range(rng.randrange(3))]
        conditions += rng.choice([[], ["1"], ["1"], [f"not ({condition})" for condition in conditions[:1]]])
        edges += [(source, rng.randint(1, size - 1), condition, random_assignments(rng)) for condition in conditions]
    return size + 1, edges


def random_loops(rng):
    """Counted loops in each other and in a row, with breaks, continues and steps either way."""
    edges, size = [(0, 1, "1", {"i": "0", "j": "N", "k": "1"})], 2

    def block(state, counters):
        nonlocal size
        for _ in range(rng.randint(1, 2) if counters else 0):
            counter, *others = rng.sample(counters, len(counters))
            guard, body, after, size = size, size + 1, size + 2, size + 3
            other = rng.choice([name for name in "ijk" if name != counter])
            first, test, step = rng.choice(
                [
                    ("0", f"{counter} < N", 1),
                    ("N", f"{counter} >= 0", -2),
                    ("-1", f"2 * {counter} <= N and {counter} < 3", 1),
                    ("1", f"{counter} < min({other}, 6)", "N + 1"),
                    ("0", f"{counter} != 3", 1),
                    (f"{other} % 4", f"{counter} < 5", 3),
                ]
            )
            edges.append((state, guard, "1", {counter: first}))
            advance = {counter: f"{counter} + {step}"} | {name: f"{name} + 2" for name in others[: rng.randrange(2)]}
            if leaves_early := rng.random() < 0.4:
                edges.append((body, *rng.choice([(after, "count[0] % 5 == 0", {}), (guard, f"{other} % 2", advance)])))
            end = block(body, others if rng.random() < 0.6 else [])
            if not leaves_early and rng.random() < 0.4:  # the test comes after the body
                edges.extend([(guard, body, "1", {}), (end, guard, test, advance), (end, after, f"not ({test})", {})])
            else:
                edges.extend([(guard, body, test, {}), (guard, after, f"not ({test})", {}), (end, guard, "1", advance)])
            state = after
        return state

    block(1, list("ijk"))
    return size, edges


def walk(edges, n):
    """The number of states that run, and a hash of their order and of the symbols in each."""
    state, digest, names = 0, 0, {"N": n, "count": [0]}
    while True:
        if state:
            digest = (digest * 31 + state + 5 * names["i"] + 7 * names["j"] + 11 * names["k"]) % 1000003
            names["count"][0] += 1
        leaving = sorted((edge for edge in edges if edge[0] == state), key=lambda edge: edge[2] == "1")
        if (taken := next((edge for edge in leaving if eval(edge[2], {}, names)), None)) is None:
            return [names["count"][0], digest]
        state = taken[1]
        names |= {name: eval(value, {}, names) for name, value in taken[3].items()}


def machine_graph(size, edges):
    sdfg = graph("machine", ["N"], count=([2], df.int64))
    used = {0} | {state for edge in edges for state in edge[:2]}
    states = {at: sdfg.add_state(is_start_block=at == 0) for at in range(size) if at in used}
    for at, state in list(states.items())[1:]:
        code = f"after = steps + 1; new = (old * 31 + {at} + 5 * i + 7 * j + 11 * k) % 1000003"
        single(state, {"steps": "count[0]", "old": "count[1]"}, code, {"after": "count[0]", "new": "count[1]"})
    for source, target, condition, assignments in edges:
        sdfg.add_edge(states[source], states[target], InterstateEdge(condition, assignments))
    return sdfg


def check_machines(make, seeds):
    machines = [make(random.Random(seed)) for seed in seeds]
    sdfg = graph("machines", ["N"], counts=([len(machines), 2], df.int64))
    state = sdfg.add_state()
    for at, machine in enumerate(machines):
        row = {"count": f"counts[{at}, 0:2]"}
        nested(state, machine_graph(*machine), row, row)
    for n in (0, 1, 4):
        counts = np.zeros((len(machines), 2), np.int64)
        run_both(sdfg, counts=counts, N=n)
        for seed, (_, edges), found in zip(seeds, machines, counts.tolist(), strict=True):
            assert found == walk(edges, n), f"seed {seed}, N = {n}"


def test_random_state_graphs_run_as_a_direct_walk_does():
    check_machines(random_machine, range(16))


def test_random_loop_nests_run_as_a_direct_walk_does():
    check_machines(random_loops, range(8))


def test_a_cycle_with_two_entries():
    edges = [
        (0, 1, "N % 2 == 0", {"i": "0", "j": "0", "k": "0"}),
        (0, 2, "N % 2 == 1", {"i": "1", "j": "0", "k": "0"}),
        (1, 2, "i < 9", {"i": "i + 1"}),
        (2, 1, "i < 8", {"j": "j + i"}),
    ]
    sdfg = machine_graph(3, edges)
    for n in (2, 3):
        run_both(sdfg, count=(count := np.zeros(2, np.int64)), N=n)
        assert count.tolist() == walk(edges, n)


def symbol_after(first, condition, step, declared=None, **sizes):
    """The value of a loop's variable once the loop has ended."""
    sdfg = graph("loop", sizes, out=([1], df.float64))
    if declared:
        sdfg.add_symbol("x", declared)
    _, _, after = sdfg.add_loop(None, sdfg.add_state(), None, "x", first, condition, step)
    single(after, {}, "b = x", {"b": "out[0]"})
    interpreted(sdfg, out=(out := np.zeros(1)), **sizes)
    return out[0]


@pytest.mark.parametrize(
    ("loop", "options", "expected"),
    [
        (("0", "x < N", "x + 3"), {"N": 10}, 12),
        (("0", "x < N", "x + 3"), {"N": -4}, 0),
        (("N", "x > 0", "x - 4"), {"N": 10}, -2),
        (("1", "x < N", "2 * x"), {"N": 100}, 128),
        (("0", "x < N", "x + K"), {"N": 10, "K": 4}, 12),
        (("0", "x < N", "x + K"), {"N": 0, "K": 0}, 0),
        (("5", "x < N", "x + K"), {"N": 2, "K": -1}, 5),
        (("0", "x < 1", "x + 0.375"), {}, 1.125),
        (("0", "x < N / 2", "x + 1"), {"N": 7}, 4),
        (("7", "x > 1", "x / 2"), {}, 0.875),
        (("7", "x > 1", "x / 2"), {"declared": df.int32}, 1),
        (("250", "x > 10", "x + 4"), {"declared": df.uint8}, 2),
    ],
)
def test_a_loop_variable_keeps_its_last_value(loop, options, expected):
    assert symbol_after(*loop, **options) == expected


def test_a_step_that_would_never_end_the_loop_is_an_error():
    with pytest.raises(ValueError, match="never end: its step is 0"):
        symbol_after("0", "x < N", "x + K", N=3, K=0)


def test_a_symbol_that_indexes_is_divided_as_an_integer():
    sdfg = graph(A=(["N"], df.int64))
    single(body := sdfg.add_state(), {}, "b = k", {"b": "A[k]"})
    sdfg.add_loop(None, body, None, "k", "N / 2", "k > 0", "k / 2")
    run_both(sdfg, A=(a := np.zeros(10, np.int64)), N=10)
    assert a.tolist() == [0, 1, 2, 0, 0, 5, 0, 0, 0, 0]


def test_a_convergence_loop_reads_a_transient_and_stops_at_nan():
    sdfg = graph(x=([1], df.float64), done=([1], df.int64))
    sdfg.add_scalar("change", df.float64, transient=True)
    step, end = sdfg.add_state(is_start_block=True), sdfg.add_state()
    single(step, {"a": "x[0]"}, "b = (a + 2 / a) / 2; c = abs(b - a)", {"b": "x[0]", "c": "change[0]"})
    single(end, {}, "b = 1", {"b": "done[0]"})
    sdfg.add_edge(step, step, InterstateEdge("change > 1e-12"))
    sdfg.add_edge(step, end, InterstateEdge("change <= 1e-12"))
    for start, root, finishes in ((1.0, 2**0.5, 1), (np.nan, np.nan, 0)):
        run_both(sdfg, x=(x := np.array([start])), done=(done := np.zeros(1, np.int64)))
        np.testing.assert_allclose([x[0], done[0]], [root, finishes])


def test_assigning_a_size_leaves_the_array_as_it_was_passed():
    sdfg = graph(A=(["N", "N"], df.int64))
    body = sdfg.add_state_after(sdfg.add_state(), assignments={"N": "N - 1"})
    mapped(body, {"i": "0:N", "j": "0:N"}, {}, "b = N", {"b": "A[i, j]"})
    run_both(sdfg, A=(a := np.zeros((3, 3), np.int64)), N=3)
    assert a.tolist() == [[2, 2, 0], [2, 2, 0], [0, 0, 0]]


def test_a_symbol_that_one_path_leaves_unassigned_is_an_error_on_that_path():
    sdfg = graph(A=([1], df.int64))
    start, end = sdfg.add_state(), sdfg.add_state()
    sdfg.add_edge(start, end, InterstateEdge("A[0] > 0", {"k": 7}))
    sdfg.add_edge(start, end, InterstateEdge())
    single(end, {}, "b = k", {"b": "A[0]"})
    sdfg(A=(a := np.ones(1, np.int64)))
    assert a[0] == 7
    with pytest.raises(UnboundLocalError, match="'k'"):
        sdfg(A=np.zeros(1, np.int64))


def test_conditions_and_values_may_be_sympy_or_numbers():
    n, sdfg = df.symbol("N"), graph(symbols=["N"], out=([3], df.float64))
    values = {"half": n // 2, "rest": (n - 9) % 4, "best": float("-inf")}
    end = sdfg.add_state_after(sdfg.add_state(), condition=(n > 2) & (n < 9), assignments=values)
    single(end, {}, "b[0] = half; b[1] = rest; b[2] = best", {"b": "out"})
    for size, expected in ((7, [3, 2, -np.inf]), (9, [0, 0, 0])):
        run_both(sdfg, out=(out := np.zeros(3)), N=size)
        assert out.tolist() == expected


def test_a_counter_declared_as_int32_is_still_counted():
    sdfg = graph(A=(["N"], df.float64))
    sdfg.add_symbol("i", df.int32)
    single(body := sdfg.add_state(), {}, "b = 1", {"b": "A[i]"})
    sdfg.add_loop(None, body, None, "i", "N - 1", "i >= 0", "i - 1")
    df.propagate_memlets_sdfg(sdfg)
    assert body.executions == df.symbol("N")


def test_hundreds_of_branches_in_a_row():
    sdfg = graph(symbols=["N"], out=([1], df.int64))
    state = sdfg.add_state_after(sdfg.add_state(), assignments={"total": 0})
    for at in range(200):
        following = sdfg.add_state()
        sdfg.add_edge(state, following, InterstateEdge(f"N > {at}", {"total": f"total + {at}"}))
        sdfg.add_edge(state, following, InterstateEdge(f"N <= {at}"))
        state = following
    single(state, {}, "b = total", {"b": "out[0]"})
    run_both(sdfg, out=(out := np.zeros(1, np.int64)), N=150)
    assert out[0] == sum(range(150))


@pytest.mark.parametrize(
    ("transition", "at"), [({"condition": "t[0] == 0"}, "0"), ({"assignments": {"k": "t[0]"}}, "k"), ({}, "t[0]")]
)
def test_a_transient_without_an_access_node_may_have_a_size_of_its_own(transition, at):
    sdfg = graph(A=([2], df.int64), t=(["M"], df.int64, {"transient": True}))
    first, second = sdfg.add_state(is_start_block=True), sdfg.add_state()
    sdfg.add_edge(first, second, InterstateEdge(**transition))
    mapped(second, {"i": "0:1"}, {}, "b = 7", {"b": f"A[{at}]"})
    sdfg(A=(a := np.zeros(2, np.int64)), M=3)
    assert a.tolist() == [7, 0]
