"""A jitted function keeps none of its arguments alive, and says truthfully how deep calls may go."""

import gc
import weakref

import numpy as np
import pytest
from jit_support import without_compiler  # noqa: F401
from numpy_support import defined

import dataflow
from dataflow.numpy_frontend import UnsupportedError


class Model:
    def __init__(self, gain):
        self.weights, self.gain = np.ones(3), gain

    def scaled(self, a):
        return self.gain * a

    @dataflow.jit
    def step(self, a):
        self.weights += self.scaled(a)
        return self, self.weights.sum()


class Slotted:
    __slots__ = ("weights",)


@dataflow.jit
def applied(function, a):
    return function(a)


@pytest.fixture
def without_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("without_collector")
def test_an_object_and_its_arrays_are_freed_when_dropped():
    for gain in range(3):  # a new object may get the address of the last
        model, a = Model(gain), np.ones(3)
        assert [model.step(a), model.step(a)] == [(model, 3 + 3 * gain), (model, 3 + 6 * gain)]
        references = [weakref.ref(one) for one in (model, model.weights, a)]
        del model, a
        assert [one() for one in references] == [None] * 3


@pytest.mark.usefixtures("without_compiler", "without_collector")
def test_a_function_that_was_passed_is_freed():
    def closure_over(model):
        return lambda a: a * model.weights + model.gain

    for make in (closure_over, lambda model: model.scaled):
        model = Model(2)
        function = make(model)
        np.testing.assert_array_equal(applied(function, np.ones(3)), function(np.ones(3)))
        references = [weakref.ref(one) for one in (model, model.weights, function)]
        del model, function
        assert [one() for one in references] == [None] * 3


@pytest.mark.usefixtures("without_compiler")
def test_an_object_that_refers_to_itself_or_takes_no_weak_reference_is_collected():
    total = dataflow.jit(lambda model: model.weights.sum())
    slotted, model = Slotted(), Model(1)
    slotted.weights, model.scaled = np.ones(2), lambda a, model=model: a * model.weights
    assert (total(slotted), model.step(np.ones(3))[1]) == (2, 6)
    gc.collect()
    assert total(slotted) == 2
    references = [weakref.ref(one.weights) for one in (slotted, model)]
    del slotted, model
    gc.collect()
    assert [one() for one in references] == [None] * 2


@pytest.mark.usefixtures("without_compiler")
def test_the_depth_of_calls():
    def chain(depth):
        steps = "".join(f"def f{n + 1}(a):\n    return f{n}(a) + 1\n" for n in range(depth))
        return dataflow.jit(defined(f"def f0(a):\n    return a\n{steps}program = f{depth}"))

    assert chain(200)(0.5) == 200.5
    with pytest.raises(UnsupportedError, match="nested more than 200 deep") as refusal:
        chain(1000)(0.5)
    assert "recursion" not in str(refusal.value) and len(str(refusal.value)) < 2000
    with pytest.raises(UnsupportedError, match="recursion must end"):
        dataflow.jit(defined("def program(x):\n    return program(x / 2) if x > 1 else x"))(9.0)
