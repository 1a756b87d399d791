"""The benchmarks' programs, as plain graphs: one map for each step, with no tiling, fusion or schedule.

Each builder takes the library to build with, `dataflow` or `dace`, so that both are given the same graph.
`PROGRAMS` pairs each with its arguments and with the same computation in NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SUM, MAX = "lambda a, b: a + b", "lambda a, b: max(a, b)"
Arguments = dict[str, Any]


class Graph:
    """A graph of float64 arrays, built as a sequence of states that hold one map each."""

    def __init__(self, library: Any, name: str, arguments: dict[str, str], transients: dict[str, str] | None = None):
        self.library, self.sdfg, self.states = library, library.SDFG(name), list[Any]()
        for array, shape in {**arguments, **(transients or {})}.items():
            sizes = [library.symbolic.pystr_to_symbolic(size) for size in shape.split(",")]
            self.sdfg.add_array(array, sizes, library.float64, transient=array not in arguments)

    def map(self, ranges: dict[str, str], target: str, formula: str, wcr: str | None = None, **inputs: str) -> None:
        """Add a state that sets `target` to `formula`, or combines the two with `wcr`, over `ranges`."""
        name, memlet = f"step{len(self.states)}", self.library.Memlet
        state = self.sdfg.add_state_after(self.states[-1], name) if self.states else self.sdfg.add_state(name)
        reads = {connector: memlet(text) for connector, text in inputs.items()}
        state.add_mapped_tasklet(
            name, ranges, reads, f"out = {formula}", {"out": memlet(target, wcr=wcr)}, external_edges=True
        )
        self.states.append(state)

    def repeat(self, times: str) -> None:
        """Put all the states so far in a loop."""
        self.sdfg.add_symbol(times, self.library.int64)
        before = self.sdfg.add_state("before", is_start_block=True)
        self.sdfg.add_loop(before, self.states[0], None, "t", "0", f"t < {times}", "t + 1", self.states[-1])


SQUARE = {"i": "0:N", "j": "0:N"}
INTERIOR = {"i": "1:N - 1", "j": "1:N - 1"}


def axpy(library: Any) -> Any:
    graph = Graph(library, "axpy", {"X": "N", "Y": "N"})
    graph.map({"i": "0:N"}, "Y[i]", "2 * x + y", x="X[i]", y="Y[i]")
    return graph.sdfg


def state_chain(library: Any, states: int, read_at: str = "i") -> Any:
    """Values pass to and fro between two arrays. No two tasklets are the same."""
    graph = Graph(library, "state_chain", {"A": "N", "B": "N"})
    for number in range(states):
        source, target = ("A", "B") if number % 2 == 0 else ("B", "A")
        graph.map({"i": "0:N"}, f"{target}[i]", f"0.5 * x + {number}", x=f"{source}[{read_at}]")
    return graph.sdfg


def map_chain(library: Any, maps: int) -> Any:
    """One state in which each map reads what the one before wrote."""
    sdfg = Graph(library, "map_chain", {"A": "N", "B": "N"}).sdfg
    state = sdfg.add_state()
    source = state.add_read("A")
    for number in range(maps):
        target = state.add_access("B" if number % 2 == 0 else "A")
        reads, writes = {"x": library.Memlet(f"{source.data}[i]")}, {"y": library.Memlet(f"{target.data}[i]")}
        ends = {"input_nodes": {source.data: source}, "output_nodes": {target.data: target}}
        state.add_mapped_tasklet("step", {"i": f"{number}:N"}, reads, "y = x + 1", writes, external_edges=True, **ends)
        source = target
    return sdfg


def nested_maps(library: Any, depth: int) -> Any:
    sdfg = Graph(library, "nested_maps", {"A": "N"}).sdfg
    state, names = sdfg.add_state(), [f"i{level}" for level in range(depth)]
    entries, exits = zip(*(state.add_map(name, {name: "0:2"}) for name in names), strict=True)
    tasklet = state.add_tasklet("count", set(), {"out"}, "out = 1")
    state.add_memlet_path(*entries, tasklet, memlet=library.Memlet())
    memlet = library.Memlet(f"A[{' + '.join(names)}]", wcr=SUM)
    state.add_memlet_path(tasklet, *reversed(exits), state.add_write("A"), src_conn="out", memlet=memlet)
    return sdfg


def nested_graphs(library: Any, depth: int) -> Any:
    """Each level hands all but the first element of its array to the next."""
    graph = Graph(library, "level0", {"A": "N"})
    graph.map({"i": "0:N"}, "A[i]", "1")
    inner = graph.sdfg
    for level in range(1, depth + 1):
        outer = Graph(library, f"level{level}", {"A": "N"}).sdfg
        state = outer.add_state()
        node = state.add_nested_sdfg(inner, None, set(), {"A"}, {"N": "N - 1"})
        state.add_edge(node, "A", state.add_write("A"), None, library.Memlet("A[1:N]"))
        inner = outer
    return inner


def _five_points(graph: Graph, source: str, target: str) -> None:
    points = {"c": "i, j", "n": "i - 1, j", "s": "i + 1, j", "w": "i, j - 1", "e": "i, j + 1"}
    inputs = {name: f"{source}[{index}]" for name, index in points.items()}
    graph.map(INTERIOR, f"{target}[i, j]", "0.2 * (c + n + s + w + e)", None, **inputs)


def _five_points_numpy(A: np.ndarray, B: np.ndarray) -> None:
    B[1:-1, 1:-1] = 0.2 * (A[1:-1, 1:-1] + A[:-2, 1:-1] + A[2:, 1:-1] + A[1:-1, :-2] + A[1:-1, 2:])


def stencil(library: Any) -> Any:
    graph = Graph(library, "stencil", {"A": "N, N", "B": "N, N"})
    _five_points(graph, "A", "B")
    return graph.sdfg


def matrix_vector(library: Any) -> Any:
    graph = Graph(library, "matrix_vector", {"A": "N, N", "X": "N", "Y": "N"})
    graph.map(SQUARE, "Y[i]", "a * x", SUM, a="A[i, j]", x="X[j]")
    return graph.sdfg


def column_sums(library: Any) -> Any:
    graph = Graph(library, "column_sums", {"A": "N, N", "Y": "N"})
    graph.map(SQUARE, "Y[j]", "a", SUM, a="A[i, j]")
    return graph.sdfg


def maximum(library: Any) -> Any:
    graph = Graph(library, "maximum", {"A": "N, N", "Y": "1"})
    graph.map(SQUARE, "Y[0]", "a", MAX, a="A[i, j]")
    return graph.sdfg


def five_maps(library: Any) -> Any:
    graph = Graph(library, "five_maps", {"X": "N", "Y": "N"}, {f"T{number}": "N" for number in range(1, 5)})
    line = {"i": "0:N"}
    graph.map(line, "T1[i]", "2 * x", x="X[i]")
    graph.map(line, "T2[i]", "v + 1", v="T1[i]")
    graph.map(line, "T3[i]", "v * v", v="T2[i]")
    graph.map(line, "T4[i]", "v - x", v="T3[i]", x="X[i]")
    graph.map(line, "Y[i]", "0.5 * v", v="T4[i]")
    return graph.sdfg


def jacobi_2d(library: Any) -> Any:
    graph = Graph(library, "jacobi_2d", {"A": "N, N", "B": "N, N"})
    _five_points(graph, "A", "B")
    _five_points(graph, "B", "A")
    graph.repeat("T")
    return graph.sdfg


def _jacobi_2d_numpy(A: np.ndarray, B: np.ndarray, T: int) -> None:
    for _ in range(T):
        _five_points_numpy(A, B)
        _five_points_numpy(B, A)


def heat_3d(library: Any) -> Any:
    graph = Graph(library, "heat_3d", {"A": "N, N, N", "B": "N, N, N"})
    points = {
        "c": "i, j, k", "u": "i - 1, j, k", "d": "i + 1, j, k", "n": "i, j - 1, k", "s": "i, j + 1, k",
        "w": "i, j, k - 1", "e": "i, j, k + 1",
    }  # fmt: skip
    for source, target in ("AB", "BA"):
        inputs = {name: f"{source}[{index}]" for name, index in points.items()}
        formula = "0.25 * c + 0.125 * (u + d + n + s + w + e)"
        graph.map({**INTERIOR, "k": "1:N - 1"}, f"{target}[i, j, k]", formula, None, **inputs)
    graph.repeat("T")
    return graph.sdfg


def _heat_3d_numpy(A: np.ndarray, B: np.ndarray, T: int) -> None:
    inner = (slice(1, -1),) * 3
    for old, new in [(A, B), (B, A)] * T:
        around = sum(np.roll(old, shift, axis)[inner] for axis in range(3) for shift in (1, -1))
        new[inner] = 0.25 * old[inner] + 0.125 * around


def blur(library: Any) -> Any:
    graph = Graph(library, "blur", {"A": "N, N", "B": "N - 2, N - 2"}, {"rows": "N, N - 2"})
    mean = "(a + b + c) * (1.0 / 3.0)"
    graph.map({"i": "0:N", "j": "0:N - 2"}, "rows[i, j]", mean, a="A[i, j]", b="A[i, j + 1]", c="A[i, j + 2]")
    graph.map({"i": "0:N - 2", "j": "0:N - 2"}, "B[i, j]", mean, a="rows[i, j]", b="rows[i + 1, j]", c="rows[i + 2, j]")
    return graph.sdfg


def _blur_numpy(A: np.ndarray, B: np.ndarray) -> None:
    rows = (A[:, :-2] + A[:, 1:-1] + A[:, 2:]) / 3
    B[:] = (rows[:-2] + rows[1:-1] + rows[2:]) / 3


def softmax(library: Any) -> Any:
    graph = Graph(library, "softmax", {"A": "N, N", "B": "N, N"}, {"peak": "N", "powers": "N, N", "total": "N"})
    graph.map({"i": "0:N"}, "peak[i]", "a", a="A[i, 0]")
    graph.map(SQUARE, "peak[i]", "a", MAX, a="A[i, j]")
    graph.map(SQUARE, "powers[i, j]", "math.exp(a - p)", a="A[i, j]", p="peak[i]")
    graph.map({"i": "0:N"}, "total[i]", "0")
    graph.map(SQUARE, "total[i]", "p", SUM, p="powers[i, j]")
    graph.map(SQUARE, "B[i, j]", "p / s", p="powers[i, j]", s="total[i]")
    return graph.sdfg


def _softmax_numpy(A: np.ndarray, B: np.ndarray) -> None:
    powers = np.exp(A - A.max(axis=1, keepdims=True))
    B[:] = powers / powers.sum(axis=1, keepdims=True)


def matrix_product(library: Any) -> Any:
    graph = Graph(library, "matrix_product", {"A": "N, N", "B": "N, N", "C": "N, N"})
    graph.map(SQUARE, "C[i, j]", "0")
    graph.map({**SQUARE, "k": "0:N"}, "C[i, j]", "a * b", SUM, a="A[i, k]", b="B[k, j]")
    return graph.sdfg


class Program(NamedTuple):
    build: Callable[[Any], Any]
    size: int
    shapes: Callable[[int], dict[str, tuple[int, ...]]]
    numpy: Callable[..., object]
    """Takes the arguments other than `N`, and works in place."""
    steps: int | None = None

    def arguments(self, size: int | None = None) -> Arguments:
        """Seeded arrays, then the symbols."""
        size, random = size or self.size, np.random.default_rng(0)
        arrays = {name: random.random(shape) for name, shape in self.shapes(size).items()}
        return {**arrays, "N": size, **({"T": self.steps} if self.steps else {})}

    def expected(self, size: int | None = None) -> Arguments:
        """The arguments as one call leaves them."""
        arguments = self.arguments(size)
        self.numpy(**{name: value for name, value in arguments.items() if name != "N"})
        return arguments


def _all(names: str, rank: int) -> Callable[[int], dict[str, tuple[int, ...]]]:
    return lambda n: dict.fromkeys(names, (n,) * rank)


PROGRAMS = {
    "axpy": Program(axpy, 16, _all("XY", 1), lambda X, Y: np.add(2 * X, Y, out=Y)),
    "stencil": Program(stencil, 2000, _all("AB", 2), _five_points_numpy),
    "matrix_vector": Program(
        matrix_vector, 2000, lambda n: {"A": (n, n), "X": (n,), "Y": (n,)}, lambda A, X, Y: np.add(Y, A @ X, out=Y)
    ),
    "column_sums": Program(
        column_sums, 2000, lambda n: {"A": (n, n), "Y": (n,)}, lambda A, Y: np.add(Y, A.sum(axis=0), out=Y)
    ),
    "maximum": Program(maximum, 2000, lambda n: {"A": (n, n), "Y": (1,)}, lambda A, Y: np.maximum(Y, A.max(), out=Y)),
    "five_maps": Program(five_maps, 4_000_000, _all("XY", 1), lambda X, Y: np.copyto(Y, 0.5 * ((2 * X + 1) ** 2 - X))),
    "jacobi_2d": Program(jacobi_2d, 2000, _all("AB", 2), _jacobi_2d_numpy, steps=10),
    "heat_3d": Program(heat_3d, 160, _all("AB", 3), _heat_3d_numpy, steps=5),
    "blur": Program(blur, 2000, lambda n: {"A": (n, n), "B": (n - 2, n - 2)}, _blur_numpy),
    "softmax": Program(softmax, 2000, _all("AB", 2), _softmax_numpy),
    "matrix_product": Program(matrix_product, 1000, _all("ABC", 2), lambda A, B, C: np.matmul(A, B, out=C)),
}
