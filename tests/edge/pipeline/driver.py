"""Plays messages into a pipeline at given arrival times, with no sleeping."""

import msgspec
import numpy as np
import pytest

from flowpath_edge import Labeller
from flowpath_edge.pipeline.pipeline import Pipeline
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import load_model
from tests.support import EPOCH, Sent


class Driver:
    """A message's `at` is its arrival in UTC, and the pipeline's arrival clock starts near 0."""

    def __init__(self, model_path, **limits):
        self.labeller = Labeller(model_path)
        self.model = load_model(model_path)
        self.backend, self.limits = open_backend(self.model), limits
        self.reset()

    def reset(self):
        self.pipeline = Pipeline(self.model.manifest, self.backend, **self.limits)
        self.pipeline.host, self.tally = EPOCH, self.pipeline.tally
        self.now, self.given = 0.0, []

    def advance(self, now):
        labels = self.pipeline.advance(now)
        while self.pipeline.busy:
            labels += self.pipeline.advance(now)
        self.given += [(now, label) for label in labels]

    def wait(self, seconds):
        until = self.now + seconds
        for now in np.arange(self.now + 0.3, min(until, self.now + 25), 0.3):
            self.advance(float(now))
        self.now = until

    def send(self, sent, stream="ana", speed=1, every=1):
        for count, message in enumerate(sorted(sent, key=lambda message: message.at)):
            self.wait(max((message.at - EPOCH) / speed - self.now, 0))
            name = getattr(message, "stream", stream)
            self.pipeline.receive(name, message.sensor, message.payload, self.now)
            if count % every == 0:
                self.advance(self.now)

    def play(self, sent, **options):
        """Return the labels of the steps, from a fresh pipeline, after the sensors have stopped."""
        self.reset()
        self.send(sent, **options)
        self.wait(25)
        return self.steps()

    def steps(self, stream="ana"):
        labels = (label for _, label in self.given if label.stream == stream)
        return [label for label in labels if label.reason != "no message is arriving"]

    def replay(self, recording):
        return list(self.labeller.label_recording("ana", [recording]))

    def arrived(self, start, end=np.inf):
        """Return the labels of steps that were given between these arrival times."""
        return [
            (now, label)
            for now, label in self.given
            if start <= now < end and label.reason != "no message is arriving"
        ]


def assert_same(labels, expected):
    def exact(some):
        return [msgspec.structs.replace(label, confidence=0) for label in some]

    assert len(expected) > 0
    assert exact(labels) == exact(expected)
    assert [x.confidence for x in labels] == pytest.approx(
        [x.confidence for x in expected], abs=5e-4
    )


def truth_at(recording, seconds):
    return next(span.label for span in recording.spans if seconds * 1e6 <= span.end)


def retimed(sent, change, sensors=("ankle", "wrist"), key="time"):
    """Return the messages with `change(true time)` as these sensors' times."""

    def one(message):
        body = dict(message.body)
        times = [change(time) for time in body.pop("time")]
        return Sent(message.at, message.sensor, {key: times, **body})

    return [one(message) if message.sensor in sensors else message for message in sent]


def revalued(sent, change, prefix, sensors=("ankle", "wrist")):
    """Return the messages with `change(value)` in the channels that start with `prefix`."""

    def one(body):
        return {k: [change(x) for x in v] if k.startswith(prefix) else v for k, v in body.items()}

    return [m._replace(body=one(m.body)) if m.sensor in sensors else m for m in sent]
