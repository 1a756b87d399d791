"""Fits the arguments of a call to the declared types, and works the symbols out from their shapes."""

from __future__ import annotations

from typing import Any

from dataflow.compiler.algebra import ONE, ZERO, Poly, symbols_among
from dataflow.compiler.ir.nodes import in_user_names
from dataflow.compiler.python.arithmetic import compare
from dataflow.compiler.python.typed import Nature, Typed, converted
from dataflow.errors import ArgumentError
from dataflow.numpy_frontend.core.arrays import Array, View, copied, stored
from dataflow.numpy_frontend.core.builder import Builder, shown
from dataflow.numpy_frontend.core.equations import solutions
from dataflow.numpy_frontend.core.mixed import as_dtype, is_scalar
from dataflow.numpy_frontend.core.scalars import as_constant, as_integer, as_scalar, assignable, python_integer
from dataflow.numpy_frontend.core.trees import mapped
from dataflow.numpy_frontend.core.values import Mixed, plain
from dataflow.numpy_frontend.operations.elementwise import as_array, with_axes_at
from dataflow.numpy_frontend.programs.declarations import Declared, Interface
from dataflow.numpy_frontend.programs.symbols import SymbolEnvironment


def cast_to(b: Builder, value: Any, declared: Declared) -> Any:
    """A number in a declared type."""
    number = Typed(as_dtype(value, declared.dtype)) if isinstance(value, Mixed) else as_scalar(value)
    if declared.is_weak and declared.dtype.kind == "i" and number.dtype.kind in "ib":
        return python_integer(as_integer(b, number))
    number = assignable(b, number, declared.dtype)
    return plain(Typed(number.expr, Nature.WEAK if declared.is_weak else Nature.STRONG))


class Parameters:
    """One call of a program. The outermost is held to its dtypes; any array may differ by axes of length 1."""

    def __init__(self, environment: SymbolEnvironment, interface: Interface, written: frozenset[str]) -> None:
        self.b, self.environment, self.interface, self.written = environment.b, environment, interface, written
        self.symbols, self.is_outermost = environment.calls[-1][0], len(environment.calls) == 1

    def fitted(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Adds the symbols that the arguments give to those of the call."""
        types = {name: one for name, one in self.interface.types.items() if arguments.get(name) is not None}
        for name in self.interface.types.keys() & arguments.keys() - types.keys():
            if getattr(self.interface.types[name].descriptor, "optional", None) is False:
                raise self._error(name, "is None")
        values = arguments | {name: self._converted(name, arguments[name], one) for name, one in types.items()}
        for name in self.interface.constants & values.keys():
            values[name] = mapped(values[name], self._constant)
        for name in self.interface.symbols.keys() & values.keys():
            if is_scalar(values[name]):
                self.symbols[name] = values[name]
        arrays = {name: one for name, one in types.items() if one.shape is not None}
        self._infer([(values[name], one) for name, one in arrays.items()])
        return values | {name: self._checked(name, values[name], one) for name, one in arrays.items()}

    def _constant(self, value: Any) -> Any:
        """An integer that the arguments give is compiled in, under a guard."""
        if not isinstance(value, Typed) or value.dtype.kind != "i":
            return value
        if self.b.assumptions.value_of(as_integer(self.b, value)) is None:
            return value
        number = as_constant(self.b, value, "a compile-time argument")
        return number if value.nature is Nature.WEAK else value.dtype.type(number)

    def _error(self, name: str, problem: str) -> ArgumentError:
        declared = self.interface.types[name]
        return ArgumentError(
            f"the argument {name!r} of {self.interface.function.__name__} {problem}, but {declared} is declared"
        )

    def _converted(self, name: str, value: Any, declared: Declared) -> Any:
        b = self.b
        if not is_scalar(value) and not isinstance(value, Array):
            if not isinstance(value, list | tuple):
                raise self._error(name, f"is a {type(value).__name__}")
            value = as_array(b, value, declared.dtype)
            if self.is_outermost:
                value = copied(b, value, name=name)
                value.memory.write_error = f"the argument {name!r} is a list, which cannot be written. Pass an array."
        if declared.shape is None:
            return self._number(name, value, declared)
        if not isinstance(value, Array):
            if self.is_outermost or any(size != ONE for size in declared.shape):
                raise self._error(name, "is a number")
            if name in self.written:
                raise self._error(name, "is a number, which cannot be written unless define_local_scalar has made it")
            value = copied(b, as_array(b, cast_to(b, value, declared)), name=name)
        if self.is_outermost and value.dtype != declared.dtype:
            raise self._error(name, f"has dtype {value.dtype}")
        array = stored(b, value, name)
        if array.ndim == len(declared.shape):
            return array
        moving = [axis for axis, size in enumerate(array.shape) if b.simplified(size) != ONE]
        places = [axis for axis, size in enumerate(declared.shape) if size != ONE]
        if len(moving) > len(places):
            moving = [axis for axis in moving if not b.same(array.shape[axis], 1)]
        if len(moving) > len(places) or (self.is_outermost and len(moving) < len(places)):
            raise self._error(name, f"has {array.ndim} dimensions")
        return with_axes_at(array, dict(zip(reversed(moving), reversed(places), strict=False)), len(declared.shape))

    def _number(self, name: str, value: Any, declared: Declared) -> Any:
        b = self.b
        if isinstance(value, Array):
            if not b.same(value.size, 1):
                raise self._error(name, "is an array")
            element = value.remapped((), lambda _: (ZERO,) * value.ndim)
            if name in self.written and isinstance(element, View) and not self.is_outermost:
                return element  # the callee hands a result back through it
            value = element.at(())
        kind = value.common.dtype.kind if isinstance(value, Mixed) else as_scalar(value).dtype.kind
        if kind == "c" and declared.dtype.kind != "c":
            raise self._error(name, "is complex")
        result = cast_to(b, value, declared)
        if self.is_outermost and declared.dtype.kind in "iu" and as_scalar(value).dtype != declared.dtype:
            back = Typed(converted(as_scalar(result), declared.dtype))
            problem = f"the argument {name!r} is not a whole number that {declared.dtype} can hold"
            b.require(compare("equal", back, as_scalar(value)), ArgumentError, problem)
        return result

    def _infer(self, arrays: list[tuple[View, Declared]]) -> None:
        """From the shapes, then from the strides, and last from the symbols of the callers."""
        equations = [pair for view, one in arrays for pair in zip(one.shape or (), view.shape, strict=True)]
        self._solve(equations)
        if self.interface.symbols.keys() - self.symbols.keys():
            for view, one in arrays:
                equations += zip(one.strides, view.element_strides() or (), strict=False)
            self._solve(equations)
        for name, symbol in self.interface.symbols.items():
            if name not in self.symbols and (value := self.environment.find(symbol)) is not None:
                self.symbols[name] = value
                self._solve(equations)

    def _known(self, declared: Poly) -> dict[str, Poly]:
        symbols = self.interface.symbols
        known = sorted(declared.symbols & self.symbols.keys())
        return {name: as_integer(self.b, self.environment.value_of(symbols[name])) for name in known}

    def _solve(self, equations: list[tuple[Poly, Poly]]) -> None:
        unknown = symbols_among(*(declared for declared, _ in equations)) - self.symbols.keys()
        for name, value in solutions(self.b, equations, unknown, self._known):
            if self.is_outermost and not self.b.as_graph and not value.is_constant:
                value = self.environment.inputs.derived(name, value)
            self.symbols[name] = python_integer(value)

    def _checked(self, name: str, view: View, declared: Declared) -> View:
        """With the sizes written as they are declared, so that the loops over them are seen to be alike."""
        b, symbols = self.b, self.interface.symbols
        shape = []
        for size, actual in zip(declared.shape or (), view.shape, strict=True):
            for missing in sorted(size.symbols - self.symbols.keys()):
                self.environment.value_of(symbols[missing])
            expected = size.subs(self._known(size))
            if self.is_outermost and not b.same(actual, expected):
                value_of = b.assumptions.value_of
                reasons = "".join(f" with {n} = {value_of(one)}" for n, one in self._known(size).items())
                raise self._error(name, f"has shape {tuple(map(value_of, view.shape))}{reasons}")
            message = f"the argument {name!r} of {self.interface.function.__name__} has shape ", *shown(view.shape)
            b.require_same(actual, expected, *message, f", but {in_user_names(size)} is ", expected)
            shape.append(b.simplified(actual))
        return view if tuple(shape) == view.shape else view.remapped(shape, lambda index: index)
