"""A short training run on simulated data."""

import torch

from flowpath_edge.pipeline.recordings import for_model
from flowpath_edge.readings.simulated import simulate
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.survey import survey, usual_values
from flowpath_train.data.wearing import Augmentation
from flowpath_train.export.folder import build_network
from flowpath_train.fitting.recipe import Training
from flowpath_train.fitting.team import ALONE
from flowpath_train.fitting.trainer import Trainer
from flowpath_train.models.streaming import Shape

UPDATES = 9
# At the usual rate, differences of rounding grow a thousandfold within ten updates.
SETTINGS = Training(rows=5, learning_rate=3e-4)


def rig(device="cpu", dropout=0.1, team=ALONE, **options):
    """Return a new trainer and its batches."""
    recording = simulate([("walking", 10), ("running", 10), ("still", 10)], sensors=("a", "b"))
    manifest = survey([recording])
    corpus = Corpus([[for_model(recording, manifest)]], manifest)
    torch.manual_seed(0)
    network = build_network(manifest, Shape(width=16, sensor_width=16, dropout=dropout))
    network.normalise(*map(torch.from_numpy, usual_values(corpus.sensors)))
    trainer = Trainer(network.to(device), SETTINGS, UPDATES, 0, team=team, **options)
    return trainer, Batches(corpus, manifest, Augmentation(piece=3), 5, 20)


def outcome(trainer):
    """Return the weights and the carried state, end to end."""
    tensors = *trainer.network.parameters(), trainer.state
    return torch.cat([tensor.detach().flatten().cpu() for tensor in tensors])


def assert_close(result, trainer):
    """Expect the trainer's state, and its weights to 1% of how far training moved them."""
    first, expected, size = outcome(rig()[0]), outcome(trainer), trainer.state.numel()
    assert (result - expected)[:-size].norm() < 0.01 * (expected - first)[:-size].norm()
    torch.testing.assert_close(result[-size:], expected[-size:], atol=1e-3, rtol=0)


def trained(**options):
    trainer, batches = rig(**options)
    trainer.train(batches, UPDATES)
    return trainer
