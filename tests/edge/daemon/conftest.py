import json
import shutil

import msgspec
import pytest

from flowpath_edge import Labeller
from tests.broker import Client, Mosquitto


@pytest.fixture
def broker():
    with Mosquitto() as broker:
        yield broker


@pytest.fixture
def client(broker):
    with Client(broker) as client:
        yield client


@pytest.fixture(scope="session")
def replayed(model_path):
    """Return a function that gives a recording's label messages, as `replay` prints them."""

    def replay(stream, recording, model=model_path):
        labels = Labeller(model).label_recording(stream, [recording])
        return json.loads(msgspec.json.encode(list(labels)))

    return replay


@pytest.fixture(scope="session")
def other_model(model_path, tmp_path_factory):
    """The small model with its classes in capitals."""
    path = shutil.copytree(model_path, tmp_path_factory.mktemp("models") / "other")
    manifest = json.loads((path / "manifest.json").read_text())
    manifest["classes"] = [name.upper() for name in manifest["classes"]]
    (path / "manifest.json").write_text(json.dumps(manifest))
    return path
