import pytest
import torch

from flowpath_edge.pipeline.recordings import for_model
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.survey import survey, usual_values
from flowpath_train.data.wearing import Augmentation
from flowpath_train.export.folder import build_network
from flowpath_train.fitting.recipe import Training
from flowpath_train.fitting.trainer import Trainer
from flowpath_train.models.streaming import Shape
from tests.support import wearer


@pytest.fixture(scope="session", params=["resnet", "gru", "coupling"])
def trained(request, tmp_path_factory):
    """A manifest and its network with each flow, trained hard enough to move the flow far."""
    manifest = survey([wearer(60)])
    corpus = Corpus([[for_model(wearer(60), manifest)]], manifest)
    torch.manual_seed(0)
    network = build_network(manifest, Shape(flow=request.param, width=24, sensor_width=16))
    network.normalise(*map(torch.from_numpy, usual_values(corpus.sensors)))
    trainer = Trainer(network, Training(rows=8, learning_rate=0.03), 60, seed=0)
    batches = Batches(corpus, manifest, Augmentation(piece=3), 8, 25)
    trainer.train(batches, 60, tmp_path_factory.mktemp("run") / "checkpoint", lambda done: None)
    return manifest, network.requires_grad_(False)
