"""Transients that keep their values from call to call. The generated code takes them as arguments."""

from __future__ import annotations

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from dataflow.compiler.generated import Generated
from dataflow.compiler.ir.nodes import Container
from dataflow.dtypes import StorageType
from dataflow.errors import ArgumentError
from dataflow.runtime import conversions
from dataflow.runtime.arguments import Signature, allocated, examined, layout_symbols
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.runtime.layouts import Ints
from dataflow.runtime.sizes import Sizes

Layouts = dict[str, tuple[Ints, Ints]]


def is_kept(container: Container) -> bool:
    return container.role in ("persistent", "external")


class KeepingFunction(CompiledSDFG):
    """Passes the persistent transients to a function. One starts as zeros, and again when a call changes its shape.

    Calls share them, and so take turns.
    """

    def __init__(self, function: CompiledSDFG, whole: Signature, generated: Generated) -> None:
        self._function, self._whole, self._kept = function, whole, [c for c in whole.passed if is_kept(c)]
        visible = replace(whole, containers=tuple(c for c in whole.passed if not is_kept(c)), fixed=frozenset())
        super().__init__(visible, generated, {}, None)
        self._lock = threading.RLock()
        self._layouts: Layouts = {}
        self._arrays: dict[str, np.ndarray] = {}
        self._workspace: np.ndarray | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return KeepingFunction, (self._function, self._whole, self._generated)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        symbols = examined(self._signature, args, kwargs).symbols
        with self._lock:
            self._lay_out(symbols)
            for container in self._kept:
                if container.name not in self._arrays:
                    self._arrays[container.name] = self._memory_for(container)
            return self._function(*args, **kwargs, **self._arrays)

    def _lay_out(self, symbols: dict[str, Any]) -> None:
        needed = {name: self._signature.symbols[name] for name in layout_symbols(self._kept)}
        sizes = Sizes(self._signature.name, needed, symbols, ())
        layouts = {container.name: sizes.checked_layout(container, None) for container in self._kept}
        unchanged = {
            c.name for c in self._kept if c.role != "external" and layouts[c.name] == self._layouts.get(c.name)
        }
        self._layouts, self._arrays = layouts, {name: one for name, one in self._arrays.items() if name in unchanged}

    def _offsets(self) -> tuple[dict[str, int], int]:
        """Where each external transient starts in the workspace, and where the last one ends."""
        offsets, end = {}, 0
        for container in (one for one in self._kept if one.role == "external"):
            (shape, strides), size = self._layouts[container.name], container.dtype.itemsize
            reach = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
            offsets[container.name] = math.ceil(end / size) * size
            end = offsets[container.name] + (reach * size if all(shape) else 0)
        return offsets, end

    def _memory_for(self, container: Container) -> np.ndarray:
        shape, strides = self._layouts[container.name]
        if container.role != "external":
            return allocated(container, shape, strides, zeroed=True)
        offsets, end = self._offsets()
        if self._workspace is None or self._workspace.nbytes < end:
            raise ArgumentError(f"{self._signature.name} needs a workspace of {end} bytes. Pass one to set_workspace.")
        steps = [stride * container.dtype.itemsize for stride in strides]
        return np.ndarray(shape, container.dtype, self._workspace.data, offsets[container.name], steps)

    def initialize(self, /, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(self._signature.positional, args, strict=False)) | kwargs
        if not given.keys() >= layout_symbols(self._kept):
            given = examined(self._signature, args, kwargs).symbols
        with self._lock:
            self._lay_out(given)

    def finalize(self) -> None:
        with self._lock:
            self._arrays = {}

    def get_workspace_sizes(self) -> dict[StorageType, int]:
        if not self._layouts:
            raise ValueError(f"the sizes of {self._signature.name} are not known yet. Call initialize first.")
        offsets, end = self._offsets()
        return {StorageType.CPU_Heap: end} if offsets else {}

    def set_workspace(self, storage: StorageType, workspace: Any) -> None:
        memory = conversions.as_view("workspace", workspace)
        if storage not in (StorageType.CPU_Heap, StorageType.Default) or not memory.flags.c_contiguous:
            raise ArgumentError("a workspace is a contiguous array, with the storage CPU_Heap")
        self._workspace = memory
