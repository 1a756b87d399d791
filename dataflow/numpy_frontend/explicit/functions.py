"""`define_local` and its kin, `reduce` and `elementwise`."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.expr import DType
from codegen.expr import identity as neutral
from dataflow import dtypes
from dataflow.compiler.algebra import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend.core.arrays import Array, Memory, View, element_type, empty, stored
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.core.values import is_dynamic, plain
from dataflow.numpy_frontend.explicit.code import as_lambda, lambda_text
from dataflow.numpy_frontend.explicit.memlets import Stream, in_scalar
from dataflow.numpy_frontend.explicit.nodes import Window, new_scalar, place_reduce
from dataflow.numpy_frontend.explicit.tasklets import python_tasklet
from dataflow.numpy_frontend.library.entries import as_axes, require_shape
from dataflow.numpy_frontend.operations.shapes import as_shape

if TYPE_CHECKING:
    from dataflow.numpy_frontend.explicit.walker import ExplicitWalker


def _element_type(dtype: Any) -> DType:
    return element_type(dtypes.typeclass(dtype).dtype)


def define_local(
    walker: ExplicitWalker, dimensions: Any, dtype: Any = dtypes.float32, *, storage: Any = None, lifetime: Any = None
) -> View:
    require_fresh(lifetime)
    return empty(walker.b, _element_type(dtype), as_shape(walker.b, dimensions), name=walker.assigning, zeroed=True)


def define_local_scalar(
    walker: ExplicitWalker, dtype: Any = dtypes.float32, storage: Any = None, lifetime: Any = None
) -> View:
    require_fresh(lifetime)
    return new_scalar(walker.b, walker.assigning, _element_type(dtype))


def require_fresh(lifetime: Any) -> None:
    if lifetime is not None and lifetime.name in ("Persistent", "Global", "External"):
        raise CodeError(f"a local array cannot have the lifetime {lifetime.name}. Pass it as an argument to keep it.")


def define_stream(walker: ExplicitWalker, dtype: Any = dtypes.float32, buffer_size: Any = 1) -> Stream:
    return define_streamarray(walker, [1], dtype)


def define_streamarray(
    walker: ExplicitWalker, dimensions: Any, dtype: Any = dtypes.float32, buffer_size: Any = 1
) -> Stream:
    b, shape = walker.b, as_shape(walker.b, dimensions)
    container = ir.Container(b.fresh(walker.assigning), _element_type(dtype), shape, ir.row_major(shape), "stream")
    b.emit(ir.Allocate(container, replace(b.origin, what="a stream")))
    return Stream(Memory(b, container, tuple(range(len(shape))), next(b.clock)).whole)


def _in_memory(walker: ExplicitWalker, value: Any) -> View:
    if not is_scalar(value) and not isinstance(value, Array):
        raise CodeError(f"this takes an array, not {type(value).__name__}")
    return in_scalar(walker, value, "value") if is_scalar(value) else stored(walker.b, value)


def _output(walker: ExplicitWalker, given: Any) -> View:
    if is_scalar(given):
        raise CodeError("the output must be an array or one of its elements. Use define_local_scalar, or the result.")
    return _in_memory(walker, given)


def reduce(
    walker: ExplicitWalker, op: Any, in_array: Any, out_array: Any = None, axis: Any = None, identity: Any = None
) -> Any:
    b, wcr, source = walker.b, lambda_text(walker, op), _in_memory(walker, in_array)
    axes = as_axes(b, axis, source.ndim)
    if out_array is not None:
        target = _output(walker, out_array)
    else:
        shape = [size for at, size in enumerate(source.shape) if at not in axes]
        name, dtype = walker.assigning, source.dtype
        target = empty(b, dtype, shape, name=name) if shape else new_scalar(b, name, dtype)
        identity = _neutral(wcr, dtype) if identity is None else identity
    if is_dynamic(identity):
        first, identity = _in_memory(walker, identity).at(()), None
        target.fill(lambda _: first)
    place_reduce(b, wcr, source, target, axes, identity)
    return None if out_array is not None else target if target.ndim else target.at(())


def _neutral(wcr: str, dtype: DType) -> Any:
    from dataflow.sdfg.to_ir.ports import reduction_named  # graphs take long to import

    if (operation := reduction_named(wcr, dtype.kind)) is None:
        raise CodeError(f"reducing by {wcr!r} needs an identity or an output to start from")
    return np.asarray(plain(Typed(neutral(operation, dtype)))).item()


def elementwise(walker: ExplicitWalker, func: Any, in_array: Any, out_array: Any = None) -> Any:
    b, tree, source = walker.b, as_lambda(func), _in_memory(walker, in_array)
    if len(tree.args.args) != 1:
        raise CodeError(f"elementwise takes a lambda of one argument, not of {len(tree.args.args)}")
    if out_array is None:
        target = empty(b, source.dtype, source.shape, name=walker.assigning)
    else:
        require_shape(b, target := _output(walker, out_array), source.shape, "the output")
        if target.memory is source.memory and target.index != source.index:
            source = empty(b, source.dtype, source.shape).fill(source.at)
    with b.each(source.shape) as index:
        read, written = (Window(array, tuple(map(Span.point, index))) for array in (source, target))
        code: ast.stmt = ast.Assign([ast.Name("__out", ast.Store())], tree.body)
        python_tasklet(walker, "elementwise", [code], [(tree.args.args[0].arg, read, False), ("__out", written, True)])
    return None if out_array is not None else target if target.ndim else target.at(())
