"""Each statement of a block, with the loops and conditions that stand between it and the block's start."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from dataflow.compiler.algebra import ONE, Facts, Poly, multiplied, regions, symbols_among, var
from dataflow.compiler.algebra.counting import recentred
from dataflow.compiler.algebra.nest import Axis
from dataflow.compiler.algebra.regions import Box, Pattern
from dataflow.compiler.analysis.movement import Count
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.ir.traversal import Exits, axes_of, blocks_of, bound_by, substituted


class Context(NamedTuple):
    axes: tuple[Axis, ...] = ()
    certain: bool = True
    """Whether the statement runs in every iteration of the axes."""
    bounded: bool = True
    """Whether it runs at most once in each."""
    regions: tuple[ir.Region, ...] = ()


class Stage(NamedTuple):
    """A memlet's accesses in the coordinates of one container: its own, or one that it is a view of."""

    container: str
    pattern: Pattern
    route: tuple[Any, ...]
    window: Box
    """What the view above was given of this container, if anything."""


class Sites:
    """A walk over a block. Symbols that it defines are replaced by their values, or noted as unknown."""

    def __init__(self, containers: Mapping[str, ir.Container], descend: bool = True) -> None:
        self.containers, self.descend = containers, descend
        self.values: dict[str, Poly] = {}
        self.unknowns: set[str] = set()
        self.views: dict[str, ir.View] = {}
        self.exits = Exits()

    def of(self, block: ir.Block) -> list[tuple[ir.Statement, Context]]:
        found: list[tuple[ir.Statement, Context]] = []
        self._visit(block, Context(), found)
        return found

    def _visit(self, block: ir.Block, context: Context, found: list[tuple[ir.Statement, Context]]) -> None:
        for given in block:
            statement = substituted(given, self.values)
            found.append((statement, context))
            if isinstance(statement, ir.Let) and (index := as_index(statement.value)) is not None:
                self.values[statement.name] = index
            elif (name := bound_by(statement)) is not None:
                self.unknowns.add(name)
            elif isinstance(statement, ir.View):
                self.views[statement.container.name] = statement
            elif isinstance(statement, ir.Region):
                if self.descend:
                    self._visit(statement.body, context._replace(regions=(*context.regions, statement)), found)
            elif blocks := blocks_of(statement):
                cut_short = isinstance(given, ir.Loop) and bool(self.exits.of(given))
                inner = context._replace(
                    axes=(*context.axes, *axes_of(statement)),
                    certain=context.certain and not cut_short and not isinstance(statement, ir.Branch | ir.Repeat),
                    bounded=context.bounded and not isinstance(statement, ir.Repeat),
                )
                for part in blocks:
                    self._visit(part, inner, found)
            if self.exits.of(given):
                context = context._replace(certain=False)

    def _with_unknowns(self, axes: tuple[Axis, ...], *values: Poly) -> tuple[Axis, ...]:
        mentioned = symbols_among(*values, *(span for _, span in axes if span)) if self.unknowns else frozenset[str]()
        return (*((name, None) for name in sorted(mentioned & self.unknowns)), *axes)

    def count(
        self, context: Context, weight: Poly | None = ONE, inner: tuple[Axis, ...] = (), dynamic: bool = False
    ) -> Count:
        axes = self._with_unknowns((*context.axes, *inner), weight or ONE)
        return Count(axes, weight if context.bounded else None, dynamic or not context.certain)

    def volume(self, touch: ir.Touch, context: Context) -> Count:
        if touch.volume is None:
            return self.count(context, ONE, _box_pattern(touch.box).axes, touch.dynamic)
        return self.count(context, None if touch.dynamic and touch.volume == 0 else touch.volume, (), touch.dynamic)

    def stages(self, touch: ir.Touch, context: Context) -> Iterator[Stage]:
        """From the memlet's own container outwards, through each view that the walk has seen declared."""
        own = _box_pattern(touch.box)
        sizes = (span.size for span in touch.box)
        uses_all = touch.volume is None or recentred(touch.volume) == recentred(multiplied(sizes))
        certain = context.certain and not touch.dynamic and uses_all
        pattern = self.pattern((*context.axes, *own.axes), own.index, (), certain)
        stage = Stage(touch.container, pattern, touch.route, ())
        yield stage
        while (view := self.views.get(stage.container)) is not None:
            pattern = self._inside(stage.pattern, view.container.box)
            at = {ir.view_axis(axis): value for axis, value in enumerate(pattern.index)}
            index = tuple(value.subs(at) for value in view.target.index)
            axes = tuple(axis for axis in pattern.axes if axis[1] is not None)
            guards = () if pattern.certain else _guards(index, view.window, self.containers[view.target.container].box)
            pattern = self.pattern(axes, index, pattern.guards + guards, pattern.certain)
            stage = Stage(view.target.container, pattern, view.routes[touch.writes], view.window)
            yield stage

    def pattern(
        self, axes: tuple[Axis, ...], index: tuple[Poly, ...], guards: tuple[Poly, ...], certain: bool
    ) -> Pattern:
        return Pattern(self._with_unknowns(axes, *index, *guards), index, guards, certain)

    def _inside(self, pattern: Pattern, box: Box) -> Pattern:
        """An index that only the data knows is still somewhere within the view."""
        if pattern.is_known:
            return pattern
        axes, index = list(pattern.axes), list(pattern.index)
        for axis, span in enumerate(regions.hull([pattern], box, Facts())):
            if not Pattern(pattern.axes, (index[axis],)).is_known:
                name = f"@any{len(pattern.axes)}_{axis}"
                axes.append((name, span))
                index[axis] = var(name)
        return Pattern(tuple(axes), tuple(index), pattern.guards, certain=False)


@lru_cache(maxsize=1 << 12)
def _box_pattern(box: Box) -> Pattern:
    """Without the axes of length 1, which most are."""
    pattern = Pattern.of_box(box)
    single = {name: span.first for name, span in pattern.axes if span is not None and span.first == span.last}
    return Pattern(tuple(a for a in pattern.axes if a[0] not in single), tuple(at.subs(single) for at in pattern.index))


def _guards(index: tuple[Poly, ...], window: Box, whole: Box) -> tuple[Poly, ...]:
    """Conditions that keep an index inside a window. Its ends that are the whole container's need none."""
    guards: list[Poly] = []
    for at, span, limit in zip(index, window, whole, strict=False):
        low, high = (span.first, span.last)[:: span.direction]
        guards += [at - low] * (low != limit.first) + [high + span.tile - 1 - at] * (high != limit.last)
    return tuple(guards)
