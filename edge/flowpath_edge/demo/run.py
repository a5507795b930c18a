"""Starts the demo's parts, plays the wearer, and stops them."""

import logging
import math
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console
from rich.live import Live

from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.connection import Connection
from flowpath_edge.daemon.publisher import messages
from flowpath_edge.daemon.topics import ACTIVITY, STATUS
from flowpath_edge.daemon.wire import Incoming
from flowpath_edge.demo.broker import embedded_broker
from flowpath_edge.demo.show import Show
from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.labels import Label

log = logging.getLogger(__name__)

STREAM = "demo"
# Seconds that the daemon may take to answer, on a slow machine.
PATIENCE = 60.0


def run_demo(seconds: float) -> None:
    console = Console(highlight=False)
    heard: deque[Incoming] = deque()

    def on_message(_: Any, __: Any, message: Incoming) -> None:
        heard.append(message)

    with ExitStack() as stack:
        url = stack.enter_context(embedded_broker())
        topics = [STATUS + STREAM, ACTIVITY + STREAM]
        client = stack.enter_context(
            closing(Connection(Broker(url, protocol="3.1.1"), topics, on_message))
        )
        daemon = stack.enter_context(_daemon(url))
        log.info("A simulated wearer sends over a bad link to an embedded broker. Ctrl-C stops.")
        _await_message(client, heard, daemon)
        heard.clear()
        show = Show(seconds, math.floor(time.time()))
        live = stack.enter_context(Live(console=console, auto_refresh=False))
        started = time.monotonic()
        with suppress(KeyboardInterrupt):
            for due, message in messages([show.sent], STREAM):
                if due > seconds:
                    break
                while (early := started + due - time.monotonic()) > 0:
                    client.turn(early)
                    _take(heard, show, live)
                client.outbox.append(message)
            if not show.labels:
                _await_message(client, heard, daemon)
                _take(heard, show, live)
    if show.labels:
        console.print(show.summary(), soft_wrap=True)


def _take(heard: deque[Incoming], show: Show, live: Live) -> None:
    """Draw new labels, or print a line a second where there is no terminal to draw on."""
    while heard:
        message = heard.popleft()
        if message.topic.startswith(STATUS):
            raise FlowPathError("The daemon has stopped. Its log, above, says why.")
        show.labels.append(label := msgspec.json.decode(message.payload, type=Label))
        if live.console.is_terminal:
            live.update(show.view(live.console.width), refresh=True)
        elif label.time.is_integer():
            live.console.print(show.line(label))


def _await_message(client: Connection, heard: deque, daemon: subprocess.Popen) -> None:
    end = time.monotonic() + PATIENCE
    while not heard:
        if daemon.poll() is not None or time.monotonic() > end:
            raise FlowPathError("The daemon does not answer. Its log, above, says why.")
        client.turn(0.1)


@contextmanager
def _daemon(url: str) -> Iterator[subprocess.Popen]:
    serve = ["serve", "--broker", url, "--emit", "steps", "--name", STREAM]
    serve += ["--config", str(Path(__file__).with_name("daemon.toml"))]
    with subprocess.Popen([sys.executable, "-m", "flowpath_edge", *serve]) as process:
        try:
            yield process
        finally:
            process.terminate()
