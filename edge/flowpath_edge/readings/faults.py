"""What a bad link does to a wearer's readings, for training, evaluation and replay alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import SECOND, Readings, Recording

Sensors = dict[str, Readings]


@dataclass(frozen=True)
class Faults:
    """Faults that act together. The defaults remove nothing.

    loss: the chance that a reading is lost.
    silence: the share of time that each sensor is silent, in spells of `spell` seconds on average.
    sensor_out: one sensor is absent; with one device, one of its kinds of vector is.
    channels_out: the share of all channels that is absent.
    period: seconds after which the absent sensor and channels are drawn anew.
    thinning: only every n-th reading is sent, as by a slower sensor.
    """

    loss: float = 0.0
    silence: float = 0.0
    spell: float = 2.0
    sensor_out: bool = False
    channels_out: float = 0.0
    period: float = 60.0
    thinning: int = 1

    def on_recording(self, recording: Recording, rng: np.random.Generator) -> Recording:
        return replace(recording, sensors=self.apply(recording.sensors, recording.start, rng))

    def apply(self, sensors: Sensors, start: int, rng: np.random.Generator) -> Sensors:
        """Return what is left of the readings. Periods count from `start`."""
        left = {name: self._thin(one, rng) for name, one in sensors.items()}
        if not (self.sensor_out or self.channels_out):
            return left
        period = {n: (one.time - start) // round(self.period * SECOND) for n, one in left.items()}
        periods = np.unique(np.concatenate([_distinct(one) for one in period.values()]))
        absent = self._absent(sensors, len(periods), rng)
        for name, columns in _columns(sensors):
            gone = absent[:, columns][periods.searchsorted(period[name])]
            values = np.where(gone, np.float32(np.nan), left[name].values)
            left[name] = replace(left[name], values=values)[np.flatnonzero(~gone.all(1))]
        return left

    def _thin(self, readings: Readings, rng: np.random.Generator) -> Readings:
        readings = readings[:: self.thinning]
        if self.loss:
            readings = readings[rng.random(len(readings)) >= self.loss]
        if self.silence and len(readings):
            readings = readings[~_silent(readings.time, self.silence, self.spell, rng)]
        return readings

    def _absent(
        self, sensors: Sensors, periods: int, rng: np.random.Generator
    ) -> NDArray[np.bool_]:
        """Return (periods, channels of all sensors)."""
        owners = [name for name, one in sensors.items() for _ in one.channels]
        if len(sensors) == 1:
            owners = [name.rpartition("_")[0] for name in sensors[owners[0]].channels]
        absent = np.zeros((periods, len(owners)), bool)
        parts = sorted({owner for owner in owners if owner or len(sensors) > 1})
        if self.sensor_out and len(parts) > 1:
            absent |= rng.choice(parts, periods)[:, None] == np.array(owners)
        if self.channels_out:
            absent |= rng.random(absent.shape).argsort(1) < int(self.channels_out * len(owners))
        return absent


def _distinct(ordered: NDArray[np.int64]) -> NDArray[np.int64]:
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]


def _columns(sensors: Sensors) -> Iterator[tuple[str, slice]]:
    first = 0
    for name, one in sensors.items():
        yield name, slice(first, first + len(one.channels))
        first += len(one.channels)


def _silent(
    time: NDArray[np.int64], share: float, spell: float, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Return which times fall in a silent spell. Spells of both kinds have exponential lengths."""
    # Long gaps in a recording are shortened first, so that they cost nothing.
    seconds = np.minimum(np.diff(time, prepend=time[0]) / SECOND, 10 * spell / share).cumsum()
    # A link that draws its state afresh at this rate has those spells.
    rate = 1 / (spell * (1 - share))
    draws = np.sort(rng.uniform(0, seconds[-1], rng.poisson(rate * seconds[-1])))
    return (rng.random(len(draws) + 1) < share)[draws.searchsorted(seconds)]


FAULTS = {
    "clean": Faults(),
    "loss60": Faults(loss=0.6),
    "bursts": Faults(silence=0.3),
    "sensor_out": Faults(sensor_out=True),
    "half_channels": Faults(channels_out=0.5),
    "field": Faults(loss=0.6, silence=0.3, sensor_out=True),
}
