"""An error must leave the caller's objects as they are at that moment, so a snapshot comes before what may fail.

    check c   ->   if not c: snapshot; check c

A map cannot hold a snapshot and stay parallel. A copy of it that only looks for a failure goes first.
"""

from dataclasses import replace

from codegen.expr import FALSE, INT64, TRUE, Expr, Op, integer, negated
from dataflow.compiler.algebra import ONE, ZERO
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import cases_of, equal
from dataflow.compiler.ir.renaming import with_new_names
from dataflow.compiler.ir.traversal import map_blocks, symbols_in, walk
from dataflow.numpy_frontend.control.attributes import is_attribute
from dataflow.numpy_frontend.control.catching import attempted, in_order, is_own_limit, raise_error
from dataflow.numpy_frontend.core.arrays import empty
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.python.calls import call_python, catching
from dataflow.numpy_frontend.walker.heap import Heap


def _may_trap(value: Expr) -> bool:
    """C traps on dividing an integer by zero, so that must stay behind its own check."""
    if isinstance(value, Op):
        return value.name in ("floor_divide", "remainder") or any(map(_may_trap, value.args))
    return isinstance(value, ir.Index) and not value.value.is_plain


class Failures:
    def __init__(self, heap: Heap) -> None:
        self.heap, self.b = heap, heap.b
        self._open: dict[int, ir.Check] = {}
        """The checks in the library's loops that still need their snapshot, by `id`."""
        self._lets: dict[str, ir.Let] = {}

    def intercept(self, statement: ir.Statement) -> bool:
        """Sees each statement that is about to be emitted. True if it has emitted something in its place."""
        b = self.b
        if isinstance(statement, ir.Let):
            self._lets[statement.name] = statement
        if not isinstance(statement, ir.Check | ir.Call | ir.Map | ir.Loop) or not self.heap.is_behind():
            return False
        is_inner = bool(b.computing) or len(b.axes) > len(b.for_loops)
        if isinstance(statement, ir.Check) and self._counts(statement) and (is_inner or not self._hoisted(statement)):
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
        """Not for the limits of compiled code, where Python would have gone on."""
        b, fault = self.b, check.fault
        if is_own_limit(fault) or b.catches(fault):
            return False
        return not ((cases := cases_of(check.condition)) and len(cases) == 1 and all(map(b.holds, cases[0])))

    def _hoisted(self, check: ir.Check) -> bool:
        """Puts the snapshot before the loops that change neither the check nor an attribute, so they stay parallel."""
        b, found = self.b, None
        if b.catchers or not issubclass(check.fault.exception, ArithmeticError):
            return False
        for join in reversed([join for join in b.open_joins if join.forks or join.label]):
            if not join.is_loop or any(map(is_attribute, join.names)):
                break
            if (lets := self._recomputed(check.condition, join.start)) is None:
                break
            found = join, lets
        if found is None:
            return False
        join, lets = found
        with b.nested():
            b.path, b.axes = join.outside
            block = *lets, ir.Branch(negated(check.condition), self._snapshot())
        join.buffers.declarations += with_new_names(block, b.fresh)
        return True

    def _recomputed(self, value: Expr, since: int) -> list[ir.Let] | None:
        """What works out the value from names that are older than that moment. None if nothing safely does."""
        if _may_trap(value):
            return None
        lets: list[ir.Let] = []
        for name in sorted(symbols_in(value)):
            if self.b.born.get(name, 0) > since:
                if name not in self._lets or (earlier := self._recomputed(self._lets[name].value, since)) is None:
                    return None
                lets = list(dict.fromkeys((*lets, *earlier, self._lets[name])))
        return lets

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
