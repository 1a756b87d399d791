"""What a program has Python do: `inline` and generators when compiling."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from dataflow.compiler.python.objects import Closure
from dataflow.numpy_frontend.boundary.guards import Guard, fingerprint
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import Method, is_dynamic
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
        if isinstance(node, ast.With) and self.construct(node.items[0].context_expr) is named:
            others = node.items[1:]
            self.run([ast.copy_location(ast.With(others, node.body), node)] if others else node.body)
        else:
            super().statement(node)


def _makes_iterator(function: Any) -> bool:
    is_finite = getattr(function, "__name__", "") not in ("count", "cycle", "repeat")
    return inspect.isgeneratorfunction(function) or (getattr(function, "__module__", "") == "itertools" and is_finite)


def _needs_the_program(value: Any) -> bool:
    return is_dynamic(value) or isinstance(value, Closure | Method)


def _result(call: Callable[[], Any]) -> Any:
    return tuple(result) if isinstance(result := call(), Iterator) else result
