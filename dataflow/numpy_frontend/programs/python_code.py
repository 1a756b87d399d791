"""What a program has Python do: `inline` and generators when compiling, and context managers when it runs."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.boundary.guards import Guard, fingerprint
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import Method, is_dynamic
from dataflow.numpy_frontend.programs.callbacks import call_back
from dataflow.numpy_frontend.programs.calls import CallingWalker
from dataflow.numpy_frontend.programs.functions import inline, named, unroll


class PythonWalker(CallingWalker):
    _inside: Any = None
    """`inline` or `unroll`, while its argument is evaluated."""

    def called(self, node: ast.Call) -> Any:
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if name not in ("inline", "unroll") or (marker := self.construct(node)) not in (inline, unroll):
            return super().called(node)
        with self._marked(marker):
            return super().called(node)

    @contextmanager
    def _marked(self, marker: Any) -> Iterator[None]:
        outer, self._inside = self._inside, marker
        try:
            yield
        finally:
            self._inside = outer

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        is_wanted = self._inside is inline or (self._inside is unroll and _makes_iterator(function))
        if not is_wanted or any(map(_needs_the_program, leaves_of((function, args, kwargs)))):
            with self._marked(None):
                return super().invoke(function, args, kwargs, node)
        run = partial(_result, partial(function, *args, **kwargs))
        result = run()
        if self._inside is unroll:  # a generator may read anything, so each call of the program runs it again
            self.environment.guards[run] = Guard(run, Guard, fingerprint(result))
        return mapped(result, self._constant)

    def _constant(self, value: Any) -> Any:
        """An array is compiled in, so that no call sees what an earlier one has written to it."""
        return self.b.call(np.array, value.tolist(), value.dtype) if isinstance(value, np.ndarray) else value

    def statement(self, node: ast.stmt) -> None:
        if not isinstance(node, ast.With) or self._is_built_in(node.items[0].context_expr):
            super().statement(node)
            return
        first, *others = node.items
        body: list[ast.stmt] = [ast.copy_location(ast.With(others, node.body), node)] if others else node.body
        if self.construct(first.context_expr) is named:
            self.run(body)
            return
        if self.b.as_graph:
            raise CodeError("a program with a context manager has no graph. Put the `with` around the call.")
        if any(map(_jumps_out, body)):
            raise CodeError("return, break and continue cannot leave a `with`. Move them behind it.")
        manager, reason = self.evaluate(first.context_expr), "it is a context manager"
        self.b.decisions.callbacks.setdefault(node, reason)
        entered = call_back(self.environment, methodcaller("__enter__"), [manager], {}, reason)
        if first.optional_vars:
            self.assign_to(first.optional_vars, entered)
        self.run(body)
        if self.scope.reachable:
            call_back(self.environment, methodcaller("__exit__", None, None, None), [manager], {}, reason)

    def _is_built_in(self, manager: ast.expr) -> bool:
        found = self.construct(manager)
        return found is np.errstate or type(found).__module__.startswith("dataflow.")


def _makes_iterator(function: Any) -> bool:
    is_finite = getattr(function, "__name__", "") not in ("count", "cycle", "repeat")
    return inspect.isgeneratorfunction(function) or (getattr(function, "__module__", "") == "itertools" and is_finite)


def _needs_the_program(value: Any) -> bool:
    return is_dynamic(value) or isinstance(value, Closure | Method)


def _result(call: Callable[[], Any]) -> Any:
    return tuple(result) if isinstance(result := call(), Iterator) else result


def _jumps_out(node: ast.AST, kinds: Any = ast.Return | ast.Break | ast.Continue) -> bool:
    if isinstance(node, ast.For | ast.While):
        return any(_jumps_out(one, ast.Return) for one in node.body) or any(
            _jumps_out(one, kinds) for one in node.orelse
        )
    parts = () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node)
    return isinstance(node, kinds) or any(_jumps_out(part, kinds) for part in parts)
