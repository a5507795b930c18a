"""The back end that starts on the CPU, and moves to TensorRT while that measures faster.

Which is faster depends on how many streams step together, so nothing is tried until batches are
large. The trial runs in a process of its own, where no fault of a driver can end the daemon.
"""

import logging
import os
import subprocess
import sys
import threading
import weakref
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime.backend import Backend, Flags, Floats, Graph, Slots, States, open_backend
from flowpath_edge.runtime.folder import Model

log = logging.getLogger(__name__)

# A PC's driver, a Jetson's (two kinds), and WSL's.
DEVICES = "/dev/nvidiactl", "/dev/nvgpu", "/dev/nvhost-gpu", "/dev/dxg"
# The choice is made anew after this many batches: 20 s of a busy daemon.
WINDOW = 1000
# Below this mean batch the step is a small share of one core, and not worth a GPU's memory.
FEWEST_STREAMS = 16
# To take over, a back end must need less than this share of the other's time.
MARGIN = 0.8
TRIAL = [sys.executable, "-m", "flowpath_edge.runtime.trial"]
LONGEST_TRIAL = 900

_one_trial_at_a_time = threading.Lock()


class Timings(msgspec.Struct):
    """The seconds that one batch of each size takes."""

    batches: list[int]
    cpu: list[float]
    tensorrt: list[float]


def gpu_in_reach() -> bool:
    """Tell from file names alone, since loading CUDA takes seconds."""
    return any(Path(device).exists() for device in DEVICES) and bool(
        find_spec("cuda") and (find_spec("tensorrt") or find_spec("tensorrt_rtx"))
    )


class AutoBackend:
    def __init__(self, model: Model, cpu: Backend) -> None:
        self.model, self.cpu, self.chosen = model, cpu, cpu
        self.trial: threading.Thread | None = None
        self._measured: tuple[Backend, Timings] | None = None
        self._batches: list[int] = []

    def states(self) -> States:
        return MovingStates(self)

    @property
    def unroll(self) -> Graph | None:
        return self.cpu.unroll

    def count(self, batch: int) -> None:
        self._batches.append(batch)
        if len(self._batches) < WINDOW:
            return
        if self._measured:
            self._choose(*self._measured)
        elif not self.trial and np.mean(self._batches) >= FEWEST_STREAMS:
            self.trial = threading.Thread(target=self._measure, daemon=True)
            self.trial.start()
        self._batches.clear()

    def give_up(self, cause: object) -> None:
        log.warning("The model runs on the CPU, because TensorRT failed: %s", cause)
        self.chosen, self._measured = self.cpu, None

    def _choose(self, gpu: Backend, timings: Timings) -> None:
        on_cpu, on_gpu = (
            np.interp(self._batches, timings.batches, seconds).mean() * 1e6
            for seconds in (timings.cpu, timings.tensorrt)
        )
        if self.chosen is self.cpu and on_gpu < MARGIN * on_cpu:
            log.info("Moving to TensorRT: %.0f µs a batch, against %.0f.", on_gpu, on_cpu)
            self.chosen = gpu
        elif self.chosen is gpu and on_cpu < MARGIN * on_gpu:
            log.info("Moving to the CPU: %.0f µs a batch, against %.0f.", on_cpu, on_gpu)
            self.chosen = self.cpu

    def _measure(self) -> None:
        with _one_trial_at_a_time:
            log.info("Measuring TensorRT against the CPU, which serves meanwhile.")
            try:
                timings = self._run_trial()
                if any(a < MARGIN * b for a, b in zip(timings.tensorrt, timings.cpu, strict=True)):
                    self._measured = open_backend(self.model, "tensorrt"), timings
                else:
                    log.info("TensorRT is no faster than the CPU here.")
            except Exception as error:
                self.give_up(error)

    def _run_trial(self) -> Timings:
        from flowpath_edge.runtime.engines import engine_folder

        with subprocess.Popen(
            [*TRIAL, str(self.model.path.absolute()), self.model.digest],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # `python -m` imports from its working folder, which must not be just any folder.
            cwd=Path(__file__).parents[2],
            env=os.environ | {"FLOWPATH_ENGINES": str(engine_folder().absolute())},
        ) as process:
            weakref.finalize(self, process.kill)
            try:
                output, errors = process.communicate(timeout=LONGEST_TRIAL)
            finally:
                process.kill()
        if process.returncode:
            said = "".join(errors.decode(errors="replace").splitlines()[-1:])
            raise FlowPathError(said or f"its trial ended with status {process.returncode}.")
        return msgspec.json.decode(output.splitlines()[-1], type=Timings)


class MovingStates:
    """States that follow the choice of back end. If the GPU fails, they start cold on the CPU."""

    def __init__(self, auto: AutoBackend) -> None:
        self._auto, self._home, self._states = auto, auto.cpu, auto.cpu.states()
        self.capacity = 0

    def grow(self, capacity: int) -> None:
        self._call("grow", capacity)
        self.capacity = capacity

    def read(self, slots: Slots) -> Floats:
        return self._call("read", slots)

    def write(self, slots: Slots, states: Floats) -> None:
        self._call("write", slots, states)

    def step(self, slots: Slots, fresh: Flags, values: Floats, observed: Floats) -> Floats:
        self._auto.count(len(slots))
        return self._call("step", slots, fresh, values, observed)

    def _call(self, method: str, *arguments: object) -> Floats:
        try:
            if self._home is not self._auto.chosen:
                slots = np.arange(self.capacity)
                moved = self._empty(self._auto.chosen)
                moved.write(slots, self._states.read(slots))
                self._home, self._states = self._auto.chosen, moved
            return getattr(self._states, method)(*arguments)
        except FlowPathError as error:
            self._auto.give_up(error)
            if self._home is not self._auto.cpu:
                self._home, self._states = self._auto.cpu, self._empty(self._auto.cpu)
            return getattr(self._states, method)(*arguments)

    def _empty(self, backend: Backend) -> States:
        states = backend.states()
        states.grow(self.capacity)
        return states
