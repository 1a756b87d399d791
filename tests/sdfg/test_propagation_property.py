"""Propagation against the accesses that the interpreter records. `--seeds 5000` makes it a long run."""

import numpy as np
from fuzz.memlets import OFFSET, random_nest, random_scaling, scaling_loop
from support import interpreted

import dataflow as df
from dataflow.compiler.algebra.poly import Poly
from dataflow.symbolic import to_index

SIZES = [(0, 3), (1, 1), (2, 5), (7, 4), (9, 9), (12, 13)]


def at(expression, sizes):
    return (expression if isinstance(expression, Poly) else to_index(expression)).evaluate(sizes)


def test_random_nests(seed):
    sdfg, (levels, writes) = random_nest(seed)
    df.propagate_memlets_sdfg(sdfg)
    memlet = sdfg.start_state.edges()[0].data
    branches = any(level.kind == "branch" for level in levels)
    note = f"{levels} {writes}: {memlet}, volume {memlet.volume}"
    assert branches or not memlet.dynamic, note
    array = np.zeros(sdfg.arrays["A"].shape, np.int8)
    for n, m in SIZES:
        sizes = {"N": n, "M": m}
        touched = [tuple(i - OFFSET for i in access.index) for access in interpreted(sdfg, A=array, **sizes).accesses]
        axes = [range(at(s.first, sizes), at(s.last, sizes) + 1, at(s.step, sizes)) for s in memlet.subset.spans]
        assert all(i in axis for index in touched for i, axis in zip(index, axes, strict=True)), (note, sizes)
        if branches:
            assert memlet.volume_at(**sizes) >= len(touched), (note, sizes)
            assert memlet.footprint_at(**sizes) >= len(set(touched)), (note, sizes)
            continue
        assert memlet.volume_at(**sizes) == len(touched), (note, sizes)
        assert memlet.footprint_at(**sizes) == len(set(touched)), (note, sizes)
        if not touched:
            continue
        assert df.symbolic.evaluate(memlet.volume, sizes) == len(touched), (note, sizes)
        if memlet.exact:
            assert np.prod([len(axis) for axis in axes]) == len(set(touched)), (note, sizes)
        if memlet.footprint is not None:
            assert at(memlet.footprint, sizes) == len(set(touched)), (note, sizes, memlet.footprint)
        for axis, values in zip(axes, zip(*touched, strict=True), strict=True):
            assert (axis[0], axis[-1]) == (min(values), max(values)), (note, sizes)


def test_loops_that_double_or_halve(seed):
    start, condition, update = loop = random_scaling(seed)
    index, size = [("i", "1"), ("j", "i"), ("i + j", "M")][seed % 3]
    sdfg, body = scaling_loop(*loop, index, size, as_region=seed % 2)
    df.propagate_memlets_sdfg(sdfg)
    memlet = sdfg.start_state.edges()[0].data
    assert not body.dynamic_executions and (size == "i" or not memlet.dynamic), loop
    for n, m in [(0, 1), (1, 1), (2, 5), (8, 2), (9, 3), (64, 1), (100, 7)]:
        sizes, trips, touched = {"N": n, "M": m}, 0, []
        values = {**sizes, "i": eval(start, dict(sizes))}
        while eval(condition, values):
            touched += [eval(index, {**values, "j": j}) for j in range(eval(size, values))]
            trips, values["i"] = trips + 1, int(eval(update, values))
        assert df.symbolic.evaluate(body.executions, sizes) == trips, (loop, sizes, body.executions)
        assert (memlet.volume_at(**sizes), memlet.footprint_at(**sizes)) == (len(touched), len(set(touched))), loop
        if touched:
            first, last, step, _ = (at(end, sizes) for end in memlet.subset.spans[0])
            assert set(touched) <= set(range(first, last + 1, step)), (loop, sizes, memlet)
            volume = df.symbolic.evaluate(memlet.volume, sizes)
            assert volume == len(touched) or (memlet.dynamic and not 0 < volume < len(touched)), (loop, sizes, volume)
