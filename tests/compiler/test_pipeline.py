"""Adding a pass takes one function and one line."""

from ir_programs import Builder, N, array, count, i, kept, loop, over

from codegen.expr import FLOAT64, Const
from dataflow.compiler import pipeline
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of
from dataflow.compiler.rewrites.legality import RewriteContext


def remove_empty_loops(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Zero-trip loop removal. Legal if a range is proved to be empty.

    for i in 0:N: (for j in N:i: S); T   ->   for i in 0:N: T
    """

    def remove(statement: ir.Statement, here: RewriteContext) -> ir.Block:
        for name, span in axes_of(statement):
            if here.facts.implies(-span.steps):  # proves that the value is not negative
                here.note("remove", f"the loop over {ir.user_name(name)}", "it never runs")
                return ()
        return (statement,)

    return context.rewrite(block, remove)


def test_a_new_pass_sees_the_facts_of_each_place_and_is_explained(monkeypatch):
    build = Builder(array("x", N), array("y", N))
    x, y = (build.store(name, [i], lambda _: Const(1.0, FLOAT64)) for name in "xy")
    program = build.program(over(loop(x, j=(N, i)), y, i=N))
    monkeypatch.setattr(pipeline, "OPTIMISING", (remove_empty_loops, *pipeline.OPTIMISING))
    assert count(kept(program, in_c=False, N=4), ir.Store) == 1
    assert "+ remove the loop over j: it never runs" in str(pipeline.explain(pipeline.make_safe(program)))
