"""From a stream to its pipeline. There is one for each model."""

import zlib
from collections.abc import Iterable, Iterator

import msgspec

from flowpath_edge.daemon.intake import Intake
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.pipeline.clock import NEVER
from flowpath_edge.pipeline.episodes import Frame
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import Pipeline, Stream
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import load_model


def go_cold(pipeline: Pipeline, stream: Stream) -> None:
    """Run no more steps until the stream's next reading, and start the model afresh there."""
    if stream.track.until is not None:
        closed = stream.clock.closed // pipeline.manifest.step_us
        stream.track.until = min(stream.track.until, closed)


class Router:
    """Loads and checks every model. `pipelines` is keyed by a digest of step and manifest."""

    def __init__(self, settings: Settings, tally: Tally) -> None:
        self.settings, self.tally = settings, tally
        self.pipelines: dict[str, Pipeline] = {}
        by_path = {}
        for path in dict.fromkeys([settings.model, *settings.models.values()]):
            model = load_model(path)
            digest = f"{model.digest}-{zlib.crc32(msgspec.json.encode(model.manifest)):08x}"
            if digest not in self.pipelines:
                self.pipelines[digest] = Pipeline(
                    model.manifest,
                    open_backend(model, settings.backend),
                    tally=tally,
                    most_streams=settings.limits.streams,
                    most_pending=settings.limits.pending_readings,
                )
            by_path[path] = self.pipelines[digest]
        self._usual = by_path[settings.model]
        self._own = {stream: by_path[path] for stream, path in settings.models.items()}
        self.intake = Intake(settings, tally)

    @property
    def busy(self) -> bool:
        return any(pipeline.busy for pipeline in self.pipelines.values())

    @property
    def is_full(self) -> bool:
        """Whether so many readings are due that more should wait outside, lest they be shed."""
        return any(x.busy and x.pending.size > x.most_pending // 8 for x in self.pipelines.values())

    def pipeline(self, stream: str) -> Pipeline:
        return self._own.get(stream, self._usual)

    def streams(self) -> Iterator[Stream]:
        for pipeline in self.pipelines.values():
            yield from pipeline.streams.values()

    def resume(self, now: float, away: float) -> None:
        """Hold no stream's silence against it for the last `away` seconds: nobody listened."""
        for stream in self.streams():
            if not stream.clock.offline:
                stream.clock.expect_all(now)
                for link in stream.clock.links:
                    link.heard = min(link.heard + away, now)

    def skip_gaps(self, names: Iterable[str]) -> None:
        """Let streams go on from a cold model at their next reading, with no step before it.

        For readings that were lost on our side: the sensors were not silent, as steps would say.
        """
        slots: dict[Pipeline, list[int]] = {}
        for name in names:
            pipeline = self.pipeline(name)
            if stream := pipeline.streams.get(name):
                slots.setdefault(pipeline, []).append(stream.clock.slot)
                go_cold(pipeline, stream)
        for pipeline, some in slots.items():
            before = pipeline.pending.size
            pipeline.pending.clear(some)
            self.tally.discarded["shed"] += before - pipeline.pending.size

    def knows(self, stream: str) -> bool:
        return stream in self.pipeline(stream).streams

    def frame(self, name: str) -> Frame | None:
        """Say how long a stream's steps are, and where its times lie in UTC by arrival."""
        pipeline = self.pipeline(name)
        if (stream := pipeline.streams.get(name)) is None:
            return None
        clock, step = stream.clock, pipeline.manifest.step_us / SECOND
        lag = clock.heard - clock.frontier / SECOND if clock.lag is None else clock.lag
        return Frame(step, lag + pipeline.host if clock.frontier > NEVER else 0.0)

    def age(self, label: Label, now: float) -> float:
        """Return the seconds since a label's moment, by the lag that its stream usually has.

        Until that is known, its time is taken for UTC. A count since power-on then seems old.
        """
        pipeline = self.pipeline(label.stream)
        stream = pipeline.streams.get(label.stream)
        lag = stream.clock.lag if stream else None
        return now - label.time + (pipeline.host if lag is None else -lag)

    def set_host(self, host: float) -> None:
        for pipeline in self.pipelines.values():
            pipeline.host = host

    def advance(self, now: float | None = None) -> list[Label]:
        return [label for one in self.pipelines.values() for label in one.advance(now)]

    def catch_up(self, now: float | None = None) -> list[Label]:
        """Advance until nothing more can close."""
        labels = self.advance(now)
        while self.busy:
            labels += self.advance()
        return labels

    def flush(self) -> list[Label]:
        return [label for one in self.pipelines.values() for label in one.flush()]
