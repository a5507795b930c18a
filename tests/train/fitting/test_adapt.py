from dataclasses import replace

import pytest
import torch

from flowpath_edge import FlowPathError, Labeller
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.recording import Span
from flowpath_edge.readings.simulated import GAITS, Gait, simulate
from flowpath_edge.runtime.folder import load_model
from flowpath_train.fitting.adapt import adapt
from tests.support import SENSORS, run

OWN_WAY = {"shuffle": "running", "walking": "walking", "still": "still"}


@pytest.fixture(autouse=True)
def shuffle(monkeypatch):
    """This wearer's run is a stooping shuffle, which the model takes for a walk."""
    monkeypatch.setitem(GAITS, "shuffle", Gait(1.15, 1.0, 0.3, 2, 0.0, 0.15))


def unusual(gaits, seed):
    recording = simulate([(gait, 20) for gait in gaits], sensors=SENSORS, seed=seed)
    return replace(
        recording, spans=tuple(x._replace(label=OWN_WAY[x.label]) for x in recording.spans)
    )


def share_right(model, gait):
    labels = list(Labeller(model).label_recording("eve", [unusual([gait], seed=2)]))
    return sum(label.label == OWN_WAY[gait] for label in labels) / len(labels)


def test_adapting_learns_a_wearer_s_own_way_and_keeps_the_class_left_out(model_path, tmp_path):
    write_recording(unusual(["shuffle", "walking"], seed=1), tmp_path / "eve.csv")
    done = run("train", "adapt", model_path, tmp_path / "eve.csv", "--out", tmp_path / "eve")
    assert "not adapted: still" in done.stderr
    assert share_right(model_path, "shuffle") < 0.5
    assert min(share_right(tmp_path / "eve", gait) for gait in OWN_WAY) > 0.9
    assert load_model(tmp_path / "eve").manifest.training["people"] == ["ana", "ben", "cy", "eve"]


@pytest.mark.parametrize(
    ("labels", "cause"), [(["still", "rowing"], 'no class "rowing"'), (["still"], "at least two")]
)
def test_labels_that_cannot_adapt_the_model_are_refused(model_path, tmp_path, labels, cause):
    spans = tuple(Span(at * 10**6, (at + 1) * 10**6, label) for at, label in enumerate(labels))
    people = {"eve": [replace(unusual(["still"], 0), spans=spans)]}
    with pytest.raises(FlowPathError, match=cause):
        adapt(load_model(model_path), people, tmp_path / "eve", torch.device("cpu"))


def test_the_general_model_is_never_replaced(model_path):
    with pytest.raises(FlowPathError, match="new folder"):
        adapt(load_model(model_path), {}, model_path, torch.device("cpu"))
