"""Exact reasoning about affine integer sets. The only module that knows isl, which is imported on first use."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, reduce, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from dataflow.compiler.algebra.poly import Atom, Poly, as_poly, indicator, maximum, minimum, multiplied, symbols_of, var

_MOST_OPERATIONS = 2_000_000
"""isl gives up after this much work on one question, which then stays unknown."""
_MOST_PIECES = 8

_Args = ParamSpec("_Args")
_Result = TypeVar("_Result")


class Image(NamedTuple):
    """The values of `point`, for all integers `names` that leave no constraint negative."""

    names: tuple[str, ...]
    constraints: tuple[Poly, ...]
    point: tuple[Poly, ...]


class _NotAffineError(Exception):
    pass


@cache
def _isl() -> Any:
    import islpy

    return islpy


@cache
def _context() -> Any:
    context = _isl().Context()
    context.set_max_operations(_MOST_OPERATIONS)
    return context


def _unknown_if_too_hard(question: Callable[_Args, _Result]) -> Callable[_Args, _Result | None]:
    @wraps(question)
    def ask(*args: _Args.args, **kwargs: _Args.kwargs) -> _Result | None:
        _context().reset_operations()
        try:
            return question(*args, **kwargs)
        except (_NotAffineError, _isl().Error):
            return None

    return ask


class _Space:
    """Translates to isl and back. A product of parameters becomes a parameter of its own."""

    def __init__(self) -> None:
        self.parameters: dict[Poly, str] = {}

    def text(self, value: Poly, names: Sequence[str]) -> str:
        if (scale := value.denominator) > 1:
            return f"floor(({self.text(value * scale, names)})/{scale})"
        return " + ".join(f"{c}*{self._monomial(m, names)}" if m else str(c) for m, c in value.sorted_terms()) or "0"

    def _monomial(self, monomial: tuple[str, ...], names: Sequence[str]) -> str:
        factor = monomial[0]
        if len(monomial) == 1 and factor in names:
            return f"v{names.index(factor)}"
        if len(monomial) == 1 and isinstance(factor, Atom):
            if factor.kind in ("min", "max"):
                return f"{factor.kind}({', '.join(self.text(arg, names) for arg in factor.args)})"
            if factor.kind in ("floordiv", "mod") and (divisor := factor.args[1].value or 0) > 0:
                form = "floor(({})/{})" if factor.kind == "floordiv" else "(({}) mod {})"
                return form.format(self.text(factor.args[0], names), divisor)
        if any(not symbols_of(f).isdisjoint(names) for f in monomial):
            raise _NotAffineError
        return self.parameters.setdefault(Poly({monomial: 1}), f"p{len(self.parameters)}")

    def _read(self, kind: str, body: str) -> Any:
        parameters = ", ".join(self.parameters.values())
        return getattr(_isl(), kind).read_from_str(_context(), f"[{parameters}] -> {{ {body} }}")

    def points(self, image: Image) -> Any:
        conditions = [f"{self.text(value, image.names)} >= 0" for value in image.constraints]
        conditions += [f"x{axis} = {self.text(value, image.names)}" for axis, value in enumerate(image.point)]
        body = " and ".join(conditions) or "true"
        if image.names:
            body = f"exists {', '.join(f'v{n}' for n in range(len(image.names)))} : {body}"
        return self._read("Set", f"[{', '.join(f'x{axis}' for axis in range(len(image.point)))}] : {body}")

    def union(self, images: Iterable[Image]) -> Any:
        return reduce(_isl().Set.union, map(self.points, images))

    def function(self, value: Poly) -> Any:
        return self._read("PwAff", f"[({self.text(value, ())})]")

    def value(self, affine: Any, axes: Sequence[str] = ()) -> Poly:
        kinds, meanings = _isl().dim_type, {name: value for value, name in self.parameters.items()}
        result = as_poly(Fraction(str(affine.get_constant_val())))
        for kind in (kinds.param, kinds.in_, kinds.div):
            for position in range(affine.dim(kind)):
                if coefficient := Fraction(str(affine.get_coefficient_val(kind, position))):
                    if kind == kinds.div:
                        factor = self.value(affine.get_div(position), axes) // 1
                    elif kind == kinds.in_:
                        factor = var(axes[position])
                    else:
                        factor = meanings[affine.get_dim_name(kind, position)]
                    result += factor * coefficient
        return result

    def pieces(self, points: Any, axes: Sequence[str] = ()) -> list[list[Poly]]:
        """A set as disjoint lists of constraints."""
        pieces = []
        for basic in points.coalesce().compute_divs().make_disjoint().get_basic_sets():
            constraints = []
            for constraint in basic.get_constraints():
                value = self.value(constraint.get_aff(), axes)
                constraints += [value, -value] if constraint.is_equality() else [value]
            pieces.append(constraints)
        return pieces


@_unknown_if_too_hard
def is_empty(constraints: Sequence[Poly]) -> bool:
    """Whether no integers satisfy the constraints."""
    return bool(_Space().points(Image((), tuple(constraints), ())).is_empty())


@_unknown_if_too_hard
def is_subset(part: Image, whole: Sequence[Image]) -> bool:
    space = _Space()
    return bool(space.points(part).is_subset(space.union(whole)))


@_unknown_if_too_hard
def disjoint_pieces(images: Sequence[Image], axes: Sequence[str]) -> list[list[Poly]]:
    """The union of the images, as disjoint sets of constraints on `axes`."""
    space = _Space()
    return space.pieces(space.union(images), axes)


@_unknown_if_too_hard
def greatest_point(image: Image) -> Poly | None:
    """The greatest point of a one-dimensional image, wherever it has any."""
    space = _Space()
    points = space.points(image)
    domain, exact = points.params(), points.dim_max(0).coalesce()
    cases = [(where, space.value(affine) // 1) for where, affine in exact.get_pieces()]
    if not 0 < len(cases) <= _MOST_PIECES:
        return None
    values = list(dict.fromkeys(value for _, value in cases))
    for candidate in (*values, minimum(*values), maximum(*values)):
        if space.function(candidate).intersect_domain(domain).is_equal(exact):
            return candidate
    result = usual = cases[-1][1]
    for where, value in cases[:-1]:
        for constraints in space.pieces(where.compute_divs().gist(domain)):
            result += (value - usual) * multiplied(map(indicator, constraints))
    return result if len(result.terms) <= 4 * _MOST_PIECES else None


@_unknown_if_too_hard
def point_outside(part: Image, whole: Iterable[Image]) -> list[tuple[int, ...]]:
    """One point of `part` that is in none of `whole`, near the origin if it can be, or none. No parameters."""
    space = _Space()
    points = space.points(part)
    for image in whole:
        if (points := points.subtract(space.points(image))).is_empty():
            break
    if points.is_empty():
        return []
    axes = tuple(f"x{axis}" for axis in range(len(part.point)))
    natural = points.intersect(space.points(Image(axes, tuple(map(var, axes)), tuple(map(var, axes)))))
    point = (points if natural.is_empty() else natural.lexmin()).sample_point()
    return [tuple(int(str(point.get_coordinate_val(_isl().dim_type.set, axis))) for axis in range(len(axes)))]
