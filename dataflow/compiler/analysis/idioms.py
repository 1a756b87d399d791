"""Idiom recognition: finds the maps that are copies or matrix products, for which there are faster routines.

Each function takes flattened maps, and describes them exactly in sizes and strides. If only the values of those can
tell whether two iterations meet in one element, the routine checks when it is called, and declines if they do.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from codegen.expr import Const, DType, Expr, Op, Var, map_leaves, op
from dataflow.compiler.algebra import Poly, symbols_among
from dataflow.compiler.analysis.dependences import Axes
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import allocated_in, axes_of, bound_in, name_held_by, symbols_in

Containers = Mapping[str, ir.Container]

_LONGEST_BODY = 24
_THINNEST_MATRIX = 4
"""A product with fewer rows, columns or terms is bound by memory, and does as well in loops."""


class Strided(NamedTuple):
    """The elements at `start + sum(position * stride)` from a container's first, with a stride for each axis."""

    container: str
    start: Poly
    strides: tuple[Poly, ...]


class Copy(NamedTuple):
    """`target = source`, between different containers of one type. A size that is not positive means no work."""

    sizes: tuple[Poly, ...]
    target: Strided
    source: Strided
    dtype: DType


class MatrixProduct(NamedTuple):
    """`target += factor * ((x * left) * (y * right))`, summed over the axes along which the target has the stride 0."""

    sizes: tuple[Poly, ...]
    target: Strided
    left: Strided
    right: Strided
    dtype: DType
    factors: tuple[Expr, Expr, Expr]
    """`factor`, `x` and `y`. Each stays where it is, since a product that is regrouped can overflow or vanish."""
    scalars: tuple[ir.Load, ...]
    """The loads that `factors` need. They give the same in every iteration."""
    accumulates: bool
    """False if the sum replaces what the target held."""


class _Assignment(NamedTuple):
    """A nest that stores one value, in which the only names from inside the nest are those of `loads`."""

    axes: Axes
    loads: dict[str, ir.Load]
    target: ir.Element
    value: Expr
    reduction: str | None


def as_copy(nest: ir.Map, containers: Containers) -> Copy | None:
    found = _assignment(nest, containers)
    if found is None or found.reduction or len(found.axes) > len(nest.axes) or not isinstance(found.value, Var):
        return None
    if (load := found.loads.get(found.value.name)) is None or load.dtype != containers[found.target.container].dtype:
        return None
    target, source = (_strided(element, found.axes, containers) for element in (found.target, load.source))
    if target is None or source is None or target.container == source.container:
        return None
    sizes = tuple(span.steps for _, span in found.axes)
    moving = [stride for stride, size in zip(target.strides, sizes, strict=True) if size != 1]
    return Copy(sizes, target, source, load.dtype) if _may_keep_apart(moving) else None


def as_matrix_product(nest: ir.Map, containers: Containers) -> MatrixProduct | None:
    found = _assignment(nest, containers)
    if found is None or found.reduction not in (None, "add"):
        return None
    dtype, target = containers[found.target.container].dtype, _strided(found.target, found.axes, containers)
    if target is None or dtype.kind not in "fc" or (operands := _operands(found, dtype, containers)) is None:
        return None
    left, right, factors = operands
    if any(load.source.container == target.container for load in found.loads.values()):
        return None
    sizes = tuple(span.steps for _, span in found.axes)
    kept = [stride for stride in target.strides if stride != 0]
    if not _may_keep_apart(kept) or (found.reduction is None and len(kept) != len(nest.axes)):
        return None
    roles = {
        (in_target != 0, in_left != 0, in_right != 0)
        for size, in_target, in_left, in_right in zip(sizes, target.strides, left.strides, right.strides, strict=True)
        if size.value is None or size.value >= _THINNEST_MATRIX
    }
    if not roles >= {(True, True, False), (True, False, True), (False, True, True)}:
        return None
    scalars = tuple(load for name, load in found.loads.items() if any(name in symbols_in(one) for one in factors))
    return MatrixProduct(sizes, target, left, right, dtype, factors, scalars, found.reduction is not None)


def as_product_over_zeros(first: ir.Map, second: ir.Map, containers: Containers) -> MatrixProduct | None:
    """One product for two maps in a row, of which the first clears exactly what the second adds to."""
    if len(first.body) > 2 or (fill := _assignment(first, containers)) is None or len(fill.axes) > len(first.axes):
        return None
    if not _clears(ir.Store(fill.target, fill.value, fill.reduction)):
        return None
    product, cleared = as_matrix_product(second, containers), _strided(fill.target, fill.axes, containers)
    if product is None or cleared is None or cleared._replace(strides=product.target.strides) != product.target:
        return None
    kept = Counter(axis for axis in zip(product.sizes, product.target.strides, strict=True) if axis[1] != 0)
    same = kept == Counter(zip((span.steps for _, span in fill.axes), cleared.strides, strict=True))
    return product._replace(accumulates=False) if same else None


def _may_keep_apart(strides: list[Poly]) -> bool:
    """No stride is 0, and no two are the same but for their sign."""
    return len({*strides, *(-stride for stride in strides)}) == 2 * len(strides)


def _strided(element: ir.Element, axes: Axes, containers: Containers) -> Strided | None:
    container = containers[element.container]
    if container.kind in ("stream", "cell") or container.pages is not None or container.is_structure:
        return None
    start, strides = container.address(element.index), []
    for name, span in axes:
        line = start.linear_in(name)
        if line is None or not line[0].symbols.isdisjoint(other for other, _ in axes):
            return None
        start = line[0] * span.first + line[1]
        strides.append(line[0] * span.step)
    whole = all(value.denominator == 1 for value in (start, *strides))
    return Strided(container.name, start, tuple(strides)) if whole else None


def _factors(value: Expr) -> Iterator[Expr]:
    match value:
        case Op("multiply", args):
            for arg in args:
                yield from _factors(arg)
        case Op("negative", (arg,), dtype):
            yield from (Const(-1, dtype), *_factors(arg))
        case _:
            yield value


def _operands(
    found: _Assignment, dtype: DType, containers: Containers
) -> tuple[Strided, Strided, tuple[Expr, Expr, Expr]] | None:
    """The two elements that move with the axes, and the fixed factors of their product and of each."""
    counters = {name for name, _ in found.axes}
    moving = {name: load.source for name, load in found.loads.items() if counters & symbols_among(*load.source.index)}

    def unscaled(value: Expr) -> tuple[Expr, Expr]:
        """A value as one fixed factor and the rest. Signs may move, since they round nothing."""
        match value:
            case Op("negative", (arg,)):
                scale, rest = unscaled(arg)
                return op("negative", scale), rest
            case Op("multiply", (a, b)):
                for fixed, other in ((a, b), (b, a)):
                    if symbols_in(fixed).isdisjoint({*counters, *moving}):
                        if isinstance(other, Op) and other.name == "negative":
                            return op("negative", fixed), other.args[0]
                        return fixed, other
        return Const(1, dtype), value

    factor, product = unscaled(found.value)
    if found.value.dtype != dtype or not isinstance(product, Op) or product.name != "multiply":
        return None
    scales, elements = zip(*map(unscaled, product.args), strict=True)
    left, right = (
        _strided(moving[one.name], found.axes, containers) if isinstance(one, Var) and one.name in moving else None
        for one in elements
    )
    return None if left is None or right is None else (left, right, (factor, scales[0], scales[1]))


def _assignment(nest: ir.Map, containers: Containers) -> _Assignment | None:
    if nest.is_sequential or not nest.body or len(nest.body) > _LONGEST_BODY:
        return None
    found = _summed_in_loop(nest, containers) or _straight(nest.axes, nest.body)
    if found is None:
        return None
    inner, counters = bound_in(nest.body), {name for name, _ in found.axes}
    elements = [found.target, *(load.source for load in found.loads.values())]
    understood = (
        all(span.tile == 1 and span.symbols.isdisjoint(counters | inner) for _, span in found.axes)
        and all(inner.isdisjoint(symbols_among(*element.index)) for element in elements)
        and inner.isdisjoint(symbols_in(found.value) - found.loads.keys())
        and allocated_in(nest.body).isdisjoint(element.container for element in elements)
    )
    return found if understood else None


def _straight(axes: Axes, body: ir.Block) -> _Assignment | None:
    """Loads and named values, then one store."""
    loads: dict[str, ir.Load] = {}
    values: dict[str, Expr] = {}

    def spelled_out(value: Expr) -> Expr:
        return map_leaves(value, lambda leaf: values.get(name_held_by(leaf) or "", leaf))

    for statement in body[:-1]:
        if isinstance(statement, ir.Load):
            loads[statement.name], values[statement.name] = statement, Var(statement.name, statement.dtype)
        elif isinstance(statement, ir.Let) and _size(value := spelled_out(statement.value)) <= _LONGEST_BODY:
            values[statement.name] = value
        else:
            return None
    if not isinstance(store := body[-1], ir.Store):
        return None
    found = _Assignment(axes, loads, store.target, spelled_out(store.value), store.reduction)
    match found.value:
        case Op("add", (a, b)) if store.reduction is None:  # `c = c + term` is a sum too
            for old, term in ((a, b), (b, a)):
                name = name_held_by(old) or ""
                if name in loads and loads[name].source == store.target and name not in symbols_in(term):
                    del loads[name]
                    return found._replace(value=term, reduction="add")
    return found


def _summed_in_loop(nest: ir.Map, containers: Containers) -> _Assignment | None:
    """An inner loop that adds to the target, or to a variable that starts at 0 and is then stored."""
    inner = [at for at, statement in enumerate(nest.body) if isinstance(statement, ir.Map | ir.Loop)]
    if len(inner) != 1:
        return None
    before, loop, after = nest.body[: inner[0]], nest.body[inner[0]], nest.body[inner[0] + 1 :]
    assert isinstance(loop, ir.Map | ir.Loop)
    if not loop.body or (isinstance(loop, ir.Map) and loop.is_sequential):
        return None
    private = {statement.container.name for statement in before if isinstance(statement, ir.Allocate)}
    zeroed = {s.target for s in before if isinstance(s, ir.Store) and s.target.container not in private}
    shared = tuple(statement for statement in before if not _clears(statement))
    terms = _straight((*nest.axes, *axes_of(loop)), (*shared, *loop.body))
    if terms is None or terms.reduction != "add" or zeroed - {terms.target}:
        return None
    if any(isinstance(s, ir.Load) and s.source.container == terms.target.container for s in shared):
        return None  # read once, before the loop, so not the running sum
    if not after:
        return terms._replace(reduction=None) if zeroed else terms
    total, last = terms.target, _straight(nest.axes, (*shared, *after))
    if last is None or total.container not in private or symbols_among(*total.index):
        return None
    if containers[total.container].kind == "stream" or terms.value.dtype != containers[total.container].dtype:
        return None
    sums = {name for name, load in last.loads.items() if load.source == total}
    uses = [factor for factor in _factors(last.value) if not sums.isdisjoint(symbols_in(factor))]
    if len(uses) != 1 or not isinstance(uses[0], Var):
        return None
    value = map_leaves(last.value, lambda leaf: terms.value if leaf == uses[0] else leaf)
    loads = {name: load for name, load in (terms.loads | last.loads).items() if name not in sums}
    return _Assignment(terms.axes, loads, last.target, value, last.reduction)


def _clears(statement: ir.Statement) -> bool:
    match statement:
        case ir.Allocate(container):
            return container.values is None
        case ir.Store(_, Const(0) | Op("cast", (Const(0),)), None):
            return True
    return False


def _size(value: Expr) -> int:
    return 1 + sum(map(_size, value.args)) if isinstance(value, Op) else 1
