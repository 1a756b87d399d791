"""Programs of maps, tasklets and memlets inside loops and branches, each beside the same in plain Python."""

from dataclasses import dataclass, replace

import numpy as np
from numpy_support import defined

import dataflow as df

_SIZE = 7
_VECTORS = "abc"
_COMBINING = {
    "lambda p, q: p + q": "{} + {}",
    "lambda p, q: max(p, q)": "max({}, {})",
    "lambda p, q: q - p": "-{} + {}",
}


def _indented(lines):
    return tuple(f"    {line}" for line in lines)


def _index(rng):
    return rng.choice(["i", "i", "i - 1", "i + 1", "N - 1 - i", "0", "at[i]"])


def _tasklet(rng):
    """Its lines, and the same in plain Python."""
    source, other, target = (rng.choice(_VECTORS) for _ in range(3))
    read, row, written = f"{source}[{_index(rng)}]", f"{other}[i - 1:i + 2]", f"{target}[{_index(rng)}]"
    value, wcr = rng.choice(["u + i", "u - w[2]", "w[0] + k", "w[u % 3] * 2"]), rng.choice([None, None, *_COMBINING])
    test = rng.choice(["True", "u % 2 == 0"])
    volume = f"({1 if test == 'True' else -1}{f', {wcr}' if wcr else ''})"
    stored = _COMBINING[wcr].format(written, f"({value})") if wcr else value
    memlets = f"u << {read}", f"w << {row}", f"v >> {written.replace('[', f'{volume}[', 1)}"
    code = [f"v = {value}"] if test == "True" else [f"if {test}:", f"    v = {value}"]
    return (*memlets, *code), (f"u, w = {read}, {row}", f"if {test}:", f"    {written} = {stored}")


def _map(rng):
    start, stop, step = rng.choice([(1, "N - 1", 1), (1, "N - 1", 2), ("N - 2", 0, -1), (1, "at[0]", 1)])
    span, head = f"[{start}:{stop}:{step}]", f"for i in range({start}, {stop}, {step}):"
    ours, plain = _tasklet(rng)
    if (form := rng.choice(["decorator", "loop", "loop", "scope"])) == "decorator":
        return (f"@df.map(_{span})", "def step(i):", *_indented(ours)), (head, *_indented(plain))
    ours = ("with df.tasklet:", *_indented(ours))
    updates = [f"{rng.choice(_VECTORS)}[{_index(rng)}] += {rng.choice(_VECTORS)}[i]", "c[:] -= i"]
    if rng.random() < 0.6:
        update = rng.choice([*updates, "total += a[i]"] if form == "loop" else updates)
        ours, plain = ((*one, update) for one in (ours, plain)) if rng.random() < 0.5 else ((update,), (update,))
    heads = (f"for i in df.map{span}:",) if form == "loop" else (f"@df.mapscope(_{span})", "def step(i):")
    return (*heads, *_indented(ours)), (head, *_indented(plain))


def _statement(rng, depth):
    (x, y), kind = rng.sample(_VECTORS, 2), rng.random()
    if kind < 0.5:
        return _map(rng)
    if kind < 0.7 or depth == 2:
        ours, plain = rng.choice([
            (f"{x}[1:] >> {y}[:-1]", f"{y}[:-1] = {x}[1:]"),
            (f"{x}[0:N:2] >> {y}(1, lambda p, q: p + q)[0:N:2]", f"{y}[::2] += {x}[::2]"),
            (f"df.reduce(lambda p, q: p + q, {x}[2:], {y}[1])", f"{y}[1] += {x}[2:].sum()"),
            (f"df.elementwise(lambda p: p % 5 - k, {x}[::-1], {y})", f"{y}[:] = {x}[::-1] % 5 - k"),
            (f"{y}[:] = {x}",) * 2,
            (f"total += np.max({x})",) * 2,
        ])  # fmt: skip
        return (ours,), (plain,)
    counter, jump = f"t{depth}", rng.choice(["break", "continue", "return"])
    before, head, first = rng.choice([
        ((), f"for {counter} in range(k):", (f"if {x}[{counter}] % 3 == 0:", f"    {jump}")),
        ((), f"for {counter} in range(2):", ()),
        ((f"{counter} = 1",), f"while {counter} < N:", (f"{x}[{counter}] += 1", f"{counter} {rng.choice('+*')}= 3")),
        ((), f"if {x}[1] > {y}[2]:", ()),
    ])  # fmt: skip
    inner = [_statement(rng, depth + 1) for _ in range(rng.randint(1, 2))]
    return tuple((*before, head, *_indented(sum((one[side] for one in inner), first))) for side in (0, 1))


@dataclass(frozen=True)
class ExplicitCase:
    statements: tuple
    simplify: bool
    regions: bool

    def source(self, side):
        lines = ("total = np.int64(0)", *(line for one in self.statements for line in one[side]), "a[0] += total")
        return "\n".join(["import dataflow as df", "def program(a, b, c, at, k):", *_indented(lines), ""])

    def __str__(self):
        return f"{self.source(0)}# simplify={self.simplify}, regions={self.regions}"

    def outcome(self, function):
        random = np.random.default_rng(len(self.statements))
        arrays = [*random.integers(-9, 10, (3, _SIZE)).copy(), random.integers(0, _SIZE, _SIZE)]
        with np.errstate(all="ignore"):
            function(*(arrays := [one.copy() for one in arrays]), 3)
        return np.array(arrays)

    def check(self):
        function, plain, size = defined(self.source(0)), defined(self.source(1)), df.symbol("N")
        function.__globals__["N"], plain.__globals__["N"] = size, _SIZE
        function.__annotations__.update(dict.fromkeys(("a", "b", "c", "at"), df.int64[size]), k=df.int64)
        program = df.program(function, use_experimental_cfg_blocks=self.regions)
        for ours in (program, program.to_sdfg(simplify=self.simplify).compile()):
            np.testing.assert_array_equal(self.outcome(ours), self.outcome(plain))

    def smaller(self):
        for at in range(len(self.statements)):
            yield replace(self, statements=(*self.statements[:at], *self.statements[at + 1 :]))


def random_case(rng):
    statements = tuple(_statement(rng, 0) for _ in range(rng.randint(1, 3)))
    return ExplicitCase(statements, rng.random() < 0.6, rng.random() < 0.4)
