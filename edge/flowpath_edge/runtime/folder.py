"""The model folder: a manifest, two ONNX graphs, a check of both, and the weights."""

import hashlib
import zipfile
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime.manifest import FORMAT_VERSION, Manifest

MANIFEST = "manifest.json"
STEP = "step.onnx"
UNROLL = "unroll.onnx"
CHECK = "check.npz"
WEIGHTS = "weights.safetensors"

STARTER = Path(__file__).parent.parent / "starter"


class Check(NamedTuple):
    """A few steps from a cold start, and what torch made of them.

    `values` and `observed` are (steps, batch, ticks, channels), `logits` is (steps, batch,
    outputs), and `state`, the last one, is (batch, state size).
    """

    values: NDArray[np.float32]
    observed: NDArray[np.float32]
    logits: NDArray[np.float32]
    state: NDArray[np.float32]


class _Version(msgspec.Struct):
    format_version: int


@dataclass(frozen=True)
class Model:
    """All that serving needs of a model folder, in memory. `onnx` is the step."""

    path: Path
    manifest: Manifest
    onnx: bytes
    unroll: bytes
    check: Check

    @cached_property
    def digest(self) -> str:
        """Tells this step from any other, wherever the folder is copied to."""
        return hashlib.sha256(self.onnx).hexdigest()


def load_model(path: str | PathLike[str] | None = None) -> Model:
    """Read a model folder, or the starter model if there is no path."""
    folder = STARTER if path is None else Path(path)
    if not (folder / MANIFEST).is_file():
        raise FlowPathError(
            f"{folder} is not a model folder: it has no {MANIFEST}. "
            "Give the folder that `flowpath-train fit --out` wrote."
        )
    name = MANIFEST
    try:
        text = (folder / name).read_bytes()
        version = msgspec.json.decode(text, type=_Version).format_version
        if version != FORMAT_VERSION:
            raise FlowPathError(
                f"{folder} is a model of format {version}, and this flowpath-edge reads format "
                f"{FORMAT_VERSION}. Upgrade flowpath-edge."
            )
        manifest = msgspec.json.decode(text, type=Manifest)
        onnx = (folder / (name := STEP)).read_bytes()
        unroll = (folder / (name := UNROLL)).read_bytes()
        with (folder / (name := CHECK)).open("rb") as file, np.load(file) as arrays:
            check = Check(*(arrays[field] for field in Check._fields))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(folder, f"{name} cannot be read ({error})") from error
    said = manifest.ticks_per_step, manifest.channel_count, manifest.state_size
    if (*check.values.shape[2:], *check.state.shape[1:]) != said or (
        check.logits.shape[2:] != (len(manifest.classes) + 1,)
    ):
        raise damaged(folder, f"the channels, classes or sizes in {MANIFEST} are not the step's")
    return Model(folder, manifest, onnx, unroll, check)


def damaged(folder: Path, cause: str) -> FlowPathError:
    return FlowPathError(
        f"The model {folder} is damaged: {cause}. Copy the whole folder again, or train it anew."
    )
