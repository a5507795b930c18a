"""The model's cost for a label, beside the window networks and the paper's way."""

from functools import partial

import numpy as np
import torch

from benchmarks.speed.baselines import Windows
from benchmarks.speed.networks import CLASSES, INPUTS, NETWORKS, TICKS, exported
from benchmarks.speed.rig import Rig, cpu_time, show
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import load_model
from flowpath_train.models.window import WindowFlowPath, WindowShape
from flowpath_train.models.window_knots import Series, to_knots

PAPER = WindowShape(path="gru", hidden=128, layers=4, path_channels=18, engine="torchcde")
PAPER_CHANNELS, PAPER_SAMPLES = 17, 600
BATCHES = 1, 8, 32, 64, 128, 256


def random(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def ours(rig: Rig) -> dict:
    model = load_model(rig.model)
    manifest, backend = model.manifest, open_backend(model, "cpu")

    def call(batch: int):
        values = random(batch, manifest.ticks_per_step, manifest.channel_count)
        state = np.zeros((batch, manifest.state_size), np.float32)
        state, _ = backend.step(state, values, np.ones_like(values))
        return partial(backend.step, state, values, np.ones_like(values))

    return {batch: call(batch) for batch in BATCHES}


def window(rig: Rig, name: str) -> dict:
    session = Windows(str(exported(name, rig.folder))).session
    batches = BATCHES[:3] if name == "DeepConvLSTM" else BATCHES
    return {n: partial(session.run, None, {"ticks": random(n, INPUTS, TICKS)}) for n in batches}


def paper(rig: Rig) -> dict:
    network = WindowFlowPath(PAPER_CHANNELS, CLASSES, PAPER).eval()

    @torch.inference_mode()
    def solve(series: Series) -> None:
        network(to_knots(series, PAPER_SAMPLES))

    def series(batch: int) -> Series:
        time = torch.linspace(0, 1, PAPER_SAMPLES).expand(batch, -1)
        return Series(time, torch.from_numpy(random(batch, PAPER_SAMPLES, PAPER_CHANNELS)))

    return {batch: partial(solve, series(batch)) for batch in (1, 128)}


def model(rig: Rig) -> None:
    torch.set_num_threads(1)
    calls = {
        "ours": ours(rig),
        **{x: window(rig, x) for x in NETWORKS},
        "the paper's way": paper(rig),
    }
    rows: list[list] = []
    for name, by_batch in calls.items():
        each = {n: cpu_time(call, rig.seconds / 25) / n * 1e6 for n, call in by_batch.items()}
        best = min(each, key=each.__getitem__)
        rows.append([name, each[1], each[best], best, each[best] / rows[0][2] if rows else None])
    header = ["model", "alone", "batched", "best batch", "times ours"]
    show("The model: CPU µs for a label", header, rows)
