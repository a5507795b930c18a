"""An exported model, through the daemon's pipeline, under each fault."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import Pipeline
from flowpath_edge.pipeline.recordings import for_model, label_recordings, misfit
from flowpath_edge.readings.faults import FAULTS, Faults
from flowpath_edge.readings.recording import Recording
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.manifest import Doubt, Manifest
from flowpath_train.scoring.metrics import Scores, Timeline, score, timeline
from flowpath_train.scoring.streams import scored_streams


class Bench:
    """A model and the streams that it is scored on. `owners` says whose each stream is.

    `classes` are the model's, then any others in the truth, which score zero.
    """

    def __init__(self, model: Model, people: dict[str, list[Recording]], seed: int = 0) -> None:
        self.model, self.seed, self._backend = model, seed, open_backend(model)
        self.streams: list[Recording] = []
        self.owners: list[str] = []
        for person, recordings in people.items():
            streams = scored_streams(labelled(recordings, model.manifest))
            self.streams += streams
            self.owners += [person] * len(streams)
        if not self.streams:
            raise FlowPathError('There is no labelled time to score. Fill the "label" column.')
        true = {span.label for stream in self.streams for span in stream.spans}
        self.classes = [*model.manifest.classes, *sorted(true - set(model.manifest.classes))]
        self._runs: dict[Faults, list[Timeline]] = {}

    def doubting(self, doubt: Doubt) -> "Bench":
        """Return the same bench, for the same model with another calibration."""
        other = copy.copy(self)
        manifest = msgspec.structs.replace(self.model.manifest, doubt=doubt)
        other.model, other._runs = replace(self.model, manifest=manifest), {}
        return other

    def scores(self, faults: Iterable[str]) -> dict[str, Scores]:
        return {fault: score(self.under(FAULTS[fault])) for fault in faults}

    def under(self, faults: Faults) -> list[Timeline]:
        if faults not in self._runs:
            self._runs[faults] = self.timelines(self.damaged(faults))
        return self._runs[faults]

    def damaged(self, faults: Faults) -> list[Recording]:
        rng = np.random.default_rng(self.seed)
        return [faults.on_recording(stream, rng) for stream in self.streams]

    def timelines(self, streams: list[Recording]) -> list[Timeline]:
        pipeline = Pipeline(self.model.manifest, self._backend, most_streams=len(streams))
        labels: list[list[Label]] = [[] for _ in streams]
        for label in label_recordings(pipeline, {str(at): [x] for at, x in enumerate(streams)}):
            labels[int(label.stream)].append(label)
        pairs = zip(streams, labels, strict=True)
        return [timeline(stream.spans, given, self.classes) for stream, given in pairs]


def evaluate(
    model: Model, people: dict[str, list[Recording]], faults: Iterable[str] = FAULTS, seed: int = 0
) -> dict[str, Scores]:
    """Return the scores under each named fault."""
    return Bench(model, people, seed).scores(faults)


def labelled(recordings: list[Recording], manifest: Manifest) -> list[Recording]:
    """Return the recordings that have labels, in the model's sensors and channels."""
    fitted = []
    for recording in recordings:
        if recording.spans:
            fitted.append(for_model(recording, manifest))
            if not fitted[-1].sensors:
                raise misfit(recording, manifest)
    return fitted
