"""The enumerations that describe maps, containers and code. Users find them in `dataflow.dtypes`."""

from __future__ import annotations

from enum import Enum, auto


class ScheduleType(Enum):
    """How a map runs. No schedule changes its result. Those after the first four are hints, and run as `Default`."""

    Default = auto()
    """On threads where that is safe and the work is worth it."""
    Sequential = auto()
    """In order, on one thread."""
    CPU_Multicore = auto()
    """On threads where that is safe, however little work there is."""
    Unrolled = auto()
    """In order, with the C compiler asked to unroll it."""
    CPU_Persistent = auto()
    SVE_Map = auto()
    GPU_Default = auto()
    GPU_Device = auto()
    GPU_ThreadBlock = auto()
    GPU_ThreadBlock_Dynamic = auto()
    GPU_Persistent = auto()
    FPGA_Device = auto()
    MPI = auto()
    """Refused, since it asks each process to run only a part of the map."""

    @property
    def effective(self) -> ScheduleType:
        """The one of the first four that the compiler follows."""
        return self if self.value <= ScheduleType.Unrolled.value else ScheduleType.Default


class StorageType(Enum):
    """Where a container should live. A hint: the target and the size decide."""

    Default = auto()
    Register = auto()
    CPU_Heap = auto()
    CPU_Pinned = auto()
    CPU_ThreadLocal = auto()
    GPU_Global = auto()
    GPU_Shared = auto()
    FPGA_Global = auto()
    FPGA_Local = auto()
    FPGA_Registers = auto()


class AllocationLifetime(Enum):
    """How long a transient lives."""

    Scope = auto()
    """As long as the innermost map that holds all its uses, or else as long as its graph."""
    State = auto()
    """The same as `Scope`."""
    SDFG = auto()
    """As long as its graph."""
    Global = auto()
    """For the whole call, even in a nested graph."""
    Persistent = auto()
    """As long as the compiled function, so it keeps its values from call to call."""
    External = auto()
    """As `Persistent`, in memory that the caller gives to `set_workspace`."""


class Language(Enum):
    """The language of a tasklet."""

    Python = auto()
    CPP = auto()


class DeviceType(Enum):
    CPU = auto()
    GPU = auto()
    FPGA = auto()


class ReductionType(Enum):
    """The reductions that have a name."""

    Custom = auto()
    Min = auto()
    Max = auto()
    Sum = auto()
    Product = auto()
    Logical_And = auto()
    Bitwise_And = auto()
    Logical_Or = auto()
    Bitwise_Or = auto()
    Logical_Xor = auto()
    Bitwise_Xor = auto()
    Min_Location = auto()
    Max_Location = auto()
    Exchange = auto()
    Sub = auto()
    Div = auto()


class TilingType(Enum):
    """Whether a tiling is given the size of a tile or the number of tiles."""

    Normal = auto()
    CeilRange = auto()
    NumberOfTiles = auto()


class OMPScheduleType(Enum):
    """How threads should share a map's iterations. A hint."""

    Default = auto()
    Static = auto()
    Dynamic = auto()
    Guided = auto()


class InstrumentationType(Enum):
    """What should be measured. A hint: nothing is."""

    No_Instrumentation = auto()
    Timer = auto()
    PAPI_Counters = auto()
    GPU_Events = auto()
