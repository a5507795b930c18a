"""`serve` beside the floor and the window daemons: CPU, start-up and memory."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import click

from benchmarks.speed.load import Load, Sender
from benchmarks.speed.rig import PINNED, Rig, cpu_seconds, show
from benchmarks.wearers import example_tuning, megabytes
from tests.broker import Mosquitto, Process

ROOT = Path(__file__).parents[2]
# Seconds of load before the measurement, in which streams start.
WARM_UP = 3.0
# One core carries about so many wearers with DeepConvLSTM, so it gets no more.
DEEP_WEARERS = 100

LOADS = (
    Load(1000),
    Load(100),
    Load(1),
    Load(1000, "list"),
    Load(1000, "MessagePack"),
    Load(1000, qos=1),
    Load(100, "one reading"),
    Load(1, "one reading"),
)


@contextmanager
def running(rig: Rig, name: str, *options: str) -> Iterator[tuple[Mosquitto, Process]]:
    """Start a broker and a daemon: "ours", "floor", or the window daemon with this network."""
    arguments = []
    if name not in ("ours", "floor"):
        from benchmarks.speed.networks import exported

        arguments = [exported(name, rig.folder)]
    with Mosquitto(*example_tuning()) as broker:
        line = ["benchmarks.speed.baselines", broker.port, *arguments]
        if name == "ours":
            line = [
                "flowpath_edge",
                "serve",
                "--broker",
                broker.url,
                "--model",
                rig.model,
                *options,
            ]
        with Process([sys.executable, "-m", *line], cwd=ROOT, **PINNED) as daemon:
            daemon.says("Serving")
            yield broker, daemon


def until_idle(daemon: Process) -> float:
    """Wait until the daemon has worked off what was sent, and return its CPU seconds."""
    pid, before = daemon.process.pid, -1.0
    while (used := cpu_seconds(pid)) - before > 0.003:
        before = used
        time.sleep(0.15)
    return used


def cost(rig: Rig, name: str, load: Load) -> float:
    """Return CPU microseconds for a wearer-second. It is NaN unless every message was used."""
    with running(rig, name) as (broker, daemon):
        sender = Sender(broker.port, load)
        sender.send(WARM_UP)
        before = cpu_seconds(daemon.process.pid)
        sender.send(rig.seconds)
        used = until_idle(daemon) - before
        daemon.stop()
        counts = {int(count) for count in re.findall(r"(\d+) (?:received|used)", daemon.log)}
        if counts != {sender.sent} or "dropped" in daemon.log:
            click.echo(
                f"{name} did not keep up with {sender.sent} messages:\n{daemon.log}", err=True
            )
            return float("nan")
    return used / rig.seconds / load.wearers * 1e6


def serve(rig: Rig) -> None:
    rows = []
    for load in LOADS:
        load = load._replace(wearers=rig.sized(load.wearers))
        ours, others = cost(rig, "ours", load), [None] * 3
        if load.form != "MessagePack" and not load.qos:
            others[:2] = cost(rig, "floor", load), cost(rig, "CNN", load)
        if not rows:
            others[2] = cost(rig, "DeepConvLSTM", Load(min(load.wearers, DEEP_WEARERS)))
        cells = [other and f"{other:,.0f} ({ours / other:.2f})" for other in others]
        rows.append([load.wearers, load.form + ", QoS 1" * load.qos, ours, *cells])
    header = ["wearers", "payload", "ours", "floor", "window daemon", "with DeepConvLSTM"]
    show("serve: CPU µs for a wearer-second (and ours as a share of it)", header, rows)


def start(rig: Rig) -> None:
    times, _ = [], rig.model
    for _ in range(5):
        with running(rig, "ours") as (_, daemon):
            began = daemon.folder.stat().st_mtime  # Its log was made there as it was started.
            times.append((time.time() - began, cpu_seconds(daemon.process.pid)))
    load = Load(rig.sized(1000))
    with running(rig, "ours") as (broker, daemon):
        pid = daemon.process.pid
        time.sleep(1)
        before = cpu_seconds(pid)
        time.sleep(rig.seconds)
        idle, empty = (cpu_seconds(pid) - before) / rig.seconds, megabytes(pid)
        Sender(broker.port, load).send(WARM_UP + rig.seconds)
        loaded = megabytes(pid)
    rows = [
        ["seconds until it serves", median(wall for wall, _ in times)],
        ["CPU seconds until then", median(cpu for _, cpu in times)],
        ["MB with no stream", empty],
        [f"MB with {load.wearers:,} wearers", loaded],
        ["kB added by a stream", (loaded - empty) * 1000 / load.wearers],
        ["% of a core when idle", idle * 100],
    ]
    show("serve: start-up and memory", ["", "ours"], rows)
