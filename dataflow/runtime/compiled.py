"""A compiled program."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from codegen import binding, plans
from dataflow.errors import located
from dataflow.runtime.arguments import Call, Signature, bind
from dataflow.runtime.expectations import Expectations
from dataflow.runtime.layouts import allocator
from dataflow.runtime.pipeline import Generated

_MOST_PLANS = 32


class CompiledSDFG:
    """Call it with arrays and symbols. It releases the GIL, may be called from several threads, and can be pickled."""

    def __init__(self, signature: Signature, generated: Generated) -> None:
        self._signature, self._generated = signature, generated
        self._library = binding.Library(generated.code)
        self._run = self._library.call
        self._names, self._most_positional = signature.names, len(signature.positional)
        self._returns_one = signature.returned == ("__return",)
        self._expectations = Expectations(signature)
        self._plans: tuple[plans.Plan, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledSDFG, (self._signature, self._generated)

    def __repr__(self) -> str:
        return f"<compiled {self._signature.name}({', '.join(self._signature.positional)})>"

    @property
    def code(self) -> str:
        """The C that runs."""
        return self._generated.code

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            results = self._run(self._plans, self._names, self._most_positional, args, kwargs)
            if results is None:
                results = self._checked_call(args, kwargs)
        except binding.Fault as fault:
            raise self._error(*fault.args) from None
        return results[0] if self._returns_one else results or None

    def _checked_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The way of a call that fits no plan yet, or that needs a copy."""
        signature = self._signature
        call = bind(signature, args, kwargs)
        arrays = tuple(np.asarray(call.values[name]) for name in signature.parameters)
        records = [plans.buffer(array, array.dtype, written=False) for array in arrays]
        plan = self._library.plan(records, range(len(arrays)), may_overlap=True)
        if self._run((plan,), signature.parameters, len(arrays), arrays, {}) is None:
            raise RuntimeError(f"an argument of {signature.name} was reshaped by another thread during the call")
        for name in call.originals.keys() & signature.written:
            call.originals[name][...] = call.values[name]
        if not call.originals and call.given.keys().isdisjoint(signature.returned):
            self._remember(call)
        return tuple(call.given.get(name, call.values[name]) for name in signature.returned)

    def _remember(self, call: Call) -> None:
        """Let the next call like this one skip the checks in Python."""
        signature = self._signature
        if (records := self._expectations.records(call)) is not None:
            places = {name: at for at, name in enumerate((*self._names, *signature.returned))}
            makers = [allocator(call.values[name]) for name in signature.returned]
            plan = self._library.plan(records, [places[name] for name in signature.parameters], makers)
            self._plans = (plan, *(old for old in self._plans if old[:2] != plan[:2]))[:_MOST_PLANS]

    def _error(self, code: int, *values: int) -> BaseException:
        if code == binding.NO_MEMORY:
            return MemoryError(f"{self._signature.name} ran out of memory")
        fault, next_value = self._generated.faults[code - 1], partial(next, iter(values), "?")
        text = "".join(part if isinstance(part, str) else str(next_value()) for part in fault.message)
        return fault.exception(located(fault.origin.place, text))
