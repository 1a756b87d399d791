# Made from exports.h by cffi, in its out-of-line ABI mode, so that no process pays for starting its C parser.
# tests/back_end/test_toolchain.py prints the new text when the two differ.
import _cffi_backend  # type: ignore[import-not-found, import-untyped, unused-ignore]

ffi = _cffi_backend.FFI(
    "codegen.exports",
    _version=0x2601,
    _types=b"\x00\x00\x0f\x0d\x00\x00\x00\x0f\x00\x00\x0e\x0d\x00\x00\x00\x0f\x00\x00\x10\x0d\x00\x00\x1a\x01\x00\x00\x1a\x01\x00\x00\x00\x0f\x00\x00\x10\x0d\x00\x00\x10\x03\x00\x00\x09\x03\x00\x00\x00\x0f\x00\x00\x10\x0d\x00\x00\x00\x0f\x00\x00\x17\x01\x00\x00\x07\x01\x00\x00\x00\x01",
    _globals=(
        b"\x00\x00\x04\x23dataflow_append_caller",
        0,
        b"\x00\x00\x0f\x21dataflow_one_thread",
        0,
        b"\x00\x00\x02\x23dataflow_release_memory",
        0,
        b"\x00\x00\x0c\x23dataflow_routine",
        0,
        b"\x00\x00\x08\x23dataflow_run",
        0,
        b"\x00\x00\x00\x23dataflow_threads",
        0,
    ),
)
