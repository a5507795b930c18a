"""What every source ends in: one sensor's readings, as the columns of a standard payload."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import BadMessage

_encode = msgspec.msgpack.Encoder().encode


class Delivery(NamedTuple):
    """A standard payload, and whose it is."""

    stream: str
    sensor: str
    payload: bytes


class Columns(NamedTuple):
    """`values` is (channels, readings). `times` is in microseconds, or None if there are none."""

    channels: tuple[str, ...]
    times: NDArray[np.float64] | None
    values: NDArray[np.float64]


def payload(parts: list[Columns]) -> bytes:
    """Join parts with different channels. Those that were read at one time become one reading."""
    body: dict[str, Any] = {}
    times = [part.times for part in parts if part.times is not None]
    if 0 < len(times) < len(parts):
        raise BadMessage("bad_time", "only some of its channels have times")
    if all(np.array_equal(times[0], one) for one in times[1:]):
        for part in parts:
            body.update(zip(part.channels, part.values.tolist(), strict=True))
        return _encode({"time_us": times[0].tolist(), **body} if times else body)
    keys = [_keys(one) for one in times]
    moments = np.unique(np.concatenate(keys))
    for part, own in zip(parts, keys, strict=True):
        values = np.full((len(part.channels), len(moments)), np.nan)
        values[:, moments.searchsorted(own)] = part.values
        body.update(zip(part.channels, values.tolist(), strict=True))
    return _encode({"time_us": moments.real.tolist(), **body})


def _keys(times: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Return each time with its turn among the equal ones, as numbers that sort by both."""
    order = times.argsort(kind="stable")
    turn = np.empty(len(times))
    turn[order] = np.arange(len(times)) - times[order].searchsorted(times[order])
    return times + 1j * turn


def name_of(value: Any) -> str:
    """Return the name that a payload gives a stream or sensor: once, or in each reading."""
    names = value if isinstance(value, list) else [value]
    if not names or type(names[0]) not in (str, int) or names.count(names[0]) < len(names):
        raise BadMessage("bad_topic", "it does not name one stream and one sensor")
    return str(names[0])
