"""The exported step as a TensorRT engine, and flowpath-train export."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import msgspec
import pytest
import torch
from click.testing import CliRunner

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import engine_builder
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import load_model
from flowpath_train.cli.main import commands
from flowpath_train.export.folder import build_network, export_model
from flowpath_train.models.streaming import Shape


@pytest.fixture
def rtx(monkeypatch):
    """Build with tensorrt-rtx, which needs no GPU."""
    package = pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx to build an engine")
    if not torch.cuda.is_available():
        monkeypatch.setattr(engine_builder, "tensorrt", lambda: package)


def export(*arguments):
    return CliRunner().invoke(commands, ["export", *map(str, arguments)], catch_exceptions=False)


def files_in(folder):
    return {file.name: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.iterdir()}


@pytest.mark.parametrize("flow", ["resnet", "gru", "coupling"])
def test_the_exported_step_builds_as_an_engine(rtx, model_path, flow):
    model = load_model(model_path)
    if flow != model.manifest.training["recipe"]["model"]["flow"]:
        # Sensors with unequal channels add one more operator to the step.
        first, second = model.manifest.sensors
        second = msgspec.structs.replace(second, channels=("heart_rate",), units=("",))
        manifest = msgspec.structs.replace(model.manifest, sensors=(first, second))
        network = build_network(manifest, Shape(flow=flow, layers=1))
        model = export_model(network, manifest, model_path)
    assert len(engine_builder.build_engine(model)) > len(model.onnx) // 2


def test_the_picker_of_states_builds_as_an_engine(rtx, model_path):
    assert b"picked" in engine_builder.build_picker(load_model(model_path))


def test_a_step_that_tensorrt_cannot_read_gets_one_message(rtx, model_path):
    with pytest.raises(FlowPathError, match="cannot build an engine"):
        engine_builder.build_engine(replace(load_model(model_path), onnx=b"not ONNX"))


def test_export_describes_and_checks_the_step_and_changes_nothing(model_path):
    before, manifest = files_in(model_path), load_model(model_path).manifest
    result = export(model_path)
    assert result.exit_code == 0
    assert f"values (batch, {manifest.ticks_per_step}, {manifest.channel_count})" in result.stdout
    assert "ONNX Runtime is within" in result.stdout
    assert files_in(model_path) == before


def test_export_for_tensorrt_without_a_gpu_says_so_in_one_message(model_path):
    pytest.importorskip("cuda.bindings", reason="needs cuda-bindings to look for a GPU")
    result = subprocess.run(
        [sys.executable, "-m", "flowpath_train", "export", model_path, "--tensorrt"],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.startswith("Error: TensorRT needs an NVIDIA GPU")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.skipif(
    not torch.cuda.is_available() or not find_spec("torch_tensorrt"),
    reason="needs an NVIDIA GPU, a CUDA build of torch, and torch-tensorrt",
)
def test_the_back_end_serves_the_engine_that_torch_tensorrt_built(
    model_path, tmp_path, monkeypatch
):
    monkeypatch.setenv("FLOWPATH_ENGINES", str(tmp_path))
    result = export(model_path, "--tensorrt")
    assert result.exit_code == 0, result.output
    before = files_in(tmp_path)
    open_backend(load_model(model_path), "tensorrt")
    assert len(before) == 2 and files_in(tmp_path) == before
