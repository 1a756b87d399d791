"""What the values of a kernel are, and how they are indexed, assigned and updated."""

import ast
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import BOOL, INT64, Const, Expr, Op
from dataflow.compiler.algebra import Poly, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, non_negative
from dataflow.compiler.python.arithmetic import PYTHON_OPERATORS
from dataflow.compiler.python.control_flow import logic_arms
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.evaluation import OPERATIONS
from dataflow.compiler.python.objects import Objects
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.lang import functions, printing
from dataflow.lang.fields.access import Accesses, layout_of
from dataflow.lang.fields.scalar_fields import Field, ScalarField
from dataflow.lang.iteration import static
from dataflow.lang.matrix import Matrix, as_matrix, common_shape, each
from dataflow.lang.places import Array, Chosen, FieldElement, Items, Place, snapshot, variable
from dataflow.lang.scalars import Scalar, Value, as_truth, converted, described, expression, is_number, result, unified
from dataflow.lang.structure import Row

INDEXED = (Field, Array)
_REDUCING = ("add", "subtract", "bitwise_and", "bitwise_or", "bitwise_xor")


def _zero_like(number: Any) -> Any:
    return Value(Const(0, number.read().dtype)) if isinstance(number, Scalar) else 0 * number


class Values(Objects):
    """The first of the translator's three layers. `Loops` adds `for`, and `Translator` other statements and calls."""

    def __init__(self) -> None:
        super().__init__(Scope(Emitter()))
        self.accesses = Accesses(self.emitter)
        self.depth = 0
        """How many loops and branches of the running kernel stand around this point."""
        self.result_is_used = True
        self._warnings: set[tuple[tuple[str, int], str]] = set()

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def warn(self, message: str) -> None:
        """About the line being translated: once, however often that is unrolled or inlined."""
        if (place := self.emitter.origin.place or ("a kernel", 0), message) not in self._warnings:
            self._warnings.add((place, message))
            warnings.warn_explicit(message, SyntaxWarning, *place)

    # Expressions

    def is_dynamic(self, value: Any) -> bool:
        if isinstance(value, Matrix):
            return any(isinstance(entry, Scalar) for entry in value.entries)
        return isinstance(value, Scalar | printing.Text)

    def from_scalar(self, value: Typed) -> Any:
        return result(value.expr)

    def truth_of(self, value: Any) -> Expr:
        if isinstance(value, Matrix):
            raise CodeError(f"{value.description} is neither true nor false. Use .all() or .any().")
        return as_truth(expression(value)) if self.is_dynamic(value) else Const(bool(value), BOOL)

    def operate(self, name: str, *operands: Any) -> Any:
        if name == "remainder" and isinstance(operands[0], str) and self.holds_dynamic(operands[1]):
            return printing.interpolated(*operands)
        if any(isinstance(operand, INDEXED) for operand in operands):
            raise TypeError("a field or an array is not a number. Index it, with [None] if it has no dimensions.")
        if any(isinstance(operand, Scalar) for operand in operands):
            operands = tuple(as_matrix(one) if isinstance(one, np.ndarray) else one for one in operands)
        return PYTHON_OPERATORS[name](*operands)

    def choose(self, condition: Expr, then: Callable[[], Typed], otherwise: Callable[[], Typed]) -> Typed:
        with self.deeper():
            return super().choose(condition, then, otherwise)

    def either(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Only the chosen side is computed."""
        with self.deeper():
            first, a = self.emitter.apart(lambda: snapshot(then()))
            second, b = self.emitter.apart(lambda: snapshot(otherwise()))
        if self.emitter.is_harmless(first + second):
            self.emitter.block += first + second
            return functions.select(result(condition), a, b)
        with self.emitter.nested():
            types = each(lambda x, y: functions.select(result(condition), x, y), a, b)
        joined = self.declared("chosen", each(lambda one: Value(converted(0, one.read().dtype)), types))

        def finish(block: list[Any], value: Any) -> None:
            self.emitter.block += block
            self.assign_through(joined, value)

        self.scope.branch(condition, (), partial(finish, first, a), partial(finish, second, b))
        return snapshot(joined)

    def conditional(self, node: ast.IfExp) -> Any:
        """`a if c else b`. Even if `c` is known when compiling, the types of both sides are promoted."""
        condition = self.condition(node.test)
        if not isinstance(condition, Const):
            return self.either(condition, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))
        taken, other = (node.body, node.orelse) if condition.value else (node.orelse, node.body)
        value = self.evaluate(taken)
        if (is_number(value) or isinstance(value, Matrix)) and not self.is_static(node.test):
            with suppress(Exception), self.deeper():  # it need not even make sense
                zeros = self.emitter.apart(lambda: each(_zero_like, self.evaluate(other)))[1]
                if isinstance(zeros, Matrix) == isinstance(value, Matrix):
                    return functions.select(True, value, zeros)
        return value

    def is_static(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Call):
            return False
        name = node.func
        while isinstance(name, ast.Attribute):
            name = name.value
        return isinstance(name, ast.Name) and self.evaluate(node.func) is static

    def first_deciding(self, both: bool, operands: Sequence[ast.expr]) -> Any:
        """`and` or `or`: 1 or 0, unless Python's own values decide it. Matrices are combined entry by entry."""
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        rest = partial(self.first_deciding, both, operands[1:])
        if isinstance(first, Matrix):
            return (operator.and_ if both else operator.or_)(first != 0, rest() != 0)
        if not isinstance(first, Scalar):
            return rest() if bool(first) == both else first
        arms = logic_arms(both, lambda: Typed(self.truth_of(rest())), lambda: Typed(converted(not both, BOOL)))
        return result(self.choose(self.truth_of(first), *arms).expr)

    def evaluate(self, node: ast.expr) -> Any:
        if isinstance(node, ast.IfExp):
            return self.conditional(node)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            operand = self.evaluate(node.operand)
            return functions.logical_not(operand) if isinstance(operand, Scalar | Matrix) else not operand
        return super().evaluate(node)

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(left, Matrix) or isinstance(right, Matrix):
            left, right = as_matrix(left), as_matrix(right)
            if not isinstance(kind, ast.Is | ast.IsNot | ast.In | ast.NotIn):
                return self.operate(OPERATIONS[type(kind)], left, right)
        return super().compared(kind, left, right)

    def text(self, parts: list[str | tuple[Any, str]]) -> Any:
        return printing.Text(snapshot(parts)) if self.holds_dynamic(parts) else super().text(parts)

    def items(self, value: Any) -> list[Any]:
        if isinstance(value, Matrix) and value.m == 1:
            return list(value.entries) if value.is_in_kernel else value.values()
        if isinstance(value, (Scalar, Matrix, *INDEXED)):
            raise TypeError(f"{described(value)} cannot be unpacked, or looped over when compiling")
        return super().items(value)

    # Indexing

    def indices(self, key: Any, owner: Any = None) -> list[Poly]:
        """Vectors and lists among the indices are spread out. `owner` is the field or node, if they index one."""
        if key is None:
            return []
        if isinstance(key, Matrix | tuple | list):
            return [at for item in self.items(key) for at in self.indices(item, owner)]
        if not is_number(key):
            raise TypeError(f"an index must be an integer, not {described(key)}. Kernels have no slices.")
        if isinstance(key, int | np.integer):
            return [as_poly(int(key))]
        if (value := expression(key)).dtype.kind == "f":
            self.warn("a float index is truncated. Use // or int().")
        self.emitter.require_int64(value, IndexError, "uses an index of 2**63 or more")
        return [self.as_subscript(value, owner is not None and layout_of(owner).is_wide)]

    def as_subscript(self, value: Expr, is_wide: bool = False) -> Poly:
        """A symbol whose definition is marked for `widen_indices`.

        If the valid range `is_wide`, beyond 32 bits, the bounds check would not catch an index that overflows.
        """
        if (known := as_index(wide := converted(value, INT64))) is not None:
            return known
        marked = Op("wide_subscript" if is_wide else "subscript", (wide,), INT64)
        self.emitter.emit(ir.Let(name := self.emitter.fresh("index"), marked))
        return var(name)

    def subscript(self, owner: Any, key: Any, spelling: str = "a field") -> Any:
        if isinstance(owner, Array):
            return owner.at(self.indices(key), spelling)
        index = self.indices(key, owner)
        if len(index) == len(owner.shape) - 1 and owner.parent().kind == "dynamic":
            return Row(owner, key)
        if len(index) != len(owner.shape):
            raise IndexError(f"{spelling} has {len(index)} indices, but the field has {len(owner.shape)} dimensions")
        if isinstance(owner, ScalarField):
            return FieldElement(self.accesses, owner, index, spelling)
        entries = (FieldElement(self.accesses, entry, index, spelling) for entry in owner.entries)
        return Matrix.of(owner.n, owner.m, owner.ndim, entries)

    def assign_element(self, owner: Any, key: Any, value: Any) -> None:
        """`owner[key] = value`, from plain Python that a kernel has called."""
        self.assign_through(self.subscript(owner, key), snapshot(value))

    def require_below(self, at: Any, size: int, what: str) -> None:
        (index,) = self.indices(at)
        self.emitter.check(non_negative(index, size - 1 - index), IndexError, "uses the index ", index, f" in {what}")

    def entry_at(self, entries: Sequence[Any], at: Scalar) -> Any:
        """The entry at a position that is only known when the kernel runs."""
        position = Value(converted(at, INT64))
        if (shape := common_shape(*entries)) is None:
            return Chosen(self.emitter, entries, position)
        return shape.like(
            Chosen(self.emitter, same, position) for same in zip(*(e.entries for e in entries), strict=True)
        )

    def get_item(self, owner: Any, key: Any, node: ast.Subscript) -> Any:
        if isinstance(owner, INDEXED):
            return self.subscript(owner, key, ast.unparse(node))
        if isinstance(owner, Scalar):
            raise TypeError(f"{ast.unparse(node.value)} is a number, so it cannot be indexed")
        if isinstance(owner, list | tuple) and isinstance(key, Scalar):
            if not owner or not (all(map(is_number, owner)) or all(isinstance(item, Matrix) for item in owner)):
                raise CodeError(f"the index in {ast.unparse(node)} must be known when compiling. Loop with ti.static.")
            self.require_below(key, len(owner), f"a list of {len(owner)}")
            return self.entry_at(owner, key)
        if isinstance(owner, np.ndarray) and self.holds_dynamic(key):
            raise CodeError(f"{ast.unparse(node.value)} is a constant here. Pass it as a ti.ext_arr() argument.")
        return owner[key]

    # Assigning

    def declared(self, name: str, value: Any) -> Any:
        """New variables with this value. What is not made of numbers is only given a name."""
        if is_number(value):
            return variable(self.emitter, name, value)
        if isinstance(value, Matrix):
            return value.like(variable(self.emitter, name, Value(entry)) for entry in unified(*value.values()))
        if type(value) is tuple:
            return tuple(self.declared(name, item) for item in value)
        if isinstance(value, list):
            items = Items(self.declared(name, item) for item in value)
            items.depth = self.depth
            return items
        return value

    def assignment(self, targets: Sequence[ast.expr], value: Any) -> None:
        super().assignment(targets, snapshot(value))

    def bind(self, name: str, value: Any) -> None:
        if (binding := self.scope.bindings.get(name)) is None:
            self.scope.bind(name, self.declared(name, value))
        else:
            self.assign_through(binding.value, value, repr(name))

    def bind_item(self, target: ast.expr, item: Any) -> None:
        """Name a value as it is: nothing is copied, and what was known when compiling stays so."""
        if isinstance(target, ast.Name):
            self.scope.bind(target.id, item)
        elif isinstance(target, ast.Tuple | ast.List):
            for one, part in self.paired(target.elts, item):
                self.bind_item(one, part)
        else:
            raise CodeError(f"{ast.unparse(target)} is not a name")

    def set_item(self, owner: Any, key: Any, value: Any, node: ast.Subscript) -> None:
        self.assign_through(self.get_item(owner, key, node), value, ast.unparse(node))

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        self.assign_through(getattr(owner, name), value, f"the attribute {name!r}")

    def pairs(self, target: Any, value: Any, what: str) -> list[tuple[Place, Any]]:
        """Each place in the target, with its part of the value."""
        if isinstance(target, Matrix):
            common_shape(target, value := as_matrix(value))
            target = target.entries
            value = value.entries if isinstance(value, Matrix) else [value] * len(target)
        if isinstance(target, Place):
            if not is_number(value):
                raise CodeError(f"{what} holds a number, so it cannot take {described(value)}")
            return [(target, value)]
        if not isinstance(target, list | tuple):
            raise CodeError(f"{what} is fixed when compiling, so it cannot be assigned. Use a new variable or a field.")
        if len(parts := self.items(value)) != len(target):
            raise CodeError(f"{what} holds {len(target)} items, so it cannot take {len(parts)}")
        return [pair for one, part in zip(target, parts, strict=True) for pair in self.pairs(one, part, what)]

    def assign_through(self, target: Any, value: Any, what: str = "the target") -> None:
        for place, part in self.pairs(target, value, what):
            place.set(part, what)

    def update_through(self, target: Any, name: str, value: Any, what: str = "the target") -> Any:
        """Returns what the target held, if the caller looks at that: reading it keeps a loop in order."""
        pairs = self.pairs(target, snapshot(value), what)
        old = snapshot(target) if self.result_is_used else None
        for place, part in pairs:
            place.update(name, part, what)
        return old

    def augment(self, target: ast.expr, name: str, source: ast.expr) -> None:
        place, value, what = self.evaluate(target), self.evaluate(source), ast.unparse(target)
        if name in _REDUCING and not isinstance(place, list | tuple):
            for one, part in self.pairs(place, snapshot(value), what):
                one.update(name, part, what)
        else:
            self.assign_through(place, self.operate(name, place, value), what)
