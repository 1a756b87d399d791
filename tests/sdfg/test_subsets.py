import itertools
import pickle
import random

import pytest
import sympy

import dataflow as df
from dataflow.subsets import Answer, Range
from dataflow.symbolic import evaluate, pystr_to_symbolic, to_index, to_sympy

N, i = df.symbol("N"), df.symbol("i")


def test_strings_leave_the_stop_out_and_tuples_keep_it():
    subset = Range.from_string("0:N, i, 10:0:-2")
    assert subset.ndrange() == [(0, N - 1, 1), (i, i, 1), (10, 1, -2)]
    assert subset == Range([(0, N - 1, 1), (i, i, 1), (10, 2, -2)])
    assert (subset.size(), subset.num_elements(), str(subset)) == ([N, 1, 5], 5 * N, "0:N, i, 10:0:-2")
    assert Range.from_string("0:10:8:2").size() == [4] and Range.from_string("5:2").num_elements() == 0


def test_a_range_can_be_edited():
    subset = Range.from_string("0:N, 3")
    subset.ranges[1] = (1, 4, 1)
    subset.offset([1, 0])
    subset.replace({N: 7})
    assert str(subset) == "1:8, 1:5"


@pytest.mark.parametrize(
    ("whole", "part", "answer"),
    [
        ("0:N", "0:50", Answer.UNKNOWN),
        ("0:N", "1:N - 1", Answer.PROVED),
        ("0:N", "0:N:2", Answer.PROVED),
        ("0:N", "0:N + 1", Answer.REFUTED),
        ("0:N:2", "1:N:2", Answer.REFUTED),
        ("0:10:2", "1", Answer.REFUTED),
        ("0:N", "0:M", Answer.UNKNOWN),
        ("0:2*N", "N:2*N", Answer.PROVED),
        ("0:N", "0:min(N, M)", Answer.PROVED),
    ],
)
def test_covers(whole, part, answer):
    assert Range(whole).check_covers(Range(part)) is answer
    assert Range(whole).covers(part) is (answer is Answer.PROVED)


def test_intersects_and_union():
    assert [Range("0:N").intersects(Range(other)) for other in ("N:2*N", "0:M", "5")] == [False, True, None]
    assert Range("0:N:2").check_intersects(Range("1:N:2")) is Answer.REFUTED
    assert Range("0:N").union(Range("N:2*N")) == Range("0:2*N")
    assert Range("0:N").check_union(Range("N:2*N")) is Answer.PROVED
    assert Range("0:N").check_union(Range("N + 1:2*N")) is Answer.REFUTED


def test_ranks_must_agree():
    with pytest.raises(ValueError, match=r"1-d.*2-d"):
        Range("0:N").covers(Range("0:N, 0:N"))


def elements(subset, n):
    axes = []
    for span in subset.spans:
        first, last, step, tile = (end.evaluate({"N": n}) for end in span)
        axes.append({at + k for at in range(first, last + (1 if step > 0 else -1), step) for k in range(tile)})
    return set(itertools.product(*axes))


def test_answers_against_enumeration(seed):
    rng = random.Random(seed)
    ends = ["0", "1", "3", "7", "12"] + ["N", "N - 1", "2*N", "N // 2"] * (seed % 2)
    rank = rng.randint(1, 2)
    for _ in range(5):
        a, b = (
            Range(
                [
                    f"{rng.choice(ends[:3] + ends)}:{rng.choice(ends)}:{rng.choice([1, 1, 2, 3, -1, '4:2'])}"
                    for _ in range(rank)
                ]
            )
            for _ in range(2)
        )
        answers = a.check_covers(b), a.check_intersects(b), a.check_union(b)
        assert seed % 2 or Answer.UNKNOWN not in answers, (a, b, answers)
        for n in range(-2, 9):
            left, right, union = elements(a, n), elements(b, n), elements(a.union(b), n)
            assert left | right <= union, (a, b, n)
            assert answers[0] is not Answer.PROVED or right <= left, (a, b, n)
            assert answers[1] is not Answer.REFUTED or not left & right, (a, b, n)
            if left and right:
                for answer, truth in zip(
                    answers, (right <= left, bool(left & right), union == left | right), strict=True
                ):
                    assert answer in (Answer.UNKNOWN, Answer.PROVED if truth else Answer.REFUTED), (a, b, n, answers)


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(["N", "i", str(rng.randint(-5, 9))])
    a, b = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth))
    divisor = rng.choice(["2", "3", "-4", "6", "(N*N + 1)"])
    return rng.choice(
        [
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {b})",
            f"({a} // {divisor})",
            f"({a} % {divisor})",
            f"min({a}, {b})",
            f"max({a}, {b})",
        ]
    )


def test_expressions_mean_what_they_mean_in_python(seed):
    rng = random.Random(seed)
    for _ in range(5):
        text = random_expression(rng, 3)
        index = to_index(text)
        forms = [index, to_index(str(index)), to_index(to_sympy(index))]
        for values in ({"N": rng.randint(-9, 9), "i": rng.randint(-9, 9)} for _ in range(6)):
            expected = eval(text, dict(values))
            assert [form.evaluate(values) for form in forms] == [expected] * 3, (text, values)
            assert evaluate(to_sympy(index), values) == evaluate(text, values) == expected, (text, values)


def test_symbols_are_plain_names():
    assert pystr_to_symbolic("I + E*S - gamma").free_symbols == set(map(df.symbol, ["I", "E", "S", "gamma"]))
    assert df.symbol("N", df.int32) == N == pickle.loads(pickle.dumps(N)) and N.dtype == df.int64
    assert (N + 1).subs("N", 2) == (N + 1).subs(sympy.Symbol("N"), 2) == evaluate("N + 1", {N: 2}) == 3


def test_division_in_a_range_rounds_down():
    assert evaluate(Range([(0, N / 2 - 1, 1), "0:(N + 1) / 2"]).size(), {"N": 5}) == [2, 3]


@pytest.mark.parametrize("text", ["__import__('os').getpid()", "N.real", "[1]", "lambda: 1", "2**10**10", "(" * 999])
def test_text_is_never_run(text):
    for parse in (pystr_to_symbolic, Range.from_string, lambda text: df.Memlet(f"A[{text}]")):
        with pytest.raises(ValueError):
            parse(text)
