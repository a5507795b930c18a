"""The cache of TensorRT engines. One works only with the model, GPU and version that built it."""

import os
import re
from pathlib import Path

from flowpath_edge.runtime import gpu
from flowpath_edge.runtime.engine_builder import tensorrt
from flowpath_edge.runtime.folder import Model
from flowpath_edge.whole_file import whole_file


def engine_folder() -> Path:
    """Return the folder that the user chose, or else the service's cache, or else the user's."""
    if chosen := os.environ.get("FLOWPATH_ENGINES"):
        return Path(chosen)
    if service := os.environ.get("CACHE_DIRECTORY"):
        return Path(service.split(":")[0], "engines")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flowpath", "engines")


def engine_path(model: Model) -> Path:
    """Return where this model's engine belongs, on this GPU and with this TensorRT."""
    key = f"{model.digest[:24]} {gpu.gpu_name()} {tensorrt().__package__} {tensorrt().__version__}"
    return engine_folder() / (re.sub(r"[^\w.]+", "-", key) + ".engine")


def save_engine(engine: bytes, path: Path) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(engine)
