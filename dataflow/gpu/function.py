"""A program that is compiled for a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from codegen import binding
from codegen.cuda.library import RESULT_WORDS, DeviceLibrary, Units
from codegen.expr import DType
from dataflow.compiler.generated import Generated
from dataflow.gpu.arrays import DeviceArray
from dataflow.gpu.foreign import device_view
from dataflow.gpu.staging import Staging
from dataflow.gpu.views import View, Work, in_bytes
from dataflow.runtime import conversions
from dataflow.runtime.arguments import Signature, examined
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.runtime.layouts import Ints, has_strides, reach

if TYPE_CHECKING:
    from dataflow.gpu.footprints import Footprint

_MOST_REMEMBERED = 256


class _Checked(NamedTuple):
    """What the checks of a call have found. It holds for any call with the same layouts and sizes."""

    declared: dict[str, tuple[Ints, Ints]]
    numbers: dict[str, Any]
    """The symbols, and the scalars that are only read."""
    in_place: dict[str, tuple[int, int]]
    """The device arrays that the code can use as they lie, with how far each reaches."""


class DeviceFunction(CompiledSDFG):
    """Takes arrays on the device as they lie, and moves of NumPy's arrays only what the call touches."""

    _place = " on the GPU"

    def __init__(
        self, signature: Signature, generated: Generated, fixed: Mapping[str, Any], threads: int | None
    ) -> None:
        super().__init__(signature, generated, fixed, threads)
        for name in signature.fixed:
            if (view := device_view(name, fixed[name])) is None:
                raise TypeError(f"the fixed argument {name!r} must be on the GPU. Pass it through gpu.to_device.")
            self._fixed[name] = view
        details = generated.details
        self._by_value = {c.name: c.dtype for c in signature.containers if c.name in details["by_value"]}
        self._as_bytes = self._by_value | {n: dtype for n, dtype in signature.symbols.items() if dtype.kind not in "iu"}
        self._order = (*(container.name for container in signature.containers), *signature.symbols)
        self._returned = frozenset(signature.returned)
        self._needed = self._returned | {container.name for container in signature.passed}
        units = Units(details["host"], generated.code, details["kernels"])
        self._library = DeviceLibrary(units, list(map(self._as_bytes.get, self._order)))
        self._free: dict[str, DType] = {
            name: dtype
            for name, dtype in (*signature.symbols.items(), *self._by_value.items())
            if name not in signature.size_symbols and dtype != np.uint64
        }
        self._remembered: dict[Any, _Checked] = {}

    @cached_property
    def _footprints(self) -> dict[str, Footprint]:
        from dataflow.gpu.footprints import Footprint  # calls with device arrays do without propagation

        return {name: Footprint(sides) for name, sides in self._generated.details["footprints"].items()}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self._signature.positional, args, strict=False)) | kwargs
        views = {name: view for name, value in given.items() if (view := device_view(name, value)) is not None}
        key = len(args), *(self._kind(name, value, views.get(name)) for name, value in given.items()), *kwargs
        arrays: dict[str, np.ndarray] = {}
        if (checked := self._remembered.get(key)) is not None and self._are_apart(checked, views):
            if self._free:
                checked = _Checked(checked.declared, checked.numbers | self._free_numbers(given), checked.in_place)
        else:
            checked, arrays = self._check(args, kwargs, views)
            if None not in key and checked.in_place.keys() == views.keys():
                if len(self._remembered) >= _MOST_REMEMBERED:
                    self._remembered.clear()
                self._remembered[key] = checked
        results = self._run(checked, views, arrays)
        if not self._signature.returned:
            return None
        returned = [given[name] if name in given else results.get(name) for name in self._signature.returned]
        return returned[0] if self._signature.returned == ("__return",) else tuple(returned)

    def _kind(self, name: str, value: Any, view: View | None) -> Any:
        """All that the checks depend on; None if that cannot be said."""
        if view is not None:
            return view.layout, view.writable
        if name in self._free and conversions.is_number(value):
            return "number"
        return value if type(value) is int else None

    def _free_numbers(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: conversions.as_number(name, given[name], dtype)
            if name in self._as_bytes
            else conversions.as_integer(name, given[name], dtype)
            for name, dtype in self._free.items()
            if name in given
        }

    def _are_apart(self, checked: _Checked, views: Mapping[str, View]) -> bool:
        written = self._signature.written
        ends = [
            (views[n].address + low, views[n].address + high, n in written)
            for n, (low, high) in checked.in_place.items()
        ]
        return not any(a[0] < b[1] and b[0] < a[1] and (a[2] or b[2]) for a, b in combinations(ends, 2))

    def _check(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], views: dict[str, View]
    ) -> tuple[_Checked, dict[str, np.ndarray]]:
        """The checks of the CPU. Returns the arrays too: of one on the device, its outline."""

        def as_view(name: str, value: Any) -> np.ndarray:
            return views[name].outline() if name in views else conversions.as_view(name, value)

        _, arrays, declared, numbers, overlapped = examined(self._signature, args, kwargs, as_view)
        for name in self._by_value.keys() & arrays.keys():
            number = DeviceArray(views[name]).to_numpy() if name in views else arrays[name]
            numbers[name] = number.astype(self._by_value[name])
        in_place = {
            name: reach(view.shape, view.strides, view.dtype.itemsize)
            for name, view in views.items()
            if name in arrays
            and name not in overlapped
            and name not in numbers
            and has_strides(arrays[name], declared[name][1])
        }
        return _Checked(declared, numbers, in_place), arrays

    def _run(self, checked: _Checked, views: dict[str, View], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        """Returns the results: on the device if the call has passed an array that is."""
        signature, made = self._signature, dict[str, View]()
        values = checked.numbers | {name: views[name].address for name in checked.in_place}
        for name, view in self._fixed.items():
            values[name] = DeviceArray(view).to_numpy() if name in self._by_value else view.address
        with Work((*views.values(), *self._fixed.values())) as work:
            if values.keys() >= self._needed:  # nothing moves, and nothing is allocated
                return self._launch(work, values)
            staging = Staging(work)
            for container in (one for one in signature.passed if one.name not in values):
                name, (shape, steps) = container.name, checked.declared[container.name]
                if name in views:
                    given = views[name].like(arrays[name])
                    values[name] = staging.from_device(container, given, steps, name in signature.written)
                elif name in arrays:
                    moves = self._footprints[name].moves(shape, checked.numbers)
                    values[name] = staging.from_host(container, arrays[name], steps, moves)
                else:
                    made[name] = staging.result(container, shape, steps, name not in signature.overwritten)
                    values[name] = made[name].address
            made |= self._launch(work, values)
            staging.finish()
        return {name: self._result(name, view, bool(views)) for name, view in made.items()}

    def _launch(self, work: Work, values: dict[str, Any]) -> dict[str, View]:
        """Returns the results that the run has allocated."""
        signature = self._signature
        parameters = [values[name].tobytes() if name in self._as_bytes else values[name] for name in self._order]
        slots = None if values.keys() >= self._returned else np.zeros((len(signature.returned), RESULT_WORDS), np.int64)
        try:
            self._library.run(work.device, work.stream, parameters, 0 if slots is None else slots.ctypes.data)
        except binding.Fault as fault:
            raise self._error(*fault.args) from None
        finally:
            rows = () if slots is None else zip(signature.returned, slots.tolist(), strict=True)
            made = {name: _allocated_result(work, *words) for name, words in rows if words[0]}
        return made

    def _result(self, name: str, view: View, stays_on_device: bool) -> Any:
        if name in self._numbers:
            return DeviceArray(view).to_numpy()[()]
        return DeviceArray(view) if stays_on_device else DeviceArray(view).to_numpy()


def _allocated_result(work: Work, address: int, letter: int, rank: int, *sizes: int) -> View:
    dtype, shape = np.dtype(chr(letter)), sizes[:rank]
    return View(work.device, address, shape, in_bytes(shape, None, dtype.itemsize), dtype, work.adopt(address))
