"""The speed benchmark's own parts. Nothing here is timed."""

import json
from itertools import islice

import numpy as np
import pytest

from benchmarks.speed.baselines import CHANNELS, SENSORS, THINNING, WINDOW, Windows
from benchmarks.speed.load import CYCLE, RATE, Load, Sender, batches, motion
from benchmarks.speed.networks import exported
from flowpath_edge.readings.payloads import Decoder, parse
from tests.broker import Client, Mosquitto, wait_for
from tests.support import EPOCH


@pytest.mark.parametrize(
    "load", [Load(3), Load(2, "one reading"), Load(2, "list", 1), Load(2, "MessagePack")]
)
def test_every_sensor_of_a_load_sends_100_readings_a_second(load):
    decoder, times = Decoder(CHANNELS, CHANNELS, pytest.fail), {}
    with Mosquitto() as broker, Client(broker, "flowpath/readings/#") as client:
        sender = Sender(broker.port, load)
        sender.send(0.4)
        wait_for(lambda: len(client.heard) == sender.sent)
    for topic, payload in client.heard:
        times.setdefault(topic, []).extend(decoder.decode(parse(payload)).times())
    assert len(times) == load.wearers * len(SENSORS)
    assert all(np.diff(each).tolist() == [10_000] * 39 for each in times.values())


@pytest.mark.parametrize("form", ["columns", "list", "one reading"])
def test_the_window_daemon_labels_the_last_two_seconds_five_times_a_second(tmp_path, form):
    windows, seen, latest = Windows(str(exported("CNN", tmp_path))), [], {}
    run = windows.session.run
    windows.session.run = lambda _, feed: seen.append((feed["ticks"], {**latest})) or run(_, feed)
    for tick, due in enumerate(islice(batches(Load(1, form), EPOCH), 5 * RATE)):
        for batch in due:
            latest[batch.sensor] = CYCLE * RATE + tick + 1
            windows.add(f"flowpath/readings/ana/{batch.sensor}", json.loads(batch.payload))
        list(windows.changes())
    ticks, ends = seen[-1]
    expected = np.vstack([np.array(motion(x))[:, ends[x] - WINDOW : ends[x]] for x in SENSORS])
    assert len(seen) in (25, 26)
    assert ticks[0] == pytest.approx(
        expected.reshape(len(expected), -1, THINNING).mean(2), abs=1e-4
    )
