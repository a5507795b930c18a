"""The streaming model as a classifier of whole series, so that it can stand in the same tables."""

import torch
from torch import Tensor, nn

from flowpath_train.models.streaming import Shape, StreamingFlowPath
from flowpath_train.models.window_knots import Knots
from flowpath_train.paper.classifier import FlowPathClassifier

# The tick and step of a deployed model. A series of 100 knots is played as 4 s.
TICK = 0.04
TICKS_PER_STEP = 5


class WholeSeries(nn.Module):
    """Plays knots as ticks from a cold start, and averages the logits of all steps.

    The stream sees only the knots that were observed, never the filled ones. Averaging is needed
    because its state forgets the start of a series.
    """

    def __init__(self, channels: int, classes: int, shape: Shape) -> None:
        super().__init__()
        names = [f"series.{channel}" for channel in range(channels)]
        self.stream = StreamingFlowPath(names, classes, TICK, TICKS_PER_STEP, shape)

    def forward(self, knots: Knots) -> Tensor:
        observed = (knots.observed > 0).to(knots.values.dtype)
        silence = observed.new_zeros(-len(observed) % TICKS_PER_STEP, *observed.shape[1:])
        values, observed = (torch.cat([x, silence]) for x in (knots.values * observed, observed))
        state = values.new_zeros(values.shape[1], self.stream.state_size)
        return self.stream.classify(state, values, observed)[1].mean(0)


class StreamedClassifier(FlowPathClassifier):
    """Of the window model's shape, only `path`, `hidden` and `layers` apply."""

    def _network(self, channels: int, classes: int) -> nn.Module:
        flow = "none" if self.path == "spline" else self.path
        return WholeSeries(
            channels, classes, Shape(flow=flow, width=self.hidden, layers=self.layers)
        )
