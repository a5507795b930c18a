"""Options that several commands share."""

from pathlib import Path
from typing import get_args

import click

from flowpath_edge.runtime.backend import BackendName

model = click.option(
    "--model", type=click.Path(path_type=Path), help="A model folder. [default: the starter model]"
)
backend = click.option(
    "--backend", type=click.Choice(get_args(BackendName)), help="What runs the model."
)
broker = click.option(
    "--broker",
    "url",
    metavar="URL",
    help="mqtt://host:port or mqtts://host:port. [default: mqtt://127.0.0.1:1883]",
)
config = click.option(
    "--config",
    type=click.Path(path_type=Path),
    help="The daemon's settings, as TOML. Options given here win over it.",
)
seconds = click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), help="Stop after so long."
)
