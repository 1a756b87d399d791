"""What a kernel loops over, and what is decided when it is compiled."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from codegen.expr import Const
from dataflow.compiler.python.typed import CodeError
from dataflow.lang import tracing
from dataflow.lang.matrix import Matrix, Vector
from dataflow.lang.scalars import Reference, Scalar, described, is_number, loaded

__all__ = ["grouped", "loop_config", "ndrange", "parallelize", "serialize", "static", "static_assert", "static_print"]


class ndrange:
    """All indices of a box. Each argument is a size, or a pair of a start and a stop."""

    def __init__(self, *bounds: Any) -> None:
        self.bounds: list[tuple[Any, ...]] = []
        for given in bounds:
            pair = tuple(map(loaded, given if isinstance(given, tuple | list | Matrix) else (0, given)))
            if len(pair) != 2 or not all(map(is_number, pair)):
                raise TypeError(f"ndrange takes sizes, or pairs of a start and a stop, not {described(given)}")
            self.bounds.append(pair)

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return _indices([range(*map(operator.index, pair)) for pair in self.bounds])


def _indices(axes: list[range]) -> Iterator[tuple[int, ...]]:
    """`itertools.product` would list each axis first, however long."""
    if not axes:
        return iter([()])
    return ((first, *rest) for first in (axes[0] if all(axes) else ()) for rest in _indices(axes[1:]))


@dataclass(frozen=True)
class grouped:
    """Loop over a field or an `ndrange` with one vector for all the indices."""

    over: Any

    def __iter__(self) -> Iterator[Matrix]:
        if not isinstance(self.over, ndrange):
            raise CodeError("only the indices of an ndrange can be listed when compiling")
        return map(Vector, self.over)


def static(value: Any, *others: Any) -> Any:
    """The value as it is when compiling: a loop over it is unrolled, and assigning it makes an alias."""
    if others:
        return [static(one) for one in (value, *others)]
    if not isinstance(value, Scalar) or isinstance(value, Reference):
        return value
    if not isinstance(known := value.read(), Const):
        raise CodeError("ti.static needs a value that is known when compiling, such as a template argument")
    return known.value


def static_assert(condition: Any, message: str = "a static assertion failed") -> None:
    if not static(loaded(condition)):
        raise AssertionError(message)


def static_print(*values: Any, **options: Any) -> None:
    print(*values, **options)


def loop_config(*, serialize: bool = False, parallelize: int | None = None, **hints: Any) -> None:
    """For the next loop. `serialize`, or one thread, makes it run in order; the rest are left to the compiler."""
    if unknown := hints.keys() - {"block_dim", "block_dim_adaptive", "bit_vectorize"}:
        raise TypeError(f"loop_config has no option {min(unknown)!r}")
    if serialize or parallelize == 1:
        tracing.required("ti.loop_config").in_order = True


def serialize() -> None:
    loop_config(serialize=True)


def parallelize(threads: int) -> None:
    loop_config(parallelize=threads)


def hint(*values: Any) -> None:
    """Advice on schedules and caches, which cannot change a result and is not needed."""


def unchanged(value: Any, *promises: Any, **named: Any) -> Any:
    """Taichi's `assume_in_range` and `loop_unique`: the value itself. What they promise is not relied on."""
    return value
