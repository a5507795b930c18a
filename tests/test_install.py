"""The edge package as users install it: outside the checkout, with no torch."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.simulated import simulate
from tests.broker import Client, Mosquitto, Process

ROOT = Path(__file__).parent.parent


def call(*line, check=True, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, line)), capture_output=True, text=True, env=environment, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_replay_and_serve_run_from_an_install_with_no_torch(environment, tmp_path, source):
    pip, edge, copy = environment / "pip", environment / "flowpath-edge", tmp_path / "copy"
    for folder in ("edge", "train"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    if source == "wheel":
        call(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        author = "-c", "user.name=test", "-c", "user.email=test@example.com"
        for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
            call("git", *arguments, cwd=copy)
        package = f"git+{copy.as_uri()}"
    call(pip, "uninstall", "--yes", "flowpath-edge")
    call(pip, "install", "--no-compile", package)
    shutil.rmtree(copy)
    assert "torch" not in call(pip, "list").stdout
    assert '".[train]"' in call(environment / "flowpath-train", "--help", check=False).stderr

    demo = call(edge, "demo", "--seconds", 8, cwd=tmp_path)
    right, given = map(int, re.search(r"(\d+) of (\d+) labels", demo.stdout).groups())
    assert right > given / 2
    assert "Traceback" not in demo.stderr

    file = tmp_path / "run.csv"
    write_recording(simulate([("running", 5)]), file)
    last = json.loads(call(edge, "replay", file, "--format=jsonl").stdout.splitlines()[-1])
    assert last["label"] == "running"
    with (
        Mosquitto() as broker,
        Process([edge, "serve", "--broker", broker.url, "--emit=steps"], cwd=tmp_path) as daemon,
        Client(broker) as client,
    ):
        daemon.says("Serving")
        call(edge, "replay", file, "--publish", broker.url, "--speed", 20)
        assert client.labels_until("run", last["time"])[-1]["label"] == "running"
