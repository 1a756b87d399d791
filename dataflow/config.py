"""Settings, under DaCe's keys. Most are hints: they can be set and read back, and change nothing."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

__all__ = ["Config", "set_temporary", "temporary_config"]

_HONOURED: dict[str, Any] = {
    "optimizer.automatic_simplification": True,
    "optimizer.symbolic_positive": False,
    "experimental.check_race_conditions": False,
}
_FIXED: dict[str, Any] = {"compiler.default_data_types": "Python", "call_hooks": "", "compiled_sdfg_call_hooks": ""}
"""Another value would change what a program does, and is refused."""
_LIBRARIES = "blas", "lapack", "linalg"
_HINTS: dict[str, dict[str, Any]] = {
    "": {
        "debugprint": False, "progress": True, "cache": "name", "store_history": True, "profiling": False,
        "profiling_status": True, "treps": 100, "default_build_folder": ".dacecache",
    },
    "optimizer.": {
        "autospecialize": False, "autooptimize": False, "autotile_size": 128, "autotile_partial_parallelism": True,
        "visualize_sdfv": False, "save_intermediate": False, "detect_control_flow": True,
        "match_exception": False,
    },
    "compiler.": {
        "use_cache": False, "library_prefix": "lib", "library_extension": "so", "indentation_spaces": 2,
        "build_type": "Release", "allow_shadowing": True, "codegen_lineinfo": False, "format_code": False,
        "codegen_state_struct_suffix": "_state_t", "format_config_file": "", "unique_functions": "hash",
        "allow_view_arguments": True, "inline_sdfgs": False, "max_stack_array_size": 65536, "extra_cmake_args": "",
        "cpu.executable": "", "cpu.args": "", "cpu.libs": "", "cpu.openmp_sections": False,
        "linker.executable": "", "linker.args": "", "cuda.backend": "auto", "cuda.default_block_size": "32,1,1",
        "cuda.max_concurrent_streams": 0,
    },
    "frontend.": {
        "cache_size": 32, "implicit_recursion_depth": 64, "raise_nested_parsing_errors": False,
        "verbose_errors": False, "preprocessing_passes": 5, "dont_fuse_callbacks": False,
        "typed_callbacks_only": False, "unroll_threshold": -1, "check_args": True, "avoid_wcr": False,
    },
    "testing.": {"serialization": False, "deserialize_exception": False, "serialize_all_fields": False},
    "experimental.": {"validate_undefs": True},
    **{f"library.{name}.": {"default_implementation": "pure", "override": False} for name in _LIBRARIES},
}  # fmt: skip
_OPEN_SECTIONS = ("compiler.cuda.", "compiler.fpga.", "compiler.xilinx.", "compiler.intel_fpga.", "instrumentation.")
"""Any key under these is a hint."""
_DEFAULTS = _HONOURED | _FIXED | {start + key: value for start, keys in _HINTS.items() for key, value in keys.items()}
_changed: dict[str, Any] = {}


def _key(path: tuple[str, ...]) -> str:
    key = ".".join(path)
    if key not in _DEFAULTS and not key.startswith(_OPEN_SECTIONS):
        nearest = difflib.get_close_matches(key, _DEFAULTS, 1, 0)[0]
        raise KeyError(f"there is no setting {key!r}. The nearest is {nearest!r}.")
    return key


class Config:
    """The settings of this process. A key is given in parts, as in `get("compiler", "use_cache")`, or with dots."""

    @staticmethod
    def get(*key_hierarchy: str) -> Any:
        return _changed.get(_key(key_hierarchy), Config.get_default(*key_hierarchy))

    @staticmethod
    def get_bool(*key_hierarchy: str) -> bool:
        return str(Config.get(*key_hierarchy)).lower() in ("true", "1", "y", "yes", "on", "verbose")

    @staticmethod
    def get_default(*key_hierarchy: str) -> Any:
        return _DEFAULTS.get(_key(key_hierarchy), "")

    @staticmethod
    def set(*key_hierarchy: str, value: Any = None) -> None:
        key = _key(key_hierarchy)
        if key in _FIXED and str(value).lower() != _FIXED[key].lower():
            raise NotImplementedError(f"the setting {key!r} can only be {_FIXED[key]!r}, not {value!r}")
        _changed[key] = value

    @staticmethod
    def append(*key_hierarchy: str, value: Any = None) -> Any:
        """Add to a setting, and return the sum."""
        Config.set(*key_hierarchy, value=Config.get(*key_hierarchy) + value)
        return Config.get(*key_hierarchy)

    @staticmethod
    def nondefaults() -> dict[str, Any]:
        """The settings that were changed, in nested dicts."""
        tree: dict[str, Any] = {}
        for key, value in _changed.items():
            if value != _DEFAULTS.get(key):
                *sections, name = key.split(".")
                branch = tree
                for section in sections:
                    branch = branch.setdefault(section, {})
                branch[name] = value
        return tree


@contextmanager
def set_temporary(*path: str, value: Any) -> Iterator[None]:
    """Change one setting for the length of a `with` block."""
    before = Config.get(*path)
    Config.set(*path, value=value)
    try:
        yield
    finally:
        Config.set(*path, value=before)


@contextmanager
def temporary_config() -> Iterator[None]:
    """Undo, at the end of a `with` block, whatever was set in it."""
    before = dict(_changed)
    try:
        yield
    finally:
        _changed.clear()
        _changed.update(before)
