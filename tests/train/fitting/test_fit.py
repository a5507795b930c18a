import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from flowpath_edge import FlowPathError, Labeller
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.recording import Readings
from flowpath_edge.readings.simulated import simulate
from flowpath_edge.runtime.folder import load_model
from flowpath_train.data.survey import survey
from flowpath_train.export.folder import load_network
from flowpath_train.fitting import trainer
from flowpath_train.fitting.fit import fit
from flowpath_train.fitting.people import split_people
from flowpath_train.fitting.recipe import Recipe, Training, read_recipe
from flowpath_train.models.streaming import Shape
from flowpath_train.scoring.evaluate import evaluate
from tests.support import run, wearer

CPU = torch.device("cpu")
TINY = Recipe(model=Shape(width=16, sensor_width=16, layers=1), training=Training(10, 4, 20))


def test_the_data_decide_the_sensors_channels_rate_and_classes(model_path):
    manifest = load_model(model_path).manifest
    assert [(s.name, len(s.channels), round(s.rate), s.gravity) for s in manifest.sensors] == [
        ("ankle", 6, 50, True),
        ("wrist", 6, 50, True),
    ]
    assert manifest.classes == ("running", "still", "walking")
    assert manifest.training["people"] == ["ana", "ben", "cy"]
    assert "held-out people" in manifest.scores["validation"]["on"]


@pytest.mark.parametrize(("rate", "tick"), [(200, 40), (25, 40), (20, 50), (10, 100), (2, 200)])
def test_a_slower_sensor_gets_longer_ticks_in_the_same_step(rate, tick):
    manifest = survey([wearer(30, rate=rate)])
    assert (manifest.tick_us, manifest.step_us) == (tick * 1000, 200_000)


@pytest.mark.parametrize(("columns", "factor"), [(slice(3), 1 / 9.81), (slice(3, 6), 57.3)])
def test_a_model_trained_in_other_units_never_converts_live_readings(caplog, columns, factor):
    recording = wearer(30)
    recording.sensors["wrist"].values[:, columns] *= factor
    assert [sensor.gravity for sensor in survey([recording]).sensors] == [True, False]
    assert '"wrist" does not look like' in caplog.text


def test_one_file_with_no_sensor_prefix_trains_and_says_what_its_score_shows(tmp_path):
    write_recording(wearer(60, sensors=[""]), tmp_path / "me.csv")
    (tmp_path / "quick.toml").write_text("[training]\nupdates = 60\nsteps = 30\n")
    arguments = "--out", tmp_path / "model", "--config", tmp_path / "quick.toml"
    done = run("train", "fit", tmp_path / "me.csv", *arguments)
    assert "nothing about a new wearer" in done.stdout
    labels = list(Labeller(tmp_path / "model").label_file(tmp_path / "me.csv"))
    assert [labels[at].label for at in (40, 90, 140)] == ["walking", "running", "still"]


def test_sensors_with_different_channels_that_only_some_people_wore_train(tmp_path):
    for person in ("ana", "ben"):
        recording = wearer(30)
        if person == "ana":
            time = recording.sensors["wrist"].time[::50]
            recording.sensors["strap"] = Readings(("heart_rate",), time, np.full((30, 1), 70, "f"))
        write_recording(recording, tmp_path / "data" / person / "day.parquet")
    model = fit(tmp_path / "data", tmp_path / "model", TINY, CPU)
    assert [sensor.name for sensor in model.manifest.sensors] == ["ankle", "strap", "wrist"]
    for person, missing in (("ana", ()), ("ben", ("strap",))):
        labels = Labeller(model.path).label_file(tmp_path / "data" / person / "day.parquet")
        assert {label.missing for label in labels} == {missing}


def test_the_only_person_who_did_a_class_is_never_held_out():
    people = {name: [wearer(30)] for name in "abcde"}
    for lone in people:
        split = split_people(people | {lone: [wearer(30), simulate([("jumping", 5)])]}, None)
        assert lone in split.training
        assert "never did jumping" in split.meaning


def test_a_test_person_s_files_are_never_opened(simulated_data, tmp_path):
    data = shutil.copytree(simulated_data, tmp_path / "data")
    (data / "cy" / "day.parquet").write_bytes(b"unreadable")
    (data / "recipe.toml").write_text('test_people = ["CY", "absent"]')
    recipe = msgspec.structs.replace(TINY, test_people=read_recipe(data, None).test_people)
    assert fit(data, tmp_path / "m", recipe, CPU).manifest.training["people"] == [
        "ana",
        "ben",
        "dee",
    ]


def test_interrupted_training_leaves_the_old_model_and_resumes_to_the_same_weights(
    simulated_data, model_path, tmp_path, monkeypatch
):
    stop_at = 7
    unbroken = fit(simulated_data, tmp_path / "unbroken", TINY, CPU)
    out = shutil.copytree(model_path, tmp_path / "out")
    update, updates = trainer.Trainer.update, []

    def interrupted(self, batches):
        updates.append(self.done)
        if len(updates) == stop_at + 1:
            raise KeyboardInterrupt
        update(self, batches)

    monkeypatch.setattr(trainer, "SAVE_EVERY", 0)
    monkeypatch.setattr(trainer.Trainer, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(simulated_data, out, TINY, CPU)
    assert load_model(out).digest == load_model(model_path).digest
    fit(simulated_data, out, TINY, CPU)
    assert updates == [*range(stop_at + 1), *range(stop_at, 10)]
    assert (out / "weights.safetensors").read_bytes() == (
        unbroken.path / "weights.safetensors"
    ).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "unbroken"]


def test_the_saved_weights_are_those_of_the_exported_step(model_path):
    model = load_model(model_path)
    first = (torch.from_numpy(x[0]) for x in (model.check.values, model.check.observed))
    _, logits = load_network(model)(torch.zeros(model.check.state.shape), *first)
    assert np.allclose(logits.detach(), model.check.logits[0], atol=1e-5)


def test_a_folder_that_holds_other_files_is_never_replaced(simulated_data, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FlowPathError, match="more than a model"):
        fit(simulated_data, tmp_path, TINY, CPU)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_recordings_with_fewer_than_two_labels_are_refused():
    with pytest.raises(FlowPathError, match='"label" column'):
        survey([replace(wearer(30), spans=())])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--test-people", "zoe"], "ana, ben, cy, dee"),
        (["--test-people", "ana,ben,cy,dee"], "Everyone"),
        (["--config", "typo.toml"], "unknown field `update`"),
    ],
)
def test_a_mistake_gets_one_message(simulated_data, tmp_path, arguments, cause):
    (tmp_path / "typo.toml").write_text("[training]\nupdate = 5")
    done = run("train", "fit", simulated_data, "--out", "m", *arguments, check=False, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_model_trained_on_the_gpu_serves_on_the_cpu(simulated_data, tmp_path):
    recipe = Recipe(training=Training(updates=150))
    model = fit(simulated_data, tmp_path / "model", recipe, torch.device("cuda"))
    assert evaluate(model, {"eve": [wearer(60, seed=9)]}, ["clean"])["clean"].macro_f1 > 90
