"""Launches teams: how many threads each has, how many of them run, and the memory that they work in."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from codegen import loops
from codegen.cuda import nodes
from codegen.cuda.nodes import BLOCK, MOST_BLOCKS, WARP, Coordinate
from codegen.expr import INT64, ONE, ZERO, Expr, Var, all_of, integer, op
from dataflow.compiler.algebra import Poly, as_poly, branches, maximum, minimum, symbols_among
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import allocated_in, walk
from dataflow.compiler.lower.cpu import Position
from dataflow.compiler.lower.gpu.schedule import Axis, Containers, Spread, by_nearness, bytes_per_thread
from dataflow.compiler.lower.gpu.teams import LANE, LANES, SHORTEST_SHARED, Team
from dataflow.compiler.lower.gpu.threads import Share, clamped, is_small, parts
from dataflow.compiler.lower.values import index

_LONG, _GUESSED = 1024, 64
"""Iterations of an inner loop: enough for a block, and where only the data knows."""
_FEW_TEAMS, _NARROW = 2048, 8
"""Iterations: fewer leave a device partly idle, and fewer do not fill a sector of its memory."""
_BUSY_THREADS, _LEAST_SHARE = 1 << 18, 16
"""A sum is cut into parts until there are so many threads, or each has only so many terms."""
_MOST_GATHERED = 4096
"""Parts of a floating-point sum, for each thread of the team that adds them up."""
_SCRATCH_BYTES = 256 << 20


def scratch_sizes(block: ir.Block, local: set[str]) -> dict[ir.Allocate, Poly] | None:
    """The block's large arrays, with the most elements that each can have. None if the host cannot tell."""
    sizes = {}
    for statement in walk(block):
        if isinstance(statement, ir.Allocate) and not is_small(statement.container):
            if (size := _known_size(statement.container, local)) is None:
                return None
            sizes[statement] = size
    return sizes


def _known_size(container: ir.Container, local: set[str]) -> Poly | None:
    if local.isdisjoint(symbols_among(*container.shape, *container.strides)):
        return maximum(0, container.extent)
    known = [part for part in branches(container.extent, "min") if local.isdisjoint(part.symbols)]
    return maximum(0, minimum(*known)) if known else None


def with_sums_inside(plan: Spread, containers: Containers) -> tuple[Spread, Spread] | None:
    """For a nest such as that of row sums: the axes that choose the element, and those that it is summed along."""
    body = AccessSummary(plan.body, containers)
    mentioned = symbols_among(*(at for name in plan.reduced for use in body.uses[name] for at in use.element.index))
    kept = tuple(axis for axis in plan.axes if axis[0] in mentioned)
    summed = tuple(axis for axis in plan.axes if axis not in kept)
    if not kept or not summed or not mentioned.isdisjoint(body.locals):
        return None
    return plan._replace(axes=kept), plan._replace(axes=summed)


def team_launch(team: Team, plan: Spread, shared: list[Spread], place: Position, label: str) -> list[loops.Statement]:
    """The host's statements, of which the last launches the kernel. A team takes one iteration at a time."""
    launcher = _Launcher(team, plan, shared, _FEW_TEAMS)
    inner = place._replace(facts=plan.facts_inside(place.facts))

    def work(job: Var) -> loops.Block:
        return (*team.unravelled(job, launcher.axes), *team.block(plan.body, inner))

    return launcher.launch(launcher.count, plan.axes, work, label)


def sum_launch(team: Team, kept: Spread, summed: Spread, place: Position, label: str) -> list[loops.Statement]:
    """A team takes one sum; or a part of one, where there are too few sums to fill the device."""
    team.own = allocated_in(kept.body)
    launcher = _Launcher(team, kept, [summed], _NARROW)
    count, lanes, inner = launcher.count, launcher.lanes, place._replace(facts=kept.facts_inside(place.facts))
    wanted = op("divide", integer(_BUSY_THREADS), op("maximum", op("multiply", count, lanes), ONE))
    possible = op("divide", index(summed.size), op("multiply", lanes, integer(_LEAST_SHARE)))
    if any(team.containers[name].dtype.kind in "fc" for name in kept.reduced):
        wanted = op("minimum", wanted, op("multiply", lanes, integer(_MOST_GATHERED)))
    pieces = team.named("parts", clamped(wanted, possible), launcher.host)
    is_cut = op("greater", pieces, ONE)

    def work(job: Var) -> loops.Block:
        block: list[loops.Statement] = []
        piece = team.named("part", op("divide", job, count), block)
        number = team.named("sum", op("subtract", job, op("multiply", piece, count)), block)
        block += team.unravelled(number, launcher.axes)
        sums = op("where", is_cut, count, ZERO)
        share = Share(sum=number, sums=sums, part=piece, parts=pieces, most_parts=pieces, lane=LANE, lanes=LANES)

        def ending(totals: dict[Var, str], updates: loops.Block) -> loops.Block:
            if all(total.dtype.kind not in "fc" for total in totals):
                return updates
            return (loops.If(is_cut, team.gathered(totals, share, updates, launcher.host), updates),)

        return (*block, *team.shared_loop(summed, inner, piece, pieces, ending))

    return launcher.launch(op("multiply", count, pieces), (*kept.axes, *summed.axes), work, label)


class _Launcher:
    """The threads of a team lie along x, and the teams of a block along y."""

    def __init__(self, team: Team, plan: Spread, shared: list[Spread], enough: int) -> None:
        self.team, self.plan, self.shared = team, plan, shared
        self.host: list[loops.Statement] = []
        self.axes = by_nearness(plan.axes, plan.body, team.containers) if plan.axes else []
        self.local = team.accesses(plan.body).locals | {name for name, _ in plan.axes}
        self.count = team.named("count", index(plan.size), self.host)
        self.lanes = team.named("lanes", self.team_size(enough) if shared else ONE, self.host)

    def team_size(self, enough: int) -> Expr:
        """One thread, if the loops are short; or if `enough` iterations lie nearer in memory than the loops' do."""
        counts = (one.size if self.local.isdisjoint(one.size.symbols) else as_poly(_GUESSED) for one in self.shared)
        trips, containers = index(maximum(*counts)), self.team.containers
        worthwhile = op("greater_equal", trips, integer(SHORTEST_SHARED))
        nearest = ((by_nearness(s.axes, s.body, containers)[-1][0], s.body) for s in self.shared)
        within = sum(bytes_per_thread(name, body, containers) for name, body in nearest)
        if self.axes and bytes_per_thread(self.axes[-1][0], self.plan.body, containers) <= within:
            worthwhile = all_of(worthwhile, op("less", self.count, integer(enough)))
        few_and_long = all_of(op("less", self.count, integer(_FEW_TEAMS)), op("greater_equal", trips, integer(_LONG)))
        return op("where", worthwhile, op("where", few_and_long, integer(BLOCK), integer(WARP)), ONE)

    def launch(
        self, count: Expr, axes: Sequence[Axis], work: Callable[[Var], loops.Block], label: str
    ) -> list[loops.Statement]:
        team, plan, body = self.team, self.plan, list[loops.Statement]()
        first = op("multiply", Coordinate("blockIdx.x"), Coordinate("blockDim.y"))
        number = team.named("team", op("add", first, Coordinate("threadIdx.y")), body)
        jobs, job = team.named("jobs", count, self.host), Var(team.fresh("job"), INT64)
        targets = team.fixed_targets(axes, plan.body, plan.reduced)
        teams = self.reserve_scratch(number, op("minimum", jobs, integer(_BUSY_THREADS if targets else MOST_BLOCKS[0])))
        team.atomics = {name: team.buffer(name) for name in plan.reduced}
        team.totals, team.together = team.start_totals(targets, body), bool(self.shared)
        striding = loops.If(op("less", number, teams), (nodes.Rolled(job, number, jobs, teams, work(job)),))
        in_block = op("divide", integer(BLOCK), self.lanes)
        blocks = parts(teams, in_block)
        ending = team.flushed(targets, plan.body, blocks, self.host)
        body += [nodes.Attempt((striding,)), *ending] if targets else [striding]
        return [*self.host, nodes.Launch((blocks,), (self.lanes, in_block), tuple(body), label)]

    def reserve_scratch(self, number: Var, wanted: Expr) -> Var:
        """Device memory for what the threads do not keep to themselves. Returns how many teams it lets run."""
        team, sizes = self.team, scratch_sizes(self.plan.body, self.local) or {}
        each = {
            s.container.name: self.sized(s, sizes.get(s, s.container.extent))
            for s in walk(self.plan.body)
            if isinstance(s, ir.Allocate) and s.container.name not in team.own
        }
        for one in each.values():
            room = integer(_SCRATCH_BYTES // len(each) // one.buffer.dtype.itemsize)
            wanted = op("minimum", wanted, op("maximum", op("divide", room, op("maximum", one.count, ONE)), ONE))
        teams = team.named("teams", wanted, self.host)
        for name, one in each.items():
            whole, length = replace(one.buffer, name=team.fresh(name)), team.named("length", one.count, self.host)
            self.host.append(nodes.DeviceAllocate(whole, op("multiply", teams, length), False, one.on_failure))
            team.scratch[name] = loops.Load(whole, op("multiply", number, length)), length
        return teams

    def sized(self, allocation: ir.Allocate, size: Poly) -> loops.Allocate:
        container = allocation.container
        if not self.local.isdisjoint(symbols_among(*container.shape, *container.strides)):
            container = replace(container, shape=(size,), strides=(as_poly(1),))
        found = self.team.allocation(container, allocation.origin, False)
        assert isinstance(found, loops.Allocate)
        return found
