"""From a function and one call's arguments to a program, and to what says which other calls it serves."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from dataflow.algebra.poly import Poly, symbols_among, var
from dataflow.errors import Place
from dataflow.frontend.typed import CodeError
from dataflow.ir import nodes as ir
from dataflow.ir.renaming import with_values
from dataflow.ir.traversal import deep_recursion, symbols_used, walk
from dataflow.numpy_frontend.assumptions import Assumptions
from dataflow.numpy_frontend.builder import Again, equal
from dataflow.numpy_frontend.captured import Watch, watch
from dataflow.numpy_frontend.inputs import Group, Inputs, Probe, with_spans
from dataflow.numpy_frontend.joins import JoiningBuilder
from dataflow.numpy_frontend.language import ArrayFunction
from dataflow.numpy_frontend.results import Maker, Results
from dataflow.numpy_frontend.values import leaves_of, mapped
from dataflow.passes.prune import pruned

_MOST_ATTEMPTS = 200


@dataclass
class Translation:
    program: ir.Program
    positional: tuple[str, ...]
    """What the program is called with: the sources that are `passed`, then the `integers`."""
    passed: tuple[int, ...]
    integers: tuple[str, ...]
    parameters: tuple[str, ...]
    """The names of the function's own arguments, in its order."""
    probes: dict[str, Probe]
    assumptions: Assumptions
    watches: list[Watch]
    captured: list[Any]
    written: frozenset[int]
    make_result: Maker


@dataclass(frozen=True)
class Request:
    function: FunctionType
    source: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    groups: tuple[Group, ...] = ()
    captured: Sequence[Any] = ()
    """What an earlier translation has captured, which the groups may count on."""
    as_graph: bool = False


def translated(request: Request) -> Translation:
    eager: set[object] = set()
    with deep_recursion():
        for _ in range(_MOST_ATTEMPTS):
            known = len(eager)
            try:
                return _attempt(request, eager)
            except Again:
                if len(eager) == known:
                    break
    raise CodeError(f"a statement of {request.function.__name__} writes an array that it still has to read. Split it.")


def _names(request: Request) -> list[str]:
    """One for each leaf of the arguments."""
    marks = [object() for _ in (*request.args, *request.kwargs)]
    keywords = dict(zip(request.kwargs, marks[len(request.args) :], strict=True))
    bound = inspect.signature(request.function, follow_wrapped=False).bind(*marks[: len(request.args)], **keywords)
    owners = {id(mark): name for name, value in bound.arguments.items() for mark in leaves_of(value)}
    values = (*request.args, *request.kwargs.values())
    return [owners[id(mark)] for mark, value in zip(marks, values, strict=True) for _ in leaves_of(value)]


def _attempt(request: Request, eager: set[object]) -> Translation:
    function, b, names = request.function, JoiningBuilder(Assumptions(), eager), _names(request)
    leaves = list(leaves_of((tuple(request.args), dict(request.kwargs))))
    sources = [*leaves, *request.captured]
    inputs = Inputs(b, sources, len(leaves), request.groups, with_spans(sources, request.groups)[len(sources) :])
    b.origin = ir.Origin("the statement", Place(function.__code__.co_filename, function.__code__.co_firstlineno))
    order = list(inspect.signature(function, follow_wrapped=False).parameters)
    values = {}
    for at in sorted(range(len(leaves)), key=lambda at: order.index(names[at])):
        values[at] = inputs.value(at, names[at] if names.count(names[at]) == 1 else f"{names[at]}{names[:at].count(names[at])}")
    positions = iter(range(len(leaves)))
    args, kwargs = mapped((tuple(request.args), dict(request.kwargs)), lambda _: values[next(positions)])

    walker = ArrayFunction(inputs)
    walker.results = Results(inputs, request.as_graph)
    walker.watches["itself"] = watch(lambda: function)
    walker.inlined(function, args, kwargs, request.source)
    body, results, make_result = walker.results.finished(tuple(b.block))
    return _finished(function.__name__, inputs, body, results, list(walker.watches.values()), make_result)


def _finished(
    name: str, inputs: Inputs, body: ir.Block, results: list[ir.Container], watches: list[Watch], make_result: Maker
) -> Translation:
    b, solved = inputs.b, inputs.b.assumptions.equal
    arguments = [
        replace(one, shape=_solved(one.shape, solved), strides=_solved(one.strides, solved))
        for one in (*(memory.container for memory in inputs.memories.values()), *results)
    ]
    body = (*_equations(name, inputs), ir.Region("safe", pruned(with_values(body, solved)), b.origin))
    used = set().union(*map(symbols_used, walk(body)), *(symbols_among(*c.shape, *c.strides) for c in arguments))
    own = {symbol: probe.source for symbol, probe in inputs.probes.items() if probe.what == "value"}
    integers = tuple(symbol for symbol in inputs.probes if symbol in used or symbol in own)
    passed = {memory.container.name: at for at, memory in inputs.memories.items()}
    passed |= {symbol: at for symbol, (at, _) in inputs.numbers.items()}
    symbols = tuple((symbol, dtype) for symbol, dtype in inputs.symbols() if symbol in passed or symbol in integers)
    bounds = dict.fromkeys(_solved(tuple(b.assumptions.non_negative), solved))
    assumed = tuple(value for value in bounds if not value.is_constant and value.symbols <= set(integers))
    program = ir.Program(re.sub(r"\W", "", name), tuple(arguments), symbols, body, assumed=assumed)
    given = passed | own
    return Translation(
        program, (*passed, *integers), tuple(passed.values()), integers,
        tuple(sorted((n for n in given if 0 <= given[n] < inputs.count), key=lambda n: (b.born.get(n, 0), given[n]))),
        inputs.probes, b.assumptions, watches, inputs.sources[inputs.count :],
        frozenset(at for at, memory in inputs.memories.items() if memory.written), make_result,
    )  # fmt: skip


def _solved(values: tuple[Poly, ...], solved: Mapping[str, Poly]) -> tuple[Poly, ...]:
    return tuple(value.subs(solved) for value in values)


def _equations(name: str, inputs: Inputs) -> list[ir.Statement]:
    """What is assumed of the user's own integers. Those of sizes are in the shapes."""
    assumptions, origin = inputs.b.assumptions, inputs.b.origin
    return [
        ir.Check(equal(var(symbol), value), ir.Fault(ValueError, (f"{name} needs {symbol} == {value}",), origin))
        for symbol, value in assumptions.equal.items()
        if symbol not in assumptions.sizes
    ]
