"""The two ways to run what a front end makes. In both, the whole compiler runs and small programs count as large."""

import os
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from codegen.machine import Machine, assuming, host
from codegen.passes import function_splitting, parallel_loops, summation
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.generated import Generated
from dataflow.compiler.ir.interpreter import interpret
from dataflow.compiler.ir.races import Division
from dataflow.compiler.ir.traversal import containers_of
from dataflow.compiler.lower import cpu as lowering
from dataflow.compiler.lower.gpu import scatters
from dataflow.compiler.rewrites import checks
from dataflow.compiler.rewrites import fusion as fusing
from dataflow.compiler.schedule import fusion, loop_order, memory, threads, vectorisation
from dataflow.runtime import build, target
from dataflow.runtime.arguments import bind
from dataflow.sparse import planning
from dataflow.sparse.notation import emission as notation
from dataflow.sparse.notation import panels, sliding, stretches


@contextmanager
def _as_if_large(rng):
    """Compiles for a tiny machine, on which a few elements reach threads, routines and scatter schemes."""
    tiny = Machine(
        cores=rng.choice([2, 3]),
        caches=(192, 256, rng.choice([0, 384])),
        wake_cost=rng.choice([0, 0, 0, 256]),
        call_cost=rng.choice([0, 1]),
        memory_cost=-100,  # so that every scheme pays
    )
    is_tiny = rng.random() >= 0.1
    with pytest.MonkeyPatch.context() as patch, assuming(tiny if is_tiny else host()):
        patch.setattr(build, "looked_up", lambda program, options, generate: generate())  # its key knows no patches
        if is_tiny:
            _with_low_limits(patch, rng)
        yield patch


def _with_low_limits(patch, rng):
    """The limits that do not follow from the machine: those on accuracy, compile time and the shapes of loops."""
    patch.setattr(threads, "_FEW_ITERATIONS", rng.choice([0, 4]))
    patch.setattr(scatters, "_FEWEST", 0)
    patch.setattr(scatters, "_LOGGED_AT_ONCE", 3)
    for name in ("TERMS_IN_BLOCK", "_LOOPS_IN_BLOCK"):
        patch.setattr(summation, name, 2)
    patch.setattr(parallel_loops, "_MERGED_BY_ONE_THREAD", rng.choice([0, 8]))
    if rng.random() < 0.6:
        patch.setattr(planning, "_LARGE", 0)
        patch.setattr(stretches, "_STRIP", 3)
        patch.setattr(panels, "_TURNS", 3)
        patch.setattr(sliding, "_FEWEST_BATCHED", 0)
    if rng.random() < 0.2:
        patch.setattr(notation, "_MOST_ESTIMATED", 2)
    if rng.random() < 0.3:
        patch.setattr(planning._Planner, "affords", lambda self, length: False)
    patch.setattr(lowering, "_ITERATIONS_BETWEEN_POLLS", 2)
    patch.setattr(memory, "_SMALL", 0)
    patch.setattr(fusion, "_BATCH", rng.choice([2, 3]))
    if rng.random() < 0.3:  # as if it were long
        patch.setattr(fusion, "_FEW_MAPS", 0)
        patch.setattr(fusion, "_FIRST_LIMIT", 2)
        patch.setattr(fusing, "_MOST_PASSED", 1)
        patch.setattr(checks, "_MOST_FRAMES", 0)
        for name, value in (("_LONGEST_BLOCK", 12), ("_LONGEST_LOOP_BODY", 12), ("_SHORTEST_PART", 2)):
            patch.setattr(function_splitting, name, value)
    patch.setattr(vectorisation, "_FEW_LANES", rng.choice([2, 3]))
    patch.setattr(vectorisation, "_MANY_LANES", 4)
    patch.setattr(vectorisation, "_ROWS_TOGETHER", rng.choice([2, 4]))
    tile, side = loop_order.tile, rng.choice([2, 3])
    patch.setattr(loop_order, "tile", lambda nest, sizes, where: tile(nest, [s and s * 0 + side for s in sizes], where))


@contextmanager
def in_c(rng):
    with _as_if_large(rng):
        yield


@contextmanager
def in_the_interpreter(rng):
    """Whatever would be compiled is optimised and lowered as usual, and then its optimised IR is interpreted."""
    threading, latest = lowering.threading, {}

    def generate(program, options):
        latest.update(program=program, plans=[])
        return Generated("", lowering.lower(program, options.machine).faults)

    def interpreted(signature, generated, fixed, threads):
        return _Interpreted(signature, fixed, **latest)

    def noting_the_plan(nest, *rest):
        if (plan := threading(nest, *rest)) is not None:
            latest["plans"].append((nest, plan))
        return plan

    with _as_if_large(rng) as patch:
        patch.setattr(lowering, "threading", noting_the_plan)
        patch.setattr(target.CpuTarget, "generate", staticmethod(generate))
        patch.setattr(target.CpuTarget, "function_type", staticmethod(interpreted))
        yield


class _Interpreted:
    """Stands in for a compiled function."""

    def __init__(self, signature, fixed, program, plans):
        self.signature, self.fixed, self.program, self.plans = signature, fixed, program, plans
        self.threaded, containers = {}, containers_of(program)
        for nest, plan in plans:
            body = AccessSummary(nest.body, containers)
            combined = {*plan.shared, *body.activated, *body.marked}
            self.threaded[id(nest)] = Division(plan.depth, (plan.axis,), combined)

    def __call__(self, *args, **kwargs):
        signature, call = self.signature, bind(self.signature, args, kwargs)
        symbols = {name: call.values[name][()] for name in signature.symbols}
        assert all(value.evaluate(symbols) >= 0 for value in self.program.assumed)
        arrays = {container.name: self.memory(container, call.values, symbols) for container in signature.containers}
        trace = interpret(self.program, arrays, symbols, self.threaded, signature.overwritten - call.given.keys())
        os.write(1, trace.printed.encode())
        for name in call.originals.keys() & signature.written:
            call.originals[name][...] = call.values[name]
        numbers = {one.name for one in signature.passed if one.kind == "scalar" and not one.shape}
        found = call.values | trace.results | call.given
        results = tuple(found[name][()] if name in numbers else found.get(name) for name in signature.returned)
        return results[0] if signature.returned == ("__return",) else results or None

    def memory(self, container, passed, symbols):
        if container.name in passed:
            return passed[container.name]
        assert container.pages is None, "the interpreter does not know how sparse fields lie in memory"
        shape = [size.evaluate(symbols) for size in container.shape]
        strides = [stride.evaluate(symbols) * container.dtype.itemsize for stride in container.strides]
        return as_strided(np.frombuffer(self.fixed[container.name], container.dtype, 1), shape, strides)
