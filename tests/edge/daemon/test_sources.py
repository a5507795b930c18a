"""What phones, ESPHome and other devices send, through the examples in configs/."""

import json
import math
import re
import subprocess
import sys
from functools import partial

import msgspec
import numpy as np
import paho.mqtt.publish
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt import MQTTException

from flowpath_edge.daemon.intake import Intake
from flowpath_edge.daemon.playback import label_capture
from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import read_settings
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.captures import Entry, Header
from flowpath_edge.readings.recording import Readings
from tests import payloads
from tests.broker import Client, Daemon, Mosquitto, Process, free_port, wait_for
from tests.payloads import CHANNELS, CONFIGS, GRAVITY, as_bytes
from tests.support import EPOCH, run, wearer

EXAMPLES = "phyphox", "sensor-logger", "mapping", "esphome"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """All the examples in one file."""
    path = tmp_path_factory.mktemp("config") / "all.toml"
    path.write_text("".join((CONFIGS / f"{name}.toml").read_text() for name in EXAMPLES))
    return path


@pytest.fixture
def intake(tmp_path):
    def intake(text):
        (tmp_path / "daemon.toml").write_text(f"[[sources]]\n{text}")
        return Intake(read_settings(tmp_path / "daemon.toml"), Tally())

    return intake


def taken(intake, topic, body):
    payload = as_bytes(body) if isinstance(body, str | bytes) else json.dumps(body).encode()
    found = intake.take(topic, payload, False)
    return [(x.stream, x.sensor, msgspec.msgpack.decode(x.payload)) for x in found]


@pytest.fixture(scope="module")
def real(real_data):
    """100 s of HAPT, a phone at the waist at 50 Hz: standing, walking and stairs."""
    acc, gyro = (
        np.loadtxt(real_data("hapt") / f"RawData/{kind}_exp03_user02.txt")[7000:12000]
        for kind in ("acc", "gyro")
    )
    return Readings(CHANNELS, np.arange(5000) * 20_000, np.c_[acc * GRAVITY, gyro].astype("f4"))


@pytest.fixture(scope="module")
def label(config):
    def label(sent):
        entries = (Entry.of_message(at, topic, as_bytes(x), False) for at, topic, x in sent)
        router = Router(read_settings(config), Tally())
        labels = list(label_capture(router, Header(1, EPOCH), entries))
        assert not router.tally.dropped and {one.stream for one in labels} == {"ana"}
        return labels[:498]

    return label


# The least share of steps with the standard payload's label. Where times are kept, it is all.
FORMS = {
    "MessagePack": (payloads.messagepack, 1),
    "phyphox": (payloads.phyphox, 1),
    "phyphox, gyro 7 ms later": (partial(payloads.phyphox, skew=0.007), 0.97),
    "Sensor Logger": (payloads.sensor_logger, 1),
    "Sensor Logger, total": (partial(payloads.sensor_logger, total=True, topic="sensor-logger"), 1),
    "Sensor Logger, 7 ms apart": (partial(payloads.sensor_logger, skew=0.007), 0.97),
    "mapping": (payloads.mapping, 1),
    "ESPHome": (payloads.esphome, 0.98),
    "ESPHome, 10 ms of jitter": (partial(payloads.esphome, jitter=0.01), 0.9),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_real_recording_gives_the_same_labels_in_every_payload(real, label, form):
    send, least = FORMS[form]
    expected, found = label(payloads.standard(real)), label(send(real))
    assert len({one.label for one in expected}) > 1
    same = np.mean([x.label == y.label for x, y in zip(expected, found, strict=True)])
    print(f"{form}: {same:.1%} of {len(found)} labels are the same")
    assert same >= least
    if least == 1:
        assert [x.status for x in found] == [x.status for x in expected]
        assert [x.confidence for x in found] == pytest.approx(
            [x.confidence for x in expected], abs=1e-3
        )


def test_serve_watch_record_and_replay_honour_the_sources_on_the_phone_broker(config, tmp_path):
    passwords, capture, port = tmp_path / "passwords", tmp_path / "phones.jsonl", free_port()
    passwords.write_text("ana:secret\n")
    subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
    text = (CONFIGS / "mosquitto-phone.conf").read_text().replace("listener 1884", "")
    text = text.replace("file passwords", f"file {passwords}").replace("9001", f"{port} 127.0.0.1")
    lines = [x for x in text.splitlines() if not x.startswith(("allow_anonymous", "set_tcp"))]
    (tmp_path / "password").write_text("secret")
    login = '\n[broker]\nusername = "ana"\npassword_file = "password"'
    (own := tmp_path / "daemon.toml").write_text(config.read_text() + login)
    readings = wearer(8, start=0, sensors=["leg"]).sensors["leg"]
    over_websockets = partial(
        paho.mqtt.publish.multiple,
        [(x, body, 1) for _, x, body in payloads.sensor_logger(readings, topic="sensor-logger/cy")],
        "127.0.0.1",
        port,
        transport="websockets",
    )
    with Mosquitto(*lines, "socket_domain ipv4", anonymous=False) as broker:
        common = "--broker", broker.url, "--config", own
        record = [sys.executable, "-m", "flowpath_edge", "record", *common, "--out", capture]
        with (
            Client(broker, login=("ana", "secret")) as client,
            Daemon(broker, "--config", own, "--emit", "steps") as daemon,
            Process(record) as recorder,
        ):
            recorder.says("Recording")
            with pytest.raises(MQTTException, match="authori"):
                over_websockets(auth={"username": "ana", "password": "wrong"})
            over_websockets(auth={"username": "ana", "password": "secret"})
            for _, topic, payload in [
                *payloads.phyphox(readings),
                *payloads.esphome(readings[:5], node="dee"),
            ]:
                client.publish(topic, payload)
            client.publish("dee/sensor/temperature/state", "21.5")
            client.publish("sensor-logger/ben", '{"payload": []}')
            served = client.labels_until("ana", 7.8), client.labels_until("cy", EPOCH + 7.8)
            metrics = daemon.counts("messages_received_total", 8 + 40 + 30 + 1)
            table = wait_for(
                lambda: (
                    "streams" in (x := run("edge", "watch", *common, "--seconds", 1).stdout) and x
                )
            )
            assert recorder.stop() == 0
    assert (metrics["messages_received_total"], metrics["messages_used_total"]) == (79, 78)
    assert re.search("ben .*turn on Accelerometer and Gravity", table) and "\ndee " in table
    text = run("edge", "replay", capture, "--config", own, "--format", "jsonl").stdout
    replayed = [json.loads(line) for line in text.splitlines()]
    for stream, labels in zip(["ana", "cy"], served, strict=True):
        again = [x["label"] for x in replayed if x["stream"] == stream and x["label"]]
        assert [x["label"] for x in labels] == again and len(again) == 39


@pytest.mark.parametrize(
    ("source", "body", "expected"),
    [
        (
            'fields = {time = "$.t", acc_x = "a[0]", heart_rate = "vitals.hr"}\nunits.acc = "G"',
            {"t": "2026-01-02T10:33:20Z", "a": [1, 2], "vitals.hr": "71"},
            {"time_us": [EPOCH * 1e6], "acc_x": [GRAVITY], "heart_rate": [71]},
        ),
        (
            'fields = {time = "*.0", gyro_z = "*.1"}\nunits = {time = 0.25, gyro_z = -2}',
            [[4, 1], [5, 3]],
            {"time_us": [1e6, 1.25e6], "gyro_z": [-2, -6]},
        ),
        (
            'fields = {time = "t", acc_x = "data.x"}\nunits.time = "µs"\nrate = 50',
            {"t": 7, "data": [{"x": 1}, {"x": 2}]},
            {"time_us": [7, 20_007], "acc_x": [1, 2]},
        ),
        (
            'format = "csv"\nfields = {time = 0, acc_y = 2}\nunits.time = "ms"',
            "10, 1, 2.5\r\n30, 3, 4.5\r\n",
            {"time_us": [10_000, 30_000], "acc_y": [2.5, 4.5]},
        ),
        ('fields.acc_x = "x"', {"x": [1, 2]}, {"acc_x": [1, 2]}),
        (
            'fields = {acc_time = "s", acc_x = "a", gyro_time = "t", gyro_x = "g"}',
            {"s": [2, 1, 1], "a": [3, 1, 2], "t": [1, 3], "g": [4, 5]},
            {
                "time_us": [1e6, 1e6, 2e6, 3e6],
                "acc_x": [1, 2, 3, math.nan],
                "gyro_x": [4, math.nan, math.nan, 5],
            },
        ),
    ],
)
def test_a_mapping_reads_paths_and_units(intake, source, body, expected):
    ((stream, sensor, found),) = taken(intake(f'topic = "in/{{stream}}"\n{source}'), "in/ana", body)
    assert (stream, sensor) == ("ana", "")
    np.testing.assert_equal(found, expected)


def test_names_come_from_the_payload_and_two_sources_can_share_a_topic(intake):
    source = 'topic = "hub/#"\nsensor = "{0}"\nfields = {{stream = "id", acc_x = "{0}.x"}}\n'
    both = intake(f"{source.format('l')}[[sources]]\n{source.format('r')}[devices]\n7.stream='ana'")
    found = taken(both, "hub", {"id": 7, "l": {"x": 1}, "r": {"x": 2}})
    assert found == [("ana", "l", {"acc_x": [1]}), ("ana", "r", {"acc_x": [2]})]
    assert not taken(both, "hub", {"id": "a/b", "l": {"x": 1}, "r": {"x": 2}})
    assert both.tally.dropped == {"bad_topic": 2}


def test_a_lost_number_never_pairs_the_others_with_another_moment(intake):
    node = intake('topic = "{stream}/{sensor}_{field}"\nfields = {acc_x="x", acc_y="y", acc_z="z"}')
    sent = ["z 0", "x 1", "y None", "z 3", "x 4", "y 5", "y 8", "z nan"]
    found = [x for one in sent for x in taken(node, f"ana/left_arm_{one[0]}", one[2:])]
    assert {one[:2] for one in found} == {("ana", "left_arm")}
    np.testing.assert_equal(
        [[*one[2].values()] for one in found], [[0], [1, math.nan, 3], [4, 5], [8, math.nan]]
    )


def test_a_watch_in_sensor_logger_is_a_sensor_of_its_own_in_si_units(intake):
    values = {
        f"{x}{axis}": 0.5 for x in ("acceleration", "gravity", "rotationRate") for axis in "XYZ"
    }
    body = {"deviceId": "d", "payload": [{"name": "wrist motion", "time": 5000, "values": values}]}
    app = intake('topic = "sensor-logger"\nformat = "sensor-logger"\nwatch = "wrist"')
    ((stream, sensor, found),) = taken(app, "sensor-logger", body)
    assert (stream, sensor, found["acc_z"], found["gyro_x"]) == ("d", "wrist", [GRAVITY], [0.5])


@pytest.mark.parametrize(
    ("topic", "body", "cause"),
    [
        (
            "sensor-logger",
            {
                "payload": [{"name": "accelerometer", "time": 1, "values": {"x": 1}}],
                "deviceId": "d",
            },
            "turn on Gravity",
        ),
        ("sensor-logger/ana", "[]", "not a message of Sensor Logger"),
        ("phyphox/ana", {"acc_time": [1], "acc_x": [1, 2]}, "uneven_columns"),
        ("site/ana/imu/wrist", {"sample": []}, "none of the source's fields: samples"),
        ("site/ana/imu/wrist", {"samples": [{"accel": [1, 2, 3]}]}, 'no "samples.*.ts", for time'),
        ("imu-1/sensor/accel_x/state", "9,81", 'Stream "ana": dropped a message (malformed)'),
        ("elsewhere", "1", "fits no [[sources]]"),
    ],
)
def test_a_message_that_does_not_fit_its_source_is_logged_with_the_cause(
    config, caplog, topic, body, cause
):
    taken(Intake(read_settings(config), Tally()), topic, body)
    assert cause in caplog.text


def test_a_daemon_subscribes_once_to_its_own_streams_and_never_reads_its_own_output(config, intake):
    topics = read_settings(config, streams=frozenset(["ana"])).topics()
    assert {"phyphox/ana", "imu-1/sensor/gyro_z/state", "site/ana/imu/+"} < topics
    assert not [topic for topic in topics if topic.startswith("+") or topic == "phyphox/+"]
    wide = intake('topic = "{stream}/#"')
    assert wide.settings.topics() == {"+/#"}
    assert not wide.is_readings("flowpath/activity/ana")
    assert wide.take("flowpath/readings/ana/leg", b"as it is", False) == [
        ("ana", "leg", b"as it is")
    ]


WORDS = st.sampled_from(
    "payload name time values x deviceId gravity accelerometer gyroscope samples ts accel rot "  # noqa: SIM905
    "acc_time acc_x gyro_time gyro_x".split()
)
BODIES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=6,
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.data(), BODIES)
def test_a_payload_with_any_part_replaced_is_read_or_counted(config, data, junk):
    intake = Intake(read_settings(config), Tally())
    readings = Readings(CHANNELS, np.array([0, 20_000]), np.ones((2, 6), "f4"))
    for send in payloads.phyphox, payloads.sensor_logger, payloads.mapping:
        _, topic, text = next(send(readings))
        holder, key = (root := [json.loads(text)]), 0
        while isinstance(part := holder[key], list | dict) and data.draw(st.integers(0, 5)):
            holder = part
            key = data.draw(
                st.sampled_from(list(part if isinstance(part, dict) else range(len(part))))
            )
        holder[key], before = junk, intake.tally.received
        assert len(taken(intake, topic, json.dumps(root[0]))) + intake.tally.received - before == 1
