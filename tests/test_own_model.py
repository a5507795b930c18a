"""The whole journey through mosquitto: record with labels, fit, serve, and label later data."""

import os
import pty
import signal
import sys
import termios

import numpy as np
import pytest

from flowpath_edge.daemon.publisher import publish
from flowpath_edge.readings.files import read_recording
from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_train.data.public.dsads import convert
from tests.broker import Client, Daemon, Mosquitto, Process, wait_for
from tests.support import EPOCH, messages, run, wearer

# Sitting, going upstairs, walking, cycling and rowing.
ACTIVITIES = "01", "05", "09", "15", "17"


def recorder(broker, *more, **options):
    line = [sys.executable, "-m", "flowpath_edge", "record", "--broker", broker.url, *more]
    return Process(line, **options)


def cut(recording, start, end, to):
    """Return the leg's readings between these seconds, moved so that they begin at `to`."""
    readings = recording.sensors["right_leg"].between(start * SECOND, end * SECOND)
    return Recording(recording.name, {"leg": readings.shifted((to - start) * SECOND)})


def test_two_minutes_of_five_activities_give_a_model_that_labels_the_rest(real_data, tmp_path):
    """The recorder is killed, so `fit` reads what that leaves."""
    source, data, model = real_data("dsads"), tmp_path / "data", tmp_path / "model"
    runs = [convert(x, sorted(next(source.glob(f"**/a{x}/p1")).iterdir())) for x in ACTIVITIES]
    (tmp_path / "short.toml").write_text("[training]\nupdates = 100\n")
    with Mosquitto() as broker, Client(broker) as client:
        with recorder(broker, "--out", f"{data}/") as record:
            record.says("Recording")
            lines = 1 + len(runs)
            for turn, one in enumerate(runs):
                client.publish("flowpath/labels/ana", one.name)
                client.deliver()
                lines += publish([cut(one, 0, 120, EPOCH + 120 * turn)], broker.url, "ana", 600)
            wait_for(lambda: sum(x.read_text().count("\n") for x in data.glob("ana/*")) == lines)
        run("train", "fit", data, "--out", model, "--config", tmp_path / "short.toml")
        with Daemon(broker, "--model", model, "--emit", "steps"):
            later = [cut(one, 120, 300, EPOCH + 180 * turn) for turn, one in enumerate(runs)]
            publish(later, broker.url, "ana", 1000)
            labels = client.labels_until("ana", EPOCH + 899.8)
    right = np.mean([x["label"] == runs[int(x["time"] - EPOCH) // 180].name for x in labels])
    print(f"{right:.1%} of {len(labels)} later labels are right")
    assert right >= 0.95


def test_keys_in_a_terminal_label_a_recording_and_ctrl_c_writes_it(tmp_path):
    keyboard, terminal = pty.openpty()
    recording, before = wearer(20), termios.tcgetattr(terminal)
    sent = messages(recording)
    with (
        Mosquitto() as broker,
        Client(broker) as client,
        recorder(
            broker, "--out", tmp_path, "--labels", "walk, run", "--stream", "ana", stdin=terminal
        ) as record,
    ):
        record.says("Recording")
        for key, name, some in (b"1", "walk", sent[:100]), (b"\x1b[15~2", "run", sent[100:]):
            os.write(keyboard, key)
            record.says(f'"ana": "{name}"')
            client.send("ana", some)
            last = some[-1].payload[:40].decode().replace('"', '\\"')
            wait_for(lambda last=last: any(last in x.read_text() for x in tmp_path.glob("ana/*")))
        assert record.stop(signal.SIGINT) == 0
        assert record.log.count('"ana": ') == 2
    assert termios.tcgetattr(terminal) == before
    (file,) = tmp_path.glob("ana/*")
    found = read_recording(file)
    assert file.suffix == ".csv" and [span.label for span in found.spans] == ["walk", "run"]
    assert found.spans[1].start / SECOND - EPOCH == pytest.approx(10, abs=1)
    for name, readings in recording.sensors.items():
        np.testing.assert_array_equal(found.sensors[name].time, readings.time)
