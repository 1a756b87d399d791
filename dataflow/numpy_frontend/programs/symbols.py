"""What symbols stand for in each call of a program, and the values of expressions in them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

from codegen.expr import INT64, cast
from dataflow.compiler.algebra import ONE, var
from dataflow.compiler.algebra.assumptions import MARGINS
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.errors import MissingArgumentError
from dataflow.numpy_frontend.boundary.guards import is_symbolic
from dataflow.numpy_frontend.boundary.inputs import Inputs, Probe
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Memory
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar, is_number, python_integer
from dataflow.numpy_frontend.core.trees import mapped
from dataflow.numpy_frontend.programs.declarations import Declared
from dataflow.numpy_frontend.walker.environment import Environment
from dataflow.numpy_frontend.walker.operators import operate
from dataflow.symbolic.symbols import assumed_of

_OPERATORS = {
    "Add": "add", "Mul": "multiply", "Pow": "power", "Mod": "remainder", "int_floor": "floor_divide",
    "StrictLessThan": "less", "LessThan": "less_equal", "StrictGreaterThan": "greater", "GreaterThan": "greater_equal",
    "Equality": "equal", "Unequality": "not_equal", "And": "bitwise_and", "Or": "bitwise_or",
}  # fmt: skip
_FUNCTIONS: dict[str, Any] = {"Min": min, "Max": max, "Abs": abs, "ceiling": math.ceil}


def symbolic_function(b: JoiningBuilder, name: str) -> Callable[..., Any]:
    """One of sympy's, on the values of compiled code."""
    if name in _OPERATORS:
        return lambda *args: reduce(partial(operate, b, _OPERATORS[name]), args)
    if name == "int_ceil":
        return lambda x, y: operate(b, "negative", operate(b, "floor_divide", operate(b, "negative", x), y))
    if (function := _FUNCTIONS.get(name) or getattr(math, name, None)) is None:
        raise NotImplementedError(f"the symbolic function {name} is not supported in a program")
    return partial(b.call, function)


@dataclass
class DeclaredInputs(Inputs):
    """The arguments of a graph. They are types, and their symbols are the graph's."""

    declared: dict[str, tuple[str, Any]] = field(default_factory=dict)
    """By the user's name for a symbol, its name in the IR and its dtype."""
    assumed: dict[str, frozenset[str]] = field(default_factory=dict)
    """What the symbols were made with, such as `positive=True`."""

    def value(self, source: int, name: str) -> Any:
        if not isinstance(given := self.sources[source], Declared):
            return given
        if given.shape is not None:
            return self._declared_array(source, name, given)
        nature = Nature.WEAK if given.is_weak else Nature.STRONG
        if given.dtype.kind == "u":
            container = ir.Container(self.b.fresh(name), given.dtype, (ONE,), (ONE,), "scalar")
            return self._memory(source, container, (0,)).whole.at((ONE - 1,))
        own = self._declare(name, given.dtype)
        if given.dtype.kind == "i":
            self.probes[own] = Probe(source, "value")
            return Typed(cast(ir.Index(var(own)), given.dtype), nature)
        self.numbers[own] = source, given.dtype
        return Typed(ir.reference(own, given.dtype), nature)

    def _declare(self, name: str, dtype: Any) -> str:
        if name not in self.declared:
            self.declared[name] = self._symbol(name), dtype
            if dtype.kind in "iu":
                self.b.assumptions.free.add(self.declared[name][0])
        return self.declared[name][0]

    def symbol(self, symbol: Any) -> Typed:
        dtype = symbol.dtype.dtype if hasattr(symbol, "dtype") else INT64
        own = self._declare(symbol.name, dtype)
        if kinds := assumed_of(symbol):
            self.assumed[symbol.name] = kinds
        if dtype.kind not in "iu":
            return Typed(ir.reference(own, dtype), Nature.WEAK if dtype.name == "float64" else Nature.STRONG)
        for kind in sorted(assumed_of(symbol)):
            self.b.assumptions.adopt(MARGINS[kind](var(own)))
        return Typed(ir.Index(var(own)), Nature.WEAK)

    def _declared_array(self, source: int, name: str, given: Declared) -> Any:
        assert given.shape is not None
        own = self.b.fresh(name)
        values = {key: as_integer(self.b, self.symbol(one), f"the symbol {key}") for key, one in given.symbols.items()}
        shape, strides = (tuple(one.subs(values) for one in part) for part in (given.shape, given.strides))
        for size in shape:
            self.b.assumptions.adopt(size)
        order = tuple(range(len(shape)))
        if strides != ir.row_major(shape) and strides[0] == 1:
            order = order[::-1]
        memory: Memory = self._memory(source, ir.Container(own, given.dtype, shape, strides), order)
        self.views[source] = memory.whole
        return self.views[source]

    def symbols(self) -> list[tuple[str, Any]]:
        return list((dict(super().symbols()) | dict(self.declared.values())).items())


@dataclass
class SymbolEnvironment(Environment):
    """A symbol means what the innermost program that has it was given, and otherwise what the call passes."""

    calls: list[tuple[dict[str, Any], Scope]] = field(default_factory=list)
    """For each program under way, its symbols and the variables of its caller."""
    used: set[str] = field(default_factory=set)
    elements: list[Any] = field(default_factory=list)
    """The numbers that were passed by reference. They look like arrays without axes."""

    def imported(self, value: Any, name: str) -> Any:
        return super().imported(mapped(value, self.evaluated), name)

    def evaluated(self, value: Any) -> Any:
        if not is_symbolic(value):
            return value
        if value.is_Symbol:
            return self.value_of(value)
        if type(value).__name__ in ("BooleanTrue", "BooleanFalse"):
            return bool(value)
        if getattr(value, "is_number", False):
            return int(value) if value.is_Integer else float(value) if value.is_extended_real else complex(value)
        if (value.is_Mul or value.is_Add or value.is_Pow) and (parts := value.as_numer_denom())[1] != 1:
            return operate(self.b, "divide", *map(self.evaluated, parts))
        return symbolic_function(self.b, type(value).__name__)(*map(self.evaluated, value.args))

    def find(self, symbol: Any) -> Any:
        """None if nothing gives the symbol."""
        self.used.add(name := symbol.name)
        for symbols, _ in reversed(self.calls):
            if name in symbols:
                return symbols[name]
        for _, scope in reversed(self.calls):
            if (binding := scope.find(name)) is not None and is_number(binding.value):
                return binding.value
        return self.inputs.symbol(symbol) if isinstance(self.inputs, DeclaredInputs) else None

    def value_of(self, symbol: Any) -> Any:
        if (value := self.find(symbol)) is None:
            raise MissingArgumentError(
                f"the symbol {symbol.name!r} has no value, since no shape determines it. Pass it as {symbol.name}=..."
            )
        dtype = symbol.dtype.dtype if hasattr(symbol, "dtype") else INT64
        if dtype.kind not in "iu" or as_scalar(value).dtype.kind not in "iub":
            return self.b.call(float if dtype.name == "float64" else int if dtype.kind in "iu" else dtype.type, value)
        index = as_integer(self.b, value)
        for kind in sorted(assumed_of(symbol)):
            if not self.b.holds(margin := MARGINS[kind](index)):
                message = f"the symbol {symbol.name!r} was declared with {kind}=True, but it is ", index
                self.b.require_non_negative(margin, ValueError, *message)
        return python_integer(index)
