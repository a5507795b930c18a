"""FlowPathClassifier as a scikit-learn user meets it."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from flowpath_edge.errors import FlowPathError
from flowpath_train import FlowPathClassifier
from flowpath_train.paper.archive import read_only_set, with_values_removed
from flowpath_train.paper.streamed import StreamedClassifier


def quick(kind=FlowPathClassifier, **settings):
    return kind(**{"hidden": 16, "steps": 40, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted(waves):
    return quick().fit(*waves)


def test_importing_the_package_does_not_import_torch():
    code = "import sys, flowpath_train; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_defaults_fit_basic_motions_with_half_missing(real_data):
    pytest.importorskip("aeon")
    X, y = read_only_set(real_data("uea") / "BasicMotions")
    X = with_values_removed(X, 0.5, seed=0)
    assert FlowPathClassifier(random_state=0).fit(X[:40], y[:40]).score(X[40:], y[40:]) >= 0.85


@pytest.mark.parametrize(
    "settings",
    [
        *({"path": path} for path in ("resnet", "gru", "coupling", "mlp", "spline")),
        {"solver": "midpoint", "adjoint": True, "readout": "pooled"},
        {"kind": StreamedClassifier},
    ],
    ids=str,
)
def test_every_kind_of_model_learns_which_way_a_wave_turns(waves, settings):
    X, y = waves
    assert quick(**settings).fit(X[:28], y[:28]).score(X[28:], y[28:]) > 0.9


def test_it_works_in_a_pipeline_under_cross_validation_with_unequal_lengths(waves):
    X, y = waves
    ragged = [case[:, : 16 + at % 9] for at, case in enumerate(X)]
    pipeline = make_pipeline(FunctionTransformer(lambda cases: [-one for one in cases]), quick())
    assert cross_val_score(pipeline, ragged, y, cv=2, error_score="raise").mean() > 0.85


def test_a_grid_search_may_use_numpy_values_and_picks_the_rate_that_learns(waves):
    grid = {"learning_rate": np.array([1e-7, 1e-2]), "hidden": np.array([16])}
    found = GridSearchCV(quick(), grid, cv=2, refit=False, error_score="raise").fit(*waves)
    assert found.best_params_["learning_rate"] == 1e-2


def test_classes_that_differ_only_in_their_times_are_told_apart_through_a_time_channel():
    y = np.arange(40) % 2
    ramp = np.linspace(0, 1, 12)
    X = np.array(
        [[1.7e9 + 60 * at + ramp ** (3 if label else 1), ramp] for at, label in enumerate(y)]
    )
    assert cross_val_score(quick(time_channel=0), X, y, cv=2, error_score="raise").min() > 0.9


def test_classes_that_differ_only_in_how_often_they_are_observed_need_intensity():
    y = np.arange(40) % 2
    X = np.where(np.random.default_rng(0).random((40, 30)) < 0.2 + 0.6 * y[:, None], np.nan, 1.0)
    assert quick(intensity=True, variation=0).fit(X, y).score(X, y) > 0.9
    assert quick(variation=0).fit(X, y).score(X, y) == 0.5


def test_the_unit_origin_and_order_of_times_do_not_matter(waves, fitted):
    X, y = waves
    order = np.random.default_rng(0).permutation(24)
    times = 1.7e9 + 0.25 * order
    timed = quick().fit(X[..., order], y, times=times)
    found = timed.predict_proba(X[..., order], np.tile(times, (40, 1)))
    np.testing.assert_allclose(found, fitted.predict_proba(X), atol=1e-4)


def test_a_cases_prediction_does_not_depend_on_the_others(waves, fitted):
    cases = [waves[0][0][:, :9], waves[0][1], np.full((2, 50), np.nan), np.ones((2, 1))]
    together = fitted.predict_proba(cases)
    np.testing.assert_allclose(together.sum(1), 1)
    alone = [fitted.predict_proba([case])[0] for case in cases]
    np.testing.assert_allclose(together, alone, atol=1e-5)


def test_a_seed_repeats_a_fit_and_touches_neither_the_data_nor_torchs_own_seed(waves):
    X, y = waves
    state, given = torch.get_rng_state(), X.astype(np.float32)
    first, again, other = (
        quick(steps=4, faults=0.5, random_state=seed).fit(given, y).predict_proba(given)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(given, X.astype(np.float32))


def test_patience_stops_early_and_keeps_the_best_epoch(waves):
    X, y = waves
    model = quick(steps=None, patience=3).fit(X, y, validation=(X, y[::-1]))
    losses = [epoch["validation_loss"] for epoch in model.history_]
    assert len(losses) == np.argmin(losses) + 4
    assert log_loss(y[::-1], model.predict_proba(X)) == pytest.approx(min(losses), abs=1e-5)


def test_patience_holds_out_cases_of_its_own_if_it_is_given_none(waves):
    assert "validation_loss" in quick(steps=2, patience=1).fit(*waves).history_[0]


def test_a_saved_classifier_predicts_the_same(waves, fitted, tmp_path):
    fitted.save(tmp_path / "model.safetensors")
    loaded = FlowPathClassifier.load(tmp_path / "model.safetensors")
    assert loaded.get_params() == fitted.get_params()
    assert np.array_equal(loaded.predict_proba(waves[0]), fitted.predict_proba(waves[0]))
    assert np.array_equal(loaded.predict(waves[0]), fitted.predict(waves[0]))


def test_a_fitted_classifier_can_pass_between_joblibs_processes(waves, fitted):
    sent = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(sent.predict_proba(waves[0]), fitted.predict_proba(waves[0]))


def test_loading_another_file_says_so(tmp_path):
    (tmp_path / "notes.txt").write_text("not a model")
    with pytest.raises(FlowPathError, match="not a saved classifier"):
        FlowPathClassifier.load(tmp_path / "notes.txt")


def test_predicting_before_fitting_is_scikit_learns_usual_error(waves):
    with pytest.raises(NotFittedError):
        quick().predict(waves[0])


X, Y = np.ones((4, 2, 5)), [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"path": "flow"}, (X, Y), "Choose from: resnet, gru"),
        ({"hidden": 0}, (X, Y), "hidden cannot be 0"),
        ({"time_channel": 2}, (X, Y), "X has 2 channels"),
        ({"time_channel": 0}, (X, Y, range(5)), "Keep one"),
        ({"sensors": ["wrist"]}, (X, Y), "sensor of each channel"),
        ({"patience": 1}, (X[:2], Y[:2]), "too few cases"),
        ({"learning_rate": 1e30}, (X.cumsum(-1), Y), "Lower the learning_rate"),
        ({}, ([], []), "no cases"),
        ({}, (X[..., None], Y), r"shape \(2, 5, 1\)"),
        ({}, ([X[0], X[1, :1]], Y[:2]), "Case 1 of X has 1 channels"),
        ({}, (X * np.inf, Y), "infinity"),
        ({}, (X * np.nan, Y), "Every value"),
        ({}, ([["a"], ["b"]], Y[:2]), "not an array of real numbers"),
        ({}, (X, Y[:3]), "4 cases and y has 3"),
        ({}, (X, [0] * 4), "one class"),
        ({}, (X, Y, range(4)), "one time for each sample"),
        ({}, (X, Y, np.ones((3, 5))), "3 rows"),
        ({}, (X, Y, [0, 1, 2, 3, np.nan]), "a time to each observed value"),
    ],
)
def test_bad_input_to_fit_is_a_value_error_that_names_the_cause(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(*arguments)


def test_predicting_on_data_unlike_the_training_data_is_refused(waves, fitted):
    with pytest.raises(ValueError, match="24 channels"):
        fitted.predict(waves[0].swapaxes(1, 2))
    with pytest.raises(ValueError, match="fitted without times"):
        fitted.predict(waves[0], np.arange(24))
