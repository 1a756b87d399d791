"""A block that is being edited, with an index from each container to the statements that use it."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.compiler.rewrites.storage import is_movable


class IndexedBlock:
    """Each statement starts in a slot of its own. Slots keep their positions, so an edit costs only what it touches."""

    def __init__(self, block: ir.Block, context: RewriteContext) -> None:
        self.context = context
        self.slots: list[ir.Block] = [()] * len(block)
        self.transients: dict[str, int] = {}
        """Where the block allocates each container whose layout may change."""
        self.users: defaultdict[str, list[int]] = defaultdict(list)
        """In order."""
        self._writers: defaultdict[str, list[int]] = defaultdict(list)
        for position, statement in enumerate(block):
            self.put(position, (statement,))

    @property
    def block(self) -> ir.Block:
        return self.between(0, len(self.slots))

    def between(self, first: int, last: int) -> ir.Block:
        """Both ends included."""
        return tuple(chain.from_iterable(self.slots[first : last + 1]))

    def writers(self, name: str, first: int, last: int) -> list[int]:
        found = self._writers[name]
        return found[bisect_left(found, first) : bisect_right(found, last)]

    def put(self, position: int, block: ir.Block) -> None:
        for positions in self._lists_with(self.slots[position]):
            del positions[bisect_left(positions, position)]
        for positions in self._lists_with(block):
            insort(positions, position)
        self.slots[position] = block
        for statement in block:
            if isinstance(statement, ir.Allocate) and is_movable(statement.container, self.context):
                self.transients[statement.container.name] = position

    def put_between(self, first: int, last: int, block: ir.Block) -> None:
        """Takes no more statements than there are slots."""
        assert len(block) <= last + 1 - first
        for offset in range(last + 1 - first):
            self.put(first + offset, block[offset : offset + 1])

    def remove_allocation(self, name: str) -> None:
        self.put(self.transients.pop(name), ())

    def _lists_with(self, block: ir.Block) -> Iterator[list[int]]:
        summaries = [self.context.summaries.of(statement) for statement in block]
        yield from (self.users[name] for name in {name for summary in summaries for name in summary.used})
        yield from (self._writers[name] for name in {name for summary in summaries for name in summary.written})
