"""A peer as a daemon would run it: a label at the end of every step."""

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.accuracy.peers.inputs import Inputs
from benchmarks.accuracy.peers.peer import Peer
from flowpath_edge.pipeline.labels import CHALLENGE, Label
from flowpath_edge.readings.faults import Faults
from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_edge.readings.ticks import tick_means
from flowpath_edge.runtime.manifest import Manifest
from flowpath_train.scoring.metrics import Timeline, timeline

STEPS_AT_ONCE = 1000


def damaged(streams: list[Recording], faults: Faults, seed: int) -> list[Recording]:
    """Return the very streams that `evaluate` scores our model on."""
    rng = np.random.default_rng(seed)
    return [faults.on_recording(stream, rng) for stream in streams]


def labelled_by(peer: Peer, inputs: Inputs, manifest: Manifest, stream: Recording) -> Timeline:
    """Labels give way as ours do, and the last one stands while a whole window is silent."""
    labels: list[Label] = []
    if any(map(len, stream.sensors.values())):
        start = stream.start // manifest.step_us * manifest.step_us
        values, observed = _binned(stream, start, manifest)
        odds = _probabilities(peer, inputs(values, observed), manifest.ticks_per_step)
        heard = observed.reshape(len(odds), -1).any(1)
        heard = np.convolve(heard, np.ones(peer.window or len(odds)))[: len(odds)] > 0
        current, since = -1, 0.0
        for step, row in zip(np.flatnonzero(heard).tolist(), odds[heard].tolist(), strict=True):
            time = (start + (step + 1) * manifest.step_us) / SECOND
            if current < 0 or row[current] * CHALLENGE < max(row):
                current, since = row.index(max(row)), time
            labels.append(Label("", time, manifest.classes[current], row[current], since, "ok", ()))
    foreign = sorted({span.label for span in stream.spans} - set(manifest.classes))
    return timeline(stream.spans, labels, [*manifest.classes, *foreign])


def _binned(stream: Recording, start: int, manifest: Manifest) -> list[NDArray[np.float32]]:
    """Return values and masks as (ticks, 1, channels), up to the end of the labelled time."""
    end = max(stream.end, stream.spans[-1].end)
    ticks = ((end - start) // manifest.step_us + 1) * manifest.ticks_per_step
    parts = []
    for sensor in manifest.sensors:
        if one := stream.sensors.get(sensor.name):
            parts.append(tick_means((one.time - start) // manifest.tick_us, one.values, ticks))
        else:
            parts.append((np.zeros((ticks, len(sensor.channels)), np.float32),) * 2)
    return [np.concatenate(x, 1, dtype=np.float32)[:, None] for x in zip(*parts, strict=True)]


def _probabilities(peer: Peer, ticks: torch.Tensor, per_step: int) -> NDArray[np.float32]:
    count, found = len(ticks) // per_step, []
    for steps in torch.arange(count).split(STEPS_AT_ONCE if peer.window else count):
        first = max(0, int(steps[0]) - peer.window - 1)
        part = ticks[first * per_step : (int(steps[-1]) + 1) * per_step]
        found.append(peer.probabilities(part, steps - first, torch.zeros_like(steps)))
    return torch.cat(found).numpy()
