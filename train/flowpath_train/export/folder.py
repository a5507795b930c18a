"""Writes a model folder whole or not at all, and reads its network back."""

import tempfile
from pathlib import Path

import msgspec
import numpy as np
import safetensors.torch
import torch

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import folder
from flowpath_edge.runtime.cpu import CPUBackend
from flowpath_edge.runtime.folder import Check, Model
from flowpath_edge.runtime.manifest import Manifest
from flowpath_train.export.program import onnx_graphs
from flowpath_train.models.streaming import Shape, StreamingFlowPath

FILES = {folder.MANIFEST, folder.STEP, folder.UNROLL, folder.CHECK, folder.WEIGHTS}


def build_network(manifest: Manifest, shape: Shape) -> StreamingFlowPath:
    channels = [f"{sensor.name}.{name}" for sensor in manifest.sensors for name in sensor.channels]
    classes, tick = len(manifest.classes), manifest.tick_us / 1e6
    return StreamingFlowPath(channels, classes, tick, manifest.ticks_per_step, shape)


def shape_of(manifest: Manifest) -> Shape:
    return msgspec.convert(manifest.training["recipe"]["model"], Shape)


def load_network(model: Model) -> StreamingFlowPath:
    try:
        network = build_network(model.manifest, shape_of(model.manifest))
        network.load_state_dict(safetensors.torch.load_file(model.path / folder.WEIGHTS))
    except (OSError, KeyError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise folder.damaged(model.path, f"its weights cannot be loaded ({error})") from error
    return network.eval()


def export_model(
    network: StreamingFlowPath, manifest: Manifest, path: Path, like: Model | None = None
) -> Model:
    """Return the model that `path` would hold, in memory. The network must be on the CPU.

    `like` is the model that the network was loaded from, whose graphs save tracing it again.
    """
    graphs = (like.onnx, like.unroll) if like and CPUBackend(like).unroll else None
    manifest = msgspec.structs.replace(manifest, state_size=network.state_size)
    return Model(path, manifest, *onnx_graphs(network, graphs), _check(network))


def require_room(path: Path) -> None:
    """Refuse a path that holds anything but a model, which saving would replace."""
    if path.exists() and (path.is_file() or {file.name for file in path.iterdir()} - FILES):
        raise FlowPathError(
            f"{path} exists and holds more than a model, so it is not replaced. "
            "Give --out a new folder."
        )
    if path.resolve() == Path.cwd():
        raise FlowPathError("The model needs a folder of its own. Give --out a new folder.")


def save_model(model: Model, network: StreamingFlowPath) -> None:
    require_room(model.path)
    path = model.path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        (new / folder.MANIFEST).write_bytes(
            msgspec.json.format(msgspec.json.encode(model.manifest))
        )
        (new / folder.STEP).write_bytes(model.onnx)
        (new / folder.UNROLL).write_bytes(model.unroll)
        (new / folder.WEIGHTS).write_bytes(safetensors.torch.save(network.state_dict()))
        np.savez_compressed(new / folder.CHECK, **model.check._asdict())
        if not CPUBackend(folder.load_model(new)).unroll:
            raise folder.damaged(model.path, f"{folder.UNROLL} fails its check")
        if path.exists():
            path.rename(Path(scratch, "old"))
        new.rename(path)


@torch.no_grad()
def _check(network: StreamingFlowPath, steps: int = 18, batch: int = 3) -> Check:
    """Return a check on simulated readings, so that the folder holds none of anyone's data.

    It is longer than one chunk of the unroll's scans, and has a silence, which alone brings some
    weights into play.
    """
    generator = torch.Generator().manual_seed(0)
    shape = steps, batch, network.ticks_per_step, len(network.channels)
    observed = (torch.rand(shape, generator=generator) < 0.7).float()
    observed[steps // 3 :, -1] = 0
    noise = torch.randn(shape, generator=generator)
    values = (network.path.mean + network.path.scale * noise) * observed
    state, logits = torch.zeros(batch, network.state_size), []
    for step in range(steps):
        state, step_logits = network.eval()(state, values[step], observed[step])
        logits.append(step_logits)
    return Check(values.numpy(), observed.numpy(), torch.stack(logits).numpy(), state.numpy())
