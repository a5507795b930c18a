"""The Sensor Logger app: a batch of entries, each with a sensor's name, a time in ns and values."""

from typing import Any

import numpy as np

from flowpath_edge.errors import BadMessage
from flowpath_edge.readings.payloads import Decoder, parse
from flowpath_edge.readings.sources.columns import Columns, Delivery, name_of, payload
from flowpath_edge.readings.sources.source import Source
from flowpath_edge.readings.units import GRAVITY

XYZ = "x", "y", "z"
_DECODER = Decoder(XYZ, XYZ, lambda _: None)

Entries = list[tuple[Any, dict[str, Any]]]


class SensorLogger:
    """Where neither the topic nor the config names the stream, the phone's device id does."""

    def __init__(self, source: Source) -> None:
        self._watch = source.watch

    def read(self, stream: str, sensor: str, field: str, sent: bytes) -> list[Delivery]:
        body, named = parse(sent), dict[str, Entries]()
        try:
            for entry in body["payload"]:
                if isinstance(values := entry.get("values"), dict):
                    named.setdefault(entry["name"], []).append((entry["time"], values))
        except (TypeError, KeyError, AttributeError):
            raise BadMessage("malformed", "it is not a message of Sensor Logger") from None
        stream = stream or name_of(body.get("deviceId"))
        devices = {sensor: _phone(named)}
        if self._watch and (entries := named.get("wrist motion")):
            total = _sum(_vector(entries, "acceleration"), _vector(entries, "gravity"))
            acc = _as("acc", total._replace(values=total.values * GRAVITY))
            devices[self._watch] = [acc, _as("gyro", _vector(entries, "rotationRate"))]
        if not any(devices.values()):
            raise BadMessage("no_channels", "turn on Accelerometer and Gravity in Sensor Logger")
        return [Delivery(stream, name, payload(parts)) for name, parts in devices.items() if parts]


def _phone(named: dict[str, Entries]) -> list[Columns]:
    parts = []
    if "totalacceleration" in named:
        parts.append(_as("acc", _vector(named["totalacceleration"])))
    elif "accelerometer" in named:
        if "gravity" not in named:
            raise BadMessage("no_gravity", "turn on Gravity in Sensor Logger too")
        parts.append(_as("acc", _sum(_vector(named["accelerometer"]), _vector(named["gravity"]))))
    for kind, name in ("gyro", "gyroscope"), ("mag", "magnetometer"):
        if name in named:
            parts.append(_as(kind, _vector(named[name])))
    return parts


def _vector(entries: Entries, prefix: str = "") -> Columns:
    keys = {axis: prefix + axis.upper() if prefix else axis for axis in XYZ}
    body = {axis: [values.get(key) for _, values in entries] for axis, key in keys.items()}
    message = _DECODER.decode({"time_ns": [time for time, _ in entries], **body})
    if not message.unit:
        raise BadMessage("bad_time", "its entries have no time")
    return Columns(XYZ, message.times(), message.block[1:])


def _as(kind: str, vector: Columns) -> Columns:
    return vector._replace(channels=tuple(f"{kind}_{axis}" for axis in XYZ))


def _sum(own: Columns, gravity: Columns) -> Columns:
    """Add gravity, which Android reads at times of its own, to the body's own acceleration."""
    assert own.times is not None and gravity.times is not None
    order = gravity.times.argsort()
    pull = [np.interp(own.times, gravity.times[order], axis[order]) for axis in gravity.values]
    with np.errstate(all="ignore"):
        return own._replace(values=own.values + pull)
