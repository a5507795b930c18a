"""How unlike training a step is: its features' distance from those of each class."""

import torch
from torch import Tensor, nn

# The share of the mean variance that is added in every direction.
RIDGE = 0.01


class Novelty(nn.Module):
    """A Mahalanobis distance in one set of features. No gradient trains it: `fit` sets it."""

    whitening: Tensor
    centres: Tensor
    usual: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("whitening", torch.zeros(width, width))
        self.register_buffer("centres", torch.zeros(width, classes))
        self.register_buffer("usual", torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        """Return, for each class, the logarithm of the squared distance over its usual one."""
        return self._distances(features) - self.usual

    def _distances(self, features: Tensor) -> Tensor:
        white = features @ self.whitening
        square = (white * white).sum(-1, keepdim=True) + white @ (-2 * self.centres)
        return (square + ((self.centres * self.centres).sum(0) + 1)).log()

    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Learn from `features`, (steps, width), and their classes."""
        residuals = (features - self._means(features, labels)[labels]).double()
        spread = residuals.T @ residuals / len(labels)
        spread += torch.eye(len(spread)) * (RIDGE * spread.diagonal().mean() + 1e-6)
        self.whitening.copy_(torch.linalg.cholesky(torch.linalg.inv(spread)))
        self.recentre(features, labels)
        own = self._distances(features).gather(1, labels[:, None])
        self.usual.fill_(own.mean())
        self.usual[labels.unique()] = self._means(own, labels)[labels.unique(), 0]

    def recentre(self, features: Tensor, labels: Tensor) -> None:
        """Move the centres of the classes that are among `labels`, and no others."""
        present = labels.unique()
        self.centres[:, present] = (self._means(features, labels)[present] @ self.whitening).T

    def _means(self, values: Tensor, labels: Tensor) -> Tensor:
        sums = values.new_zeros(len(self.usual), values.shape[1]).index_add(0, labels, values)
        return sums / labels.bincount(minlength=len(self.usual)).clamp_min(1)[:, None]
