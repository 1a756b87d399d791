"""Programs as DaCe's users write them. They import `dace`, which `dace_jobs.py` can make stand for this library."""

from dace_programs import algebra, explicit, graphs, irregular, libraries, networks, stencils, transformed
from dace_programs.registry import PROGRAMS

__all__ = ["PROGRAMS", "algebra", "explicit", "graphs", "irregular", "libraries", "networks", "stencils", "transformed"]
