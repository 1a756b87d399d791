"""Fields as Python sees them, and the tree's shapes."""

import numpy as np
import pytest

import dataflow.lang as ti


@pytest.mark.parametrize("dtype", [ti.i8, ti.u8, ti.i16, ti.u16, ti.i32, ti.u32, ti.i64, ti.u64, ti.f32, ti.f64])
def test_elements_and_arrays_agree(dtype):
    x = ti.field(dtype, shape=(3, 5))
    expected = np.arange(15).reshape(3, 5).astype(dtype.dtype)
    x.from_numpy(np.asfortranarray(expected.astype(np.float64)))
    x[2, 1] = expected[2, 1] = 100
    assert x.dtype == dtype and x.shape == (3, 5) and x[np.int32(1), 4] == x[[1, 4]] == x[ti.Vector([1, 4])] == 9
    assert type(x[0, 0]) is (float if dtype.dtype.kind == "f" else int)
    assert x.to_numpy().dtype == dtype.dtype and np.array_equal(x.to_numpy(), expected)
    x.to_numpy()[...] = 1
    assert x[0, 0] == 0


def test_stores_from_python_convert_as_kernels_do():
    x, y = ti.field(ti.i8, shape=3), ti.field(ti.u64, shape=())
    x[0], x[1], x[2], y[None] = -2.7, 300, np.float32(3.5), -1
    assert x.to_numpy().tolist() == [-2, 44, 3] and y[None] == y[()] == 2**64 - 1


@pytest.mark.parametrize("kind", ["dense", "pointer"])
@pytest.mark.parametrize("value", ["3", None, 1j, [1, 2]])
def test_what_is_no_number_is_refused_and_activates_nothing(kind, value):
    x = ti.field(ti.f32)
    node = getattr(ti.root, kind)(ti.i, 4).place(x)
    with pytest.raises(TypeError, match="one real number"):
        x[0] = value
    assert node.num_dynamically_allocated == 0


@pytest.mark.parametrize("key", [(-1, 0), (0, 4), (2, 0), 0, None, (0, 0, 0)])
def test_a_bad_index_raises(key):
    with pytest.raises(IndexError, match="grid"):
        ti.field(ti.f32, shape=(2, 4), name="grid")[key]


def test_slices_and_iteration_point_to_numpy():
    x = ti.field(ti.f32, shape=4)
    for mistake in (lambda: x[1:], lambda: x[1.0], lambda: list(x)):
        with pytest.raises(TypeError, match="to_numpy"):
            mistake()


def test_offsets():
    x, y = ti.field(ti.i32, shape=(2, 3), offset=(-1, 4)), ti.field(ti.f32, shape=(2, 3))

    @ti.kernel
    def number():
        for i, j in x:
            x[i, j] = 10 * i + j

    number()
    y.copy_from(x)
    assert x[-1, 6] == -4 and y.to_numpy().tolist() == x.to_numpy().tolist() == [[-6, -5, -4], [4, 5, 6]]
    with pytest.raises(IndexError, match=r"\[0, 0\] is out of bounds .* offset \(-1, 4\)"):
        x[0, 0]


def test_matrix_fields():
    m, v = ti.Matrix.field(2, 3, ti.i32, shape=2), ti.Vector.field(2, ti.f32, shape=())
    m.from_numpy(expected := np.arange(12).reshape(2, 2, 3))
    m[1][0, 2] = expected[1, 0, 2] = -1
    m[0] = expected[0] = [[9, 8, 7], [6, 5, 4]]
    v.fill((1, 2))
    v[None].y += 1
    assert np.array_equal(m.to_numpy(), expected) and m(1, 2).to_numpy().tolist() == [4, 11]
    assert v.to_numpy().tolist() == [1, 3] and v.to_numpy(keep_dims=True).shape == (2, 1)
    with pytest.raises(ValueError, match=r"\(2, 2, 3\), not \(2, 3, 2\)"):
        m.from_numpy(np.zeros((2, 3, 2)))
    with pytest.raises(ValueError, match="2 x 3 entries"):
        m[0] = [1, 2]


def test_components_can_be_placed_apart():
    v = ti.Vector.field(2, ti.i32)
    ti.root.dense(ti.i, 4).place(v(0))
    ti.root.pointer(ti.i, 2).dense(ti.i, 2).place(v(1))
    v[3] = [1, 2]
    assert v.to_numpy().tolist() == [[0, 0], [0, 0], [0, 0], [1, 2]]


def test_axes_count_in_order_of_first_use():
    x = ti.field(ti.i32)
    outer = ti.root.dense(ti.k, 3)
    inner = outer.dense(ti.indices(1, 0), (5, 7)).dense(ti.k, 2).place(x)
    assert x.shape == (6, 7, 5) and outer.shape == (6,)
    assert x.parent() is inner and x.snode.parent(3) is outer and x.parent(4) == ti.root and x.parent(5) is None
    assert outer in ti.root.get_children() and repr(outer) == "ti.root => dense [3]"


def test_a_field_beside_a_finer_one_shares_its_coordinates():
    coarse, fine = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.dense(ti.i, 2).place(coarse).dense(ti.i, 3).place(fine)
    coarse[4] = 7
    assert coarse.shape == (6,) and coarse[5] == 7 and coarse.to_numpy().tolist() == [0, 0, 0, 7, 0, 0]


def test_new_branches_can_be_added_at_any_time_but_used_ones_do_not_grow():
    x = ti.field(ti.i32, shape=4)
    x[0] = 1
    y, builder = ti.field(ti.i32), ti.FieldsBuilder()
    with pytest.raises(RuntimeError, match="in use"):
        x.parent().place(y)
    builder.dense(ti.i, 4).place(y)
    builder.finalize()
    y.copy_from(x)
    assert y[0] == 1


def test_gradients_are_ordinary_fields():
    x, y, n = ti.field(ti.f32, shape=2, needs_grad=True), ti.Vector.field(2, ti.f32), ti.field(ti.i32)
    ti.root.dense(ti.i, 3).place(y, n)
    ti.root.lazy_grad()
    x.grad[1], y.grad[2] = 5, [1, 2]
    assert (x[1], x.grad[1], y.grad.to_numpy().sum()) == (0, 5, 3)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: ti.field(ti.f32)[0], RuntimeError, "has no place"),
        (lambda: ti.root.dense(ti.i, 2).place(ti.field(ti.f32, 2)), RuntimeError, "placed already"),
        (lambda: ti.root.dense(ti.i, 2).place(3), TypeError, "only fields"),
        (lambda: ti.field(ti.f32, shape=(2, 0)), ValueError, "positive"),
        (lambda: ti.field(ti.f32, shape=2.5), TypeError, "integer"),
        (lambda: ti.field(ti.f32, shape=2, offset=(1, 1)), ValueError, "offset"),
        (lambda: ti.field(ti.f32, offset=1), ValueError, "offset"),
        (lambda: ti.root.dense(ti.ij, (2, 2, 2)), ValueError, "a size for each"),
        (lambda: ti.root.dense(0, 2), TypeError, "ti.ij"),
        (lambda: ti.root.dynamic(ti.ij, 2), ValueError, "one axis"),
        (lambda: ti.root.bit_struct(32), NotImplementedError, "quantised"),
        (lambda: ti.field(ti.f32, 2).from_numpy(np.zeros(3)), ValueError, r"\(2,\), but the array has \(3,\)"),
        (lambda: ti.field(ti.f32, 2).copy_from(ti.field(ti.f32, 3)), ValueError, "shapes differ"),
        (lambda: ti.field(ti.f64, (2**29, 2**29))[0, 0], MemoryError, "pointer"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_field_ends_with_its_session():
    x, unplaced = ti.field(ti.f32, shape=2), ti.field(ti.f32)
    x[0] = 1
    ti.init()
    for use in (lambda: x[0], x.to_numpy, lambda: x.fill(0), lambda: ti.root.place(unplaced)):
        with pytest.raises(RuntimeError, match=r"before the last ti\.init"):
            use()


def test_an_element_that_python_reads_keeps_its_value_and_writes_through():
    v, history = ti.Vector.field(3, ti.i32, shape=2), []
    for step in range(3):
        v[0] = [step, 1, 2]
        history.append(v[0])
    assert [one.x for one in history] == [0, 1, 2]
    v[0], v[1] = v[1], v[0]
    v[0][1], v[0].x = 3, 4
    kept = v[1]
    kept.zx = [5.5, 6]
    kept.xy = kept.yx
    assert v.to_numpy().tolist() == [[4, 3, 0], [1, 6, 5]] and kept.to_list() == [1, 6, 5]


def test_several_components_are_assigned_at_once_in_python():
    v = ti.Vector([1, 2, 3])
    v.zx = [5, 6]
    v.xy += 1
    assert v.to_list() == [7, 3, 5]
    with pytest.raises(IndexError):
        v.xw = [0, 0]
    with pytest.raises(Exception, match="sizes differ"):
        v.xy = [0, 0, 0]
    assert v.to_list() == [7, 3, 5]


def test_a_field_is_named_after_its_own_variable_only():
    builder = ti.FieldsBuilder(); x = ti.field(ti.i32); y = ti.Vector.field(2, ti.i32)  # noqa: E702  # fmt: skip
    node = builder.dense(ti.i, 2).place(ti.field(ti.i32), x)
    assert (x.name, y.name, node.get_children()[0].field.name) == ("x", "y", "field")
    builder.finalize().destroy()
    with pytest.raises(RuntimeError, match="the field 'x' belongs"):
        x[0]
