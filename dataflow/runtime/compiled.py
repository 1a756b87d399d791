"""A compiled program: what is common to all targets, and how one is called on the CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from codegen import binding, plans
from dataflow.compiler.generated import Generated
from dataflow.dtypes import StorageType
from dataflow.runtime.arguments import Call, Signature, bind
from dataflow.runtime.expectations import Expectations, result_maker

_MOST_PLANS = 32


class CompiledSDFG(ABC):
    """Call it with arrays and symbols. It releases the GIL, may be called from several threads, and can be pickled."""

    _place = ""
    """Where it runs, for messages."""
    sdfg: Any = None
    """The graph that it was compiled from, if it was."""

    def __init__(
        self, signature: Signature, generated: Generated, fixed: Mapping[str, Any], threads: int | None
    ) -> None:
        self._signature, self._generated = signature, generated
        self._numbers = {c.name for c in signature.passed if c.kind == "scalar" and not c.shape}
        """As results, these are returned as numbers."""
        if threads is not None and threads < 1:
            raise ValueError(f"{signature.name} cannot run on {threads} threads. Allow it at least one.")
        self._fixed, self._threads = {name: fixed[name] for name in signature.fixed}, threads

    @abstractmethod
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    def __copy__(self) -> CompiledSDFG:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        if self._fixed:
            raise TypeError(f"{self._signature.name} is bound to memory of this process, so it cannot be pickled")
        return type(self), (self._signature, self._generated, {}, self._threads)

    def __repr__(self) -> str:
        return f"<compiled {self._signature.name}({', '.join(self._signature.positional)}){self._place}>"

    @property
    def code(self) -> str:
        """The C that runs, or the CUDA C++ of its kernels."""
        return self._generated.code

    @property
    def argnames(self) -> list[str]:
        """The order of positional arguments."""
        return list(self._signature.positional)

    # Only a function with persistent transients keeps anything from call to call.

    def initialize(self, /, *args: Any, **kwargs: Any) -> None:  # noqa: B027
        """Fix the sizes of the persistent transients from some of a call's arguments, and run nothing."""

    def finalize(self) -> None:  # noqa: B027
        """Free the persistent transients, so that the next call finds zeros in them."""

    def get_workspace_sizes(self) -> dict[StorageType, int]:
        """After `initialize`, the bytes that the transients with an `External` lifetime need."""
        return {}

    def set_workspace(self, storage: StorageType, workspace: Any) -> None:
        """Lend the memory for the transients with an `External` lifetime."""
        raise ValueError(f"{self._signature.name} has no transient with the lifetime External")

    def _error(self, code: int, *values: int) -> BaseException:
        if code == binding.NO_MEMORY:
            return MemoryError(f"{self._signature.name} ran out of memory{self._place}")
        return self._generated.error(code, values)


class CpuFunction(CompiledSDFG):
    """The first call of each kind is checked in Python. That leaves a plan, by which the C runtime takes later ones."""

    def __init__(
        self, signature: Signature, generated: Generated, fixed: Mapping[str, Any], threads: int | None
    ) -> None:
        super().__init__(signature, generated, fixed, threads)
        self._library = binding.Library(generated.code)
        self._run = self._library.call
        self._names, self._most_positional = signature.names, len(signature.positional)
        self._returns_one = signature.returned == ("__return",)
        self._returned_numbers = [at for at, name in enumerate(signature.returned) if name in self._numbers]
        self._expectations = Expectations(signature)
        self._results = result_maker(signature) if signature.returned else None
        self._plans: tuple[plans.Plan, ...] = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            results = self._run(self._plans, self._names, self._most_positional, args, kwargs)
            if results is None:
                results = self._checked_call(args, kwargs)
        except binding.Fault as fault:
            raise self._error(*fault.args) from None
        if not results:
            return None
        for at in self._returned_numbers:
            results[at] = results[at][()]
        return results[0] if self._returns_one else tuple(results)

    def _checked_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Check in Python and make a call that fits no plan yet, or that needs a copy."""
        signature = self._signature
        call = bind(signature, args, kwargs)
        arrays = tuple(np.asarray(call.values[name]) for name in signature.parameters)
        records = [plans.buffer(array, array.dtype, written=False) for array in arrays]
        slots = plans.Results(lambda: [None] * len(signature.returned), ())
        plan = self._library.plan(records, self._sources(signature.parameters), slots, self._threads, may_overlap=True)
        if (made := self._run((plan,), signature.parameters, len(arrays), arrays, {})) is None:
            raise RuntimeError(f"an argument of {signature.name} was reshaped by another thread during the call")
        for name in call.originals.keys() & signature.written:
            call.originals[name][...] = call.values[name]
        if not call.originals and call.given.keys().isdisjoint(signature.returned):
            self._remember(call)
        return [call.given.get(name, call.values.get(name, made[at])) for at, name in enumerate(signature.returned)]

    def _sources(self, names: Sequence[str]) -> list[int | np.ndarray]:
        """For each parameter of the code, its fixed memory or its last position among the names."""
        places: dict[str, int | np.ndarray] = {name: at for at, name in enumerate(names)} | self._fixed
        return [places[name] for name in (*(c.name for c in self._signature.containers), *self._signature.symbols)]

    def _remember(self, call: Call) -> None:
        """Let the next call like this one skip the checks in Python."""
        if (records := self._expectations.records(call)) is not None:
            sources = self._sources((*self._names, *self._signature.returned))
            plan = self._library.plan(records, sources, self._results, self._threads)
            self._plans = (plan, *(old for old in self._plans if old[:2] != plan[:2]))[:_MOST_PLANS]
