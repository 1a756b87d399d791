"""The Python of DaCe's tasklets, transitions and reductions, in our tasklet language.

DaCe prints that Python as C++. So it may call the functions of DaCe's C++ runtime, and its integers follow C's rules.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from dataflow.compiler.algebra.parse import ExpressionError, syntax_tree
from dataflow.compiler.python.expressions import library_name
from dataflow.dtypes import NAMES

Types = Mapping[str, np.dtype]

_HELPERS = {
    "PyMod": "a % b", "CMod": "fmod(a, b)", "PyFloor": "a // b",
    "py_mod": "a % b", "py_floor": "a // b", "cpp_mod": "fmod(a, b)", "ipow": "a ** b", "ifloor": "int(floor(a))",
    "np_float_pow": "(dace.float64(1) * a) ** b", "reciprocal": "1 / a", "sign_numpy_2": "sign(a)", "ROUND": "round(a)",
    "heaviside": "0 if a < 0 else 1 if a > 0 else b if a == 0 else a", "ldexp": "a * exp2(b // 2) * exp2(b - b // 2)",
    "lcm": "abs(a // gcd(a, b) * b) if a else 0", "re": "real(a)", "im": "imag(a)", "IfExpr": "b if a else c",
    "ITE": "b if a else c", "Eq": "a == b", "Ne": "a != b", "Lt": "a < b", "Le": "a <= b", "Gt": "a > b",
    "Ge": "a >= b", "AND": "a and b", "And": "a and b", "OR": "a or b", "Or": "a or b", "Not": "not a",
    "BitwiseAnd": "a & b", "BitwiseOr": "a | b", "BitwiseXor": "a ^ b", "BitwiseNot": "~a", "LeftShift": "a << b",
    "RightShift": "a >> b", "double": "dace.float64(a)",
}  # fmt: skip
_PAIR = {"val": "real(a)", "idx": "int(imag(a))"}
"""`argmin` and `argmax` reduce a struct of a value and an index. The two parts of a complex128 hold those exactly."""
_CONSTANTS = {"inf": "math.inf", "INFINITY": "math.inf", "nan": "math.nan", "NAN": "math.nan", "M_PI": "math.pi"}
_AS_IN_C = {ast.Div: "(a - fmod(a, b)) // b", ast.Mod: "fmod(a, b)"}
_CASTS = {name: np.dtype(name) for name in NAMES.split()}
_KEEP_INTEGERS = {"abs", "Abs", "min", "max", "Min", "Max", "int_floor", "int_ceil", "fmod", "gcd"}
_INT32, _INT64, _FLOAT64 = map(np.dtype, ("int32", "int64", "float64"))


def _filled(template: str, *args: ast.expr) -> ast.expr | None:
    """The template with these for `a`, `b` and `c`. None if it takes another number of them."""
    tree, values = ast.parse(template, mode="eval").body, dict(zip("abc", args, strict=False))
    holes = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & set("abc")
    if holes != values.keys() or len(args) > 3:
        return None
    if sum(1 for arg in args for _ in ast.walk(arg)) > 2000:  # a template that repeats a hole doubles at each level
        raise ExpressionError("an expression is too large. Split it into several statements.")

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return copy.deepcopy(values.get(node.id, node))

    filled: ast.expr = Fill().visit(tree)
    return filled


def _cast(dtype: np.dtype, value: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("dace"), dtype.name), [value], [])


class _Translator(ast.NodeTransformer):
    def __init__(self, types: Types, as_in_c: tuple[type, ...]) -> None:
        self.types, self.as_in_c, self.changed = dict(types), as_in_c, False

    def type_of(self, node: ast.expr) -> np.dtype:
        """Enough of C's type to tell integers from the rest, and narrow ones from `int`."""
        match node:
            case ast.Constant(int()):
                return _INT32
            case ast.Name(name) | ast.Subscript(ast.Name(name)):
                return self.types.get(name, _FLOAT64)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return _CASTS["bool"]
            case ast.Call(function, _) if (cast := library_name(function)) in (*_CASTS, "int"):
                return _CASTS.get(cast or "", _INT64)
            case ast.Call(function, parts) if library_name(function) in _KEEP_INTEGERS:
                pass
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
                parts = [left, right]
            case ast.UnaryOp(_, operand):
                parts = [operand]
            case _:
                return _FLOAT64
        kinds = [self.type_of(part) for part in parts]
        return max(kinds, key=lambda kind: (kind.kind in "fc", kind.itemsize), default=_FLOAT64)

    def declare_variables(self, tree: ast.AST) -> None:
        """A variable is an integer if all that is assigned to it is."""
        stores: list[tuple[ast.expr, ast.expr]] = []
        for node in ast.walk(tree):
            match node:
                case ast.AnnAssign(ast.Name(name), annotation):
                    self.types.setdefault(name, self.type_of(ast.Call(annotation, [], [])))
                case ast.Assign(targets, value):
                    stores += [(target, value) for target in targets]
                case ast.AugAssign(target, _, value):
                    stores.append((target, value))
                case ast.For(target, ast.Call(ast.Name("range"))):
                    stores.append((target, ast.Constant(0)))
        own = [(to.id, value) for to, value in stores if isinstance(to, ast.Name) and to.id not in self.types]
        self.types |= {name: _INT64 for name, _ in own}
        for name, value in own:  # a plain copy of a narrow integer is as narrow
            if isinstance(value, ast.Name | ast.Subscript) and [other for other, _ in own].count(name) == 1:
                self.types[name] = self.type_of(value)
        while found := {n for n, value in own if self.types[n].kind in "iub" and self.type_of(value).kind in "fc"}:
            self.types |= dict.fromkeys(found, _FLOAT64)

    def replaced(self, old: ast.expr, new: ast.expr | None) -> ast.expr:
        self.changed |= new is not None
        return new or old

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_constant = node.id in _CONSTANTS and node.id not in self.types
        return self.replaced(node, _filled(_CONSTANTS[node.id]) if is_constant else None)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        return self.replaced(node, _filled(_PAIR[node.attr], node.value) if node.attr in _PAIR else None)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Call(ast.Name("decltype"), [ast.Name(name)]), [value]) if name in self.types:
                return self.replaced(node, _cast(self.types[name], value))
            case ast.Call(ast.Name("_val_and_idx"), [], named) if len(named) == 2:
                if (parts := {word.arg: word.value for word in named}).keys() == _PAIR.keys():
                    return self.replaced(node, _filled("complex(a, b)", parts["val"], parts["idx"]))
        template = _HELPERS.get(library_name(node.func) or "")
        return self.replaced(node, _filled(template, *map(self.promoted, node.args)) if template else None)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Pow):
            match node.right:  # a power with a literal exponent needs no call
                case ast.Call(cast, [ast.Constant(int(exponent))]) if library_name(cast) == "complex128":
                    if self.type_of(node.left) == _CASTS["complex128"]:
                        node.right = self.replaced(node.right, ast.Constant(exponent))
        if not self.as_in_c:
            return node
        types = self.type_of(node.left), self.type_of(node.right)
        if any(dtype.kind in "fc" for dtype in types):
            return node
        node.left, node.right = self.promoted(node.left), self.promoted(node.right)
        if isinstance(node.op, self.as_in_c):
            return self.replaced(node, _filled(_AS_IN_C[type(node.op)], node.left, node.right))
        return node

    def promoted(self, node: ast.expr) -> ast.expr:
        """C computes in nothing narrower than `int`. Python's comparisons count as integers already."""
        is_narrow = self.type_of(node).itemsize < 4 and not isinstance(node, ast.Compare)
        return self.replaced(node, _cast(_INT32, node) if is_narrow and self.as_in_c else None)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Not) and self.type_of(node.operand).kind != "b":
            node.operand = self.promoted(node.operand)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        exact = all(self.type_of(side).kind in "iub" for side in (node.target, node.value))
        if not exact or not isinstance(node.op, self.as_in_c):
            return node
        return ast.Assign([node.target], self.visit_BinOp(ast.BinOp(node.target, node.op, node.value)), lineno=0)


def _translated(text: str, translator: _Translator, declared: Types) -> str:
    with suppress(SyntaxError):  # which is for validation to report
        tree = syntax_tree(text, "exec")
        translator.declare_variables(tree)
        read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        indexed = {ast.unparse(node.value) for node in ast.walk(tree) if isinstance(node, ast.Subscript)}
        typed = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        names = [name for name in declared if name in read - indexed and f"decltype({name})" not in typed]
        tree = translator.visit(tree)
        if translator.changed or names:
            return "".join(f"{name}: dace.{declared[name].name}\n" for name in names) + ast.unparse(tree)
    return text


def tasklet_code(text: str, types: Types, outputs: Types) -> str:
    """`types` has the connectors and the symbols. An output has its container's type even while the code runs.

    DaCe's NumPy front end names its outputs with two underscores. Such code means what NumPy means; any other was
    written for DaCe, and means what C does.
    """
    from_numpy = bool(outputs) and all(name.startswith("__") for name in outputs)
    return _translated(text, _Translator(types, () if from_numpy else (ast.Div, ast.Mod)), outputs)


def expression_code(text: str, types: Types) -> str:
    """A condition, an assigned value, a loop's statement or a reduction."""
    return _translated(text, _Translator(types, (ast.Div,)), {})
