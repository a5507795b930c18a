"""Training batches: simulated days of changing activity, turned sensors and bad links."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.faults import Faults
from flowpath_edge.readings.recording import SECOND, Readings
from flowpath_edge.readings.ticks import tick_means
from flowpath_edge.runtime.manifest import Manifest
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.wearing import Augmentation, worn

# Rows that share one draw of link faults.
ROWS_PER_LINK = 2
# With fewer sensors, none is ever worn astray: posture would be lost with it.
OUTVOTING = 3
# On a bad link, the chances of loss, silence, a sensor out, channels out, and half the rate.
FAULT_CHANCES = 0.6, 0.55, 0.6, 0.2, 0.1


class Batch(NamedTuple):
    """`values` and `observed` are (ticks, rows, channels), and `labels` is (steps, rows)."""

    values: NDArray[np.float32]
    observed: NDArray[np.float32]
    labels: NDArray[np.int64]


class Batches:
    """Rows follow each other on one timeline while they are built, so that work is in arrays."""

    def __init__(
        self, corpus: Corpus, manifest: Manifest, vary: Augmentation, rows: int, steps: int
    ) -> None:
        if len(manifest.sensors) < OUTVOTING:
            vary = msgspec.structs.replace(vary, astray=0)
        self.corpus, self.manifest, self.vary = corpus, manifest, vary
        self.rows, self.steps = rows, steps
        self.length = steps * manifest.step_us

    def draw(self, rng: np.random.Generator) -> Batch:
        source, source_end, target, pace = self._cuts(rng)
        sensors = {}
        for sensor in self.manifest.sensors:
            readings = self.corpus.sensors[sensor.name]
            first, last = readings.time.searchsorted(source), readings.time.searchsorted(source_end)
            counts = last - first
            index = np.arange(counts.sum()) + np.repeat(last - counts.cumsum(), counts)
            elapsed = (readings.time[index] - np.repeat(source, counts)) / np.repeat(pace, counts)
            time = np.repeat(target, counts) + elapsed.astype(np.int64)
            spliced = Readings(readings.channels, time, readings.values.take(index, 0))
            edges = np.append(time.searchsorted(np.arange(self.rows) * self.length), len(time))
            sensors[sensor.name] = worn(spliced, sensor, edges, self.vary, rng)

        ends = np.arange(1, self.rows * self.steps + 1) * self.manifest.step_us - 1
        cut = target.searchsorted(ends, "right") - 1
        labels = self.corpus.labels_at(source[cut] + ((ends - target[cut]) * pace[cut]).astype(int))
        values, observed = self._send(sensors, rng)
        return Batch(values, observed, labels.reshape(self.rows, self.steps).T.copy())

    def _cuts(self, rng: np.random.Generator) -> list[NDArray]:
        """Return each piece's start and end in the corpus, its start in the batch, and its pace."""
        cuts = []
        for row in range(self.rows):
            person = self.corpus.draw_person(rng)
            at, end = row * self.length, (row + 1) * self.length
            while at < end:
                pace = float(np.exp(rng.normal() * self.vary.pace)) if rng.random() < 0.6 else 1.0
                length = min(end - at, int(rng.uniform(0.2, 1.8) * self.vary.piece * SECOND))
                piece = self.corpus.draw_piece(person, max(1, int(length * pace)), rng)
                cuts.append((*piece, at, pace))
                at += int(np.ceil((piece.end - piece.start) / pace))
        return [np.array(column) for column in zip(*cuts, strict=True)]

    def _faults(self, rng: np.random.Generator) -> Faults:
        if rng.random() >= self.vary.faulty:
            return Faults()
        loss, silence, sensor_out, channels_out, thinning = rng.random(5) < FAULT_CHANCES
        return Faults(
            loss=loss * rng.uniform(0.2, 0.8),
            silence=silence * rng.uniform(0.1, 0.4),
            sensor_out=sensor_out,
            channels_out=channels_out * rng.uniform(0.2, 0.6),
            period=self.length / SECOND,
            thinning=1 + thinning,
        )

    def _send(self, sensors: dict[str, Readings], rng: np.random.Generator) -> list[NDArray]:
        """Return the means and masks of the ticks that arrive."""
        arrived = []
        for start in range(0, self.rows * self.length, ROWS_PER_LINK * self.length):
            end = min(start + ROWS_PER_LINK * self.length, self.rows * self.length)
            sent = {name: one.between(start, end) for name, one in sensors.items()}
            arrived.append(self._faults(rng).apply(sent, start, rng))
        ticks = self.steps * self.manifest.ticks_per_step
        binned = []
        for name in sensors:
            readings = Readings.joined([part[name] for part in arrived])
            row, tick = np.divmod(readings.time // self.manifest.tick_us, ticks)
            binned.append(tick_means(tick * self.rows + row, readings.values, ticks * self.rows))
        return [
            np.concatenate(parts, 1, dtype=np.float32).reshape(ticks, self.rows, -1)
            for parts in zip(*binned, strict=True)
        ]
