"""The reduction node."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.python import typed
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.dtypes import ScheduleType
from dataflow.errors import Place
from dataflow.libraries.built_in import BuiltIn
from dataflow.memlet import reduction_text
from dataflow.sdfg.to_ir import copies
from dataflow.sdfg.to_ir.ports import Port, reduction_parts, same_reduction, symbols_in_reduction
from dataflow.sdfg.to_ir.site import Site
from dataflow.sdfg.transition import expression, python_text
from dataflow.storage.fields import Fields
from dataflow.storage.values import number_record, option_text, read_number, read_schedule
from dataflow.subsets import wide_axes

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class Reduce(BuiltIn, kind="reduce"):
    """Combines its input along `axes` (None for all). Without an `identity`, it adds to what the output holds."""

    noun = "reduction"
    needs_connectors = False

    def __init__(
        self,
        name: str,
        wcr: Any = "lambda a, b: a",
        axes: Sequence[int] | int | None = None,
        identity: Any = None,
        schedule: ScheduleType = ScheduleType.Default,
        debuginfo: Place | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name, schedule=schedule, debuginfo=debuginfo, **kwargs)
        self.wcr = reduction_text(wcr)
        self.axes = None if axes is None else [axes] if isinstance(axes, int) else [int(axis) for axis in axes]
        self.identity = identity

    @property
    def accumulates(self) -> bool:
        return self.identity is None

    @property
    def _identity_expression(self) -> str | None:
        return None if isinstance(self.identity, Number | np.generic | None) else python_text(self.identity)

    @property
    def free_symbols(self) -> set[str]:
        with suppress(ExpressionError):  # which is for validation to report
            return symbols_in_reduction(self.wcr) | names_read(expression(self._identity_expression or "0"))
        return set()

    def caption(self) -> list[str]:
        axes = "all axes" if self.axes is None else f"axes {list(self.axes)}"
        return [f"{self.label} over {axes}" + ("" if self.accumulates else f", from {self.identity}"), str(self.wcr)]

    def validate(self, sdfg: SDFG, state: SDFGState) -> None:
        reduction_parts(self.wcr or "None")
        ins, outs = map(len, state.data_edges(self))
        if (ins, outs) != (1, 1):
            raise CodeError(f"it needs one input and one output, not {ins} and {outs}")

    def adapt(self, before: Box, after: Box, is_input: bool) -> bool:
        if len(before) == len(after) or not is_input or self.axes is None:
            return True
        old, new, reduced = wide_axes(before), wide_axes(after), [axis % len(before) for axis in self.axes]
        if len(old) != len(new):
            return False
        self.axes = [moved for axis, moved in zip(old, new, strict=True) if axis in reduced]
        return True

    def emit(self, site: Site) -> None:
        (source,), (target,) = site.inputs.values(), site.outputs.values()
        identity = None if self.accumulates else self._start(site, target)
        if target.wcr is not None and identity is None and not same_reduction(target.wcr, self.wcr or ""):
            raise CodeError("its output has a wcr of another kind, so it needs an identity to start from")
        if target.wcr is None or identity is None:
            self._reduce(site.emitter, source, target, identity)
            return
        # The result is itself combined with what the output holds, so it needs a place of its own first.
        result = copies.spare_like(site.emitter, target)
        self._reduce(site.emitter, source, result, identity)
        copies.copy(site.emitter, result, target)

    def _start(self, site: Site, target: Port) -> Typed:
        if (text := self._identity_expression) is not None:
            return site.value(text)
        if isinstance(self.identity, float) and (dtype := target.container.dtype).kind in "iu":
            # An infinity, or a huge float in its place, stands for the end of an integer type's range.
            return typed.literal(int(max(np.iinfo(dtype).min, min(self.identity, np.iinfo(dtype).max))))
        return typed.literal(self.identity)

    def _reduce(self, emitter: Emitter, source: Port, target: Port, identity: Typed | None) -> None:
        rank, spelling = len(source.box), source.origin.spelling
        if any(not -rank <= axis < rank for axis in self.axes or ()):
            raise CodeError(f"the axes {list(self.axes or ())} are not all among the {rank} of {spelling}")
        if "stream" in (source.container.kind, target.container.kind):
            raise CodeError("a stream cannot be reduced. Drain it into an array first.")
        reduced = range(rank) if self.axes is None else [axis % rank for axis in self.axes]
        source = copies.detached(emitter, source, target)
        kept = [at for at, axis in enumerate(source.wide_axes) if axis not in reduced]
        sizes, what = [source.wide_sizes[at] for at in kept], f"the reduction of {spelling}"
        place = copies.pairing(emitter, sizes, what, target)
        if (same := copies.may_be_same_shape(sizes, target.wide_sizes)) is not None:
            emitter.check(same, ValueError, f"writes {what} to {target.origin.spelling}, which has another shape")
            place = target.at
        if identity is not None:
            with copies.each(emitter, target.wide_sizes, self.schedule) as positions:
                replace(target, wcr=None).write(emitter, target.at(positions), identity)
        with copies.each(emitter, source.wide_sizes, self.schedule) as positions:
            element = place([positions[at] for at in kept])
            replace(target, wcr=self.wcr).write(emitter, element, emitter.load("value", source.at(positions)))

    def properties(self) -> dict[str, Any]:
        return {
            "wcr": reduction_text(self.wcr),
            "identity": number_record(self.identity) if isinstance(self.identity, Number | np.generic) else None,
            "identity_expression": self._identity_expression,
            "schedule": option_text(self.schedule),
            "axes": None if self.axes is None else [int(axis) for axis in self.axes],
        }

    @classmethod
    def from_properties(cls, label: str, fields: Fields) -> Reduce:
        identity = fields.get("identity_expression", str, None)
        if fields.get("identity", dict, None) is not None:
            if identity is not None:
                raise fields.error('give "identity" or "identity_expression", not both')
            with fields.child("identity") as number:
                identity = read_number(number)
        wcr, axes = fields.get("wcr", str, None), fields.items("axes", int, None)
        return cls(label, wcr, axes, identity, read_schedule(fields))
