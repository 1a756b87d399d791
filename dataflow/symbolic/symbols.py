"""Symbols, with their types and what is assumed about them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import sympy

from dataflow import dtypes
from dataflow.compiler.algebra.assumptions import MARGINS, Assumptions, joined

Symbolic = Any
"""An integer, a sympy expression, or the text of one."""

DEFAULT_SYMBOL_TYPE = dtypes.int64
_NUMBERS = itertools.count()
_IMPLIED = {"positive": {"nonnegative", "nonzero"}, "negative": {"nonpositive", "nonzero"}, "odd": {"nonzero"}}


class symbol(sympy.Symbol):
    """A named size or parameter, equal to any other of the same name.

    Nothing is assumed about it, unless a keyword says so: `positive`, `nonnegative`, `negative`, `nonpositive`,
    `nonzero`, `even` or `odd`. Proofs then use that, and each call checks it.
    """

    __slots__ = ("assumed", "dtype")

    def __new__(cls, name: str | None = None, dtype: Any = DEFAULT_SYMBOL_TYPE, **assumptions: bool | None) -> symbol:
        name = f"sym_{next(_NUMBERS)}" if name is None else name
        if not isinstance(name, str) or not name.isidentifier():
            raise NameError(f"{name!r} cannot name a symbol. Use a Python identifier.")
        dtype = dtypes.typeclass(dtype)
        by_type = {"integer": True} if dtype.dtype.kind in "iu" else {}
        assumed = _kinds(name, dtype, assumptions) if assumptions else frozenset[str]()
        made: symbol = sympy.Symbol.__xnew__(cls, name, **by_type, **dict.fromkeys(assumed, True))
        made.dtype, made.assumed = dtype, assumed
        return made

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        assumptions: dict[str, Any] = dict.fromkeys(self.assumed, True)
        return partial(symbol, **assumptions), (self.name, self.dtype)

    def _hashable_content(self) -> tuple[str]:
        return (self.name,)

    def __hash__(self) -> int:
        # sympy caches expressions by hash, and would otherwise let a namesake stand in for a float, or lend it
        # assumptions. The widths of integers are left out, so that `N` cancels the `N` that a range gives back.
        return hash((self.name, self.assumed, self.dtype.dtype.kind in "iu"))

    def _eval_subs(self, old: Any, new: Any) -> Any:
        """Lets `subs` find this symbol by a plain sympy symbol or a string."""
        return new if getattr(old, "is_Symbol", False) and old.name == self.name else None


def _kinds(name: str, dtype: dtypes.typeclass, given: Mapping[str, bool | None]) -> frozenset[str]:
    """The assumptions that can be checked, and that amount to those given in sympy's keywords."""
    by_type = {{"i": "integer", "u": "integer", "c": "complex"}.get(dtype.dtype.kind, "real"): True}
    stated = {key: value for key, value in given.items() if value is not None}
    kinds = assumed_of(sympy.Symbol(name, **{**stated, **by_type}))
    rebuilt = sympy.Symbol(name, **by_type, **dict.fromkeys(kinds, True))
    for key, value in stated.items():
        if rebuilt.assumptions0.get(key) is not bool(value):
            raise ValueError(
                f"cannot assume {key}={value} of the {dtype} symbol {name!r}. Use some of: {', '.join(MARGINS)}."
            )
    return kinds


def assumed_of(one: Any) -> frozenset[str]:
    """What is assumed of one of our symbols or of sympy's, without what follows from the rest."""
    if isinstance(one, symbol):
        return frozenset(one.assumed)
    kinds = {kind for kind in MARGINS if one.assumptions0.get(kind)}
    return frozenset(kinds.difference(*(_IMPLIED.get(kind, ()) for kind in kinds)))


@lru_cache(maxsize=1 << 12)
def named(name: str, assumed: frozenset[str] = frozenset()) -> symbol:
    return symbol(name, **dict.fromkeys(assumed, True))


def symbols_in(values: Any) -> Iterator[Any]:
    """The symbols in an expression, or in lists and tuples of them. Text has none."""
    if isinstance(values, list | tuple | set | frozenset):
        for value in values:
            yield from symbols_in(value)
    elif isinstance(values, sympy.Basic):
        yield from sorted((one for one in values.free_symbols if one.is_Symbol), key=lambda one: one.name)
    elif hasattr(values, "_sympy_"):
        yield from symbols_in(values._sympy_())


def assumptions_in(values: Any) -> dict[str, frozenset[str]]:
    """What the symbols in an expression, or in lists and tuples of them, were made with."""
    return joined(*({one.name: kinds} for one in symbols_in(values) if (kinds := assumed_of(one))))


def with_assumptions(value: Any, assumptions: Assumptions) -> Any:
    """The expression in the symbols that the user made, so that sympy can cancel the two against each other."""
    if not assumptions or assumptions.keys().isdisjoint(one.name for one in value.free_symbols):
        return value
    return value.xreplace({named(name): named(name, kinds) for name, kinds in assumptions.items()})
