"""Mistakes in kernels, and the helpers for testing them."""

import inspect
import warnings

import numpy as np
import pytest

import dataflow.lang as ti

x = v = None


@pytest.fixture(autouse=True)
def fields():
    global x, v
    ti.init()
    x, v = ti.field(ti.f32, 4), ti.Vector.field(2, ti.f32, 4)
    yield
    ti.reset()


def unknown_name():
    x[0] = nowhere  # noqa: F821


def out_of_its_block():
    if x[0] > 0:
        y = 1
    x[1] = y


def too_many_indices():
    x[0, 1] = 1


def sizes_differ():
    v[0] = ti.Vector([1, 2, 3])


def vector_into_number():
    x[0] = v[0]


def vector_as_condition():
    x[0] = 1 if v[0] > 0 else 0


def not_static():
    x[0] = ti.static(x[1] + 1)


def plain_python_needs_a_value():
    x[0] = np.sin(float.__add__(1.0, [1.0][x[0].__index__()]))


def undeclared_result():
    return 1


def field_as_number():
    x[0] = x + 1


def past_the_end():
    x[4] = 1


def past_the_end_by_data():
    x[int(x[0]) - 1] = 1


def divides_by_zero():
    x[0] = 1 // int(x[1])


def fails_assertion():
    assert x[0] > 0, f"got {int(x[0]) + 7}"


def grows_a_list_at_run_time():
    items = []
    if x[0] > 0: items.append(1)  # noqa: E701  # fmt: skip


def assigns_a_constant():
    for k in ti.static(range(2)): k += 1  # noqa: E701  # fmt: skip


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (unknown_name, NameError, "'nowhere' is not defined"),
        (out_of_its_block, NameError, "'y' is not defined here"),
        (too_many_indices, IndexError, "2 indices"),
        (sizes_differ, ti.TaichiSyntaxError, "a vector of 2 and a vector of 3"),
        (vector_into_number, ti.TaichiSyntaxError, "holds a number"),
        (vector_as_condition, ti.TaichiSyntaxError, "all()"),
        (not_static, ti.TaichiSyntaxError, "known when compiling"),
        (plain_python_needs_a_value, ti.TaichiSyntaxError, "ti.func"),
        (undeclared_result, ti.TaichiSyntaxError, "declare its type"),
        (field_as_number, TypeError, "Index it"),
        (past_the_end, IndexError, "x[4]"),
        (past_the_end_by_data, IndexError, "[-1]"),
        (divides_by_zero, ZeroDivisionError, "by zero"),
        (fails_assertion, AssertionError, "got 7"),
        (grows_a_list_at_run_time, ti.TaichiSyntaxError, "static loop"),
        (assigns_a_constant, ti.TaichiSyntaxError, "fixed when compiling"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_mistake_names_its_line(function, kind, words):
    lines, first = inspect.getsourcelines(function)
    with pytest.raises(kind) as caught:
        ti.kernel(function)()
    assert f"test_mistakes.py:{first + len(lines) - 1}" in str(caught.value) and words in str(caught.value)


def test_a_mistake_in_a_func_names_the_call_too():
    @ti.func
    def inner():
        return v[0][2]

    @ti.kernel
    def outer():
        x[0] = inner()

    with pytest.raises(IndexError, match=r"(?s)return v\[0\]\[2\].*called from.*x\[0\] = inner\(\)"):
        outer()
    with pytest.raises(ti.TaichiSyntaxError, match="only kernels"):
        inner()


def test_the_outermost_loop_cannot_be_left():
    @ti.kernel
    def leaves():
        for i in range(4):
            if i:
                break

    with pytest.raises(ti.TaichiSyntaxError, match="serialize"):
        leaves()


def test_parameters_and_arguments():
    with pytest.raises(ti.KernelDefError, match=r"'a'.*needs a type"):
        ti.kernel(lambda a: None)

    @ti.kernel
    def store(i: ti.i32):
        x[0] = i

    for args in ((1.5,), (2**31,), ("1",), (), (1, 2)):
        with pytest.raises(ti.KernelArgError):
            store(*args)
    assert x[0] == 0


@pytest.mark.parametrize("use", [lambda: ti.GUI("a"), lambda: ti.ad.Tape(x), lambda: ti.types.quant.int(5)])
def test_what_is_out_of_scope_says_so(use):
    with pytest.raises(NotImplementedError, match="out of scope"):
        use()


def test_a_missing_arch_falls_back_with_one_notice():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ti.init(arch=ti.metal), ti.init(arch=ti.metal)
    assert len(caught) == 1 and ti.cfg.arch == ti.cpu
    with pytest.raises(KeyError, match="defalt_fp"):
        ti.init(defalt_fp=ti.f64)


def test_the_helpers_run_tests_where_they_apply():
    ran = []
    decorators = [ti.all_archs, ti.host_arch_only, ti.archs_support_sparse, ti.archs_excluding(ti.metal), ti.test()]
    for decorator in (*decorators, ti.all_archs_with(default_fp=ti.f64), ti.test(ti.metal), ti.archs_excluding(ti.cpu)):
        decorator(lambda: ti.cfg.arch == ti.cpu and ran.append(ti.cfg.default_fp))()
    ti.require(ti.extension.quant)(ti.all_archs(lambda: ran.append(None)))()
    ti.all_archs(ti.require(ti.extension.quant)(lambda: ran.append(None)))()
    assert ran == [ti.f32] * 5 + [ti.f64]
    ti.must_throw(ZeroDivisionError)(lambda: 1 // 0)()
    with pytest.raises(AssertionError):
        ti.must_throw(ZeroDivisionError)(lambda: 1)()
    assert ti.approx([1, 2]) == ti.Vector([1, 2.0000001]) == ti.approx([1, 2]) and not ti.allclose(1.1, 1)


def test_a_float_index_is_truncated_with_a_warning():
    @ti.kernel
    def store(at: ti.f32):
        x[at] = 1

    with pytest.warns(SyntaxWarning, match="float index"):
        store(2.7)
    assert x.to_numpy().tolist() == [0, 0, 1, 0]
