"""What real sensors put in their messages."""

import json
import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from flowpath_edge.readings.payloads import LARGEST_PAYLOAD
from tests.edge.pipeline.driver import Driver, assert_same, revalued, truth_at
from tests.edge.pipeline.test_equivalence import Addressed
from tests.support import EPOCH, messages, wearer


def encoded(sent, encode):
    return [Addressed(m.at, "ana", m.sensor, encode(m.body)) for m in sent]


def as_list(body):
    return [dict(zip(body, row, strict=True)) for row in zip(*body.values(), strict=True)]


@pytest.mark.parametrize(
    ("size", "encode"),
    [
        (1, lambda body: json.dumps(as_list(body)[0]).encode()),
        (10, lambda body: json.dumps(as_list(body)).encode()),
        (10, msgspec.msgpack.encode),
        (10, lambda body: json.dumps({k.upper(): v for k, v in reversed(body.items())}).encode()),
        (10, lambda body: json.dumps({k: list(map(str, v)) for k, v in body.items()}).encode()),
    ],
    ids=["one reading", "list", "messagepack", "other case and order", "numbers as text"],
)
def test_every_form_of_payload_gives_the_same_labels(driver, size, encode):
    assert_same(driver.play(encoded(messages(wearer(5), size), encode)), driver.replay(wearer(5)))


@pytest.mark.parametrize("seed", range(3))
def test_the_readings_of_a_list_may_differ_in_their_keys_and_in_their_order(driver, seed):
    recording, rng = wearer(3), np.random.default_rng(seed)
    for readings in recording.sensors.values():
        readings.values[np.arange(len(readings)), rng.integers(2 * seed + 1, size=150)] = np.nan

    def encode(body):
        rows = ([x for x in one.items() if x[1] is not None] for one in as_list(body))
        return json.dumps([dict(row[:: rng.choice([1, -1])]) for row in rows]).encode()

    assert_same(driver.play(encoded(messages(recording), encode)), driver.replay(recording))


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "malformed"),
        (b'{"time": 1, "acc_x": [1,', "malformed"),
        (b"hello", "malformed"),
        (b'{"acc_x": "\xff\xfe"}', "malformed"),
        (b"[" * 100_000 + b"]" * 100_000, "malformed"),
        (b"\x91" * 100_000, "malformed"),
        (b"9.81", "malformed"),
        (b"[]", "malformed"),
        (b'{"time": [[1]], "acc_x": [[1]]}', "malformed"),
        (b" " * LARGEST_PAYLOAD + b"{}", "too_large"),
        (b'{"time": [1, 2], "acc_x": [1]}', "uneven_columns"),
        (b'{"time": 1, "acc_x": [1, 2]}', "uneven_columns"),
        (b'{"time": [], "acc_x": []}', "no_values"),
        (b'{"time": 1, "acc_x": "fast"}', "no_values"),
        (b'{"time": 1, "battery": 3}', "no_channels"),
        (b'{"time": "noon", "acc_x": 3}', "bad_time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_payload_is_counted_and_dropped_and_the_stream_goes_on(
    driver, caplog, payload, cause
):
    bad = [Addressed(EPOCH + at, "ana", "wrist", payload) for at in (0, 1, 2)]
    assert_same(driver.play(messages(wearer(3)) + bad), driver.replay(wearer(3)))
    assert driver.tally.dropped == {cause: 3}
    assert len(re.findall(f'"ana".*{cause}', caplog.text)) == 1


@pytest.mark.parametrize(
    "word", ["null", "NaN", "nan", "Infinity", "-inf", "1e38", "1e999", '"None"', '""', "1" * 400]
)
def test_a_value_that_is_no_number_was_not_observed(driver, word):
    recording = wearer(4)
    recording.sensors["wrist"].values[::3, 1] = np.nan
    sent = encoded(
        messages(recording), lambda body: json.dumps(body).replace("null", word).encode()
    )
    assert_same(driver.play(sent), driver.replay(recording))


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_in_messagepack_was_not_observed(driver):
    def encode(body):
        return msgspec.msgpack.encode(body).replace(b"\xcb\x40\x8f\x40\0\0\0\0\0", signalling)

    recording, signalling = wearer(4), b"\xcb\x7f\xf0\0\0\0\0\0\1"
    recording.sensors["wrist"].values[::3, 1] = 1000
    labels = driver.play(encoded(messages(recording), encode))
    recording.sensors["wrist"].values[::3, 1] = np.nan
    assert_same(labels, driver.replay(recording))


def test_extra_keys_and_sensors_are_ignored_and_said_once_with_the_model_s_names(driver, caplog):
    sent = [m._replace(body=m.body | {"battery": "full"}) for m in messages(wearer(4))]
    sent += messages(wearer(4, sensors=["hat"]))
    assert_same(driver.play(sent), driver.replay(wearer(4)))
    assert len(re.findall('"battery".*acc_x, acc_y', caplog.text)) == 1
    assert len(re.findall('"hat".*ankle, wrist', caplog.text)) == 1


@pytest.mark.parametrize(("kind", "factor"), [("acc", 1 / 9.80665), ("gyro", 180 / np.pi)])
def test_other_units_are_converted_once_the_data_leave_no_doubt(driver, kind, factor):
    labels = driver.play(revalued(messages(wearer(30)), lambda x: x * factor, kind))
    expected = driver.replay(wearer(30))
    assert [(x.label, x.status) for x in labels[10:]] == [
        (x.label, x.status) for x in expected[10:]
    ]


def test_a_gyro_in_degrees_at_rest_is_unsure_and_the_reason_names_the_unit(driver):
    sent = [m for m in messages(wearer(30)) if m.at > EPOCH + 20.1]
    labels = driver.play(revalued(sent, lambda x: (x + 0.02) * 180 / np.pi, "gyro"))
    assert all(x.status == "unsure" and "°/s" in x.reason for x in labels[10:])


def test_acceleration_without_gravity_is_unsure_and_the_reason_says_so(driver):
    recording = wearer(30)
    for part in np.split(recording.sensors["wrist"].values, 3):
        part[:, :3] -= part[:, :3].mean(0)
    labels = driver.replay(recording)[10:]
    assert all(x.status == "unsure" and re.match("wrist.*gravity", x.reason) for x in labels)


@pytest.mark.parametrize(("every", "rate"), [(1, "1"), (60, "0.017")])
def test_a_sensor_that_sends_too_slowly_is_unsure_with_both_rates(driver, every, rate):
    labels = driver.play(slow(every))
    assert "ok" not in {label.status for label in labels}
    assert labels[-1].reason == f"wrist sends {rate} readings a second, and the model needs 2.5"


def slow(every):
    recording = wearer(1)
    wrist = recording.sensors["wrist"][:8]
    wrist = replace(wrist, time=wrist.time[0] + np.arange(8) * every * 10**6)
    return messages(replace(recording, sensors={"wrist": wrist}), 1)


@pytest.mark.parametrize("value", [0.0, 3.25])
def test_a_sensor_at_zero_or_stuck_counts_as_missing_until_it_moves(driver, value):
    recording = wearer(20)
    recording.sensors["wrist"].values[250:750] = value
    labels = driver.replay(recording)
    missing = [round(x.time - EPOCH, 1) for x in labels if x.missing == ("wrist",)]
    assert (missing[0], missing[-1]) == (7, 15)
    assert np.mean([x.label == truth_at(recording, x.time) for x in labels[40:]]) > 0.9


def test_labels_come_from_the_other_channels_when_one_never_arrives(driver):
    sent = messages(wearer(30))
    labels = driver.play([m._replace(body={**m.body, "acc_z": None}) for m in sent])
    assert np.mean([x.label == truth_at(wearer(30), x.time) for x in labels]) > 0.9
    assert {x.missing for x in labels} == {()}


def test_a_flood_of_names_stays_within_the_limit_and_live_streams_stay(model_path):
    driver = Driver(model_path, most_streams=50)
    sent = messages(wearer(20))
    flood = [Addressed(EPOCH + 1 + n / 300, f"s{n}", "wrist", sent[0].payload) for n in range(3000)]
    driver.send(sent + flood, every=20)
    assert len(driver.pipeline.streams) <= 50
    assert 0 < driver.tally.dropped["too_many_streams"] < 2950
    driver.wait(25)
    assert_same(driver.steps(), driver.replay(wearer(20)))
    driver.advance(driver.now + 4000)
    assert (len(driver.pipeline.streams), driver.pipeline.pending.size) == (0, 0)


@pytest.mark.parametrize("moving", [True, False])
def test_a_loud_stream_is_bounded_and_does_not_starve_the_rest(model_path, moving):
    driver = Driver(model_path, most_pending=5000)
    rng = np.random.default_rng(0)

    def loud(n):
        body = {
            "time": EPOCH + 0.01 + (n * moving + rng.random(500)) / 50,
            "acc_x": rng.random(500),
        }
        return json.dumps({key: column.tolist() for key, column in body.items()}).encode()

    flood = [Addressed(EPOCH + n / 50, "loud", "wrist", loud(n)) for n in range(400)]
    for message in sorted(messages(wearer(8)) + flood, key=lambda message: message.at):
        driver.send([message])
        assert driver.pipeline.pending.size <= 5500
    driver.wait(25)
    assert_same(driver.steps(), driver.replay(wearer(8)))


def test_a_long_outage_between_two_lone_readings_is_not_taken_for_a_slow_sensor(driver):
    recording = wearer(60)
    recording.sensors["wrist"] = recording.sensors["wrist"][np.r_[:251, 2000, 2100:3000]]
    assert not any("readings a second" in (x.reason or "") for x in driver.replay(recording))
