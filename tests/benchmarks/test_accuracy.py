"""The accuracy benchmark, on simulated people."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.cases import USUAL_FOLD, Case
from benchmarks.accuracy.peers.contest import Contest
from benchmarks.accuracy.peers.convolutional import CNN, DeepConvLSTM
from benchmarks.accuracy.peers.forest import Forest
from benchmarks.accuracy.peers.gru import GRU
from benchmarks.accuracy.peers.streams import damaged
from benchmarks.accuracy.peers.window_flowpath import SmallFlowPath
from benchmarks.accuracy.results import Results
from benchmarks.accuracy.tables import tables
from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.runtime.folder import load_model
from flowpath_train.data.folder import read_folder
from flowpath_train.fitting.recipe import Recipe
from flowpath_train.scoring.evaluate import Bench
from flowpath_train.scoring.metrics import Scores


def cells(text, first):
    """Return the other cells of the first table row that begins with this one."""
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return next(row[1:] for row in rows if row[:1] == [first])


@pytest.fixture(scope="module")
def people(simulated_data):
    return read_folder(simulated_data)


@pytest.fixture(scope="module")
def contest(people):
    return Contest({"ana": people["ana"]}, {"dee": people["dee"]}, Recipe(), seed=3)


def test_the_benchmark_runs_only_what_is_missing_and_prints_all_results(simulated_data, tmp_path):
    shutil.copytree(simulated_data, tmp_path / "data/simulated")
    (tmp_path / "data/simulated/recipe.toml").write_text('test_people = ["dee"]')
    out = tmp_path / "out"

    def benchmark(options):
        line = [str(tmp_path / "data"), "--out", str(out), "--set", "simulated", *options.split()]
        return CliRunner().invoke(main, line, catch_exceptions=False)

    benchmark("--entrant forest --seed 0 --updates 10")
    kept = {file: file.stat().st_mtime_ns for file in out.rglob("*.json")}
    printed = benchmark("--entrant forest --entrant gru --seed 0 --updates 10")

    assert printed.stderr.count("Running") == 1
    assert kept == {file: file.stat().st_mtime_ns for file in kept}
    for name in ("forest", "gru"):
        result = json.loads((out / name / "simulated-test-0.json").read_text())
        clean = result["faults"]["clean"]["macro_f1"]
        assert clean > 50
        assert cells(printed.stdout, name)[:2] == ["1", f"{clean:.1f}"]
    assert benchmark("--tables").stdout == printed.stdout
    assert "was made with 10 updates" in benchmark("--entrant forest --seed 0").stderr


def test_errors_are_compared_with_the_best_windowed_peer_of_each_set(tmp_path):
    f1 = {"a": {"ours": 90, "cnn": 80, "forest": 60}, "b": {"ours": 70, "cnn": 50, "forest": 75}}
    for name, scores in f1.items():
        for entrant, score in (scores | {"gru": 99}).items():
            faults = dict.fromkeys(FAULTS, Scores(score, score, 1.0, 2.0, 3.0, 0.1, 0.0))
            case = Case(entrant, tmp_path / name, USUAL_FOLD, 0, tmp_path)
            case.kept(case.file, partial(dict, faults=faults, updates=1, training_cpu=1))
    assert cells(tables(Results(tmp_path, {})), "mean")[-1] == f"{(10 / 20 + 30 / 25) / 2:.2f}"


def test_peers_are_scored_on_the_very_readings_that_our_model_is(contest, people, model_path):
    (ours,) = Bench(load_model(model_path), {"dee": people["dee"]}, 3).damaged(FAULTS["field"])
    (theirs,) = damaged(contest.streams, FAULTS["field"], 3)
    assert ours.spans == theirs.spans
    for name, readings in ours.sensors.items():
        np.testing.assert_array_equal(readings.time, theirs.sensors[name].time)
        np.testing.assert_array_equal(readings.values, theirs.sensors[name].values)


@pytest.mark.parametrize("kind", [CNN, DeepConvLSTM, Forest, SmallFlowPath, GRU])
def test_a_peer_reads_its_own_step_and_nothing_later(contest, kind):
    peer = kind(contest.inputs, 10_000 if kind is GRU else 10)
    peer.learn(contest.lessons(peer, 2), 2)
    values = np.random.default_rng(0).normal(size=(150, 1, 12)).astype(np.float32)
    changed = np.concatenate([values[:100], 20 * values[100:]])
    steps = torch.arange(30)
    first, second = (
        peer.probabilities(contest.inputs(x, np.ones_like(x)), steps, 0 * steps)
        for x in (values, changed)
    )
    assert torch.equal(first[:20], second[:20])
    assert not torch.equal(first[20], second[20])
