import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from flowpath_edge import Labeller
from flowpath_edge.pipeline.labels import NOVEL
from flowpath_edge.readings.simulated import simulate
from flowpath_train.data.corpus import NO_CLASS, UNLABELLED
from flowpath_train.fitting.doubt import platt
from flowpath_train.fitting.objective import summed_loss
from tests.support import SENSORS


def labels(model, gait):
    recording = simulate([(gait, 30)], sensors=SENSORS, seed=5)
    return list(Labeller(model).label_recording("eve", [recording]))[10:]


@pytest.mark.parametrize("gait", ["still", "walking", "running"])
def test_a_new_wearer_s_known_activities_are_not_doubted(model_path, gait):
    given = labels(model_path, gait)
    assert np.mean([(x.label, x.status) == (gait, "ok") for x in given]) > 0.9


def test_an_activity_that_training_never_had_is_unsure(model_path):
    given = labels(model_path, "jumping")
    assert np.mean([(x.status, x.reason) == ("unsure", NOVEL) for x in given]) > 0.8


@pytest.mark.parametrize(("slope", "shift"), [(1, 0), (0.6, 0), (1.3, 0.5), (1, -1)])
def test_calibration_finds_how_confidence_relates_to_being_right(slope, shift):
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.2, 0.99, 20_000)
    chance = expit(slope * logit(confidence) + shift)
    found = platt(confidence, rng.random(len(chance)) < chance)
    assert found == pytest.approx((slope, shift), abs=0.15)


def test_time_of_no_class_teaches_even_odds_and_unlabelled_time_nothing():
    logits = torch.tensor([[[2.0, 0, 0]] * 3], requires_grad=True)
    summed_loss(logits, torch.tensor([[1, NO_CLASS, UNLABELLED]])).backward()
    targets = (logits.softmax(-1) - logits.grad)[0].tolist()
    assert targets[0] == pytest.approx([0, 1, 0], abs=0.02)
    assert targets[1] == pytest.approx([1 / 3] * 3)
    assert not logits.grad[0, 2].any()
