"""How a batch of windows is varied in training."""

import numpy as np
import torch

from flowpath_edge.readings.faults import Faults
from flowpath_edge.readings.recording import SECOND, Readings
from flowpath_train.models.window_knots import Series

# Faults count in seconds, and a series need not. They see each as this long, so that a silent
# spell is a fifth of a case on average.
CASE_SECONDS = 10
# Cases that share one draw of faults. Each still loses its own sensor and channels.
CASES_PER_LINK = 4


def varied(series: Series, amount: float) -> Series:
    """Return each case cropped and stretched back, scaled, shifted and thinned.

    Each end loses up to `amount` of the samples, or a third; gains and shifts have that deviation;
    and up to three times that share of the values is lost.
    """
    if not amount:
        return series
    cases, _, channels = series.values.shape
    gain, shift = amount * torch.randn(2, cases, 1, channels)
    lost = torch.rand(series.values.shape) < 3 * amount * torch.rand(cases, 1, 1)
    values = (series.values * (1 + gain) + shift).masked_fill_(lost, torch.nan)

    present = ~series.time.isnan()
    count = present.sum(1, keepdim=True)
    head, tail = (min(amount, 1 / 3) * count * torch.rand(2, cases, 1)).long()
    rank = present.cumsum(1)
    kept = present & (rank > head) & (rank <= count - tail)
    start = series.time.masked_fill(~kept, torch.inf).amin(1, keepdim=True)
    time = (series.time - start) * count / (count - head - tail)
    return Series(time.masked_fill_(~kept, torch.nan), values)


def over_bad_links(
    series: Series, sensors: list[str] | None, share: float, rng: np.random.Generator
) -> Series:
    """Return the series with link faults on about `share` of the cases. What is lost is NaN.

    `sensors` names each channel's sensor; None makes each channel a sensor of its own.
    """
    _, samples, channels = series.values.shape
    owners = np.array(sensors or range(channels), str)
    columns = {name: np.flatnonzero(owners == name) for name in dict.fromkeys(owners)}
    tick = CASE_SECONDS * SECOND // samples
    values = series.values.clone()
    for some in values.split(CASES_PER_LINK):
        if rng.random() >= share:
            continue
        rows = some.numpy().reshape(-1, channels)
        time = np.arange(len(rows)) * tick
        sent = {
            name: Readings(tuple(map(str, own)), time, rows[:, own])
            for name, own in columns.items()
        }
        rows[:] = np.nan
        for name, left in _draw_faults(samples * tick / SECOND, rng).apply(sent, 0, rng).items():
            rows[left.time[:, None] // tick, columns[name]] = left.values
    return Series(series.time, values)


def _draw_faults(period: float, rng: np.random.Generator) -> Faults:
    loss, silence, sensor_out, channels_out = rng.random(4) < (0.3, 0.3, 0.3, 0.7)
    return Faults(
        loss=loss * rng.uniform(0.1, 0.6),
        silence=silence * rng.uniform(0.1, 0.4),
        sensor_out=sensor_out,
        channels_out=channels_out * rng.uniform(0.1, 0.6),
        period=period,
    )
