"""What training minimises. It has fixed shapes and never waits for the device."""

from torch import Tensor
from torch.nn import functional

from flowpath_train.data.corpus import UNLABELLED

LABEL_SMOOTHING = 0.05


def summed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """`logits` is the network's (steps, rows, outputs), and `labels` is (steps, rows)."""
    return functional.cross_entropy(
        logits.flatten(0, 1),
        labels.flatten(),
        ignore_index=UNLABELLED,
        label_smoothing=LABEL_SMOOTHING,
        reduction="sum",
    )
