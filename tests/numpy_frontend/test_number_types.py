"""Random programs whose variables alternate between Python's numbers and NumPy's, held against Python."""

import random

import pytest
from jit_support import assert_program_agrees, without_compiler  # noqa: F401

from dataflow.numpy_frontend import UnsupportedError

LEAVES = ["0", "1", "0.5", "-0.0", "2**53 + 1", "n", "x", "a[0]", "a[-1]", "longs[0]", "ints[-1]", "single[0]", "True"]
STATEMENTS = [
    "{0} = {leaf}", "{0} = {1}", "{0}, {1} = {1}, {0}", "{0} += {leaf}", "{0} = {1} - {2}", "{0} = {0} * 2",
    "{0} = -{1}",
    "{0} = max({1}, {leaf})", "{0} = min({1}, {2})", "{0} = {1} if {2} > {leaf} else {leaf}", "{0} = {1} / {2}",
    "{0} = {1} or {leaf}", "{0} = abs({1})", "b[0] = {0}", "b += {0}", "{0} = {1} // 2", "{0} = ({1} * single).max()",
]  # fmt: skip


def block(rng, leaves, depth):
    lines = []
    for _ in range(rng.randint(1, 3)):
        names, kind = rng.sample("pqr", 3), rng.random()
        if kind > 0.45 or depth == 2:
            lines.append(rng.choice(STATEMENTS).format(*names, leaf=f"({rng.choice(leaves)})"))
            continue
        loop = f"for i{depth} in range({rng.choice(['n', 'k', 'n - 2', 'abs(longs[0]) % 3'])}):"
        head = loop if kind < 0.25 else f"if {rng.choice(['a[0] > 0', 'short[0] < 0', f'{names[0]} < {names[1]}'])}:"
        lines += [head, *(f">{line}" for line in block(rng, leaves, depth + 1))]
        if kind < 0.05:
            lines += [f">if {names[0]} > 0:", ">>break"]
    return lines


@pytest.mark.usefixtures("without_compiler")
def test_random_program(seed):
    rng = random.Random(seed)
    leaves = rng.sample(LEAVES, 4)
    start = f"p, q, r = {', '.join(rng.choices(leaves, k=3))}"
    text = " ; ".join([start, *block(rng, leaves, 0), *block(rng, leaves, 0), "return p, q, r"])
    print(text)
    try:
        assert_program_agrees(text)
    except UnsupportedError as error:
        assert "combinations" in str(error)
    except OverflowError as error:
        assert "beyond 64 bits" in str(error)
