"""The TensorRT back end, which runs an engine from either builder without torch."""

import logging
import math

import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import gpu
from flowpath_edge.runtime.backend import INPUTS, OUTPUTS, Floats, verify
from flowpath_edge.runtime.engine_builder import (
    LARGEST_BATCH,
    build_engine,
    input_shapes,
    tensorrt,
    tensorrt_logger,
)
from flowpath_edge.runtime.engines import engine_path, save_engine
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.manifest import Manifest

log = logging.getLogger(__name__)

# Torch-TensorRT keeps the names of the inputs, and numbers the outputs.
NUMBERED_OUTPUTS = ("output0", "output1")


class Runner:
    """One engine on the GPU, with room for its largest batch. One thread at a time may use it."""

    def __init__(self, engine: bytes, manifest: Manifest) -> None:
        self.manifest = manifest
        self.stream = gpu.Stream()
        self.runtime = tensorrt().Runtime(tensorrt_logger())
        self.engine = self.runtime.deserialize_cuda_engine(engine)
        _require(self.engine is not None, "load the engine")
        self.context = self.engine.create_execution_context()
        _require(self.context is not None, "find memory for the engine")

        names = {self.engine.get_tensor_name(at) for at in range(self.engine.num_io_tensors)}
        outputs = OUTPUTS if OUTPUTS[0] in names else NUMBERED_OUTPUTS
        _require(names == {*INPUTS, *outputs}, "find the step's inputs and outputs in the engine")
        self.widths = dict(zip(outputs, (manifest.state_size, len(manifest.classes)), strict=True))
        shapes = input_shapes(manifest, LARGEST_BATCH)
        shapes |= {name: (LARGEST_BATCH, width) for name, width in self.widths.items()}
        self.addresses = {}
        for name, shape in shapes.items():
            self.addresses[name] = self.stream.allocate(math.prod(shape) * np.float32().itemsize)
            _require(self.context.set_tensor_address(name, self.addresses[name]), f"place {name}")
        self.batch = 0

    def step(self, state: Floats, values: Floats, observed: Floats) -> tuple[Floats, Floats]:
        inputs = [np.ascontiguousarray(one, np.float32) for one in (state, values, observed)]
        outputs = [np.empty((len(state), width), np.float32) for width in self.widths.values()]
        if [one.shape for one in inputs] != list(input_shapes(self.manifest, len(state)).values()):
            raise ValueError(f"These are not the step's shapes: {[one.shape for one in inputs]}")
        for first in range(0, len(state), LARGEST_BATCH):
            rows = slice(first, first + LARGEST_BATCH)
            self._resize(len(state[rows]))
            for name, array in zip(INPUTS, inputs, strict=True):
                self.stream.upload(array[rows], self.addresses[name])
            _require(self.context.execute_async_v3(self.stream.handle), "run the step")
            for name, array in zip(self.widths, outputs, strict=True):
                self.stream.download(self.addresses[name], array[rows])
            self.stream.wait()
        return outputs[0], outputs[1]

    def _resize(self, batch: int) -> None:
        if batch == self.batch:
            return
        for name, shape in input_shapes(self.manifest, batch).items():
            _require(self.context.set_input_shape(name, shape), f"give {name} the shape {shape}")
        for name, width in self.widths.items():
            fits = tuple(self.context.get_tensor_shape(name)) == (batch, width)
            _require(fits, f"fit {name} to this model")
        self.batch = batch


class TensorRTBackend:
    """The model's cached engine. If there is none that passes the check, one is built."""

    def __init__(self, model: Model) -> None:
        path = engine_path(model)
        try:
            self.runner = _checked_runner(path.read_bytes(), model)
            return
        except FileNotFoundError:
            log.info("Building a TensorRT engine for this GPU. Later starts reuse it.")
        except (FlowPathError, OSError):
            log.warning("The engine %s does not work here, and is built again.", path)
        engine = build_engine(model)
        self.runner = _checked_runner(engine, model)
        try:
            save_engine(engine, path)
        except OSError as error:
            log.warning(
                "The engine cannot be kept (%s), so each start builds it. "
                "Set FLOWPATH_ENGINES to a folder that can be written.",
                error,
            )

    def step(self, state: Floats, values: Floats, observed: Floats) -> tuple[Floats, Floats]:
        return self.runner.step(state, values, observed)


def _checked_runner(engine: bytes, model: Model) -> Runner:
    runner = Runner(engine, model.manifest)
    verify(runner, model)
    return runner


def _require(succeeded: bool, action: str) -> None:
    if not succeeded:
        raise FlowPathError(
            f"TensorRT could not {action}. See its messages above and the GPU's free memory, "
            "or use the CPU."
        )
