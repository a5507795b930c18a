"""The UEA/UCR protocol."""

import json
import sys

import numpy as np
import pytest

from flowpath_train.paper import uea
from flowpath_train.paper.archive import read_only_set, split, stretched, with_values_removed
from flowpath_train.paper.rows import RECIPES, Rows

RECIPE = "settings.hidden = 16\nsettings.steps = {}\nrows.flow = {{}}\nrows.plain.path = 'spline'"


def test_both_files_of_a_set_are_read_with_their_missing_values(archive, waves):
    X, y = read_only_set(archive)
    np.testing.assert_allclose(X, waves[0], atol=1e-6)
    np.testing.assert_array_equal(y, waves[1])


@pytest.mark.parametrize(
    ("name", "shape", "has_gaps"),
    [
        ("PickupGestureWiimoteZ", (100, 1, 361), False),
        ("ShakeGestureWiimoteZ", (100, 1, 385), False),
        ("DodgerLoopDay", (158, 1, 288), True),
    ],
)
def test_real_sets_have_the_papers_sizes(real_data, name, shape, has_gaps):
    pytest.importorskip("aeon")
    X, _ = read_only_set(real_data("uea") / name)
    assert (X.shape, np.isnan(X).any()) == (shape, has_gaps)


def test_padding_is_stretched_away_and_a_real_gap_is_kept():
    padded, gappy = np.array([[0, 2, np.nan]]), np.array([[1, np.nan, 3]])
    assert stretched([padded, np.ones((1, 3))])[0].tolist() == [[0, 1, 2]]
    np.testing.assert_array_equal(stretched([padded, gappy]), [padded, gappy])


def test_each_channel_loses_exactly_its_share_at_places_of_its_own():
    gone = np.isnan(with_values_removed(np.ones((3, 2, 50), np.float32), 0.3, seed=0))
    assert (gone.sum(-1) == 15).all()
    assert len(np.unique(gone.reshape(6, -1), axis=0)) == 6


def test_the_split_is_70_15_15_with_no_case_twice():
    parts = split(np.arange(100) % 10, seed=3)
    assert [len(part) for part in parts] == [70, 15, 15]
    assert sorted(np.concatenate(parts)) == list(range(100))


def test_the_best_flow_is_chosen_by_validation_and_never_by_test():
    def row(loss, chance):
        scores = {"validation_loss": loss, "accuracy": float(chance > 0.5), "truth": [1]}
        return np.array([[[scores | {"chances": [[1 - chance, chance]]}]]])

    found = uea.accuracies({"resnet": row(2, 0.9), "gru": row(1, 0.4), "coupling": row(3, 0.4)})
    assert (found[uea.BEST_FLOW].item(), found[uea.ALL_FLOWS].item()) == (0, 1)


def test_the_papers_figure_is_shown_only_beside_a_whole_domain():
    sets = uea.DOMAINS["Motion and HAR"]
    assert "0.733" in uea.tables({"spline": np.ones((2, 6, 4))}, sets, uea.MISSING)
    assert "0.733" not in uea.tables({"spline": np.ones((2, 5, 4))}, sets[:5], uea.MISSING)


def test_a_stopped_run_resumes_and_a_changed_recipe_runs_afresh(train_command, archive, tmp_path):
    recipe, out = tmp_path / "recipe.toml", tmp_path / "out"
    recipe.write_text(RECIPE.format(30))
    line = "paper", "uea", archive, "--out", out, "--config", recipe, "--seeds", 2, "--missing", 30
    table = train_command(*line)
    cut, lost, *kept = sorted(out.iterdir())
    assert len(kept) == 2
    assert np.mean([json.loads(file.read_text())["scores"]["accuracy"] for file in kept]) > 0.8
    written = [file.read_text() for file in kept]
    cut.write_text(cut.read_text()[:30])
    lost.unlink()
    assert train_command(*line) == table
    assert [file.read_text() for file in kept] == written

    recipe.write_text(RECIPE.format(1))
    assert train_command(*line) != table


@pytest.mark.parametrize("name", ["paper-uea", "paper-pamap2", "paper-dsads"])
def test_the_shipped_recipes_give_distinct_classifiers(name):
    recipe = Rows.read(RECIPES / f"{name}.toml")
    assert len({repr(recipe.classifier(row)) for row in recipe.rows}) == len(recipe.rows) > 1


@pytest.mark.parametrize(
    ("options", "recipe", "message"),
    [
        (["--set", "Ripples"], "", 'no set "Ripples". Choose from: Waves'),
        (["--row", "lstm"], "", 'no row "lstm". Choose from: flowpath'),
        ([], "settings.width = 3", 'no setting "width"'),
        ([], "sets.Waves.solver = 'leapfrog'", "Choose from: euler"),
        ([], "rows = {}", "not a recipe"),
        ([], "not toml", "not a recipe"),
    ],
)
def test_a_mistake_gets_one_message(train_command, archive, tmp_path, options, recipe, message):
    (tmp_path / "recipe.toml").write_text(recipe)
    line = "paper", "uea", archive, "--out", tmp_path, "--config", tmp_path / "recipe.toml"
    assert message in train_command(*line, *options, fails=True)


def test_a_folder_with_no_set_or_half_a_set_is_explained(train_command, archive, tmp_path):
    line = "paper", "uea", tmp_path, "--out", tmp_path
    assert "holds no UEA/UCR data set" in train_command(*line, fails=True)
    (tmp_path / "Waves_TRAIN.ts").write_text((archive / "Waves/Waves_TRAIN.ts").read_text())
    assert "Waves_TEST.ts cannot be read" in train_command(*line, fails=True)


def test_without_aeon_the_message_names_the_extra(train_command, archive, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "aeon.datasets", None)
    assert "[train,paper]" in train_command("paper", "uea", archive, "--out", tmp_path, fails=True)
