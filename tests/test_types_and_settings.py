"""Types, descriptors, attributes and settings."""

import copy

import numpy as np
import pytest
from support import graph, mapped

import dataflow as df
from dataflow import data, dtypes, properties

N = df.symbol("N")


def test_array_types():
    matrix = data.Array(np.float64, ["N", 3])
    assert matrix.is_equivalent(df.float64[N, 3]) and not matrix.is_equivalent(df.float32[N, 3])
    assert len({matrix, matrix.clone()}) == 2
    assert (df.int8[N] @ df.StorageType.GPU_Global).storage is df.StorageType.GPU_Global
    assert df.int8[N].is_equivalent(data.Array(df.int8, [N], strides=[2]))
    assert not df.int8[1].is_equivalent(data.Scalar(df.int8))
    assert np.random.default_rng().random(df.float64[2, 3].shape).shape == (2, 3)


def test_descriptors_and_arrays_agree():
    array = np.arange(24, dtype=np.int16).reshape(2, 3, 4).transpose(1, 2, 0)
    made = data.make_array_from_descriptor(descriptor := data.create_datadescriptor(array), array)
    assert made.strides == array.strides and np.array_equal(made, array)
    assert descriptor.strides_from_layout(1, 0, 2) == (descriptor.strides, 24)
    assert descriptor.strides_from_layout(0, 1, 2, alignment=8, only_first_aligned=True) == ((1, 8, 32), 64)
    kinds = [data.create_datadescriptor(value).dtype for value in (1, 1.0, True, np.int8(1), N + 1, df.uint8, [1j])]
    assert kinds == [df.int64, df.float64, df.bool_, df.int8, df.int64, df.uint8, df.complex128]


@pytest.mark.parametrize("dtype", [df.int8, df.uint16, df.float32])
def test_identities(dtype):
    for kind, function in {"Min": np.minimum, "Max": np.maximum, "Sum": np.add, "Product": np.multiply}.items():
        values = np.array([dtypes.min_value(dtype), 3, dtypes.max_value(dtype)], dtype)
        assert np.array_equal(function(dtypes.reduction_identity(dtype, df.ReductionType[kind]), values), values)


@pytest.mark.parametrize("dtype", [df.float16, df.vector(df.float32, 4), df.struct("pair", a=df.int8), df.string])
def test_types_that_cannot_be_compiled_are_refused_by_name(dtype):
    with pytest.raises(df.InvalidSDFGError) as caught:
        graph(A=([2], dtype)).validate()
    assert f"'A' has the type {dtype}" in str(caught.value)


def test_the_layout_by_position_and_hints_by_keyword():
    sdfg, heap = graph(), df.StorageType.CPU_Heap
    for one in (
        sdfg.add_array("A", [4], df.int8, heap, True, [2], [1], location={"bank": 0})[1],
        sdfg.add_transient("B", [4], df.int8, heap, [2], [1], location={"bank": 0})[1],
        sdfg.add_state().add_transient("C", [4], df.int8, heap, [2], [1], location={"bank": 0}).desc(sdfg),
        data.Array(df.int8, [4], True, heap, [2], [1], location={"bank": 0}),
    ):
        assert (one.transient, one.storage, one.strides, one.offset) == (True, heap, (2,), (1,))
        assert one.location == {"bank": 0}


def test_importing_everything_leaves_pythons_map():
    assert "map" not in df.__all__ and df.map is not map


def test_misspelt_attributes_are_refused():
    sdfg = graph(B=([2], df.int64))
    tasklet, entry, _ = mapped(state := sdfg.add_state(), {"i": "0:2"}, {}, "b = 1", {"b": "B[i]"})
    memlet, array = state.out_edges(tasklet)[0].data, sdfg.arrays["B"]
    for part, wrong, right in [
        (entry.map, "shedule", "schedule"), (entry, "rang", "range"), (tasklet, "lable", "label"),
        (array, "transiant", "transient"), (memlet, "wrc", "wcr"), (df.InterstateEdge(), "conditon", "condition"),
    ]:  # fmt: skip
        with pytest.raises(AttributeError, match=f"Did you mean '{right}'"):
            setattr(copy.copy(part), wrong, 1)
    with pytest.raises(TypeError, match="no ScheduleType"):
        entry.schedule = 1
    entry.collapse = 2
    assert entry.map.collapse == 2
    entry.map._range, entry._note = "0:1", "mine"
    assert (entry.range, entry._note) == (df.subsets.Range("0:1"), "mine")
    with pytest.raises(TypeError, match="no option 'defualt'"):
        properties.Property(defualt=2)


def test_users_classes_have_their_own_attributes():
    @properties.make_properties
    class Mine(df.nodes.LibraryNode):
        count = properties.Property(dtype=int, default=2)
        sizes = properties.ListProperty(int)
        mode = properties.EnumProperty(df.ScheduleType)

    first, second = Mine("first"), Mine("second")
    first.anything, first.mode = 1, "Sequential"
    first.sizes.append(3)
    assert (first.count, first.sizes, second.sizes, first.mode) == (2, [3], [], df.ScheduleType.Sequential)
    with pytest.raises(TypeError, match=r"Mine\.count: expected int"):
        first.count = "3"


def test_settings():
    with df.config.temporary_config():
        df.Config.append("compiler", "cpu", "args", value=" -g")
        with df.config.set_temporary("optimizer", "automatic_simplification", value="0"):
            assert not df.Config.get_bool("optimizer.automatic_simplification")
        assert df.Config.nondefaults() == {"compiler": {"cpu": {"args": " -g"}}}
    assert df.Config.nondefaults() == {}
    with pytest.raises(KeyError, match=r"nearest is 'compiler\.use_cache'"):
        df.Config.set("compiler", "use_cash", value=True)
    with pytest.raises(NotImplementedError, match="default_data_types"):
        df.Config.set("compiler", "default_data_types", value="C")
