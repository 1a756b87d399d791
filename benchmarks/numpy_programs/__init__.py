"""Programs as a scientist would write them in NumPy, in the style of the NPBench suite. None knows of a compiler."""

from numpy_programs import algebra, monte_carlo, networks, physics, signals, solvers, stencils, weather
from numpy_programs.registry import PROGRAMS, Program

__all__ = [
    "PROGRAMS", "Program", "algebra", "monte_carlo", "networks", "physics", "signals", "solvers", "stencils", "weather",
]  # fmt: skip
