"""The streaming model's training loop, which can be stopped and resumed."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from flowpath_edge.whole_file import whole_file
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import UNLABELLED
from flowpath_train.fitting.objective import summed_loss
from flowpath_train.fitting.optimiser import Optimiser, rate_at
from flowpath_train.fitting.recipe import Training
from flowpath_train.models.streaming import StreamingFlowPath

# The share of rows that start cold. The rest go on from the last batch's state, which to the
# model is one more change of activity.
COLD_STARTS = 0.3
SAVE_EVERY = 20.0


class Trainer:
    """Each update is seeded by its number, so a resumed run ends as an unbroken one would.

    With `competing`, which is in order, the loss sees only those classes.
    """

    def __init__(
        self,
        network: StreamingFlowPath,
        settings: Training,
        updates: int,
        seed: int,
        competing: Sequence[int] = (),
    ) -> None:
        self.network, self.updates, self.seed = network, updates, seed
        self.device = network.path.mean.device
        self.optimiser = Optimiser(
            network, settings.learning_rate, settings.weight_decay, network.hidden_matrices()
        )
        self.state = torch.zeros(settings.rows, network.state_size, device=self.device)
        self.competing = torch.tensor(competing, dtype=torch.int64, device=self.device)
        self.done = 0

    def train(
        self, batches: Batches, until: int, checkpoint: Path, report: Callable[[int], None]
    ) -> None:
        self.network.train()
        saved = time.monotonic()
        while self.done < until:
            self.update(batches)
            report(self.done)
            if time.monotonic() - saved > SAVE_EVERY:
                self.save(checkpoint)
                saved = time.monotonic()
        self.network.eval()

    def update(self, batches: Batches) -> None:
        rng = np.random.default_rng([self.seed, self.done])
        torch.manual_seed(int(rng.integers(2**62)))
        values, observed, labels = (torch.from_numpy(x).to(self.device) for x in batches.draw(rng))
        warm = torch.rand(len(self.state), 1, device=self.device) > COLD_STARTS
        state, logits = self.network.unroll(self.state * warm, values, observed)
        if len(self.competing):
            logits = logits[..., self.competing]
            labels = torch.searchsorted(self.competing, labels).where(labels >= 0, UNLABELLED)
        loss = summed_loss(logits, labels) / (labels != UNLABELLED).sum().clamp_min(1)
        self.optimiser.descend(loss, rate_at(self.done / self.updates))
        self.state, self.done = state.detach(), self.done + 1

    def save(self, path: Path) -> None:
        tensors = {f"network.{name}": x for name, x in self.network.state_dict().items()}
        for index, moments in self.optimiser.adam.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": x for name, x in moments.items()}
        tensors |= {f"momentum.{at}": x for at, x in enumerate(self.optimiser.momenta)}
        tensors |= {"state": self.state, "done": torch.tensor(self.done)}
        with whole_file(path) as draft:
            draft.write_bytes(safetensors.torch.save(tensors))

    def resume(self, path: Path) -> None:
        tensors = safetensors.torch.load_file(path, device=str(self.device))
        self.state, self.done = tensors.pop("state"), int(tensors.pop("done"))
        weights, adam = {}, self.optimiser.adam.state_dict()
        for key, tensor in tensors.items():
            owner, name = key.split(".", 1)
            if owner == "network":
                weights[name] = tensor
            elif owner == "momentum":
                self.optimiser.momenta[int(name)] = tensor
            else:
                index, moment = name.split(".")
                adam["state"].setdefault(int(index), {})[moment] = tensor
        self.network.load_state_dict(weights)
        self.optimiser.adam.load_state_dict(adam)
