"""The functions of `jit_loops` as programs with symbolic shapes. A call and the graph give NumPy's result, or raise."""

from dataclasses import fields

import numpy as np
from jit_support import numbers_in
from numpy_support import defined

import dataflow as df
from fuzz import jit_loops
from fuzz.cases import SkippedError, compiled_source, exact_dtype, numpy_reference
from fuzz.loop_nests import SHAPES

# What a program refuses though NumPy takes it: an index that is only sometimes negative, a slice that must be cut
# short, and an axis that only happens to have the length 1.
_REFUSALS = ("out of bounds", "outside", ">= 0", "broadcast")


class ProgramCase(jit_loops.JitCase):
    @property
    def source(self):
        """It reads each parameter last, so that assigning to one keeps Python's meaning."""
        head, _, result = super().source.rpartition("    return ")
        return f"{head}    {', '.join(self.parameters)}\n    return {result}"

    def program(self, dtype):
        function = defined(self.source)
        for name in self.parameters:
            shape = tuple(df.symbol(axis.upper()) for axis in SHAPES.get(name, "n"))
            function.__annotations__[name] = df.typeclass(dtype if name in SHAPES else "int64")[shape]
        function.__annotations__["p"] = int
        return df.program(function)

    def outcome(self, function, call, dtype):
        with np.errstate(all="ignore"):
            return numbers_in([function(*(arguments := self.arguments(call, dtype))), arguments])

    def check(self):
        compiled_source(self.source)
        reference = numpy_reference(self.source)
        try:
            dtype = exact_dtype(self.dtype, lambda dtype: [self.outcome(reference, one, dtype) for one in self.calls])
            wanted = [self.outcome(reference, call, dtype) for call in self.calls]
        except (IndexError, ValueError, NameError, TypeError, AttributeError, OverflowError) as error:
            raise SkippedError(f"NumPy raises {type(error).__name__}") from None
        program = self.program(dtype)
        for as_graph in (False, True)[: 1 if self.calls[0].alias else 2]:
            try:
                function = program.compile() if as_graph else program
                for call, expected in zip(self.calls, wanted, strict=True):
                    np.testing.assert_allclose(self.outcome(function, call, dtype), expected, 1e-6)
            except NotImplementedError as error:
                raise SkippedError(f"refused: {str(error).splitlines()[0].partition(': ')[2]}") from None
            except (IndexError, ValueError) as error:
                if not any(words in str(error) for words in _REFUSALS):
                    raise


def random_case(rng):
    case = jit_loops.random_case(rng)
    return ProgramCase(*(getattr(case, one.name) for one in fields(case)))
