"""A kernel's parameters and results, and the program for one choice of templates and array types."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from codegen.expr import FALSE, INT64, UINT64, DType
from dataflow.compiler.algebra import as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.python.typed import CodeError
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.errors import ArgumentError
from dataflow.lang import tracing
from dataflow.lang.config import cfg
from dataflow.lang.dtypes import I32, resolved
from dataflow.lang.errors import for_user
from dataflow.lang.launch.memory import Function
from dataflow.lang.launch.task import RANDOM, Launchable
from dataflow.lang.matrix import Matrix, as_matrix
from dataflow.lang.places import Array, Element, promote_variables, snapshot
from dataflow.lang.randomness import STATE
from dataflow.lang.rerolling import reroll
from dataflow.lang.scalars import Value, converted, described, expression
from dataflow.lang.translator import Func, Translator, map_numbers
from dataflow.lang.types import MatrixType, is_template, ndarray, read_annotation
from dataflow.lang.widening import widen_indices
from dataflow.runtime.conversions import as_integer

Spreader = Callable[[Any], Sequence[Any]]
"""Turns one of the kernel's arguments into the program's. One that is passed on as it is needs none."""
Specialisation = tuple[Launchable, Callable[[Function], Function]]
"""The program, and what makes its launcher take the kernel's arguments and give the kernel's result."""


def specialised(func: Func, parameters: dict[str, Any], args: Sequence[Any]) -> Specialisation:
    builder = _Builder(func.function.__name__)
    with deep_recursion(), tracing.tracing(builder.translator):
        try:
            return builder.build(func, parameters, args)
        except CodeError as error:
            raise for_user(error) from None


class _Builder:
    def __init__(self, name: str) -> None:
        self.name, self.translator = name, Translator()
        self.emitter = self.translator.emitter
        self.emitter.origin = ir.Origin(f"kernel {name!r}")
        self.emitter.fresh(RANDOM)
        self.containers: list[ir.Container] = []
        self.symbols: list[tuple[str, DType]] = []
        self.narrow: dict[str, DType] = {}
        """The integer symbols that have fewer than 64 bits."""
        self.positional: list[str] = []
        self.result_numbers = count()

    def build(self, func: Func, parameters: dict[str, Any], args: Sequence[Any]) -> Specialisation:
        translator, function = self.translator, func.function
        declared = read_annotation(function.__annotations__.get("return"), function)
        made = [self.parameter(*parameter, arg) for parameter, arg in zip(parameters.items(), args, strict=True)]
        takes_arrays = bool(self.containers)
        slots = None if declared is None else self.result_slots(declared, alone=True)
        translator.store_result = partial(self.store_result, slots)
        with translator.streams.stream(()):
            translator.inlined(function, [value for value, _ in made], {}, func.source)
        translator.accesses.collect()
        opening = translator.streams.opening()
        body = reroll((*opening, *self.emitter.block), translator.unrolled, self.emitter.fresh)
        body = widen_indices(promote_variables(body, self.emitter.fresh), self.narrow, self.emitter.fresh)
        body = translator.accesses.simplify(eliminate_dead_values(body))
        containers = (*translator.accesses.containers.values(), *[STATE] * bool(opening), *self.containers)
        program = ir.Program(self.name, containers, tuple(self.symbols), body)
        launchable = Launchable(self.name, program, tuple(self.positional), takes_arrays, declared is not None)
        return launchable, partial(_adapted, [spreader for _, spreader in made], slots)

    # Parameters

    def parameter(self, name: str, annotation: Any, arg: Any) -> tuple[Any, Spreader | None]:
        if is_template(annotation):
            return arg, lambda _: ()
        if isinstance(annotation, ndarray):
            return self.array(name, annotation, cfg.target.outline(name, arg)), None
        if isinstance(annotation, MatrixType):
            entries = [self.number(name, resolved(annotation.dtype)) for _ in range(annotation.n * annotation.m)]
            return Matrix.of(annotation.n, annotation.m, annotation.ndim, entries), partial(_entries, name, annotation)
        dtype = resolved(annotation)
        if dtype == UINT64:  # symbols are signed
            return self.number(name, dtype), lambda given: ((as_integer(name, given, dtype) + 2**63) % 2**64 - 2**63,)
        return self.number(name, dtype), None

    def number(self, wish: str, dtype: DType) -> Value:
        self.positional.append(name := self.emitter.fresh(wish))
        self.symbols.append((name, INT64 if dtype == UINT64 else dtype))
        if dtype.kind == "f":
            return Value(ir.reference(name, dtype))
        if dtype.itemsize < 8:
            self.narrow[name] = dtype
        return Value(converted(ir.Index(var(name)), dtype))

    def array(self, wish: str, declared: ndarray, example: np.ndarray) -> Array:
        entries = declared.dtype if isinstance(declared.dtype, MatrixType) else None
        inner = entries.shape if entries else ()
        rank, dtype = example.ndim - len(inner), entries.dtype if entries else declared.dtype
        wanted = example.dtype.newbyteorder("=") if dtype is None else resolved(dtype)
        if wanted.kind not in "biuf" or wanted == np.float16:
            raise ArgumentError(
                f"the argument {wish!r} has dtype {wanted}, which kernels lack. Convert it with astype."
            )
        if rank < 0 or declared.ndim not in (None, rank):
            raise ArgumentError(f"the argument {wish!r} has shape {example.shape}, but is declared as {declared}")
        self.positional.append(name := self.emitter.fresh(wish))
        sizes = [self.emitter.fresh(f"{wish}_size{axis}") for axis in range(rank)]
        self.symbols += [(size, I32) for size in sizes]
        self.narrow.update(dict.fromkeys(sizes, I32))
        shape = (*map(var, sizes), *map(as_poly, inner))
        return Array(self.emitter, self.argument(ir.Container(name, wanted, shape, ir.row_major(shape))), entries)

    def argument(self, container: ir.Container) -> ir.Container:
        self.containers.append(container)
        self.emitter.containers[container.name] = container
        return container

    # Results

    def result_slots(self, declared: Any, alone: bool = False) -> Any:
        """Places in the shape of the declared type: a number, a matrix, or a tuple of those."""
        if isinstance(parts := getattr(declared, "__args__", declared), tuple | list):
            return tuple(map(self.result_slots, parts))
        if isinstance(declared, MatrixType):
            entries = [self.result_slots(declared.dtype) for _ in range(declared.n * declared.m)]
            return Matrix.of(declared.n, declared.m, declared.ndim, entries)
        name = self.emitter.fresh("__return" if alone else f"__return_{next(self.result_numbers)}")
        self.argument(ir.Container(name, resolved(declared), kind="scalar"))
        return Element(self.emitter, ir.Element(name))

    def store_result(self, slots: Any, value: Any) -> None:
        if slots is None and value is not None:
            raise CodeError("a kernel that returns a value must declare its type, as in `def f() -> ti.f32`")
        if slots is not None and value is None:
            self.emitter.check(FALSE, TypeError, "ends without returning the value that it declares")
        elif slots is not None:
            for slot, part in self.translator.pairs(slots, snapshot(value), "the result"):
                slot.write(converted(expression(part, slot.dtype), slot.dtype), None)  # the declared type is a cast


def _entries(name: str, declared: MatrixType, given: Any) -> list[Any]:
    value = as_matrix(given)
    if not isinstance(value, Matrix) or (value.n, value.m) != (declared.n, declared.m):
        raise ArgumentError(f"the argument {name!r} must have the shape {declared.shape}, but is {described(value)}")
    return value.values()


def _adapted(spreaders: list[Spreader | None], slots: Any, launcher: Function) -> Function:
    def spreading(*args: Any) -> Any:
        flat: list[Any] = []
        for spreader, arg in zip(spreaders, args, strict=True):
            flat += (arg,) if spreader is None else spreader(arg)
        return launcher(*flat)

    launch = spreading if any(spreaders) else launcher
    return launch if slots is None else lambda *args: _gathered(slots, launch(*args))


def _gathered(slots: Any, found: Any) -> Any:
    if isinstance(slots, Element):
        return found.item()
    numbers = iter(found)
    return map_numbers(slots, lambda _: next(numbers).item())
