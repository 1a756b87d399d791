"""What the trials say that a call returns: as `call_python` expects it, and as the walker holds it afterwards."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.python.typed import CodeError, Nature, Type
from dataflow.numpy_frontend.core.arrays import element_type
from dataflow.numpy_frontend.core.trees import leaves_of, mapped, parts_of
from dataflow.numpy_frontend.families.examples import Made, SomeArray, SomeSparse
from dataflow.numpy_frontend.families.inference import Inference
from dataflow.numpy_frontend.families.members import is_sparse
from dataflow.numpy_frontend.families.trials import Kind, Outcome, kind_of
from dataflow.numpy_frontend.python.expected import AnArray, AnObject, ANumber, described

_PYTHON_NUMBERS = (bool, int, float, complex)


@dataclass
class Results:
    inference: Inference
    usable: set[Poly]

    def __post_init__(self) -> None:
        self.outcomes = self.inference.outcomes
        self.positions = range(len(self.outcomes[0].leaves))

    def argument_at(self, position: int) -> SomeArray | None:
        """The argument that is itself returned there, as an `out` is."""
        first = self.outcomes[0]
        same = (one for one, array in first.trial.arrays.items() if array is first.leaves[position])
        found = next(same, None)
        return (
            found if found and all(one.trial.arrays[found] is one.leaves[position] for one in self.outcomes) else None
        )

    def viewed_at(self, position: int) -> set[SomeArray]:
        """The arguments that the array there may be a view of."""
        return {one for outcome in self.outcomes for one in outcome.shared(position)}

    def kept(self) -> set[SomeArray]:
        """The arguments that a returned object is built on, as a sparse matrix may be."""
        first = self.outcomes[0]
        parts = [one for leaf in first.leaves for one in getattr(leaf, "__dict__", {}).values()]
        parts = [one for one in parts if isinstance(one, np.ndarray)]
        return {one for one, array in first.trial.arrays.items() if any(np.may_share_memory(array, x) for x in parts)}

    def is_part(self, position: int) -> bool:
        """Whether the array there is a view of an `np.matrix` that was passed, or of another result."""
        first = self.outcomes[0]
        others = [*first.trial.objects, *first.leaves[:position], *first.leaves[position + 1 :]]
        return any(np.shares_memory(first.leaves[position], one) for one in others if isinstance(one, np.ndarray))

    def is_constant(self, position: int) -> bool:
        first = self.outcomes[0].leaves[position]
        is_plain = first is None or isinstance(first, np.dtype | type)
        return is_plain and all(outcome.leaves[position] == first for outcome in self.outcomes)

    def expected(self, variant: tuple[Kind, ...], position: int) -> Any:
        outcome = next(one for one in self.outcomes if one.kinds == variant)
        value, kind = outcome.leaves[position], variant[position]
        if kind.type is np.ndarray:
            return AnArray(element_type(kind.dtype), self._shape(position, value.ndim), outcome.order(position))
        if isinstance(value, np.number | np.bool_):
            return ANumber(Type(element_type(value.dtype), Nature.STRONG))
        if kind.type in _PYTHON_NUMBERS:
            return ANumber(Type(np.dtype(kind.type), Nature.WEAK))
        if isinstance(value, str):
            return AnObject(kind=str)
        if isinstance(value, np.ndarray) and kind.type is not np.matrix:
            raise CodeError(f"{self.inference.name!r} gives a {kind.type.__name__}, whose rules are not an array's")
        return self._sparse(position, kind) if is_sparse(value) else self._object(outcome, position)

    def _shape(self, position: int, rank: int) -> list[Poly | None]:
        return [self.inference.length(position, axis, self.usable) for axis in range(rank)]

    def _sparse(self, position: int, kind: Kind) -> AnObject:
        """Only the sizes that the arguments give are kept. In a loop, new ones could go on changing, as by `kron`."""
        b, inference = self.inference.b, self.inference
        lengths = [
            one if one is not None and b.assumptions.value_of(one) is not None else None
            for one in self._shape(position, kind.rank or 0)
        ]
        if b.looping_since and any(isinstance(one, SomeSparse) for one in inference.given):
            lengths = [one if one in inference.actual else None for one in lengths]
        sizes = tuple(var(b.fresh("unknown")) if one is None else one for one in lengths)
        return AnObject(SomeSparse(kind.type, np.dtype(kind.dtype), sizes), (kind, *lengths))

    def _object(self, outcome: Outcome, position: int) -> AnObject:
        inference = self.inference
        known = [one for one in inference.actual if inference.b.assumptions.value_of(one) is not None]
        types = [getattr(one, "dtype", None) for one in inference.given]
        example = Made(inference.function, inference.arguments, position, outcome.leaves[position])
        return AnObject(example, (outcome.kinds[position], inference.b.origin.place, *known, *types))

    def tree(self, leaves: list[Any]) -> Any:
        """The leaves, in the tuples, named tuples, lists and dicts that the function returns."""
        pending = iter(leaves)
        return mapped(self.outcomes[0].result, lambda _: next(pending))


def flattening(function: Callable[..., Any], example: Any, wanted: list[int], name: str) -> Callable[..., Any]:
    """The function, but it returns a list of the `wanted` leaves of its result, which must be like the example.

    The other leaves were known when compiling: each is a constant, or one of the arguments.
    """
    examples = list(leaves_of(example))
    known = [position for position in range(len(examples)) if position not in wanted]
    if parts_of(example) is None and not known:
        return lambda *args, **kwargs: [function(*args, **kwargs)]
    is_flat = isinstance(example, tuple) and all(parts_of(part) is None for part in example)

    def is_as_known(leaf: Any, example: Any, arguments: Any) -> bool:
        if isinstance(example, np.ndarray):
            return any(leaf is one for one in leaves_of(arguments))
        return type(leaf) is type(example) and bool(leaf == example)

    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if len(leaves := result if is_flat else list(leaves_of(result))) != len(examples):
            raise TypeError(f"{name} has returned {len(leaves)} values, where {len(examples)} were expected")
        for position in known:
            if not is_as_known(leaves[position], examples[position], (args, kwargs)):
                raise TypeError(f"{name} has returned {described(leaves[position])}, which was not expected")
        return [leaves[position] for position in wanted]

    return call


def tagging(function: Callable[..., Any], variants: list[tuple[Kind, ...]], name: str) -> Callable[..., Any]:
    """The function, but it puts its leaves in the list that comes first, and returns which variant they are."""
    tags = {tuple(kind[:2] for kind in variant): tag for tag, variant in enumerate(variants)}

    def call(leaves: list[Any], /, *args: Any, **kwargs: Any) -> Any:
        leaves += function(*args, **kwargs)
        kinds = [(np.ndarray, one.dtype) if type(one) is np.ndarray else kind_of(one)[:2] for one in leaves]
        if (tag := tags.get(tuple(kinds))) is None:
            raise TypeError(f"{name} has returned {' and '.join(map(described, leaves))}, which was not expected")
        return tag

    return call
