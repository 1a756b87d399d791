"""Works out symbols from the shapes and strides of a call's arrays."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import DType
from codegen.ranges import range_of
from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.ir.nodes import Container
from dataflow.compiler.ir.ranges import LONGEST_AXIS
from dataflow.errors import ArgumentError, MissingArgumentError
from dataflow.runtime.conversions import as_integer
from dataflow.runtime.layouts import Ints, packed_strides


class Equation(NamedTuple):
    declared: Poly
    actual: int
    source: str
    """Such as "the shape of 'A'"."""


class Sizes:
    """The value of each integer symbol in one call, and where it came from."""

    def __init__(
        self,
        program: str,
        symbols: Mapping[str, DType],
        given: Mapping[str, Any],
        arrays: Sequence[tuple[Container, np.ndarray]],
    ) -> None:
        integers = {name: dtype for name, dtype in symbols.items() if dtype.kind in "iu"}
        self.values = {name: as_integer(name, given[name], integers[name]) for name in integers if name in given}
        self.sources = {name: f"the argument {name!r}" for name in self.values}
        equations: list[Equation] = []
        for equations_of in (_shape_equations, _stride_equations):
            if len(self.values) < len(integers):
                equations += [equation for pair in arrays for equation in equations_of(*pair)]
                self._infer(equations)
        for name, dtype in integers.items():
            if name not in self.values:
                raise MissingArgumentError(
                    f"{program} is missing the argument {name!r}, which the shapes do not determine"
                )
            least, most = range_of(dtype)
            if not least <= self.values[name] <= min(most, 2**63 - 1):
                limit = f"its type {dtype}" if most < 2**63 else "a 64-bit index"
                raise ArgumentError(
                    f"{name!r} is {self.values[name]}, from {self.sources[name]}, which overflows {limit}"
                )

    def checked_layout(self, container: Container, array: np.ndarray | None) -> tuple[Ints, Ints]:
        """The shape and the strides that are declared. The array, if one is passed, must have that shape."""
        name, declared = container.name, container.shape
        try:
            shape = tuple(_evaluated(size, self.values) for size in declared)
            strides = tuple(_evaluated(stride, self.values) for stride in container.strides)
        except (ArithmeticError, ValueError) as error:
            reasons = self._reasons((*declared, *container.strides))
            raise ArgumentError(f"the layout of {name!r} cannot be computed{reasons}: {error}") from None
        if min(shape, default=0) < 0:
            raise ArgumentError(f"the array {name!r} would have the negative size {shape}{self._reasons(declared)}")
        if array is not None and array.shape != shape:
            reasons = self._reasons(declared)
            expected = f"{declared} = {shape}" if reasons else shape
            raise ArgumentError(f"the argument {name!r} has shape {array.shape}, but {expected} is expected{reasons}")
        if max(shape, default=0) > LONGEST_AXIS:
            if array is None:
                raise MemoryError(f"there is not enough memory for the array {name!r} of shape {shape}")
            raise ArgumentError(
                f"the array {name!r} has the shape {shape}{self._reasons(declared)}, but no axis may exceed 2**56"
            )
        return shape, strides

    def _reasons(self, expressions: Iterable[Poly]) -> str:
        names = sorted({name for expression in expressions for name in expression.symbols})
        return "".join(f", with {name} = {self.values[name]} from {self.sources[name]}" for name in names)

    def _infer(self, equations: Sequence[Equation]) -> None:
        """Add each symbol that an equation leaves only one choice for."""
        progress = True
        while progress:
            progress = False
            for equation in equations:
                if len(unknown := equation.declared.symbols - self.values.keys()) != 1:
                    continue
                with suppress(ArithmeticError):  # `checked_layout` says what cannot be computed
                    if (solution := _solve(equation, name := min(unknown), self.values)) is not None:
                        self.values[name], self.sources[name], progress = solution, equation.source, True


def _evaluated(expression: Poly, values: Mapping[str, int]) -> int:
    _refuse_huge_powers(expression, values)
    return expression.evaluate(values)


def _refuse_huge_powers(expression: Poly, values: Mapping[str, int]) -> None:
    """Python would work out `2**K` exactly, even if that took all its memory. Inner powers have shorter text."""
    for power in sorted((atom for atom in expression.atoms() if atom.kind == "pow"), key=len):
        base, exponent = power.args
        known = base.symbols | exponent.symbols <= values.keys()
        if known and abs(base.evaluate(values)) > 1 and exponent.evaluate(values) > 64:
            raise OverflowError(f"{power} overflows a 64-bit index")


def _shape_equations(container: Container, array: np.ndarray) -> list[Equation]:
    source = f"the shape of {container.name!r}"
    return [Equation(size, actual, source) for size, actual in zip(container.shape, array.shape, strict=True)]


def _stride_equations(container: Container, array: np.ndarray) -> list[Equation]:
    """Free strides take the array's own where the code can use those, and otherwise those of a packed copy."""
    steps = array.data.strides or ()  # those of the buffer, which a later call is matched by
    strides = tuple(step // array.itemsize for step in steps)
    fits_fixed = all(
        declared.value in (None, actual) or size < 2
        for declared, actual, size in zip(container.strides, strides, array.shape, strict=True)
    )
    if not fits_fixed or not array.flags.aligned or any(step <= 0 or step % array.itemsize for step in steps):
        column_major = range(array.ndim)[::-1]
        strides = packed_strides(array.shape, column_major if container.strides[0] == 1 else None)
    source = f"the strides of {container.name!r}"
    return [Equation(declared, actual, source) for declared, actual in zip(container.strides, strides, strict=True)]


def _solve(equation: Equation, name: str, values: Mapping[str, int]) -> int | None:
    declared, actual, source = equation
    if declared.single_factor == name:
        return actual
    _refuse_huge_powers(declared, values)
    known = declared.subs({other: as_poly(values[other]) for other in declared.symbols - {name}})
    if name not in known.symbols:
        return None
    if any(not atom.args[0].symbols and not atom.args[-1].symbols for atom in known.atoms()):
        return None  # numbers that would not fold, such as a division by zero
    if (line := known.linear_in(name)) is None:
        return only_solution(known, name, actual)
    solution = (actual - line[1]) * (1 / Fraction(line[0].offset))
    if solution.value is None:
        raise ArgumentError(f"{declared} is declared where {source} has {actual}, and no integer {name} gives that")
    return solution.value


def only_solution(known: Poly, name: str, actual: int) -> int | None:
    """For sizes such as `N*N` and `2**K`, which rise strictly: the one value that is not negative, by bisection."""
    if any(coefficient < 0 for monomial, coefficient in known.terms.items() if monomial):
        return None
    if any(
        atom.kind != "pow" or (atom.args[0].value or 0) < 2 or atom.args[1].single_factor != name
        for atom in known.atoms()
    ):
        return None
    most = 64 if any(known.atoms()) else 2 * actual + 2 + abs(int(known.offset))
    found = bisect_left(range(most), actual, key=lambda guess: known.evaluate({name: guess}))
    return found if known.evaluate({name: found}) == actual else None
