"""Labels depend on the readings, and not on how they travelled."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from flowpath_edge.readings.faults import FAULTS, Faults
from flowpath_edge.readings.recording import SECOND, Readings
from tests.edge.pipeline.driver import assert_same, truth_at
from tests.support import EPOCH, messages, wearer


class Addressed(NamedTuple):
    at: float
    stream: str
    sensor: str
    payload: bytes


def without(recording, start, end, sensors=("ankle", "wrist")):
    def cut(readings):
        seconds = readings.time / SECOND - EPOCH
        return readings[(seconds < start) | (seconds >= end)]

    kept = {name: cut(x) if name in sensors else x for name, x in recording.sensors.items()}
    return replace(recording, sensors=kept)


def test_a_recording_gets_its_true_label_at_every_step(driver):
    recording = wearer(30)
    labels = driver.replay(recording)
    assert [round((x.time - EPOCH) * 5) for x in labels] == list(range(1, 150))
    assert np.mean([x.label == truth_at(recording, x.time) for x in labels]) > 0.93
    assert labels[0].since == labels[0].time
    assert labels[-1].since == pytest.approx(EPOCH + 20, abs=1)


@pytest.mark.parametrize("size", [1, 7, 100, {"ankle": 1, "wrist": 50}])
@pytest.mark.parametrize("speed", [1, 10, 1e4])
def test_packing_and_speed_change_no_label(driver, size, speed):
    recording = wearer(20)
    assert_same(driver.play(messages(recording, size), speed=speed), driver.replay(recording))
    assert not driver.tally.discarded


@pytest.mark.parametrize("speed", [1, 30, 1e4])
@pytest.mark.parametrize("seed", range(6))
def test_a_bad_link_gives_the_same_labels_live_and_from_a_file(driver, seed, speed):
    faults = replace(FAULTS["field"], period=7, sensor_out=seed % 2)
    recording = faults.on_recording(wearer(40, seed=seed), np.random.default_rng(seed))
    assert_same(driver.play(messages(recording, 1), speed=speed, every=3), driver.replay(recording))


def test_other_streams_change_no_label(driver):
    recordings = {f"w{n}": wearer(6, seed=n, start=EPOCH + n / 37, each=2) for n in range(51)}
    sent = [
        Addressed(message.at, stream, message.sensor, message.payload)
        for n, (stream, recording) in enumerate(recordings.items())
        for message in messages(recording, 5 + n)
    ]
    driver.play(sent, every=40)
    for stream in ("w0", "w25", "w50"):
        alone = driver.labeller.label_recording(stream, [recordings[stream]])
        assert_same(driver.steps(stream), list(alone))


@pytest.mark.parametrize("cut", [3.0, 7.2, 11.13])
def test_a_later_reading_never_changes_an_earlier_label(driver, cut):
    recording = Faults(loss=0.5).on_recording(wearer(15), np.random.default_rng(0))
    moment = round((EPOCH + cut) * SECOND)
    changed = {
        name: replace(x, values=np.where((x.time >= moment)[:, None], -3 * x.values, x.values))
        for name, x in recording.sensors.items()
    }
    before, after = driver.replay(recording), driver.replay(replace(recording, sensors=changed))
    earlier = sum(round(label.time * SECOND) <= moment for label in before)
    assert before[:earlier] == after[:earlier]
    assert before[earlier:] != after[earlier:]


def test_a_reading_on_a_step_s_edge_belongs_to_the_next_step_and_closes_this_one(driver):
    values = wearer(1).sensors["wrist"].values
    edge = Readings(wearer(1).sensors["wrist"].channels, np.arange(11) * 20_000, values[:11])
    labels = driver.replay(replace(wearer(1), sensors={"wrist": edge}))
    other = replace(edge, values=np.vstack([values[:10], values[40]]))
    assert [label.time for label in labels] == [0.2]
    assert driver.replay(replace(wearer(1), sensors={"wrist": other})) == labels
    assert driver.replay(replace(wearer(1), sensors={"wrist": edge[:10]})) == []


@pytest.mark.parametrize("seed", range(12))
def test_any_order_packing_and_repeats_within_the_wait_change_no_label(driver, seed):
    rng = np.random.default_rng(seed)
    recording = wearer(8, seed=seed, each=3)
    coarse = {n: replace(x, time=x.time // 30_000 * 30_000) for n, x in recording.sensors.items()}
    recording = replace(recording, sensors=coarse)
    sent = []
    for message in messages(recording, {name: int(rng.integers(1, 40)) for name in coarse}):
        order = rng.permutation(len(message.body["time"]))
        body = {key: [column[at] for at in order] for key, column in message.body.items()}
        sent += [message._replace(body=body)] * int(rng.integers(1, 4))
    driver.reset()
    for index in rng.permutation(len(sent)):
        driver.pipeline.receive("ana", sent[index].sensor, sent[index].payload, 0.0)
    driver.wait(25)
    assert_same(driver.steps(), driver.replay(recording))


@pytest.mark.parametrize("speed", [1, 1e4])
@pytest.mark.parametrize("gap", [3, 9, 30, 90])
def test_a_gap_that_all_sensors_share_is_the_same_live_and_from_a_file(driver, gap, speed):
    recording = without(wearer(10 + gap), 5, 5 + gap)
    expected = driver.replay(recording)
    assert_same(driver.play(messages(recording, 10), speed=speed), expected)
    offline = [label for label in expected if label.status == "offline"]
    assert len(offline) == min(gap, 10) * 5 - 14
    assert {(x.label, x.missing) for x in offline} == {(None, ("ankle", "wrist"))}


@pytest.mark.parametrize("speed", [1, 20, 1e4])
@pytest.mark.parametrize("absent", [(0, 35), (5, 40), (5, 50)])
def test_one_sensor_s_long_absence_is_not_taken_for_another_clock(driver, absent, speed):
    recording = without(wearer(50), *absent, sensors=["wrist"])
    assert_same(driver.play(messages(recording, 1), speed=speed, every=5), driver.replay(recording))


def test_a_stream_that_resumes_after_hours_starts_afresh_at_no_cost(driver):
    first, second = wearer(5), wearer(5, seed=1, start=EPOCH + 5 * 3600)
    labels = driver.play(messages(first) + messages(second))
    assert len(labels) == 25 + 50 + 24
    assert_same(labels[-24:], driver.replay(second))


def test_a_recording_that_is_played_again_is_labelled_again(driver):
    sent = messages(wearer(30))
    labels = driver.play(sent + [x._replace(at=x.at + 30) for x in sent], speed=1e3)
    assert_same(labels, 2 * driver.replay(wearer(30)))
