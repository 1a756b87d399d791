"""Rewrites the scatters of a program into maps that can be spread over a grid."""

from dataclasses import replace

from codegen.expr import INT64, integer, op
from dataflow.compiler.algebra import ZERO, Facts, multiplied, var
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import without
from dataflow.compiler.lower.gpu.schedule import spread
from dataflow.compiler.lower.scatters import Scatters, element_at, position_in, with_stores
from dataflow.compiler.rewrites.legality import RewriteContext

_FEWEST, _LOGGED_AT_ONCE = 64, 1 << 24
"""Iterations."""


def spread_scatters(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Let only the last writer of each element store. Legal if the map never reads what it scatters to.

    map i: out[at[i]] = f(i)   ->   map i: last[at[i]] max= i;  map i: if last[at[i]] == i: out[at[i]] = f(i)
    """
    return _ForGpu(context).block(block, context)


class _ForGpu(Scatters):
    def is_parallel(self, nest: ir.Map, facts: Facts) -> bool:
        return spread(nest, self.containers, facts) is not None

    def replacement(self, nest: ir.Map, body: AccessSummary, context: RewriteContext) -> ir.Statement | None:
        size = multiplied(span.steps for _, span in nest.axes)
        if size.is_constant and size.offset < _FEWEST:
            return None
        if self._is_pure(body):
            scheme: ir.Block | None = self._by_last_writers(nest)
        else:
            scheme = self._logged(nest, body, _LOGGED_AT_ONCE, context.facts, self._by_last_writers)
        return ir.Labelled(self._fresh("scatter"), scheme) if scheme else None  # its memory goes back at the end

    def _by_last_writers(self, nest: ir.Map) -> ir.Block:
        """Finds the last iteration that stores to each element, and then lets only that one store.

        Only the elements that are stored to are cleared first, so the time does not grow with the destination.
        """
        body, number = AccessSummary(nest.body, self.containers), ZERO
        for name, span in nest.axes:
            number = number * span.steps + position_in(name, span)
        writers = {name: self._allocated("writer", INT64, self.containers[name].shape) for name in sorted(body.shared)}

        def writer_of(store: ir.Store) -> ir.Element:
            return element_at(writers[store.target.container], *store.target.index)

        def if_last(store: ir.Store) -> ir.Block:
            is_last = op("equal", ir.Index(var(last := self._fresh("last"))), ir.Index(number))
            return ir.Load(last, writer_of(store), INT64), ir.Branch(is_last, (store,))

        checked = without(nest.body, ir.Check)
        clearing = self._positions_only(nest.body, body, lambda s: (ir.Store(writer_of(s), integer(0)),))
        finding = self._positions_only(checked, body, lambda s: (ir.Store(writer_of(s), ir.Index(number), "maximum"),))
        storing = replace(nest, body=with_stores(checked, body, if_last), disjoint=True)
        passes = (self._copy((replace(nest, body=block),)) for block in (clearing, finding))
        return *writers.values(), *(one for block in passes for one in block), storing
