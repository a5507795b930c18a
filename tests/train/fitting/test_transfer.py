import numpy as np
import pytest
import torch

from flowpath_edge.readings.recording import Readings, Recording
from flowpath_edge.runtime.folder import load_model
from flowpath_train.data.survey import survey
from flowpath_train.export.folder import build_network, load_network, shape_of
from flowpath_train.fitting.transfer import inherit
from tests.support import wearer


def features(network, values):
    state = torch.zeros(1, network.state_size)
    return network.eval().classify(state, values, torch.ones_like(values))[2][1].flatten()


@pytest.mark.parametrize("sensors", [["leg"], ["ankle", "chest", "wrist"]])
@pytest.mark.parametrize("more", [(), ("heart_rate",), ("mag_x", "mag_y", "mag_z")])
def test_a_network_that_inherits_sees_movement_as_the_starter_does(sensors, more):
    starter, recording = load_model(), wearer(30, sensors=["leg"], rate=25)
    leg = recording.sensors["leg"]
    wider = Readings(leg.channels + more, leg.time, np.pad(leg.values, ((0, 0), (0, len(more)))))
    manifest = survey([Recording("r", dict.fromkeys(sensors, wider), recording.spans)])
    torch.manual_seed(0)
    network, source = build_network(manifest, shape_of(starter.manifest)), load_network(starter)
    inherit(network, manifest, source)
    values = torch.from_numpy(wider.values[:250, None]).repeat(1, 1, len(sensors))
    both = features(network, values), features(source, torch.from_numpy(leg.values[:250, None]))
    assert torch.cosine_similarity(*both, 0) > 0.95
