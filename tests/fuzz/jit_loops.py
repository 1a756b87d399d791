"""NumPy functions as people write them: loops over rows, planes and elements, mixed with whole-array statements."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from jit_support import assert_agrees
from numpy_support import defined

import dataflow
from fuzz.cases import SkippedError, compiled_source, exact_dtype, numpy_reference, skipped_if_refused, with_fewer_lines
from fuzz.loop_nests import (
    ALIASES,
    SHAPES,
    USUAL_COUNTERS,
    Counter,
    NestWriter,
    random_call,
    with_simpler_calls,
    words_in,
)

_SLICES = {"": [":"] * 12 + ["::-1"], "-1": ["1:", ":-1"], "-2": ["1:-1", "1:-1", "2:", ":-2"]}
"""By what they cut off. An axis of a view is a length and that, such as `n-1`, or a length and a slice, `n:i`."""


class ArrayWriter(NestWriter):
    def sliced(self, axis):
        return self.rng.choice(_SLICES.get(axis[1:], [axis[1:]]))

    def view(self, shape, plain=False):
        """A part of some array with that shape, if any has one."""
        options = {}
        for name, axes in self.arrays.items():
            for places in itertools.permutations(range(len(axes)), len(shape)):
                fits = all(axes[at] in (axis, axis[0]) for at, axis in zip(places, shape, strict=True))
                if fits and all(len(axis) == 1 or at in places for at, axis in enumerate(axes)):
                    options.setdefault(name, []).extend([places] * (4 if list(places) == sorted(places) else 1))
        if not options:
            return None
        name = self.rng.choice(list(options)) if plain else self.array(list(options))
        places, index = self.rng.choice(options[name]), []
        for at, axis in enumerate(self.arrays[name]):
            wanted = shape[places.index(at)] if at in places else None
            index.append(self.position(axis, index) if not wanted else ":" if len(axis) > 1 else self.sliced(wanted))
        while index and index[-1] == ":":
            index.pop()
        text, order = f"{name}[{', '.join(index)}]" if index else name, [sorted(places).index(at) for at in places]
        return text if order == sorted(order) else f"{text}.T" if len(order) == 2 else f"{text}.transpose({order})"

    def broadcast(self, shape, depth):
        at = self.rng.randrange(len(shape))
        smaller = self.value(shape[:at] + shape[at + 1 :], depth)
        return smaller if at == 0 or len(shape) == 1 else f"{smaller}[{':, ' * at}None]"

    def value(self, shape, depth=2):
        if depth <= 0 or self.chance(0.15):
            if not shape:
                return self.operand()
            return self.view(shape) or (
                f"({self.value(shape[:-1], 0)}[..., None] + {self.value(shape[-1:], 0)})"
                if len(shape) > 1
                else f"np.full_like(at, 2, {self.element()}.dtype, shape={shape[0][0]})[{self.sliced(shape[0])}]"
            )
        forms = [self.arithmetic] * 6 + [self.function] * 2 + [self.reduction, self.product] * (len(shape) < 3)
        return self.rng.choice(forms)(shape, depth - 1)

    def arithmetic(self, shape, depth):
        kind = self.rng.random()
        other = (
            "2" if kind < 0.2 else self.broadcast(shape, depth) if shape and kind < 0.5 else self.value(shape, depth)
        )
        return "({1} {0} {2})".format(self.rng.choice("++--*"), *self.rng.sample([self.value(shape, depth), other], 2))

    def function(self, shape, depth):
        a, b = self.value(shape, depth), self.value(shape, 0)
        forms = [f"np.maximum({a}, {b})", f"np.abs({a})", f"(-{a})", f"np.rint(2 * np.sin({a})).astype({b}.dtype)"]
        if shape:
            axis = self.rng.randrange(len(shape))
            forms += [f"np.where({b} > 0, {a}, 1)", f"np.cumsum({a}, {axis})", f"np.roll({a}, 1, {axis})"]
            forms += [f"{a}.copy()", f"({a}.ravel() + {b}.ravel()).reshape({b}.shape)"]
            forms += [f"{a}[at]"] * 2 * (shape[0] == "n")
        return self.rng.choice(forms)

    def inner_axis(self):
        return self.rng.choice([axis for axes in self.arrays.values() for axis in axes if len(axis) == 1])

    def reduction(self, shape, depth):
        at = self.rng.randint(0, len(shape))
        larger = self.value((*shape[:at], self.inner_axis(), *shape[at:]), depth)
        return f"{larger}.{self.rng.choice(['sum', 'sum', 'max'])}(axis={at})"

    def product(self, shape, depth):
        inner, at = self.inner_axis(), 1 if len(shape) == 2 else self.rng.randint(0, len(shape))
        left, right = ((*shape[:at], inner), (inner, *shape[at:]))
        return f"({self.value(left, self.rng.randint(0, depth))} @ {self.value(right, 0)})"

    def shape(self):
        """That of a part of an array: the axes that loops walk are mostly left to them."""
        looping, shape = [counter.length for counter in self.counters], []
        for axis in self.arrays[self.array(list(self.arrays))]:
            cuts = (
                [""] * 10
                + ["-1", "-2"]
                + [f for c in self.counters if c.length == axis for f in (f":{c.name}", f"{c.name}:")]
            )
            if len(axis) > 1:
                shape.append(axis)
            elif axis in looping and self.chance(0.9):
                looping.remove(axis)
            elif self.chance(0.9):
                shape.append(axis + self.rng.choice(cuts))
        return tuple(shape)

    def update(self):
        shape = self.shape()
        target = self.view(shape, plain=True) if shape else self.element()
        value = self.broadcast(shape, 1) if shape and self.chance(0.2) else self.value(shape)
        self.latest = next(iter(target.replace(".", "[").split("[")))
        operator = self.rng.choice(["=", "=", "=", "+=", "+=", "-=", "*="])
        needs_index = not target.endswith("]") and (operator == "=" or "." in target)
        self.emit(f"{target}{'[:]' * needs_index} {operator} {value}")

    def definition(self):
        shape, kind = self.shape(), self.rng.random()
        value = self.value(shape)
        if not shape:
            self.emit(f"{(name := self.fresh('x'))} = {value}")
            self.variables.append(name)
            return
        alike = [name for name, axes in self.arrays.items() if axes == shape]
        self.latest = self.rng.choice(alike) if alike and kind > 0.8 else self.fresh("v")
        self.emit(f"{self.latest} = {f'np.zeros_like({value})' if kind < 0.15 else value}")
        self.arrays[self.latest] = shape

    def accumulation(self):
        if not self.variables:
            self.emit(f"{(name := self.fresh('x'))} = {self.element()}")
            self.variables.append(name)
        name, value = self.rng.choice(self.variables), self.value(())
        self.emit(
            self.rng.choice([f"{name} += {value}", f"{name} = max({name}, {value})", f"{name} = {value} - {name}"])
        )

    def irregular(self):
        shape = self.shape() or ("n",)
        if (target := self.view(shape, plain=True)) is None:
            return self.update()
        forms = [f"{target}[{self.value(shape, 1)} > 0] {operator} 2" for operator in ("=", "+=")]
        if shape[0] == "n":
            value = self.value(shape, 1)
            forms += [f"{target}[at] = {value}", f"{target}[at] += {value}", f"np.add.at({target}, at, {value})"] * 2
        pairs = [(a, b) for a, b in itertools.combinations(self.arrays, 2) if self.arrays[a] == self.arrays[b]]
        self.emit(self.rng.choice(forms + [f"{a}, {b} = {b}, {a}" for a, b in pairs[:1] * 2]))

    def loop(self):
        length = self.rng.choice([self.inner_axis()] * 4 + ["p"])
        counter, bounds = self.counted(length)
        with self.block(self.loop_header(counter, bounds), counter):
            if self.chance(0.08):
                with self.block(f"if {self.condition()}:"):
                    self.emit(self.rng.choice(["break", "continue"]))
            self.statements(self.rng.choice([1, 1, 2, 2, 3]))

    def products_in_a_loop(self):
        """Row by row, or plane by plane."""
        name = self.rng.choice([name for name, axes in self.arrays.items() if len(axes) > 1 and name in SHAPES])
        (outer, *shape), inner = self.arrays[name], self.inner_axis()
        counter = Counter(self.counter_name(), outer)
        self.emit(f"{(matrix := self.fresh('v'))} = {self.value((inner, shape[-1]), 0)}.copy()")
        self.emit(f"{(parts := self.fresh('v'))} = {self.value((outer, *shape[:-1], inner), 0)}.copy()")
        with self.block(self.loop_header(counter, outer), counter):
            part = self.rng.choice(["", "", f"{counter.name}:", f":{counter.name} + 1"]) * (shape == [outer])
            product = f"{parts}[{counter.name}] @ {matrix}{f'[:, {part}]' * bool(part)}"
            self.emit(f"{name}[{counter.name}{f', {part}' * bool(part)}] {self.rng.choice(['=', '=', '+='])} {product}")
            self.statements(self.rng.choice([0, 0, 1]))

    def flattening(self):
        shape = self.shape() or ("n",)
        self.emit(f"{self.fresh('flat')} = {self.value(shape, 1)}.T.ravel() * 2")

    def innermost(self, target):
        self.accumulation() if self.chance(0.15) else super().innermost(target)

    def statements(self, count):
        kinds = [self.update] * 8 + [self.definition] * 5 + [self.accumulation, self.irregular]
        if self.depth < 2:
            kinds += [self.loop] * (7 if self.depth == 0 else 2) + [self.sweep] * 2
            kinds += [lambda: self.branch(lambda: self.statements(1))]
        if self.depth == 0:
            kinds += [self.products_in_a_loop, self.flattening]
        for kind in self.rng.choices(kinds, k=count):
            kind()


@dataclass(frozen=True)
class JitCase:
    lines: tuple[str, ...]
    results: tuple[str, ...]
    dtype: str
    calls: tuple

    @property
    def parameters(self):
        return [name for name in (*SHAPES, "at") if name in words_in((*self.lines, *self.results, "A", "B"))]

    @property
    def source(self):
        body = ["n, m = A.shape", *self.lines, f"return ({''.join(f'{name}, ' for name in self.results)})"]
        return f"def program({', '.join(self.parameters)}, p):\n" + "".join(f"    {line}\n" for line in body)

    def arguments(self, call, dtype):
        given = call.arguments(dtype)
        return [given[name] for name in (*self.parameters, "p")]

    def check(self):
        compiled_source(self.source)
        function, reference = dataflow.jit(defined(self.source)), numpy_reference(self.source)

        def results_in(dtype):
            found = []
            for call in self.calls:
                arguments = self.arguments(call, dtype)
                try:
                    with np.errstate(all="ignore"):
                        found += [*reference(*arguments), *arguments]
                except (IndexError, ValueError):
                    continue
                except (NameError, TypeError, AttributeError, OverflowError) as error:
                    raise SkippedError(f"NumPy raises {type(error).__name__}") from None
            return found

        results_in("int64")
        dtype = exact_dtype(self.dtype, results_in)
        with skipped_if_refused():
            for call in self.calls:
                assert_agrees(function, lambda call=call: self.arguments(call, dtype), reference)

    def smaller(self):
        yield from (replace(self, calls=calls) for calls in with_simpler_calls(self.calls))
        yield from (replace(self, results=results) for results in with_fewer_lines(self.results))
        yield from (replace(self, lines=lines) for lines in with_fewer_lines(self.lines))

    def __str__(self):
        return f"{self.source}# on {self.dtype}, with {self.calls}"


def random_case(rng, counter_names=USUAL_COUNTERS):
    writer = ArrayWriter(rng, counter_names)
    writer.statements(rng.randint(2, 5))
    results = [name for name in (*writer.arrays, *writer.variables) if name not in SHAPES and rng.random() < 0.5]
    results += sorted(word for word in words_in(writer.lines) if word.startswith("flat"))
    layouts = "".join(rng.choices("CCFS" if rng.random() < 0.3 else "C", k=len(SHAPES)))
    words = words_in(writer.lines) | {"A"}
    aliases = [alias for alias in ALIASES if words_in([alias.replace(".T", "")]) <= words]
    alias = rng.choice(aliases) if aliases and rng.random() < 0.25 else ""
    calls = random_call(rng), random_call(rng, smallest=rng.choice([1, 3, 3, 3, 3, 3]))
    calls = tuple(call._replace(layouts=layouts, alias=alias) for call in calls)
    return JitCase(tuple(writer.lines), tuple(results), rng.choice(["float64", "float64", "int64"]), calls)
