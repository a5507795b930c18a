import json
import re
import shutil

import numpy as np
import pytest

from flowpath_edge import FlowPathError, Labeller
from flowpath_edge.runtime.backend import verify
from flowpath_edge.runtime.folder import STARTER, load_model


@pytest.fixture
def copied(model_path, tmp_path):
    return shutil.copytree(model_path, tmp_path / "copy")


def edit_manifest(folder, **changes):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))


def test_a_copied_model_gives_what_torch_gave_at_the_end_of_training(copied):
    labeller = Labeller(copied)
    assert verify(labeller.backend, labeller.model) < 1e-4


@pytest.mark.parametrize("name", ["manifest.json", "step.onnx", "check.npz"])
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_file_that_is_absent_or_cut_short_is_named(copied, name, kept):
    content = (copied / name).read_bytes()
    (copied / name).unlink()
    if kept is not None:
        (copied / name).write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(FlowPathError, match=name):
        Labeller(copied)


def test_a_model_of_a_later_format_asks_for_an_upgrade(copied):
    edit_manifest(copied, format_version=2, sensors="of some new kind")
    with pytest.raises(FlowPathError, match=r"format 2.*Upgrade"):
        load_model(copied)


def test_a_manifest_that_does_not_fit_the_step_is_refused(copied):
    edit_manifest(copied, classes=["one", "two"])
    with pytest.raises(FlowPathError, match="damaged"):
        load_model(copied)


def test_a_step_that_does_not_reproduce_the_check_never_serves(copied):
    check = load_model(copied).check
    np.savez(copied / "check.npz", **check._replace(logits=check.logits * 1.01)._asdict())
    with pytest.raises(FlowPathError, match="fails its check"):
        Labeller(copied)


def test_another_model_s_step_is_refused(copied):
    shutil.copy(STARTER / "step.onnx", copied)
    with pytest.raises(FlowPathError, match="damaged"):
        Labeller(copied)


def test_a_model_names_no_file_of_the_machine_that_trained_it(model_path):
    for folder in (model_path, STARTER):
        for name in "step.onnx", "unroll.onnx":
            assert not re.search(rb"\w{4}\.py|site-packages", (folder / name).read_bytes())
