"""Damaged payloads for the pipeline. A long run: python -m tests.edge.pipeline.fuzz 100000"""

import json
import logging
import math
import random
import sys
import time
import warnings

import msgspec

from flowpath_edge import Labeller
from flowpath_edge.pipeline.pipeline import Pipeline
from tests.support import EPOCH

KEYS = ["time", "time_ms", "timestamp", "acc_x", "ACC_Y", "acc_z", "gyro_x", "", "x" * 300]
ODDITIES = [
    *(None, True, [], {}, [[1]], {"a": 1}, [None], "", "nan", "9.81", "1e400", "noon", "\ud800"),
    *("2027-01-02T10:00:00Z", "0001-01-01T00:00:00", "9999-12-31T23:59:59-23:00"),
    *(0, -1, 2**31, 2**63, -(2**63), 10**400, 1e-320, 1e11, 8.9e15, -8.9e15, 1e38, 1e308),
    *(math.nan, math.inf, -math.inf, EPOCH, EPOCH * 1000, EPOCH + 86_400),
]


def payload(rng, now):
    count = rng.choice([1, 1, 3, 10])
    body = {"time": [EPOCH + now + at / 50 for at in range(count)]}
    for key in ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"):
        body[key] = [round(rng.gauss(3, 5), 2) for _ in range(count)]
    for _ in range(rng.randrange(3)):
        key = rng.choice(KEYS)
        column = body.setdefault(key, [0] * count)
        column[rng.randrange(count)] = rng.choice(ODDITIES)
    if rng.random() < 0.4:
        rows = [dict(zip(body, row, strict=True)) for row in zip(*body.values(), strict=True)]
        body = rows[0] if count == 1 else rows + rng.sample(ODDITIES, rng.random() < 0.1)
    elif rng.random() < 0.3:
        body[rng.choice(KEYS)] = rng.choice(ODDITIES)
    data = json.dumps(body).encode()
    if rng.random() < 0.3:
        try:
            data = msgspec.msgpack.encode(body)
        except (OverflowError, UnicodeError):
            data = rng.randbytes(rng.randrange(30))
    for _ in range(rng.choice([0, 0, 1, 4])):
        at = rng.randrange(len(data) + 1)
        extra = rng.choice([b"", rng.randbytes(1), b"-", b"9", b"e9", data[at - 9 : at]])
        data = data[:at] + extra + data[at + rng.choice([0, 1, 1, 20]) :]
    return data


def fuzz(labeller, inputs, seed):
    """Return the tally and the labels' number. Any exception or warning is a fault."""
    rng, pipeline = random.Random(seed), Pipeline(labeller.model.manifest, labeller.backend)
    pipeline.host, labels = EPOCH, 0
    sensors = [sensor.name for sensor in labeller.model.manifest.sensors]
    if pipeline.layout.any_name:
        sensors = ["", " A", *"abcdefg"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for count in range(inputs):
            now = count / 100 + count // 2500 * 30
            pipeline.receive(rng.choice("abc"), rng.choice(sensors), payload(rng, now), now)
            for label in pipeline.advance(now) if count % 50 == 0 else ():
                assert 0 <= label.confidence <= 1
                labels += bool(msgspec.json.encode(label))
    assert math.isfinite(pipeline.stepper.read(list(pipeline._by_slot)).sum())
    return pipeline.tally, labels


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    tally, labels = fuzz(Labeller(*sys.argv[2:]), int(sys.argv[1]), seed=0)
    print(f"{tally.received} inputs, {tally.used} used, {labels} labels, {dict(tally.dropped)}")
    print(f"{time.process_time():.0f} s of CPU")
