"""Expressions of a Python function, whose values may be any object.

What is known when compiling is worked out by Python itself. A subclass says what run-time values there are beside
scalars, and what is done with them.
"""

import ast
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from string import Formatter
from typing import Any

from codegen.expr import Const, Expr, negated
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.expressions import OPERATORS, Operators, unsupported
from dataflow.compiler.python.typed import CodeError, Nature, Typed

OPERATIONS = {**OPERATORS, ast.MatMult: "matmul"}

_MOST_UNROLLED = 1 << 16


class Evaluation(Operators):
    # What a subclass decides

    @abstractmethod
    def is_dynamic(self, value: Any) -> bool:
        """Whether only a run can know the value. A `Typed` is a tuple, so ask this before treating it as one."""

    @abstractmethod
    def from_scalar(self, value: Typed) -> Any:
        """A scalar of the IR as the language has it."""

    @abstractmethod
    def bind_item(self, target: ast.expr, item: Any) -> None:
        """Assigns the variable of a comprehension."""

    @abstractmethod
    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any: ...

    @abstractmethod
    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Any: ...

    def get_attribute(self, owner: Any, name: str) -> Any:
        return getattr(owner, name)

    @abstractmethod
    def get_item(self, owner: Any, key: Any, node: ast.Subscript) -> Any: ...

    def items(self, value: Any) -> list[Any]:
        """The items of a sequence that is unpacked, or looped over when compiling."""
        if self.is_dynamic(value):
            raise CodeError("the length of this sequence must be known when compiling")
        found = [item for _, item in zip(range(_MOST_UNROLLED + 1), value, strict=False)]
        if len(found) > _MOST_UNROLLED:
            raise CodeError(f"a sequence of more than {_MOST_UNROLLED} items is too long to unroll")
        return found

    @abstractmethod
    def either(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """One of two values, by a condition that only a run knows."""

    def text(self, parts: list[str | tuple[Any, str]]) -> Any:
        """An f-string: text, and values with their formats."""
        if self.holds_dynamic(parts):
            raise CodeError("text can only hold values that are known when compiling")
        return "".join(part if isinstance(part, str) else format(*part) for part in parts)

    # Python's meaning

    def holds_dynamic(self, value: Any) -> bool:
        if self.is_dynamic(value):
            return True
        if isinstance(value, slice | dict):
            value = list(value.values()) if isinstance(value, dict) else (value.start, value.stop, value.step)
        return isinstance(value, tuple | list) and any(map(self.holds_dynamic, value))

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Attribute(owner, name):
                return self.get_attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, key):
                return self.get_item(self.evaluate(owner), self.evaluate(key), node)
            case ast.Call():
                return self.called(node)
            case ast.BinOp(left, ast.MatMult(), right):
                return self.operate("matmul", self.evaluate(left), self.evaluate(right))
            case ast.Lambda():
                return self.closure(node)
            case ast.Name() | ast.UnaryOp() | ast.BinOp() | ast.Compare() | ast.BoolOp() | ast.IfExp():
                return super().evaluate(node)
        return self.collection(node)

    def collection(self, node: ast.expr) -> Any:
        match node:
            case ast.Tuple(parts):
                return tuple(self.spread(parts))
            case ast.List(parts):
                return self.spread(parts)
            case ast.Slice(start, stop, step):
                return slice(*[part and self.evaluate(part) for part in (start, stop, step)])
            case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses):
                with self.inner_scope():
                    return [self.evaluate(item) for _ in self.comprehended(clauses)]
            case ast.Dict(keys, values) if None not in keys:
                known = [self.evaluate(key) for key in keys if key]
                if not self.holds_dynamic(known):
                    return dict(zip(known, map(self.evaluate, values), strict=True))
            case ast.JoinedStr(parts):
                return self.text([self.text_part(part) for part in parts])
        raise unsupported(node)

    def text_part(self, node: ast.expr) -> str | tuple[Any, str]:
        if not isinstance(node, ast.FormattedValue):
            return str(self.evaluate(node))
        value = self.evaluate(node.value)
        if node.conversion != -1 and not self.holds_dynamic(value):
            value = Formatter().convert_field(value, chr(node.conversion))
        return value, self.evaluate(node.format_spec) if node.format_spec else ""

    def spread(self, nodes: Iterable[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            values += self.items(self.evaluate(node.value)) if isinstance(node, ast.Starred) else [self.evaluate(node)]
        return values

    def called(self, node: ast.Call) -> Any:
        function, args, kwargs = self.evaluate(node.func), self.spread(node.args), dict[str, Any]()
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update(value if keyword.arg is None else {keyword.arg: value})
        return self.invoke(function, args, kwargs, node)

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        outer, self.scope = self.scope, Scope(self.emitter, self.scope)
        try:
            yield
        finally:
            self.scope = outer

    def comprehended(self, clauses: Sequence[ast.comprehension]) -> Iterator[None]:
        if not clauses:
            yield
            return
        for item in self.items(self.evaluate(clauses[0].iter)):
            self.bind_item(clauses[0].target, item)
            if all(map(self.holds_now, clauses[0].ifs)):
                yield from self.comprehended(clauses[1:])

    def holds_now(self, test: ast.expr) -> bool:
        if not isinstance(condition := self.condition(test), Const):
            raise CodeError(f"the length of a list must be known when compiling, but depends on {ast.unparse(test)}")
        return bool(condition.value)

    def from_truth(self, condition: Expr) -> Any:
        if isinstance(condition, Const):
            return bool(condition.value)
        return self.from_scalar(Typed(condition, Nature.WEAK))

    def picked(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        return self.either(condition, then, otherwise)

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(kind, ast.Is | ast.IsNot):
            if left is not None and right is not None and (self.is_dynamic(left) or self.is_dynamic(right)):
                raise CodeError("a value that only a run knows can be compared by `is` with None alone. Use ==.")
            return (left is right) == isinstance(kind, ast.Is)
        if isinstance(kind, ast.In | ast.NotIn):
            found = self.contains(right, left)
            return found if isinstance(kind, ast.In) else self.from_truth(negated(self.truth_of(found)))
        if any(not self.is_dynamic(side) and self.holds_dynamic(side) for side in (left, right)):
            return self.sequences_compared(kind, left, right)
        return super().compared(kind, left, right)

    def sequences_compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        """Compares tuples or lists that hold run-time values, such as two shapes."""
        if not isinstance(kind, ast.Eq | ast.NotEq) or type(left) is not type(right) or type(left) not in (tuple, list):
            raise CodeError("sequences of values that only a run knows can be compared by == and != alone")
        same: Any = len(left) == len(right)
        for a, b in zip(left, right, strict=False):
            same = self.operate("bitwise_and", same, self.from_truth(self.truth_of(self.compared(ast.Eq(), a, b))))
        return same if isinstance(kind, ast.Eq) else self.from_truth(negated(self.truth_of(same)))

    def contains(self, sequence: Any, item: Any) -> Any:
        if not self.holds_dynamic((sequence, item)):
            return item in sequence
        found: Any = False
        for other in self.items(sequence):
            equal = self.from_truth(self.truth_of(self.compared(ast.Eq(), item, other)))
            found = self.operate("bitwise_or", found, equal)
        return found
