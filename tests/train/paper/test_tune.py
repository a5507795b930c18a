"""flowpath-train tune. Ray runs in a process of its own, on the loopback address."""

import math

import pytest

from flowpath_edge.readings.files import write_recording
from flowpath_train.fitting import search
from flowpath_train.fitting.recipe import read_recipe
from flowpath_train.fitting.search_space import Space, StreamingTrials, WindowTrials
from flowpath_train.paper.rows import RECIPES, Rows
from tests.support import run, wearer

SPACE = """
model = "window"
fixed = {hidden = 16, steps = 30}
grid.learning_rate = [1e-7, 1e-6, 1e-2, 1e30]
choice.path = ["gru"]
"""


def test_a_search_finds_the_rate_that_learns_survives_a_bad_one_and_resumes(archive, tmp_path):
    pytest.importorskip("ray")
    space, out = tmp_path / "space.toml", tmp_path / "out"
    space.write_text(SPACE)
    folder = search.trials_folder(archive, Space.read(space), out, seed=0)
    scores = {"validation_loss": 12.25, "validation_accuracy": 0.0}
    search.keep_trial(folder, search.Trial({"learning_rate": 1e-6, "path": "gru"}, scores))

    table = run("train", "tune", archive, "--config", space, "--jobs", 1, "--out", out).stdout
    assert "12.25" in table
    assert "1 failed" in table
    assert len(list(folder.iterdir())) == 3
    assert Rows.read(out / "best.toml").classifier("flowpath").learning_rate == 1e-2


def test_the_window_recipe_is_the_papers_search_space():
    space = Space.read(RECIPES / "search-window.toml")
    assert math.prod(map(len, space.grid.values())) == 3 * 4 * 4
    assert space.log_uniform == {"learning_rate": (1e-4, 1e-1)}


def test_every_value_of_the_shipped_spaces_makes_a_recipe(archive, simulated_data):
    for name, trials in (
        ("window", WindowTrials(archive, 0)),
        ("streaming", StreamingTrials(simulated_data, 0)),
    ):
        settings = list(Space.read(RECIPES / f"search-{name}.toml").extremes())
        assert len({trials.recipe(one) for one in settings}) > 8


def test_a_streaming_trial_scores_a_recipe_that_fit_reads(simulated_data, tmp_path):
    settings = {"model.width": 16, "model.layers": 1, "training.updates": 40, "training.steps": 30}
    trials = StreamingTrials(simulated_data, 0)
    (tmp_path / "best.toml").write_text(trials.recipe(settings))
    assert read_recipe(simulated_data, tmp_path / "best.toml").model.width == 16
    scores = trials.score(settings, "cpu")
    assert scores[trials.metric] == pytest.approx((scores["clean"] + scores["field"]) / 2)
    assert scores["clean"] > 50


def test_window_trials_on_a_data_folder_never_read_its_test_people(tmp_path):
    for seed, person in enumerate("abcd"):
        (tmp_path / person).mkdir()
        write_recording(wearer(45, seed=seed, each=15), tmp_path / person / "day.parquet")
    (tmp_path / "d" / "day.parquet").write_text("unreadable")
    (tmp_path / "recipe.toml").write_text('test_people = ["d"]')
    trials = WindowTrials(tmp_path, 0)
    assert (len(trials.train.y), len(trials.validation.y)) == (6, 3)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ('model = "window"', "no [grid]"),
        ('model = "window"\ngrid.hidden = []', "not a search space"),
        ('model = "window"\ngrid.hidden = [8]\nfixed.hidden = 8', "two tables"),
        ('model = "window"\nlog_uniform.learning_rate = [1, 0.1]', "must rise"),
        ('model = "window"\ngrid.path = ["gru", "rnn"]', "path cannot be 'rnn'"),
        ('model = "streaming"\ngrid.width = [8]', "<section>.<name>"),
    ],
)
def test_a_bad_space_is_refused_before_ray_starts(
    train_command, archive, simulated_data, tmp_path, space, message
):
    pytest.importorskip("ray")
    (tmp_path / "space.toml").write_text(space)
    data = archive if "window" in space else simulated_data
    line = "tune", data, "--config", tmp_path / "space.toml", "--out", tmp_path
    assert message in train_command(*line, fails=True)


def test_without_ray_the_message_names_the_extra(train_command, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "find_spec", lambda name: None)
    assert "[train,tune]" in train_command("tune", tmp_path, "--out", tmp_path, fails=True)
