"""Random operations, formats and orders against NumPy on the dense operands."""

import numpy as np

from dataflow import sparse
from dataflow.notation import program
from dataflow.sparse import planning

BODIES = {
    1: ["{0}", "2 * {0}", "abs({0})", "{0} + 1", "{0} * {0} - {0}", "where({0} > 1, {0}, 0)", "-{0} * (i + 1)"],
    2: ["{0} * {1}", "{0} * {1}", "{0} + {1}", "{0} - 2 * {1}", "maximum({0}, {1})", "({0} + 1) * {1}", "{0} == {1}"],
    3: ["{0} * {1} * {2}", "{0} * {1} + {2}", "({0} + {1}) * {2}", "{0} + {1} - {2}", "where({0} > 0, {1}, {2})"],
}
REDUCTIONS = {"+=": np.add, "max=": np.maximum, "min=": np.minimum}


def random_index(rng, extents, names):
    """Text, and its values over the grid of all indices. The least of them is 0 or 1."""
    chosen = rng.choice(names, min(len(names), rng.choice([0, 1, 2, 3], p=[0.04, 0.56, 0.35, 0.05])), replace=False)
    if len(chosen) == 1 and rng.random() < 0.8:
        return str(chosen[0]), None
    steps = {str(name): int(rng.choice([1, 1, 1, 1, 2, 3, -1, -2])) for name in chosen}
    shift = int(rng.integers(2)) - sum(min(0, step * (extents[name] - 1)) for name, step in steps.items())
    if list(steps.values()) == [1] and not shift:
        return str(chosen[0]), None
    text = " + ".join([*(f"{step} * {name}" for name, step in steps.items()), str(shift)])
    return text, shift + sum(max(0, step * (extents[name] - 1)) for name, step in steps.items()) + 1 + rng.integers(2)


def random_access(rng, extents, names, rank):
    indices = [random_index(rng, extents, names) for _ in range(rank)]
    return [text for text, _ in indices], tuple(size or extents[text] for text, size in indices)


def random_levels(rng, rank):
    levels = [str(rng.choice(["dense", "compressed"]))]
    while len(levels) < rank:
        levels.append(str(rng.choice(["dense", "compressed", "compressed"] + ["singleton"] * (levels[-1] != "dense"))))
    return levels


def random_operand(rng, shape, is_sparse):
    dense = (rng.integers(-3, 4, shape) * (rng.random(shape) < rng.choice([0, 0.15, 0.4, 0.4, 0.7, 1]))).astype(float)
    dense += (dense == 0) * (rng.random() < 0.15)
    if not is_sparse:
        return dense, dense
    layout = random_levels(rng, len(shape)), rng.permutation(len(shape)), rng.choice(["int32", "int64"])
    return dense, sparse.from_dense(dense, *layout)


def random_case(rng):
    """An operation, its operands, and what it must leave in the output or return."""
    names = list("ijkl"[: rng.integers(1, 5)])
    extents = {name: int(rng.integers(1, 7)) for name in names}
    grid = dict(zip(names, np.meshgrid(*map(np.arange, extents.values()), indexing="ij"), strict=True))
    dense, operands, accesses = {}, {}, []
    for name in "abc"[: rng.integers(1, 4)]:
        indices, shape = random_access(rng, extents, names, rng.integers(1, 4))
        dense[name], operands[name] = random_operand(rng, shape, name == "a" or rng.random() < 0.6)
        accesses.append(f"{name}[{', '.join(indices)}]")
    body = str(rng.choice(BODIES[len(accesses)])).format(*accesses)
    used = [name for name in names if any(name in access[1:] for access in accesses)]
    kept = [str(name) for name in rng.permutation(names) if name not in used or rng.random() < 0.6]
    indices, shape = kept, tuple(extents[name] for name in kept)
    if scatters := len(kept) > 1 and rng.random() < 0.15:
        indices, shape = [*kept[2:], f"{kept[0]} + {kept[1]}"], (*shape[2:], shape[0] + shape[1] - 1)
    assigns = len(kept) == len(names) and not scatters and rng.random() < 0.6
    update = "=" if assigns else str(rng.choice(["+=", "+=", "+=", "max=", "min="]))
    options = {"order": [str(n) for n in rng.permutation(names)] if rng.random() < 0.6 else None}
    options["ranges"] = {name: extent for name, extent in extents.items() if name not in kept or scatters}
    if returns := rng.random() < 0.5:
        options |= {"shape": shape, "levels": random_levels(rng, len(shape)) if shape and rng.random() < 0.5 else None}
        expected = np.full(shape, {"max=": -np.inf, "min=": np.inf}.get(update, 0.0))
    else:
        expected = rng.integers(-2, 3, shape).astype(float)
        operands["out"] = expected.copy()
    scope = {"where": np.where, "maximum": np.maximum, **dense, **grid}
    values = np.broadcast_to(eval(body, scope), grid["i"].shape).astype(float)
    flat = np.ravel_multi_index([eval(index, grid.copy()) for index in indices], shape) if shape else 0 * grid["i"]
    if assigns:
        expected.reshape(-1)[flat] = values
    else:
        REDUCTIONS[update].at(expected.reshape(-1), flat, values)
    body = f"float({body})" if returns else body
    return sparse.generic(f"out[{', '.join(indices) or '()'}] {update} {body}", **options), operands, expected


def check(function, operands, expected):
    result = function(**operands)
    if isinstance(result, sparse.Tensor):
        again = sparse.Tensor(
            result.shape, result.levels, result.positions, result.coordinates, result.values, result.axes
        )
        assert np.array_equal(again.to_coordinates()[0], result.to_coordinates()[0]), "the result is not sorted"
    assert np.array_equal(np.asarray(operands.get("out", result)).reshape(expected.shape), expected)


def test_random_operation(seed, monkeypatch):
    """Every other one is cut into parts for threads and compiled for its short indices, as large ones are."""
    if seed % 2:
        monkeypatch.setattr(program, "_WORTH_THREADS", 0)
        monkeypatch.setattr(program, "_SMALL_PART", 1)
    if seed % 4 > 1:
        monkeypatch.setattr(planning, "_LARGE", 0)
    if seed % 7 == 0:
        monkeypatch.setattr(program, "_MOST_ESTIMATED", 2)
    if seed % 3 == 0:
        monkeypatch.setattr(planning._Planner, "affords", lambda self, length: False)
    operation, operands, expected = random_case(np.random.default_rng(seed))
    print(operation, operands)
    check(operation, operands, expected)
