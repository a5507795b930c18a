"""The ESP32 sender, in a real MicroPython against a real broker. board.py has the stand-ins."""

import json
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from flowpath_edge.readings.simulated import simulate
from tests.broker import Client, Daemon, Mosquitto, Process, free_port, wait_for

MICROPYTHON = shutil.which("micropython")
HERE = Path(__file__).parent
CHANNELS = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z")
READINGS = "flowpath/readings/ana/wrist"

pytestmark = pytest.mark.skipif(not MICROPYTHON, reason="micropython is not installed")


def board(folder, port, **settings):
    wrist = simulate([("running", 30)], sensors=("ankle", "wrist"), rate=100).sensors["wrist"]
    plan = {
        "motion": wrist.arranged(CHANNELS).values.tolist(),
        "settings": {"BROKER": "127.0.0.1", "PORT": port, **settings},
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    sender = HERE.parents[1] / "senders/esp32"
    return Process([MICROPYTHON, HERE / "board.py", sender, folder / "plan.json"])


def measured(sender):
    lines = sender.log.rpartition("\n")[0].splitlines()
    return [json.loads(line[4:]) for line in lines if line.startswith("IMU ")]


def heard(client):
    """Return each reading once by its time, as QoS 1 may repeat a message."""
    bodies = map(json.loads, client.payloads(READINGS))
    columns = ([body[key] for key in ("time_ms", *CHANNELS)] for body in bodies)
    return {time: values for some in columns for time, *values in zip(*some, strict=True)}


def more_measured(sender, count):
    enough = len(measured(sender)) + count
    wait_for(lambda: len(measured(sender)) >= enough, "readings")
    return enough


def test_every_reading_arrives_across_an_outage_and_is_labelled(tmp_path, model_path):
    with (
        Mosquitto("persistence true") as broker,
        Daemon(broker, "--model", model_path, "--emit", "steps"),
        Client(broker, READINGS, "flowpath/activity/#") as client,
        board(tmp_path, broker.port) as sender,
    ):
        wait_for(lambda: client.labels("ana"), "a first label")
        broker.stop()
        more_measured(sender, 75)
        broker.start()
        count = more_measured(sender, 50)
        wait_for(lambda: len(heard(client)) >= count, "the backlog")
        readings, truth = heard(client), measured(sender)
        labels = client.labels_until("ana", max(readings) / 1000 - 0.4)

    times = list(readings)
    assert all(type(time) is int for time in times)
    assert times == sorted(times)
    assert times[-1] < 600_000, "the wrap of the ticks shows in the times"
    np.testing.assert_allclose(list(readings.values())[:count], truth[:count], atol=0.005)
    assert len(client.payloads(READINGS)) < len(readings) / 5
    assert np.diff([label["time"] for label in labels]) == pytest.approx(0.2)
    assert Counter(label["label"] for label in labels).most_common(1)[0][0] == "running"


def test_a_dead_link_is_given_up_and_a_full_buffer_keeps_the_newest(tmp_path):
    with (
        Mosquitto() as broker,
        Client(broker, READINGS) as client,
        board(tmp_path, broker.port, BUFFER_SECONDS=1, TIMEOUT_SECONDS=0.5) as sender,
    ):
        wait_for(lambda: heard(client), "a first message")
        broker.process.send_signal(signal.SIGSTOP)
        more_measured(sender, 100)
        sender.says("TimeoutError")
        broker.process.send_signal(signal.SIGCONT)
        sender.says("Connected, with 50 readings waiting")
        wait_for(lambda: len(heard(client)) >= 60, "the backlog")
        readings = heard(client)
        assert len(readings) < len(measured(sender)) - 20
        assert list(readings) == sorted(readings)


def test_it_logs_in_over_tls_and_names_a_refusal(tmp_path):
    for name in ("broker", "other"):
        line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj"
        line += f" /CN=127.0.0.1 -keyout {name}.key -out {name}.pem"
        subprocess.run(line.split(), cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", "users", "ana", "sécret"], cwd=tmp_path, check=True
    )
    port = free_port()
    files = f"certfile {tmp_path}/broker.pem", f"keyfile {tmp_path}/broker.key"
    settings = f"listener {port} 127.0.0.1", *files, f"password_file {tmp_path}/users"
    with (
        Mosquitto(*settings, anonymous=False) as broker,
        Client(broker, READINGS, login=("ana", "sécret")) as client,
    ):
        for password, authority, message in (
            ("wrong", "broker", "check WEARER and PASSWORD"),
            ("sécret", "other", "certificate"),
            ("sécret", "broker", "Connected"),
        ):
            assert not heard(client)
            ca_file = f"{tmp_path}/{authority}.pem"
            with board(tmp_path, port, PASSWORD=password, CA_FILE=ca_file) as sender:
                sender.says(message)
                if message == "Connected":
                    wait_for(lambda: heard(client), "a message")
