"""The TensorRT back end's cache and runner: on a simulated GPU anywhere, and on a real one."""

import ctypes
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import engine_builder, engines, gpu, tensorrt
from flowpath_edge.runtime.backend import INPUTS, OUTPUTS, open_backend
from flowpath_edge.runtime.engine_builder import LARGEST_BATCH
from flowpath_edge.runtime.folder import load_model


@pytest.fixture
def model(model_path, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWPATH_ENGINES", str(tmp_path / "engines"))
    return load_model(model_path)


class SimulatedCuda:
    """The calls of CUDA's runtime that we make, on the host's memory."""

    cudaError_t = SimpleNamespace(cudaSuccess=0)
    cudaMemcpyKind = SimpleNamespace(cudaMemcpyHostToDevice=1, cudaMemcpyDeviceToHost=2)

    def __init__(self):
        self.memory, self.name = {}, b"NVIDIA Orin"
        self.cudaStreamCreate = lambda: (0, 1)
        self.cudaStreamSynchronize = self.cudaStreamDestroy = lambda stream: (0,)
        self.cudaFree = self.memory.pop

    def cudaGetDeviceProperties(self, device):
        return 0, SimpleNamespace(name=self.name, major=8, minor=7)

    def cudaMalloc(self, size):
        block = np.full(size // 4, np.nan, np.float32)
        self.memory[block.ctypes.data] = block
        return 0, block.ctypes.data

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        assert size <= self.memory[target if kind == 1 else source].nbytes
        ctypes.memmove(target, source, size)
        return (0,)


class SimulatedEngine:
    """An engine and its context, with ONNX Runtime doing the arithmetic."""

    def __init__(self, model, cuda, outputs, error):
        self.cpu, self.cuda, self.error = open_backend(model), cuda, error
        self.names, self.addresses, self.shapes = INPUTS + outputs, {}, {}
        self.widths = model.manifest.state_size, len(model.manifest.classes)
        self.num_io_tensors, self.get_tensor_name = len(self.names), self.names.__getitem__

    def create_execution_context(self):
        return self

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        return 1 <= shape[0] <= LARGEST_BATCH

    def get_tensor_shape(self, name):
        return self.shapes.get(name) or (
            self.shapes["state"][0],
            self.widths[self.names.index(name) - len(INPUTS)],
        )

    def tensor(self, name):
        shape = self.get_tensor_shape(name)
        return self.cuda.memory[self.addresses[name]][: np.prod(shape)].reshape(shape)

    def execute_async_v3(self, stream):
        *inputs, state, logits = map(self.tensor, self.names)
        state[:], logits[:] = self.cpu.step(*inputs)
        logits += self.error
        return True


@pytest.fixture
def simulated(model, monkeypatch):
    """Stand in for CUDA and TensorRT. An engine's bytes say what kind it is."""
    cuda, builds = SimulatedCuda(), []
    kinds = {
        b"from ONNX": (OUTPUTS, 0),
        b"from Torch-TensorRT": (tensorrt.NUMBERED_OUTPUTS, 0),
        b"of other weights": (OUTPUTS, 1),
        b"of another program": (("boxes", "scores"), 0),
    }
    runtime = SimpleNamespace(
        deserialize_cuda_engine=lambda kind: (
            SimulatedEngine(model, cuda, *kinds[kind]) if kind in kinds else None
        )
    )
    trt = SimpleNamespace(__package__="tensorrt", __version__="10.3.0", Runtime=lambda _: runtime)
    monkeypatch.setattr(gpu, "_cuda", lambda: cuda)
    monkeypatch.setattr(engines, "tensorrt", lambda: trt)
    monkeypatch.setattr(tensorrt, "tensorrt", lambda: trt)
    monkeypatch.setattr(tensorrt, "tensorrt_logger", lambda: None)
    monkeypatch.setattr(tensorrt, "build_engine", lambda _: builds.append(1) or b"from ONNX")
    return SimpleNamespace(cuda=cuda, trt=trt, builds=builds)


@pytest.fixture
def real():
    try:
        gpu.gpu_name()
        engine_builder.tensorrt()
    except FlowPathError as error:
        pytest.skip(f"needs an NVIDIA GPU and TensorRT: {error}")


@pytest.mark.parametrize("device", ["simulated", "real"])
def test_batches_of_any_size_give_what_the_cpu_gives(model, request, device):
    request.getfixturevalue(device)
    cpu, backend = open_backend(model), open_backend(model, "tensorrt")
    random = np.random.default_rng(0)
    for batch in (1, 7, LARGEST_BATCH + 3, 2):
        rows = random.integers(len(model.check.state), size=batch)
        state = np.asfortranarray(model.check.state[rows])
        inputs = state, model.check.values[0, rows], model.check.observed[0, rows]
        for ours, theirs in zip(backend.step(*inputs), cpu.step(*inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("device", ["simulated", "real"])
def test_an_engine_is_built_once_and_again_if_it_is_cut_short(model, request, device):
    request.getfixturevalue(device)
    path = engines.engine_path(model)
    open_backend(model, "tensorrt")
    built = path.stat()
    open_backend(model, "tensorrt")
    assert path.stat().st_ino == built.st_ino
    path.write_bytes(path.read_bytes()[: built.st_size // 2])
    open_backend(model, "tensorrt")
    assert path.stat().st_size > built.st_size // 2
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("cached", "builds"),
    [(b"from Torch-TensorRT", 0), (b"of other weights", 1), (b"of another program", 1), (b"", 1)],
)
def test_a_cached_engine_serves_only_if_it_passes_the_check(model, simulated, cached, builds):
    engines.save_engine(cached, engines.engine_path(model))
    open_backend(model, "tensorrt")
    open_backend(model, "tensorrt")
    assert len(simulated.builds) == builds


def test_each_model_gpu_and_version_has_its_own_engine(model, simulated, tmp_path):
    paths = [engines.engine_path(model), engines.engine_path(replace(model, onnx=b"other"))]
    assert engines.engine_path(replace(model, path=tmp_path)) == paths[0]
    simulated.cuda.name = b"NVIDIA RTX 4000/Ada"
    paths.append(engines.engine_path(model))
    simulated.trt.__version__ = "11.0.0"
    paths.append(engines.engine_path(model))
    assert len(set(paths)) == 4
    assert {path.parent for path in paths} == {tmp_path / "engines"}


def test_a_new_engine_that_fails_the_check_is_neither_served_nor_kept(
    model, simulated, monkeypatch
):
    monkeypatch.setattr(tensorrt, "build_engine", lambda _: b"of other weights")
    with pytest.raises(FlowPathError, match="fails its check"):
        open_backend(model, "tensorrt")
    assert not engines.engine_path(model).exists()


def test_a_cache_that_cannot_be_written_does_not_stop_serving(model, simulated, caplog):
    engines.engine_folder().write_text("a file, where the folder should be")
    open_backend(model, "tensorrt")
    assert "Set FLOWPATH_ENGINES" in caplog.text


def test_the_gpus_memory_is_freed_with_the_back_end(model, simulated):
    backend = open_backend(model, "tensorrt")
    assert simulated.cuda.memory
    del backend
    assert not simulated.cuda.memory


def test_a_service_keeps_its_engines_in_its_own_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("FLOWPATH_ENGINES", raising=False)
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    assert engines.engine_folder() == tmp_path / "engines"


@pytest.mark.parametrize(
    ("find", "packages", "cure"),
    [
        (gpu._cuda, ["cuda.bindings"], 'pip install "cuda-bindings'),
        (engine_builder.tensorrt, ["tensorrt", "tensorrt_rtx"], "pip install tensorrt"),
    ],
)
def test_a_missing_package_is_named_with_the_way_to_install_it(monkeypatch, find, packages, cure):
    for package in packages:
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(FlowPathError, match=cure):
        find.__wrapped__()
