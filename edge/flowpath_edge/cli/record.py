"""flowpath-edge record."""

import logging
import math
from pathlib import Path

import click

from flowpath_edge.cli import options

log = logging.getLogger(__name__)


@click.command("record")
@options.broker
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The capture to write, such as walk.jsonl.",
)
@click.option("--stream", "streams", multiple=True, help="Only this stream. May be repeated.")
@options.seconds
@options.config
def command(
    url: str | None, out: Path, streams: tuple[str, ...], seconds: float | None, config: Path | None
) -> None:
    """Capture live readings with their arrival times, for `replay`."""
    from flowpath_edge.daemon.recorder import record
    from flowpath_edge.daemon.settings import read_settings

    settings = read_settings(config, url, streams=frozenset(streams) or None)
    count = record(settings, out, seconds or math.inf)
    log.info("Recorded %d messages.", count)
