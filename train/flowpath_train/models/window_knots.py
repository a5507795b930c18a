"""From irregular series to the evenly counted knots that the window model's path goes through.

A CDE's solution does not depend on how its path is parametrised, so knots are spread evenly over
a case's samples and the real time travels as one more channel. Cases of any length and spacing
then share one solver grid. With as many knots as samples, each sample is a knot, as in the paper.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Series(NamedTuple):
    """`values` is (cases, samples, channels), with NaN for not observed.

    `time` is (cases, samples) and rises along each case. Where it is NaN the case has no sample,
    which is how short cases are padded. Every case has at least one sample.
    """

    time: Tensor
    values: Tensor

    def take(self, cases: Tensor | slice) -> "Series":
        return Series(self.time[cases], self.values[cases])


class Knots(NamedTuple):
    """`time` is (knots, cases, 1) and the others are (knots, cases, channels).

    `observed` is the share of a knot's samples that held the channel.
    """

    time: Tensor
    values: Tensor
    observed: Tensor

    def take(self, cases: Tensor | slice) -> "Knots":
        return Knots(*(part[:, cases] for part in self))

    def to(self, device: torch.device) -> "Knots":
        return Knots(*(part.to(device) for part in self))


def fill_gaps(values: Tensor, known: Tensor, time: Tensor) -> Tensor:
    """Join the known values by straight lines in `time`, and hold the first and the last.

    `values` and `known` are (knots, ...), and `time` broadcasts to them. `values` must be 0 where
    it is not known; a channel that is never known stays 0.
    """
    count = len(values)
    index = torch.arange(count, device=values.device).view(-1, *[1] * (values.ndim - 1))
    before = torch.where(known, index, -1).cummax(0).values
    after = torch.where(known, index, count).flip(0).cummin(0).values.flip(0)
    before = torch.where(before < 0, after, before).clamp_max(count - 1)
    after = torch.where(after == count, before, after)
    time = time.expand_as(values)
    start, span = time.gather(0, before), time.gather(0, after) - time.gather(0, before)
    part = torch.where(span > 0, (time - start) / span, 0)
    return torch.lerp(values.gather(0, before), values.gather(0, after), part)


def to_knots(series: Series, count: int) -> Knots:
    """Return `count` knots for each case: the mean of each one's nearest samples, gaps filled."""
    cases = len(series.time)
    present = ~series.time.isnan()
    rank = present.cumsum(1) - 1
    nearest = (rank * (count - 1) / rank[:, -1:].clamp_min(1)).round().long()
    rows = torch.where(present, nearest, count) * cases + torch.arange(cases)[:, None]

    def total(samples: Tensor) -> Tensor:
        sums = samples.new_zeros((count + 1) * cases, samples.shape[-1])
        sums.index_add_(0, rows.flatten(), samples.flatten(0, 1))
        return sums.view(count + 1, cases, -1)[:count]

    dtype = series.values.dtype
    samples = total(present[..., None].to(dtype))
    seen = total((~series.values.isnan()).to(dtype))
    evenly = torch.arange(count, dtype=dtype).view(-1, 1, 1)
    time = fill_gaps(total(series.time[..., None]) / samples.clamp_min(1), samples > 0, evenly)
    values = fill_gaps(total(series.values.nan_to_num()) / seen.clamp_min(1), seen > 0, time)
    return Knots(time, values, seen / samples.clamp_min(1))
