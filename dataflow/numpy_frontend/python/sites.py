"""The Python side of a call that compiled code makes: it builds the arguments, and checks what comes back."""

import ast
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from codegen import callbacks
from dataflow.errors import Place, located
from dataflow.numpy_frontend.core.trees import containers_in, leaves_of, parts_of
from dataflow.numpy_frontend.python.expected import USUAL, AnArray, AnObject, ANumber, flattened, several
from dataflow.numpy_frontend.python.trampolines import Given, Trampoline

MANAGERS, FROZEN, CHECK = -1, -2, -3
"""The last slots of a run: the exits of its open `with` blocks; weakly, the copies that callees have kept; and
`Calls.check`."""
KEPT_AND_WRITTEN = (
    "keeps an array that a branch or a loop assigns, and that is also changed in place afterwards. Give it a .copy()."
)


class Watch(NamedTuple):
    """What is compiled in, and must still hold after a call."""

    is_all_unchanged: Callable[[], bool]
    is_data_unchanged: Callable[[], bool]
    """Without the functions and modules, which are too many to check after each call."""
    fixed: list[tuple[Callable[[], Any], Any]]
    """A quicker test of the data: all is well if each of the functions gives that very object."""


@dataclass(eq=False)
class Site:
    """One call in the code. What is passed starts with the callee, and ends with the sizes that results must have."""

    name: str
    place: Place | None
    namespace: dict[str, Any]
    template: tuple[tuple[Any, ...], dict[str, Any]]
    """The callee with its positional arguments, and the keywords. See `Trampoline.value`."""
    count: int
    """How many values are passed."""
    returns: Any
    reads_outside: bool
    writes_outside: bool
    is_sure_to_keep: bool
    is_report: bool
    written: set[int] = field(default_factory=set)
    """The positions of the arrays that the callee may write."""
    snapshots: dict[int, bool] = field(default_factory=dict)
    """The arrays that the callee gets copies of, by position, and whether it may keep those. See `running.py`."""
    follows: set[tuple[int, "Site", int]] = field(default_factory=set)
    """Each of those with a call, and a position, that may have kept a copy of the same array before."""
    catches: bool = False
    """Whether two more results tell if the callee has raised, and what."""

    def function(self, watch: Watch) -> Callable[..., Any]:
        """What the compiled code calls."""
        code, (args, kwargs) = Trampoline(), self.template
        may_change_lists = self.writes_outside and not all(isinstance(one, Given) for one in (*args, *kwargs.values()))
        first = [code.constant(self._keeping_lists)] if may_change_lists else []
        body = self._checked(code, code.call([*first, *map(code.value, args)], kwargs))
        if watch.fixed and self.writes_outside:
            body = code.followed(body, watch.fixed, partial(self._watch, watch.is_data_unchanged))
        function: Callable[..., Any] = code.function(self.count, body, self.place, self.namespace)
        only_stores = self.is_sure_to_keep and not self.reads_outside and self.returns is None
        if only_stores and not kwargs and args == tuple(map(Given, range(self.count))):
            function = operator.call  # a list's append: it needs no frame, which would cost as much as it does
        if self.snapshots:
            function = self._on_copies(function)
        return self._catching(function) if self.catches else function

    def _checked(self, code: Trampoline, call: ast.expr) -> ast.expr:
        """The results, as the compiled code takes them."""
        returns, name = self.returns, self.name
        if returns is None or isinstance(returns, AnObject):
            return call
        if isinstance(returns, ANumber):
            return code.checked(call, USUAL.get(returns.type.dtype, ()), partial(returns.checked, name=name))
        leaves = [leaf for leaf in leaves_of(returns) if leaf is not None]
        stated = sum(size is not None for leaf in leaves if isinstance(leaf, AnArray) for size in leaf.shape)
        sizes = [code.value(Given(at)) for at in range(self.count - stated, self.count)]
        if isinstance(returns, AnArray):
            return code.applied(returns.checker(name), ast.List([call], ast.Load()), ast.Constant(0), *sizes)
        return code.applied(several(leaves, name), code.applied(partial(flattened, returns, name=name), call), *sizes)

    def _keeping_lists(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The callee's lists and dicts are copies, so it must not change them."""
        templates = zip((*self.template[0][1:], *self.template[1].values()), (*args, *kwargs.values()), strict=True)
        copies = [value for template, value in templates if not isinstance(template, Given)]
        before = [(one, parts_of(one) or []) for value in copies for one in containers_in(value)]
        result = callee(*args, **kwargs)
        for container, old in before:
            if len(container) != len(old) or any(map(operator.is_not, parts_of(container) or [], old)):
                raise self._error("has changed a list or a dict of the compiled code. Pass it an array.")
        return result

    def _on_copies(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def function(*passed: Any) -> Any:
            given = [one.copy("K") if at in self.snapshots else one for at, one in enumerate(passed)]
            result = call(*given)
            for at, may_keep in self.snapshots.items():
                if at in self.written and given[at].tobytes() != passed[at].tobytes():
                    if any(other != at and np.shares_memory(passed[at], passed[other]) for other in self.snapshots):
                        raise self._error("has written an array that it was given twice. Pass it once.")
                    kept = list(callbacks.slots.get()[FROZEN] or ()) if self.follows else ()
                    if keeper := next((site for site, place, _ in kept if (at, site, place) in self.follows), None):
                        raise keeper._error(KEPT_AND_WRITTEN)
                    passed[at][...] = given[at]
                if sys.getrefcount(given[at]) > 2:
                    if not may_keep and (self.returns is None or given[at] is not result):
                        raise self._error(KEPT_AND_WRITTEN)
                    given[at].flags.writeable = False  # the program would not see a later write
                    slots = callbacks.slots.get()
                    slots[FROZEN] = slots[FROZEN] or WeakValueDictionary()
                    slots[FROZEN][self, at, id(given[at])] = given[at]
            return result

        return function

    def _watch(self, are_unchanged: Callable[[], bool]) -> None:
        if not are_unchanged():
            raise self._error(
                "has changed a variable, an attribute or a list that is compiled into the program that called it. "
                "Keep what changes in an array, and change that in place."
            )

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
