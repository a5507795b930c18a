"""The cache of TensorRT engines. One works only with the model, GPU and version that built it."""

import logging
import os
import re
from pathlib import Path

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import gpu
from flowpath_edge.runtime.engine_builder import build_engine, build_picker, tensorrt
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.tensorrt import TensorRTBackend
from flowpath_edge.whole_file import whole_file

log = logging.getLogger(__name__)


def open_tensorrt(model: Model) -> TensorRTBackend:
    """Run the model's cached engines. If there are none that pass the check, build them."""
    paths = engine_paths(model)
    try:
        return TensorRTBackend(model, *(path.read_bytes() for path in paths))
    except FileNotFoundError:
        log.info("Building a TensorRT engine for this GPU. Later starts reuse it.")
    except (FlowPathError, OSError):
        log.warning("The engine %s does not work here, and is built again.", paths[0])
    engines = build_engine(model), build_picker(model)
    backend = TensorRTBackend(model, *engines)
    try:
        save_engines(model, *engines)
    except OSError as error:
        log.warning(
            "The engine cannot be kept (%s), so each start builds it. "
            "Set FLOWPATH_ENGINES to a folder that can be written.",
            error,
        )
    return backend


def engine_folder() -> Path:
    """Return the folder that the user chose, or else the service's cache, or else the user's."""
    if chosen := os.environ.get("FLOWPATH_ENGINES"):
        return Path(chosen)
    if service := os.environ.get("CACHE_DIRECTORY"):
        return Path(service.split(":")[0], "engines")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flowpath", "engines")


def engine_paths(model: Model) -> list[Path]:
    """Return where this model's step and picker belong, on this GPU and with this TensorRT."""
    key = f"{model.digest[:24]} {gpu.gpu_name()} {tensorrt().__package__} {tensorrt().__version__}"
    name = re.sub(r"[^\w.]+", "-", key)
    return [engine_folder() / f"{name}.{part}.engine" for part in ("step", "picker")]


def save_engines(model: Model, step: bytes, picker: bytes) -> None:
    for path, engine in zip(engine_paths(model), (step, picker), strict=True):
        with whole_file(path) as draft:
            draft.write_bytes(engine)
