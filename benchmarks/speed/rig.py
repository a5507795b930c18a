"""What the parts share: the model, a scratch folder, two cores, and ways to time and to print."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.speed.baselines import SENSORS
from benchmarks.speed.load import RATE
from benchmarks.wearers import megabytes
from flowpath_edge.readings.files import write_recording
from flowpath_train.paper.tables import markdown
from tests.support import wearer

CORES = sorted(os.sched_getaffinity(0))


class Usage(NamedTuple):
    """Of a whole process: seconds of CPU, and its peak of resident memory."""

    seconds: float
    megabytes: float


@dataclass
class Rig:
    """`seconds` is the length of each live measurement. `scale` multiplies the large sizes."""

    folder: Path
    given_model: Path | None
    seconds: float
    scale: float
    source: Path | None

    @cached_property
    def model(self) -> Path:
        """The given model, or one of the default size that is briefly trained on usual wearers."""
        if self.given_model:
            return self.given_model
        self.run("train", "fit", self.data(4, 90), *self.brief(150), "--out", self.folder / "model")
        return self.folder / "model"

    def sized(self, count: float) -> int:
        return max(round(count * self.scale), 1)

    def data(self, people: int, seconds: int, seed: int = 0) -> Path:
        folder = self.folder / f"data-{people}-{seconds}-{seed}"
        for person in range(seed, seed + people):
            (folder / f"p{person}").mkdir(parents=True, exist_ok=True)
            recording = wearer(seconds, seed=person, sensors=SENSORS, rate=RATE)
            write_recording(recording, folder / f"p{person}" / "day.parquet")
        return folder

    def brief(self, updates: int) -> list[str | Path]:
        (recipe := self.folder / "recipe.toml").write_text(f"[training]\nupdates = {updates}\n")
        return ["--config", recipe, "--device", "cpu"]

    def run(self, command: str, *arguments: object) -> Usage:
        """Run "edge" or "train" to its end, on the measured core."""
        line = [sys.executable, "-m", f"flowpath_{command}", *map(str, arguments)]
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=log, **PINNED)
        peak = 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = megabytes(process.pid, "VmHWM") or peak
            time.sleep(0.02)
        _, process.returncode, usage = ended
        if process.returncode:
            raise click.ClickException((self.folder / "log").read_text())
        return Usage(usage.ru_utime + usage.ru_stime, peak)


# For the process that is measured. Everything else keeps off its core, if there is another.
PINNED = {"preexec_fn": lambda: os.sched_setaffinity(0, CORES[-1:])}


def keep_off_the_measured_core() -> None:
    os.sched_setaffinity(0, CORES[:-1] or CORES)


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a live process's threads, which Linux counts in nanoseconds."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def cpu_time(work: Callable[[], object], seconds: float) -> float:
    """Return the median CPU seconds of a call, repeated for about so many seconds."""
    work()
    times, end = [], time.process_time() + seconds
    while (start := time.process_time()) < end or len(times) < 3:
        work()
        times.append(time.process_time() - start)
    return sorted(times)[len(times) // 2]


def show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    click.echo(markdown(title, header, cells) + "\n")


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
