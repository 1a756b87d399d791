"""Makes the code of a tasklet independent of the program around it."""

from __future__ import annotations

import ast
import copy
import math
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow.compiler.python.functions import FUNCTIONS, MODULES
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.source import Definition, definition_of
from dataflow.compiler.python.typed import CodeError
from dataflow.dtypes import typeclass
from dataflow.numpy_frontend.boundary.guards import Jitted, is_users
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.core.values import is_dynamic

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker

UNDEFINED = object()


def root_of(node: ast.expr) -> ast.expr:
    """`a` for `a.b.c`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def value_named(walker: Walker, node: ast.expr) -> Any:
    """What a name or a chain of attributes means in the program. `UNDEFINED` if nothing, and for other expressions."""
    if not isinstance(root := root_of(node), ast.Name):
        return UNDEFINED
    try:
        value = walker.lookup(root.id)
    except NameError:
        return UNDEFINED
    return value if root is node else walker.evaluate(node)


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _number(value: Any) -> str:
    if isinstance(value, np.generic):
        return f"np.{'bool_' if value.dtype == bool else value.dtype.name}({_number(value.item())})"
    if isinstance(value, complex):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    return repr(value) if isinstance(value, int) or math.isfinite(value) else f"float('{value}')"


def _function(value: Any) -> str | None:
    """What a tasklet calls a type, or a function of NumPy's or Python's."""
    value = value.type if isinstance(value, typeclass) else value
    if isinstance(value, type) and issubclass(value, np.generic):
        return "np.bool_" if value is np.bool_ else f"np.{np.dtype(value).name}"
    if not isinstance(value, np.ufunc | BuiltinFunctionType) or value.__name__ not in FUNCTIONS:
        return None
    module = "np" if isinstance(value, np.ufunc) else MODULES.get(value.__module__)
    return f"{module}.{value.__name__}" if module else value.__name__


class Closing(ast.NodeTransformer):
    """Writes the program's constants into code, and collects the other values that the code takes from there."""

    def __init__(self, walker: Walker, own: Iterable[str], code: ast.AST) -> None:
        self.walker, self.own = walker, set(own)
        self.taken = self.own | {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}
        self.values: dict[str, Any] = {}
        """Numbers that only a run knows, and arrays, by their names in the code."""

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        if not isinstance(root := root_of(node), ast.Name) or root.id in self.own:
            return self.generic_visit(node)
        if isinstance(owner := value_named(self.walker, root), ModuleType) and owner.__name__ in MODULES:
            root.id = root.id if root.id in MODULES else MODULES[owner.__name__]
            return node
        return self.standing_for(node, value_named(self.walker, node))

    visit_Attribute = visit_Name

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """A variable of the program that is no function does not hide one of a tasklet's, such as `max`."""
        if isinstance(node.func, ast.Name):
            callee = value_named(self.walker, node.func) if node.func.id not in self.own else UNDEFINED
            if isinstance(callee, Closure | Jitted) or (
                is_users(callee) and not str(callee.__module__).startswith("dataflow")
            ):
                raise CodeError(f"a tasklet cannot call the function {node.func.id!r}. Call it outside the tasklet.")
            name = _function(callee)
            return ast.Call(_parsed(name) if name else node.func, [self.visit(one) for one in node.args], node.keywords)
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        is_item = self.own.isdisjoint(names) and isinstance(value_named(self.walker, node.value), tuple | list | dict)
        if is_item and not is_dynamic(self.walker.evaluate(node.slice)):
            return self.standing_for(node, self.walker.evaluate(node))
        return self.generic_visit(node)

    def standing_for(self, node: ast.expr, value: Any) -> ast.expr:
        if is_scalar(value) and not is_dynamic(value):
            return _parsed(_number(value))
        if is_scalar(value) or isinstance(value, Array | list | tuple):
            name = node.id if isinstance(node, ast.Name) else self.unused(getattr(node, "attr", "value"))
            self.values[name] = value
            return ast.Name(name, ast.Load())
        return _parsed(text) if (text := _function(value)) else node

    def unused(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name


def as_lambda(function: Any) -> ast.Lambda:
    """A copy of the syntax of a lambda, of its text, or of a function that is one `return`."""
    if isinstance(function, FunctionType):
        function = definition_of(function)
    tree = (
        _parsed(function)
        if isinstance(function, str)
        else function.definition
        if isinstance(function, Closure)
        else function
    )
    match copy.deepcopy(tree) if isinstance(tree, Definition) else None:
        case ast.Lambda() as found:
            return found
        case ast.FunctionDef(_, given, [ast.Return(result)] | [ast.Expr(ast.Constant()), ast.Return(result)]) if result:
            return ast.Lambda(
                ast.arguments([], [ast.arg(one.arg) for one in given.args], None, [], [], None, []), result
            )
    raise CodeError("this takes a lambda, or a function that is a single return statement")


def lambda_text(walker: Walker, function: Any) -> str:
    """The text of a reduction."""
    tree = as_lambda(function)
    closing = Closing(walker, (one.arg for one in tree.args.args), tree)
    tree.body = closing.visit(tree.body)
    for name in closing.values:
        raise CodeError(f"a reduction can use only its two arguments and constants, but this one reads {name!r}")
    return ast.unparse(tree)
