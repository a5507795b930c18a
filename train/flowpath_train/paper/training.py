"""Fitting a network that reads knots and gives one label for each case."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from flowpath_train.fitting.optimiser import Optimiser, rate_at
from flowpath_train.models.window import Count
from flowpath_train.models.window_knots import Series, to_knots
from flowpath_train.paper.series import BadInput
from flowpath_train.paper.variation import over_bad_links, varied

Share = Annotated[float, Meta(ge=0, le=1)]

CASES_AT_ONCE = 128


@dataclass(kw_only=True, eq=False, repr=False)
class Training:
    """How a classifier is fitted.

    knots: the most points that a path goes through. None gives every sample its own.
    epochs: passes over the data.
    steps: if set, the number of batches, in place of `epochs`.
    patience: stop after this many epochs with no lower validation loss, and keep the best epoch.
        None trains to the end and keeps the last.
    anneal: warm the learning rate up, then take it down a cosine. Otherwise it is constant.
    variation: how much each batch is cropped, scaled, shifted and thinned, from 0 to 1.
    faults: the share of cases that come over a bad link, with readings, spells, a sensor or
        channels lost.
    sensors: the sensor of each channel, for those faults. None makes each channel a sensor.
    """

    knots: Annotated[int, Meta(ge=2)] | None = 64
    epochs: Count = 100
    steps: Count | None = None
    patience: Count | None = None
    batch_size: Count = 32
    learning_rate: Annotated[float, Meta(gt=0)] = 0.01
    weight_decay: Annotated[float, Meta(ge=0)] = 0.01
    anneal: bool = True
    variation: Share = 0.1
    faults: Share = 0.0
    sensors: list[str] | None = None


class Labelled(NamedTuple):
    """`labels` is (cases,), each the index of a class."""

    series: Series
    labels: Tensor

    def take(self, cases: Tensor) -> "Labelled":
        return Labelled(self.series.take(cases), self.labels[cases])


def logits_of(network: nn.Module, series: Series, knots: int) -> Tensor:
    """Return (cases, classes), on the CPU."""
    device = next(network.parameters()).device
    network.eval()
    with torch.no_grad():
        parts = torch.arange(len(series.time)).split(CASES_AT_ONCE)
        return torch.cat([network(to_knots(series.take(p), knots).to(device)).cpu() for p in parts])


def train(
    network: nn.Module,
    data: Labelled,
    validation: Labelled | None,
    knots: int,
    settings: Training,
    on_progress: Callable[[float], None],
) -> list[dict[str, float]]:
    """Fit the network in place, with torch's random state. Returns each epoch's losses.

    `on_progress` is told the share that is done, after each epoch.
    """
    per_epoch = math.ceil(len(data.labels) / settings.batch_size)
    steps = settings.steps or settings.epochs * per_epoch
    optimiser = Optimiser(network, settings.learning_rate, settings.weight_decay)
    device = next(network.parameters()).device
    batches = _batches(data, per_epoch, settings)
    history: list[dict[str, float]] = []
    lowest, best_epoch, best_weights = math.inf, 0, None
    for epoch, first in enumerate(range(0, steps, per_epoch)):
        network.train()
        losses = []
        for step in range(first, min(first + per_epoch, steps)):
            series, labels = next(batches)
            logits = network(to_knots(series, knots).to(device))
            loss = functional.cross_entropy(logits, labels.to(device))
            optimiser.descend(loss, rate_at(step / steps) if settings.anneal else 1.0)
            losses.append(loss.detach())
        history.append({"loss": torch.stack(losses).mean().item()})
        if not math.isfinite(history[-1]["loss"]):
            raise BadInput(f"Training diverged in epoch {epoch + 1}. Lower the learning_rate.")
        on_progress((step + 1) / steps)
        if validation is None:
            continue
        logits = logits_of(network, validation.series, knots)
        held_out = functional.cross_entropy(logits, validation.labels).item()
        history[-1]["validation_loss"] = held_out
        if settings.patience and held_out < lowest:
            lowest, best_epoch, best_weights = held_out, epoch, copy.deepcopy(network.state_dict())
        elif settings.patience and epoch - best_epoch >= settings.patience:
            break
    if best_weights is not None:
        network.load_state_dict(best_weights)
    return history


def _batches(data: Labelled, per_epoch: int, settings: Training) -> Iterator[Labelled]:
    """Yield epoch after epoch, in batches of nearly equal size."""
    rng = np.random.default_rng(int(torch.randint(2**31, ())))
    while True:
        for cases in torch.randperm(len(data.labels)).tensor_split(per_epoch):
            series, labels = data.take(cases)
            if settings.faults:
                series = over_bad_links(series, settings.sensors, settings.faults, rng)
            yield Labelled(varied(series, settings.variation), labels)
