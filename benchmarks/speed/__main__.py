"""Time every interface beside its baselines, and print the tables of docs/speed.md. Needs Linux.

PARTS are any of: model, serve, latency, start, replay, api, train. With none, all are run.
"""

import importlib
import os
import tempfile
from pathlib import Path

import click

PARTS = {
    "model": "model",
    "serve": "serving",
    "latency": "latency",
    "start": "serving",
    "replay": "offline",
    "api": "offline",
    "train": "offline",
}
FOLDER = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)), metavar="[PARTS]...")
@click.option("--model", type=FOLDER, help="A model of usual wearers. [default: trains one]")
@click.option("--seconds", default=5.0, show_default=True, help="Of each live measurement.")
@click.option("--scale", default=1.0, show_default=True, help="Multiplies wearers and lengths.")
@click.option("--hapt", type=FOLDER, help="HAPT's original files, to time `import`.")
def main(
    parts: tuple[str, ...], model: Path | None, seconds: float, scale: float, hapt: Path | None
):
    os.environ |= {"OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    from benchmarks.speed.rig import Rig, keep_off_the_measured_core

    keep_off_the_measured_core()
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), model, seconds, scale, hapt)
        for part in parts or PARTS:
            getattr(importlib.import_module(f"benchmarks.speed.{PARTS[part]}"), part)(rig)


if __name__ == "__main__":
    main()
