"""Functions that round to integers.

Here are sympy's `floor` and `ceiling`, printed over one denominator: `ceiling((N - 2)/32)`, not `ceiling(N/32 - 1/16)`.

They are named as sympy's are, since it sorts and hashes expressions by the names of their classes.
"""

from typing import Any

import sympy

from dataflow.compiler.algebra import as_poly, poly


class _OneDenominator:
    args: tuple[Any, ...]

    def __eq__(self, other: object) -> bool:
        return type(other).__name__ == type(self).__name__ and getattr(other, "args", None) == self.args

    def __hash__(self) -> int:
        return hash((type(self).__name__, *self.args))

    def _sympystr(self, printer: Any) -> str:
        dividend, divisor = self.args[0].as_numer_denom()
        if not self.args[0].is_Add or not divisor.is_Integer or divisor == 1:
            return f"{type(self).__name__}({printer._print(self.args[0])})"
        return f"{type(self).__name__}(({printer._print(dividend)})/{divisor})"


class floor(_OneDenominator, sympy.floor):
    pass


class ceiling(_OneDenominator, sympy.ceiling):
    pass


class ceil_log(sympy.Function):
    """`ceil_log(N, 2)` is the least `k >= 0` with `2**k >= N`. Unlike `ceiling(log(N, 2))`, it has a value at 0."""

    is_integer = is_nonnegative = True

    @classmethod
    def eval(cls, value: Any, base: Any) -> Any:
        if value.is_Integer and base.is_Integer:
            return sympy.Integer(poly.ceil_log(as_poly(int(value)), as_poly(int(base))).offset)
        return None
