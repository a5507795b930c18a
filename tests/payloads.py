"""One sensor's readings as each source sends them, written from that source's own description.

Each function yields (arrival, topic, payload) for the wearer "ana". Times start at 0 s.
"""

import json
import math
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import numpy as np

from tests.support import EPOCH

CONFIGS = Path(__file__).parents[1] / "configs"
CHANNELS = tuple(f"{kind}_{axis}" for kind in ("acc", "gyro") for axis in "xyz")
GRAVITY = 9.80665


def batches(readings, seconds):
    """Yield each batch's arrival, times in seconds, and values as (readings, 6)."""
    readings, length = readings.arranged(CHANNELS), round(seconds * 1e6)
    for start in range(0, int(readings.time[-1]) + 1, length):
        if len(part := readings.between(start, start + length)):
            yield (start + length) / 1e6, part.time / 1e6, part.values.astype(float)


def standard(readings, encode=msgspec.json.encode):
    for at, times, values in batches(readings, 0.2):
        body = dict(zip(CHANNELS, values.T.tolist(), strict=True))
        yield at, "flowpath/readings/ana", encode({"time": (EPOCH + times).tolist(), **body})


def messagepack(readings):
    return standard(readings, msgspec.msgpack.encode)


def phyphox(readings, skew=0.0):
    """Send what our experiment file says, from the buffers that it fills. The gyro may lag."""
    experiment = ElementTree.parse(CONFIGS / "phone.phyphox")
    connection = experiment.find("network/connection")
    declared = {one.text for one in experiment.iterfind("data-containers/container")}
    assert connection.get("service") == "mqtt/json"
    assert {one.get("keep") for one in connection} == {"false"}
    topic = connection.get("sendTopic").replace("WEARER", "ana")
    for at, times, values in batches(readings, float(connection.get("interval"))):
        buffers = dict.fromkeys(declared)
        for sensor in experiment.iterfind("input/sensor"):
            is_gyro = ["accelerometer", "gyroscope"].index(sensor.get("type"))
            columns = dict(zip("xyz", values.T[3 * is_gyro :], strict=False))
            columns["t"] = times + skew * is_gyro
            buffers |= {one.text: columns[one.get("component")].tolist() for one in sensor}
        assert buffers.keys() == declared
        yield at, topic, json.dumps({one.get("id"): buffers[one.text] for one in connection})


def sensor_logger(readings, skew=0.0, total=False, topic="sensor-logger/ana"):
    """Its accelerometer has no gravity. With `skew`, each sensor is read at times of its own."""

    def entries(name, times, vectors):
        for time, vector in zip(times, vectors.tolist(), strict=True):
            values = dict(zip("zyx", vector[::-1], strict=True))
            yield {"name": name, "time": EPOCH * 10**9 + round(time * 1e9), "values": values}

    def pull(times):
        return GRAVITY * np.column_stack([np.sin(times), np.cos(times), 0 * times])

    for number, (at, times, values) in enumerate(batches(readings, 1.0)):
        payload = [
            *entries("gyroscope", times + skew, values[:, 3:]),
            {"name": "battery", "time": EPOCH * 10**9, "values": {"batteryState": "full"}},
            *entries("accelerometer", times, values[:, :3] - pull(times)),
            *entries("gravity", times + skew, pull(times + skew)),
            *(entries("totalacceleration", times, values[:, :3]) if total else ()),
        ]
        body = {"messageId": number, "sessionId": "s", "deviceId": "ana", "payload": payload}
        yield at, topic, json.dumps(body)


def esphome(readings, jitter=0.0, node="imu-1"):
    """A number a message, with two decimals and no time. The gyro is in degrees."""
    rng, at = np.random.default_rng(0), 0.0
    readings = readings.arranged(CHANNELS)
    for time, values in zip(readings.time / 1e6, readings.values.tolist(), strict=True):
        at = max(at, float(time + rng.exponential(jitter)))
        for name, value in zip(CHANNELS, values, strict=True):
            value = math.degrees(value) if name.startswith("gyro") else value
            yield at, f"{node}/sensor/{name.replace('acc', 'accel')}/state", f"{value:.2f}"


def mapping(readings):
    """The payload in the head of configs/mapping.toml, with an uptime in ms."""
    for at, times, values in batches(readings, 0.5):
        samples = [
            {
                "ts": 81_000 + round(time * 1e3),
                "accel": (row[:3] * 1000 / GRAVITY).tolist(),
                "rot": dict(zip("xyz", np.degrees(row[3:]).tolist(), strict=True)),
            }
            for time, row in zip(times, values, strict=True)
        ]
        yield at, "site/ana/imu/wrist", json.dumps({"samples": samples})


def as_bytes(payload):
    return payload if isinstance(payload, bytes) else payload.encode()
