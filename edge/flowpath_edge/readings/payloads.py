"""A message into arrays: one reading, a list of them, or columns, in JSON or MessagePack."""

import math
import re
import struct
from collections.abc import Callable
from datetime import datetime, timezone
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import BadMessage
from flowpath_edge.readings.recording import SECOND, Readings, microseconds_per_unit

# About a minute of nine channels at 100 Hz.
LARGEST_PAYLOAD = 1 << 20
# The year 2255. Up to here, float64 holds every microsecond.
LATEST = 9 * 10**15

# Microseconds per unit, or None where the number's size tells.
TIME_KEYS = {"time": None, "timestamp": None, "time_ms": 1e3, "time_us": 1.0, "time_ns": 1e-3}

_BARE_WORDS = re.compile(rb"(?i)[-+]?\b(?:nan|inf|infinity|none)\b")
_FLOAT, _LONGEST_PLAIN = np.dtype(np.float64), 3600 * SECOND
_JSON = msgspec.json.Decoder()
_LAX_JSON = msgspec.json.Decoder(float_hook=float)
_MESSAGEPACK = msgspec.msgpack.Decoder()
_MESSAGEPACK_STARTS = {*range(0x80, 0xA0), *range(0xDC, 0xE0)}


class Message(msgspec.Struct, gc=False):
    """Some readings of one sensor, in any order.

    `block` is (1 + channels, readings), with the times in its first row and NaN for not observed.
    `unit` turns those times into microseconds, and is 0 if there are none. `first` and `last` are
    the earliest and the latest, in microseconds.
    """

    block: NDArray[np.float64]
    unit: float
    first: int
    last: int

    @classmethod
    def of_block(cls, block: NDArray[np.float64]) -> "Message":
        """Take a block whose times are whole microseconds."""
        return cls(block, 1.0, int(block[0].min()), int(block[0].max()))

    @classmethod
    def of_readings(cls, readings: Readings) -> "Message":
        block = np.empty((1 + len(readings.channels), len(readings)))
        block[0], block[1:] = readings.time, readings.values.T
        return cls.of_block(block)

    def __len__(self) -> int:
        return self.block.shape[1]

    def times(self) -> NDArray[np.float64]:
        return np.rint(self.block[0] * self.unit)


def parse(payload: bytes) -> Any:
    if len(payload) > LARGEST_PAYLOAD:
        raise BadMessage("too_large", f"{len(payload)} bytes, and the limit is {LARGEST_PAYLOAD}")
    try:
        if payload and payload[0] in _MESSAGEPACK_STARTS:
            return _MESSAGEPACK.decode(payload)
        try:
            return _JSON.decode(payload)
        except msgspec.DecodeError:
            return _LAX_JSON.decode(_BARE_WORDS.sub(b"null", payload))
    except (ValueError, TypeError, RecursionError, OverflowError) as error:
        raise BadMessage("malformed", f"it is neither JSON nor MessagePack ({error})") from error


class Decoder:
    """Reads one sensor's messages into blocks with a row for each of `rows`.

    Only `channels` are taken. Any other key goes to `ignored`.
    """

    def __init__(
        self, channels: tuple[str, ...], rows: tuple[str, ...], ignored: Callable[[str], None]
    ) -> None:
        self.channels, self.ignored = channels, ignored
        self.keys = tuple(name if name in channels else None for name in rows)
        self._plans: dict[tuple[Any, ...], tuple[tuple[Any, ...], float | None]] = {}

    def decode(self, body: Any) -> Message:
        """Take what `parse` gave, or the same made of lists or arrays."""
        if isinstance(body, dict):
            keys, unit = self._plans.get(names := tuple(body)) or self._plan(names)
            columns = list(map(body.get, keys))
        elif isinstance(body, list) and body and _are_dicts(body):
            unit, columns = self._transposed(body)
        else:
            raise BadMessage("malformed", "it is not a reading, a list of readings, or columns")
        try:
            return _plain(columns, unit)
        except (TypeError, ValueError, IndexError, OverflowError, struct.error):
            return _untidy(columns, unit)

    def _transposed(self, readings: list[dict]) -> tuple[float | None, list[Any]]:
        """Return the time's unit and the columns of a list. Its readings may differ in keys."""
        names = tuple(readings[0])
        if len(names) > 1 and sum(map(len, readings)) == len(names) * len(readings):
            try:
                rows = list(map(itemgetter(*names), readings))
            except KeyError:
                pass
            else:
                keys, unit = self._plan(names)
                by_name = dict(zip(names, zip(*rows, strict=True), strict=True))
                return unit, list(map(by_name.get, keys))
        keys, unit = self._plan(tuple({key: None for one in readings for key in one}))
        return unit, [[one.get(key) for one in readings] for key in keys]

    def _plan(self, names: tuple[Any, ...]) -> tuple[tuple[Any, ...], float | None]:
        """Return the message's own key for the time and for each row, and the time's unit."""
        if plan := self._plans.get(names):
            return plan
        spelled = {str(name).strip().lower(): name for name in names}
        if not spelled.keys() & self.channels:
            known = ", ".join(self.channels)
            raise BadMessage("no_channels", f"it has none of the model's channels: {known}")
        time = next((key for key in TIME_KEYS if key in spelled), "time")
        for name in sorted(spelled.keys() - {time, *self.channels})[:20]:
            self.ignored(name)
        keys = tuple(spelled.get(key, ...) if key else ... for key in (time, *self.keys))
        if len(self._plans) >= 256:
            self._plans.clear()
        if sum(map(len, spelled)) < 1000:
            self._plans[names] = keys, TIME_KEYS[time]
        return keys, TIME_KEYS[time]


def _are_dicts(items: list[Any]) -> bool:
    return all(issubclass(kind, dict) for kind in set(map(type, items)))


@lru_cache(256)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _plain(columns: list[Any], unit: float | None) -> Message:
    """Read what nearly every message is: plain numbers, close in time. Raise for anything else."""
    times = columns[0]
    if (kind := type(times)) is np.ndarray:
        return _plain([None if x is None else np.asarray(x).tolist() for x in columns], unit)
    if kind is list or kind is tuple:
        flat, count = [], len(times)
        for column in columns:
            if column is None:
                column = [math.nan] * count
            elif type(column) is not kind or len(column) != count:
                raise ValueError
            flat += column
        # Sorting numbers that are in order takes less than either `min` or `max`.
        ordered, total = sorted(times), sum(times)
        first, last = ordered[0], ordered[-1]
    else:
        flat, count = [math.nan if value is None else value for value in columns], 1
        first = last = total = times
    block = np.ndarray((len(columns), count), _FLOAT, _packer(len(flat))(*flat))
    unit = unit or microseconds_per_unit(last)
    first, last = round(first * unit), round(last * unit)
    if total != total or first <= -LATEST or last >= LATEST or last - first >= _LONGEST_PLAIN:
        raise ValueError
    return Message(block, unit, first, last)


def _untidy(columns: list[Any], unit: float | None) -> Message:
    """Read nulls, numbers as text, dates, and times that are absent or wild.

    A time that is no time becomes the earliest there is, so that the clock counts it as a stray.
    """
    rows = [None if column is None else _numbers(column) for column in columns]
    lengths = {len(row) for row in rows if row is not None}
    if len(lengths) > 1:
        raise BadMessage("uneven_columns", f"its columns have the lengths {sorted(lengths)}")
    count = max(lengths, default=0)
    block = np.array([np.full(count, np.nan) if row is None else row for row in rows])
    if np.isnan(block[1:]).all():
        raise BadMessage("no_values", "it holds no number for any channel")
    if rows[0] is None or (np.isnan(block[0]).all() and _all_null(columns[0])):
        return Message(block, 0.0, 0, 0)
    with np.errstate(all="ignore"):
        units = unit or np.array([microseconds_per_unit(time) for time in block[0].tolist()])
        block[0] = np.rint(block[0] * units)
    usable = np.abs(block[0]) < LATEST
    if not usable.any():
        raise BadMessage("bad_time", "its time is neither a number of seconds nor ISO 8601")
    block[0, ~usable] = 1 - LATEST
    return Message.of_block(block)


def _all_null(column: Any) -> bool:
    return isinstance(column, list | tuple) and all(value is None for value in column)


def _numbers(column: Any) -> NDArray[np.float64]:
    if isinstance(column, str | bytes | dict) or not hasattr(column, "__len__"):
        column = [column]
    try:
        numbers = np.array(column, np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([_number(value) for value in column], np.float64)
    if numbers.ndim != 1:
        raise BadMessage("malformed", "a column holds lists, not numbers")
    return numbers


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    try:
        moment = msgspec.convert(value, datetime)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except (ValueError, TypeError, OverflowError):
        return math.nan


def encode(readings: Readings) -> bytes:
    """Return readings as JSON columns, which decode to the same times and values exactly."""
    columns = dict(zip(readings.channels, readings.values.T.tolist(), strict=True))
    return msgspec.json.encode({"time": (readings.time / SECOND).tolist(), **columns})
