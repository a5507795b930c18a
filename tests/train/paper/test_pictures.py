"""The paper's pictures."""

import numpy as np
import pytest
from matplotlib.image import imread

from flowpath_edge.errors import FlowPathError
from flowpath_train import FlowPathClassifier
from flowpath_train.paper.pictures import Curve, draw, in_data_units


def are_drawn(files):
    return len(files) == 3 and all(imread(file)[..., :3].std() > 0.05 for file in files)


def test_a_path_that_keeps_all_of_the_data_is_read_back_exactly_through_the_gaps():
    rng = np.random.default_rng(0)
    time, data = np.arange(30), rng.normal(size=(2, 30))
    observed = Curve(time, np.where(rng.random(data.shape) < 0.5, np.nan, data))
    path = Curve(time, rng.normal(size=(5, 2)) @ data + 3)
    np.testing.assert_allclose(in_data_units(path, observed), data, atol=1e-6)


def test_a_spline_models_path_is_the_data_at_its_own_times(waves):
    X, y = np.nan_to_num(waves[0]), waves[1]
    times = np.arange(24.0) ** 2
    model = FlowPathClassifier(path="spline", steps=1).fit(X, y, times)
    time, path = model.learned_path(X, times)
    np.testing.assert_allclose(time[0], times, atol=1e-3)
    assert np.corrcoef(path[:, 1].ravel(), X[:, 0].ravel())[0, 1] == pytest.approx(1)


def test_a_constant_channel_is_drawn_and_an_unobserved_one_is_refused(tmp_path):
    time = np.arange(20.0)
    observed = Curve(time, np.array([np.sin(time), 0 * time, np.nan * time]))
    paths = {"flow": Curve(time, np.sin(time)[None])}
    assert are_drawn(draw(observed, paths, tmp_path))
    with pytest.raises(FlowPathError, match=r"are \[0, 1\]"):
        draw(observed, paths, tmp_path, channels=[2])


def test_the_command_trains_a_flow_and_an_mlp_and_can_draw_them_again(
    train_command, archive, tmp_path
):
    line = "paper", "pictures", archive / "Waves", "--out", tmp_path, "--missing", 10
    assert are_drawn(train_command(*line).splitlines())
    assert FlowPathClassifier.load(tmp_path / "mlp.safetensors").path == "mlp"
    again = "--model", tmp_path / "flow.safetensors", "--channel", 1
    assert are_drawn(train_command(*line, *again).splitlines())
    assert "from 0 to 5" in train_command(*line, "--case", 6, fails=True)


def test_a_streaming_model_is_drawn_on_a_recording(
    train_command, model_path, simulated_data, tmp_path
):
    line = "paper", "pictures", simulated_data / "dee" / "day.parquet", "--out", tmp_path
    assert "needs a streaming model" in train_command(*line, fails=True)
    line += "--model", model_path
    assert are_drawn(train_command(*line, "--sensor", "wrist", "--channel", 0).splitlines())
    assert "Choose from: ankle, wrist" in train_command(*line, "--sensor", "hip", fails=True)
