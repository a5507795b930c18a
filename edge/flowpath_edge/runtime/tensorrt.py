"""The TensorRT back end, which runs an engine from either builder without torch.

States stay on the GPU, in a table that is only appended to. A second, tiny engine, the picker,
gathers a batch's rows, and the step's new states go to the table's end in one copy. The host
knows only which row is each slot's latest.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import gpu
from flowpath_edge.runtime.backend import INPUTS, OUTPUTS, Flags, Floats, Slots, verify
from flowpath_edge.runtime.engine_builder import (
    BATCHES,
    LARGEST_BATCH,
    Shape,
    input_shapes,
    most_rows,
    tensorrt,
    tensorrt_logger,
)
from flowpath_edge.runtime.folder import Model

log = logging.getLogger(__name__)

# Torch-TensorRT keeps the names of the inputs, and numbers the outputs.
NUMBERED_OUTPUTS = ("output0", "output1")
# The bytes of a float32, and of an int32.
ITEM = 4
# A table has this many rows for each slot, so it is tidied once in about so many steps of each.
ROOM = 4


class TensorRTBackend:
    """Each padded batch size passes the model's check. One thread at a time may use it."""

    unroll = None

    def __init__(self, model: Model, step: bytes, picker: bytes) -> None:
        self.manifest, self.outputs = model.manifest, model.check.logits.shape[-1]
        self.stream = gpu.Stream()
        self._runtime = tensorrt().Runtime(tensorrt_logger())
        self._engines = [self._runtime.deserialize_cuda_engine(one) for one in (step, picker)]
        _require(all(engine is not None for engine in self._engines), "load the engine")
        engine = self._engines[0]
        names = {engine.get_tensor_name(at) for at in range(engine.num_io_tensors)}
        outputs = OUTPUTS if OUTPUTS[0] in names else NUMBERED_OUTPUTS
        _require(names == {*INPUTS, *outputs}, "find the step's inputs and outputs in the engine")
        self._names = INPUTS + outputs

        sizes = [math.prod(shape) * ITEM for shape in self._shapes(LARGEST_BATCH).values()]
        self._tensors = [self.stream.zeros(size) for size in sizes]
        self.state, self._values, self._observed, self.next_state, self._logits = self._tensors
        self._rows = self.stream.zeros(LARGEST_BATCH * ITEM)
        self._picker = _context(self._engines[1])
        self._contexts = {batch: _context(engine) for batch in BATCHES}
        self._launchers = {batch: self._launcher(batch) for batch in BATCHES}
        self.error = max(verify(self, model, batch) for batch in BATCHES)

    def states(self) -> "DeviceStates":
        return DeviceStates(self)

    def pick(self, table: gpu.Memory, rows: NDArray[np.int32], target: int) -> None:
        """Queue a copy of a table's rows to an address, padded with row 0 to a batch size."""
        padded = np.zeros(_padded(len(rows)), np.int32)
        padded[: len(rows)] = rows
        self.stream.upload(padded, self._rows.address)
        width = self.manifest.state_size
        shapes = {"table": (table.size // ITEM // width, width), "rows": padded.shape}
        places = {"table": table.address, "rows": self._rows.address, "picked": target}
        _bind(self._picker, shapes, places)
        _enqueue(self._picker, self.stream)

    def step(self, values: Floats, observed: Floats, logits: Floats) -> None:
        """Queue the step from `state` to `next_state`. Padding rows hold what they last held."""
        if not values.shape == observed.shape == self._shapes(len(logits))[INPUTS[1]]:
            raise ValueError(f"These are not the step's shapes: {values.shape}, {observed.shape}")
        self.stream.upload(np.ascontiguousarray(values, np.float32), self._values.address)
        self.stream.upload(np.ascontiguousarray(observed, np.float32), self._observed.address)
        self._launchers[_padded(len(logits))]()
        self.stream.download(self._logits.address, logits)

    def _shapes(self, batch: int) -> dict[str, Shape]:
        inputs = list(input_shapes(self.manifest, batch).values())
        return dict(zip(self._names, [*inputs, inputs[0], (batch, self.outputs)], strict=True))

    def _launcher(self, batch: int) -> Callable[[], None]:
        """Return what queues the step: one CUDA graph, or failing that its kernels one by one."""
        context, shapes = self._contexts[batch], self._shapes(batch)
        places = {name: x.address for name, x in zip(self._names, self._tensors, strict=True)}
        _bind(context, input_shapes(self.manifest, batch), places)
        for name, shape in shapes.items():
            _require(tuple(context.get_tensor_shape(name)) == shape, f"fit {name} to this model")
        enqueue = partial(_enqueue, context, self.stream)
        # The first run with a shape does work that cannot be captured.
        enqueue()
        self.stream.wait()
        # TensorRT-RTX swaps in faster kernels as it goes, which a graph would miss.
        if tensorrt().__package__ == "tensorrt":
            try:
                return self.stream.captured(enqueue)
            except FlowPathError as error:
                log.info("The step runs without a CUDA graph. %s", error)
        return enqueue


class DeviceStates:
    """Row 0 of the table is all zero, and is the state of every slot that has taken no step."""

    def __init__(self, backend: TensorRTBackend) -> None:
        self._backend, self._stream = backend, backend.stream
        self._width = backend.manifest.state_size
        self._row_size = self._width * ITEM
        self._latest = np.zeros(0, np.int32)
        self._table, self._end = self._stream.zeros(self._row_size), 1

    @property
    def capacity(self) -> int:
        return len(self._latest)

    def grow(self, capacity: int) -> None:
        self._latest = np.pad(self._latest, (0, capacity - self.capacity))

    def read(self, slots: Slots) -> Floats:
        states, scratch = np.empty((len(slots), self._width), np.float32), self._backend.state
        for part in _batches(len(slots)):
            self._backend.pick(self._table, self._latest[slots[part]], scratch.address)
            self._stream.download(scratch.address, states[part])
        self._stream.wait()
        return states

    def write(self, slots: Slots, states: Floats) -> None:
        states = np.ascontiguousarray(states, np.float32).reshape(len(slots), self._width)
        for part in _batches(len(slots)):
            self._make_room()
            self._stream.upload(states[part], self._append(slots[part]))
        self._stream.wait()

    def step(self, slots: Slots, fresh: Flags, values: Floats, observed: Floats) -> Floats:
        backend, rows = self._backend, self._latest
        logits = np.empty((len(slots), backend.outputs), np.float32)
        for part in _batches(len(slots)):
            self._make_room()
            some = slots[part]
            backend.pick(self._table, rows[some] * ~fresh[part], backend.state.address)
            backend.step(values[part], observed[part], logits[part])
            size = len(some) * self._row_size
            self._stream.copy(backend.next_state.address, self._append(some), size)
        self._stream.wait()
        return logits

    def _append(self, slots: Slots) -> int:
        """Give these slots the next rows, and return the address of the first."""
        first, self._end = self._end, self._end + len(slots)
        self._latest[slots] = np.arange(first, self._end)
        return self._table.address + first * self._row_size

    def _make_room(self) -> None:
        """If the largest batch would not fit, move the latest rows into a new table."""
        if (self._end + LARGEST_BATCH) * self._row_size <= self._table.size:
            return
        rows = min(ROOM * (self.capacity + 2 * LARGEST_BATCH), most_rows(self._backend.manifest))
        _require(rows > self.capacity + 2 * LARGEST_BATCH, f"hold {self.capacity} streams")
        table, kept = self._stream.zeros(rows * self._row_size), np.pad(self._latest, (1, 0))
        # Each part starts at a multiple of 256 bytes, as TensorRT's tensors must.
        for part in _batches(len(kept)):
            self._backend.pick(self._table, kept[part], table.address + part.start * self._row_size)
        self._stream.wait()
        self._table, self._end = table, len(kept)
        self._latest[:] = np.arange(1, len(kept))


def _batches(count: int) -> Iterator[slice]:
    return (slice(first, first + LARGEST_BATCH) for first in range(0, count, LARGEST_BATCH))


def _padded(count: int) -> int:
    return next(batch for batch in BATCHES if batch >= count)


def _context(engine: Any) -> Any:
    context = engine.create_execution_context()
    _require(context is not None, "find memory for the engine")
    return context


def _bind(context: Any, shapes: Mapping[str, Shape], addresses: Mapping[str, int]) -> None:
    for name, shape in shapes.items():
        _require(context.set_input_shape(name, shape), f"give {name} the shape {shape}")
    for name, address in addresses.items():
        _require(context.set_tensor_address(name, address), f"place {name}")


def _enqueue(context: Any, stream: gpu.Stream) -> None:
    _require(context.execute_async_v3(stream.handle), "run the engine")


def _require(succeeded: bool, action: str) -> None:
    if not succeeded:
        raise FlowPathError(
            f"TensorRT could not {action}. See its messages above and the GPU's free memory, "
            "or use the CPU."
        )
