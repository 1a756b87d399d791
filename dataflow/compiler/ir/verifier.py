"""Checks that a program is well formed, as every front end must make it and every pass must leave it.

- A symbol, container or label is used only where it is in scope, and is not bound again while it is.
- A container's name means one type and rank in the whole program.
- An element has an index for each dimension, and an index is made of integer symbols.
- A value has the type of what it names, and an operation has the operand and result types of NumPy's ufunc.
- Nothing leaves a map or a call's expansion.
- A call's operands are strided boxes of arrays.
"""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from codegen.expr import BOOL, INT64, REDUCTIONS, DType, Expr, Op, Var
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.printer import format_statement, format_value
from dataflow.compiler.ir.traversal import axes_of, blocks_of, deep_recursion


class VerificationError(Exception):
    """The IR is malformed. That is a fault in the compiler, never in the user's program."""


def verify(program: ir.Program) -> None:
    with deep_recursion():
        _Verifier(program).block(program.body)


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise VerificationError(problem)


class _Verifier:
    def __init__(self, program: ir.Program) -> None:
        self.symbols: ChainMap[str, DType] = ChainMap()
        self.containers: ChainMap[str, ir.Container] = ChainMap()
        self.declared: dict[str, ir.Container] = {}
        self.views: set[str] = set()
        self.labels: list[str] = []
        for name, dtype in program.symbols:
            self.bind(self.symbols, name, INT64 if dtype.kind in "iu" else dtype)
        for container in program.arguments:  # the symbols in their layouts are the user's, and `Signature` checks them
            self.declare(container)
        self.indices(program.assumed)

    def bind(self, scope: MutableMapping[str, Any], name: str, meaning: object) -> None:
        _require(name not in scope, f"{name!r} is already bound")
        scope[name] = meaning

    def declare(self, container: ir.Container) -> None:
        name, earlier = container.name, self.declared.setdefault(container.name, container)
        is_alike = (earlier.dtype, len(earlier.shape)) == (container.dtype, len(container.shape))
        _require(is_alike, f"{name!r} is declared with two types or ranks")
        self.bind(self.containers, name, container)

    def block(self, block: ir.Block, axes: Iterable[tuple[str, Iterable[Poly]]] = ()) -> None:
        outer = self.symbols, self.containers
        self.symbols, self.containers = self.symbols.new_child(), self.containers.new_child()
        for name, span in axes:
            self.indices(span)
            self.bind(self.symbols, name, INT64)
        for statement in block:
            try:
                self.statement(statement)
            except VerificationError as error:
                raise VerificationError(f"{error}\n  in: {format_statement(statement)}") from None
        self.symbols, self.containers = outer

    def statement(self, statement: ir.Statement) -> None:
        labels = self.labels
        if isinstance(statement, ir.Allocate | ir.View):
            self.indices((*statement.container.shape, *statement.container.strides, *statement.container.offset))
        match statement:
            case ir.Let(name, value):
                self.bind(self.symbols, name, self.value(value))
            case ir.Load(name, source, dtype) | ir.Pop(name, source, dtype):
                container = self.element(source)
                is_length = container.kind == "stream" and isinstance(statement, ir.Load)
                _require(dtype == (INT64 if is_length else container.dtype), f"{source.container!r} holds no {dtype}")
                self.bind(self.symbols, name, dtype)
            case ir.Store(target, value, reduction):
                self.value(value)
                _require(self.element(target).values is None, f"{target.container!r} is a constant")
                _require(reduction is None or reduction in REDUCTIONS, f"{reduction!r} is no reduction")
            case ir.Check(condition, fault):
                _require(self.value(condition) == BOOL, "the condition is no truth value")
                self.indices(fault.numbers)
            case ir.Branch(condition):
                _require(self.value(condition) == BOOL, "the condition is no truth value")
            case ir.Print(_, values):
                for value in values:
                    self.value(value)
            case ir.Allocate(container):
                self.declare(container)
            case ir.View(container, target, window):
                self.element(target, len(container.shape))
                self.views.add(container.name)
                self.indices(end for span in window for end in span)
                self.declare(container)
            case ir.Touch(name, box):
                self.container(name)
                self.indices(end for span in box for end in span)
            case ir.Call(callee, operands, _, worthwhile, fault):
                _require(self.value(worthwhile) == BOOL, "the condition is no truth value")
                self.indices(fault.numbers if fault else ())
                for operand in operands:
                    self.operand(operand, needs_strides=bool(callee.function) and not (callee.source or callee.python))
                for given in statement.values:
                    self.value(given)
                self.labels = []
            case ir.Leave(label):
                _require(label in labels, f"no block {label!r} is around it, within the same map")
            case ir.Labelled(label):
                _require(label not in labels, f"{label!r} is already bound")
                self.labels = [*labels, label]
            case ir.Map(axes):
                _require(axes, "it has no axis")
                self.labels = []
        for inner in blocks_of(statement):
            self.block(inner, axes_of(statement))
        self.labels = labels

    def container(self, name: str) -> ir.Container:
        _require(name in self.containers, f"the container {name!r} is not in scope")
        return self.containers[name]

    def element(self, element: ir.Element, view_axes: int = 0) -> ir.Container:
        container = self.container(element.container)
        _require(len(element.index) == len(container.shape), f"{container.name!r} has rank {len(container.shape)}")
        self.indices(element.index, own=[ir.view_axis(axis) for axis in range(view_axes)])
        return container

    def operand(self, operand: ir.Access, needs_strides: bool) -> None:
        container = self.element(operand.element, len(operand.shape))
        name, is_plain = container.name, container.kind in ("array", "scalar") and container.pages is None
        _require(container.values is None or not operand.writes, f"{name!r} is a constant")
        if needs_strides:
            _require(is_plain and name not in self.views, f"{name!r} is no plain array")
            address = container.address(operand.element.index)
            _require(ir.start_and_strides(address, len(operand.shape)), f"the box of {name!r} has no strides")
        self.indices(operand.shape)

    def symbol(self, name: str, dtype: DType) -> None:
        if (found := self.symbols.get(name)) is None:
            raise VerificationError(f"the symbol {name!r} is not in scope")
        if found != dtype:
            raise VerificationError(f"{name!r} is a {found}, but is used as a {dtype}")

    def indices(self, values: Iterable[Poly], own: Sequence[str] = ()) -> None:
        for value in values:
            for name in value.symbols.difference(own):
                self.symbol(name, INT64)

    def value(self, value: Expr) -> DType:
        match value:
            case Var(name, dtype):
                self.symbol(name, dtype)
            case ir.Index(index):
                self.indices((index,))
            case Op(name, args, dtype) if not _is_well_typed(name, types := tuple(map(self.value, args)), dtype):
                raise VerificationError(f"{format_value(value)} makes no {dtype} from {', '.join(map(str, types))}")
        return value.dtype


@cache
def _is_well_typed(operation: str, operands: tuple[DType, ...], result: DType) -> bool:
    match operation:
        case "cast":
            return len(operands) == 1
        case "apply":
            return operands[0] == INT64 and result == np.float64
        case "where":
            return operands == (BOOL, result, result)
        case "complex":
            return result.kind == "c" and operands == (np.finfo(result).dtype,) * 2
        case "real" | "imag":
            return [np.finfo(one).dtype for one in operands if one.kind == "c"] == [result]
        case "bits" | "from_bits":
            return [one.itemsize for one in operands] == [result.itemsize]
        case "rounded" | "erf" | "erfc" | "gamma" | "lgamma":
            return result.kind == "f" and operands == (result,)
    try:
        return bool(getattr(np, operation).resolve_dtypes((*operands, None)) == (*operands, result))
    except (AttributeError, TypeError):
        return False
