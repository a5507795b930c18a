"""Labelled data for `fit`: a journal for each wearer as it happens, and a CSV file at the end."""

import logging
import re
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from flowpath_edge.daemon.intake import Intake
from flowpath_edge.daemon.journal import USUAL_CHANNELS, Mark, read_journal
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.topics import LABELS, is_level, readings_topic
from flowpath_edge.errors import BadMessage, FlowPathError, quoted
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.captures import FORMAT_VERSION, Entry, Header, line
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.payloads import Decoder, parse
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.readings.sources.columns import Delivery
from flowpath_edge.readings.tables.labels import CONTROL, tidy

log = logging.getLogger(__name__)

KEYS, STOP_KEYS = "123456789abcdefghijklmnopqrstuvwxyz", "0 "
MOST_WEARERS, MOST_SENSORS = 1000, 16
# Seconds without a message, after which a sensor is said to be silent.
SILENT_AFTER = 5.0


@dataclass
class _Wearer:
    """`heard` is each sensor's last arrival, or None once its silence has been said."""

    lines: list[bytes] = field(default_factory=list)
    heard: dict[str, float | None] = field(default_factory=dict)
    journal: Path | None = None
    by_topic: bool = False


class Collector:
    """Keys label the streams in the settings, or else the only one that is heard."""

    def __init__(
        self, settings: Settings, folder: Path, labels: Sequence[str], channels: Sequence[str]
    ) -> None:
        if folder.is_file():
            raise FlowPathError(f"{folder} is a file, and labelled data needs a folder as --out.")
        if len(labels) > len(KEYS):
            raise FlowPathError(f"There are keys for {len(KEYS)} labels. Send more on {LABELS}.")
        try:
            names = [_label(name) for name in labels]
        except BadMessage as error:
            raise FlowPathError(f"In --labels, {error}. Type it again.") from None
        self._keys = dict(zip(KEYS, names, strict=False)) | dict.fromkeys(STOP_KEYS)
        self._settings, self._tally = settings, Tally()
        self._intake = Intake(settings, self._tally)
        mapped = [name for one in settings.sources if one.fields for name in one.channels]
        named = [name.strip().lower() for name in channels]
        self._channels = tuple(dict.fromkeys([*USUAL_CHANNELS, *mapped, *named]))
        self._decoder = Decoder(self._channels, self._channels, self._leave_out)
        self._wearers: dict[str, _Wearer] = {}
        self._keyed = sorted(settings.streams or ())
        self._first_key: Mark | None = None
        self._start = 0.0
        self.path, self.takes_keys = folder, bool(labels)
        self.topics = settings.topics() | {LABELS + "+"}

    def begin(self, start: float) -> None:
        self._start = start
        self.path.mkdir(parents=True, exist_ok=True)
        if keys := [f"{key} {quoted(name)}" for key, name in self._keys.items() if name]:
            log.info("Press a key as an activity begins: %s. Space ends it.", ", ".join(keys))
        log.info("Labels are also taken from %s<stream>.", LABELS)

    def write(self, entries: list[Entry], now: float, keys: str) -> None:
        self._tally.now = now
        for entry in entries:
            if entry.away and entry.topic is None:
                self._end_topic_labels(now)
            elif entry.topic and entry.topic.startswith(LABELS):
                self._take_label(entry.topic, entry)
            elif entry.topic:
                for one in self._intake.take(entry.topic, entry.payload, entry.retained):
                    self._take_readings(one, now)
        for key in keys:
            if key in self._keys:
                self._press(Mark(self._keys[key]), now)
        for stream, wearer in self._wearers.items():
            self._flush(stream, wearer)
            for sensor, heard in wearer.heard.items():
                if heard is not None and now - heard > SILENT_AFTER:
                    wearer.heard[sensor] = None
                    log.warning("%s is silent.", _both(stream, sensor))

    def end(self) -> None:
        """Turn each journal into a CSV file. One that fails stays, and `fit` reads it too."""
        journals = [one.journal for one in self._wearers.values() if one.journal]
        if not journals:
            topics = " or ".join(self._settings.patterns())
            raise FlowPathError(f"No usable reading came on {topics}, so nothing is recorded.")
        for journal in journals:
            try:
                recording = read_journal(journal)
            except FlowPathError as error:
                log.warning("%s It is hidden from `fit`.", error)
                journal.rename(journal.with_name(f".{journal.name}"))
                continue
            write_recording(recording, path := journal.with_suffix(".csv"))
            journal.unlink()
            spent = Counter[str]()
            for start, end, name in recording.spans:
                spent[name] += end - start
            said = ", ".join(f"{quoted(x)} {spent[x] / SECOND:.0f} s" for x in spent)
            log.info("Wrote %s: %s.", path, said or "no labels")

    def _leave_out(self, key: str) -> None:
        self._tally.remark(f"The key {quoted(key)} is left out. To record it, add --channel.")

    def _wearer(self, stream: str) -> _Wearer:
        if stream not in self._wearers and len(self._wearers) >= MOST_WEARERS:
            raise BadMessage("too_many_streams", f"{MOST_WEARERS} are being recorded")
        return self._wearers.setdefault(stream, _Wearer())

    def _take_readings(self, one: Delivery, now: float) -> None:
        stream, sensor, payload = one
        try:
            self._decoder.decode(parse(payload))
            wearer = self._wearer(stream)
            if sensor not in wearer.heard and len(wearer.heard) >= MOST_SENSORS:
                raise BadMessage("unknown_sensor", f"{MOST_SENSORS} sensors are the limit")
        except BadMessage as error:
            self._tally.drop(stream, error.cause, f"from {quoted(sensor)}, {error}")
            return
        if wearer.heard.get(sensor) is None:
            log.info("%s is sending.", _both(stream, sensor))
        wearer.heard[sensor] = now
        if self._first_key and not self._keyed:
            self._keyed = [stream]
            self._mark(stream, self._first_key, now)
        entry = Entry.of_message(now, readings_topic(stream, sensor), payload, False)
        wearer.lines.append(line(entry))

    def _take_label(self, topic: str, entry: Entry) -> None:
        stream = self._settings.wearer(topic.removeprefix(LABELS))
        if is_level(stream) and self._settings.serves(stream):
            try:
                if entry.retained:
                    raise BadMessage("retained", "the broker kept this label from earlier")
                self._mark(stream, _mark(entry.payload), entry.arrival, by_topic=True)
            except BadMessage as error:
                self._tally.drop(stream, error.cause, str(error))

    def _press(self, mark: Mark, now: float) -> None:
        heard = [stream for stream, wearer in self._wearers.items() if wearer.heard]
        if not self._keyed and len(heard) > 1:
            names = ", ".join(map(quoted, heard[:8]))
            log.warning("The key is ignored: it could mean %s. Start again with --stream.", names)
            return
        self._keyed = self._keyed or heard
        if not self._keyed:
            self._first_key = mark
            log.warning("No reading has come yet. The label waits for the first stream.")
        for stream in self._keyed:
            self._mark(stream, mark, now)

    def _mark(self, stream: str, mark: Mark, now: float, by_topic: bool = False) -> None:
        wearer = self._wearer(stream)
        wearer.by_topic = by_topic and mark.label is not None
        wearer.lines.append(
            line(Entry.of_message(now, LABELS + stream, msgspec.json.encode(mark), False))
        )
        log.info("%s: %s", quoted(stream), quoted(mark.label) if mark.label else "no label")

    def _end_topic_labels(self, now: float) -> None:
        for stream, wearer in self._wearers.items():
            if wearer.by_topic:
                log.warning(
                    "A label may have been missed while the broker was away. Send it again."
                )
                self._mark(stream, Mark(None), now)

    def _flush(self, stream: str, wearer: _Wearer) -> None:
        if not (wearer.lines and wearer.heard):
            del wearer.lines[:-1000]
            return
        if wearer.journal is None:
            wearer.journal = _new_journal(self.path / folder_name(stream), self._start)
            wearer.lines.insert(0, line(Header(FORMAT_VERSION, self._start, self._channels)))
        with wearer.journal.open("ab") as file:
            file.write(b"".join(wearer.lines))
        wearer.lines.clear()


def folder_name(stream: str) -> str:
    """Return the stream's name, with what would hide the folder or lead out of it as %XX."""
    name = re.sub(r"^[.~\s]|[%\\]|\s$", lambda x: f"%{ord(x[0]):02X}", stream)
    return name if len(name.encode()) < 200 else f"{name[:40]}-{zlib.crc32(name.encode()):08x}"


def _new_journal(folder: Path, start: float) -> Path:
    folder.mkdir(exist_ok=True)
    stem = stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(start))
    while any(folder.glob(f"{stem}.*")):
        stem = f"{stamp}_{secrets.token_hex(2)}"
    (path := folder / f"{stem}.jsonl").touch(exist_ok=False)
    return path


def _both(stream: str, sensor: str) -> str:
    return f"{quoted(sensor)} of {quoted(stream)}" if sensor else quoted(stream)


def _label(text: str | None) -> str | None:
    name = tidy(text or "")
    if CONTROL.search(name) or len(name) > 200:
        raise BadMessage("bad_label", f"{quoted(name)} is too long or has a control character")
    return None if name.lower() in ("", "-", "none", "null") else name


def _mark(payload: bytes) -> Mark:
    """Read a label's message: its text, that in JSON's quotes, or a `Mark`."""
    try:
        text = payload.decode("utf-8-sig").strip()
        said = msgspec.json.decode(text, type=Mark | str) if text[:1] in tuple('{["') else text
    except ValueError as error:
        raise BadMessage("bad_label", f"it is neither text nor a label in JSON ({error})") from None
    return Mark(_label(said)) if isinstance(said, str) else Mark(_label(said.label), said.time)
