"""The walker that also knows explicit dataflow."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from dataflow.compiler.algebra import ZERO
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.control_flow import Iteration
from dataflow.compiler.python.functions import mismatch
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.boundary.guards import Jitted
from dataflow.numpy_frontend.control.liveness import names_sent_to
from dataflow.numpy_frontend.core.arrays import View, empty
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.core.values import Method
from dataflow.numpy_frontend.explicit import constructs, functions, maps, memlets
from dataflow.numpy_frontend.explicit.code import root_of, value_named
from dataflow.numpy_frontend.explicit.constructs import MapRange
from dataflow.numpy_frontend.explicit.nodes import Window, place
from dataflow.numpy_frontend.explicit.tasklets import tasklet
from dataflow.numpy_frontend.walker.cases import deferring_errors
from dataflow.numpy_frontend.walker.loops import loop_over
from dataflow.numpy_frontend.walker.syntax import Walker

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(constructs, name): getattr(functions, name)
    for name in ("define_local", "define_local_scalar", "define_stream", "define_streamarray", "reduce", "elementwise")
}


class ExplicitWalker(Walker):
    """Sends maps, tasklets, `>>` and calls of graphs to the modules beside this one."""

    assigning = "temp"
    """The variable that the present statement assigns, which names what it defines."""

    def construct(self, node: ast.expr) -> Any:
        """What `name` or `name(...)` stands for, without running anything."""
        return value_named(self, node.func if isinstance(node, ast.Call) else node)

    def options(self, node: ast.expr) -> tuple[list[Any], dict[str, Any]]:
        if not isinstance(node, ast.Call):
            return [], {}
        return self.spread(node.args), {str(one.arg): self.evaluate(one.value) for one in node.keywords}

    def label_for(self, node: ast.stmt) -> str:
        return f"{getattr(self.frame.definition, 'name', 'lambda')}_{node.lineno}"

    # Statements

    def statement(self, node: ast.stmt) -> None:
        target = node.targets[0] if isinstance(node, ast.Assign) else None
        self.assigning = target.id if isinstance(target, ast.Name) else "temp"
        match node:
            case ast.With([ast.withitem(manager, None)], body) if self.construct(manager) is constructs.tasklet:
                translate = partial(self.tasklet, self.label_for(node), body, manager)
            case ast.FunctionDef(decorator_list=[decorator]) if decorated := self.decorated(node, decorator):
                translate = decorated
            case ast.Expr(ast.BinOp(source, ast.RShift(), sink) | ast.BinOp(sink, ast.LShift(), source)):
                translate = partial(memlets.copy, self, source, sink)
            case _:
                super().statement(node)
                return
        with deferring_errors(self.b), memlets.numbers_in_memory(self, names_sent_to(node)):
            translate()

    def tasklet(self, label: str, body: list[ast.stmt], construct: ast.expr) -> None:
        args, kwargs = self.options(construct)
        if reason := mismatch(tasklet, self, label, body, *args, **kwargs):
            raise CodeError(f"a tasklet takes a language and side_effects: {reason}")
        tasklet(self, label, body, *args, **kwargs)

    def decorated(self, node: ast.FunctionDef, decorator: ast.expr) -> Any:
        """What translates a function that runs where it stands. None for a decorator that is not one of ours."""
        kind = self.construct(decorator)
        if kind is constructs.tasklet:
            return partial(self.tasklet, node.name, node.body, decorator)
        if kind is constructs.reduce and isinstance(decorator, ast.Call):
            call = ast.Call(decorator.func, [ast.Constant(node), *decorator.args], decorator.keywords)  # type: ignore[arg-type]
            return partial(self.evaluate, call)
        if kind is constructs.map or kind is constructs.mapscope:
            body = partial(self.function_body, node, kind is constructs.map)
            return partial(self.decorated_map, node, decorator, body)
        if (kind is constructs.consume or kind is constructs.consumescope) and isinstance(decorator, ast.Call):
            return partial(self.consume, node, decorator, partial(self.function_body, node, kind is constructs.consume))
        return None

    def function_body(self, node: ast.FunctionDef, is_tasklet: bool, values: list[Any]) -> None:
        if not is_tasklet:
            self.inlined(self.closure(node), values, {})
            return
        with self.inner_scope():
            for parameter, value in zip(node.args.args, values, strict=True):
                self.scope.bind(parameter.arg, value)
            tasklet(self, node.name, node.body)

    def decorated_map(self, node: ast.FunctionDef, decorator: ast.expr, body: Callable[[list[Any]], None]) -> None:
        parameters = node.args.args
        given = decorator.args if isinstance(decorator, ast.Call) else [one.annotation for one in parameters]
        keys = [one.slice for one in given if isinstance(one, ast.Subscript)]
        if not keys or len(keys) != len(given):
            raise CodeError(f"the map {node.name!r} needs ranges: @dataflow.map(_[0:N]), or def {node.name}(i: _[0:N])")
        ranges = MapRange(tuple(span for key in keys for span in maps.map_range(self, key).slices))
        maps.emit_map(self, node, node.name, [one.arg for one in parameters], ranges, set(), body)

    def consume(self, node: ast.FunctionDef, decorator: ast.Call, body: Callable[[list[Any]], None]) -> None:
        if not decorator.args or len(node.args.args) != 2:
            raise CodeError(f"write @dataflow.consume(stream, workers) over def {node.name}(element, worker)")
        args, kwargs = self.options(ast.Call(decorator.func, decorator.args[1:], decorator.keywords))
        stream = memlets.window_of(self, decorator.args[0], writes=False)
        maps.emit_consume(self, node, stream, args[1] if args[1:] else kwargs.get("condition"), body)

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        if not isinstance(iterable := self.evaluate(node.iter), MapRange):
            loop_over(self, iterable, node, names, iteration)
            return
        params = [ast.unparse(one) for one in memlets.dimensions(node.target)]

        def body(values: list[Any]) -> None:
            for name, value in zip(params, values, strict=True):
                self.scope.bind(name, value)
            iteration(lambda: None)

        with memlets.numbers_in_memory(self, names_sent_to(node)):
            maps.emit_map(self, node, self.label_for(node), params, iterable, names - set(params), body)

    # Names and copies in the graph

    def assign_to(self, target: ast.expr, value: Any) -> None:
        if self.b.as_graph and isinstance(target, ast.Name) and isinstance(value, View) and value.is_whole:
            self.name_array(value.memory.container.name, target.id)
        super().assign_to(target, value)

    def name_array(self, container: str, name: str) -> None:
        """In the graph, a transient is named after the first variable that holds it."""
        for at, one in enumerate(self.b.block):
            if isinstance(one, ir.Allocate) and one.container.name == container and not one.origin.label:
                self.b.block[at] = replace(one, origin=replace(one.origin, label=name))

    def set_item(self, owner: Any, key: Any, value: Any, node: ast.Subscript) -> None:
        if not (self.b.as_graph and self.copied_along_edge(owner, key, value, node)):
            super().set_item(owner, key, value, node)

    def copied_along_edge(self, owner: Any, key: Any, source: Any, node: ast.Subscript) -> bool:
        """In a graph, a plain copy from one array to another is an edge, and needs no map."""
        parts = key if type(key) is tuple else (key,)
        if not (isinstance(owner, View) and isinstance(source, View) and source.ndim and source.dtype == owner.dtype):
            return False
        if source.memory is owner.memory or not all(
            isinstance(part, slice) or part is ... or is_scalar(part) for part in parts
        ):
            return False
        target = super().get_item(owner, key, node)
        if (
            not isinstance(target, View)
            or target.ndim != source.ndim
            or not all(map(self.b.same, source.shape, target.shape))
        ):
            return False
        if is_box := all(Window.of(self.b, one).in_container() for one in (source, target)):
            place(self.b, None, {None: source}, {None: target})
        return is_box

    def copy_along_edge(self, function: Any, args: list[Any]) -> View | None:
        """The same for `np.copy(A)` and `A.copy()` outside loops, so that `simplify` can tell if the copy is needed."""
        b, is_method = self.b, isinstance(function, Method) and function.name == "copy"
        match [function.owner, *args] if is_method else args if function is np.copy else []:
            case [View() as source] if source.ndim and not b.axes and not b.looping_since:
                if source.order == tuple(range(source.ndim)) and Window.of(b, source).in_container():
                    copy = empty(b, source.dtype, source.shape, name=self.assigning)
                    place(b, None, {None: source}, {None: copy})
                    return copy
        return None

    # Expressions

    def evaluate(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Subscript) and self.names_map(node.value):
            return maps.map_range(self, node.slice)
        return super().evaluate(node)

    def names_map(self, node: ast.expr) -> bool:
        root = root_of(node)
        is_global = isinstance(root, ast.Name) and self.scope.find(root.id) is None
        return is_global and value_named(self, node) is constructs.map

    def operate(self, name: str, *operands: Any) -> Any:
        if name == "matmul" and isinstance(operands[0], MapRange):
            return operands[0] @ operands[1]
        return super().operate(name, *operands)

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        if isinstance(function, FunctionType) and function in _FUNCTIONS:
            if reason := mismatch(_FUNCTIONS[function], self, *args, **kwargs):
                raise CodeError(f"this call of {function.__name__} is not supported: {reason}")
            if function in (constructs.reduce, constructs.elementwise):
                args, kwargs = self.by_reference(args, kwargs, node, {1, 2, "in_array", "out_array"})
            return _FUNCTIONS[function](self, *args, **kwargs)
        if self.b.as_graph and not kwargs and (copy := self.copy_along_edge(function, args)) is not None:
            return copy
        if function is constructs.map:
            raise TypeError("a map takes its ranges in square brackets, as in `for i, j in map[0:N, 0:M]`")
        is_graph = getattr(type(function), "kind", None) == "graph" or hasattr(type(function), "__sdfg__")
        if not is_graph or isinstance(function, Jitted):
            return super().invoke(function, args, kwargs, node)
        from dataflow.numpy_frontend.explicit.graphs import call_graph, graph_of  # graphs take long to import

        sdfg, names, closure = graph_of(self, function, args, kwargs)
        if len(args) > len(names):
            raise TypeError(f"the graph {sdfg.name!r} takes {len(names)} arguments by position, not {len(args)}")
        places = {*(at for at, name in enumerate(names) if name in sdfg.arrays), *sdfg.arrays}
        args, kwargs = self.by_reference(args, kwargs, node, places)
        return call_graph(self, sdfg, closure | dict(zip(names, args, strict=False)) | kwargs)

    def by_reference(
        self, args: list[Any], kwargs: dict[str, Any], node: ast.Call, places: set[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """At these positions and keywords, `A[i]` stands for the element, which the callee may write."""
        written: dict[Any, ast.expr] = {one.arg: one.value for one in node.keywords}
        written |= {} if any(isinstance(one, ast.Starred) for one in node.args) else dict(enumerate(node.args))

        def passed(place: Any, value: Any) -> Any:
            one = written.get(place)
            is_element = isinstance(one, ast.Subscript) and isinstance(value_named(self, one.value), View)
            if not (one and is_element and place in places and is_scalar(value)):
                return value
            elements = memlets.window_of(self, one, writes=True).elements
            return elements.subarray(*[ZERO] * elements.ndim)

        return [passed(*pair) for pair in enumerate(args)], {name: passed(name, one) for name, one in kwargs.items()}
