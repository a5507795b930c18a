"""flowpath-edge record."""

import math
from pathlib import Path

import click

from flowpath_edge.cli import options


@click.command("record")
@options.broker
@click.option(
    "--out",
    required=True,
    type=click.Path(),
    help="A capture to write, such as walk.jsonl, or a data folder, such as data/mine/.",
)
@click.option(
    "--labels",
    metavar="A,B,...",
    help="Activities, for the keys 1, 2 and so on. With it, --out is a data folder.",
)
@click.option("--stream", "streams", multiple=True, help="Only this stream. May be repeated.")
@click.option(
    "--channel",
    "channels",
    multiple=True,
    help="In a data folder, keep this key beside motion and heart_rate. May be repeated.",
)
@options.seconds
@options.config
def command(
    url: str | None,
    out: str,
    labels: str | None,
    streams: tuple[str, ...],
    channels: tuple[str, ...],
    seconds: float | None,
    config: Path | None,
) -> None:
    """Record live readings: a capture for `replay`, or labelled data for `fit`.

    If --out is a folder or ends with /, each wearer gets a recording in it. Labels come from the
    keys of --labels, and from flowpath/labels/<stream>.
    """
    from flowpath_edge.daemon.recorder import Capture, Sink, record
    from flowpath_edge.daemon.settings import read_settings

    settings = read_settings(config, url, streams=frozenset(streams) or None)
    sink: Sink
    if labels is not None or channels or out.endswith("/") or Path(out).is_dir():
        from flowpath_edge.daemon.collector import Collector

        names = [name for name in (labels or "").split(",") if name.strip()]
        sink = Collector(settings, Path(out), names, channels)
    else:
        sink = Capture(Path(out), settings.topics())
    record(settings.broker, sink, seconds or math.inf)
