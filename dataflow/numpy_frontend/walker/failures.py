"""An error must leave the caller's objects as they are at that moment, so a snapshot comes before what may fail.

    check c   ->   if not c: snapshot; check c

A map cannot hold a snapshot and stay parallel. A copy of it that only looks for a failure goes first.
"""

from dataclasses import replace

from codegen.expr import FALSE, INT64, TRUE, integer, negated
from dataflow.compiler.algebra import ONE, ZERO
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import cases_of, equal
from dataflow.compiler.ir.renaming import with_new_names
from dataflow.compiler.ir.traversal import map_blocks, walk
from dataflow.numpy_frontend.control.attributes import is_attribute
from dataflow.numpy_frontend.control.catching import attempted, in_order, raise_error
from dataflow.numpy_frontend.core.arrays import empty
from dataflow.numpy_frontend.core.scalars import TOO_LARGE, as_integer
from dataflow.numpy_frontend.python.calls import call_python, catching
from dataflow.numpy_frontend.walker.heap import Heap


class Failures:
    def __init__(self, heap: Heap) -> None:
        self.heap, self.b = heap, heap.b
        self._open: dict[int, ir.Check] = {}
        """The checks in the library's loops that still need their snapshot, by `id`."""

    def intercept(self, statement: ir.Statement) -> bool:
        """Sees each statement that is about to be emitted. True if it has emitted something in its place."""
        b = self.b
        if not isinstance(statement, ir.Check | ir.Call | ir.Map | ir.Loop) or not self.heap.is_behind():
            return False
        is_inner = bool(b.computing) or len(b.axes) > len(b.for_loops)
        if isinstance(statement, ir.Check) and self._counts(statement):
            self._open[id(statement)] = statement
        if is_inner or (isinstance(statement, ir.Call) and b.catchers):
            return False
        if isinstance(statement, ir.Call):
            return self._call(statement)
        if not self._holds_open(statement):
            return False
        b.block += self._guarded((statement,))
        return True

    def _counts(self, check: ir.Check) -> bool:
        """Not for the limits of compiled code. Nor for arithmetic in a kernel, which could then not be vectorised."""
        b, fault = self.b, check.fault
        if fault.exception is MemoryError or TOO_LARGE in fault.message or b.catches(fault):
            return False
        if (cases := cases_of(check.condition)) and len(cases) == 1 and all(map(b.holds, cases[0])):
            return False
        loop = next((join for join in reversed(b.open_joins) if join.is_loop), None)
        is_kernel = loop is not None and not any(map(is_attribute, loop.names))
        return not (is_kernel and check.condition != FALSE and issubclass(fault.exception, ArithmeticError))

    def _holds_open(self, statement: ir.Statement) -> bool:
        return any(id(one) in self._open for one in walk((statement,)))

    def _snapshot(self) -> ir.Block:
        with self.b.nested() as block:
            self.heap.publish(is_last=True)
        return tuple(block)

    def _guarded(self, block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement in block:
            if isinstance(statement, ir.Check) and self._open.pop(id(statement), None) is not None:
                is_sure = statement.condition == FALSE
                result += self._snapshot() if is_sure else [ir.Branch(negated(statement.condition), self._snapshot())]
            elif isinstance(statement, ir.Map) and self._holds_open(statement):
                result += self._dry_run(statement)
            elif not isinstance(statement, ir.Call) and self._holds_open(statement):
                statement = map_blocks(statement, self._guarded)
            result.append(statement)
        return tuple(result)

    def _dry_run(self, nest: ir.Map) -> ir.Block:
        b, inside = self.b, list(walk((nest,)))
        for one in inside:
            self._open.pop(id(one), None)
        if any(isinstance(one, ir.Call | ir.GraphNode) or one.has_outside_effects for one in inside):
            return ()
        own = {one.container.name for one in inside if isinstance(one, ir.Allocate)}
        with b.nested() as block:
            count, label = empty(b, INT64, (ONE,), name="failures", zeroed=True), b.fresh("failed")
            failure = ir.Store(count.element((ZERO,)), integer(1), "add"), ir.Leave(label)

            def searching(body: ir.Block) -> ir.Block:
                kept = (one for one in body if not isinstance(one, ir.Store) or one.target.container in own)
                return tuple(map(step, kept))

            def step(one: ir.Statement) -> ir.Statement:
                if isinstance(one, ir.Check):
                    return ir.Branch(negated(one.condition), failure)
                one = map_blocks(one, searching)
                return in_order(one.axes, one.body)[0] if isinstance(one, ir.Map) else one  # so that it can be left

            b.block += with_new_names((replace(nest, body=(ir.Labelled(label, searching(nest.body)),)),), b.fresh)
            b.emit(ir.Branch(negated(equal(as_integer(b, count.at((ZERO,))), 0)), self._snapshot()))
        return tuple(block)

    def _call(self, call: ir.Call) -> bool:
        """Of a library, on arrays. Before any other call that may see the objects, there is a snapshot anyway."""
        b, python = self.b, call.callee.python
        if python is None:
            if call.fault is None and not any(one.has_outside_effects for one in walk(call.body)):
                return False
            fast = attempted(b, call) if call.fault else (replace(call, body=(), worthwhile=TRUE),)
            b.block.append(ir.Branch(call.worthwhile if call.body else TRUE, fast, call.body))
            return True
        site = b.python.sites.get(python.arguments[0].at)
        if site is None or site.writes_outside or not call.operands or (found := catching(b, call)) is None:
            return False
        call, has_failed, error = found
        b.block.append(call)
        with b.when(has_failed()):
            self.heap.publish(is_last=True)
            call_python(b, raise_error, [error], name="", pure=True)
        return True
