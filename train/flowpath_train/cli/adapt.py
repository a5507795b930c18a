"""flowpath-train adapt."""

from pathlib import Path

import click

from flowpath_edge.runtime.folder import load_model
from flowpath_train.cli.fit import device_option, out_option


@click.command("adapt")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@out_option
@device_option
@click.option("--seed", type=click.IntRange(0, 2**32), default=0)
def command(model: Path, data: Path, out: Path, device: str, seed: int) -> None:
    """Fit MODEL to one wearer, from about 20 s of each activity in the file or folder DATA."""
    from flowpath_train.data.folder import read_folder
    from flowpath_train.fitting.adapt import adapt
    from flowpath_train.fitting.optimiser import choose_device

    adapt(load_model(model), read_folder(data), out, choose_device(device), seed)
    click.echo(f"Wrote {out}. To serve it to one wearer, name it under [models] in the config.")
