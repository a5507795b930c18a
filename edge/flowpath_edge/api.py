"""The Python API: feed readings, get labels."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from flowpath_edge.errors import quoted
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import Pipeline
from flowpath_edge.pipeline.recordings import for_model, label_recordings, misfit
from flowpath_edge.pipeline.tally import log
from flowpath_edge.readings.payloads import parse
from flowpath_edge.readings.recording import Recording
from flowpath_edge.runtime.backend import BackendName, open_backend
from flowpath_edge.runtime.folder import load_model


class Labeller:
    """Labels any number of streams with one model folder, or with the starter model.

    Use one from one thread at a time.
    """

    def __init__(
        self, model: str | PathLike[str] | None = None, *, backend: BackendName = "auto"
    ) -> None:
        self.model = load_model(model)
        self.backend = open_backend(self.model, backend)
        self._pipeline = Pipeline(self.model.manifest, self.backend)

    def feed(
        self, sensor: str, readings: Any, *, stream: str = "wearer", arrival: float | None = None
    ) -> list[Label]:
        """Take one sensor's readings, and return the labels of the steps that they close.

        `readings` is what an MQTT payload holds: one reading as a dict, a list of them, a dict of
        columns (lists or arrays), or the payload's bytes. `arrival` is in seconds on any steady
        clock, and is now by default. Readings that cannot be used raise `BadMessage`.
        """
        return self.poll(self._add(sensor, readings, stream, arrival))

    def add(
        self, sensor: str, readings: Any, *, stream: str = "wearer", arrival: float | None = None
    ) -> None:
        """Take readings as `feed` does, and leave their labels to `poll`, which batches streams."""
        self._add(sensor, readings, stream, arrival)

    def _add(self, sensor: str, readings: Any, stream: str, arrival: float | None) -> float:
        if arrival is None:
            arrival = time.monotonic()
            self._pipeline.host = time.time() - arrival
        body = parse(readings) if isinstance(readings, bytes) else readings
        self._pipeline.feed(stream, sensor, body, arrival)
        return arrival

    def poll(self, now: float | None = None) -> list[Label]:
        """Return the labels that are due, and "offline" for each stream that has fallen silent."""
        labels = self._pipeline.advance(time.monotonic() if now is None else now)
        while self._pipeline.busy:
            labels += self._pipeline.advance()
        return labels

    def flush(self) -> list[Label]:
        """Wait no longer for slow sensors, and return the labels up to the last readings."""
        return self._pipeline.flush()

    def label_file(self, path: str | PathLike[str]) -> Iterator[Label]:
        """Label a CSV or Parquet recording from a cold start, with its stem as the stream."""
        from flowpath_edge.readings.files import read_chunks

        parts = read_chunks(Path(path))
        first = next(parts)
        return self.label_recording(first.name, chain([first], parts))

    def label_recording(self, stream: str, parts: Iterable[Recording]) -> Iterator[Label]:
        """Label the consecutive parts of one recording from a cold start."""
        pipeline = Pipeline(self.model.manifest, self.backend)
        return label_recordings(pipeline, {stream: self._fitted(parts)})

    def _fitted(self, parts: Iterable[Recording]) -> Iterator[Recording]:
        manifest, part = self.model.manifest, None
        used: set[str] = set()
        said: set[str] = set()
        for part in parts:
            fitted = for_model(part, manifest, used)
            used |= fitted.sensors.keys()
            heard = {name for name, readings in part.sensors.items() if name and len(readings)}
            for name in sorted(heard - used - said) if used else ():
                said.add(name)
                known = ", ".join(sorted(used))
                log.warning(
                    "%s: the sensor %s is ignored. In use: %s.", part.name, quoted(name), known
                )
            yield fitted
        if part and not used:
            raise misfit(part, manifest)
