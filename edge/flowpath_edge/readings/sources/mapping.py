"""The general mapping: each channel is at a path in the payload."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from flowpath_edge.errors import BadMessage, quoted
from flowpath_edge.readings.payloads import LARGEST_PAYLOAD, Decoder, parse
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.readings.sources.columns import Columns, Delivery, name_of, payload
from flowpath_edge.readings.sources.source import Source

# Lists in lists that a path may go through, and cells of a CSV line that are told apart.
DEEPEST, WIDEST = 4, 100


class Path:
    """Keys and list positions, with dots between them. A key or * goes through all of a list."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.keys = (
            re.sub(r"\[(\d*|\*)\]", lambda x: f".{x[1] or '*'}", text)
            .removeprefix("$")
            .lstrip(".")
            .split(".")
        )

    def pick(self, body: Any, at: int = 0, depth: int = 0) -> Any:
        """Return what is there, or None."""
        while at < len(self.keys):
            key = self.keys[at]
            if isinstance(body, dict):
                if key not in body:
                    return body.get(".".join(self.keys[at:]))
                body = body[key]
            elif not isinstance(body, list) or depth > DEEPEST:
                return None
            elif key.isdecimal():
                body = body[int(key)] if int(key) < len(body) else None
            else:
                found = [self.pick(one, at + (key == "*"), depth + 1) for one in body]
                return found if not found or any(x is not None for x in found) else None
            at += 1
        return body


class Group:
    """Channels that share their times."""

    def __init__(self, source: Source, time: str | None, channels: tuple[str, ...]) -> None:
        self.time, self.channels = time, channels
        self._rate, self._time_unit = source.rate, source.factor("time")
        self._factors = np.array([[source.factor(name) or 1.0] for name in channels])
        self._decoder = Decoder(channels, channels, lambda _: None)

    def read(self, found: dict[str, Any]) -> Columns | None:
        """Take each field's value. Return None if these channels have no reading."""
        body = {name: found[name] for name in self.channels}
        count = max(len(x) if isinstance(x, list) else int(x is not None) for x in body.values())
        if not count:
            return None
        time = found[self.time] if self.time else None
        is_shared = time is not None and not isinstance(time, list)
        if is_shared and count > 1 and not self._rate:
            raise BadMessage("uneven_columns", f"it has one time for {count} readings: set rate")
        with np.errstate(all="ignore"):
            message = self._decoder.decode(
                body | self._timed([time] * count if is_shared else time)
            )
            times = message.times() if message.unit else None
            if times is not None and is_shared and self._rate:
                times += np.rint(np.arange(count) * SECOND / self._rate)
            return Columns(self.channels, times, message.block[1:] * self._factors)

    def _timed(self, times: list[Any] | None) -> dict[str, Any]:
        if times is not None and self._time_unit:
            with suppress(TypeError, ValueError, OverflowError):
                return {"time_us": (np.array(times, np.float64) * self._time_unit).tolist()}
        return {"time": times}


class Mapping:
    """`remark` is told, each time, of a configured field that a message lacks."""

    def __init__(self, source: Source, remark: Callable[[str], None]) -> None:
        self._source, self._channels, self._remark = source, source.channels, remark
        self._paths = {name: Path(path) for name, path in source.paths.items()}
        times = {name: source.time_of(name) for name in source.channels}
        self._groups = [
            Group(source, time, tuple(name for name in times if times[name] == time))
            for time in dict.fromkeys(times.values())
        ]

    def read(self, stream: str, sensor: str, field: str, sent: bytes) -> list[Delivery]:
        body = _rows(sent) if self._source.format == "csv" else parse(sent)
        found = {name: path.pick(body) for name, path in self._paths.items()}
        if all(found[name] is None for name in self._channels):
            paths = ", ".join(self._paths[name].text for name in self._channels)
            raise BadMessage("no_channels", f"it has none of the source's fields: {paths}")
        for name in self._source.fields if None in found.values() else ():
            if found[name] is None:
                where = f"{quoted(self._paths[name].text)}, for {name}"
                self._remark(f"A message on {quoted(self._source.topic)} has no {where}.")
        parts = [part for group in self._groups if (part := group.read(found)) is not None]
        stream, sensor = name_of(found.get("stream", stream)), name_of(found.get("sensor", sensor))
        return [Delivery(stream, sensor, payload(parts))] if parts else []


def _rows(sent: bytes) -> Any:
    """Return the lines' cells by column number."""
    if len(sent) > LARGEST_PAYLOAD:
        return parse(sent)
    lines = sent.decode(errors="replace").splitlines()
    rows = [re.split("[,;\t]", line, maxsplit=WIDEST) for line in lines if line.strip()]
    if len({len(row) for row in rows}) > 1:
        raise BadMessage("uneven_columns", "its lines do not all have as many cells")
    if b"," in sent and (b";" in sent or b"\t" in sent):
        raise BadMessage("malformed", "it has commas and other separators: use decimal points")
    return {str(at): list(column) for at, column in enumerate(zip(*rows, strict=True))}
