"""What training minimises. It has fixed shapes and never waits for the device."""

from torch import Tensor

from flowpath_train.data.corpus import NO_CLASS, UNLABELLED

LABEL_SMOOTHING = 0.02


def summed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy of `logits`, (steps, rows, classes), and `labels`, (steps, rows).

    At a step of no class, the target is all classes alike.
    """
    surprise = -logits.log_softmax(-1)
    own = surprise.gather(-1, labels.clamp_min(0)[..., None])[..., 0]
    evenness = (labels == NO_CLASS) * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING
    return (own.lerp(surprise.mean(-1), evenness) * (labels != UNLABELLED)).sum()
