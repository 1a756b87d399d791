"""A kernel's statements and calls."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

from codegen.expr import Const
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.source import source_of
from dataflow.compiler.python.typed import CodeError
from dataflow.dtypes import typeclass
from dataflow.lang import functions, printing, tracing
from dataflow.lang.dtypes import is_type, promoted
from dataflow.lang.errors import TaichiAssertionError, TaichiSyntaxError
from dataflow.lang.loops import Loops
from dataflow.lang.matrix import Matrix
from dataflow.lang.places import Element, Items, snapshot
from dataflow.lang.scalars import expression, is_number, loaded
from dataflow.lang.types import MatrixType, is_by_reference, read_annotation

_CHANGE_A_LIST = ("append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort")


class Func:
    """A function for kernels to call. It is inlined, and takes its arguments by value unless they are templates."""

    def __init__(self, function: Any, in_python_too: bool = False) -> None:
        update_wrapper(self, function)
        self.function, self.source, self.in_python_too = function, source_of(function), in_python_too

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (translator := tracing.active()) is not None:
            return translator.inlined(self.function, args, kwargs, self.source)
        if not self.in_python_too:
            raise TaichiSyntaxError(
                f"{self.function.__name__} is a ti.func, so only kernels can call it. Mark it @ti.kernel or @ti.pyfunc."
            )
        return self.function(*args, **kwargs)


def as_declared(value: Any, annotation: Any) -> Any:
    if isinstance(annotation, MatrixType):
        return annotation(value)
    return functions.cast(value, annotation) if is_type(annotation) else value


def map_numbers(example: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to each number in it, in order."""
    if isinstance(example, Matrix):
        return example.like(map(change, example.entries))
    if isinstance(example, tuple | list):
        return tuple(map_numbers(item, change) for item in example)
    return change(example) if is_number(example) else example


class _Returns:
    """Where the several returns of one call meet. Their types are promoted, so they are only known at the end."""

    def __init__(self) -> None:
        self.cells: list[ir.Container] = []
        self.outline: Any = None
        self.example: Any = None


class Translator(Loops):
    def __init__(self) -> None:
        super().__init__()
        self.returns: dict[int, _Returns] = {}
        self.store_result: Callable[[Any], None] = lambda value: None
        self.bare_call: ast.expr | None = None

    def changing(self, node: ast.AST) -> set[str]:
        return set()  # variables are cells

    def returning(self) -> set[str]:
        return set()

    # Statements

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, source) if self.is_static(source):
                value = self.evaluate(source)
                for target in targets:
                    self.bind_item(target, value)
            case ast.AnnAssign(target, annotation, initial) if initial is not None:
                self.assignment([target], as_declared(self.evaluate(initial), self.evaluate(annotation)))
            case ast.If(test, then, otherwise):
                self.branch(test, then, otherwise)
            case ast.While():
                with self.deeper():
                    super().statement(node)
            case ast.Assert(test, note):
                self.assertion(test, note)
            case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
                for target in targets:
                    del self.scope.bindings[ast.unparse(target)]
            case ast.Raise() | ast.FunctionDef():
                raise CodeError(f"kernels have no {'raise' if isinstance(node, ast.Raise) else 'inner def'}")
            case _:
                self.bare_call = node.value if isinstance(node, ast.Expr) else None
                super().statement(node)
        if self.depth == 0 and isinstance(node, ast.For):
            self.accesses.collect()

    def branch(self, test: ast.expr, then: Sequence[ast.stmt], otherwise: Sequence[ast.stmt]) -> None:
        condition = self.condition(test)
        if self.is_static(test):
            if not isinstance(condition, Const):
                raise CodeError("ti.static needs a value that is known when compiling, such as a template argument")
            self.run(then if condition.value else otherwise)
            return
        with self.deeper():
            self.scope.branch(condition, (), partial(self.run, then), partial(self.run, otherwise))

    def assertion(self, test: ast.expr, note: ast.expr | None) -> None:
        condition = self.condition(test)
        text = [ast.unparse(test)] if note is None else printing.message(self.emitter, self.evaluate(note))
        self.emitter.check(condition, TaichiAssertionError, "fails its assertion: ", *text)

    # Calls

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        """Whatever is not the language's own is plain Python, which runs now, on the kernel's values."""
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if function is print:
            return printing.emit_print(self.emitter, *args, **kwargs)
        if isinstance(function, Closure):
            return self.inlined(function, args, kwargs)
        if isinstance(function, typeclass):
            return functions.cast(args[0] if len(args) == 1 else args, function)
        if isinstance(owner, str) and name == "format" and self.holds_dynamic((args, kwargs)):
            return printing.formatted(owner, args, kwargs)
        if isinstance(owner, list) and name in _CHANGE_A_LIST:
            if self.depth != (owner.depth if isinstance(owner, Items) else 0):
                raise CodeError("the length of a list is fixed when compiling, so it can only change in a static loop")
            args = [self.declared("item", snapshot(arg)) for arg in args] if name in ("append", "extend") else args
        is_builtin = any(function is builtin for builtin in functions.BUILTINS)
        if is_builtin and (self.holds_dynamic(args) or any(isinstance(arg, Matrix) for arg in args)):
            function = functions.BUILTINS[function]
        self.result_is_used = node is not self.bare_call or not name.startswith("atomic_")
        try:
            return function(*args, **kwargs)
        finally:
            self.result_is_used = True

    def bind_parameter(self, name: str, value: Any, annotation: Any) -> None:
        annotation = read_annotation(annotation, self.frame.function)
        if not is_by_reference(annotation):
            value = self.declared(name, as_declared(snapshot(value), annotation))
        self.scope.bind(name, value)

    def leave(self, value: Any) -> None:
        if len(self.frames) == 1:
            self.store_result(value)
            super().leave(None)
        else:
            declared = None if value is None else read_annotation(self.frame.return_annotation, self.frame.function)
            super().leave(as_declared(snapshot(value), declared))

    def keep_result(self, value: Any) -> None:
        returns = self.returns.setdefault(len(self.frames), _Returns())
        numbers: list[Any] = []

        def noted(number: Any) -> int:
            numbers.append(number)
            return 0

        outline = repr(map_numbers(value, noted))
        if returns.outline not in (None, outline):
            raise CodeError("every path through a function must return the same kind of value")
        returns.outline, returns.example = outline, value
        for at, new in enumerate(map(expression, numbers)):
            if at == len(returns.cells):
                returns.cells.append(ir.Container(self.emitter.fresh("result"), new.dtype, kind="cell"))
            returns.cells[at] = replace(returns.cells[at], dtype=promoted(returns.cells[at].dtype, new.dtype))
            self.emitter.emit(ir.Store(ir.Element(returns.cells[at].name), new))

    def kept_result(self) -> Any:
        returns = self.returns.pop(len(self.frames))
        body = self.emitter.block.pop()
        for statement in (*map(ir.Allocate, returns.cells), body):
            self.emitter.emit(statement)
        cells = iter(returns.cells)
        return map_numbers(returns.example, lambda _: loaded(Element(self.emitter, ir.Element(next(cells).name))))
