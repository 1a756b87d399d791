"""From a function and one call's arguments to a program, and to what says which other calls it serves."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType
from typing import Any

from dataflow.compiler.algebra import Poly, symbols_among, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.ir.renaming import with_values
from dataflow.compiler.ir.traversal import deep_recursion, symbols_used, walk
from dataflow.compiler.python.source import PlacedError
from dataflow.compiler.python.typed import CodeError
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.errors import Place
from dataflow.numpy_frontend.boundary.guards import Guard, guards_on_identity, ignoring_contents, watch_on
from dataflow.numpy_frontend.boundary.inputs import (
    Derived,
    Group,
    Inputs,
    Probe,
    is_variable,
    kind_at,
    short_axes,
    with_spans,
)
from dataflow.numpy_frontend.boundary.objects import Reach, Step, containers_among
from dataflow.numpy_frontend.boundary.results import Maker, Results
from dataflow.numpy_frontend.boundary.snapshots import watched
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.assumptions import Assumptions
from dataflow.numpy_frontend.core.decisions import Decisions, Revision
from dataflow.numpy_frontend.core.dialect import NUMPY
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.python.outside import note_arguments
from dataflow.numpy_frontend.python.running import Calls, finished
from dataflow.numpy_frontend.walker.survey import Survey
from dataflow.numpy_frontend.walker.syntax import Walker

_MOST_WALKS = 32
_MOST_LEAVES = 512


@dataclass
class Translation:
    program: ir.Program
    positional: tuple[str, ...]
    """What the program is called with: the sources that are `passed`, then the `integers`."""
    passed: tuple[int, ...]
    integers: tuple[str, ...]
    parameters: tuple[str, ...]
    """The names of the function's own arguments, in its order."""
    probes: dict[str, Probe | Derived]
    assumptions: Assumptions
    guards: list[Guard]
    captured: list[Any]
    written: frozenset[int]
    make_result: Maker
    watched: dict[object, Guard]
    """The guards by their keys, of which most are the `id` of an owner and a name."""
    reach: Reach | None
    """None if the code has nothing to do with the caller's objects."""
    writers: list[Maker]
    calls: Calls | None
    """What makes the runs, if they call Python."""
    changing: frozenset[object]
    """The globals that it reads anew for each call."""


@dataclass(frozen=True)
class Request:
    function: FunctionType
    source: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    groups: tuple[Group, ...] = ()
    captured: Sequence[Any] = ()
    """What an earlier translation has captured, which the groups may count on."""
    steps: Mapping[int, Step] = field(default_factory=dict)
    """How that translation has come by those that are in objects."""
    as_graph: bool = False
    by_class: bool = False
    changing: frozenset[object] = frozenset()
    fixes_numbers: bool = False
    """For these three, see `Inputs`."""
    on_device: bool = False

    @property
    def given(self) -> tuple[Any, ...]:
        return *self.args, *self.kwargs.values()

    # What programs do in their own way

    def translation(self) -> Translation:
        return translated(self)

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)

    def builder(self, decisions: Decisions) -> JoiningBuilder:
        return JoiningBuilder(Assumptions(), decisions)

    def inputs(self, *fields: Any) -> Inputs:
        return Inputs(*fields)

    def walker(self, b: JoiningBuilder, inputs: Inputs) -> Walker:
        return Walker(b, inputs, Results(b, inputs))


def translated(request: Request) -> Translation:
    """Walks the function until a walk has revised no decision. See `decisions.py`."""
    decisions, reach = Decisions(), Reach(dict(request.steps))
    sources = [*leaves_of((tuple(request.args), dict(request.kwargs))), *request.captured]  # the same in each walk
    with deep_recursion():
        for _ in range(_MOST_WALKS):
            b = request.builder(decisions)
            try:
                if (translation := _walked(request, b, sources, reach)) is not None:
                    return translation
            except (CodeError, Revision) as error:
                if b.is_draft:  # a draft's error may come from code that it has gone back on
                    continue
                has_numbers = any(is_variable(sources[at]) for at in reach.steps)
                if not request.fixes_numbers and (has_numbers or request.changing):
                    with suppress(CodeError):  # the code may need to know one, as for the length of a list
                        changing = request.changing if request.groups else frozenset()  # groups go by the sources
                        return translated(replace(request, fixes_numbers=True, changing=changing))
                is_refusal = isinstance(error, PlacedError) and isinstance(error.__cause__, CodeError)
                if isinstance(error, PlacedError) and is_refusal and b.dialect is NUMPY:
                    error.others = _other_blockers(request, decisions, error, sources, reach)
                raise
    raise CodeError(f"the translation of {request.function.__name__} does not settle. Split the function.")


def _other_blockers(
    request: Request, decisions: Decisions, first: PlacedError, sources: list[Any], reach: Reach
) -> list[PlacedError]:
    for _ in range(_MOST_WALKS):
        b, survey = request.builder(decisions), Survey()
        with suppress(CodeError, Revision):
            _walked(request, b, sources, reach, survey)
        if not b.is_draft:
            break
    found = {error.trail[0][0]: error for error in reversed(survey.blockers) if error.trail[0][0] != first.trail[0][0]}
    return list(reversed(found.values()))


def leaf_names(request: Request) -> list[tuple[int, str]]:
    """For each leaf of the arguments, the position of its parameter and a name."""
    signature = request.signature
    values = request.given
    marks = [object() for _ in values]
    keywords = dict(zip(request.kwargs, marks[len(request.args) :], strict=True))
    bound = signature.bind(*marks[: len(request.args)], **keywords).arguments
    owners = {id(mark): name for name, value in bound.items() for mark in leaves_of(value)}
    names = [owners[id(mark)] for mark, value in zip(marks, values, strict=True) for _ in leaves_of(value)]
    return [
        (list(signature.parameters).index(name), name if names.count(name) == 1 else f"{name}{names[:at].count(name)}")
        for at, name in enumerate(names)
    ]


def _walked(
    request: Request, b: JoiningBuilder, sources: list[Any], reach: Reach, survey: Survey | None = None
) -> Translation | None:
    function, names = request.function, leaf_names(request)
    b.as_graph, b.python.is_allowed = request.as_graph, not (request.as_graph or request.on_device)
    given = tuple(request.args), dict(request.kwargs)
    leaves = list(leaves_of(given))
    if len(leaves) > _MOST_LEAVES:
        raise CodeError(f"the arguments hold {len(leaves)} separate values. Pass long sequences as arrays.")
    spans = with_spans(sources, request.groups)[len(sources) :]
    short = short_axes([] if request.as_graph else leaves)
    inputs = request.inputs(b, sources, len(leaves), request.groups, spans, short, reach)
    inputs.by_class, inputs.changing = request.by_class, request.changing
    inputs.fixes_numbers, inputs.containers = request.fixes_numbers, list(containers_among(request.given))
    b.origin = ir.Origin("the statement", Place(function.__code__.co_filename, function.__code__.co_firstlineno))
    # In the signature's order, so that a call by keyword gives the same program.
    order = sorted(range(len(leaves)), key=lambda at: names[at][0])
    values = iter(value for _, value in sorted({at: inputs.value(at, names[at][1]) for at in order}.items()))
    args, kwargs = mapped(given, lambda _: next(values))
    note_arguments(b, given, (args, kwargs))

    walker = request.walker(b, inputs)
    walker.survey = survey
    walker.translate(function, args, kwargs, request.source)
    if b.is_draft or survey:
        return None
    guards = ignoring_contents(walker.environment.guards.values(), b.decisions.changed_outside)
    has_objects = bool(reach.steps or reach.objects or inputs.writers or b.decisions.assigned or b.decisions.lent)
    body, calls = finished(b.python, tuple(b.block), partial(watch_on, guards), watched if has_objects else None)
    body, results, make_result = walker.results.finished(body)
    program = _program(re.sub(r"\W", "", function.__name__), inputs, body, results)

    passed = {memory.container.name: at for at, memory in inputs.memories.items()}
    passed |= {symbol: at for symbol, (at, _) in inputs.numbers.items()}
    integers = tuple(symbol for symbol, _ in program.symbols if symbol not in passed)
    own = {at: name for name, at in (passed | inputs.integer_arguments()).items()}
    if inputs.guard_aliasing_of_containers():
        known = walker.environment.guards.values()
        guards = guards + guards_on_identity(known, inputs.global_containers, b.decisions.changed_outside)
    reach.kinds = {at: kind_at(step, sources[at], request.by_class) for at, step in reach.steps.items()}
    reach.assigns = bool(b.decisions.assigned)
    reach.finish(sources)
    captured = [None if at in reach.steps else sources[at] for at in range(len(leaves), len(sources))]
    return Translation(
        program, (*passed, *integers), tuple(passed.values()), integers, tuple(own[at] for at in order if at in own),
        inputs.probes, b.assumptions, guards, captured,
        frozenset(at for at, memory in inputs.memories.items() if memory.written), make_result,
        walker.environment.guards, reach if has_objects or reach.objects else None, inputs.writers,
        calls, request.changing,
    )  # fmt: skip


def _program(name: str, inputs: Inputs, body: ir.Block, results: list[ir.Container]) -> ir.Program:
    """Without the symbols that have turned out to equal others. The user's own integers stay, and are checked."""
    assumptions, origin = inputs.b.assumptions, inputs.b.origin
    solved, own = assumptions.equal, inputs.integer_arguments()

    def simplest(values: Iterable[Poly]) -> tuple[Poly, ...]:
        return tuple(value.subs(solved) for value in values)

    containers = (*(memory.container for memory in inputs.memories.values()), *results)
    arguments = tuple(replace(one, shape=simplest(one.shape), strides=simplest(one.strides)) for one in containers)
    equations = [
        ir.Check(equal(var(symbol), value), ir.Fault(ValueError, (f"{name} needs {symbol} == {value}",), origin))
        for symbol, value in solved.items()
        if symbol in own
    ]
    body = (*equations, ir.Region("safe", eliminate_dead_values(with_values(body, solved)), origin))
    used = {*own, *inputs.numbers, *symbols_among(*(size for one in arguments for size in (*one.shape, *one.strides)))}
    used.update(*map(symbols_used, walk(body)))
    used.update(*(value.symbols & assumptions.free for value in assumptions.non_negative))
    bounds = dict.fromkeys(simplest((*assumptions.non_negative, *inputs.b.preconditions())))
    assumed = tuple(value for value in bounds if not value.is_constant and value.symbols <= used)
    symbols = tuple((symbol, dtype) for symbol, dtype in inputs.symbols() if symbol in used)
    return ir.Program(name, arguments, symbols, body, assumed=assumed)
