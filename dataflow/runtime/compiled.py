"""A compiled program."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from codegen import binding
from dataflow.errors import located
from dataflow.runtime.arguments import Call, Signature, bind
from dataflow.runtime.pipeline import Generated

_MOST_PLANS = 8


class CompiledSDFG:
    """Call it with arrays and symbols. It releases the GIL, may be called from several threads, and can be pickled."""

    def __init__(self, signature: Signature, generated: Generated) -> None:
        self._signature, self._generated = signature, generated
        self._library = binding.Library(generated.code)
        self._run = self._library.call
        self._parameters = (*(container.name for container in signature.containers), *signature.symbols)
        others = (*self._parameters, *sorted(signature.unused), *signature.constants)
        self._names = tuple(dict.fromkeys((*signature.positional, *others)))
        self._returned = signature.returned
        self._state: tuple[tuple[str, ...], tuple[bytes, ...]] = (self._names, ())
        self._return_layouts: list[tuple[str, tuple[int, ...], Any]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledSDFG, (self._signature, self._generated)

    @property
    def code(self) -> str:
        """The C that runs."""
        return self._generated.code

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._returned:
            return self._call_returning(args, kwargs)
        state, report = self._state, list[Any]()
        status = self._run(id(state), id(args), id(kwargs), id(report))
        if status:
            self._checked_call(args, kwargs) if status == binding.DECLINED else self._raise(status, report)
        return None

    def _call_returning(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The results are allocated as they were last time. If the sizes have changed, the call is declined."""
        values = {name: np.zeros(shape, dtype) for name, shape, dtype in self._return_layouts} | kwargs
        state, report = self._state, list[Any]()
        status = (
            self._run(id(state), id(args), id(values), id(report))
            if kwargs.keys().isdisjoint(self._returned)
            else binding.DECLINED
        )
        if status == binding.DECLINED:
            call = self._checked_call(args, kwargs)
            values = call.values | call.given
        elif status:
            self._raise(status, report)
        results = tuple(values[name] for name in self._returned)
        return results[0] if self._returned == ["__return"] else results

    def _checked_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        call, signature = bind(self._signature, args, kwargs), self._signature
        values = tuple(call.values[name] for name in self._parameters)
        records = [self._record(name, value) for name, value in zip(self._parameters, values, strict=True)]
        state = (self._parameters, (self._library.plan(records, range(len(values)), len(values), may_interleave=True),))
        report, no_keywords = list[Any](), dict[str, Any]()
        if status := self._run(id(state), id(values), id(no_keywords), id(report)):
            self._raise(status, report)
        for name in call.originals.keys() & signature.written:
            call.originals[name][...] = call.values[name]
        self._remember(call)
        return call

    def _record(self, name: str, value: Any) -> binding.Record:
        if isinstance(value, np.ndarray):
            return binding.buffer_record(value, value.dtype, name in self._signature.written)
        return binding.fixed_record(value, may_be_absent=False)

    def _remember(self, call: Call) -> None:
        """Let the next call like this one skip the checks in Python."""
        records = [self._expectation(name, call) for name in self._names]
        if call.originals or None in records or not call.given.keys().isdisjoint(self._returned):
            return
        order = [self._names.index(name) for name in self._parameters]
        plan = self._library.plan([r for r in records if r is not None], order, len(self._signature.positional))
        self._return_layouts = [(name, call.values[name].shape, call.values[name].dtype) for name in self._returned]
        self._state = (self._names, (plan, *(old for old in self._state[1] if old != plan))[:_MOST_PLANS])

    def _expectation(self, name: str, call: Call) -> binding.Record | None:
        signature, given, value = self._signature, call.given.get(name), call.values.get(name)
        if name not in self._parameters:
            if name not in call.given:
                return binding.absent_record()
            if name not in signature.constants:
                return binding.ignored_record()
            return (
                binding.fixed_record(int(given), False)
                if isinstance(given, numbers.Integral) and abs(int(given)) < 2**63
                else None
            )
        if not isinstance(value, np.ndarray):
            if name in signature.size_symbols:
                return binding.fixed_record(call.values[name], may_be_absent=name not in call.given)
            return binding.index_record(signature.symbols[name])
        if isinstance(given, int | float) and value.dtype.kind != "c":
            return binding.number_record(value.dtype)
        if isinstance(given, np.generic):
            return binding.buffer_record(given, value.dtype, False) if given.dtype == value.dtype else None
        if name in self._returned:
            return self._record(name, value)
        if type(given) is np.ndarray and given.dtype == value.dtype:
            return binding.buffer_record(given, value.dtype, name in signature.written)
        return None

    def _raise(self, status: int, report: list[Any]) -> None:
        if status == binding.INTERRUPTED:
            raise report[0]
        if status == binding.NO_MEMORY:
            raise MemoryError(f"{self._signature.name} ran out of memory")
        assert status > 0, "the runtime declined arguments that had been checked"
        fault, values = self._generated.faults[status - 1], iter(report)
        text = "".join(part if isinstance(part, str) else str(next(values, "?")) for part in fault.message)
        raise fault.exception(located(fault.origin.place, text))
