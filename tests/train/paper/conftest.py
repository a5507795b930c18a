"""Small data sets, and the commands run in this process."""

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from flowpath_train.cli.main import commands


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def waves():
    """Forty series of two channels that turn one way or the other, a third missing."""
    rng = np.random.default_rng(0)
    y = np.array(["left", "right"] * 20)
    angle = np.linspace(0, 6, 24) * np.where(y == "left", 1, -1)[:, None] + rng.uniform(
        0, 6, (40, 1)
    )
    X = np.stack([np.cos(angle), np.sin(angle)], 1) + rng.normal(0, 0.05, (40, 2, 24))
    return np.where(rng.random(X.shape) < 1 / 3, np.nan, X), y


@pytest.fixture(scope="session")
def archive(waves, tmp_path_factory):
    """A folder with the waves as a UEA set."""
    pytest.importorskip("aeon")
    folder = tmp_path_factory.mktemp("archive") / "Waves"
    folder.mkdir()
    header = (
        "@problemName Waves\n@timeStamps false\n@missing true\n@univariate false\n@dimensions 2\n"
        "@equalLength true\n@seriesLength 24\n@classLabel true left right\n@data\n"
    )
    lines = [
        ":".join([*(",".join(map(str, row)).replace("nan", "?") for row in case), label]) + "\n"
        for case, label in zip(*waves, strict=True)
    ]
    (folder / "Waves_TRAIN.ts").write_text(header + "".join(lines[:20]))
    (folder / "Waves_TEST.ts").write_text(header + "".join(lines[20:]))
    return folder.parent


@pytest.fixture
def train_command():
    """Return a function that runs flowpath-train, and gives its output or its one error message."""

    def invoke(*arguments, fails=False):
        result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else result.stdout

    return invoke
