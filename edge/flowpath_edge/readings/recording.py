"""Readings and recordings in memory. Time is in integer microseconds throughout."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SECOND = 1_000_000

# No sensor that we know reports more, in any unit; drivers use such values to mean "invalid".
LARGEST_VALUE = 1e9
# The year 5138 in seconds and 1973 in milliseconds: an epoch's size tells its unit.
LARGEST_SECONDS = 1e11
# A time from here on, September 2001, is a date, and no uptime.
DATES_FROM = 10**9 * SECOND


def microseconds_per_unit(time: float) -> float:
    """Return the unit of a time that is in seconds, or an epoch in ms, µs or ns."""
    size = abs(time)
    if size < LARGEST_SECONDS:
        return 1e6
    if size < LARGEST_SECONDS * 1e3:
        return 1e3
    return 1.0 if size < LARGEST_SECONDS * 1e6 else 1e-3


@dataclass(frozen=True)
class Readings:
    """One sensor's readings, in order of time.

    `time` is (readings,) and `values` is (readings, channels), with NaN for not observed.
    """

    channels: tuple[str, ...]
    time: NDArray[np.int64]
    values: NDArray[np.float32]

    @staticmethod
    def joined(parts: "list[Readings]") -> "Readings":
        """Return consecutive parts, which have the same channels, as one."""
        time = np.concatenate([part.time for part in parts])
        return Readings(parts[0].channels, time, np.concatenate([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Readings":
        return Readings(self.channels, self.time[rows], self.values[rows])

    def between(self, start: int, end: int) -> "Readings":
        """Return the readings from `start` up to, and without, `end`."""
        first, last = self.time.searchsorted((start, end))
        return self[first:last]

    def shifted(self, by: int) -> "Readings":
        return replace(self, time=self.time + by)

    def arranged(self, channels: tuple[str, ...]) -> "Readings":
        """Return these channels in this order. One that the sensor lacks is never observed."""
        if channels == self.channels:
            return self
        values = np.full((len(self), len(channels)), np.nan, np.float32)
        for column, name in enumerate(channels):
            if name in self.channels:
                values[:, column] = self.values[:, self.channels.index(name)]
        return Readings(channels, self.time, values)


class Span(NamedTuple):
    """A labelled stretch of time, from `start` up to, and without, `end`."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class Recording:
    """One wearer's sensors on one clock. Time outside `spans`, which are in order, is unlabelled.

    Columns with no sensor prefix belong to the sensor named "". At least one sensor has a reading.
    """

    name: str
    sensors: dict[str, Readings]
    spans: tuple[Span, ...] = ()

    @property
    def start(self) -> int:
        return min(int(one.time[0]) for one in self.sensors.values() if len(one))

    @property
    def end(self) -> int:
        """The time of the last reading."""
        return max(int(one.time[-1]) for one in self.sensors.values() if len(one))
