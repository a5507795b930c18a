"""Live streams and garbage through mosquitto, while the daemon and the broker come and go.

python -m benchmarks.soak
"""

import json
import re
import signal
import tempfile
import time
from collections import defaultdict

import click

from benchmarks.wearers import Wearers, dropped, example_tuning, model_option, unaccounted
from flowpath_edge import Labeller
from tests.broker import Client, Daemon, Mosquitto, wait_for

# As in the systemd unit.
RESTART_SEC = 1


@click.command(help=__doc__)
@model_option
@click.option("--streams", default=200)
@click.option("--phase", default=15.0, help="Seconds between one mishap and the next.")
@click.option("--down", default=5.0, help="Seconds for which a stop lasts.")
def main(model, streams, phase, down):
    wearers = Wearers(model, streams, start=0, kinds=min(streams, 5), garbage=0.01)
    with (
        tempfile.TemporaryDirectory() as state,
        Mosquitto(*example_tuning()) as broker,
        Client(broker, "flowpath/activity/#") as client,
        Daemon(broker, *wearers.model, "--emit", "steps", "--state-dir", state) as daemon,
    ):
        exits = 0

        def go_on():
            """Let a phase pass, and wait until every stream has labels from after it."""
            nonlocal exits
            time.sleep(phase)
            now = time.time()
            exits += daemon.process.poll() is not None

            def is_past():
                recent = map(json.loads, (x for _, x in client.heard[-20 * streams :]))
                return len({x["stream"] for x in recent if x["time"] > now}) == streams

            wait_for(lambda: time.sleep(0.2) or is_past(), "current labels of every stream")
            return now

        wearers.start = round(time.time())
        with wearers.live(broker.url):
            go_on()
            daemon.stop()
            time.sleep(down)
            daemon.start()
            go_on()
            daemon.process.send_signal(signal.SIGHUP)
            clean_until = go_on()
            # A scrape in the middle of a round is off by that round.
            before_kill = min(
                (daemon.metrics() for _ in range(20)), key=lambda x: abs(unaccounted(x))
            )
            daemon.stop(signal.SIGKILL)
            time.sleep(RESTART_SEC)
            restarted = time.time()
            daemon.start()
            broker_stopped = go_on()
            broker.stop()
            time.sleep(down)
            broker.start()
            end = go_on()
        daemon.stop()
        stops = [list(map(int, re.findall(r"\d+", x))) for x in re.findall("Stopped.*", daemon.log)]

    heard = defaultdict(dict)
    for (_, payload), arrival in zip(client.heard, client.arrivals, strict=True):
        label = json.loads(payload)
        heard[label["stream"]].setdefault(label["time"], (label, arrival))
    batches = range(round((end - wearers.start) / wearers.batch))
    expected = [
        list(Labeller(model).label_recording("", (wearers.part(kind, x) for x in batches)))
        for kind in range(len(wearers.kinds))
    ]
    compared = wrong = lost_with_broker = 0
    recoveries = []
    for number, name in enumerate(wearers.names):
        right_at = []
        for truth in expected[number % len(expected)]:
            label, arrival = heard[name].get(truth.time, ({}, 0))
            is_right = (label.get("label"), label.get("status")) == (truth.label, truth.status)
            if truth.time <= clean_until:
                compared += 1
                wrong += not is_right or abs(label["confidence"] - truth.confidence) > 2e-3
            elif truth.time > broker_stopped:
                lost_with_broker += not label
            if is_right and truth.time > restarted and arrival - truth.time < 1:
                right_at.append(arrival - restarted)
        recoveries.append(min(right_at, default=float("inf")))
    results = {
        "streams": streams,
        "seconds": round(end - wearers.start),
        "messages_sent": wearers.sent,
        "garbage_sent": wearers.garbage_sent,
        "exits_by_itself": exits,
        "unaccounted": [abs(unaccounted(before_kill)), *(x[0] - sum(x[1:]) for x in stops)],
        "dropped_in_the_killed_run": dropped(before_kill),
        "labels_across_stop_and_reload": compared,
        "of_them_lost_or_unlike_replay": wrong,
        "seconds_from_start_after_kill_to_right_labels": round(max(recoveries), 2),
        "labels_lost_across_broker_restart": lost_with_broker,
    }
    click.echo(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
