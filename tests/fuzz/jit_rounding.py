"""NumPy functions without sums, on floats that round at every step. Their results must be NumPy's, bit for bit."""

from dataclasses import dataclass

import numpy as np
from numpy_support import defined

import dataflow
from fuzz.cases import SkippedError, compiled_source, numpy_reference
from fuzz.jit_loops import ArrayWriter, JitCase
from fuzz.loop_nests import SHAPES, random_call


class ElementwiseWriter(ArrayWriter):
    def value(self, shape, depth=2):
        if depth <= 0 or self.chance(0.2):
            return super().value(shape, 0)
        if self.chance(0.3):
            return f"({self.value(shape, depth - 1)} {self.rng.choice(['+ 1e9', '- 1e9', '* 0.1', '/ 3'])})"
        return self.arithmetic(shape, depth - 1)

    def repetition(self):
        """Of updates that nothing else in the loop bears on, so that their terms make no sum."""
        name = self.rng.choice([name for name in self.arrays if name in SHAPES])
        others = {other: axes for other, axes in self.arrays.items() if other != name and other in SHAPES}
        shape = self.arrays[name]
        with self.block("for _ in range(p + 3):"):
            self.arrays, self.variables = others, []
            for _ in range(self.rng.randint(1, 3)):
                value = self.rng.choice(["1e9", "0.1", self.value(shape, 1)] if others else ["1e9", "0.1"])
                self.emit(f"{name} {self.rng.choice(['+=', '-=', '*='])} {value}")

    def statements(self, count):
        for kind in self.rng.choices([self.update, self.update, self.definition, self.repetition], k=count):
            kind()


@dataclass(frozen=True)
class RoundingCase(JitCase):
    def arguments(self, call, dtype):
        found = super().arguments(call, dtype)
        for name, array in zip(self.parameters, found, strict=False):
            if name != "at":
                array += np.random.default_rng(array.shape).random(array.shape)
        return found

    def check(self):
        compiled_source(self.source)
        (call,), outcomes = self.calls, []
        for function in (numpy_reference(self.source), dataflow.jit(defined(self.source))):
            arguments = self.arguments(call, self.dtype)
            try:
                with np.errstate(all="ignore"):
                    outcomes.append([*function(*arguments), *arguments])
            except NameError:
                raise SkippedError("a name is undefined") from None
        for wanted, found in zip(*outcomes, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


def random_case(rng):
    writer = ElementwiseWriter(rng)
    writer.statements(rng.randint(2, 4))
    results = tuple(name for name in (*writer.arrays, *writer.variables) if name not in SHAPES)
    return RoundingCase(tuple(writer.lines), results, rng.choice(["float32", "float64"]), (random_call(rng),))
