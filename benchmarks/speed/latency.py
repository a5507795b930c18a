"""From sending the message that closes a step, to hearing its label."""

import time
from bisect import bisect_left
from collections import defaultdict

import msgspec
import numpy as np

from benchmarks.speed.baselines import SENSORS
from benchmarks.speed.load import Batch, Load, Sender
from benchmarks.speed.rig import Rig, cpu_seconds, show
from benchmarks.speed.serving import WARM_UP, running
from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.connection import Connection
from flowpath_edge.daemon.topics import ACTIVITY, READINGS
from tests.broker import Mosquitto

# Wearers whose labels are listened to.
PROBES = 50


def exchange(broker: Mosquitto, load: Load, topics: list[str], seconds: float):
    """Send a load. Return when each batch was sent, and what was heard on the topics, and when."""
    sent: list[tuple[float, list[Batch]]] = []
    heard: list[tuple[float, bytes]] = []
    listener = Connection(
        Broker(broker.url), topics, lambda *got: heard.append((time.time(), got[-1].payload))
    )
    while not listener.ready:
        listener.turn(0.1)
    Sender(broker.port, load).send(seconds, listener.turn, lambda x: sent.append((time.time(), x)))
    listener.close()
    return sent, heard


def round_trips(broker: Mosquitto, seconds: float) -> list[float]:
    sent, heard = exchange(broker, Load(1), [READINGS + "#"], seconds)
    times = {batch.payload: at for at, due in sent for batch in due}
    return [at - times[bytes(payload)] for at, payload in heard]


def delays(rig: Rig, load: Load, emit: str) -> tuple[list[float], float]:
    """Return the seconds that labels took, and the daemon's share of a core."""
    topics = [f"{ACTIVITY}wearer-{n}" for n in range(min(load.wearers, PROBES))]
    seconds = WARM_UP + 2 * rig.seconds
    with running(rig, "ours", "--emit", emit) as (broker, daemon):
        before = cpu_seconds(daemon.process.pid)
        sent, heard = exchange(
            broker, load, topics if emit == "steps" else [ACTIVITY + "#"], seconds
        )
        share = (cpu_seconds(daemon.process.pid) - before) / seconds
    sends = defaultdict(list)
    for at, due in sent:
        for batch in due:
            for name in batch.wearers:
                sends[name, batch.sensor].append((batch.last, at))
    taken = []
    for at, payload in heard:
        label = msgspec.json.decode(payload)
        if label["time"] > sent[0][0] + WARM_UP:
            each = (sends[label["stream"], sensor] for sensor in SENSORS)
            taken.append(at - max(x[bisect_left(x, (label["time"] - 1e-4,))][1] for x in each))
    return taken, share


def latency(rig: Rig) -> None:
    def row(name: str, share: float | None, taken: list[float]) -> list[object]:
        return [
            name,
            share,
            len(taken),
            *(np.percentile(taken or np.nan, [50, 99]) * 1000).tolist(),
        ]

    with Mosquitto() as broker:
        rows = [row("the broker's own round trip", None, round_trips(broker, rig.seconds))]
    for wearers, emit in (1, "steps"), (500, "steps"), (800, "changes"):
        taken, share = delays(rig, Load(rig.sized(wearers)), emit)
        rows.append(row(f"{rig.sized(wearers):,} wearers, --emit {emit}", share, taken))
    show("Latency in ms", ["", "share of a core", "messages", "median", "99th percentile"], rows)
