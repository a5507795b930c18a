"""Teaches a trained model when to doubt: what is unlike training, and how sure it may be."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import logit
from torch import Tensor

from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.runtime.manifest import Doubt
from flowpath_train.data.batches import Batches
from flowpath_train.models.novelty import Novelty
from flowpath_train.models.streaming import StreamingFlowPath
from flowpath_train.scoring.evaluate import Bench
from flowpath_train.scoring.metrics import NO_LABEL, together

# Batches from which the classes' features are learned.
DRAWS = 24
# How strongly the map of confidence is drawn towards no change, against the mean log loss.
PRIOR = 0.003
# The least limit of novelty, and what is added for a model of one person, to whom a new day is
# stranger than validation can show.
LEAST_LIMIT, FOR_ONE_PERSON = 1.3, 0.2
# The limit is raised in these steps until no more of the validation people's clean time
# is unsure than the first share, or until novelty adds no more than the second.
RAISES = 0.0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0
MOST_UNSURE, MOST_NOVEL = 0.07, 0.02
# People differ more than models do, so no correction at all weighs as much as so many of them.
DEFAULT_WEIGHT = 2


@torch.no_grad()
def typical_features(
    network: StreamingFlowPath, batches: Batches
) -> Iterator[tuple[Novelty, Tensor, Tensor]]:
    """Yield each of the network's measures of novelty, with features and their classes."""
    rng, drawn = np.random.default_rng(0), []
    state = torch.zeros(batches.rows, network.state_size)
    for _ in range(DRAWS):
        values, observed, labels = map(torch.from_numpy, batches.draw(rng))
        state, logits, views = network.eval().classify(state, values, observed)
        drawn.append([x[labels >= 0] for x in (labels, logits.argmax(-1), *views)])
    labels, given, *features = map(torch.cat, zip(*drawn, strict=True))
    # A class that is never got right yet is known by all its steps.
    typical = (given == labels) | ~torch.isin(labels, labels[given == labels])
    for novelty, some in zip(network.novelties, features, strict=True):
        assert isinstance(novelty, Novelty)
        yield novelty, some[typical], labels[typical]


def calibrated(bench: Bench, people: int) -> Bench:
    """Return the bench with the map of confidence and the limit of novelty that suit its streams.

    `people` is how many the model was trained on.
    """
    whole = together([*bench.under(FAULTS["clean"]), *bench.under(FAULTS["field"])])
    labelled = whole.given != NO_LABEL
    slope, shift = platt(whole.confidence[labelled], (whole.given == whole.truth)[labelled])

    @cache
    def unsure(limit: float) -> float:
        tried = bench.doubting(Doubt(slope, shift, limit))
        return float(together(tried.under(FAULTS["clean"])).unsure.mean())

    least = LEAST_LIMIT + FOR_ONE_PERSON / people**2
    for more in RAISES:
        if unsure(least + more) <= MOST_UNSURE:
            break
        if unsure(least + more) <= unsure(math.inf) + MOST_NOVEL:
            break
    trust = 1 - DEFAULT_WEIGHT / (DEFAULT_WEIGHT + len(set(bench.owners)))
    found = 1 + trust * (slope - 1), trust * shift, least + trust * more
    return bench.doubting(Doubt(*(round(x, 3) for x in found)))


def platt(confidence: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Return the slope and shift, in log odds, that best turn confidence into accuracy."""
    odds, sign = logit(confidence.clip(1e-4, 1 - 1e-4)), np.where(right, 1, -1)

    def loss(line: np.ndarray) -> float:
        misfit = np.logaddexp(0, -sign * (line[0] * odds + line[1])).sum() / max(len(odds), 1)
        return float(misfit + PRIOR * ((line[0] - 1) ** 2 + line[1] ** 2))

    slope, shift = minimize(loss, [1.0, 0.0], bounds=[(0.3, 3), (-3, 3)]).x
    return round(float(slope), 3), round(float(shift), 3)
