"""Deferring never changes values, active cells or printed order."""

import random

import pytest
from random_launches import Fields, Model, N, random_kernels

import dataflow.lang as ti

PASSES = ["async_opt_fusion", "async_opt_listgen", "async_opt_activation_demotion", "async_opt_dse"]


@pytest.fixture(autouse=True)
def quick_compiles(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")
    yield
    ti.reset()


def test_random_launches_do_what_they_would_one_by_one(seed, capfd):
    rng = random.Random(seed)
    switched_off = dict.fromkeys(rng.sample(PASSES, rng.choice([0, 0, 1])), False)
    ti.init(async_mode=True, async_flush_every=rng.choice([0, 0, 0, 7]), **switched_off)
    fields, model = Fields(), Model()
    for name in "abcpqrm":
        for cell in rng.sample(range(N), 3):
            getattr(fields, name)[cell] = value = rng.randrange(1, 100)
            model.store(name, [cell], value)
    kernels = [kind(fields, to, of) for kind, to, of in random_kernels(rng)]
    sequence = rng.choices(kernels, k=rng.randrange(4, 9))
    for _ in range(3):  # with other arguments, and on the state that the last round left
        for launch, apply in sequence:
            launch(argument := rng.randrange(N))
            apply(model, argument)
        assert fields.state() == model.state()
    assert capfd.readouterr().out.splitlines() == model.printed
