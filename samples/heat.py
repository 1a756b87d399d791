"""Heat spreading through a square plate, stepped until the temperature settles.

One edge of the plate is held hot and the others cold. Each sweep replaces every inner point by the mean of its four
neighbours. The sweeps, and the loop that repeats them until nothing changes much, are one graph, compiled to C.
"""

import time

import numpy as np

import dataflow as df

SIZE, TOLERANCE, MOST_ROUNDS = 256, 0.02, 10_000
INTERIOR = {"i": "1:N - 1", "j": "1:N - 1"}
MEAN = "mean = 0.25 * (north + south + west + east)"


def neighbours(grid: str) -> dict[str, df.Memlet]:
    offsets = {"north": "i - 1, j", "south": "i + 1, j", "west": "i, j - 1", "east": "i, j + 1"}
    return {name: df.Memlet(f"{grid}[{index}]") for name, index in offsets.items()}


def build() -> df.SDFG:
    """Each round sweeps from `plate` to `spare` and back, and notes the largest change of the second sweep."""
    N = df.symbol("N")
    sdfg = df.SDFG("heat")
    sdfg.add_array("plate", [N, N], df.float64)
    sdfg.add_array("change", [1], df.float64)
    sdfg.add_scalar("tolerance", df.float64)
    sdfg.add_transient("spare", [N, N], df.float64)

    # The copy gives `spare` the edges, which no sweep writes.
    start = sdfg.add_state("start", is_start_block=True)
    start.add_nedge(start.add_read("plate"), start.add_write("spare"), df.Memlet("plate[0:N, 0:N]"))
    unsettled = start.add_tasklet("unsettled", {}, {"value"}, "value = math.inf")
    start.add_edge(unsettled, "value", start.add_write("change"), None, df.Memlet("change[0]"))

    there = sdfg.add_state("there")
    there.add_mapped_tasklet(
        "sweep", INTERIOR, neighbours("plate"), MEAN, {"mean": df.Memlet("spare[i, j]")}, external_edges=True
    )
    reset = there.add_tasklet("reset", {}, {"value"}, "value = 0")
    there.add_edge(reset, "value", there.add_write("change"), None, df.Memlet("change[0]"))

    # All points write `change[0]`; `wcr` says how their values combine.
    back = sdfg.add_state_after(there, "back")
    back.add_mapped_tasklet(
        "sweep_back",
        INTERIOR,
        {**neighbours("spare"), "old": df.Memlet("spare[i, j]")},
        f"{MEAN}\nmoved = abs(mean - old)",
        {"mean": df.Memlet("plate[i, j]"), "moved": df.Memlet("change[0]", wcr="lambda a, b: max(a, b)")},
        external_edges=True,
    )

    sdfg.add_loop(start, there, None, "k", "0", f"k < {MOST_ROUNDS} and change[0] > tolerance", "k + 1", back)
    return sdfg


def solve_with_numpy(plate: np.ndarray) -> int:
    """The same rounds, in place. Returns how many it took."""
    spare = plate.copy()
    for rounds in range(1, MOST_ROUNDS + 1):
        for old, new in ((plate, spare), (spare, plate)):
            new[1:-1, 1:-1] = 0.25 * (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:])
        if np.abs(plate - spare).max() <= TOLERANCE:
            return rounds
    return MOST_ROUNDS


def print_memlets(sdfg: df.SDFG) -> None:
    """Only the memlets of one point were written above. Propagation finds those of whole maps."""
    df.propagate_memlets_sdfg(sdfg)
    print("Propagated memlets")
    for state in sdfg.states():
        for edge in state.edges():
            if isinstance(edge.dst, df.nodes.MapEntry):
                action = f"{edge.dst.map.label} reads"
            elif isinstance(edge.src, df.nodes.MapExit):
                action = f"{edge.src.map.label} writes"
            else:
                continue
            elements = f"{edge.data.data}[{edge.data.subset}]"
            print(f"  {action:<22} {elements:<26} volume {edge.data.volume}")


def main() -> None:
    sdfg = build()
    print_memlets(sdfg)

    plate = np.zeros((SIZE, SIZE))
    plate[0] = 100
    expected = plate.copy()

    started = time.perf_counter()
    solve = sdfg.compile()
    compiled = time.perf_counter()
    solve(plate=plate, change=np.zeros(1), tolerance=TOLERANCE)
    solved = time.perf_counter()
    rounds = solve_with_numpy(expected)
    finished = time.perf_counter()

    np.testing.assert_allclose(plate, expected, atol=1e-9)
    print(f"\nA plate of {SIZE} x {SIZE} points settled in {rounds} rounds; both solvers agree.")
    print(f"  dataflow {solved - compiled:7.3f} s, after {compiled - started:.2f} s to compile")
    print(f"  NumPy    {finished - solved:7.3f} s")


if __name__ == "__main__":
    main()
