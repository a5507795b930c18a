"""What the benchmark asks of a peer, and the training that the networks among them share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from benchmarks.accuracy.peers.inputs import Inputs
from flowpath_train.fitting.objective import summed_loss
from flowpath_train.fitting.optimiser import Optimiser, rate_at
from flowpath_train.fitting.recipe import Training


class Lesson(NamedTuple):
    """`ticks` is (ticks, rows, columns). The others give each example's step, row and class."""

    ticks: Tensor
    steps: Tensor
    rows: Tensor
    labels: Tensor


class Peer(ABC):
    """`window` is in steps, and 0 for a peer that carries its state.

    A peer learns from `examples` steps of each batch, or all if None, and from as many batches as
    our model does, up to `most_updates`. With no `seconds`, its best window is searched for.
    """

    examples: int | None = None
    most_updates: int | None = None
    seconds: int | None = None
    window: int

    @abstractmethod
    def learn(self, lessons: Iterable[Lesson], updates: int) -> None: ...

    @abstractmethod
    def probabilities(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        """Return (examples, classes), each from the ticks up to the end of its step."""


class Network(Peer, nn.Module):
    """Trains with our loss, optimiser and schedule. `forward` is `probabilities`, as logits."""

    learning_rate = Training().learning_rate

    def __init__(self, inputs: Inputs, window: int) -> None:
        nn.Module.__init__(self)
        self.inputs, self.window = inputs, window

    def hidden_matrices(self) -> list[nn.Parameter]:
        """Return the weights that take Muon steps: every matrix but the head's."""
        named = self.named_parameters()
        return [one for name, one in named if one.ndim == 2 and "head" not in name.split(".")]

    def learn(self, lessons: Iterable[Lesson], updates: int) -> None:
        decay = Training().weight_decay
        optimiser = Optimiser(self, self.learning_rate, decay, self.hidden_matrices())
        self.train()
        for done, (ticks, steps, rows, labels) in enumerate(lessons):
            loss = summed_loss(self(ticks, steps, rows)[None], labels[None]) / len(labels)
            optimiser.descend(loss, rate_at(done / updates))
        self.eval()

    @torch.no_grad()
    def probabilities(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        return self(ticks, steps, rows).softmax(-1)
