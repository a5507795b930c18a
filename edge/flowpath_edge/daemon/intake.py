"""From a message on any topic to standard payloads, each with its stream and sensor."""

from typing import NamedTuple

from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.topics import LONGEST_NAME, OURS, READINGS, is_level
from flowpath_edge.errors import BadMessage, quoted
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.sources.bare_numbers import BareNumbers
from flowpath_edge.readings.sources.columns import Delivery
from flowpath_edge.readings.sources.mapping import Mapping
from flowpath_edge.readings.sources.sensor_logger import SensorLogger
from flowpath_edge.readings.sources.source import Source

REMEMBERED_TOPICS = 50_000

Reader = BareNumbers | Mapping | SensorLogger


class _Match(NamedTuple):
    """What a topic says. With no `reader`, its payloads are standard."""

    reader: Reader | None
    stream: str
    sensor: str
    field: str = ""


class Intake:
    """`routes` has the stream and sensor of standard topics met so far, as a short cut."""

    def __init__(self, settings: Settings, tally: Tally) -> None:
        self.settings, self.tally = settings, tally
        self.routes: dict[str, tuple[str, str]] = {}
        self._sources = [(one, one.pattern(), self._reader(one)) for one in settings.sources]
        self._matches: dict[str, list[_Match]] = {}

    def is_readings(self, topic: str) -> bool:
        return bool(self._match(topic))

    def take(self, topic: str, payload: bytes, retained: bool) -> list[Delivery]:
        """Return what a message holds. What goes no further is counted here as received."""
        matches, found = self._match(topic), list[Delivery]()
        if not matches:
            self.drop(topic, "bad_topic", "its topic fits no [[sources]] of the config")
        for match in matches:
            try:
                if retained:
                    raise BadMessage("retained", "the broker kept it from some earlier time")
                found += self._read(match, topic, payload)
            except BadMessage as error:
                self.drop(self.settings.wearer(match.stream) or topic, error.cause, str(error))
        return found

    def drop(self, stream: str, cause: str, detail: str) -> None:
        """Count a message that no pipeline will see."""
        self.tally.received += 1
        self.tally.drop(stream, cause, detail)

    def _reader(self, source: Source) -> Reader:
        if source.format == "sensor-logger":
            return SensorLogger(source)
        return BareNumbers(source) if source.is_bare else Mapping(source, self.tally.remark)

    def _read(self, match: _Match, topic: str, payload: bytes) -> list[Delivery]:
        reader, stream, sensor, field = match
        if reader is None:
            route = self.routes[topic] = self._wearer(topic, stream, sensor)
            return [Delivery(*route, payload)]
        found = reader.read(stream, sensor, field, payload)
        self.tally.received += not found
        return [Delivery(*self._wearer(topic, *one[:2]), one.payload) for one in found]

    def _match(self, topic: str) -> list[_Match]:
        if len(topic) > 4 * LONGEST_NAME:
            return []
        if topic not in self._matches:
            if len(self._matches) >= REMEMBERED_TOPICS:
                self._matches.clear()
                self.routes.clear()
            self._matches[topic] = self._find(topic)
        return self._matches[topic]

    def _find(self, topic: str) -> list[_Match]:
        """Return the first source that fits, and those with the same pattern.

        A wide pattern never takes our own topics, unless it spells them out.
        """
        matches, first = list[_Match](), None
        for source, pattern, reader in self._sources:
            said = pattern.match(topic)
            is_free = source.topic.startswith(READINGS) or not topic.startswith(OURS)
            if said is not None and is_free and first in (None, source.topic):
                first, said = source.topic, {"sensor": source.sensor, "field": ""} | said
                matches.append(_Match(reader, **{"stream": source.stream or ""} | said))
        if not matches and topic.startswith(READINGS):
            matches.append(_Match(None, *topic.removeprefix(READINGS).partition("/")[::2]))
        return matches

    def _wearer(self, topic: str, name: str, sensor: str) -> tuple[str, str]:
        if device := self.settings.devices.get(name):
            name, sensor = device.stream, device.sensor or sensor
        if not is_level(name) or (sensor and not is_level(sensor)):
            raise BadMessage(
                "bad_topic", f"{quoted(topic)} does not name a stream and a sensor, one level each"
            )
        if not self.settings.serves(name):
            raise BadMessage("not_served", f"{quoted(name)} is not among the streams in the config")
        return name, sensor
