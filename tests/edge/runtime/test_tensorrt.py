"""The TensorRT back end and its cache: on a simulated GPU anywhere, and on a real one."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import engine_builder, engines, gpu, tensorrt
from flowpath_edge.runtime.backend import open_backend
from tests.edge.runtime.steps import step_alike


@pytest.mark.parametrize("device", ["simulated", "real"])
def test_states_on_the_gpu_follow_the_cpus_through_any_use(model, request, device):
    request.getfixturevalue(device)
    tables = [open_backend(model, name).states() for name in ("tensorrt", "cpu")]
    random = np.random.default_rng(0)
    for capacity in 1, 20, 2 * tensorrt.LARGEST_BATCH + 3:
        for table in tables:
            table.grow(capacity)
        for _ in range(30):
            step_alike(model, tables, random.integers(1, capacity + 1), random)
            slots = random.permutation(capacity)[: random.integers(capacity)]
            states = np.asfortranarray(tables[1].read(slots[::-1]))
            for table in tables:
                table.write(slots, states)
        np.testing.assert_allclose(*(x.read(np.arange(capacity)) for x in tables), atol=2e-4)


def test_a_step_is_one_padded_graph_and_moves_no_state_to_or_from_the_host(model, simulated):
    tables = [open_backend(model, name).states() for name in ("tensorrt", "cpu")]
    cuda, random = simulated.cuda, np.random.default_rng(0)
    for table in tables:
        table.grow(64)
    cuda.moved, cuda.launches = dict.fromkeys(cuda.moved, 0), 0
    for batch in range(1, 65):
        step_alike(model, tables, batch, random)
    rows = sum(range(65))
    assert (simulated.batches, cuda.launches) == (set(tensorrt.BATCHES), 64)
    assert cuda.moved["down"] == rows * model.check.logits[0, 0].nbytes
    assert cuda.moved["up"] < rows * (2 * model.check.values[0, 0].nbytes + 16)
    assert sum(map(len, cuda.memory.values())) < 2000 * model.check.state[0].nbytes


def test_a_step_that_cannot_be_captured_runs_kernel_by_kernel(model, simulated):
    simulated.cuda.can_capture = False
    assert open_backend(model, "tensorrt").error < 1e-4
    assert simulated.cuda.launches == 0


@pytest.mark.parametrize("device", ["simulated", "real"])
def test_an_engine_is_built_once_and_again_if_it_is_cut_short(model, request, device):
    request.getfixturevalue(device)
    path, picker = engines.engine_paths(model)
    open_backend(model, "tensorrt")
    built = path.stat()
    open_backend(model, "tensorrt")
    assert path.stat().st_ino == built.st_ino
    path.write_bytes(path.read_bytes()[: built.st_size // 2])
    open_backend(model, "tensorrt")
    assert path.stat().st_size > built.st_size // 2
    assert set(path.parent.iterdir()) == {path, picker}


@pytest.mark.parametrize(
    ("cached", "builds"),
    [(b"from Torch-TensorRT", 0), (b"of other weights", 1), (b"of another program", 1), (b"", 1)],
)
def test_a_cached_engine_serves_only_if_it_passes_the_check(model, simulated, cached, builds):
    engines.save_engines(model, cached, b"picker")
    open_backend(model, "tensorrt")
    open_backend(model, "tensorrt")
    assert len(simulated.builds) == builds


def test_each_model_gpu_and_version_has_its_own_engine(model, simulated, tmp_path):
    paths = [engines.engine_paths(model)[0], engines.engine_paths(replace(model, onnx=b"other"))[0]]
    assert engines.engine_paths(replace(model, path=tmp_path))[0] == paths[0]
    simulated.cuda.name = b"NVIDIA RTX 4000/Ada"
    paths.append(engines.engine_paths(model)[0])
    simulated.trt.__version__ = "11.0.0"
    paths.append(engines.engine_paths(model)[0])
    assert len(set(paths)) == 4
    assert {path.parent for path in paths} == {tmp_path / "engines"}


def test_a_new_engine_that_fails_the_check_is_neither_served_nor_kept(
    model, simulated, monkeypatch
):
    monkeypatch.setattr(engines, "build_engine", lambda _: b"of other weights")
    with pytest.raises(FlowPathError, match="fails its check"):
        open_backend(model, "tensorrt")
    assert not engines.engine_paths(model)[0].exists()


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
