"""An exported model, through the daemon's pipeline, under each fault."""

from collections.abc import Iterable, Iterator

import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import Pipeline
from flowpath_edge.pipeline.recordings import for_model, label_recordings, misfit
from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.readings.recording import Recording
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import Model
from flowpath_train.scoring.metrics import Scores, Timeline, score, timeline
from flowpath_train.scoring.streams import scored_streams


def evaluate(
    model: Model, people: dict[str, list[Recording]], faults: Iterable[str] = FAULTS, seed: int = 0
) -> dict[str, Scores]:
    """Return the scores under each named fault. A class that the model lacks scores zero."""
    streams = [stream for some in people.values() for stream in _streams(model, some)]
    if not streams:
        raise FlowPathError('There is no labelled time to score. Fill the "label" column.')
    return {fault: score(timelines(model, streams, fault, seed)) for fault in faults}


def timelines(model: Model, streams: list[Recording], fault: str, seed: int) -> list[Timeline]:
    rng = np.random.default_rng(seed)
    damaged = {str(at): [FAULTS[fault].on_recording(one, rng)] for at, one in enumerate(streams)}
    labels: dict[str, list[Label]] = {name: [] for name in damaged}
    pipeline = Pipeline(model.manifest, open_backend(model), most_streams=len(streams))
    for label in label_recordings(pipeline, damaged):
        labels[label.stream].append(label)
    others = {span.label for one in streams for span in one.spans} - set(model.manifest.classes)
    classes = [*model.manifest.classes, *sorted(others)]
    return [
        timeline(one.spans, given, classes)
        for one, given in zip(streams, labels.values(), strict=True)
    ]


def _streams(model: Model, recordings: list[Recording]) -> Iterator[Recording]:
    fitted = []
    for recording in recordings:
        if recording.spans:
            fitted.append(for_model(recording, model.manifest))
            if not fitted[-1].sensors:
                raise misfit(recording, model.manifest)
    yield from scored_streams(fitted)
