"""Simulated wearers, their messages, and the commands as users run them."""

import json
import subprocess
import sys
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from flowpath_edge.readings.simulated import simulate

EPOCH = 1_767_350_000
SENSORS = ("ankle", "wrist")


def wearer(seconds, *, seed=0, start=EPOCH, each=10, sensors=SENSORS, rate=50):
    """Return a recording that goes round walking, running and still, `each` seconds of each."""
    names = islice(cycle(["walking", "running", "still"]), -(-seconds // each))
    plan = [(name, min(each, seconds - at * each)) for at, name in enumerate(names)]
    return simulate(plan, sensors=sensors, rate=rate, start=start, seed=seed)


class Sent(NamedTuple):
    """A message as columns, and the true time of its last reading."""

    at: float
    sensor: str
    body: dict

    @property
    def payload(self):
        return json.dumps(self.body).encode()


def messages(recording, size=10):
    """Return the recording in messages of `size` readings (or a size for each sensor), in order."""
    sent = []
    for sensor, readings in recording.sensors.items():
        count = size[sensor] if isinstance(size, dict) else size
        for first in range(0, len(readings), count):
            part = readings[first : first + count]
            values = np.where(np.isnan(part.values), None, part.values).T.tolist()
            body = {
                "time": (part.time / 1e6).tolist(),
                **dict(zip(part.channels, values, strict=True)),
            }
            sent.append(Sent(body["time"][-1], sensor, body))
    return sorted(sent, key=lambda message: message.at)


def run(command, *arguments, check=True, **options):
    """Run "edge" or "train" as a process, and return it with its output as text."""
    line = [sys.executable, "-m", f"flowpath_{command}", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=600, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done
