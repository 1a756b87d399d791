"""The attributes that change no result, but that a graph keeps. DaCe's files have them under the same names."""

from enum import Enum
from typing import Any

from dataflow import data, nodes
from dataflow.dtypes import OMPScheduleType, ScheduleType
from dataflow.storage.fields import Fields

_DEFAULTS: dict[type, dict[str, Any]] = {
    nodes.Map: {
        "collapse": 1, "unroll_factor": 0, "omp_num_threads": 0, "omp_chunk_size": 0,
        "omp_schedule": OMPScheduleType.Default,
    },
    nodes.NestedSDFG: {"no_inline": False, "unique_name": "", "schedule": ScheduleType.Default},
    data.Array: {"alignment": 0, "may_alias": False, "allow_conflicts": False, "pool": False},
}  # fmt: skip


def _defaults(part: object) -> dict[str, Any]:
    return next((defaults for kind, defaults in _DEFAULTS.items() if isinstance(part, kind)), {})


def record(part: object) -> dict[str, Any]:
    changed = {key: (getattr(part, key), type(usual)) for key, usual in _defaults(part).items()}
    return {
        key: value.name if isinstance(value, Enum) else kind(value)
        for key, (value, kind) in changed.items()
        if value is not None and value != _defaults(part)[key]
    }


def restore(part: object, fields: Fields) -> None:
    for key, usual in _defaults(part).items():
        if isinstance(usual, Enum):
            value = type(usual).__members__.get(fields.get(key, str, ""), usual)
        else:
            value = fields.get(key, type(usual), usual)
        if value != usual:
            setattr(part, key, value)
