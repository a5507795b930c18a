"""Captures: MQTT messages as they arrived, as JSON lines. docs/replay.md describes the format."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from flowpath_edge.errors import FlowPathError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e11)]


class Header(msgspec.Struct, omit_defaults=True):
    """The first line. `start` is the host's UTC at arrival time 0. A journal has `channels`."""

    flowpath_capture: int
    start: Seconds = 0.0
    channels: tuple[str, ...] = ()


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A message, whose payload is `text` if it is UTF-8 and else `base64`, or only a moment.

    `away` is the seconds before this moment in which the recorder had no broker.
    """

    arrival: Seconds
    topic: str | None = None
    text: str = ""
    base64: bytes = b""
    retained: bool = False
    away: Seconds = 0.0

    @classmethod
    def of_message(cls, arrival: float, topic: str, payload: bytes, retained: bool) -> "Entry":
        try:
            return cls(arrival, topic, text=payload.decode(), retained=retained)
        except UnicodeDecodeError:
            return cls(arrival, topic, base64=payload, retained=retained)

    @property
    def payload(self) -> bytes:
        return self.base64 or self.text.encode()


def line(item: Header | Entry) -> bytes:
    return msgspec.json.encode(item) + b"\n"


def is_capture(path: Path) -> bool:
    """Tell by its first bytes, so that a capture may have any name."""
    try:
        with path.open("rb") as file:
            return b'"flowpath_capture"' in file.read(40)
    except OSError:
        return False


def read_capture(path: Path) -> tuple[Header, Iterator[Entry]]:
    """Return the header and the entries. A last line that is cut short is left out."""
    with path.open("rb") as file:
        try:
            header = msgspec.json.decode(file.readline(), type=Header)
        except (ValueError, msgspec.DecodeError) as error:
            raise _damaged(path, 1, error) from error
    if header.flowpath_capture != FORMAT_VERSION:
        raise FlowPathError(
            f"{path} is a capture of format {header.flowpath_capture}, and this flowpath-edge "
            f"reads format {FORMAT_VERSION}. Upgrade flowpath-edge."
        )
    return header, _entries(path)


def _entries(path: Path) -> Iterator[Entry]:
    decode, arrival = msgspec.json.Decoder(Entry).decode, 0.0
    with path.open("rb") as file:
        file.readline()
        for number, text in enumerate(file, 2):
            try:
                entry = decode(text)
                if entry.arrival < arrival:
                    raise ValueError("its arrival is before that of the line above")
            except (ValueError, msgspec.DecodeError) as error:
                if not text.endswith(b"\n"):
                    log.warning("%s is cut short, so its line %d is left out.", path, number)
                elif text.strip():
                    raise _damaged(path, number, error) from error
                continue
            arrival = entry.arrival
            yield entry


def _damaged(path: Path, number: int, error: Exception) -> FlowPathError:
    return FlowPathError(
        f"Line {number} of the capture {path} is damaged ({error}). Mend or remove that line, or "
        "copy the file again."
    )
