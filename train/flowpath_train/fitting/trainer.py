"""The streaming model's training loop, which can be stopped and resumed."""

import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from flowpath_edge.errors import FlowPathError
from flowpath_edge.whole_file import whole_file
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import UNLABELLED
from flowpath_train.fitting.captured import Captured
from flowpath_train.fitting.loader import Draws, load
from flowpath_train.fitting.objective import summed_loss
from flowpath_train.fitting.optimiser import Optimiser, rate_at
from flowpath_train.fitting.recipe import Training
from flowpath_train.fitting.team import ALONE, Team
from flowpath_train.models.streaming import StreamingFlowPath

# The share of rows that start cold. The rest go on from the last batch's state, which to the
# model is one more change of activity.
COLD_STARTS = 0.3
SAVE_EVERY = 20.0


class Trainer:
    """Each update is seeded by its number, so a resumed run ends as an unbroken one would.

    With `competing`, which is in order, the loss sees only those classes. Each process of a `team`
    computes some of the batch's rows. Every tensor keeps its place, as CUDA graphs need.
    """

    def __init__(
        self,
        network: StreamingFlowPath,
        settings: Training,
        updates: int,
        seed: int,
        competing: Sequence[int] = (),
        team: Team = ALONE,
    ) -> None:
        if settings.rows < team.size:
            raise FlowPathError(
                f"{team.size} processes cannot share a batch of {settings.rows} rows. Start fewer, "
                "or raise `rows` under [training] in the config."
            )
        self.network, self.updates, self.seed, self.team = network, updates, seed, team
        self.device = device = next(network.parameters()).device
        self.optimiser = Optimiser(
            network, settings.learning_rate, settings.weight_decay, network.hidden_matrices()
        )
        self.state = torch.zeros(settings.rows, network.state_size, device=device)
        self.competing = torch.tensor(competing, dtype=torch.int64, device=device)
        self.done = 0

        self._warm = torch.zeros(settings.rows, 1, device=device)
        self._batch: list[Tensor] = []
        self._loader: tuple[Batches, Generator[tuple[Tensor, ...], None, None]] | None = None
        self._in_step = False
        # The gradients and the next state lie end to end, for the team to add up in one call.
        weights = self.optimiser.weights
        sizes = [tensor.numel() for tensor in (*weights, self.state)]
        self._results = torch.zeros(sum(sizes), device=device)
        *gradients, state = self._results.split(sizes)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.view_as(weight)
        self._next_state = state.view_as(self.state)
        self.learn = Captured(self._find_gradients, [self._results[: -sizes[-1]], state])
        changed = [*self._tensors().values(), self._results]
        self.descend = Captured(self.optimiser.step, [x for x in changed if x.is_floating_point()])

    def train(
        self,
        batches: Batches,
        until: int,
        checkpoint: Path | None = None,
        report: Callable[[int], None] = lambda done: None,
    ) -> None:
        self._copy_leader()
        self.network.train()
        saved = time.monotonic()
        try:
            while self.done < until:
                self.update(batches)
                report(self.done)
                if checkpoint and time.monotonic() - saved > SAVE_EVERY:
                    self.save(checkpoint)
                    saved = time.monotonic()
        finally:
            self.stop_loading()
        self.network.eval()

    def update(self, batches: Batches) -> None:
        self.load(batches)
        rng = np.random.default_rng([self.seed, self.done, 1])
        self._warm.copy_(torch.from_numpy(rng.random(self._warm.shape) > COLD_STARTS))
        torch.manual_seed(int(rng.integers(2**62)) + self.team.rank)
        self.learn()
        self.team.add_up(self._results)
        self.state.copy_(self._next_state)
        self.optimiser.set_rate(rate_at(self.done / self.updates))
        self.descend()
        self.done += 1
        if self.done == self.updates:
            self.stop_loading()

    def load(self, batches: Batches) -> None:
        """Put the next update's batch in its place."""
        if not self._loader or self._loader[0] is not batches:
            self.stop_loading()
            updates = range(self.done, self.updates)
            self._loader = batches, load(Draws(batches, self.seed), updates, self.device, self.team)
        batch = next(self._loader[1])
        self._batch = self._batch or [torch.empty_like(tensor) for tensor in batch]
        for place, tensor in zip(self._batch, batch, strict=True):
            place.copy_(tensor)

    def stop_loading(self) -> None:
        if self._loader:
            self._loader[1].close()
        self._loader = None

    def save(self, path: Path) -> None:
        tensors = self._tensors() | {"done": torch.tensor(self.done)}
        with whole_file(path) as draft:
            draft.write_bytes(safetensors.torch.save(tensors))

    def resume(self, path: Path) -> None:
        saved = safetensors.torch.load_file(path)
        for name, tensor in self._tensors().items():
            tensor.copy_(saved[name])
        self.done = int(saved["done"])

    def _find_gradients(self) -> None:
        rows = self.team.share(len(self.state))
        values, observed, labels = (tensor[:, rows] for tensor in self._batch)
        labelled = (self._batch[2] != UNLABELLED).sum().clamp_min(1)
        state, logits = self.network.unroll((self.state * self._warm)[rows], values, observed)
        if len(self.competing):
            logits = logits[..., self.competing]
            places = torch.searchsorted(self.competing, labels.contiguous())
            labels = places.where(labels >= 0, UNLABELLED)
        loss = summed_loss(logits, labels) / labelled
        gradients = torch.autograd.grad(loss, self.optimiser.weights, materialize_grads=True)
        states = torch.zeros_like(self.state)
        states[rows] = state.detach()
        torch.cat([tensor.flatten() for tensor in (*gradients, states)], out=self._results)

    def _tensors(self) -> dict[str, Tensor]:
        """Return all that one update hands to the next."""
        tensors = {f"network.{name}": x for name, x in self.network.state_dict().items()}
        return tensors | self.optimiser.moments() | {"state": self.state}

    def _copy_leader(self) -> None:
        """Start where the leader stands, which may be a checkpoint that only it can see."""
        if not self._in_step:
            done = torch.tensor(self.done, device=self.device)
            for tensor in *self._tensors().values(), done:
                self.team.copy_leader(tensor)
            self.done, self._in_step = int(done), True
