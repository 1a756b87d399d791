"""Lowers a program for a GPU. Its arrays are on the device; its symbols, checks and state loops stay on the host.

A nest with axes that can be spread becomes a kernel. Other work on arrays goes to a kernel of one thread. Only where
the host needs a value, to branch on it or to pass it on, does it wait for the device.
"""

from collections.abc import Iterator
from dataclasses import replace

from codegen import loops
from codegen.cuda import nodes
from codegen.cuda.errors import UnsupportedError
from codegen.expr import TRUE, Var, integer
from dataflow.compiler.algebra import Facts
from dataflow.compiler.analysis.idioms import as_matrix_product
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import facts_after, inside
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import Exits, axes_of, blocks_of, bound_by, symbols_used, walk, written_by
from dataflow.compiler.lower.cpu import Lowered, Position, counted
from dataflow.compiler.lower.gpu.grids import Grid
from dataflow.compiler.lower.gpu.routines import copy_launch, product_launch
from dataflow.compiler.lower.gpu.schedule import Spread, spread
from dataflow.compiler.lower.gpu.team_launches import scratch_sizes, sum_launch, team_launch, with_sums_inside
from dataflow.compiler.lower.gpu.teams import Team
from dataflow.compiler.lower.gpu.threads import DeviceLowering
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.errors import located

_FEW_ITERATIONS = 32
"""So few are better launched one by one, if each holds a nest of its own."""
_POLL = loops.Poll(integer(1 << 40))
"""Beside a launch or a wait, listening for Ctrl-C every time costs nothing."""


def lower_for_gpu(program: ir.Program) -> Lowered:
    """The parameters of `main` that are variables, not buffers, are the symbols and the scalars that are only read."""
    written = written_by(program.body)
    scalars = (one.name for one in program.arguments if one.kind == "scalar")
    by_value = frozenset(name for name in scalars if name not in written and not is_result(name))
    resident: frozenset[str] = frozenset()
    while True:  # which cells kernels write only shows once the kernels are chosen
        host = _Host(program, by_value, resident)
        lowered = host.lower(program)
        if host.cells_written <= resident:
            return lowered
        resident |= host.cells_written


def refuse_unsupported(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Raise for streams and sparse fields, which a GPU cannot hold."""
    program = context.program
    allocated = [(s.container, s.origin.place) for s in walk(block) if isinstance(s, ir.Allocate)]
    for container, place in (*((one, None) for one in program.arguments), *allocated):
        if container.kind == "stream" or container.pages is not None:
            what = f"the {'stream' if container.kind == 'stream' else 'sparse field'} {ir.user_name(container.name)!r}"
            text = f"{what} of {program.name} cannot be used on a GPU. Run it on the CPU."
            raise UnsupportedError(located(place, text))
    return block


def _declared_by(statement: ir.Statement) -> str | None:
    return statement.container.name if isinstance(statement, ir.Allocate) else bound_by(statement)


def _names_in(statement: ir.Statement) -> set[str]:
    return containers_in((statement,)).union(*map(symbols_used, walk((statement,))))


class _Host(DeviceLowering):
    def __init__(self, program: ir.Program, by_value: frozenset[str], resident: frozenset[str]) -> None:
        super().__init__(program, by_value, resident)
        self.team = Team(program, by_value, resident)
        self.team.faults, self.team.ranges = self.faults, self.ranges
        self.cells_written: set[str] = set()
        self.exits = Exits()
        self.plans: dict[tuple[int, Facts], tuple[ir.Statement, Spread | None]] = {}

    def is_on_device(self, name: str) -> bool:
        """Constants are on both sides."""
        return self.is_buffer(self.containers[name]) and self.containers[name].values is None

    def touches_device(self, block: ir.Block) -> bool:
        return any(map(self.is_on_device, containers_in(block)))

    # Choosing kernels

    def plan(self, statement: ir.Statement, facts: Facts) -> Spread | None:
        """How a statement is spread over a grid, if it is."""
        if not isinstance(statement, ir.Map | ir.Loop):
            return None
        if (key := (id(statement), facts)) not in self.plans:
            self.plans[key] = statement, self.new_plan(statement, facts)
        return self.plans[key][1]

    def new_plan(self, nest: ir.Map | ir.Loop, facts: Facts) -> Spread | None:
        is_state_loop = isinstance(nest, ir.Loop) and any(isinstance(inner, ir.Map) for inner in walk(nest.body))
        if is_state_loop or not self.accesses(nest.body).shared:
            return None
        if (plan := spread(nest, self.containers, facts)) is None or not self.has_known_sizes(nest):
            return None
        inner = self.inner_plans(plan.body, plan.facts_inside(facts)) if plan.is_below(_FEW_ITERATIONS) else ()
        return plan if all(one.is_below(nodes.BLOCK + 1) for one in inner) else None

    def inner_plans(self, block: ir.Block, facts: Facts) -> Iterator[Spread]:
        for statement in block:
            if plan := self.plan(statement, facts):
                yield plan
            elif isinstance(statement, ir.Map) and (peeled := _peeled(statement)) is not statement:
                yield from self.inner_plans((peeled,), facts)
            else:
                for inner in blocks_of(statement):
                    yield from self.inner_plans(inner, inside(statement, facts))

    def has_known_sizes(self, statement: ir.Statement) -> bool:
        """Whether the host can set memory aside for all that a statement allocates."""
        return scratch_sizes((statement,), self.accesses((statement,)).locals) is not None

    def suits_one_thread(self, statement: ir.Statement, facts: Facts) -> bool:
        if isinstance(statement, ir.Allocate):
            return statement.container.kind == "cell" and statement.container.name not in self.resident
        if not blocks_of(statement):
            return isinstance(statement, ir.Let | ir.Load | ir.Store | ir.Check)
        if self.exits.of(statement) or _may_never_end((statement,)) or self.accesses((statement,)).has_ordered_effects:
            return False
        small = (one.is_below(_FEW_ITERATIONS) for one in self.inner_plans((statement,), facts))
        return self.plan(statement, facts) is None and all(small) and self.has_known_sizes(statement)

    def serial_run(self, block: ir.Block, start: int, last_uses: dict[str, int], facts: Facts) -> int:
        """The end of the longest run from `start` that works on the device and names nothing that is needed later."""
        end, needed_until, works, declared = start, start, False, set[str]()
        for at in range(start, len(block)):
            if not self.suits_one_thread(statement := block[at], facts):
                break
            written = self.accesses((statement,)).shared - declared
            loops_on_device = any(axes_of(s) and self.touches_device((s,)) for s in walk((statement,)))
            writes_device = any(map(self.is_on_device, written))
            if not loops_on_device and not all(map(self.is_on_device, written)):
                break  # it sets a variable of the host
            if name := _declared_by(statement):
                declared.add(name)
                needed_until = max(needed_until, last_uses.get(name, at))
            elif not (writes_device or loops_on_device or not declared.isdisjoint(_names_in(statement))):
                break  # a check on symbols, which the host makes at once
            works = works or writes_device or loops_on_device
            end = at + 1 if works and needed_until <= at and name is None else end
            facts = facts_after(statement, facts)
        return end

    # Lowering

    def block(self, block: ir.Block, place: Position) -> loops.Block:
        last_uses = {name: at for at, statement in enumerate(block) for name in _names_in(statement)}
        result: list[loops.Statement] = []
        start = 0
        while start < len(block):
            if run := block[start : self.serial_run(block, start, last_uses, place.facts)]:
                result += self.kernel(Spread((), run, frozenset()), place, "in order")
            else:
                result += self.statement(block[start], place)
                place = place._replace(facts=facts_after(block[start], place.facts))
            start += len(run) or 1
        return tuple(result)

    def statement(self, statement: ir.Statement, place: Position) -> Iterator[loops.Statement]:
        match statement:
            case ir.Map() | ir.Loop() if plan := self.plan(statement, place.facts):
                yield from self.nest(statement, plan, place)
            case ir.Map():
                yield from self.statement(_peeled(statement), place)
            case ir.Loop(name, span, body) if self.touches_device(body):
                inner = self.block(body, place._replace(facts=place.facts.within(name, span)))
                yield counted(name, span, (_POLL, *inner))
            case ir.Repeat(body) if self.touches_device(body):
                yield loops.Forever((_POLL, *self.block(body, place)))
            case ir.Load(name, source, dtype) if self.is_on_device(source.container):
                yield nodes.Fetch(Var(name, dtype), self.element(source))
            case ir.Allocate(container, origin, zeroed) if self.is_on_device(container.name):
                one = self.allocation(replace(container, kind="array"), origin, zeroed)
                if isinstance(one, loops.Allocate):
                    one = nodes.DeviceAllocate(one.buffer, one.count, zeroed, one.on_failure)
                yield one
            case _:
                yield from super().statement(statement, place)

    def nest(self, nest: ir.Map | ir.Loop, plan: Spread, place: Position) -> loops.Block:
        if isinstance(nest, ir.Loop):
            return self.kernel(plan, place, f"the loop over {ir.user_name(nest.name)}")
        tiled, product = copy_launch(self.team, nest, place.facts), as_matrix_product(nest, self.containers)
        if product is not None:
            tiled = product_launch(self.team, nest, product, place.facts)
        if tiled is None:
            return self.kernel(plan, place, nest.origin.what)
        suits, launch = tiled[0], (self.with_constants(tiled[1], nest.body),)
        return launch if suits == TRUE else (loops.If(suits, launch, self.kernel(plan, place, nest.origin.what)),)

    def kernel(self, plan: Spread, place: Position, label: str) -> loops.Block:
        team, body = self.team, self.accesses(plan.body)
        self.cells_written |= {name for name in body.shared if self.containers[name].kind == "cell"}
        needs_scratch = bool(scratch_sizes(plan.body, set()))
        if not needs_scratch and (cut := with_sums_inside(plan, self.containers)):
            *before, launch = sum_launch(team, *cut, place, label)
        elif (shared := team.loops_to_share(plan, place.facts)) or needs_scratch:
            *before, launch = team_launch(team, plan, shared, place, label)
        elif plan.axes:
            *before, launch = Grid(team, plan, place).launch(label)
        else:
            before, launch = [], nodes.Launch((integer(1),), (integer(1),), team.block(plan.body, place), label)
        team.forget()
        assert isinstance(launch, nodes.Launch)
        block = (*before, self.with_constants(launch, plan.body))
        allocates = any(isinstance(statement, nodes.DeviceAllocate) for statement in before)
        return (loops.Labelled(team.fresh("launched"), block),) if allocates else block

    def with_constants(self, launch: nodes.Launch, block: ir.Block) -> nodes.Launch:
        """A kernel has its own copy of each table that it reads."""
        used = (self.containers[name] for name in sorted(self.accesses(block).read))
        tables = (loops.Table(self.buffer(one.name), one.values) for one in used if one.values is not None)
        return replace(launch, body=(*tables, *launch.body))


def _peeled(nest: ir.Map) -> ir.Loop:
    """The first axis as a loop, around a map over the others."""
    (name, span), *others = nest.axes
    return ir.Loop(name, span, (replace(nest, axes=tuple(others)),) if others else nest.body)


def _may_never_end(block: ir.Block) -> bool:
    """Whether it has a `Repeat` outside all counted loops. That stays on the host, where Ctrl-C can end it."""
    return any(isinstance(s, ir.Repeat) or (not axes_of(s) and any(map(_may_never_end, blocks_of(s)))) for s in block)
