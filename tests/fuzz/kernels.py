"""Kernels over arrays and dense fields, eager and deferred, against the same source run by Python."""

import itertools
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from numpy_support import defined

import dataflow.lang as ti
from fuzz.cases import SkippedError, compiled_source, exact_dtype, with_fewer_lines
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

_KERNEL = "def kernel():"
_IN_PYTHON = SimpleNamespace(
    kernel=lambda function: function,
    ndrange=lambda *lengths: itertools.product(*map(range, lengths)),
    template=object,
    ext_arr=object,
    i32=int,
)


class KernelWriter(NestWriter):
    def innermost(self, target):
        kind = self.rng.random()
        if kind < 0.15:
            self.emit(f"{(name := self.fresh('x'))} = {self.element()} + {self.number()}")
            self.variables.append(name)
        if kind > 0.8 and self.variables:
            self.emit(f"{self.rng.choice(self.variables)} {self.rng.choice(['+=', '+=', '-='])} {self.number()}")
        else:
            super().innermost(target)

    def ndrange(self):
        target, counters = self.rng.choice([name for name, axes in self.arrays.items() if len(axes) > 1]), []
        for length in self.arrays[target]:
            counters.append(Counter(self.counter_name(*(counter.name for counter in counters)), length))
        names = ", ".join(counter.name for counter in counters)
        with self.block(f"for {names} in ti.ndrange({', '.join(self.arrays[target])}):", *counters):
            self.nest(self.rng.choice(["", "", "", "n"]), target)

    def scatter(self):
        """Stores to positions from data, in an array that the loop does not read."""
        target = self.rng.choice([name for name, axes in self.arrays.items() if axes[0] == "n"])
        counter, bounds = self.counted("n")
        with self.block(self.loop_header(counter, bounds), counter):
            others = self.arrays.pop(target)[1:]

            def store():
                index = ", ".join([f"at[{counter.name}]", *map(self.position, others)])
                self.emit(f"{target}[{index}] = {self.number()}")

            if self.chance(0.4):
                self.innermost(None)
            for _ in range(self.rng.choice([1, 1, 2])):
                self.branch(store) if self.chance(0.3) else store()

    def kernel(self):
        with self.block(_KERNEL):
            for _ in range(self.rng.choice([1, 1, 2, 3])):
                self.rng.choice([self.sweep] * 3 + [self.ndrange] * 2 + [self.scatter, lambda: self.innermost(None)])()


@dataclass(frozen=True)
class KernelCase:
    lines: tuple[str, ...]
    mode: str
    """On "arrays" or on "fields"; or on fields, "deferred"."""
    dtype: str
    calls: tuple

    @property
    def arrays(self):
        return [name for name in (*SHAPES, "at") if name in words_in(self.lines)]

    @property
    def source(self):
        """`program` defines the kernels, and returns them."""
        array, size = ("ti.ext_arr()", "ti.i32") if self.mode == "arrays" else ("ti.template()",) * 2
        parameters = ", ".join([*(f"{name}: {array}" for name in self.arrays), *(f"{name}: {size}" for name in "nmp")])
        lines, names = [], []
        for line in self.lines:
            names += [f"kernel{len(names)}"] * (line == _KERNEL)
            lines += ["@ti.kernel", f"def {names[-1]}({parameters}):"] if line == _KERNEL else [line]
        return "def program(ti):\n" + "".join(f"    {line}\n" for line in [*lines, f"return [{', '.join(names)}]"])

    def results(self, kernels, dtype, place=lambda array: array):
        found = []
        for call in self.calls:
            given = call.arguments(dtype)
            arrays = [place(given[name]) for name in self.arrays]
            for kernel in kernels * (1 if self.mode == "arrays" else 2):
                kernel(*arrays, *call[:3])
            found += [array if isinstance(array, np.ndarray) else array.to_numpy() for array in arrays]
        return found

    def check(self):
        compiled_source(self.source)
        program = defined(self.source)
        try:
            with np.errstate(all="ignore"):
                dtype = exact_dtype(self.dtype, lambda dtype: self.results(program(_IN_PYTHON), dtype))
                expected = self.results(program(_IN_PYTHON), dtype)
        except (NameError, OverflowError) as error:
            raise SkippedError(f"Python raises {type(error).__name__}") from None
        ti.init(async_mode=self.mode == "deferred")
        try:
            found = self.results(program(ti), dtype, *[_as_field] * (self.mode != "arrays"))
        finally:
            ti.reset()
        for name, ours, theirs in zip(itertools.cycle(self.arrays), found, expected, strict=False):
            np.testing.assert_array_equal(ours, theirs, err_msg=name)

    def smaller(self):
        yield from (replace(self, calls=calls) for calls in with_simpler_calls(self.calls))
        yield from (replace(self, lines=lines) for lines in with_fewer_lines(self.lines))

    def __str__(self):
        return f"{self.source}# {self.mode} of {self.dtype}, with {self.calls}"


def _as_field(array):
    field = ti.field(getattr(ti, array.dtype.name), shape=array.shape)
    field.from_numpy(array)
    return field


def random_case(rng, counter_names=USUAL_COUNTERS):
    writer, mode = KernelWriter(rng, counter_names), rng.choice(["arrays", "arrays", "fields", "deferred"])
    for _ in range(rng.randint(2, 3) if mode == "deferred" else 1):
        writer.kernel()
    calls = (random_call(rng),)
    if mode == "arrays":
        aliases = [alias for alias in ALIASES if words_in([alias.replace(".T", "")]) <= words_in(writer.lines)]
        calls += (random_call(rng)._replace(alias=rng.choice(aliases) if aliases and rng.random() < 0.5 else ""),)
    return KernelCase(tuple(writer.lines), mode, rng.choice(["float64", "int64", "int32"]), calls)
