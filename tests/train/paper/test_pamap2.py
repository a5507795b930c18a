"""The PAMAP2 protocol."""

import json
from pathlib import Path

import numpy as np
import pytest

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.recording import SECOND, Readings, Recording, Span
from flowpath_train.paper.archive import Examples
from flowpath_train.paper.pamap2 import random_split, split_by_people, with_channels_dropped
from flowpath_train.paper.windows import Windows, cut_windows, read_raindrop
from tests.support import wearer


@pytest.fixture
def recipe(tmp_path):
    file = tmp_path / "recipe.toml"
    file.write_text("[settings]\nhidden = 16\nsteps = 40\nknots = 24\nvariation = 0\nfaults = 0.5")
    return "--config", file, "--seeds", 1, "--out", tmp_path / "out"


@pytest.fixture
def raindrop(tmp_path):
    folder = tmp_path / "PAMdata"
    (folder / "processed_data").mkdir(parents=True)
    (folder / "splits").mkdir()
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    values = (1 + y[:, None, None]) * (rng.random((30, 600, 17)) < 0.4).astype(float)
    np.save(folder / "processed_data/PTdict_list.npy", values)
    np.save(folder / "processed_data/arr_outcomes.npy", y[:, None].astype(float))
    np.save(folder / "splits/PAM_split_1.npy", np.array(np.split(np.arange(30), [20, 24]), object))
    return folder


def results(tmp_path):
    return [json.loads(file.read_text()) for file in sorted(tmp_path.glob("out/*.json"))]


def test_windows_overlap_by_half_hold_one_activity_and_lose_60_percent():
    count = np.arange(2100)
    wrist = Readings(("a", "b"), count * 10_000, np.stack([count, -count], 1).astype(np.float32))
    spans = Span(0, 12 * SECOND, "sitting"), Span(12 * SECOND, 21 * SECOND, "walking")
    recording = Recording("day", {"wrist": wrist}, spans)
    (X, y), people, sensors, _ = cut_windows({"ana": [recording]})
    assert y.tolist() == ["sitting"] * 3 + ["walking"] * 2
    assert (people.tolist(), sensors) == (["ana"] * 5, ["wrist"] * 2)
    assert (np.isnan(X).sum(-1) == 360).all()
    whole = np.add.outer([0, 300, 600, 1200, 1500], np.arange(600))
    assert np.nanmax(np.abs(X - np.stack([whole, -whole], 1))) == 0


def test_only_the_commonest_activities_are_kept_if_asked():
    assert set(cut_windows({"ana": [wearer(100, each=20)]}, 2).examples.y) == {"walking", "running"}


def test_spans_shorter_than_a_window_are_explained():
    with pytest.raises(FlowPathError, match=r"600 samples \(12 s\)"):
        cut_windows({"ana": [wearer(30)]})


def test_four_seeds_test_everyone_once_and_nobody_is_on_two_sides():
    people = np.repeat(list("12345678"), 5)
    windows = Windows(Examples(np.zeros((40, 1, 1)), np.zeros(40)), people)
    tested = []
    for seed in range(4):
        sides = [set(people[cases]) for cases in split_by_people(windows, seed)]
        assert [len(side) for side in sides] == [5, 1, 2]
        assert set.union(*sides) == set(people)
        tested += sorted(sides[-1])
    assert "".join(tested) == "78563412"
    assert [len(cases) for cases in random_split(windows, 0)] == [32, 4, 4]


def test_each_case_loses_whole_channels_of_its_own():
    gone = np.isnan(with_channels_dropped(np.ones((20, 17, 3), np.float32), 50, seed=0))
    assert (gone.all(-1).sum(1) == 9).all()
    assert gone.sum() == 20 * 9 * 3
    assert len(np.unique(gone, axis=0)) > 15


def test_a_data_folder_is_scored_on_both_splits(train_command, recipe, tmp_path):
    for seed, person in enumerate("abc"):
        (tmp_path / "data" / person).mkdir(parents=True)
        write_recording(wearer(90, seed=seed, each=30), tmp_path / "data" / person / "day.parquet")
    tables = train_command("paper", "pamap2", tmp_path / "data", *recipe)
    assert "Random split" in tables
    assert "Unseen people" in tables
    people, random = results(tmp_path)
    assert f"{people['scores']['f1_50']:.1f}" in tables
    assert random["scores"]["f1_0"] > 60


def test_raindrops_arrays_are_scored_on_their_own_split(train_command, raindrop, recipe, tmp_path):
    windows = read_raindrop(raindrop)
    assert np.isnan(windows.examples.X).mean() == pytest.approx(0.6, abs=0.01)
    assert random_split(windows, 0)[-1].tolist() == list(range(24, 30))
    assert "Unseen people" not in train_command("paper", "pamap2", raindrop, *recipe)
    assert [one["scores"]["accuracy_0"] for one in results(tmp_path)] == [100]
    refusal = train_command("paper", "pamap2", raindrop, *recipe, "--split", "people", fails=True)
    assert "three people" in refusal


def test_a_split_file_that_holds_more_than_arrays_is_refused(raindrop):
    np.save(raindrop / "splits/PAM_split_1.npy", np.array([Path("a")] * 3))
    with pytest.raises(FlowPathError, match="pickled pathlib"):
        read_raindrop(raindrop)


def test_the_protocol_runs_on_raw_pamap2(train_command, real_data, recipe, tmp_path):
    tables = train_command("paper", "pamap2", real_data("pamap2-excerpts"), *recipe)
    assert results(tmp_path)[0]["scores"]["accuracy_0"] > 80
    assert train_command("paper", "pamap2", real_data("pamap2-excerpts"), *recipe) == tables
