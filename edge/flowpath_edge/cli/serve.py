"""flowpath-edge serve."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from flowpath_edge.cli import options


@click.command("serve")
@options.model
@options.broker
@options.config
@click.option(
    "--emit",
    type=click.Choice(["changes", "steps"]),
    help="Publish changes and a slow heartbeat, or every step. [default: changes]",
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder of this daemon's own, so that streams go on across a restart.",
)
@click.option("--name", help="The daemon's name in flowpath/status/<name>. [default: a random one]")
@click.option("--metrics", metavar="[HOST:]PORT", help="Serve Prometheus metrics, on loopback.")
@click.option(
    "--home-assistant", is_flag=True, default=None, help="Show each wearer in Home Assistant."
)
@options.backend
def command(**given: Any) -> None:
    """Label the streams on an MQTT broker, until stopped.

    Reads flowpath/readings/<stream>/<sensor> and the config's sources, and publishes on
    flowpath/activity/<stream> and flowpath/episodes/<stream>.
    SIGHUP loads the config and the models again.
    """
    from flowpath_edge.daemon.service import Daemon
    from flowpath_edge.daemon.settings import read_settings

    Daemon(partial(read_settings, **given)).run()
