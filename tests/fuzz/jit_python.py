"""Plain Python around a little NumPy: lists and dicts that change, generators, and errors that are caught."""

from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from jit_support import assert_agrees
from numpy_support import defined

import dataflow
from dataflow.numpy_frontend.control import buffers
from fuzz.cases import compiled_source, skipped_if_refused, with_fewer_lines

_START = """from itertools import chain, combinations, pairwise
def walk(a, n):
    for at in range(n):
        if a[at] > 4:
            return
        yield a[at] % 5
def program(a, n):
    stack, pairs, table, t = [a[0]], [], {"u": a + 1, "k": 0}, a[1]
    try:
"""
_END = """    except (IndexError, ValueError, ZeroDivisionError, KeyError):
        t = -t
    return stack, pairs, table["u"], table["k"], t
"""
_STATEMENTS = (
    "t = (t + {v}) % 7", "a[{v}] += 1", "stack.append(a[0] + {v})", "t = stack.pop()", "t = stack.pop(0)",
    "stack[{v}] = t", "stack.insert({v}, t)", "stack.extend(a[:n])", "stack.sort()",
    "stack = stack[-2:]", "stack = [t]", "pairs.append((t, int({v})))",
    "table['u'] = table['u'] + {v}", "table['u'] += 1", "table['k'] += 6 // int({v})", "t += a[a % 5].sum() % 3",
    "t += sum(w for w in a if w > {v})", "t += len([w for w in stack if w % 2])",
)  # fmt: skip
_EXITS = ("raise ValueError('stop')", "raise KeyError('stop')", "return t")
_HEADS = (
    "if {v} > 2:", "if {v} % 2:", "for t in walk(a, n):", "for _, t in combinations(a[:3], 2):",
    "for t, _ in pairwise(a):", "for t in chain(a[:1], a[n:]):", "for _ in range(n):",
)  # fmt: skip
_CLAUSES = (
    ["except IndexError:"], ["except (ValueError, ArithmeticError):", "else:"], ["finally:"],
    ["except KeyError:", "except LookupError:", "finally:"],
)  # fmt: skip
_VALUES = ("t", "n", "a[n]", "a[t]", "len(stack)", "stack[-1]", "table['u'][0]", "table['k']", "2")


@dataclass(frozen=True)
class PythonCase:
    lines: tuple[str, ...]

    def __str__(self):
        return _START + "".join(f"        {line}\n" for line in self.lines) + _END

    def check(self):
        compiled_source(str(self))
        function = dataflow.jit(defined(str(self)))
        with skipped_if_refused(), patch.object(buffers, "_ROOM", 1 << 12):  # the interpreter fills all of it
            for values, n in (([1, 3, 0, 2], 3), ([4, 0, 5, 1], 2)):
                assert_agrees(function, lambda values=values, n=n: [np.array(values), n])

    def smaller(self):
        yield from (replace(self, lines=lines) for lines in with_fewer_lines(self.lines))


def _block(rng, count, depth, in_loop=False):
    for _ in range(count):
        kind = rng.random() if depth < 2 else 1
        heads = [rng.choice(_HEADS)] if kind < 0.25 else ["try:", *rng.choice(_CLAUSES)] if kind < 0.45 else []
        for head in heads:
            yield head.replace("{v}", rng.choice(_VALUES))
            inner = _block(rng, rng.randint(1, 2), depth + 1, in_loop or head.startswith("for"))
            yield from (f"    {line}" for line in inner)
        if not heads:
            is_exit = depth and rng.random() < 0.15
            choices = _EXITS + ("break", "continue") * in_loop if is_exit else _STATEMENTS
            yield rng.choice(choices).replace("{v}", rng.choice(_VALUES))


def random_case(rng):
    return PythonCase(tuple(_block(rng, rng.randint(2, 3), 0)))
