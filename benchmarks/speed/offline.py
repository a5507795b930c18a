"""`replay`, the Python API, and the training commands."""

import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.speed.baselines import SENSORS
from benchmarks.speed.load import RATE, Load, batches
from benchmarks.speed.rig import Rig, cpu_time, show
from flowpath_edge import Labeller
from flowpath_edge.readings.files import write_recording
from tests.support import EPOCH, wearer

# Seconds after which a long recording repeats.
PIECE = 600


def recording(rig: Rig, seconds: int, suffix: str) -> Path:
    """Write one usual wearer, whose sensors read at uneven times of their own."""
    path = rig.folder / f"recording{suffix}"
    length = min(seconds, PIECE) if suffix == ".parquet" else seconds
    write_recording(wearer(length, sensors=SENSORS, rate=RATE), path)
    if length < seconds:
        table = pq.read_table(path)
        with pq.ParquetWriter(path, table.schema, use_dictionary=["label"]) as writer:
            for start in range(0, seconds, PIECE):
                writer.write_table(
                    table.set_column(0, "time", pc.add(table["time"], pa.scalar(start)))
                )
    return path


def replay(rig: Rig) -> None:
    rows = []
    for seconds, suffix in (
        (60, ".parquet"),
        (3600, ".parquet"),
        (86_400, ".parquet"),
        (3600, ".csv"),
    ):
        seconds = rig.sized(seconds)
        seconds -= seconds % PIECE if seconds > PIECE else 0
        path = recording(rig, seconds, suffix)
        usage = rig.run("edge", "replay", path, "--model", rig.model, "--format", "jsonl")
        rows.append([f"{seconds:,} s, {suffix[1:]}", *usage, seconds / usage.seconds])
        path.unlink()
    show("replay, with its start-up", ["recording", "CPU s", "peak MB", "times real time"], rows)


def api(rig: Rig) -> None:
    def arrays(payload: bytes) -> dict:
        return {key: np.array(column) for key, column in msgspec.json.decode(payload).items()}

    rows: list[list] = [
        [f"feed: {name}", 1, fed(rig, Load(1, form), rig.sized(60), convert, Labeller.feed)]
        for name, form, convert in (
            ("a dict of one reading", "one reading", msgspec.json.decode),
            ("20 readings as bytes", "columns", bytes),
            ("20 readings as arrays", "columns", arrays),
        )
    ]
    for wearers in map(rig.sized, (100, 1000, 10_000)):
        each = fed(rig, Load(wearers), rig.sized(min(2000 / wearers, 10)), bytes, Labeller.add)
        rows.append(["add, and poll every 20 ms", wearers, each])
    labeller, path = Labeller(rig.model), recording(rig, seconds := rig.sized(PIECE), ".parquet")
    each = cpu_time(lambda: deque(labeller.label_file(path), 0), rig.seconds / 10) * 1e6
    rows.append([f"label_file: {seconds} s of Parquet", 1, each / seconds])
    show("The Python API", ["", "wearers", "CPU µs for a wearer-second"], rows)


def fed(rig: Rig, load: Load, seconds: int, convert: Callable, call: Callable) -> float:
    """Return CPU microseconds for a wearer-second, after two seconds in which streams start."""
    labeller, start = Labeller(rig.model), 0.0
    ticks = [
        [(batch, convert(batch.payload)) for batch in due]
        for due in islice(batches(load, EPOCH), (2 + seconds) * RATE)
    ]
    for tick, due in enumerate(ticks):
        if tick == 2 * RATE:
            start = time.process_time()
        for batch, body in due:
            for stream in batch.wearers:
                call(labeller, batch.sensor, body, stream=stream, arrival=tick / RATE)
        if call is Labeller.add and tick % 2:
            labeller.poll(tick / RATE)
    return (time.process_time() - start) / seconds / load.wearers * 1e6


def train(rig: Rig) -> None:
    rows, out = [], rig.folder / "out"
    for seconds in 60, rig.sized(600):
        data, stranger = rig.data(4, seconds), rig.data(1, seconds, seed=9)
        updates = rig.sized(100)
        jobs = {
            f"fit, {updates} updates, 4 people": ["fit", data, *rig.brief(updates), "--out", out],
            "evaluate, 6 faults, 1 person": ["evaluate", rig.model, stranger],
            "adapt, 1 person": ["adapt", rig.model, stranger, "--out", out],
        }
        rows += [[name, f"{seconds} s each", *rig.run("train", *x)] for name, x in jobs.items()]
    if rig.source:
        usage = rig.run("train", "import", "hapt", rig.source, "--out", rig.folder / "hapt")
        rows.append(["import", "HAPT", *usage])
    show(
        "flowpath-train, with its start-up",
        ["", "data", "CPU s", "peak MB"],
        sorted(rows, key=lambda row: row[0]),
    )
