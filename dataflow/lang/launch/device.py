"""Keeps dense fields on the GPU between launches. A field is only copied when the other side needs what has changed."""

from collections.abc import Iterable, Sequence, Set
from typing import Any

from dataflow import gpu
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import written_by
from dataflow.compiler.options import Stage
from dataflow.gpu.target import CUDA
from dataflow.lang.launch.memory import Function, Memory


class DeviceMemory(Memory):
    def __init__(self, threads: int | None) -> None:
        super().__init__(threads)
        self._copies: dict[str, gpu.DeviceArray] = {}
        self._newer_on_host: set[str] = set()
        self._newer_on_device: set[str] = set()

    def compiled(self, program: ir.Program, positional: Sequence[str], stage: Stage) -> Function:
        if not program.arguments:
            return super().compiled(program, positional, stage)
        if any(container.role for container in program.arguments):
            raise gpu.UnsupportedError(
                f"kernel {program.name!r} uses a sparse field, and those cannot live on the GPU yet. "
                "Use a dense field, or ti.init(arch=ti.cpu)."
            )
        fields = self._fields(program, positional)
        self._copies |= {name: gpu.to_device(array) for name, array in fields.items() if name not in self._copies}
        run = self._bound(program, positional, stage, CUDA, {name: self._copies[name] for name in fields})
        used, written = frozenset(fields), written_by(program.body).intersection(fields)

        def launch(*args: Any) -> Any:
            for name in self._newer_on_host & used:
                self._copies[name].copy_from_host(self.arrays[name])
                self._newer_on_host.remove(name)
            self._newer_on_device |= written
            return run(*args)

        return launch

    def to_host(self, names: Iterable[str], writes: bool) -> None:
        for name in names:
            if name in self._newer_on_device:
                self._copies[name].copy_to_host(self.arrays[name])
                self._newer_on_device.remove(name)
            if writes and name in self._copies:
                self._newer_on_host.add(name)

    def release(self, names: Set[str]) -> None:
        super().release(names)
        for name in names:
            self._copies.pop(name, None)
        self._newer_on_host -= names
        self._newer_on_device -= names

    def wait(self) -> None:
        gpu.synchronize()
