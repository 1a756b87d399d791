"""Random transformations by hand, and graphs that have a place for each of them."""

import random
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from building import single
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.sdfg.graph import SubgraphView
from dataflow.sdfg.state import LoopRegion
from dataflow.transformation import Refusal, dataflow, helpers, interstate, passes, subgraph
from dataflow.transformation.base import matches_of

KINDS = [getattr(module, name) for module in (dataflow, interstate) for name in module.__all__]
KINDS += [dataflow.MapFusion, interstate.StateFusion, interstate.LoopToMap] * 2
OPTIONS = {
    dataflow.MapTiling: [{"tile_sizes": (2, 3)}, {"tile_sizes": (1, 2)}],
    dataflow.MapTilingWithOverlap: [{"tile_sizes": (2,), "lower_overlap": (1,), "upper_overlap": (2, 1)}],
    dataflow.BufferTiling: [{"tile_sizes": (2, 3)}],
    dataflow.StripMining: [{"tile_size": 2, "skew": s, "tiling_type": t} for s in (0, 1) for t in df.dtypes.TilingType],
    dataflow.MapDimShuffle: [{"parameters": ["j", "i"]}],
    dataflow.ReduceExpansion: [{}, {"create_in_transient": True, "create_out_transient": True}],
    subgraph.StencilTiling: [{"strides": (2,)}],
}
_ADD = "lambda a, b: a + b"


def transformed(sdfg, rng, tries=6):
    """Changes the graph. Returns the names of the transformations that applied."""
    kinds = rng.choices(KINDS, k=tries)
    return [k.__name__ for k in kinds if sdfg.apply_transformations(k, rng.choice(OPTIONS.get(k, [None])))]


def _any_transformation(sdfg, rng):
    """One of those that have a match, at any of its matches."""
    kind = rng.choice([kind for kind in KINDS if any(matches_of(kind(), sdfg))])
    _, match = rng.choice(list(matches_of(kind(), sdfg)))
    kind.apply_to(sdfg, rng.choice(OPTIONS.get(kind, [None])), **match)
    return kind.__name__


def _any_helper(sdfg, rng):
    state = rng.choice([state for part in sdfg.all_sdfgs_recursive() for state in part.states()])
    entries = [node for node in state.nodes() if isinstance(node, df.nodes.MapEntry)]
    if not entries:
        raise Refusal("it has no map")
    entry, kind = rng.choice(entries), getattr(subgraph, rng.choice(subgraph.__all__))
    scope = state.scope_subgraph(entry, *[rng.random() < 0.5] * 2)
    wider = SubgraphView(state, {*state.scope_subgraph(entry), *rng.sample(state.data_nodes(), 1)})
    maps = subgraph.helpers.subgraph_from_maps(sdfg, state, rng.sample(entries, min(3, len(entries))))
    one_pass = getattr(
        passes, rng.choice(["SimplifyPass", "TransientReuse", "ConstantPropagation", "ScalarToSymbolPromotion"])
    )
    steps = {
        "nest": lambda: helpers.nest_state_subgraph(state.sdfg, state, rng.choice([scope, wider])),
        "nest blocks": lambda: helpers.nest_sdfg_subgraph(state.sdfg, SubgraphView(state.parent_graph, [state])),
        "state_fission": lambda: helpers.state_fission(scope),
        "offset_map": lambda: helpers.offset_map(state, entry, -1, 3),
        kind.__name__: lambda: kind.apply_to(state.sdfg, maps, **rng.choice(OPTIONS.get(kind, [{}]))),
        one_pass.__name__: lambda: one_pass().apply_pass(sdfg, {}),
    }
    steps[name := rng.choice(list(steps))]()
    return name


class _Pipeline:
    """Each stage reads the array that the one before wrote, and writes another."""

    def __init__(self, rng):
        matrix = (["N", "M"], df.int64)
        self.rng, self.sdfg = rng, graph(A=matrix, B=matrix, C=matrix, at=(["N"], df.int64))
        self.region = self.sdfg
        if rng.random() < 0.3:
            self.sdfg.add_node(loop := LoopRegion("twice", "t < 2", "t", "t = 0", "t = t + 1"))
            self.region = loop
        self.state, self.latest = self.region.add_state(), "A"
        self.nodes = {}

    def array(self, shape=("N", "M")):
        if len(shape) == 2 and self.rng.random() < 0.25:
            return self.rng.choice("ABC")
        return self.sdfg.add_transient("T", shape, df.int64, find_new_name=True)[0]

    def read(self, name):
        return self.nodes.get(name) or self.nodes.setdefault(name, self.state.add_access(name))

    def write(self, name):
        self.nodes[name], self.latest = self.state.add_access(name), name
        return self.nodes[name]

    def map(self, ranges, inputs, code, output):
        reads = {name: self.read(name) for name in (memlet.partition("[")[0] for memlet in inputs.values())}
        target = df.Memlet(output) if isinstance(output, str) else output
        writes = {target.data: self.write(target.data)}
        mapped(self.state, ranges, inputs, code, {"out": target}, input_nodes=reads, output_nodes=writes)

    def pointwise(self, source, target):
        ranges = self.rng.choice([{"i": "0:N", "j": "0:M"}, {"j": "0:M", "i": "0:N"}, {"i": "0:N", "j": "1:2"}])
        row = self.rng.choice(["i", "i", "N - 1 - i", "at[i]"])
        self.map(ranges, {"a": f"{source}[{row}, j]"}, self.rng.choice(["out = 2*a + i", "out = a"]), f"{target}[i, j]")

    def stencil(self, source, target):
        inputs = {"a": f"{source}[i - 1, j]", "b": f"{source}[i, j + 1]"}
        self.map({"i": "1:N", "j": "0:M - 1"}, inputs, "out = a - 3*b + j", f"{target}[i, j]")

    def update(self, source, target):
        code = self.rng.choice(["out = a + b*2", "out = b - a", "out = max(a, b)"])
        self.map({"i": "0:N", "j": "0:M"}, {"a": f"{target}[i, j]", "b": f"{source}[i, j]"}, code, f"{target}[i, j]")

    def reduction(self, source, target):
        rows, wcr = self.array(["N"]), self.rng.choice([_ADD, "lambda a, b: max(a, b)"])
        if self.rng.random() < 0.5:
            self.map({"i": "0:N", "j": "0:M"}, {"a": f"{source}[i, j]"}, "out = a", df.Memlet(f"{rows}[i]", wcr=wcr))
        else:
            node = self.state.add_reduce(wcr, [1], self.rng.choice([None, -5]))
            self.state.add_nedge(self.read(source), node, df.Memlet(source))
            self.state.add_nedge(node, self.write(rows), df.Memlet(rows))
        self.map({"i": "0:N", "j": "0:M"}, {"a": f"{rows}[i]"}, "out = a + j", f"{target}[i, j]")

    def copy(self, source, target):
        self.state.add_nedge(self.read(source), self.write(target), df.Memlet(f"{source}[0:N, 0:M] -> [0:N, 0:M]"))

    def view(self, source, target):
        name, _ = self.sdfg.add_view("row", ["M"], df.int64, find_new_name=True)
        self.state.add_edge(self.read(source), None, self.read(name), "views", df.Memlet(f"{source}[1, 0:M]"))
        self.map({"i": "0:N", "j": "0:M"}, {"a": f"{name}[j]"}, "out = a - i", f"{target}[i, j]")

    def tasklets(self, source, target):
        state, between = self.state, self.state.add_access(self.array([1]))
        entry, exit = state.add_map("two", {"i": "0:N", "j": "0:M"})
        first = state.add_tasklet("first", {"a"}, {"b"}, self.rng.choice(["b = a", "x = a + j\nb = x * x % 7"]))
        second = state.add_tasklet("second", {"a"}, {"b"}, "x = a - i\nb = x + a")
        state.add_memlet_path(self.read(source), entry, first, dst_conn="a", memlet=df.Memlet(f"{source}[i, j]"))
        state.add_edge(first, "b", between, None, df.Memlet(between.data))
        state.add_edge(between, None, second, "a", df.Memlet(between.data))
        state.add_memlet_path(second, exit, self.write(target), src_conn="b", memlet=df.Memlet(f"{target}[i, j]"))

    def scalar(self, source, target):
        if "s" not in self.sdfg.arrays:
            self.sdfg.add_scalar("s", self.rng.choice([df.int32, df.int64]), transient=True)
        if "s" in self.nodes:
            self.state, self.nodes = self.region.add_state_after(self.state), {}
        tasklet = self.state.add_tasklet("count", {"a", "b"}, {"c"}, "c = a + b + 1")
        self.state.add_edge(self.read(source), None, tasklet, "a", df.Memlet(f"{source}[1, 1]"))
        self.state.add_edge(self.read("s"), None, tasklet, "b", df.Memlet("s"))
        self.state.add_edge(tasklet, "c", self.write("s"), None, df.Memlet("s"))
        self.map({"i": "0:N", "j": "0:M"}, {"a": "s[0]"}, "out = a * j", f"{target}[i, j]")

    def call(self, inner, source, target, k):
        node = self.state.add_nested_sdfg(inner, None, {"X"}, {"Y"}, {"N": "N", "M": "M", "k": k})
        self.state.add_edge(self.read(source), None, node, "X", df.Memlet(source))
        self.state.add_edge(node, "Y", self.write(target), None, df.Memlet(target))

    def shared(self, source, target):
        """One graph in two nodes. It counts its runs in a transient, which may last from one to the next."""
        lifetime = self.rng.choice([df.AllocationLifetime.Scope, df.AllocationLifetime.Global])
        matrix, count = (["N", "M"], df.int64), ([1], df.int64, {"transient": True, "lifetime": lifetime})
        inner = graph("inner", ["k"], X=matrix, Y=matrix, runs=count)
        single(first := inner.add_state(), {"a": "runs[0]"}, "b = a + 1", {"b": "runs[0]"})
        second = inner.add_state_after(first, assignments={"m": "k + 1"})
        mapped(second, {"i": "0:N", "j": "0:M"}, {"a": "X[i, j]", "n": "runs[0]"}, "b = a*m + n", {"b": "Y[i, j]"})
        self.call(inner, source, between := self.array(), 1)
        self.state, self.nodes = self.region.add_state_after(self.state), {}
        self.call(inner, between, target, 2)

    def carried(self, source, target):
        """A transient that passes between a map's iterations only because a later state reads it, in vain."""
        state, name = self.state, self.array([1])
        entry, exit = state.add_map("count", {"i": "0:N"})
        step = single(state, {"a": f"{name}[0]"}, "b = c = a + 1", {"b": f"{name}[0]"})
        state.add_nedge(entry, state.predecessors(step)[0], df.Memlet())
        state.add_nedge(state.successors(step)[0], exit, df.Memlet())
        step.add_out_connector("c")
        state.add_memlet_path(step, exit, self.write(target), src_conn="c", memlet=df.Memlet(f"{target}[i, 0]"))
        self.state, self.nodes = self.region.add_state_after(state), {}
        single(self.state, {"a": f"{name}[0]"}, "b = a", {"b": f"{self.array([1])}[0]"})

    def reshaped(self, source, target):
        name, _ = self.sdfg.add_view("flat", ["N*M"], df.int64, find_new_name=True)
        between = self.sdfg.add_transient("T", ["N", "M"], df.int64, find_new_name=True)[0]
        self.state.add_edge(self.read(source), None, self.read(name), "views", df.Memlet(source))
        self.map({"i": "0:N", "j": "0:M"}, {"a": f"{name}[0:N*M]"}, "out = a[j*N + i] - i", f"{between}[i, j]")
        if self.rng.random() < 0.5:
            self.pointwise(between, target)
        else:
            name, _ = self.sdfg.add_view("flat", ["N*M"], df.int64, find_new_name=True)
            self.state.add_nedge(self.read(between), self.write(name), df.Memlet(f"{between}[0:N, 0:M] -> [0:N*M]"))
            self.state.add_edge(self.read(name), "views", self.write(target), None, df.Memlet(target))

    def outputs(self, source, target):
        other = self.sdfg.add_transient("T", ["N", "M"], df.int64, find_new_name=True)[0]
        reads, writes = {source: self.read(source)}, {name: self.write(name) for name in (other, target)}
        outputs, code = {"b": f"{target}[i, j]", "c": f"{other}[i, j]"}, "t = a * 2\nb = t + j\nc = t - a*i"
        ranges = {"i": "0:N", "j": "0:M"}
        mapped(self.state, ranges, {"a": f"{source}[i, j]"}, code, outputs, input_nodes=reads, output_nodes=writes)
        self.update(other, target)

    def stage(self, name, is_last):
        target = "C" if is_last else self.array()
        if target in self.nodes or self.rng.random() < 0.15:  # nothing else would order it after the earlier readers
            self.state, self.nodes = self.region.add_state_after(self.state), {}
        getattr(self, name)(self.latest, target)


_STAGES = ["pointwise", "pointwise", "stencil", "stencil", "update", "reduction", "copy", "view", "tasklets", "scalar"]
_STAGES += ["shared", "carried", "reshaped", "outputs"]


@dataclass(frozen=True)
class PipelineCase:
    stages: tuple[tuple[str, int], ...]
    steps: tuple[int, ...]
    """A seed for each transformation."""

    def results(self, run):
        rng = np.random.default_rng(0)
        arrays = {name: rng.integers(-9, 9, (3, 4)) for name in "ABC"} | {"at": np.array([2, 0, 0])}
        run(**arrays, N=3, M=4)
        return list(arrays.values())

    def graph(self):
        pipeline = _Pipeline(random.Random(self.stages[0][1]))
        for at, (name, seed) in enumerate(self.stages, 1):
            pipeline.rng = random.Random(seed)
            pipeline.stage(name, at == len(self.stages))
        return pipeline.sdfg

    def check(self):
        sdfg, applied = self.graph(), []
        expected = self.results(partial(interpreted, sdfg))
        for rng in map(random.Random, self.steps):
            with suppress(Refusal):
                applied.append((_any_helper if rng.random() < 0.25 else _any_transformation)(sdfg, rng))
        assert all(map(np.array_equal, self.results(sdfg.compile()), expected)), f"other results after {applied}"
        return applied

    def smaller(self):
        for field in ("steps", "stages"):
            parts = getattr(self, field)
            yield from (replace(self, **{field: parts[:at] + parts[at + 1 :]}) for at in range(len(parts)) if parts[1:])


def random_case(rng):
    stages = tuple((rng.choice(_STAGES), rng.randrange(10**6)) for _ in range(rng.randint(2, 3)))
    return PipelineCase(stages, tuple(rng.randrange(10**6) for _ in range(8)))
