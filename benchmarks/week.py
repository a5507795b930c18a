"""A week of stream time through mosquitto and the daemon, as fast as it goes, with its memory.

python -m benchmarks.week
"""

import json
import tempfile
import time

import click

from benchmarks.wearers import Wearers, dropped, megabytes, model_option
from flowpath_edge.daemon.publisher import play
from tests.broker import Daemon, Mosquitto, wait_for
from tests.support import EPOCH

# Seconds of readings in a message, and messages sent before the daemon is waited for.
BATCH, AT_ONCE = 5, 720


@click.command(help=__doc__)
@model_option
@click.option("--streams", default=1)
@click.option("--days", default=7)
def main(model, streams, days):
    wearers = Wearers(model, streams, start=EPOCH, rate=25, batch=BATCH, garbage=0.01)
    memory, each_day = [], 86_400 // BATCH
    with (
        tempfile.TemporaryDirectory() as state,
        Mosquitto() as broker,
        Daemon(broker, *wearers.model, "--state-dir", state) as daemon,
    ):

        def is_done():
            time.sleep(0.1)
            metrics = daemon.metrics()
            return metrics["messages_used_total"] + sum(dropped(metrics).values()) == wearers.sent

        for first in range(0, days * each_day, AT_ONCE):
            batches = map(wearers.messages, range(first, first + AT_ONCE))
            play(((0.0, message) for batch in batches for message in batch), broker.url)
            wait_for(is_done, "the daemon", 600)
            if (first + AT_ONCE) % each_day == 0:
                memory.append(round(megabytes(daemon.process.pid), 1))
        metrics = daemon.metrics()
    results = {
        "megabytes_after_each_day": memory,
        "messages": wearers.sent,
        "garbage_sent": wearers.garbage_sent,
        "dropped": dropped(metrics),
        "labels": int(metrics["labels_total"]),
        "cpu_seconds": metrics["process_cpu_seconds_total"],
    }
    click.echo(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
