"""Where a body can differ from zero, in terms of which of its sparse accesses are stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeVar

from codegen.expr import FALSE, TRUE, Expr, op

T = TypeVar("T")


@dataclass(frozen=True)
class Both:
    """An intersection."""

    parts: tuple[Pattern, ...]


@dataclass(frozen=True)
class Either:
    """A union."""

    parts: tuple[Pattern, ...]


Pattern = str | Both | Either
"""A string stands for the stored entries of that access."""
EVERYWHERE, NOWHERE = Both(()), Either(())


def both(*parts: Pattern) -> Pattern:
    return _joined(Both, parts, NOWHERE)


def either(*parts: Pattern) -> Pattern:
    return _joined(Either, parts, EVERYWHERE)


def _joined(kind: type[Both | Either], parts: Iterable[Pattern], absorbing: Pattern) -> Pattern:
    flat = tuple(dict.fromkeys(one for part in parts for one in (part.parts if isinstance(part, kind) else (part,))))
    return absorbing if absorbing in flat else flat[0] if len(flat) == 1 else kind(flat)


def fold(pattern: Pattern, leaf: Callable[[str], T], meet: Callable[..., T], join: Callable[..., T]) -> T:
    if isinstance(pattern, str):
        return leaf(pattern)
    return (meet if isinstance(pattern, Both) else join)(*(fold(part, leaf, meet, join) for part in pattern.parts))


def needs(pattern: Pattern, key: str) -> bool:
    """Whether the pattern fails wherever this access is absent."""
    return not fold(pattern, lambda other: other != key, lambda *parts: all(parts), lambda *parts: any(parts))


def intersects(pattern: Pattern, keys: Set[str]) -> bool:
    """Whether it intersects two of these accesses, so that one of them can make the other skip entries."""

    def mentions(part: Pattern) -> bool:
        return part in keys if isinstance(part, str) else any(map(mentions, part.parts))

    if isinstance(pattern, str):
        return False
    meeting = isinstance(pattern, Both) and sum(map(mentions, pattern.parts)) > 1
    return meeting or any(intersects(part, keys) for part in pattern.parts)


def conjunction(*conditions: Expr) -> Expr:
    return _logical("logical_and", conditions, TRUE, FALSE)


def disjunction(*conditions: Expr) -> Expr:
    return _logical("logical_or", conditions, FALSE, TRUE)


def _logical(name: str, conditions: Iterable[Expr], neutral: Expr, absorbing: Expr) -> Expr:
    deciding = [condition for condition in dict.fromkeys(conditions) if condition != neutral]
    return absorbing if absorbing in deciding else reduce(partial(op, name), deciding or [neutral])


def holds(pattern: Pattern, stored: Mapping[str, Expr]) -> Expr:
    return fold(pattern, stored.__getitem__, conjunction, disjunction)
