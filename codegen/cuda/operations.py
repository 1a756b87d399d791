"""Where the scalar operations of CUDA C++ differ from those of GNU C. Their meanings are in `codegen.c_operations`."""

import re

from codegen.cuda.errors import UnsupportedError
from codegen.expr import DType

_WRAPPING = {"add": "a + b", "subtract": "a - b", "multiply": "a * b", "negative": "-a"}
_COMPLEX_FUNCTIONS = ("abs", "exp", "log", "sqrt", "pow", "sin", "cos", "sinh", "cosh")
"""Those in complex.cuh."""
_COMPLEX_CALL = r"__builtin_c(abs|exp|log|sqrt|pow|a?(?:sin|cos|tan)h?)f?(?=\()"
_SPELLINGS = {
    r"\b_Bool\b": "bool",
    r"\b(float|double) _Complex\b": r"df_complex<\1>",
    r"\b__(real|imag)__ (\w+)": r"\2.\1",
    r"\*restrict\b": "*__restrict__",
    r"^static inline\b": "__device__ inline",
    r"\b__builtin_constant_p\(\w+\)": "true",  # the test beside it is far cheaper than a division
    r"\b__builtin_complex\b": "df_complex_of",
    r'\b__builtin_(nanf?|inff?)\((?:"")?\)': r"df_\1()",
    r"\b__builtin_ctzll\b": "df_trailing_zeros",
    r"\b__builtin_copysign\(0,": "copysign(0.0,",
    r"\b__builtin_": "",
}
_NATIVE_ATOMICS = {
    "add": "float32 float64 complex64 complex128 int32 uint32 int64 uint64",
    **dict.fromkeys(("minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor"), "int32 uint32 int64 uint64"),
}


def respelled(text: str) -> str:
    """A line of GNU C in CUDA C++. No name of a user's can match: those start with a letter and end in `_`."""
    if "_" not in text and "restrict" not in text:
        return text
    text = re.sub(_COMPLEX_CALL, _complex_function, text)
    for pattern, replacement in _SPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _complex_function(call: re.Match[str]) -> str:
    if call[1] not in _COMPLEX_FUNCTIONS:
        name = re.sub("^a", "arc", call[1])
        raise UnsupportedError(
            f"{name} of a complex number cannot run on a GPU. Compile for the CPU, or use exp and log."
        )
    return f"df_c{call[1]}"


def wrapping_body(name: str, dtype: DType) -> str | None:
    """NVRTC has no `-fwrapv`, so integers that C++ would compute with as signed ones are made unsigned."""
    if name not in _WRAPPING or not (dtype.kind == "i" or dtype.name == "uint16"):
        return None
    return f"return {_WRAPPING[name].replace('a', f'(uint{max(32, 8 * dtype.itemsize)}_t)a')};"


def without_signed_negation(helper: str) -> str:
    """For a helper of signed integers: `-a` overflows for the least of them."""
    return re.sub(r"(?<=[?:] )-([ab])\b", r"df_negated(\1)", helper)


def has_native_atomic(reduction: str, dtype: DType) -> bool:
    return dtype.name in _NATIVE_ATOMICS.get(reduction, "").split()


def has_atomic(reduction: str, dtype: DType) -> bool:
    """Any reduction of up to 8 bytes can be made by compare-and-swap."""
    return dtype.itemsize <= 8 or has_native_atomic(reduction, dtype)
