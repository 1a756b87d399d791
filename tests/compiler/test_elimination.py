"""Fourier-Motzkin elimination gives up before a step that would be too large."""

from dataflow.compiler.algebra import linear, var


def test_a_step_with_too_many_pairs_is_not_taken(monkeypatch):
    made, reduced = [], linear.reduced
    monkeypatch.setattr(linear, "reduced", lambda value: made.append(value) or reduced(value))
    x, y = var("x"), var("y")
    polygon = [x * a + y * b * k + 1000 for a in (1, -1) for b in (1, -1) for k in range(1, 50)]
    assert not linear.infeasible(polygon)
    assert len(made) < 2 * len(polygon)
    assert linear.infeasible([x - y - 1, y - x])
