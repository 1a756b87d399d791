"""What the optimiser did, what it did not do, and why."""

from __future__ import annotations

from dataclasses import dataclass, field

from dataflow.compiler.ir.nodes import Origin


@dataclass(frozen=True)
class Decision:
    action: str
    """Such as "fuse" or "tile"."""
    subject: str
    applied: bool
    reason: str

    def __str__(self) -> str:
        return f"{self.action if self.applied else 'did not ' + self.action} {self.subject}: {self.reason}"


@dataclass
class Explanation:
    decisions: list[Decision] = field(default_factory=list)

    def note(self, action: str, subject: str, reason: str, applied: bool = True) -> None:
        self.decisions.append(Decision(action, subject, applied, reason))

    def settled(self) -> Explanation:
        """Without repeats, and without the refusals that a later round overcame."""
        done = {(decision.action, decision.subject) for decision in self.decisions if decision.applied}
        last = {(d.action, d.subject, d.applied and d.reason): d for d in self.decisions}
        return Explanation([d for d in last.values() if d.applied or (d.action, d.subject) not in done])

    def __str__(self) -> str:
        lines = [f"{'+' if d.applied else '-'} {d}" for d in sorted(self.decisions, key=lambda d: not d.applied)]
        return "\n".join(lines) or "nothing to optimise"

    __repr__ = __str__


def name_of(origin: Origin) -> str:
    return origin.what if origin.place is None else f"{origin.what} ({origin.place})"
