"""Simulated wearers for the daemon's long runs: any number of streams, for any length of time."""

import signal
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.connection import Connection, Outgoing
from flowpath_edge.daemon.topics import readings_topic
from flowpath_edge.readings.payloads import encode
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.runtime.folder import load_model
from tests.support import wearer

# Seconds after which a wearer's motion repeats.
CYCLE = 30
GARBAGE = b"", b'{"time": [17', b"\xff\xfe\x00", b"[" * 5000, b'{"time": [1, 2], "acc_x": [1]}'

model_option = click.option("--model", type=click.Path(exists=True), help="[default: the starter]")


def example_tuning():
    """Return the lines of the example mosquitto config that are not about users or ports."""
    lines = (Path(__file__).parent.parent / "configs/mosquitto.conf").read_text().splitlines()
    return [line for line in lines if line.startswith(("persist", "max_", "queue_"))]


class Wearers:
    """Streams that wear a model's sensors. Every `kinds`-th moves alike, from `start` in UTC."""

    def __init__(
        self, model, count, *, start, kinds=1, rate=50, batch=0.2, garbage=0.0, prefix="wearer"
    ):
        sensors = [one.name.replace("*", "leg") for one in load_model(model).manifest.sensors]
        self.model = ["--model", model] if model else []
        self.names = [f"{prefix}-{number}" for number in range(count)]
        self.kinds = [
            wearer(CYCLE, seed=n, start=0, sensors=sensors, rate=rate) for n in range(kinds)
        ]
        self.start, self.batch, self.garbage = start, batch, garbage
        self.sent = self.garbage_sent = 0
        self._topics = {x: [readings_topic(name, x) for name in self.names] for x in sensors}
        self._rng = np.random.default_rng(0)

    def part(self, kind, index):
        """Return the batch with this index, of one kind of wearer."""
        cycles, first = divmod(index * round(self.batch * SECOND), CYCLE * SECOND)
        end, shift = first + round(self.batch * SECOND), (self.start + cycles * CYCLE) * SECOND
        sensors = self.kinds[kind].sensors.items()
        return replace(
            self.kinds[kind], sensors={n: x.between(first, end).shifted(shift) for n, x in sensors}
        )

    def messages(self, index, qos=1):
        """Return a batch of every stream, and garbage beside a share of its messages."""
        batch = [
            Outgoing(topic, payload, qos)
            for kind in range(len(self.kinds))
            for sensor, readings in self.part(kind, index).sensors.items()
            for payload in [encode(readings)]
            for topic in self._topics[sensor][kind :: len(self.kinds)]
        ]
        for at in np.flatnonzero(self._rng.random(len(batch)) < self.garbage):
            batch.append(batch[at]._replace(payload=GARBAGE[self.garbage_sent % len(GARBAGE)]))
            self.garbage_sent += 1
        self.sent += len(batch)
        return batch

    @contextmanager
    def live(self, url, *, qos=1, speed=1.0):
        """Send each batch when it is due, from a thread, until the block ends."""
        done = threading.Event()

        def send():
            connection, index = Connection(Broker(url)), 0
            while not done.is_set():
                early = self.start + (index + 1) * self.batch / speed - time.time()
                if early > 0 or len(connection.outbox) > 20_000:
                    connection.turn(max(early, 0.01))
                else:
                    connection.outbox.extend(self.messages(index, qos))
                    connection.turn(0)
                    index += 1
            while qos and connection.ready and connection.undelivered:
                connection.turn(0.1)
            self.sent -= connection.undelivered
            connection.close()

        with beside(send, done):
            yield


@contextmanager
def beside(work, done):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def throttled(daemon, share):
    """Let a daemon run for this share of every 50 ms, as on a slower machine."""
    done = threading.Event()

    def throttle():
        while share < 1 and not done.wait(0.05 * share):
            daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(0.05 * (1 - share))
            daemon.process.send_signal(signal.SIGCONT)

    return beside(throttle, done)


def megabytes(pid, field="VmRSS"):
    """Return a process's resident memory, or with "VmHWM" the most that it has had."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(field)), 0) * 1024 / 1e6


def dropped(metrics):
    """Return the dropped messages by cause."""
    causes = (name for name in metrics if name.startswith("messages_dropped_total"))
    return {name.split('"')[1]: int(metrics[name]) for name in causes}


def unaccounted(metrics):
    """Return the messages that were received, and are not used, dropped or waiting."""
    known = metrics["messages_used_total"] + metrics["messages_waiting"]
    return int(metrics["messages_received_total"] - known - sum(dropped(metrics).values()))
