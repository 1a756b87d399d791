"""What moves along an edge: which part of which container, and how many elements."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from dataflow import lazy
from dataflow.attributes import Converted, Strict
from dataflow.compiler.algebra import ZERO, Poly, Span, as_poly, multiplied, total, var
from dataflow.compiler.algebra.assumptions import Assumptions
from dataflow.compiler.algebra.parse import ExpressionError, excerpt
from dataflow.data import Data
from dataflow.errors import Place
from dataflow.subsets import Range, SubsetUnion
from dataflow.symbolic import Symbolic, readable, to_index, to_sympy, with_assumptions

if TYPE_CHECKING:
    from dataflow.nodes import Map
    from dataflow.sdfg.graph import MultiConnectorEdge
    from dataflow.sdfg.paths import MemletTree
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState
else:  # it is built on this module
    __getattr__, __dir__ = lazy.attributes(__name__, {"MemletTree": "sdfg.paths"})

__all__ = ["Memlet", "MemletTree"]

_END = re.compile(r"\s*([^\W\d]\w*)?\s*(?:\((.*?)\)\s*)?(?:\[(.*)\])?\s*", re.DOTALL)
_PLAIN = ("data", "dynamic", "wcr", "wcr_nonatomic", "allow_oob")


class Movement(Protocol):
    """The accesses behind a memlet, from which the costlier answers are worked out when they are asked for."""

    def subset(self) -> tuple[Span, ...]: ...
    def volume(self) -> tuple[Poly, bool]: ...
    def exact(self) -> bool: ...
    def footprint(self) -> Poly | None: ...
    def volume_at(self, sizes: Mapping[str, Any]) -> int | None: ...
    def footprint_at(self, sizes: Mapping[str, Any]) -> int | None: ...


def _range(subset: Any) -> Range | None:
    if subset is None:
        return None
    if isinstance(subset, SubsetUnion):
        raise TypeError(f"a memlet moves one range, not the union {subset}. Use an edge for each part.")
    return Range(subset if hasattr(subset, "__iter__") else [subset])


def reduction_text(wcr: Any) -> str | None:
    """The text of a two-argument lambda, given as text or as the function itself."""
    if wcr is None or isinstance(wcr, str):
        return wcr
    try:
        tree = ast.parse("".join(inspect.findsource(wcr)[0]))
        code = wcr.__code__
        (found,) = {
            ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno
        }
    except (OSError, TypeError, ValueError, SyntaxError):
        raise TypeError(
            f"cannot find the source of {wcr!r}. Give the reduction as text: 'lambda a, b: a + b'."
        ) from None
    return found


class Memlet(Strict):
    """`Memlet("A[i, 0:N]")`, `Memlet("A")` for all of it, `Memlet("a[0] -> [j]")` for a copy, `Memlet()` to order."""

    other_subset = Converted(_range)
    """For a copy, the part of the container at the other end."""
    wcr = Converted(reduction_text)
    """The reduction that combines the old value with each new one, as the text of a lambda."""

    # Most memlets keep these values, and graphs are built faster for not setting them on each.
    movement: Movement | None = None
    _window: tuple[Range, Range] | None = None
    _count: Poly | None = None
    _pending = False
    _assumptions: Assumptions = {}  # noqa: RUF012 - it is replaced, never changed
    _propagated_spans: tuple[Span, ...] | None = None
    _names_source = True
    """Whether `data` is where the elements come from."""
    _is_reversed = False
    """Whether it was written as `[j] -> A[i]`, and is on no edge yet."""

    def __init__(
        self,
        expr: str | None = None,
        data: Any = None,
        subset: Any = None,
        other_subset: Any = None,
        volume: Symbolic = None,
        dynamic: bool = False,
        wcr: Any = None,
        debuginfo: Place | None = None,
        wcr_nonatomic: bool = False,
        allow_oob: bool = False,
    ) -> None:
        self.data: str | None = None
        self._subset: Range | None = None
        self.other_subset = None
        self._dynamic = bool(dynamic)
        self.wcr = wcr
        self.debuginfo = debuginfo
        self.wcr_nonatomic, self.allow_oob = wcr_nonatomic, allow_oob
        """Hints. Reductions never need atomics, and an access out of bounds is always an error."""
        if expr is not None:
            self._parse(expr)
        if data is not None:
            self.data = data if isinstance(data, str) else data.data
        if subset is not None:
            self.subset = subset
        if other_subset is not None:
            self.other_subset = other_subset
        if volume is not None:
            self.volume = volume

    def _parse(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a memlet is made from text such as 'A[i]', not from {type(text).__name__}")
        ends = [_END.fullmatch(end) or _END.fullmatch(f"[{end}]") for end in text.split("->")]  # brackets are optional
        parts = [end.groups() for end in ends if end is not None]
        named = [part for part in parts if part[0]]
        if len(parts) != len(ends) or len(parts) > 2 or not named:
            raise ExpressionError(f"{excerpt(text)} is not a memlet. Write 'A', 'A[i, 0:N]' or 'A[0:N] -> [1:N + 1]'.")
        self.data, volume, self.subset = named[0]
        self._is_reversed = not parts[0][0]
        self._names_source = not self._is_reversed
        parts.remove(named[0])
        if parts:
            self.other_subset = parts[0][2]
        if volume is not None:
            self.volume = -1 if volume.strip() == "dyn" else volume

    @staticmethod
    def simple(
        data: Any,
        subset_str: Any,
        wcr_str: Any = None,
        other_subset_str: Any = None,
        wcr_conflict: bool = True,
        num_accesses: Symbolic = None,
        debuginfo: Place | None = None,
        dynamic: bool = False,
    ) -> Memlet:
        """From a name or an access node, and a subset. `num_accesses=-1` means dynamic."""
        return Memlet(
            None, data, subset_str, other_subset_str, num_accesses, dynamic, wcr_str, debuginfo, not wcr_conflict
        )

    @staticmethod
    def from_array(dataname: Any, datadesc: Data, wcr: Any = None) -> Memlet:
        """All of a container."""
        return Memlet(data=dataname, subset=Range.from_array(datadesc), wcr=wcr)

    @staticmethod
    def from_memlet(memlet: Memlet) -> Memlet:
        """An independent copy."""
        if not isinstance(memlet, Memlet):
            raise TypeError(f"expected a Memlet, not {memlet!r}. Write one such as Memlet('A[i]').")
        twin = object.__new__(type(memlet))
        vars(twin).update(vars(memlet), _subset=_range(memlet._subset), other_subset=_range(memlet.other_subset))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Memlet:
        return Memlet.from_memlet(self)

    @property
    def subset(self) -> Range | None:
        """The part of `data` that moves."""
        return self.settle()._subset

    @subset.setter
    def subset(self, subset: Any) -> None:
        if self.settle().movement is not None:
            self._count = self.movement = None
        self._subset, self._window = _range(subset), None

    @property
    def src_subset(self) -> Range | None:
        """The part of the container that the elements come from: `subset` or `other_subset`."""
        return self.subset if self._names_source else self.other_subset

    @src_subset.setter
    def src_subset(self, subset: Any) -> None:
        setattr(self, "subset" if self._names_source else "other_subset", subset)

    @property
    def dst_subset(self) -> Range | None:
        """The part of the container that the elements go to."""
        return self.other_subset if self._names_source else self.subset

    @dst_subset.setter
    def dst_subset(self, subset: Any) -> None:
        setattr(self, "other_subset" if self._names_source else "subset", subset)

    def try_initialize(self, sdfg: SDFG, state: SDFGState, edge: MultiConnectorEdge) -> None:
        """Learn from an edge which end `data` is, and take all of it if there is no subset. `add_edge` does this."""
        if self.data is None:
            return
        if self.movement is None and self._subset is None and self.data in getattr(sdfg, "arrays", ()):
            self.subset = Range.from_array(sdfg.arrays[self.data])
        self._names_source = state.is_source(edge, self.data)
        if self._is_reversed and self._names_source and getattr(edge.dst, "data", None) == self.data:
            # In a copy within one container, `subset` is always the source.
            self.subset, self.other_subset = self.other_subset, self.subset
        self._is_reversed = False

    def get_src_subset(self, edge: MultiConnectorEdge, state: SDFGState) -> Range | None:
        self.try_initialize(state.sdfg, state, edge)
        return self.src_subset

    def get_dst_subset(self, edge: MultiConnectorEdge, state: SDFGState) -> Range | None:
        self.try_initialize(state.sdfg, state, edge)
        return self.dst_subset

    def replace(self, repl_dict: Mapping[Any, Symbolic]) -> None:
        """Substitute for symbols, given as such or by name, in the subsets and the volume."""
        used = self.used_symbols(all_symbols=True)
        if not (values := {str(key): to_index(value) for key, value in repl_dict.items() if str(key) in used}):
            return
        count, has_window = self.count, self.window is not self.subset
        window, subset, other = parts = [_range(part) for part in (self.window, self.subset, self.other_subset)]
        for part in filter(None, parts):
            part.replace(repl_dict)
        self.subset, self.other_subset = window, other
        if has_window and subset is not None:
            self.narrow(subset)
        self._count = None if count is None else count.subs(values)

    @property
    def window(self) -> Range | None:
        """The subset as it was given. At a nested graph it fixes the view's origin, so propagation leaves it alone."""
        if self._window is not None and self._subset is not None and self._window[1].spans == self._subset.spans:
            return self._window[0]
        return self.subset

    def narrow(self, subset: Range) -> None:
        """Set the subset, but keep the window."""
        window = self.window
        self._subset, self._window = subset, None if window is None else (window, Range(subset))

    def propagated(self, movement: Movement, keep_window: bool = False, assumptions: Assumptions | None = None) -> None:
        """Stand for these accesses. The subset and the volume are worked out by `settle`, or when first looked at."""
        self._assumptions = assumptions or {}
        if keep_window:
            self.narrow(Range(movement.subset()).assume(self._assumptions))
            self._count, self._dynamic = movement.volume()
        else:
            self._window = None
        self.movement, self._pending = movement, not keep_window

    def settle(self) -> Memlet:
        """Work out the subset and the volume, if `propagated` left that for later."""
        if self._pending and self.movement is not None:
            self._subset = Range(self.movement.subset()).assume(self._assumptions)
            self._count, self._dynamic = self.movement.volume()
            self._pending, self._propagated_spans = False, self._subset.spans
        return self

    def snapshot(self) -> tuple[Any, ...]:
        """What compiling reads of this memlet."""
        if self.is_as_propagated:
            return self.data, self.wcr
        ranges = (part and part.spans for part in (self.window, self.other_subset))
        return self.data, self.wcr, self._dynamic, self._count, *ranges

    @property
    def is_as_propagated(self) -> bool:
        """Whether `movement` says all that there is to say: it has no window, and its subset was not edited."""
        if self.movement is None or self._window is not None:
            return False
        return self._pending or (self._subset is not None and self._subset.spans is self._propagated_spans)

    @property
    def count(self) -> Poly | None:
        """The volume as a `Poly`; None while it is simply the size of the subset."""
        return self.settle()._count

    @property
    def dynamic(self) -> bool:
        """Whether the number of accesses is only known when the program runs."""
        return self.settle()._dynamic

    @dynamic.setter
    def dynamic(self, dynamic: bool) -> None:
        self.settle()._dynamic = bool(dynamic)

    @property
    def accesses(self) -> Poly:
        """`volume` as a `Poly`."""
        if self.count is not None:
            return self.count
        return ZERO if self._subset is None else multiplied(self._subset.sizes)

    @property
    def volume(self) -> Any:
        """The number of accesses, wherever the ranges are not empty. If dynamic, an upper bound, or 0 for none."""
        return self._shown(self.accesses)

    @volume.setter
    def volume(self, volume: Symbolic) -> None:
        self.settle()
        self._count, self.movement = to_index(volume), None
        if self._count == -1:
            self._count, self._dynamic = ZERO, True

    num_accesses = volume

    @property
    def exact(self) -> bool:
        """True if every element of the subset is proved to be accessed; otherwise it is an over-approximation."""
        if self.movement is not None:
            return self.movement.exact()
        return not self.dynamic and self.volume == self.num_elements()

    @property
    def footprint(self) -> Any:
        """The number of distinct elements accessed; an upper bound if dynamic. None if it has no closed form."""
        if self.movement is None:
            return self.num_elements()
        count = self.movement.footprint()
        return None if count is None else self._shown(count)

    def volume_at(self, **sizes: int) -> int | None:
        """The exact number of accesses at these sizes, 0 included. If dynamic, an upper bound, or None for none."""
        if self.movement is not None:
            return self.movement.volume_at(sizes)
        if self.count is None:
            return self.footprint_at(**sizes)
        return None if self.dynamic and self.count == 0 else max(0, _number(self.count, sizes))

    def footprint_at(self, **sizes: int) -> int | None:
        """The exact number of distinct elements accessed at these sizes; an upper bound if dynamic."""
        if self.movement is not None:
            return self.movement.footprint_at(sizes)
        if self._subset is None:
            return 0
        return multiplied(as_poly(max(0, _number(span.size, sizes))) for span in self._subset.spans).value

    def num_elements(self) -> Any:
        """The size of the subset."""
        return readable(ZERO) if self.subset is None else self.subset.num_elements()

    def _shown(self, count: Poly) -> Any:
        return with_assumptions(readable(count), {} if self.subset is None else self.subset.assumptions)

    def bounding_box_size(self) -> list[Any]:
        return [] if self.subset is None else self.subset.bounding_box_size()

    def get_stride(self, sdfg: SDFG, map: Map, dim: int = -1) -> Any:
        """How many elements of memory it moves on by, when a parameter of the map takes a step."""
        if self.data is None or self.subset is None:
            return to_sympy(ZERO)
        pairs = zip(self.subset.spans, sdfg.arrays[self.data].strides, strict=True)
        start, param = total(span.first * to_index(stride) for span, stride in pairs), map.params[dim]
        return to_sympy(start.subs({param: var(param) + map.range.spans[dim].step}) - start)

    def validate(self, sdfg: SDFG, state: SDFGState) -> None:
        if self.data is not None and self.data not in sdfg.arrays:
            raise KeyError(f"the memlet {self} names no container of graph {sdfg.name!r}. Declare it with add_array.")

    def is_empty(self) -> bool:
        return self.data is None and self._subset is None

    @property
    def free_symbols(self) -> set[str]:
        return self.used_symbols(all_symbols=self.movement is None)

    def used_symbols(self, all_symbols: bool, edge: MultiConnectorEdge | None = None) -> set[str]:
        """Those of the subsets as given. With `all_symbols`, also those of the volume and of what was propagated."""
        parts = self.window, self.other_subset, self.subset if all_symbols else None
        names = {name for part in parts if part is not None for name in part.free_symbols}
        return names | self.count.symbols if all_symbols and self.count is not None else names

    def get_free_symbols_by_indices(self, indices_src: Iterable[int], indices_dst: Iterable[int]) -> set[str]:
        sides = (self.src_subset, indices_src), (self.dst_subset, indices_dst)
        return {name for part, axes in sides if part is not None for name in part.get_free_symbols_by_indices(axes)}

    def to_json(self) -> dict[str, Any]:
        subsets = {"subset": self.subset, "other_subset": self.other_subset}
        attributes = {name: None if part is None else part.to_json() for name, part in subsets.items()}
        flags = {name: getattr(self, name) for name in _PLAIN}
        others = {"volume": str(self.accesses), "is_data_src": self._names_source}
        return {"type": "Memlet", "attributes": attributes | flags | others}

    @staticmethod
    def from_json(json_obj: Mapping[str, Any], context: Any = None) -> Memlet:
        given = {name: value for name, value in json_obj["attributes"].items() if value is not None}
        subsets: dict[str, Any] = {n: Range.from_json(given[n]) for n in ("subset", "other_subset") if n in given}
        memlet = Memlet(**subsets, **{name: given[name] for name in _PLAIN if name in given})
        if to_index(given.get("volume", memlet.accesses)) != memlet.accesses:
            memlet.volume = given["volume"]
        memlet._names_source = bool(given.get("is_data_src", True))
        return memlet

    def _key(self) -> tuple[Any, ...]:
        return self.data, self.subset, self.other_subset, self.accesses, self.dynamic, self.wcr

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Memlet) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __str__(self) -> str:
        text = (self.data or "") + ("" if self.subset is None else f"[{self.subset}]")
        return text if self.other_subset is None else f"{text} -> [{self.other_subset}]"

    def __repr__(self) -> str:
        return f"Memlet({str(self)!r})" if not self.is_empty() else "Memlet()"


def _number(value: Poly, sizes: Mapping[str, int]) -> int:
    if missing := sorted(value.symbols - sizes.keys()):
        raise TypeError(f"{value} is not a number yet: give a value for {', '.join(missing)}")
    return value.evaluate(sizes)
