"""`fit` on the first two minutes of five DSADS activities from one wearer's one sensor.

python -m benchmarks.own_wearer DSADS PERSON... [--sensor NAME] [--from-starter]
"""

import tempfile
import time
from pathlib import Path

import click
import torch

from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_train.data.folder import read_folder
from flowpath_train.fitting.fit import fit
from flowpath_train.fitting.recipe import Recipe
from flowpath_train.scoring.evaluate import evaluate

ACTIVITIES = "sitting", "stairs_up", "walking_outdoors", "cycling_horizontal", "rowing"


def part(recording: Recording, sensor: str, first: int, last: int) -> Recording:
    start, end = (recording.start + seconds * SECOND for seconds in (first, last))
    span = recording.spans[0]._replace(start=start, end=end)
    return Recording(span.label, {sensor: recording.sensors[sensor].between(start, end)}, (span,))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("people", nargs=-1, required=True)
@click.option("--sensor", default="right_leg", show_default=True)
@click.option("--from-starter", is_flag=True)
def main(data: Path, people: tuple[str, ...], sensor: str, from_starter: bool) -> None:
    torch.set_num_threads(1)
    for person, recordings in read_folder(data, people.__contains__).items():
        chosen = [one for one in recordings if one.spans[0].label in ACTIVITIES]
        with tempfile.TemporaryDirectory() as scratch:
            for one in chosen:
                write_recording(part(one, sensor, 0, 120), Path(scratch, f"{one.name}.csv"))
            started, recipe = time.process_time(), Recipe(from_starter=from_starter)
            model = fit(Path(scratch), Path(scratch, ".model"), recipe, torch.device("cpu"))
            spent = time.process_time() - started
        rest = {person: [part(one, sensor, 120, 300) for one in chosen]}
        scores = evaluate(model, rest, ["clean"])["clean"]
        print(
            f"{person}: {scores.macro_f1:.1f} on the rest, {scores.unsure_share:.0%} unsure, "
            f"{spent:.0f} s of CPU"
        )


if __name__ == "__main__":
    main()
