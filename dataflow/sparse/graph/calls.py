"""Calls of graphs that have sparse containers: each is passed, or returned, as one tensor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dataflow.errors import ArgumentError, MissingArgumentError
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.sparse.notation.operands import Result
from dataflow.sparse.planning import RETURNED
from dataflow.sparse.tensors.formats import Format, TensorError
from dataflow.sparse.tensors.results import as_tensor, assembled
from dataflow.sparse.tensors.tensor import Tensor, arrays_in


class SparseFunction:
    """A compiled graph that takes tensors. One in another format than is declared is converted for the call."""

    def __init__(
        self, name: str, function: CompiledSDFG, declared: Mapping[str, Result], positional: tuple[str, ...]
    ) -> None:
        self._name, self._function, self._positional = name, function, positional
        self._inputs = {name: one for name, one in declared.items() if name != RETURNED}
        self._result = declared.get(RETURNED)

    @property
    def code(self) -> str:
        return self._function.code

    def __repr__(self) -> str:
        return f"<compiled {self._name}({', '.join(self._positional)})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self._positional, args, strict=False))
        if len(given) < len(args) or not given.keys().isdisjoint(kwargs):
            raise ArgumentError(f"{self._name} takes each of {', '.join(self._positional)} once, by position or name")
        given |= kwargs
        for name, declared in self._inputs.items():
            if name not in given:
                raise MissingArgumentError(f"{self._name} is missing the argument {name!r}")
            tensor = _fitted(name, given.pop(name), declared)
            for size, actual in zip(declared.shape, tensor.shape, strict=True):
                expected = given.setdefault(str(size), actual) if size.value is None else size.value
                if expected != actual:
                    raise ArgumentError(f"the argument {name!r} has the shape {tensor.shape}, but {size} is {expected}")
            given |= _arguments(name, tensor, declared.format)
        returned = self._function(**given)
        if self._result is None:
            return returned
        has_run = returned is not None and returned[-1] is not None
        return assembled(returned, self._result.format) if has_run else None


def _fitted(name: str, value: Any, declared: Result) -> Tensor:
    tensor = as_tensor(name, value)
    if tensor is None or tensor.dtype != declared.dtype or tensor.ndim != len(declared.shape):
        raise ArgumentError(
            f"the argument {name!r} must be a sparse tensor of {declared.dtype} with {len(declared.shape)} axes, "
            f"not {type(value).__name__ if tensor is None else tensor}"
        )
    return tensor


def _arguments(name: str, tensor: Tensor, format: Format) -> dict[str, np.ndarray]:
    try:
        return dict(zip((f"{name}.{part}" for part in format.array_names), arrays_in(tensor, format), strict=True))
    except TensorError as error:
        raise ArgumentError(f"the argument {name!r} does not fit the format that is declared: {error}") from None
