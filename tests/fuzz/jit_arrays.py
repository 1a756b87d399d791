"""NumPy functions over every type and layout, with many of NumPy's functions.

A function grows by one statement at a time, and keeps each that NumPy can run. All values that later statements use
are small multiples of a quarter, so arithmetic is exact in any order, and comparisons and casts cannot go either way.
"""

import random
import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
from jit_support import assert_agrees, assert_graph_agrees
from numpy_support import defined

import dataflow
from fuzz.cases import SkippedError, numpy_reference, skipped_if_refused

DTYPES = ["float64"] * 4 + ["float32", "float32", "int64", "int64", "int32", "int8", "uint8", "uint32", "bool"]
DTYPES += ["complex128", "complex64"]
LAYOUTS = ["C"] * 4 + ["F", "stepped", "reversed"]
OPERATORS = ["+", "+", "-", "-", "*", "*", "//", "%", "&", "|", "^", "<", ">=", "==", "!="]
SLICES = [":"] * 5 + ["1:", ":-1", "1:-1", "::2", "1::2", "::-1", "-2::-1", "-1:0:-2", ":2", "-3:", "2:9", "1:2"]
NUMBERS = ["2", "3", "1", "0.5", "(-1.5)", "True", "n", "x", "np.float32(2)", "np.int8(3)", "1j"]
REDUCTIONS = ["sum", "sum", "max", "min", "prod", "any", "all", "argmax", "argmin", "cumsum"]
REARRANGEMENTS = """
    {0}.T; {0}.copy(); {0}.ravel(); {0}.flatten(); {0}.reshape(-1,1); {0}.reshape({0}.shape[::-1]); np.flip({0});
    np.flip({0},-1); np.roll({0},n,0); np.roll({0},-1); np.tile({0},2); np.repeat({0},2,axis=0); np.triu({0});
    np.tril({0},-1); np.swapaxes({0},0,-1); np.diff({0}); np.zeros_like({0}); np.full_like({0},3); np.diag({0});
    np.concatenate([{0},{1}]); np.stack([{0},{1}],axis=-1); np.hstack(({0},{1})); np.vstack(({0},{1})); {0}@{1};
    np.dot({0},{1}); np.outer({0},{1}); np.add.outer({0},{1}); np.pad({0},1); np.clip({0},0,3); np.arange({0}.size);
    np.sort(np.real({0})); np.sort(np.real({0}),0); np.argsort(np.real({0}),stable=True)
"""
INEXACT = "np.exp({0}/50) np.sin({0}*0.5) {0}/3 {0}.mean(axis=0) np.std({0}) {0}.var(-1) np.linalg.norm({0})"


class Recipe:
    """The kinds of a function's arguments. Their sizes are chosen for each call."""

    def __init__(self, rng):
        ranks = [rng.choice([1, 2, 2, 2, 3]) for _ in range(3)]
        self.arrays = [(rng.choice(DTYPES), rng.choices("ppq", k=rank), rng.choice(LAYOUTS)) for rank in ranks]

    def arguments(self, p, q):
        rng = np.random.default_rng([p, q])
        arrays = []
        for dtype, axes, layout in self.arrays:
            shape = [(p if axis == "p" else q) * (2 if layout == "stepped" else 1) for axis in axes]
            values = rng.integers(0 if dtype[0] in "ub" else -4, 5, shape) / (2 if dtype[0] in "fc" else 1)
            values = values + 1j * rng.integers(-2, 3, shape) if dtype[0] == "c" else values
            step = {"stepped": 2, "reversed": -1}.get(layout, 1)
            arrays.append(values.astype(dtype, order="F" if layout == "F" else "C")[(np.s_[::step],) * len(axes)])
        return [*arrays, rng.integers(-min(p, q), min(p, q), p), 2, 1.5]


def source_of(lines, results):
    body = [line for statement in lines for line in statement.splitlines()]
    return "def program(a, b, c, at, n, x):\n" + "".join(f"    {line}\n" for line in [*body, f"return {results}"])


def variables_after(lines, arguments):
    """None if NumPy objects, or some value is not exact."""
    scope = {"np": np}
    exec(source_of(lines, "locals()"), scope)
    try:
        with warnings.catch_warnings(action="error"):
            variables = scope["program"](*arguments)
    except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError, Warning):
        return None
    return variables if all(_is_modest(value, name[0] != "r") for name, value in variables.items()) else None


def _is_modest(value, exact):
    value = np.asarray(value)
    parts = np.array([value.real, value.imag], float)
    small = value.size < 2000 and value.ndim < 5 and value.dtype != np.float16 and (abs(parts) < 300).all()
    return small and (not exact or (parts * 4 % 1 == 0).all())


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.recipe, self.sizes = Recipe(self.rng), (self.rng.randint(4, 6), self.rng.randint(3, 6))
        self.lines = []
        self.variables = variables_after([], self.recipe.arguments(*self.sizes))

    def grow(self, statements):
        kinds = [self.definition] * 4 + [self.update] * 3 + [self.loop, self.loop, self.branch, self.inexact]
        for kind in self.rng.choices(kinds, k=statements):
            for _ in range(60):
                lines = [*self.lines, kind()]
                if self.orders_complex_numbers(lines[-1]):
                    continue
                if (variables := variables_after(lines, self.recipe.arguments(*self.sizes))) is not None:
                    self.lines, self.variables = lines, variables
                    break
        return source_of(self.lines, f"({''.join(f'{name}, ' for name in self.variables if name[0] in 'vr')})")

    def orders_complex_numbers(self, statement):
        """Which is refused."""
        names = [
            "1j",
            "complex64",
            "complex128",
            *(name for name, value in self.variables.items() if np.iscomplexobj(value)),
        ]
        return re.search("[<>]|max|min|clip", statement) and re.search(rf"\b({'|'.join(names)})\b", statement)

    def array(self):
        usable = [name for name, value in self.variables.items() if np.ndim(value) and name[0] != "r" and name != "at"]
        return self.rng.choice(usable)

    def view(self, counter=None):
        name, choices = self.array(), [*SLICES, "0", "-1", "n", "n:"]
        if counter:
            choices = [":"] * 3 + [text.replace("i", counter) for text in ("i", "i", "i - 1", ":i", "i:", "i + 1 :")]
        items = self.rng.choices(choices, k=self.rng.randint(bool(counter), self.variables[name].ndim))
        if self.rng.random() < 0.15:
            items.insert(self.rng.randint(0, len(items)), self.rng.choice(["None", "..."]))
        return f"{name}[{', '.join(items)}]" if items else name

    def selection(self):
        name = self.array()
        return name + self.rng.choice([f"[{name} > 0]", f"[{self.array()} != 1]", "[at]", "[:, at]", "[at, at[::-1]]"])

    def operand(self, counter=None):
        return self.rng.choice(NUMBERS) if self.rng.random() < 0.25 else self.view(counter)

    def expression(self, counter=None):
        rng, first, second = self.rng, self.view(counter), self.operand(counter)
        axis = rng.choice(["", "axis=0", "axis=-1", "axis=1", "axis=(0, -1)", "axis=0, keepdims=True"])
        return rng.choice(
            [
                first,
                f"({first} {rng.choice(OPERATORS)} {second})",
                f"({second} {rng.choice(OPERATORS)} {first})",
                f"({first} {rng.choice('+-')} {second} {rng.choice('+-*')} {self.operand(counter)})",
                f"{rng.choice(['-', '~', 'abs', 'np.square', 'np.floor', 'np.sign', 'np.conj'])}({first})",
                f"np.{rng.choice(['minimum', 'maximum', 'logical_or'])}({first}, {second})",
                f"np.where({self.view(counter)} > 0, {first}, {second})",
                f"{first}.{rng.choice(REDUCTIONS)}({axis})",
                f"np.{rng.choice(REDUCTIONS)}({first} * {second}, {axis})",
                f"abs({first}).astype(np.{rng.choice(DTYPES)})",
                *(text.strip().format(first, self.view(counter)) for text in rng.sample(REARRANGEMENTS.split(";"), 3)),
                self.selection(),
            ]
        )

    def definition(self):
        return f"v{len(self.lines)} = {self.expression()}"

    def inexact(self):
        return f"r{len(self.lines)} = {self.rng.choice(INEXACT.split()).format(self.view())}"

    def update(self, counter=None):
        """The two sides often share an array. Unsigned arrays take no floats, whose casts C leaves undefined."""
        target = self.selection() if self.rng.random() < 0.2 else self.view(counter)
        name = target.partition("[")[0]
        value = self.expression(counter) if self.rng.random() < 0.7 else self.operand(counter)
        if self.rng.random() < 0.1:
            return f"np.{self.rng.choice(['add', 'maximum'])}({self.view(counter)}, {value}, out={self.view(counter)})"
        operator = self.rng.choice(["=", "=", "+=", "-=", "*="])
        if operator == "=" and self.variables[name].dtype.kind == "u":
            value = f"abs({value})"
        return f"{name + '[...]' if target == name and operator == '=' else target} {operator} {value}"

    def loop(self):
        counter, size = f"i{len(self.lines)}", f"{self.array()}.shape[{self.rng.choice([0, -1])}]"
        header = self.rng.choice([f"range({size})", f"range(1, {size})", f"range({size} - 1, 0, -1)", "range(n)"])
        skip = self.rng.choice(["", "", f"if {counter} == 2:\n        {self.rng.choice(['break', 'continue'])}\n    "])
        return f"for {counter} in {header}:\n    {skip}{self.update(self.rng.choice([counter, counter, None]))}"

    def branch(self):
        test = self.rng.choice([f"{self.view()}.sum() > 1", f"({self.view()} > 1).any()", f"len({self.array()}) > 4"])
        return f"if {test}:\n    {self.valid_update()}\nelse:\n    {self.valid_update()}"

    def valid_update(self):
        """NumPy only tries the side of a branch that it takes, but both are compiled."""
        for _ in range(20):
            if variables_after([*self.lines, update := self.update()], self.recipe.arguments(*self.sizes)):
                return update
        return "pass"


@dataclass(frozen=True)
class ArrayCase:
    lines: tuple[str, ...]
    recipe: Recipe
    sizes: tuple[tuple[int, int], ...]
    as_graph: bool

    @property
    def source(self):
        results = re.findall(r"^([vr]\d+) =", "\n".join(self.lines), re.MULTILINE)
        return source_of(self.lines, f"({''.join(f'{name}, ' for name in results)})")

    @skipped_if_refused()
    def check(self):
        function = dataflow.jit(defined(self.source))
        exact = [sizes for sizes in self.sizes if variables_after(self.lines, self.recipe.arguments(*sizes))]
        if not exact:
            raise SkippedError("NumPy objects, or is not exact")
        if self.as_graph:
            assert_graph_agrees(numpy_reference(self.source), lambda: self.recipe.arguments(*exact[0]), function)
            return
        for sizes in exact:
            assert_agrees(function, lambda sizes=sizes: self.recipe.arguments(*sizes), numpy_reference(self.source))

    def smaller(self):
        yield from (replace(self, sizes=(sizes,)) for sizes in self.sizes if len(self.sizes) > 1)
        yield from (replace(self, lines=self.lines[:at] + self.lines[at + 1 :]) for at in range(len(self.lines)))

    def __str__(self):
        return f"{self.source}# on {self.recipe.arrays}, with (p, q) in {self.sizes}, {self.as_graph=}"


def random_case(rng):
    """Sizes stay symbolic, so the same code must serve a larger call; in a tiny one slices are cut short or empty."""
    writer = Writer(rng.getrandbits(32))
    writer.grow(rng.randint(3, 7))
    other_sizes = rng.choice([(writer.sizes[0] + 1, writer.sizes[1] + 1)] * 4 + [(1, 3), (2, 3)])
    return ArrayCase(tuple(writer.lines), writer.recipe, (writer.sizes, other_sizes), as_graph=rng.random() < 0.1)
