"""From a topic to a stream, a sensor and that stream's pipeline. There is one for each model."""

from collections.abc import Iterator
from typing import NamedTuple

from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.topics import LONGEST_NAME, READINGS, is_level
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import Pipeline, Stream
from flowpath_edge.pipeline.tally import Tally, quoted
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import load_model

REMEMBERED_TOPICS = 50_000


class Route(NamedTuple):
    stream: str
    sensor: str


class Router:
    """Loads and checks every model. `pipelines` is keyed by the model's digest."""

    def __init__(self, settings: Settings, tally: Tally) -> None:
        self.settings, self.tally = settings, tally
        self.pipelines: dict[str, Pipeline] = {}
        by_path = {}
        for path in dict.fromkeys([settings.model, *settings.models.values()]):
            model = load_model(path)
            if model.digest not in self.pipelines:
                self.pipelines[model.digest] = Pipeline(
                    model.manifest,
                    open_backend(model, settings.backend),
                    tally=tally,
                    most_streams=settings.limits.streams,
                    most_pending=settings.limits.pending_readings,
                )
            by_path[path] = self.pipelines[model.digest]
        self._usual = by_path[settings.model]
        self._own = {stream: by_path[path] for stream, path in settings.models.items()}
        self._routes: dict[str, Route] = {}

    @property
    def busy(self) -> bool:
        return any(pipeline.busy for pipeline in self.pipelines.values())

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

    def route(self, topic: str, retained: bool) -> Route | None:
        """Return whose message this is, or count it as received and dropped."""
        route = self._routes.get(topic)
        if route and not retained:
            return route
        name, _, sensor = topic.removeprefix(READINGS).partition("/")
        if device := self.settings.devices.get(name):
            name, sensor = device.stream, device.sensor or sensor
        if retained:
            self.drop(name, "retained", "the broker kept it from some earlier time")
        elif not is_level(name) or "/" in sensor or len(sensor) > LONGEST_NAME:
            self.drop(name, "bad_topic", f"{quoted(topic)} is not {READINGS}<stream>/<sensor>")
        elif not self.settings.serves(name):
            self.drop(name, "not_served", "it is not among the streams in the config")
        else:
            if len(self._routes) >= REMEMBERED_TOPICS:
                self._routes.clear()
            route = self._routes[topic] = Route(name, sensor)
            return route
        return None

    def drop(self, stream: str, cause: str, detail: str) -> None:
        """Count a message that no pipeline will see."""
        self.tally.received += 1
        self.tally.drop(stream, cause, detail)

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
