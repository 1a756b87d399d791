"""Statements on scalars, as tasklets have them."""

import ast
import builtins
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from codegen.c_operations import C_TYPES
from codegen.expr import FALSE, TRUE, negated
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python import typed
from dataflow.compiler.python.control_flow import Iteration, control_flow, range_of
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.expressions import OPERATORS, Expressions, library_name, unsupported
from dataflow.compiler.python.functions import FUNCTIONS, MODULES
from dataflow.compiler.python.printing import printf
from dataflow.compiler.python.typed import CodeError, Typed

_TYPES = (*C_TYPES, "bool_", "int", "float", "complex")
_NEED_MORE_THAN_TEXT = (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError, ExceptionGroup)
_MOST_UNROLLED = 10_000


def _unrolled_size(node: ast.AST) -> int:
    """How many statements there are once every loop over a tuple or a list is written out."""
    if isinstance(node, ast.For) and isinstance(node.iter, ast.Tuple | ast.List):
        return len(node.iter.elts) * sum(map(_unrolled_size, node.body)) + sum(map(_unrolled_size, node.orelse))
    inner = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt))
    return 1 + sum(map(_unrolled_size, inner))


def names_assigned(*trees: ast.AST) -> set[str]:
    return {n.id for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


class Statements(Expressions):
    """A subclass says what storing to a name or an element does."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.annotations: dict[str, Callable[..., Typed]] = {}
        """The cast for each variable that was declared with a type."""

    @abstractmethod
    def assign(self, name: str, value: Typed) -> None: ...

    @abstractmethod
    def store(self, target: ir.Element, value: Typed) -> None: ...

    def changing(self, node: ast.AST) -> set[str]:
        return names_assigned(node)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if not self.scope.reachable:
                return
            try:
                self.statement(statement)
            except CodeError as error:
                error.line = error.line or statement.lineno
                raise

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, source):
                value = self.unpacked(source)
                for target in targets:
                    self.assign_to(target, value)
            case ast.AnnAssign(ast.Name(name) as target, annotation, initial):
                if (kind := library_name(annotation)) not in _TYPES:
                    raise CodeError(f"{ast.unparse(annotation)!r} is not a type of number, such as dataflow.float32")
                self.annotations[name] = FUNCTIONS[kind]
                if initial is not None:
                    self.assign_to(target, self.evaluate(initial))
            case ast.AugAssign(ast.Name(name) as target, operator, source) if type(operator) in OPERATORS:
                result = self.operate(OPERATORS[type(operator)], self.lookup(name), self.evaluate(source))
                self.assign_to(target, result)
            case ast.AugAssign(ast.Subscript() as target, operator, source) if type(operator) in OPERATORS:
                self.update(self.addressed(target), OPERATORS[type(operator)], source)
            case ast.If(test, [ast.Raise() as raising], []):  # as one check, which proofs can remove or move
                condition = negated(self.condition(test))
                with self.emitter.nested() as block:
                    fault = self.fault(raising)
                if block:
                    self.emitter.emit(ir.Branch(negated(condition), (*block, ir.Check(FALSE, fault))))
                elif condition != TRUE:
                    self.emitter.emit(ir.Check(condition, fault))
            case ast.Raise():
                self.emitter.emit(ir.Check(FALSE, self.fault(node)))
            case ast.For(_, ast.Tuple() | ast.List()) if (size := _unrolled_size(node)) > _MOST_UNROLLED:
                raise CodeError(
                    f"loops over tuples and lists are written out, and this one would make {size:,} statements, where "
                    f"the limit is {_MOST_UNROLLED:,}. Loop over range(...), and index a constant array."
                )
            case ast.If() | ast.While() | ast.For() | ast.Break() | ast.Continue():
                control_flow(self, node)
            case ast.Assert(test, note):
                text = str(note.value) if isinstance(note, ast.Constant) else ast.unparse(test)
                self.emitter.check(self.condition(test), AssertionError, f"fails its assertion: {text}")
            case ast.Expr(ast.Call(ast.Name("printf"), [ast.Constant(str(text)), *args], [])):
                self.emitter.emit(printf(text, [self.printed(arg) for arg in args]))
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Import(modules) if all(
                MODULES.get(m.asname or m.name, "") == MODULES.get(m.name) for m in modules
            ):
                pass
            case ast.Expr(source):
                self.evaluate(source)
            case _:
                raise unsupported(node)

    def printed(self, node: ast.expr) -> Typed | str:
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else self.evaluate(node)

    def fault(self, node: ast.Raise) -> ir.Fault:
        call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc or ast.Name(""), [], [])
        kind = getattr(builtins, call.func.id, None) if isinstance(call.func, ast.Name) else None
        if not (isinstance(kind, type) and issubclass(kind, Exception)) or issubclass(kind, _NEED_MORE_THAN_TEXT):
            raise CodeError("only Python's own exceptions can be raised, as in raise ValueError('why')")
        message: list[str | Poly] = []
        for part in (part for arg in call.args for part in (arg.values if isinstance(arg, ast.JoinedStr) else [arg])):
            match part:
                case ast.Constant(str(text)) if len(call.args) == 1:
                    message.append(text)
                case ast.FormattedValue(value, -1, None) if len(call.args) == 1:
                    message.append(self.emitter.index(self.evaluate(value), "a value in a message"))
                case _:
                    raise CodeError("an exception takes one text, which may show integers: f'there are {n}'")
        return ir.Fault(kind, tuple(message), self.emitter.origin)

    def update(self, target: ir.Element, operation: str, source: ast.expr) -> None:
        self.store(target, self.operate(operation, self.emitter.load("old", target), self.evaluate(source)))

    def unpacked(self, node: ast.expr) -> Typed | list[object]:
        return [self.unpacked(item) for item in node.elts] if isinstance(node, ast.Tuple) else self.evaluate(node)

    def assign_to(self, target: ast.expr, value: object) -> None:
        match target, value:
            case ast.Name(name), Typed() as number:
                self.assign(name, self.annotations[name](self.emitter, number) if name in self.annotations else number)
            case ast.Subscript() as subscript, Typed() as number:
                self.store(self.addressed(subscript), number)
            case ast.Tuple(targets), list(values) if len(targets) == len(values):
                for one, item in zip(targets, values, strict=True):
                    self.assign_to(one, item)
            case _:
                raise CodeError(f"cannot assign to {ast.unparse(target)!r}: each target takes one number")

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        assign = partial(self.assign_to, node.target)
        match node.iter:
            case ast.Tuple(items) | ast.List(items):
                for value in [self.unpacked(item) for item in items]:
                    if self.scope.reachable:
                        iteration(partial(assign, value))
            case ast.Call(ast.Name("range"), args, []) if isinstance(node.target, ast.Name):
                bounds = [self.range_argument(self.evaluate(arg)) for arg in args]
                with self.emitter.counters([node.target.id]) as (counter,):
                    span, position = range_of(self.emitter, bounds, counter)
                    body = partial(iteration, partial(assign, typed.index(position)))
                    self.scope.loop((self.scope, node), names, (counter, span), body)
            case _:
                raise CodeError(f"cannot loop over {ast.unparse(node.iter)!r}. Loop over range(...), and index.")

    def range_argument(self, value: Typed) -> Poly:
        if value.literal is None:
            self.emitter.require_int64(value.expr, OverflowError, "gives range an argument of 2**63 or more")
        return self.emitter.index(value, "an argument of range")
