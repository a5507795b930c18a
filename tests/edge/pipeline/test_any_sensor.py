"""A model of any sensor, on wearers with several."""

from dataclasses import replace
from itertools import permutations

import msgspec
import numpy as np
import pytest

from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.snapshot import restore, snapshots
from flowpath_edge.pipeline.layout import MOST_SENSORS
from flowpath_edge.pipeline.pipeline import Stream
from flowpath_edge.pipeline.tally import Tally
from tests.edge.pipeline.driver import Driver, assert_same
from tests.support import EPOCH, messages, wearer

NAMES = ("watch", "pocket", "shoe")


@pytest.fixture(scope="module")
def starter():
    return Driver(None)


def only(recording, *names):
    return replace(recording, sensors={name: recording.sensors[name] for name in names})


@pytest.mark.parametrize("order", list(permutations(NAMES)), ids="-".join)
def test_the_order_in_which_sensors_are_first_heard_changes_no_label(starter, order):
    recording = wearer(8, each=4, sensors=NAMES)
    sent = [m._replace(at=m.at + 0.7 * order.index(m.sensor)) for m in messages(recording)]
    assert_same(starter.play(sent), starter.replay(recording))


def test_every_sensor_counts_and_each_has_a_state_of_its_own(starter):
    recording = wearer(8, each=4, sensors=NAMES)
    twins = replace(recording, sensors=dict.fromkeys(NAMES, recording.sensors["watch"]))
    alone, together = starter.replay(only(recording, "watch")), starter.replay(recording)
    assert [x.label for x in starter.replay(twins)[5:]] == [x.label for x in alone[5:]]
    for left_out in NAMES:
        fewer = starter.replay(only(recording, *set(NAMES) - {left_out}))
        assert [x.confidence for x in fewer] != [x.confidence for x in together]


def test_a_sensor_is_missing_by_its_own_name_and_only_once_it_has_been_heard(starter):
    recording = wearer(30, sensors=NAMES[:2])
    recording.sensors["pocket"] = recording.sensors["pocket"][np.r_[250:400, 1250:1500]]
    labels, alone = starter.replay(recording), starter.replay(only(recording, "watch"))
    missing = {round(x.time - EPOCH, 1): x for x in labels if x.missing}
    assert (min(missing), max(missing)) == (11, 25)
    assert {x.missing for x in missing.values()} == {("pocket",)}
    assert [x.confidence for x in labels[60:120]] == pytest.approx(
        [x.confidence for x in alone[60:120]], abs=5e-4
    )
    assert_same(starter.play(messages(recording, 1)), labels)


def test_a_sensor_that_comes_back_after_a_gap_starts_cold(starter):
    recording = wearer(30, sensors=NAMES[:2])
    pocket = recording.sensors["pocket"]
    labels = [
        starter.replay(replace(recording, sensors={**recording.sensors, "pocket": pocket[rows]}))
        for rows in (np.r_[:400, 1250:1500], np.r_[1250:1500])
    ]
    assert_same(labels[0][125:], labels[1][125:])


def test_streams_with_different_sensors_do_not_touch_each_other(starter):
    recordings = {f"s{n}": wearer(5, seed=n, sensors=NAMES[:n]) for n in (2, 1, 3)}
    starter.reset()
    sent = [(m.at, name, m) for name, one in recordings.items() for m in messages(one)]
    for count, (at, name, message) in enumerate(sorted(sent, key=lambda one: one[0])):
        starter.now = at - EPOCH
        starter.pipeline.receive(name, message.sensor.upper(), message.payload, starter.now)
        if count % 7 == 0:
            starter.advance(starter.now)
    starter.wait(10)
    for name, recording in recordings.items():
        expected = list(starter.labeller.label_recording(name, [recording]))
        assert_same(starter.steps(name), expected)


def test_a_sensor_past_the_limit_is_refused_until_another_has_left(starter, caplog):
    names = [f"imu{n}" for n in range(MOST_SENSORS + 1)]
    sent = messages(wearer(3, sensors=names[:-1])) + messages(
        wearer(2, start=EPOCH + 1, sensors=names[-1:])
    )
    starter.play(sent)
    assert starter.tally.dropped == {"unknown_sensor": 10}
    assert "6 sensors are the limit" in caplog.text
    later = wearer(4, start=EPOCH + 700, sensors=names[-1:])
    starter.given = []
    starter.send(messages(later))
    starter.wait(10)
    assert_same([x for x in starter.steps() if x.time > EPOCH + 700], starter.replay(later))


def test_saved_state_carries_every_sensor_on(starter):
    recording = wearer(8, each=4, sensors=NAMES)
    router, labels = Router(Settings(), Tally()), []
    for count, message in enumerate(messages(recording)):
        if count == 70:
            (snapshot,) = snapshots(router, whole=True)
            saved = msgspec.msgpack.encode(snapshot.streams)
            snapshot.streams = msgspec.msgpack.decode(saved, type=list[Stream])
            restore(router := Router(Settings(), Tally()), snapshot)
        router.pipeline("ana").receive("ana", message.sensor, message.payload, message.at)
        labels += router.advance()
    assert_same(labels + router.flush(), starter.replay(recording))
