"""`watch`, and the figures that the daemon measures for it."""

import json

import numpy as np
import pytest

from flowpath_edge.daemon.report import Reporter, Troubles
from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.readings.faults import Faults
from tests.broker import Client, Daemon, Mosquitto, wait_for
from tests.support import EPOCH, messages, run, wearer


def test_watch_shows_labels_and_says_why_there_is_none(model_path):
    def watch(*streams):
        return run("edge", "watch", *streams, "--broker", broker.url, "--seconds", 1).stdout

    with Mosquitto() as broker, Client(broker) as client:
        assert "No daemon is online" in watch()
        with Daemon(broker, "--model", model_path, "--name", "gateway") as daemon:
            client.send("[red]ana", messages(wearer(2, sensors=["wrist"])))
            client.send("ben\u202e", messages(wearer(1, sensors=["chest"])))
            daemon.counts("labels_total")
            table = wait_for(lambda: "streams" in (text := watch()) and text)
            one = wait_for(lambda: "streams" in (text := watch("cy")) and text)
    assert "gateway: 2 streams, 15 messages, 5 dropped (unknown_sensor)" in table
    rows = {row.split()[0]: row for row in table.splitlines() if row.strip()}
    assert "walking" in rows["[red]ana"] or "no message is arriving" in rows["[red]ana"]
    assert "no usable message yet" in rows["ankle"]
    assert "the model takes only: ankle, wrist" in rows["ben\\u202e"]
    assert "No daemon has had a message on flowpath/readings/cy/" in one and "ana" not in one


def test_each_sensors_rate_loss_delay_and_clock_are_measured(model_path):
    recording = wearer(12)
    recording.sensors["ankle"] = Faults(loss=0.5).apply(
        recording.sensors, 0, np.random.default_rng(0)
    )["ankle"]
    tally = Troubles()
    router, reporter = Router(Settings(model_path), tally), Reporter(tally)
    for one in messages(recording, {"wrist": 50, "ankle": 5}):
        times = [time + 30 * (one.sensor == "ankle") for time in one.body["time"]]
        payload, tally.now = json.dumps(one.body | {"time": times}).encode(), one.at
        router.pipeline("ana").receive("ana", one.sensor, payload, one.at)
        if "ana" in reporter.watched:
            reporter.measure(router, "ana", one.sensor, payload)
        router.catch_up(one.at)
        reporter.ask(b'["ana"]')
        if answer := reporter.answer(router, {}, one.at, 0):
            ankle, wrist = answer.streams[0].sensors
    assert (wrist.rate, wrist.delay, wrist.clock) == pytest.approx((50, 1, 0), rel=0.05, abs=0.05)
    assert (ankle.rate, ankle.clock, ankle.mapped) == pytest.approx((25, 30, -30), rel=0.1)
    assert (wrist.loss, ankle.loss) == pytest.approx((0, 0.5), abs=0.07)
    reporter.answer(router, {}, EPOCH + 13, 0)
    assert reporter.answer(router, {}, EPOCH + 60, 0) is None and not reporter.watched
