"""The Python side of a call that compiled code makes: it builds the arguments, and checks what comes back."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import is_not, itemgetter
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from codegen import callbacks
from codegen.expr import FLOAT64, INT64
from dataflow.errors import Place, located
from dataflow.numpy_frontend.core.trees import containers_in, leaves_of, parts_of, with_parts
from dataflow.numpy_frontend.python.expected import AnArray, AnObject, ANumber, flattened

Build = Callable[[Sequence[Any]], Any]

MANAGERS, FROZEN = -1, -2
"""The last slots of a run: the exits of its open `with` blocks, and, weakly, the copies that callees have kept."""
KEPT_AND_WRITTEN = (
    "keeps an array that a branch or a loop assigns, and that is also changed in place afterwards. Give it a .copy()."
)


@dataclass(frozen=True)
class Given:
    """Stands for an argument that is made of what the compiled code passes."""

    build: Build
    position: int | None = None
    """If it is just one of those values."""

    @staticmethod
    def at(position: int) -> "Given":
        return Given(itemgetter(position), position)


def built(template: Any) -> Build:
    if isinstance(template, Given):
        return template.build
    parts, blank = [built(part) for part in parts_of(template) or ()], template
    if type(template) in (tuple, list):
        kind = type(template)
        return lambda passed: kind([part(passed) for part in parts])
    return lambda passed: with_parts(blank, [part(passed) for part in parts])


@dataclass(eq=False)
class Site:
    """One call in the code. What is passed starts with the callee, and ends with the sizes that results must have."""

    name: str
    place: Place | None
    namespace: dict[str, Any]
    template: tuple[tuple[Any, ...], dict[str, Any]]
    """The callee with its positional arguments, and the keywords. Each leaf is a `Given`."""
    returns: Any
    reads_outside: bool
    writes_outside: bool
    is_sure_to_keep: bool
    is_report: bool
    written: set[int] = field(default_factory=set)
    """The positions of the arrays that the callee may write."""
    snapshots: dict[int, bool] = field(default_factory=dict)
    """The arrays that the callee gets copies of, by position, and whether it may keep those. See `running.py`."""
    catches: bool = False
    """Whether two more results tell if the callee has raised, and what."""

    def function(self, are_unchanged: Callable[[], bool] | None) -> Callable[..., Any]:
        """What the compiled code calls. `are_unchanged` tells whether all that is compiled in still holds."""
        function = self._direct() or self._general()
        if self.snapshots:
            function = self._on_copies(function)
        if are_unchanged and self.writes_outside:
            function = self._watched(function, are_unchanged)
        return self._catching(function) if self.catches else function

    def _placed(self, function: Any) -> Any:
        """The function as if it stood at the user's line, which tracebacks, warnings and logging then show."""
        if self.place is None:
            return function
        code = function.__code__.replace(co_filename=self.place.file, co_firstlineno=self.place.line, co_name="<jit>")
        return FunctionType(code, self.namespace, closure=function.__closure__)

    def _direct(self) -> Any:
        """For a call that has nothing to build, and at most one number to check."""
        (args, kwargs), returns, name = self.template, self.returns, self.name
        if kwargs or [getattr(arg, "position", None) for arg in args] != list(range(len(args))):
            return None
        if returns is None or isinstance(returns, AnObject):
            plain = [lambda f: f(), lambda f, a: f(a), lambda f, a, b: f(a, b), lambda f, *args: f(*args)]
            return self._placed(plain[min(len(args), len(plain)) - 1])
        if not isinstance(returns, ANumber):
            return None
        usual: Any = {FLOAT64: (float, np.float64), INT64: (int, np.int64)}.get(returns.type.dtype, ())
        check = returns.checked
        return self._placed(lambda f, *args: found if (found := f(*args)).__class__ in usual else check(found, name))

    def _general(self) -> Callable[..., Any]:
        build_args, build_kwargs = map(built, self.template)
        call = self._placed(lambda function, args, kwargs: function(*args, **kwargs))
        returns, name = self.returns, self.name
        leaves = [leaf for leaf in leaves_of(returns) if leaf is not None]
        stated = sum(size is not None for leaf in leaves if isinstance(leaf, AnArray) for size in leaf.shape)
        call = self._keeping_lists(call) if self.writes_outside else call

        def function(*passed: Any) -> Any:
            args = build_args(passed)
            found = flattened(returns, call(args[0], args[1:], build_kwargs(passed)), name)
            sizes, results = iter(passed[len(passed) - stated :]), list[Any]()
            for at, leaf in enumerate(leaves):
                if isinstance(leaf, AnArray):
                    array = leaf.checked(
                        found, at, [None if size is None else next(sizes) for size in leaf.shape], name
                    )
                    shape = zip(leaf.axes, array.shape, strict=True)
                    results += array, *[size for axis, size in shape if leaf.shape[axis] is None]
                else:
                    results.append(leaf.checked(found[at], name) if isinstance(leaf, ANumber) else found[at])
            return results[0] if len(results) == 1 else tuple(results)

        return function

    def _keeping_lists(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """The callee's lists and dicts are copies, so it must not change them."""
        own = [at for at, one in enumerate((*self.template[0][1:], *self.template[1].values())) if _is_built(one)]

        def function(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            values = (*args, *kwargs.values())
            before = [(one, parts_of(one) or []) for at in own for one in containers_in(values[at])]
            result = call(callee, args, kwargs)
            for container, old in before:
                if len(container) != len(old) or any(map(is_not, parts_of(container) or [], old)):
                    raise self._error("has changed a list or a dict of the compiled code. Pass it an array.")
            return result

        return function if own else call

    def _on_copies(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def function(*passed: Any) -> Any:
            given = [one.copy("K") if at in self.snapshots else one for at, one in enumerate(passed)]
            result = call(*given)
            for at, may_keep in self.snapshots.items():
                if at in self.written and given[at].tobytes() != passed[at].tobytes():
                    if any(other != at and np.shares_memory(passed[at], passed[other]) for other in self.snapshots):
                        raise self._error("has written an array that it was given twice. Pass it once.")
                    passed[at][...] = given[at]
                if sys.getrefcount(given[at]) > 2:
                    if not may_keep and (self.returns is None or given[at] is not result):
                        raise self._error(KEPT_AND_WRITTEN)
                    given[at].flags.writeable = False  # the program would not see a later write
                    slots = callbacks.slots.get()
                    slots[FROZEN] = slots[FROZEN] or WeakValueDictionary()
                    slots[FROZEN][id(given[at])] = given[at]
            return result

        return function

    def _watched(self, call: Callable[..., Any], are_unchanged: Callable[[], bool]) -> Callable[..., Any]:
        def function(*passed: Any) -> Any:
            result = call(*passed)
            if not are_unchanged():
                raise self._error(
                    "has changed a variable, an attribute or a list that is compiled into the program that called it. "
                    "Keep what changes in an array, and change that in place."
                )
            return result

        return function

    def _catching(self, call: Callable[..., Any]) -> Callable[..., Any]:
        leaves = [leaf for leaf in leaves_of(self.returns) if leaf is not None]
        count = len(leaves) + sum(size is None for leaf in leaves if isinstance(leaf, AnArray) for size in leaf.shape)

        def function(*passed: Any) -> Any:
            try:
                result = call(*passed)
            except Exception as error:
                return *[0] * count, 1, error
            return *(result if count > 1 else [result] * count), 0, None

        return function

    def _error(self, text: str) -> RuntimeError:
        return RuntimeError(located(self.place, f"{self.name} {text}"))


def _is_built(template: Any) -> bool:
    return not isinstance(template, Given) or template.position is None
