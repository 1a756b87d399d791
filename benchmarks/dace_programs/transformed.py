"""Programs whose graphs are transformed by hand."""

# `a << A[i]` and `b >> B[i]` declare a tasklet's connectors.
# ruff: noqa: F821, F841

import dace
import numpy as np
from dace import nodes, properties
from dace.sdfg import utils
from dace.sdfg.graph import SubgraphView
from dace.transformation import helpers, transformation
from dace.transformation import pass_pipeline as ppl
from dace.transformation.auto.auto_optimize import auto_optimize
from dace.transformation.dataflow import (
    AccumulateTransient,
    InLocalStorage,
    MapExpansion,
    MapFusion,
    MapInterchange,
    MapReduceFusion,
    MapTiling,
    MapToForLoop,
    TrivialMapElimination,
)
from dace.transformation.interstate import LoopToMap, LoopUnroll
from dace.transformation.passes import DeadDataflowElimination, FuseStates, InlineSDFGs
from dace.transformation.subgraph import SubgraphFusion

from dace_programs.registry import inputs_of

N, M, K = map(dace.symbol, ["N", "M", "K"])


@dace.program
def layer(A: dace.float64[N, M], W: dace.float64[M, M], bias: dace.float64[M], score: dace.float64[N]):
    hidden = np.maximum(A @ W + bias, 0.0)
    score[:] = np.sum(hidden * A, axis=1)


def auto_optimized():
    """auto_optimize on a product, an activation and a reduction."""
    return auto_optimize(layer.to_sdfg(), dace.DeviceType.CPU)


@inputs_of(auto_optimized, small=(7, 6), large=(2000, 600))
def _inputs(rng, n, m):
    return {
        "A": rng.random((n, m)),
        "W": rng.random((m, m)) - 0.5,
        "bias": rng.random(m),
        "score": np.zeros(n),
        "N": n,
        "M": m,
    }


@dace.program
def tiled_sum(A: dace.float64[N], total: dace.float64[1]):
    for i in dace.map[0:N]:
        with dace.tasklet:
            a << A[i]
            t >> total(1, lambda x, y: x + y)[0]
            t = a * a


def with_helpers():
    """helpers.tile, AccumulateTransient, and nest_state_subgraph around the whole scope."""
    sdfg = tiled_sum.to_sdfg(simplify=True)
    entry, state = next((n, s) for n, s in sdfg.all_nodes_recursive() if isinstance(n, dace.nodes.MapEntry))
    helpers.tile(sdfg, entry, False, False, i=64)
    outer = state.entry_node(entry)
    AccumulateTransient.apply_to(
        sdfg, {"array": "total", "identity": 0}, map_exit=state.exit_node(entry), outer_map_exit=state.exit_node(outer)
    )
    helpers.nest_state_subgraph(sdfg, state, state.scope_subgraph(outer))
    sdfg.validate()
    return sdfg


@inputs_of(with_helpers, small=(150,), large=(20_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "total": np.zeros(1), "N": n}


@dace.program
def loops(A: dace.float64[N], B: dace.float64[N]):
    for i in range(N):
        B[i] = A[i] * A[i] + i
    for r in range(3):
        A[:] = A * 0.5 + B * r


def loop_rewrites():
    """One loop unrolled and another made a map."""
    sdfg = loops.to_sdfg(simplify=True)
    assert sdfg.apply_transformations(LoopUnroll) == 1
    assert sdfg.apply_transformations_repeated(LoopToMap) == 1
    sdfg.simplify()
    return sdfg


@inputs_of(loop_rewrites, small=(14,), large=(4_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "B": np.zeros(n), "N": n}


@dace.program
def chain(A: dace.float64[N, M], B: dace.float64[N, M], C: dace.float64[N, M]):
    C[:] = np.sqrt(A * A + 1.0) * B - 2.0


def map_fusion():
    """A chain of elementwise maps fused into one."""
    sdfg = chain.to_sdfg(simplify=True)
    sdfg.apply_transformations_repeated(MapFusion)
    assert sum(isinstance(n, dace.nodes.MapEntry) for n, _ in sdfg.all_nodes_recursive()) == 1
    return sdfg


@inputs_of(map_fusion, small=(6, 7), large=(3000, 3500))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "B": rng.random((n, m)), "C": np.zeros((n, m)), "N": n, "M": m}


@dace.program
def row_energy(A: dace.float64[N, M], energy: dace.float64[N]):
    squares = dace.define_local([N, M], dace.float64)
    for i, j in dace.map[0:N, 0:M]:
        with dace.tasklet:
            a << A[i, j]
            s >> squares[i, j]
            s = a * a
    dace.reduce(lambda a, b: a + b, squares, energy, axis=1, identity=0)


def map_reduce():
    """A map fused with the reduction that follows it."""
    sdfg = row_energy.to_sdfg(simplify=True)
    assert sdfg.apply_transformations(MapReduceFusion) == 1
    return sdfg


@inputs_of(map_reduce, small=(6, 9), large=(4500, 4500))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "energy": np.ones(n), "N": n, "M": m}


@dace.program
def map_shapes(A: dace.float64[N, M], B: dace.float64[M, N]):
    for _z, i, j in dace.map[0:1, 0:N, 0:M]:
        with dace.tasklet:
            a << A[i, j]
            b >> B[j, i]
            b = 2 * a + j


def entry_of(sdfg, parameter):
    return next(
        n for n, _ in sdfg.all_nodes_recursive() if isinstance(n, dace.nodes.MapEntry) and parameter in n.map.params
    )


def map_rewrites():
    """Trivial dimensions dropped, a map expanded and interchanged, and the outer one made a loop."""
    sdfg = map_shapes.to_sdfg(simplify=True)
    assert sdfg.apply_transformations(TrivialMapElimination) == 1
    assert sdfg.apply_transformations(MapExpansion) == 1
    MapInterchange.apply_to(sdfg, outer_map_entry=entry_of(sdfg, "i"), inner_map_entry=entry_of(sdfg, "j"))
    MapToForLoop.apply_to(sdfg, map_entry=entry_of(sdfg, "j"))
    return sdfg


@inputs_of(map_rewrites, small=(5, 7), large=(2500, 2500))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "B": np.zeros((m, n)), "N": n, "M": m}


class MakeSequential(ppl.Pass):
    def modifies(self):
        return ppl.Modifies.Scopes

    def should_reapply(self, modified):
        return False

    def apply_pass(self, sdfg, pipeline_results):
        entries = [n for n, _ in sdfg.all_nodes_recursive() if isinstance(n, dace.nodes.MapEntry)]
        for entry in entries:
            entry.map.schedule = dace.ScheduleType.Sequential
        return len(entries) or None


@dace.program
def smooth(x: dace.float64[N], y: dace.float64[N]):
    y[1:-1] = (x[:-2] + x[2:]) / 2


@dace.program
def passes(A: dace.float64[N], B: dace.float64[N]):
    unused = np.exp(A)
    smooth(A, B)
    A += B


def pass_pipeline():
    """A user's pass and built-in ones in a pipeline, on an unsimplified graph."""
    sdfg = passes.to_sdfg(simplify=False)
    results = ppl.Pipeline([InlineSDFGs(), FuseStates(), DeadDataflowElimination(), MakeSequential()]).apply_pass(
        sdfg, {}
    )
    assert results["MakeSequential"] >= 1
    return sdfg


@inputs_of(pass_pipeline, small=(13,), large=(5_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "B": np.zeros(n), "N": n}


@dace.program
def fork(A: dace.float64[N, M], B: dace.float64[N, M], C: dace.float64[N, M]):
    shared = A + 1.0
    B[:] = shared * shared
    C[:] = shared - A * 3.0


def subgraph_fusion():
    """Three maps in a fork, fused through a SubgraphView."""
    sdfg = fork.to_sdfg(simplify=True)
    (state,) = sdfg.states()
    subgraph = SubgraphView(state, state.nodes())
    fusion = SubgraphFusion()
    fusion.setup_match(subgraph)
    assert fusion.can_be_applied(sdfg, subgraph)
    fusion.apply(sdfg)
    assert sum(isinstance(n, dace.nodes.MapEntry) for n in state.nodes()) == 1
    return sdfg


@inputs_of(subgraph_fusion, small=(5, 8), large=(3000, 3500))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "B": np.zeros((n, m)), "C": np.zeros((n, m)), "N": n, "M": m}


@dace.program
def tiled_product(A: dace.float64[N, K], B: dace.float64[K, M], C: dace.float64[N, M]):
    for i, j, k in dace.map[0:N, 0:M, 0:K]:
        with dace.tasklet:
            a << A[i, k]
            b << B[k, j]
            c >> C(1, lambda x, y: x + y)[i, j]
            c = a * b


def tiling():
    """A product tiled unevenly, with a tile of one operand kept in local storage."""
    sdfg = tiled_product.to_sdfg()
    assert sdfg.apply_transformations(MapTiling, options={"tile_sizes": (16, 16, 16)}) == 1
    inner, state = next(
        (n, s)
        for n, s in sdfg.all_nodes_recursive()
        if isinstance(n, dace.nodes.MapEntry) and s.entry_node(n) is not None
    )
    InLocalStorage.apply_to(sdfg, {"array": "B"}, node_a=state.entry_node(inner), node_b=inner)
    return sdfg


@inputs_of(tiling, small=(19, 35, 18), large=(500, 510, 490))
def _inputs(rng, n, m, k):
    return {"A": rng.random((n, k)), "B": rng.random((k, m)), "C": np.zeros((n, m)), "N": n, "M": m, "K": k}


@properties.make_properties
class ScaleResult(transformation.SingleStateTransformation):
    entry = transformation.PatternNode(nodes.MapEntry)
    tasklet = transformation.PatternNode(nodes.Tasklet)
    factor = properties.Property(dtype=int, default=2, desc="What the result is multiplied by")

    @classmethod
    def expressions(cls):
        return [utils.node_path_graph(cls.entry, cls.tasklet)]

    def can_be_applied(self, graph, expr_index, sdfg, permissive=False):
        return graph.out_degree(self.tasklet) == 1 and not self.entry.map.label.endswith("_scaled")

    def apply(self, graph, sdfg):
        entry, tasklet = self.entry, self.tasklet
        edge = graph.out_edges(tasklet)[0]
        name, _ = sdfg.add_scalar("unscaled", sdfg.arrays[edge.data.data].dtype, transient=True, find_new_name=True)
        between = graph.add_access(name)
        scale = graph.add_tasklet("scale", {"x"}, {"y"}, f"y = {self.factor} * x")
        graph.add_edge(tasklet, edge.src_conn, between, None, dace.Memlet(name))
        graph.add_edge(between, None, scale, "x", dace.Memlet(name))
        graph.add_edge(scale, "y", edge.dst, edge.dst_conn, edge.data)
        graph.remove_edge(edge)
        entry.map.label += "_scaled"


@dace.program
def user_pattern(A: dace.float64[N], B: dace.float64[N], C: dace.float64[N]):
    for i in dace.map[0:N]:
        with dace.tasklet:
            a << A[i]
            b >> B[i]
            b = a + 1
    for i in dace.map[0:N]:
        with dace.tasklet:
            b << B[N - 1 - i]
            c >> C[i]
            c = b * b


def own_pattern():
    """A user's transformation that matches a map with one tasklet and scales its result."""
    sdfg = user_pattern.to_sdfg(simplify=True)
    assert sdfg.apply_transformations_repeated(ScaleResult, options={"factor": 3}) == 2
    return sdfg


@inputs_of(own_pattern, small=(11,), large=(10_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "B": np.zeros(n), "C": np.zeros(n), "N": n}
