"""Integer tasklets in a DaCe file, against C's rules worked out on Python's integers."""

from dataclasses import dataclass

import numpy as np
from dace_documents import elementwise

import dataflow as df


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


FORMS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} / ({} | 1))": lambda a, b: quotient(a, b | 1),
    "({} % ({} | 1))": lambda a, b: a - quotient(a, b | 1) * (b | 1),
    "py_mod({}, {} | 1)": lambda a, b: a % (b | 1),
    "({} < {})": lambda a, b: int(a < b),
    "((- {}) + {})": lambda a, b: b - a,
    "(max({}, {}) + 0)": max,
}


def text(tree):
    return tree[0].format(*map(text, tree[1:])) if isinstance(tree, tuple) else str(tree)


def value(tree, names):
    if isinstance(tree, tuple):
        return FORMS[tree[0]](*(value(part, names) for part in tree[1:]))
    return names.get(tree, tree)


@dataclass
class TaskletCase:
    tree: object
    dtype: str

    def check(self):
        given, found = np.array([0, 1, 7, 100, 127, -1, -9, -128]).astype(self.dtype), np.zeros(8)
        df.SDFG.from_json(elementwise(f"b = {text(self.tree)}", self.dtype))(A=given, B=found)
        expected = [value(self.tree, {"a": a, "i": i}) for i, a in enumerate(given.tolist())]
        assert found.tolist() == expected or max(map(abs, expected)) >= 2**31

    def smaller(self):
        return (TaskletCase(part, self.dtype) for part in (self.tree[1:] if isinstance(self.tree, tuple) else ()))

    def __str__(self):
        return f"b = {text(self.tree)}, for a of {self.dtype}"


def random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(["a", "a", "a", "i", 2, 300, -3])
    return rng.choice(list(FORMS)), random_tree(rng, depth - 1), random_tree(rng, rng.randrange(min(depth, 2)))


def random_case(rng):
    return TaskletCase(random_tree(rng, 2), rng.choice(["int8", "uint8", "int32", "int64"]))
