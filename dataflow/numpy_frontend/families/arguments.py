"""From a call's arguments, as the walker has them, to stand-ins that a trial can fill."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import Held
from dataflow.numpy_frontend.families.examples import SomeArray, SomeInteger, SomeNumber, SomeSparse, StandIn
from dataflow.numpy_frontend.families.inference import SMALL
from dataflow.numpy_frontend.families.members import belongs, holds_foreign_code, is_library_object, is_sparse

_CONSTANTS = (bool, int, float, complex, str, bytes, range, np.generic, np.dtype, type(None), type(...))
_MOST_SCALED = 6


def has_example(value: Any) -> bool:
    """Whether it is one of the libraries' objects, such as a sparse matrix, made by the code or outside it."""
    return isinstance(value.example, StandIn) if isinstance(value, Held) else is_library_object(value)


def can_try(leaf: Any) -> bool:
    """The user's own functions and objects cannot be: a trial would run their code."""
    if isinstance(leaf, Held):
        return has_example(leaf)
    if isinstance(leaf, (Array, Typed, *_CONSTANTS)) or is_sparse(leaf):
        return True
    is_theirs = is_library_object(leaf) or (callable(leaf) and belongs(leaf))
    return (is_theirs and not holds_foreign_code(leaf)) or (isinstance(leaf, type) and leaf.__module__ == "builtins")


class Arguments:
    def __init__(self, b: Builder, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.b, given = b, (tuple(args), dict(kwargs))
        self.arrays: dict[SomeArray, Array] = {}
        self.usable: set[Poly] = set()
        """The integers that have a value where the call stands. Those that an object was made of may not."""
        self.has_objects = any(map(has_example, leaves_of(given)))
        large = {leaf for leaf in leaves_of(given) if type(leaf) is int and SMALL < leaf < 2**31}
        self._scaled = large if len(large) <= _MOST_SCALED else set()
        """Constants that may be sizes, and so must shrink with the arrays. More than a few are a table."""
        self.are_copies = True
        """False if a trial would get one of the user's own objects, and might change it."""
        self.stand_ins = mapped(given, self._stand_in)

    def _stand_in(self, leaf: Any) -> Any:
        b = self.b
        if isinstance(leaf, Array):
            self.arrays[one := SomeArray(leaf.dtype, tuple(map(b.simplified, leaf.shape)), leaf.order)] = leaf
            self.usable.update(one.sizes)
            return one
        if isinstance(leaf, Typed):
            kind = leaf.dtype.type if leaf.nature is Nature.STRONG else type(leaf.dtype.type().item())
            if leaf.dtype.kind not in "iu":
                return SomeNumber(kind)
            self.usable.add(value := as_integer(b, leaf))
            return SomeInteger(kind, value)
        if type(leaf) is int and leaf in self._scaled:
            return SomeInteger(int, as_poly(leaf))
        if isinstance(leaf, Held):
            return leaf.example
        if is_sparse(leaf):
            return SomeSparse(type(leaf), leaf.dtype, tuple(map(as_poly, leaf.shape)))
        return self._double(leaf) if is_library_object(leaf) else leaf

    def _double(self, value: Any) -> Any:
        if hasattr(value, "freeze") and value.random_state is np.random.mtrand._rand:
            return value  # such a distribution has no state but the global stream, which trials restore
        try:
            return copy.deepcopy(value)
        except TypeError:
            self.are_copies &= type(value).__name__ == "SuperLU"  # which nothing can change
            return value
