"""Random functions that assign, swap and build objects in branches, loops and calls, held against plain Python."""

from dataclasses import dataclass, replace

import numpy as np
from jit_support import assert_same_state
from numpy_support import defined

import dataflow
from fuzz.cases import compiled_source, skipped_if_refused, with_fewer_lines

_CLASSES = """\
class Cell:
    bias = 1

    def __init__(self, u, k):
        self.u, self.v, self.k, self.child = u, u * 2, k, None
        self.items = [u + 1, k]

    def step(self):
        self.u = (self.u + self.v) % 7
        if self.k > 4:
            return self.v
        self.k += 1
        return self.u

    def __add__(self, other):
        return Cell((self.u + other.v) % 5, other.k)

def program(p, q, n):
    r, w, total = p, q.u, 0
    def add(x):
        nonlocal total
        total += x
"""
_STATEMENTS = (
    "{o}.k += {k}", "{o}.k = {k} % 5", "{o}.u = {a}", "{o}.v = ({a} + {a}) % 9", "{o}.u += {k}", "{o}.v[0] = {k}",
    "{o}.u, {o}.v = {o}.v, {o}.u", "w = {a}", "r = {o}", "r = {o} + {o}", "{o}.step()", "w = {a} - {o}.step()",
    "{o}.extra = {k}", "{o}.bias += 1", "{o}.child = Cell({a}, {k})", "{o}.child = {o}", "add({k})",
    "{o}.u = {a}[::-1]", "p.items[0] = {a}", "w = p.items[0] + p.items[1]", "p.items[1] += {k}",
)  # fmt: skip
_EXITS = ("raise ValueError('stop')", "return w", "w = {a}[{a} % 4]", "{o}.k = 6 // {o}.k")
_HOLES = {
    "o": ("p", "p", "q", "r"), "a": ("p.u", "p.v", "q.u", "r.v", "w"), "k": ("1", "p.k", "q.bias", "r.k", "n", "total"),
}  # fmt: skip


@dataclass(frozen=True)
class ObjectCase:
    lines: tuple[str, ...]
    is_aliased: bool

    def __str__(self):
        return _CLASSES + "".join(f"    {line}\n" for line in (*self.lines, "return r, w, total"))

    def check(self):
        compiled_source(str(self))
        function = dataflow.jit(defined(str(self)))
        cell = function.py_func.__globals__["Cell"]

        def arguments(n):
            first = cell(np.arange(3), 1)
            return [first, first if self.is_aliased else cell(np.array([2, 0, 1]), 0), n]

        with skipped_if_refused():
            for n in (3, 0):
                assert_same_state(function, lambda n=n: arguments(n))

    def smaller(self):
        yield from (replace(self, lines=lines) for lines in with_fewer_lines(self.lines))


def _filled(rng, template):
    first, *others = template.split("{")
    return first + "".join(rng.choice(_HOLES[part[0]]) + part[2:] for part in others)


def _block(rng, count, depth):
    for _ in range(count):
        if depth < 2 and rng.random() < 0.35:
            yield _filled(rng, rng.choice(["for _ in range(n):", "if {k} > 1:", "if {a}[0] % 2:"]))
            yield from (f"    {line}" for line in _block(rng, rng.randint(1, 2), depth + 1))
        else:
            yield _filled(rng, rng.choice(_EXITS if depth and rng.random() < 0.12 else _STATEMENTS))


def random_case(rng):
    return ObjectCase(tuple(_block(rng, rng.randint(2, 4), 0)), rng.random() < 0.2)
