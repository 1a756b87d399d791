"""Random programs that rebind, alias, swap, shrink and grow arrays in nested loops and branches."""

import random

import pytest
from jit_support import assert_program_agrees, without_compiler  # noqa: F401

from dataflow.numpy_frontend import UnsupportedError

SIMPLE = [
    "{0} = {1} + {2}[::-1]", "{0} = {0} * 0.5 + s", "{0} = {1}", "{0}, {1} = {1}, {0}", "{0} += {1}", "{0} = {1}[::-1]",
    "{0}[1:] = {1}[:-1]", "{0}[0] = s", "{0} = {1}.copy()", "s = s / 2 + {0}[-1]", "c += 1", "{0} = pick({1}, {2})",
    "{0} = {1} if {2}[0] > 0 else -{2}", "p = p[p > p.mean() - 0.5]", "p = np.concatenate((p, {0}[:1]))",
    "p = {0}[c % 2:]", "p *= 0.9", "{0} = {1} = {2} - 1", "s += p.sum()",
]  # fmt: skip
PICK = "def pick(first, second): ; >if first[0] > second[0]: ; >>return first ; >return second + 1"


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        names, kind = rng.sample("abu", 3), rng.random()
        test = rng.choice([f"{names[0]}[0] > 0", "c % 2", "s < 0.3", "n > 2"])
        if kind < 0.2 and depth < 2:
            lines += [f"for t{depth} in range({rng.choice(['n', 'k', 'c % 3'])}):", *indented(rng, depth, True)]
        elif kind < 0.35 and depth < 3:
            lines += [f"if {test}:", *indented(rng, depth, in_loop)]
            lines += ["else:", *indented(rng, depth, in_loop)] * (rng.random() < 0.4)
        elif kind < 0.45 and depth:
            lines += [f"if {test}:", ">" + rng.choice([f"return {names[1]}, c", *["break", "continue"] * 2 * in_loop])]
        else:
            lines.append(rng.choice(SIMPLE).format(*names))
    return lines


def indented(rng, depth, in_loop):
    return [f">{line}" for line in block(rng, depth + 1, in_loop)]


def random_program(seed):
    rng = random.Random(seed)
    lines = [PICK, "u, p, s, c = a * 2, b + 1, np.float64(0), 0", "for t in range(n):", *indented(rng, 0, True)]
    return " ; ".join([*lines, *block(rng, 0, False), f"return {', '.join(rng.sample('abupsc', 3))}"])


@pytest.mark.usefixtures("without_compiler")
def test_arrays_alias_as_in_numpy(seed):
    try:
        assert_program_agrees(random_program(seed), sizes=[(5, 4), (4, 7), (1, 3)])
    except UnsupportedError as refusal:
        assert "combinations" in str(refusal)
