"""What is dropped or destroyed is freed, and sparse fields take no more address space than the system can spare."""

import gc
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti
from dataflow.lang.launch import session


@ti.kernel
def apply(field: ti.template(), change: ti.template()):
    for i in field:
        field[i] = change(field[i])


@ti.data_oriented
class Adder:
    def __init__(self, amount):
        self.amount = amount

    @ti.func
    def added(self, value):
        return value + self.amount

    @ti.kernel
    def add(self, field: ti.template()):
        field[0] += self.amount


@pytest.fixture(params=[False, True], ids=["eager", "deferred"])
def _both_modes(request):
    """With no collector, so that what is freed is freed at once."""
    ti.init(async_mode=request.param)
    gc.disable()
    yield
    gc.enable()


def memory_now():
    """Weak references to whatever owns the memory of each field and node."""
    return [weakref.ref(array.base) for array in session.current().arrays.values() if array.base is not None]


@pytest.mark.usefixtures("_both_modes")
def test_objects_and_functions_that_a_kernel_has_seen_are_freed():
    x = ti.field(ti.i32, shape=1)
    for amount in (1, 10):  # the second may well get the address of the first
        adder, change = Adder(amount), lambda value: value * 2
        adder.add(x)
        apply(x, change)
        apply(x, adder.added)
        references = weakref.ref(adder), weakref.ref(change)
        del adder, change
        assert [reference() for reference in references] == [None, None]
    assert x[0] == (3 + 10) * 2 + 10


def test_a_template_that_allows_no_weak_reference_is_freed_by_the_next_collection():
    @ti.kernel
    def add(field: ti.template(), settings: ti.template()):
        field[0] += settings.adder.amount

    x = ti.field(ti.i32, shape=1)
    for amount in (1, 10):
        settings = SimpleNamespace(adder=Adder(amount))
        add(x, settings)
        reference = weakref.ref(settings.adder)
        del settings
        gc.collect()
        assert reference() is None
    assert x[0] == 11


@pytest.mark.usefixtures("_both_modes")
@pytest.mark.parametrize("kind", ["dense", "pointer"])
def test_a_destroyed_tree_gives_back_its_memory_and_cannot_be_used(kind):
    builder, x, adder = ti.FieldsBuilder(), ti.field(ti.i32), Adder(1)
    node = getattr(builder, kind)(ti.i, 1024)
    node.dense(ti.i, 1024).place(x)
    tree = builder.finalize()
    x[0] = 1
    owners, kept = memory_now(), ti.field(ti.i32, shape=x.shape)
    for launch in (lambda: adder.add(x), lambda: adder.add(x), lambda: kept.copy_from(x), lambda: x.fill(7)):
        launch()
    tree.destroy()
    tree.destroy()
    assert owners and not any(owner() is not None for owner in owners)
    for use in (
        lambda: x[0], lambda: x.__setitem__(0, 1), x.to_numpy, lambda: x.fill(1), lambda: adder.add(x),
        lambda: x.from_numpy(np.zeros(x.shape)), lambda: kept.copy_from(x), node.deactivate_all,
        lambda: builder.dense(ti.i, 2),
    ):  # fmt: skip
        with pytest.raises(RuntimeError, match="destroyed"):
            use()
    ti.deactivate_all_snodes()
    assert kept[0] == 3 and "field" in str(x)


@pytest.mark.usefixtures("_both_modes")
def test_init_frees_the_fields_that_old_kernels_and_variables_refer_to():
    x, adder = ti.field(ti.i32, shape=1), Adder(1)
    adder.add(x)
    assert x[0] == 1
    owners = memory_now()
    ti.init()
    assert owners and not any(owner() is not None for owner in owners)


UNDER_A_LIMIT = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
import numpy as np
import dataflow.lang as ti

ti.init(cpu_max_num_threads=4)
fields = [ti.field(ti.f32) for _ in range(30)]
for n, x in enumerate(fields):
    blocks = ti.root.pointer(ti.ij, 4096) if n % 2 else ti.root.pointer(ti.ij, 256).pointer(ti.ij, 16)
    blocks.dense(ti.ij, 16).place(x)
    x[60000, n] = n
x = fields[0]

@ti.kernel
def spread() -> ti.i32:
    for i, j in ti.ndrange(200, 200):
        x[16 * i, 16 * j] = 1
    total = 0
    for i, j in x:
        total += int(x[i, j])
    return total

for n in range(3000):
    fields[1][16 * n, 99] = n
print(spread(), sum(x[60000, n] for n, x in enumerate(fields)), fields[1][16 * 2999, 99], np.empty(4 << 30, "u1").ndim)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_huge_sparse_fields_grow_under_a_limit_on_address_space(tmp_path):
    (script := tmp_path / "script.py").write_text(UNDER_A_LIMIT)
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["40000", "435.0", "2999.0", "1"]
