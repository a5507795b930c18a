from types import SimpleNamespace

import pytest

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import engine_builder, engines, gpu, tensorrt
from flowpath_edge.runtime.backend import OUTPUTS
from flowpath_edge.runtime.folder import load_model
from tests.edge.runtime import simulated_gpu


@pytest.fixture
def model(tmp_path, monkeypatch):
    """The starter model, so that a device needs no torch to run these tests."""
    monkeypatch.setenv("FLOWPATH_ENGINES", str(tmp_path / "engines"))
    return load_model()


@pytest.fixture
def simulated(model, monkeypatch):
    """Stand in for CUDA and TensorRT. An engine's bytes say what kind it is."""
    cuda, builds, batches = simulated_gpu.Cuda(), [], set()
    steps = {
        b"from ONNX": (OUTPUTS, 0),
        b"from Torch-TensorRT": (tensorrt.NUMBERED_OUTPUTS, 0),
        b"of other weights": (OUTPUTS, 1),
        b"of another program": (("boxes", "scores"), 0),
    }

    def load(kind):
        if kind in steps:
            return simulated_gpu.Step(cuda, model, *steps[kind], batches)
        return simulated_gpu.Picker(cuda) if kind == b"picker" else None

    runtime = SimpleNamespace(deserialize_cuda_engine=load)
    trt = SimpleNamespace(__package__="tensorrt", __version__="10.3.0", Runtime=lambda _: runtime)
    monkeypatch.setattr(gpu, "_cuda", lambda: cuda)
    monkeypatch.setattr(engines, "tensorrt", lambda: trt)
    monkeypatch.setattr(tensorrt, "tensorrt", lambda: trt)
    monkeypatch.setattr(tensorrt, "tensorrt_logger", lambda: None)
    monkeypatch.setattr(engines, "build_engine", lambda _: builds.append(1) or b"from ONNX")
    monkeypatch.setattr(engines, "build_picker", lambda _: b"picker")
    # The check at the largest size would take a tenth of a second at each opening.
    monkeypatch.setattr(tensorrt, "BATCHES", (1, 16, 64))
    monkeypatch.setattr(tensorrt, "LARGEST_BATCH", 64)
    return SimpleNamespace(cuda=cuda, trt=trt, builds=builds, batches=batches)


@pytest.fixture
def real():
    try:
        gpu.gpu_name()
        engine_builder.tensorrt()
    except FlowPathError as error:
        pytest.skip(f"needs an NVIDIA GPU and TensorRT: {error}")
