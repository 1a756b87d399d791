"""Shapes a finished nest for the vector units: one long innermost loop, along memory and without branches."""

from contextlib import suppress
from dataclasses import replace

from dataflow.compiler.algebra import ONE, ceildiv, maximum, minimum, symbols_among, var
from dataflow.compiler.analysis.idioms import as_matrix_product
from dataflow.compiler.analysis.strides import LINE_BYTES, elements_in, strides_in, strides_of
from dataflow.compiler.analysis.work import work
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of, blocks_of, holds_loops, replace_each, walk
from dataflow.compiler.rewrites.forwarding import eliminate_repeated_stores, forward_stores
from dataflow.compiler.rewrites.if_conversion import if_convert
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require
from dataflow.compiler.rewrites.loops import coalesce, expand, split
from dataflow.compiler.rewrites.vectorisation import require_plain, unroll_and_jam, vectorise_outer_loop
from dataflow.compiler.schedule.fusion import is_routine_idiom
from dataflow.compiler.schedule.loop_order import is_short
from dataflow.dtypes import ScheduleType

_FEW_LANES = 8
"""Enough to hide the latency of a recurrence, where each lane needs cache lines of its own."""
_MANY_LANES = 256
"""Where lanes are neighbours in memory: enough for the prefetchers, and few enough for the nearest cache."""
_ROWS_TOGETHER = 4
_LONG_ROW = 32
_MOST_JAMMED = 20
"""Operations in a loop that is still bound by memory."""
_MOST_SPLITS = 4
_MOST_SPECULATED = 80
"""Operations that cost less in every lane than a branch does."""


def vectorise_outer_loops(nest: ir.Map, context: RewriteContext) -> ir.Block:
    """Where inner loops are recurrences or have long strides, vectorise along the map's axis that gains most."""
    inner = [s for s in walk((nest,)) if isinstance(s, ir.Map | ir.Loop)]
    if any(isinstance(s, ir.Map) and (s.disjoint or as_matrix_product(s, context.containers)) for s in inner):
        return (nest,)
    private = context.accesses(nest.body).private
    innermost = [loop for loop in inner[1:] if not holds_loops(loop.body) and not is_short(axes_of(loop)[-1][1])]
    options = []
    for axis, (_, span) in enumerate(nest.axes):
        if is_short(span):
            continue
        judged = [(loop, *_gain_from_lanes(loop, nest, axis, private, context)) for loop in innermost]
        if gaining := [(loop, gain, strided) for loop, gain, strided in judged if gain > 0]:
            options.append((sum(gain for _, gain, _ in gaining), axis, gaining))
    if not options:
        return (nest,)
    _, axis, gaining = max(options, key=lambda option: option[:2])
    wanted = {axes_of(loop) for loop, _, _ in gaining}
    name, span = nest.axes[axis]
    lets: ir.Block = ()
    widest = _FEW_LANES if any(strided for _, _, strided in gaining) else _MANY_LANES
    width = ONE * widest
    if widest == _MANY_LANES and len(nest.axes) == 1:  # the groups are all that threads can share, so make them even
        cores, lanes = max(2, context.options.machine.cores), context.options.machine.vector_lanes
        groups = maximum(1, ceildiv(span.steps, width * cores)) * cores
        even = minimum(widest, maximum(2, ceildiv(span.steps, groups * lanes)) * lanes)
        lets = (ir.Let(symbol := context.fresh("width"), ir.Index(even)),)
        width = var(symbol)
    with context.trying("vectorise", name_of(nest.origin)):
        new = vectorise_outer_loop(
            nest, axis, width, widest, lambda s: any(axes_of(one) in wanted for one in walk((s,))), context
        )
        context.note("vectorise", name_of(nest.origin), f"neighbours along {ir.user_name(name)} share its inner loops")
        return *lets, new
    return (nest,)


def _gain_from_lanes(
    loop: ir.Map | ir.Loop, nest: ir.Map, axis: int, private: set[str], context: RewriteContext
) -> tuple[int, bool]:
    """What lanes along the axis would gain in an innermost loop, and whether they would lie apart in memory."""
    axes = (axes_of(loop)[-1], nest.axes[axis])
    walks = {(one.container, strides_of(one, axes, context.containers)) for one in elements_in(loop.body)}
    shared = [strides for name, strides in walks if name not in private]
    own, lanes = (sum(strides[at] >= LINE_BYTES for strides in shared) for at in (0, 1))
    dependences = context.accesses(loop.body).dependences(axes[:1], 0, context.facts)
    if isinstance(loop, ir.Loop) and any(dependence.kind == "order" for dependence in dependences):
        return 1 + len(shared) - lanes, lanes > 0
    return own - lanes, lanes > 0


def jam_rows(nest: ir.Map, context: RewriteContext) -> ir.Map:
    """Unroll-and-jam for sums over a matrix and a vector: several rows share each pass over the vector."""
    rows = nest if holds_loops(nest.body) else expand(nest, max(1, len(nest.axes) - 1))
    inner = [statement for statement in rows.body if blocks_of(statement)]
    if not inner or is_short(rows.axes[-1][1]) or not all(_is_plain_row(s, context) for s in inner):
        return nest
    if any(_shares_vector(statement, rows, context) for statement in inner) and not is_routine_idiom(nest, context):
        with context.trying("jam", name_of(nest.origin)):
            nest = unroll_and_jam(rows, _ROWS_TOGETHER, context)
            context.note("jam", name_of(nest.origin), f"{_ROWS_TOGETHER} rows at a time share each pass over a vector")
    return nest


def _is_plain_row(statement: ir.Statement, context: RewriteContext) -> bool:
    if not isinstance(statement, ir.Map) or len(statement.axes) > 1 or any(map(blocks_of, statement.body)):
        return False
    if statement.schedule is not ScheduleType.Default:
        return False
    along = (strides[0] for strides in strides_in(statement.body, statement.axes, context.containers))
    return (work((), statement.body).value or 0) <= _MOST_JAMMED and all(stride < LINE_BYTES for stride in along)


def _shares_vector(statement: ir.Statement, rows: ir.Map, context: RewriteContext) -> bool:
    assert isinstance(statement, ir.Map)
    own = context.accesses(rows.body).private
    elements = (one for one in elements_in(statement.body) if one.container not in own)
    walks = [strides_of(one, (rows.axes[-1], *statement.axes), context.containers) for one in elements]
    moving = {down > 0 for down, along in walks if along}
    counters = {statement.axes[0][0], rows.axes[-1][0]}
    targets = (s.target for s in statement.body if isinstance(s, ir.Store) and s.reduction)
    sums = any(not counters <= symbols_among(*target.index) for target in targets)
    return sums and moving == {True, False} and not is_short(statement.axes[0][1], _LONG_ROW)


def if_convert_branches(nest: ir.Map, context: RewriteContext) -> ir.Map:
    """If-convert an innermost map, provided that all of its branches can go and are cheap enough."""
    if nest.disjoint or not any(isinstance(statement, ir.Branch) for statement in nest.body):
        return nest
    inside = context.inside(nest)

    def convert(branch: ir.Branch) -> ir.Block:
        require((work((), (branch,)).value or 0) <= _MOST_SPECULATED, "it is too costly")
        return if_convert(branch, nest.axes[-1][0], inside)

    with suppress(Refusal):
        require_plain(nest.body, context)
        body = forward_stores(replace_each(nest.body, ir.Branch, convert), context)
        return replace(nest, body=eliminate_repeated_stores(body, context))
    return nest


def split_divided_axes(nest: ir.Map, context: RewriteContext) -> ir.Map:
    """Split axes to remove the divisions that a reshape or a repeat leaves in addresses."""
    given = nest
    for _ in range(_MOST_SPLITS):
        names = [name for name, _ in nest.axes]
        addresses = (context.containers[one.container].address(one.index) for one in elements_in(nest.body))
        found = (a for address in addresses for a in address.atoms() if a.kind in ("floordiv", "mod"))
        atom = next((a for a in found if a.args[0].single_factor in names and not a.args[1].is_constant), None)
        if atom is None:
            break
        try:
            nest = split(nest, names.index(atom.args[0].single_factor or ""), atom.args[1], context)
        except Refusal:
            break
    if nest is given or any(context.accesses(given.body).all_dependences(given.axes, context.facts)):
        return nest
    return replace(nest, disjoint=True)  # which is much harder to prove of the new axes


def coalesce_axes(nest: ir.Map, context: RewriteContext) -> ir.Map:
    """Coalesce all the axes that can be, so that a short one costs neither vectors nor threads."""
    for axis in reversed(range(len(nest.axes) - 1)):
        with suppress(Refusal):
            nest = coalesce(nest, axis, context)
    return nest
