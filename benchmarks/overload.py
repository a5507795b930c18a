"""Ten times the load that the daemon can carry, and then a flood that fills its inbox.

python -m benchmarks.overload

One machine cannot send ten times what one of its cores can label, so the daemon is held to a share
of a core. What it can carry is that share over its CPU time for a message, measured first.
"""

import json
import time

import click

from benchmarks.wearers import (
    Wearers,
    dropped,
    example_tuning,
    megabytes,
    model_option,
    throttled,
    unaccounted,
)
from tests.broker import Client, Daemon, Mosquitto, wait_for

CPU, USED = "process_cpu_seconds_total", "messages_used_total"


def cost(broker, model):
    """Return the CPU seconds that a wearer-second takes, among 300 wearers."""
    wearers = Wearers(model, 300, start=0, rate=100)
    with Daemon(broker, *wearers.model) as daemon:
        wearers.start = round(time.time())
        with wearers.live(broker.url):
            time.sleep(3)
            before = daemon.metrics()
            time.sleep(5)
            after = daemon.metrics()
    wearer_seconds = (after[USED] - before[USED]) / len(wearers.messages(0)) * 300 * wearers.batch
    return (after[CPU] - before[CPU]) / wearer_seconds


def run(broker, model, streams, *, share, seconds, qos, speed=1.0, batch=0.2):
    """Load a daemon, beside one wearer who goes on afterwards. Return its figures."""
    crowd = Wearers(model, streams, start=0, rate=100, batch=batch)
    one = Wearers(model, 1, start=0, rate=100, prefix="probe")
    (config := broker.folder / "daemon.toml").write_text("heartbeat = 1.0")
    with (
        Daemon(broker, *one.model, "--config", config) as daemon,
        Client(broker, "flowpath/activity/probe-0") as client,
    ):
        before, crowd.start = daemon.metrics(), round(time.time())
        one.start, began = crowd.start, time.time()
        with throttled(daemon, share), one.live(broker.url):
            with crowd.live(broker.url, qos=qos, speed=speed):
                time.sleep(seconds)
            ended = time.time()
            cpu_share = (daemon.metrics()[CPU] - before[CPU]) / (time.time() - began)

            def current_at():
                labels = zip(client.labels("probe-0"), client.arrivals, strict=False)
                times = (at for x, at in labels if x["label"] and x["time"] > max(at - 1, ended))
                return next(times, None)

            current = wait_for(current_at)
            waiting = daemon.metrics()["messages_waiting"]
        wait_for(lambda: time.sleep(0.1) or not daemon.metrics()["behind_seconds"])
        time.sleep(1)
        after = daemon.metrics()
        return {
            "streams": streams,
            "messages_a_second": round(crowd.sent / (ended - began)),
            "wearers_worth": round(
                crowd.sent / len(crowd.messages(0)) * streams * crowd.batch / (ended - began)
            ),
            "share_of_a_core": round(cpu_share, 3),
            "peak_megabytes": round(megabytes(daemon.process.pid, "VmHWM")),
            "seconds_until_a_live_stream_is_current": round(current - ended, 1),
            "messages_waiting_then": int(waiting),
            "dropped": dropped(after),
            "queue_drops": int(after["queue_drops_total"]),
            "says_so": "broker's queue is dropped" in daemon.log,
            "unaccounted": unaccounted(after),
        }


@click.command(help=__doc__)
@model_option
@click.option("--share", default=0.05, help="The daemon's share of a core.")
@click.option(
    "--times", default=13.0, help="The load, over what it can carry in exactly that share."
)
@click.option("--seconds", default=20.0)
@click.option("--qos", type=click.IntRange(0, 1), default=1)
@click.option("--flood/--no-flood", default=True)
def main(model, share, times, seconds, qos, flood):
    with Mosquitto(*example_tuning()) as broker:
        each = cost(broker, model)
        load = run(
            broker, model, round(times * share / each), share=share, seconds=seconds, qos=qos
        )
    load["times_what_it_can_carry"] = round(
        load["wearers_worth"] * each / load["share_of_a_core"], 1
    )
    results = {"cpu_microseconds_a_wearer_second": round(each * 1e6), "load": load}
    if flood:
        with Mosquitto(*example_tuning()) as broker:
            fast = {"speed": 60, "batch": 10}
            results["flood"] = run(
                broker, model, 20, share=2 * share, seconds=seconds, qos=0, **fast
            )
    click.echo(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
