"""The axes that a node can subdivide, and the sizes that it is given along them."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple


class OffsetError(ValueError, AssertionError):
    """An offset does not fit its field. Programs written for Taichi expect an `AssertionError`."""


class Axis(NamedTuple):
    number: int


def indices(*numbers: int) -> list[Axis]:
    """`indices(0, 1)` is `ij`."""
    return [Axis(operator.index(number)) for number in numbers]


axes = indices
i, j, k, l = (indices(number) for number in range(4))  # noqa: E741
ij, ik, il, jk, jl, kl = i + j, i + k, i + l, j + k, j + l, k + l
ijk, ijl, ikl, jkl, ijkl = ij + k, ij + l, ik + l, jk + l, ij + kl


def integers(given: Any, what: str) -> tuple[int, ...]:
    """From one integer, or from several."""
    try:
        return tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))
    except TypeError:
        raise TypeError(f"{what} must be an integer or a tuple of integers, not {given!r}") from None


def sizes_along(along: Any, sizes: Any) -> dict[int, int]:
    """By the number of the axis, in rising order. One size serves all axes."""
    along = [along] if isinstance(along, Axis) else along
    if not isinstance(along, list | tuple) or not all(isinstance(axis, Axis) for axis in along):
        raise TypeError(f"a node's axes are given as ti.i, ti.ij or ti.indices(0, 1), not as {along!r}")
    counts = integers(sizes, "the size of a node or field")
    counts *= len(along) if len(counts) == 1 else 1
    if len(counts) != len(along) or len(set(along)) != len(along):
        raise ValueError(f"a node takes different axes and a size for each, not {len(along)} axes and {counts}")
    if min(counts, default=1) < 1:
        raise ValueError(f"the sizes of a node or field must be positive, not {counts}")
    return dict(sorted(zip((axis.number for axis in along), counts, strict=True)))
