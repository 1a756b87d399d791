"""Queues as a graph's streams, which cannot be asked their length and are made only once."""

from __future__ import annotations

from codegen.expr import INT64, Const
from dataflow.algebra.poly import var
from dataflow.algebra.span import Span
from dataflow.ir import nodes as ir
from dataflow.ir.traversal import containers_of, map_blocks


def with_lengths_counted(program: ir.Program) -> ir.Block:
    """Each queue is allocated at the start, beside a cell with its length. Where it was allocated, it is emptied."""
    queues = {name: container for name, container in containers_of(program).items() if container.kind == "stream"}
    if any(size != 1 for queue in queues.values() for size in queue.shape):
        raise NotImplementedError(f"{program.name} uses an array of queues, which cannot be turned back into a graph")
    lengths = {name: ir.Element(f"{ir.user_name(name)}_length@{name}") for name in queues}

    def counted(statement: ir.Statement) -> ir.Block:
        match statement:
            case ir.Load(name, ir.Element(queue)) if queue in queues:
                return (ir.Load(name, lengths[queue], INT64),)
            case ir.Store(ir.Element(queue)) | ir.Pop(_, ir.Element(queue)) if queue in queues:
                change = Const(1 if isinstance(statement, ir.Store) else -1, INT64)
                return statement, ir.Store(lengths[queue], change, "add")
            case ir.Allocate(queue) if queue.name in queues:
                count, first = f"waiting@{queue.name}", ir.Element(queue.name, tuple(size - 1 for size in queue.shape))
                dropping = counted(ir.Pop(f"dropped@{queue.name}", first, queue.dtype))
                return ir.Load(count, lengths[queue.name], INT64), ir.Loop("n@drop", Span.of_size(var(count)), dropping)
        return (map_blocks(statement, block),)

    def block(old: ir.Block) -> ir.Block:
        return tuple(new for statement in old for new in counted(statement))

    cells = [ir.Container(length.container, INT64, kind="cell") for length in lengths.values()]
    return (*map(ir.Allocate, (*queues.values(), *cells)), *block(program.body))
