"""Real recordings of a person that the model never saw, through mosquitto, with loss."""

import json

import pytest

from flowpath_edge import Label
from flowpath_edge.readings.files import write_recording
from flowpath_edge.runtime.folder import load_model
from flowpath_train.data.folder import read_folder
from flowpath_train.scoring.metrics import score, timeline
from flowpath_train.scoring.streams import scored_streams
from tests.broker import Client, Daemon, Mosquitto, assert_same_labels
from tests.support import run


def five_minutes(recording):
    end = recording.start + 300_000_000
    sensors = {name: x.between(recording.start, end) for name, x in recording.sensors.items()}
    spans = [span._replace(end=min(span.end, end)) for span in recording.spans if span.start < end]
    return type(recording)(recording.name, sensors, tuple(spans))


# Training is cut short to keep the tests quick. The PAMAP2 excerpts check the format only.
@pytest.mark.parametrize(
    ("name", "archive", "person", "updates", "accuracy"),
    [
        ("dsads", "dsads", "7", 300, 70),
        ("hapt", "hapt", "2", 300, 70),
        ("sp-sw-har", "sp-sw-har", "s13", 200, 70),
        ("pamap2", "pamap2-excerpts", "103", 10, 0),
    ],
)
def test_a_public_set_goes_from_import_to_live_labels(
    real_data, tmp_path, name, archive, person, updates, accuracy
):
    data, model, file = tmp_path / "data", tmp_path / "model", tmp_path / "unseen.parquet"
    run("train", "import", name, real_data(archive), "--out", data)
    (tmp_path / "short.toml").write_text(f"[training]\nupdates = {updates}\n")
    run("train", "fit", data, "--out", model, "--config", tmp_path / "short.toml")
    manifest = load_model(model).manifest
    assert name == "pamap2" or person not in manifest.training["people"]
    recording = five_minutes(scored_streams(read_folder(data, person.__eq__)[person])[0])
    write_recording(recording, file)

    lossy = "replay", file, "--fault", "loss60"
    lines = run("edge", *lossy, "--model", model, "--format", "jsonl").stdout.splitlines()
    expected = [json.loads(line) for line in lines]
    with (
        Mosquitto() as broker,
        Daemon(broker, "--model", model, "--emit", "steps"),
        Client(broker) as client,
    ):
        run("edge", *lossy, "--publish", broker.url, "--speed", 100)
        served = client.labels_until("unseen", expected[-1]["time"])
    assert_same_labels(served, expected)
    labels = [Label(**label) for label in served]
    assert score([timeline(recording.spans, labels, manifest.classes)]).accuracy > accuracy
