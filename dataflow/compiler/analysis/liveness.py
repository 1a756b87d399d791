"""Array liveness: which elements a block is sure to overwrite, and whether it ever reads what was there before."""

from collections.abc import Sequence
from dataclasses import replace

from dataflow.compiler.algebra import Facts, Poly, boxes, regions
from dataflow.compiler.algebra.regions import Box, Pattern
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import assuming, facts_after, inside
from dataflow.compiler.ir.traversal import Exits, axes_of, blocks_of, bound_by

_RECENT_WRITES = 8


def is_among(index: Sequence[Poly], written: Sequence[Pattern], container: ir.Container, facts: Facts) -> bool:
    """Whether an element is proved to be one that one of the patterns touches."""
    if any(_is_everything(pattern, container) for pattern in written):
        return True
    for pattern in written:
        if not pattern.axes:
            if all(map(facts.equal, index, pattern.index)):
                return True
            continue
        box, conditions = regions.hull([pattern], container.box, Facts()), regions.nest_of(pattern, Facts()).conditions
        is_inside = all(boxes.holds(span, at, facts) for span, at in zip(box, index, strict=True))
        if is_inside and all(map(facts.implies, conditions)) and regions.fills([pattern], box, Facts()):
            return True
    return False


def _is_everything(pattern: Pattern, container: ir.Container) -> bool:
    """The usual case, which needs no proof: an axis for each dimension that is longer than 1, over all of it."""
    spans = dict(pattern.axes)
    for at, whole in zip(pattern.index, container.box, strict=True):
        if not (at == 0 == whole.last) and spans.pop(at.single_factor or "", None) != whole:
            return False
    return not spans and not pattern.guards


class Flow:
    """The writes and reads of one container in a block."""

    def __init__(self, block: ir.Block, container: ir.Container, facts: Facts) -> None:
        self.container, self.exits = container, Exits()
        self.reads_old_values = False
        """Unless it is proved that every read follows a write of its element."""
        self.overwritten = self._visit(block, facts, [])
        """What a run of the block is sure to have written, if it does not fail."""

    def overwrites(self, box: Box, facts: Facts) -> bool:
        """Whether a run of the block is proved to write every element of a box."""
        point, within = boxes.any_point(box, facts)
        return is_among(point, self.overwritten, self.container, within)

    def _visit(self, block: ir.Block, facts: Facts, before: list[Pattern]) -> list[Pattern]:
        written: list[Pattern] = []
        certain: list[Pattern] | None = None
        for statement in block:
            known = [*written[: -_RECENT_WRITES - 1 : -1], *before][:_RECENT_WRITES]
            for access in statement.accesses:
                if access.element.container != self.container.name:
                    continue
                if not access.reads and access.reduction is None:
                    written.append(Pattern(access.axes, access.element.index))
                elif not self.reads_old_values:
                    in_box = facts.within_all(access.axes)
                    self.reads_old_values = not is_among(access.element.index, known, self.container, in_box)
            match statement:
                case ir.Branch(condition, body, otherwise):
                    arms = [
                        self._visit(arm, assuming(facts, condition, holds), known) if arm else []
                        for arm, holds in ((body, True), (otherwise, False))
                    ]
                    is_full = any(_is_everything(pattern, self.container) for pattern in arms[1])
                    written += [pattern for pattern in arms[0] if is_full or pattern in arms[1]]
                case _ if blocks := blocks_of(statement):
                    inner = self._visit(blocks[0], inside(statement, facts), known)
                    if not self.exits.of(statement):
                        written += [replace(p, axes=(*axes_of(statement), *p.axes)) for p in inner]
            if certain is None and self.exits.of(statement):
                certain = list(written)
            facts = facts_after(statement, facts)
        local = {bound_by(statement) for statement in block}
        return [p for p in (written if certain is None else certain) if local.isdisjoint(p.free_symbols)]
