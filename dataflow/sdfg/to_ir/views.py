"""Where the elements of a view lie in the container under it."""

from codegen.expr import op
from dataflow.compiler.algebra import ONE, ZERO, Facts, Poly, absolute, as_poly, divide, exact_quotient, total, var
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir.nodes import Container, Index, in_user_names, view_axis
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError

Moves = dict[Poly, tuple[Poly, Poly]]
"""For the symbol of each axis of a view that is longer than 1, its size and its stride."""


def laid_over(
    emitter: Emitter, base: Container, window: Box, shape: tuple[Poly, ...], strides: tuple[Poly, ...]
) -> tuple[Poly, ...]:
    """The index into `base` of a view that lays its own strides from the start of the window.

    Every index returned has the right address. It is affine wherever no row of the view runs on into the next row of
    the base, and takes the address apart with `//` and `%` otherwise.
    """
    moves = {var(view_axis(axis)): (size, strides[axis]) for axis, size in enumerate(shape) if size != 1}
    slowest_first = sorted((a for a, size in enumerate(base.shape) if size != 1), key=lambda a: _rank(base.strides[a]))
    index = _axis_for_axis(base, window, moves) or _within_rows(base, window, moves, slowest_first)
    if index is not None:
        return tuple(span.first + at for span, at in zip(window, index, strict=True))
    rest = base.address(tuple(span.first for span in window)) + total(at * stride for at, (_, stride) in moves.items())
    parts = [ZERO] * len(window)
    for axis in slowest_first:
        parts[axis], rest = rest // base.strides[axis], rest % base.strides[axis]
    if rest != 0 and slowest_first:
        return _if_strides_agree(emitter, base, window, moves)
    return tuple(parts) if slowest_first else (rest, *parts[1:])


def _if_strides_agree(emitter: Emitter, base: Container, window: Box, moves: Moves) -> tuple[Poly, ...]:
    """The axes paired in order, for strides that the symbols' values may yet make equal."""
    wide = [axis for axis, span in enumerate(window) if span.size != 1]
    inner, outer = [stride for _, stride in moves.values()], [base.strides[a] * window[a].step for a in wide]
    problem = (
        f"lays the strides {[*map(in_user_names, inner)]} "
        f"over a window with the strides {[*map(in_user_names, outer)]}. "
        "Give the inner array the strides of the outer one, for the dimensions that it keeps."
    )
    if len(inner) != len(outer) or any((a - b).value for a, b in zip(inner, outer, strict=True)):
        raise CodeError(f"it {problem}")
    for own, given in zip(inner, outer, strict=True):
        emitter.check(op("equal", Index(own), Index(given)), ValueError, problem)
    positions = dict(zip(wide, moves, strict=True))
    return tuple(span.first + positions.get(axis, ZERO) * span.step for axis, span in enumerate(window))


def _rank(stride: Poly) -> tuple[int, float]:
    return -stride.degree, -sum(abs(float(coefficient)) for coefficient in stride.terms.values())


def _axis_for_axis(base: Container, window: Box, moves: Moves) -> list[Poly] | None:
    """Each axis of the view steps as one axis of the window does."""
    free = [axis for axis, span in enumerate(window) if span.size != 1]
    index = [ZERO] * len(window)
    for at, (_, stride) in moves.items():
        match = next((axis for axis in free if base.strides[axis] * window[axis].step == stride), None)
        if match is None:
            return None
        free.remove(match)
        index[match] = at * window[match].step
    return None if free and moves else index


def _within_rows(base: Container, window: Box, moves: Moves, slowest_first: list[int]) -> list[Poly] | None:
    """Each stride of the view is a sum of the base's, and no axis can carry over into a slower one of the window."""
    index, reach = [ZERO] * len(window), [ZERO] * len(window)
    wide = [axis for axis in slowest_first if window[axis].size != 1]
    for at, (size, stride) in moves.items():
        for axis in wide or slowest_first:
            times, stride = _split(stride, base.strides[axis])
            index[axis] += at * times
            reach[axis] += (size - 1) * times * window[axis].direction
            if axis != (wide or slowest_first)[0] and not Facts().implies(times * window[axis].direction):
                return None
        if stride != 0:
            return None
    occupied = Facts().given(*(size - 1 for size, _ in moves.values()))
    fits = (
        occupied.implies(absolute(window[a].last - window[a].first) + window[a].tile - ONE - reach[a]) for a in wide[1:]
    )
    return index if all(fits) else None


def _split(stride: Poly, unit: Poly) -> tuple[Poly, Poly]:
    if (whole := exact_quotient(stride, unit)) is not None:
        return whole, ZERO
    if stride.value is not None and unit.value:
        times = as_poly(int(stride.value / unit.value))
        return times, stride - times * unit
    return (ZERO, stride) if unit == 0 else divide(stride, unit)
