"""Functions that hand their arrays to Python between other statements. Python shows, keeps and writes them."""

import contextlib
import io
import re
from dataclasses import dataclass
from unittest import mock

import numpy as np
from numpy_support import assert_same, defined

import dataflow
from dataflow.numpy_frontend.control import buffers
from fuzz.cases import compiled_source, skipped_if_refused, with_fewer_lines

_HEAD = """
import dataflow
history, table = [], np.zeros(4, int)

@dataflow.callback(int)
def meddle(view):
    view += 1
    table[1] += table[0] % 5
    return int(view.sum() % 7)

@dataflow.callback(dataflow.int64[:], pure=True)
def rolled(view):
    return np.roll(view, 1)

def program(a, n):
    u, v, k, text = a + 1, np.zeros(4, int), 0, "start"
"""
_ARRAYS = ("a", "u", "v", "table")
_STATEMENTS = (
    "{own} = {x} + {y}", "{own} = rolled({x})", "{x}[:] = {y}[::-1] + k", "{x}[0] += k + 1", "k += meddle({view})",
    "k += int({x}[1] % 3)", "history.append({view})", "history.append({x} * 2)", "history.append((k, text))",
    "print({view}, k, text)", "print(history)", "text = f'{{k}} {{{x}[2]}} {{text[:9]}}'", "u, v = v, u",
)  # fmt: skip
_BLOCKS = ("for i in range(n):", "if k % 2:", "if {x}[0] % 3:")


@dataclass(frozen=True)
class CallsCase:
    lines: tuple[str, ...]

    def __str__(self):
        return _HEAD + "".join(f"    {line}\n" for line in (*self.lines, "return u, v, k, text, history, table"))

    def smaller(self):
        return (CallsCase(tuple(lines)) for lines in with_fewer_lines(self.lines))

    def outcome(self, wrap):
        function, a = wrap(defined(str(self))), np.arange(4)
        with contextlib.redirect_stdout(io.StringIO()) as out:
            return [function(a, 3), function(a, 2), a], out.getvalue()

    def check(self):
        compiled_source(str(self))
        try:
            with skipped_if_refused(), mock.patch.object(buffers, "_ROOM", 256):  # the interpreter fills all of it
                found, shown = self.outcome(dataflow.jit)
        except RuntimeError as error:
            remedied = tuple(re.sub(r"append\((\w+(\[.*\])?)\)", r"append(\1.copy())", line) for line in self.lines)
            if "Give it a .copy()" not in str(error) or remedied == self.lines:
                raise
            CallsCase(remedied).check()  # a kept array is written, so the advice must help
            return
        wanted, printed = self.outcome(lambda function: function)
        assert shown == printed
        assert_same(found, wanted, "the outcome")


def random_case(rng):
    def filled(template):
        x, y = rng.choices(_ARRAYS, k=2)
        return template.format(x=x, y=y, own=rng.choice("uv"), view=x + rng.choice(["", "", "[1:]", "[::-2]"]))

    def block(count, depth):
        for _ in range(count):
            if depth < 2 and rng.random() < 0.25:
                yield "    " * depth + filled(rng.choice(_BLOCKS))
                yield from block(rng.randint(1, 4), depth + 1)
            else:
                yield "    " * depth + filled(rng.choice(_STATEMENTS))

    return CallsCase(tuple(block(rng.randint(3, 6), 0)))
