"""The model on ONNX Runtime, held to one thread."""

import logging
import os
from functools import cached_property
from typing import Any

import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime.backend import (
    INPUTS,
    OUTPUTS,
    Flags,
    Floats,
    Graph,
    Slots,
    difference,
    verify,
)
from flowpath_edge.runtime.folder import STEP, UNROLL, Model, damaged

log = logging.getLogger(__name__)

# A larger batch no longer fits a CPU's cache.
LARGEST_BATCH = 256


class CPUBackend:
    """`step` takes a state of (batch, state size), and the rest as (batch, ticks, channels)."""

    def __init__(self, model: Model) -> None:
        self.model = model
        try:
            self.step = open_graph(model.onnx)
            verify(self, model)
        except FlowPathError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise damaged(model.path, f"ONNX Runtime cannot run {STEP} ({error})") from error

    def states(self) -> "HostStates":
        return HostStates(self.step, self.model.manifest.state_size)

    @cached_property
    def unroll(self) -> Graph | None:
        """Loaded and checked at its first use. The step gives the same labels without it."""
        check = self.model.check
        try:
            unroll = open_graph(self.model.unroll)
            difference(self.model, *unroll(np.zeros_like(check.state), *check[:2]))
        except Exception:
            log.warning(
                "%s is damaged, so long recordings are labelled more slowly. "
                "Copy the whole folder again.",
                self.model.path / UNROLL,
            )
            return None
        return unroll


class HostStates:
    def __init__(self, step: Graph, width: int) -> None:
        self._step, self._table = step, np.zeros((0, width), np.float32)

    @property
    def capacity(self) -> int:
        return len(self._table)

    def grow(self, capacity: int) -> None:
        self._table = np.pad(self._table, ((0, capacity - self.capacity), (0, 0)))

    def read(self, slots: Slots) -> Floats:
        return self._table.take(slots, 0)

    def write(self, slots: Slots, states: Floats) -> None:
        self._table[slots] = states

    def step(self, slots: Slots, fresh: Flags, values: Floats, observed: Floats) -> Floats:
        if len(slots) > LARGEST_BATCH:
            count = -(-len(slots) // LARGEST_BATCH)
            parts = (np.array_split(x, count) for x in (slots, fresh, values, observed))
            return np.concatenate(list(map(self.step, *parts)))
        state = self._table.take(slots, 0)
        state[fresh] = 0
        self._table[slots], logits = self._step(state, values, observed)
        return logits


def open_graph(onnx: bytes) -> Graph:
    session = open_session(onnx)
    return lambda *inputs: tuple(session.run(OUTPUTS, dict(zip(INPUTS, inputs, strict=True))))


def open_session(onnx: bytes) -> Any:
    # Its builds report usage to their maker, unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # A plan of memory is kept for each batch size, and ours differ from call to call.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
