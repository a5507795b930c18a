"""Starts a new network from the starter's weights, whatever its sensors, channels and classes."""

import torch
from torch import Tensor

from flowpath_edge.runtime.manifest import Manifest
from flowpath_train.models.streaming import StreamingFlowPath

# Weights of inputs that the starter never had begin this much smaller than usual.
NEW_INPUTS = 0.3


@torch.no_grad()
def inherit(network: StreamingFlowPath, manifest: Manifest, starter: StreamingFlowPath) -> None:
    """Copy all but the last layer. Every sensor starts as the starter's one, and has equal say.

    Both networks have one `Shape`. Weights of the path's columns are matched by name.
    """
    known, path = dict(starter.named_parameters()), network.path
    columns = starter.path.columns, path.columns
    for name, weight in network.named_parameters():
        source = known[name]
        if name.startswith("head.1."):
            continue
        if name in ("joining.weight", "driving.weight"):
            weight.copy_(source.repeat(1, path.sensors) / path.sensors)
        elif name == "per_sensor.weight":
            _copy_by_name(weight, source, starter.summary_columns, network.summary_columns)
        elif name.startswith(("path.flow.", "along.", "weighing.")):
            _copy_by_name(weight, source, *columns)
        else:
            weight.copy_(source.expand_as(weight))

    scales = dict(zip(starter.path.columns, starter.path.scale, strict=False))
    channels = [(one, name) for one in manifest.sensors for name in one.channels]
    for index, (sensor, name) in enumerate(channels):
        if sensor.gravity and name in scales:
            path.mean[index], path.scale[index] = 0, scales[name]


def _copy_by_name(weight: Tensor, source: Tensor, old: list[str], new: list[str]) -> None:
    if len(old) not in source.shape:
        weight.copy_(source)
        return
    axis, shared = source.shape.index(len(old)), [name for name in new if name in old]
    from_, to = (torch.tensor([x.index(name) for name in shared]).long() for x in (old, new))
    weight.mul_(NEW_INPUTS).index_copy_(axis, to, source.index_select(axis, from_))
