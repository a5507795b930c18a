"""The choice between the CPU and TensorRT. A trial's figures are given, never timed."""

import json
import sys

import msgspec
import numpy as np
import pytest

from flowpath_edge.runtime import auto, trial
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.cpu import CPUBackend
from tests.edge.runtime.steps import step_alike

FASTER_WHEN_LARGE = {"batches": [1, 64], "cpu": [1e-4, 7e-4], "tensorrt": [2e-4, 2e-4]}
NEVER_FASTER = FASTER_WHEN_LARGE | {"tensorrt": [2e-4, 6.9e-4]}


class Daemon:
    """Steps on the "auto" back end, beside the CPU's."""

    def __init__(self, model):
        self.model, self.backend = model, open_backend(model, "auto")
        self.tables = self.backend.states(), open_backend(model, "cpu").states()
        self.random = np.random.default_rng(0)
        for table in self.tables:
            table.grow(80)

    def run(self, batch):
        """Return whether the GPU serves after two windows of such batches."""
        for _ in range(2 * auto.WINDOW + 1):
            step_alike(self.model, self.tables, batch, self.random)
            if self.backend.trial:
                self.backend.trial.join()
        return self.backend.chosen is not self.backend.cpu


@pytest.fixture
def daemon(model, monkeypatch):
    def start(trial_does=None):
        monkeypatch.setattr(auto, "gpu_in_reach", lambda: True)
        monkeypatch.setattr(auto, "WINDOW", 5)
        if trial_does:
            code = f"print({json.dumps(trial_does)!r})" if type(trial_does) is dict else trial_does
            monkeypatch.setattr(auto, "TRIAL", [sys.executable, "-c", code])
        return Daemon(model)

    return start


def test_without_a_gpu_auto_is_the_cpu_itself(model, monkeypatch, tmp_path):
    monkeypatch.setattr(auto, "DEVICES", [tmp_path / "absent"])
    assert type(open_backend(model, "auto")) is CPUBackend


def test_a_few_wearers_never_touch_the_gpu(daemon, simulated):
    few = daemon(FASTER_WHEN_LARGE)
    assert not few.run(batch=3)
    assert few.backend.trial is None and not simulated.cuda.memory


def test_states_move_to_whichever_is_faster_and_back_with_no_change_in_results(daemon, simulated):
    busy = daemon(FASTER_WHEN_LARGE)
    assert [busy.run(batch) for batch in (60, 10, 1, 10, 60)] == [True, True, False, False, True]


def test_a_gpu_that_measures_no_faster_is_not_opened(daemon, simulated):
    assert not daemon(NEVER_FASTER).run(batch=60)
    assert not simulated.cuda.memory


@pytest.mark.parametrize(
    "fault", ["import os; os._exit(139)", "print('noise')", "pass", "import time; time.sleep(60)"]
)
def test_a_trial_that_dies_or_hangs_leaves_the_cpu_serving(daemon, monkeypatch, caplog, fault):
    monkeypatch.setattr(auto, "LONGEST_TRIAL", 0.3)
    assert not daemon(fault).run(batch=60)
    assert caplog.text.count("runs on the CPU") == 1


def test_the_real_trial_on_a_hidden_gpu_says_why_the_cpu_serves(
    daemon, monkeypatch, caplog, tmp_path
):
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file in the working folder was run')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not daemon().run(batch=60)
    assert "TensorRT needs an NVIDIA GPU" in caplog.text or "cuda-bindings" in caplog.text


def test_when_the_gpu_fails_in_service_the_cpu_goes_on_from_cold_states(daemon, simulated, caplog):
    busy = daemon(FASTER_WHEN_LARGE)
    assert busy.run(batch=60)
    simulated.cuda.broken = True
    busy.tables[1].write(np.arange(80), np.float32(0))
    assert not busy.run(batch=60)
    assert caplog.text.count("runs on the CPU") == 1


@pytest.mark.parametrize("device", ["simulated", "real"])
def test_the_trial_times_both_back_ends(model, request, device, monkeypatch, capsys):
    request.getfixturevalue(device)
    monkeypatch.setattr(trial, "REPEATS", 1)
    trial.main(str(model.path), model.digest)
    timings = msgspec.json.decode(capsys.readouterr().out, type=auto.Timings)
    assert len(timings.cpu) == len(timings.tensorrt) == len(trial.BATCHES)
    with pytest.raises(SystemExit, match="no longer the model"):
        trial.main(str(model.path), "another")
