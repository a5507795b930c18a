import msgspec
import pytest

from flowpath_edge.pipeline.labels import NOVEL, Condition, Decision, Judge
from flowpath_edge.runtime.folder import load_model
from flowpath_edge.runtime.manifest import Doubt


def decided(steps, **doubt):
    """`steps` are pairs of the chance of "a", against "b", and the novelty."""
    manifest = load_model().manifest
    judge = Judge(msgspec.structs.replace(manifest, classes=("a", "b"), doubt=Doubt(**doubt)))
    decision, fine = Decision(), Condition((), False, None)
    return [
        judge.decide(decision, "s", at, [chance, 1 - chance], novelty, fine)
        for at, (chance, novelty) in enumerate(steps)
    ]


def test_a_near_tie_never_changes_the_label_and_a_clear_lead_does_at_once():
    labels = decided([(chance, 0) for chance in (0.9, 0.45, 0.55, 0.4, 0.1, 0.6)])
    assert "".join(label.label for label in labels) == "aaaabb"
    assert [label.status for label in labels[:2]] == ["ok", "unsure"]


def test_confidence_is_calibrated_in_log_odds():
    (label,) = decided([(0.9, 0)], slope=0.5, shift=-0.4055)
    assert label.confidence == pytest.approx(2 / 3, abs=1e-3)
    assert decided([(1.0, 0)], slope=0.5)[0].confidence == 1


def test_one_odd_step_is_not_novel_and_novelty_near_the_limit_does_not_flicker():
    steps = [0] * 5 + [3] + [0] * 10 + [2] * 10 + [0.9, 1.05] * 20 + [0] * 5
    marks = "".join("n" if x.reason == NOVEL else "-" for x in decided([(0.9, x) for x in steps]))
    assert marks.strip("-") == "n" * marks.count("n")
    assert (marks[:16], marks[25:66], marks[-1]) == ("-" * 16, "n" * 41, "-")
