"""Random operations, formats and orders against NumPy on the dense operands."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from dataflow import sparse

BODIES = {
    1: ["{0}", "2 * {0}", "abs({0})", "{0} + 1", "{0} * {0} - {0}", "where({0} > 1, {0}, 0)", "-{0} * (i + 1)"],
    2: ["{0} * {1}", "{0} * {1}", "{0} + {1}", "{0} - 2 * {1}", "maximum({0}, {1})", "({0} + 1) * {1}", "{0} == {1}"],
    3: ["{0} * {1} * {2}", "{0} * {1} + {2}", "({0} + {1}) * {2}", "{0} + {1} - {2}", "where({0} > 0, {1}, {2})"],
}
REDUCTIONS = {"+=": np.add, "max=": np.maximum, "min=": np.minimum}


def affine(rng, extents, steps):
    """An index whose least value is 0 or 1, and the length of an axis that has room for it."""
    shift = int(rng.integers(2)) - sum(min(0, step * (extents[name] - 1)) for name, step in steps.items())
    if list(steps.values()) == [1] and (not shift or rng.random() < 0.8):
        return min(steps), extents[min(steps)]
    text = " + ".join([*(f"{step} * {name}" for name, step in steps.items()), str(shift)])
    return text, shift + sum(max(0, step * (extents[name] - 1)) for name, step in steps.items()) + rng.integers(1, 3)


def random_index(rng, extents):
    count = min(len(extents), rng.choice([0, 1, 2, 3], p=[0.04, 0.6, 0.31, 0.05]))
    steps = [1] * (12 if count == 1 else 4) + [2, 3, -1, -2]
    return affine(rng, extents, {str(name): int(rng.choice(steps)) for name in rng.permutation([*extents])[:count]})


def random_levels(rng, rank):
    if rng.random() < 0.2:
        return "coo"
    levels = [str(rng.choice(["dense", "compressed"] if rank > 1 else ["dense", *["compressed"] * 4]))]
    while len(levels) < rank:
        levels.append(str(rng.choice(["dense", "compressed", "compressed"] + ["singleton"] * (levels[-1] != "dense"))))
    return levels


def random_operand(rng, shape, is_sparse):
    dense = rng.choice([-3.0, -2, -1, 1, 2, 3], shape) * (rng.random(shape) < rng.choice([0, 0.15, 0.4, 0.6, 0.9, 1]))
    layout = random_levels(rng, len(shape)), rng.permutation(len(shape)), rng.choice(["int32", "int64"])
    return dense, sparse.from_dense(dense, *layout) if is_sparse else dense


def any_operation(rng):
    names = "ijkl"[: rng.integers(1, 5)]
    extents = {name: int(rng.integers(1, 7 if len(names) < 4 else 5)) for name in names}  # the interpreter is slow
    accesses = {
        name: ([random_index(rng, extents) for _ in range(rng.integers(1, 4))], name == "a" or rng.random() < 0.6)
        for name in "abc"[: rng.integers(1, 4)]
    }
    used = "".join(text for indices, _ in accesses.values() for text, _ in indices)
    kept = [str(name) for name in rng.permutation([*extents]) if name not in used or rng.random() < 0.6]
    return case(rng, extents, accesses, str(rng.choice(BODIES[len(accesses)])), kept)


def convolution(rng):
    """With strides, dilation, flipped filters and channels, in up to three dimensions."""
    pairs = [("i", "r"), ("j", "s"), ("k", "t")][: rng.choice([1, 1, 1, 2, 2, 3])]
    extents = {p: int(rng.integers(1, [40, 9, 5][len(pairs) - 1])) for p, _ in pairs}
    kept = [*extents]
    extents |= {r: int(rng.integers(1, 4)) for _, r in pairs}
    steps = [{p: int(rng.choice([1, 1, 1, 1, 2, -1])), r: int(rng.choice([1, 1, 1, 3, -1]))} for p, r in pairs]
    image, weights = [affine(rng, extents, one) for one in steps], [(r, extents[r]) for _, r in pairs]
    if rng.random() < 0.3:
        extents |= {"m": 2, "n": 3}
        image, weights, kept = [("m", 2), *image], [*weights, ("m", 2), ("n", 3)], [*kept, "n"]
    return case(rng, extents, {"a": (image, True), "b": (weights, rng.random() < 0.15)}, "{0} * {1}", kept)


def case(rng, extents, accesses, body, kept):
    """An operation, its operands, and what it must leave in the output or return."""
    grid = dict(zip(extents, np.meshgrid(*map(np.arange, extents.values()), indexing="ij"), strict=True))
    dense, operands = {}, {}
    for name, (indices, is_sparse) in accesses.items():
        dense[name], operands[name] = random_operand(rng, [size for _, size in indices], is_sparse)
    body = body.format(*(f"{name}[{', '.join(text for text, _ in one[0])}]" for name, one in accesses.items()))
    values = np.broadcast_to(eval(body, {"where": np.where, "maximum": np.maximum, **dense, **grid}), grid["i"].shape)

    indices, shape = kept, tuple(extents[name] for name in kept)
    if scatters := len(kept) > 1 and rng.random() < 0.1:
        indices, shape = [*kept[2:], f"{kept[0]} + {kept[1]}"], (*shape[2:], shape[0] + shape[1] - 1)
    assigns = len(kept) == len(extents) and not scatters and rng.random() < 0.6
    update = "=" if assigns else str(rng.choice(["+=", "+=", "+=", "+=", "max=", "min="]))
    options = {"order": [str(name) for name in rng.permutation([*extents])] if rng.random() < 0.6 else None}
    options["ranges"] = {name: extent for name, extent in extents.items() if name not in kept or scatters}
    if rng.random() < 0.45:
        options |= {"shape": shape, "levels": random_levels(rng, len(shape)) if shape and rng.random() < 0.5 else None}
        body, expected = f"float({body})", np.full(shape, {"max=": -np.inf, "min=": np.inf}.get(update, 0.0))
    else:
        expected = np.array(rng.integers(-2, 3, shape), float)
        operands["out"] = expected.copy()
    flat = np.ravel_multi_index([eval(index, grid.copy()) for index in indices], shape) if shape else 0 * grid["i"]
    if assigns:
        expected.reshape(-1)[flat] = values
    else:
        REDUCTIONS[update].at(expected.reshape(-1), flat, values.astype(float))
    text = f"out[{', '.join(indices) or '()'}] {update} {body}"
    return SparseCase(text, options, operands, expected, as_graph=rng.random() < 0.15)


@dataclass(frozen=True)
class SparseCase:
    text: str
    options: dict
    operands: dict
    expected: np.ndarray
    as_graph: bool

    def check(self):
        operation, operands = sparse.generic(self.text, **self.options), copy.deepcopy(self.operands)
        result = (operation.to_sdfg(**operands) if self.as_graph else operation)(**operands)
        if isinstance(result, sparse.Tensor):
            arrays = result.levels, result.positions, result.coordinates, result.values, result.axes
            assert np.array_equal(sparse.Tensor(result.shape, *arrays).to_coordinates()[0], result.to_coordinates()[0])
        assert np.array_equal(np.asarray(operands.get("out", result)).reshape(self.expected.shape), self.expected)

    def smaller(self):
        yield from [replace(self, as_graph=False)] * self.as_graph
        for name in ("order", "levels"):
            yield from [replace(self, options=self.options | {name: None})] * bool(self.options.get(name))
        for name, operand in self.operands.items():
            if isinstance(operand, sparse.Tensor):
                yield replace(self, operands=self.operands | {name: np.asarray(operand)})

    def __str__(self):
        return f"generic({self.text!r}, **{self.options})\n# on {self.operands}, as_graph={self.as_graph}"


def random_case(rng):
    return rng.choice([any_operation, any_operation, convolution])(np.random.default_rng(rng.getrandbits(32)))
