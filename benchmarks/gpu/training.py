"""Samples a second in training: ours beside the torchcde window model at the paper's size.

A sample is one instant of a recording at 100 Hz, with all of its channels.
"""

import sys
import time
from collections.abc import Callable
from unittest import mock

import torch
from torch.nn import functional

from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.recordings import for_model
from flowpath_edge.readings.simulated import GAITS, simulate
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.survey import survey, usual_values
from flowpath_train.data.wearing import Augmentation
from flowpath_train.export.folder import build_network
from flowpath_train.fitting import captured, loader
from flowpath_train.fitting.optimiser import Optimiser, choose_device
from flowpath_train.fitting.recipe import Training
from flowpath_train.fitting.trainer import Trainer
from flowpath_train.models.streaming import Shape
from flowpath_train.models.window import WindowFlowPath, WindowShape
from flowpath_train.models.window_knots import Series, to_knots

RATE = 100
PAPER = WindowShape(path="gru", hidden=128, layers=4, path_channels=18, engine="torchcde")
# Windows, samples and channels.
PAPER_BATCH = 128, 600, 17
SECONDS = 5.0


def updates_a_second(update: Callable[[], None], device: torch.device, warm_up: int) -> float:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    for _ in range(warm_up):
        update()
    start, count = now(), 0
    while time.perf_counter() - start < SECONDS or not count:
        update()
        count += 1
    return count / (now() - start)


def ours(device: torch.device, loading: bool = True) -> float:
    """Return the samples a second of `fit`'s own loop, with its default model and batch."""
    plan = [(gait, 60.0) for gait in GAITS]
    recording = simulate(plan, sensors=("ankle", "chest", "wrist"), rate=RATE)
    manifest, settings = survey([recording]), Training()
    corpus = Corpus([[for_model(recording, manifest)]], manifest)
    network = build_network(manifest, Shape())
    network.normalise(*map(torch.from_numpy, usual_values(corpus.sensors)))
    batches = Batches(corpus, manifest, Augmentation(), settings.rows, settings.steps)
    trainer = Trainer(network.to(device), settings, 100_000, seed=0)
    trainer.update(batches)
    if not loading:
        trainer.stop_loading()
        trainer.load = lambda batches: None
    # The warm-up uses up the batches that workers drew during the first update.
    rate = updates_a_second(
        lambda: trainer.update(batches), device, 2 * loader.worker_count(device)
    )
    trainer.stop_loading()
    return rate * settings.rows * settings.steps * manifest.step_us / 1e6 * RATE


def window_model(device: torch.device) -> float:
    """Return its samples a second, with a batch that is already on the device."""
    windows, samples, channels = PAPER_BATCH
    network = WindowFlowPath(channels, len(GAITS), PAPER).to(device)
    series = Series(torch.linspace(0, 1, samples).expand(windows, -1), torch.randn(PAPER_BATCH))
    knots = to_knots(series, samples).to(device)
    labels = torch.randint(len(GAITS), (windows,), device=device)
    optimiser = Optimiser(network, 1e-4, 0.0)

    def update() -> None:
        optimiser.descend(functional.cross_entropy(network(knots), labels))

    return updates_a_second(update, device, warm_up=1) * windows * samples


def main(name: str) -> None:
    device = choose_device(name)
    where = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
    print(f"device | {where}, with {loader.worker_count(device)} workers drawing batches")
    print(f"ours | {(whole := ours(device)):,.0f} samples/s")
    print(f"the torchcde window model | {(theirs := window_model(device)):,.0f} samples/s")
    print(f"ours, as a multiple of it | {whole / theirs:.1f} (the bar is 10)")
    print(f"ours, if batches cost nothing | {ours(device, loading=False):,.0f} samples/s")
    with mock.patch.object(loader, "worker_count", lambda device: 0):
        print(f"ours, without workers | {ours(device):,.0f} samples/s")
    if device.type == "cuda":
        with mock.patch.object(captured, "GRAPH_DEVICES", ()):
            print(f"ours, without CUDA graphs | {ours(device):,.0f} samples/s")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except FlowPathError as error:
        sys.exit(str(error))
