"""An operation together with its operands: all that its code depends on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dataflow.compiler.algebra import ONE, Poly, minimum, multiplied, total
from dataflow.sparse.notation import patterns, schedule
from dataflow.sparse.notation.body import Body
from dataflow.sparse.notation.operands import Dense, Operand, Result, Stored
from dataflow.sparse.notation.patterns import EVERYWHERE, Pattern
from dataflow.sparse.notation.schedule import Schedule
from dataflow.sparse.notation.syntax import Notation
from dataflow.sparse.tensors.formats import Format


@dataclass(frozen=True)
class Problem:
    notation: Notation
    inputs: Mapping[str, Operand]
    output: Dense | Result
    extents: Mapping[str, Poly]
    order: Sequence[str] | None
    starts_empty: bool = False
    """Whether a dense output is new and holds zeros, which a maximum must not take for values."""
    workspace: bool = False
    """Whether the rows of a sparse output are short enough to be accumulated in a dense workspace."""
    is_large: bool = True
    """Whether loop versioning is worth its time to compile."""
    fine_parts: bool = False
    """Whether there are threads by the thousand, so that each part should be as small as can be."""

    @cached_property
    def formats(self) -> dict[str, Format]:
        return {name: operand.format for name, operand in self.inputs.items() if isinstance(operand, Stored)}

    @cached_property
    def body(self) -> Body:
        sparse = {name for name, format in self.formats.items() if not format.is_dense}
        return Body(self.notation, self.inputs, sparse)

    @cached_property
    def pattern(self) -> Pattern:
        """The points to visit. A maximum must count the zeros that it skips, which it cannot do for `out[p + r]`."""
        is_extreme = self.notation.reduction in ("maximum", "minimum")
        return EVERYWHERE if is_extreme and self.notation.scatters else self.body.pattern

    @cached_property
    def schedule(self) -> Schedule:
        return schedule.chosen(self.notation, self.formats, self.pattern, self.order, isinstance(self.output, Result))

    @property
    def counts_zeros(self) -> bool:
        """Whether a zero that is not stored can decide the result."""
        return self.notation.reduction in ("maximum", "minimum") and self.pattern != EVERYWHERE

    def settled_by(self, key: str) -> set[str]:
        """The indices that follow from the others once an entry of this access is chosen."""
        names: set[str] = set()
        for index in self.notation.reads[key].index:
            names.update([name for name in self.notation.variables if name in index.symbols - names][:1])
        return names

    def entries(self, key: str) -> Poly:
        tensor = self.inputs[self.notation.reads[key].operand]
        assert isinstance(tensor, Stored)
        return tensor.entries

    def visits_of(self, key: str) -> Poly:
        """At most how many points of the loops meet a stored entry of this access."""
        free = (extent for name, extent in self.extents.items() if name not in self.settled_by(key))
        return self.entries(key) * multiplied(free)

    @property
    def visits(self) -> Poly:
        """At most how often the body runs."""
        everything = multiplied(self.extents.values())
        return patterns.fold(
            self.pattern, self.visits_of, lambda *at: minimum(*at) if at else everything, lambda *at: total(at)
        )

    @property
    def work(self) -> list[Poly]:
        """The factors of a low estimate of `visits`, as if each entry in a product met one entry of the other."""
        keys = self.body.sparse_reads if self.pattern != EVERYWHERE else []
        settled = set[str]().union(*map(self.settled_by, keys))
        free = [extent for name, extent in self.extents.items() if name not in settled]
        return [total(map(self.entries, keys)) if keys else ONE, *free]
