"""A starter model on imported sets that it was not trained on, with each sensor turned at random.

python -m benchmarks.starter DATA... [--model MODEL]
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.metrics import f1_score

from flowpath_edge.readings.faults import FAULTS, Faults
from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.runtime.folder import load_model
from flowpath_train.data.corpus import classes_only
from flowpath_train.data.everyday import at_pace
from flowpath_train.data.folder import read_folder
from flowpath_train.fitting.starter import each_sensor
from flowpath_train.scoring.evaluate import Bench
from flowpath_train.scoring.metrics import score, together


def rate(readings: Readings) -> float:
    return SECOND / np.diff(readings.time).mean()


def changed(recording: Recording, change) -> Recording:
    return replace(recording, sensors={n: change(x) for n, x in recording.sensors.items()})


def turned(readings: Readings, rng: np.random.Generator) -> Readings:
    turn = np.kron(np.eye(2), Rotation.random(random_state=rng).as_matrix())
    return replace(readings, values=(readings.values @ turn).astype(np.float32))


CONDITIONS = {
    "as recorded": lambda one, rng: one,
    "no gyro": lambda one, rng: changed(
        one, lambda x: x.arranged(x.channels[:3]).arranged(x.channels)
    ),
    "10 Hz": lambda one, rng: changed(one, lambda x: x[:: round(rate(x) / 10)]),
    "half pace": lambda one, rng: at_pace(one, 0.5),
    "`field`": FAULTS["field"].on_recording,
}


def cell(bench: Bench, timelines: list) -> str:
    whole, still = together(timelines), bench.classes.index("still")
    moving = f1_score(whole.truth != still, whole.given != still, average="macro")
    return f"{100 * moving:.1f} / {score(timelines).macro_f1:.1f}"


@click.command(help=__doc__)
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", "path", type=click.Path(path_type=Path))
def main(data: tuple[Path, ...], path: Path | None) -> None:
    model, rng = load_model(path), np.random.default_rng(0)
    print("Macro-F1 of still against moving / of the set's classes.\n")
    print("| set | sensor |", " | ".join(CONDITIONS), "| unsure: its classes / others |")
    print("|---" * (3 + len(CONDITIONS)) + "|")
    for folder in data:
        sensors: dict[str, dict[str, list[Recording]]] = {}
        for person, recordings in read_folder(folder).items():
            for sensor, alone in each_sensor(recordings).items():
                worn = [changed(one, lambda x: turned(x, rng)) for one in alone]
                sensors.setdefault(sensor, {})[person] = worn
        for sensor, people in sensors.items():
            bench = Bench(model, people)
            whole = together(bench.under(Faults()))
            other = whole.truth >= len(model.manifest.classes)
            shares = (f"{whole.unsure[x].mean():.0%}" if x.any() else "-" for x in (~other, other))
            known = [one for one in map(classes_only, bench.streams) if one.spans]
            cells = [
                cell(bench, bench.timelines([change(one, rng) for one in known]))
                for change in CONDITIONS.values()
            ]
            print("|", " | ".join([folder.name, sensor, *cells, " / ".join(shares)]), "|")


if __name__ == "__main__":
    main()
