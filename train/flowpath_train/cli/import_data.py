"""flowpath-train import"""

import shlex
from pathlib import Path

import click

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import natural_order
from flowpath_train.data.public.importing import DATASETS, import_dataset


@click.command("import")
@click.argument("name", type=click.Choice(list(DATASETS), case_sensitive=False))
@click.argument("source", type=click.Path(exists=True, path_type=Path), required=False)
@click.option(
    "--out", type=click.Path(path_type=Path), required=True, help="The data folder to make."
)
@click.option(
    "--optional-activities", is_flag=True, help="pamap2: add the six optional activities."
)
@click.option("--temperature", is_flag=True, help="pamap2: add each IMU's temperature.")
def command(name: str, source: Path | None, out: Path, **flags: bool) -> None:
    """Turn a public data set into recordings.

    SOURCE is the download as it comes, or a folder that it was unpacked into. Without SOURCE, the
    data set is downloaded.
    """
    dataset = DATASETS[name]
    options = [option for option, given in flags.items() if given]
    for option in options:
        if option not in dataset.options:
            raise FlowPathError(f"{name} has no --{option.replace('_', '-')}. Leave it out.")
    summary = import_dataset(dataset, source, out, options)
    click.echo(f"Wrote {out}, with the recipe that fit will use.")
    click.echo(f"Recordings: {summary.recordings}, {summary.seconds / 60:.0f} minutes in all")
    click.echo(f"People:     {', '.join(natural_order(summary.people))}")
    click.echo(f"Sensors:    {', '.join(sorted(summary.sensors))}")
    click.echo(f"Classes:    {', '.join(sorted(summary.classes))}")
    click.echo(f"Credit:     {dataset.credit}")
    click.echo(f"Next:       flowpath-train fit {shlex.quote(str(out))} --out MODEL")
