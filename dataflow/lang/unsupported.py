"""The parts of Taichi that are out of scope. Naming one is harmless; using it says so."""

from __future__ import annotations

from typing import Any, NoReturn


class Unsupported:
    def __init__(self, what: str, instead: str) -> None:
        self._message = f"{what} is out of scope for dataflow.lang. {instead}"

    def __getattr__(self, name: str) -> Unsupported:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(self._message)


DIFFERENTIATION = Unsupported("automatic differentiation", "Write the derivative as a kernel of its own.")
QUANTISED = Unsupported("a quantised type", "Use ti.i8, ti.i16 or ti.f32.")
WINDOWS = Unsupported("the GUI", "Take a field's to_numpy(), and show or save that with a library such as Matplotlib.")

UNSUPPORTED = {
    **dict.fromkeys(("Tape", "ad", "clear_all_gradients", "complex_kernel", "complex_kernel_grad"), DIFFERENTIATION),
    **dict.fromkeys(("quant", "type_factory", "BitpackedFields"), QUANTISED),
    **dict.fromkeys(("GUI", "ui", "imshow", "imwrite", "VideoManager"), WINDOWS),
}
