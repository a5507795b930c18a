"""Find TensorRT, and build a model's engines."""

import importlib
import logging
from functools import cache
from typing import Any

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime.backend import INPUTS
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.manifest import Manifest

log = logging.getLogger(__name__)

# A batch is padded to one of these sizes, or split if it is above them all.
BATCHES = 1, 16, 128, 512
# An engine is tuned for the usual one.
USUAL_BATCH, LARGEST_BATCH = BATCHES[-2:]
# What JetPack 6.2 has.
OLDEST_TENSORRT = (10, 3)

Shape = tuple[int, ...]


@cache
def tensorrt() -> Any:
    """Return the package `tensorrt`, or else `tensorrt_rtx`, which has the same interface."""
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            trt = importlib.import_module(name)
        except ImportError as error:
            if error.name == name:
                continue
            raise FlowPathError(f"{name} does not load ({error}). Install it again.") from error
        version = tuple(map(int, trt.__version__.split(".")[:2]))
        if trt.__package__ == "tensorrt" and version < OLDEST_TENSORRT:
            raise FlowPathError(f"TensorRT {trt.__version__} is too old. Install 10.3 or later.")
        return trt
    raise FlowPathError(
        "TensorRT is not installed. Run: pip install tensorrt (or tensorrt-rtx). On a Jetson it "
        "comes with JetPack: make the virtual environment with --system-site-packages."
    )


@cache
def tensorrt_logger() -> Any:
    """Return the one logger, which must outlive all of TensorRT's objects."""
    trt = tensorrt()

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        def log(self, severity: Any, message: str) -> None:
            serious = int(severity) <= int(trt.ILogger.Severity.WARNING)
            log.log(logging.WARNING if serious else logging.DEBUG, "TensorRT: %s", message)

    return Logger()


def input_shapes(manifest: Manifest, batch: int) -> dict[str, Shape]:
    ticks = batch, manifest.ticks_per_step, manifest.channel_count
    return dict(zip(INPUTS, [(batch, manifest.state_size), ticks, ticks], strict=True))


def input_ranges(manifest: Manifest) -> dict[str, list[Shape]]:
    """Return each input's smallest, usual and largest shape."""
    shapes = [input_shapes(manifest, batch) for batch in (1, USUAL_BATCH, LARGEST_BATCH)]
    return {name: [one[name] for one in shapes] for name in INPUTS}


def most_rows(manifest: Manifest) -> int:
    """Return how many states a table may hold: 512 MB of them."""
    return 2**27 // manifest.state_size


def build_engine(model: Model) -> bytes:
    """Return an engine in full float32. `tensorrt` needs the GPU for this; `tensorrt_rtx` none."""
    builder, network = _new_network()
    parser = tensorrt().OnnxParser(network, tensorrt_logger())
    if not parser.parse(model.onnx):
        raise _not_built(model, parser.get_error(0).desc() if parser.num_errors else "bad ONNX")
    return _built(model, builder, network, input_ranges(model.manifest))


def build_picker(model: Model) -> bytes:
    """Return the engine that gives `picked = table[rows]`, for a table of this model's states."""
    trt, width = tensorrt(), model.manifest.state_size
    builder, network = _new_network()
    table = network.add_input("table", trt.float32, (-1, width))
    picked = network.add_gather(table, network.add_input("rows", trt.int32, (-1,)), 0).get_output(0)
    picked.name = "picked"
    network.mark_output(picked)
    ranges: dict[str, list[Shape]] = {
        "table": [(rows, width) for rows in (1, LARGEST_BATCH, most_rows(model.manifest))],
        "rows": [(1,), (USUAL_BATCH,), (LARGEST_BATCH,)],
    }
    return _built(model, builder, network, ranges)


def _new_network() -> tuple[Any, Any]:
    builder = tensorrt().Builder(tensorrt_logger())
    flags = 1 << int(tensorrt().NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    return builder, builder.create_network(flags)


def _built(model: Model, builder: Any, network: Any, ranges: dict[str, list[Shape]]) -> bytes:
    profile = builder.create_optimization_profile()
    for name, shapes in ranges.items():
        profile.set_shape(name, *shapes)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    # TF32 keeps 10 bits of each factor, which is too few to agree with torch.
    config.clear_flag(tensorrt().BuilderFlag.TF32)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise _not_built(model, "its reason is in the lines above")
    return bytes(engine)


def _not_built(model: Model, cause: str) -> FlowPathError:
    return FlowPathError(
        f"TensorRT {tensorrt().__version__} cannot build an engine for {model.path}: {cause}. "
        "Try a newer TensorRT, or use the CPU."
    )
