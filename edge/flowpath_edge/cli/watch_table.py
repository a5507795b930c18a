"""The daemons' statuses and reports, as the table of `watch`. Users' text is never markup."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from rich.console import Group
from rich.text import Text

from flowpath_edge.cli.timeline import printable, remarks
from flowpath_edge.daemon.connection import Connection
from flowpath_edge.daemon.report import Report, SensorReport, StreamReport
from flowpath_edge.daemon.topics import STATUS, WATCH
from flowpath_edge.pipeline.episodes import state

# Seconds after which a report is no longer shown.
STALE_AFTER = 3.0
STYLES = {"ok": "green", "unsure": "yellow", "offline": "red"}


class View:
    """Shows the `wanted` streams, or all. Answers to other watchers' questions come here too."""

    def __init__(self, wanted: tuple[str, ...]) -> None:
        self.wanted = wanted
        self._online: set[str] = set()
        self._reports: dict[str, tuple[float, Report]] = {}
        self._streams: dict[tuple[str, str], tuple[float, StreamReport]] = {}

    def take(self, topic: str, payload: bytes) -> None:
        daemon, now = topic.rpartition("/")[2], time.monotonic()
        if topic.startswith(STATUS):
            (self._online.add if payload == b"online" else self._online.discard)(daemon)
            return
        with suppress(ValueError, msgspec.DecodeError):
            report = msgspec.json.decode(payload, type=Report)
            self._reports[daemon] = now, report
            for stream in report.streams:
                if stream.name in self.wanted or not self.wanted:
                    self._streams[stream.name, daemon] = now, stream

    def render(self, connection: Connection) -> Group:
        since = time.monotonic() - STALE_AFTER
        self._reports = {key: one for key, one in self._reports.items() if one[0] > since}
        self._streams = {key: one for key, one in self._streams.items() if one[0] > since}
        lines = [Text(printable(line)) for line in self._headlines(connection)]
        if self._streams:
            lines += Text(), Text(_row("sensor", "rate", "loss", "delay", "clock", ""), "bold")
        for _, (_, stream) in sorted(self._streams.items()):
            lines += _stream_line(stream), *map(_sensor_line, stream.sensors)
        return Group(*lines)

    def _topics(self, stream: str) -> list[str]:
        patterns = (x for _, report in self._reports.values() for x in report.topics)
        return [re.sub("[<{]stream[>}]", lambda _: stream, x) for x in dict.fromkeys(patterns)]

    def _headlines(self, connection: Connection) -> Iterator[str]:
        if not connection.ready:
            yield f"The broker {connection.address} is not connected."
            return
        if not (self._online or self._reports):
            yield f"No daemon is online on {connection.address}. Start `flowpath-edge serve`."
        for daemon in sorted(self._online - self._reports.keys()):
            yield f"{daemon} is online, but has not answered on {WATCH}."
        for daemon, (_, report) in sorted(self._reports.items()):
            drops = "".join(f", {count} dropped ({x})" for x, count in report.dropped.items())
            behind = f", behind for {report.behind:.0f} s" if report.behind >= 1 else ""
            counts = f"{report.stream_count} streams, {report.received} messages"
            yield f"{daemon}: {counts}{drops}{behind}"
        shown = {name for name, _ in self._streams}
        total = sum(report.stream_count for _, report in self._reports.values())
        if self._reports:
            for name in self.wanted or ([] if total else ["<stream>"]):
                if name not in shown:
                    yield f"No daemon has had a message on {' or '.join(self._topics(name))}."
            if not self.wanted and total > len(self._streams):
                yield f"{len(self._streams)} of {total} streams are shown. Name those you want."


def _stream_line(stream: StreamReport) -> Text:
    label, text, style = stream.label, "no label", "red"
    note = "" if stream.trouble else "waiting for readings that span a step"
    if label:
        text = f"{label.label} {label.confidence:.2f}" if label.label else state(label)
        style, note = STYLES[label.status], "unsure: " * (label.status == "unsure") + remarks(label)
    notes = "; ".join(filter(None, [note, stream.trouble]))
    parts = (printable(stream.name), "bold"), "  ", (printable(text), style), "  ", printable(notes)
    return Text.assemble(*parts)


def _sensor_line(sensor: SensorReport) -> Text:
    figures = [
        (sensor.rate, "{:.1f} Hz"),
        (sensor.loss, "{:.0%}"),
        (sensor.delay, "{:.2f} s"),
        (sensor.clock, "{:+.1f} s"),
    ]
    notes = [f"mapped by {sensor.mapped:+.1f} s"] if sensor.mapped else []
    if sensor.silent is None:
        notes.append("no usable message yet")
    elif sensor.silent >= 2:
        notes.append(f"silent for {sensor.silent:.0f} s")
    cells = ["-" if value is None else form.format(value) for value, form in figures]
    return Text(_row(printable(sensor.name or "-"), *cells, "; ".join(notes)))


def _row(*cells: str) -> str:
    return "  {:<14} {:>9} {:>5} {:>7} {:>10}  {}".format(*cells).rstrip()
