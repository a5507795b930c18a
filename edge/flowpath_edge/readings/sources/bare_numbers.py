"""Sources that send each channel on a topic of its own, with no time, as ESPHome does."""

from contextlib import suppress

import msgspec

from flowpath_edge.errors import BadMessage, quoted
from flowpath_edge.readings.sources.columns import Delivery
from flowpath_edge.readings.sources.source import Source

MOST_DEVICES = 50_000
LONGEST_NUMBER = 100

_encode = msgspec.msgpack.Encoder().encode


class BareNumbers:
    """Gathers a device's numbers into readings.

    A reading ends with the last of the fields, or where their order starts again. So a number that
    is lost never pairs the others with those of another moment.
    """

    def __init__(self, source: Source) -> None:
        self._fields = {
            source.paths[name]: (at, name, source.factor(name) or 1.0)
            for at, name in enumerate(source.channels)
        }
        self._open: dict[tuple[str, str], tuple[int, dict[str, float]]] = {}

    def read(self, stream: str, sensor: str, field: str, sent: bytes) -> list[Delivery]:
        at, name, factor = self._fields[field]
        value = _number(sent) * factor
        last, reading = self._open.pop((stream, sensor), (-1, {}))
        done = []
        if at <= last:
            done, reading = [reading], {}
        reading[name] = value
        if at == len(self._fields) - 1:
            done.append(reading)
        else:
            if len(self._open) >= MOST_DEVICES:
                self._open.clear()
            self._open[stream, sensor] = at, reading
        return [Delivery(stream, sensor, _encode(one)) for one in done]


def _number(sent: bytes) -> float:
    if len(sent) <= LONGEST_NUMBER:
        with suppress(ValueError):
            return float("nan" if sent.lower() in (b"none", b"null") else sent)
    shown = quoted(sent[:LONGEST_NUMBER].decode(errors="replace"))
    raise BadMessage("malformed", f"{shown} is not one number")
