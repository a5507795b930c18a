"""flowpath-edge watch."""

import math
import time
from contextlib import nullcontext
from pathlib import Path

import click

from flowpath_edge.cli import options

# Seconds between questions, and of watching when the table is printed only once.
ASK_EVERY, GLANCE = 0.5, 3.0


@click.command("watch")
@click.argument("streams", metavar="[STREAM]...", nargs=-1)
@options.broker
@options.seconds
@options.config
def command(
    streams: tuple[str, ...], url: str | None, seconds: float | None, config: Path | None
) -> None:
    """Show each stream's label, each sensor's link, and why there is no label.

    It asks the daemons on the broker. Outside a terminal, it prints one table and ends.
    """
    import msgspec
    from rich.console import Console
    from rich.live import Live

    from flowpath_edge.cli.watch_table import View
    from flowpath_edge.daemon.connection import Connection, Outgoing
    from flowpath_edge.daemon.settings import read_settings
    from flowpath_edge.daemon.signals import Signals
    from flowpath_edge.daemon.topics import REPORT, STATUS, WATCH
    from flowpath_edge.errors import FlowPathError

    console, view, signals = Console(), View(streams), Signals()
    connection = Connection(
        read_settings(config, url).broker,
        [STATUS + "+", REPORT + "+"],
        lambda _, __, message: view.take(message.topic, bytes(message.payload)),
    )
    if not console.is_terminal:
        console.width, seconds = max(console.width, 160), seconds or GLANCE
    while not (connection.ready or signals.stop):
        connection.turn(1.0, signals.descriptor)
    due = time.monotonic()
    end = due + (seconds or math.inf)
    screen = Live(console=console, auto_refresh=False, screen=True)
    with screen if console.is_terminal else nullcontext():
        while not signals.stop and (now := time.monotonic()) < end:
            if now >= due:
                due = now + ASK_EVERY
                if connection.ready:
                    connection.outbox.append(Outgoing(WATCH, msgspec.json.encode(streams)))
                if console.is_terminal:
                    screen.update(view.render(connection), refresh=True)
            connection.turn(min(due, end) - now, signals.descriptor)
            if connection.refused:
                raise FlowPathError(connection.refusal)
    console.print(view.render(connection))
    connection.close()
