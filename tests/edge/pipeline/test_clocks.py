"""What real sensors' clocks and links do."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from tests.edge.pipeline.driver import assert_same, retimed, truth_at
from tests.support import EPOCH, Sent, messages, wearer

YEAR = 365 * 86400
BOTH = ("ankle", "wrist")


def assert_current(driver, recording, start, end, clock=None):
    """Between these arrival times, each step is labelled promptly and rightly by all sensors."""
    given = driver.arrived(start, end)
    assert len(given) == pytest.approx((end - start) * 5, abs=6)
    assert {label.missing for _, label in given} == {()}
    right = [label.label == truth_at(recording, EPOCH + now - 0.1) for now, label in given]
    assert np.mean(right) > 0.85
    if clock is not None:
        assert all(abs(label.time - clock(EPOCH + now)) < 1.3 for now, label in given)


def iso(time):
    zone = timezone(timedelta(hours=2))
    return (datetime.fromtimestamp(0, zone) + timedelta(microseconds=round(time * 1e6))).isoformat()


@pytest.mark.parametrize(
    "spell",
    [lambda t: t * 1e3, lambda t: round(t * 1e6), lambda t: round(t * 1e6) * 1000, iso, str],
    ids=["ms", "us", "ns", "iso", "text"],
)
def test_an_epoch_in_any_spelling_gives_the_labels_of_seconds(driver, spell):
    assert_same(driver.play(retimed(messages(wearer(6)), spell)), driver.replay(wearer(6)))


@pytest.mark.parametrize("sensors", [["wrist"], BOTH])
@pytest.mark.parametrize(
    "uptime",
    [
        lambda t: (2**32 + (t - 12) * 1000) % 2**32,
        lambda t: (t + 500 if t < 12 else t - 12) * 1000,
        lambda t: (t if t < 12 else t - 7) * 1000,
    ],
    ids=["wraps", "reboots", "slips"],
)
def test_an_uptime_counter_is_mapped_and_time_never_goes_back(driver, uptime, sensors):
    sent = retimed(messages(wearer(30)), lambda t: int(uptime(t - EPOCH)), sensors, "time_ms")
    labels = driver.play(sent)
    for start, end in ((3, 12), (15, 30)):
        assert_current(driver, wearer(30), start, end, (lambda t: t) if len(sensors) == 1 else None)
    assert (np.diff([label.time for label in labels]) > 0).all()


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("sensors", [["wrist"], BOTH])
@pytest.mark.parametrize(
    "coarse",
    [lambda t: None, int, lambda t: float(np.float32(t))],
    ids=["none", "whole", "float32"],
)
def test_arrival_time_stands_in_for_absent_or_coarse_times(driver, caplog, coarse, sensors, size):
    driver.play(retimed(messages(wearer(20), size), coarse, sensors))
    assert_current(driver, wearer(20), 3, 20, lambda t: t)
    assert caplog.text.count("arrival time is used") == len(sensors)


@pytest.mark.parametrize("size", [1, 10, 50])
@pytest.mark.parametrize("sensor", BOTH)
@pytest.mark.parametrize("offset", [-3600, -30, -5, 5, 30, 3600])
def test_a_sensor_on_another_clock_is_aligned_and_counts(driver, offset, sensor, size):
    labels = driver.play(retimed(messages(wearer(20), size), lambda t: t + offset, [sensor]))
    assert_current(driver, wearer(20), 4, 20, lambda t: t)
    assert all(EPOCH < label.time <= EPOCH + 20.2 for label in labels)


@pytest.mark.parametrize("drift", [-0.01, 0.01])
def test_a_clock_that_drifts_by_many_seconds_still_counts(driver, drift):
    recording = wearer(860, rate=10)
    driver.play(retimed(messages(recording, 4), lambda t: t + (t - EPOCH) * drift, ["wrist"]))
    given = driver.arrived(3, 860)
    assert {label.missing for _, label in given} == {()}
    assert all(-2.6 < label.time - EPOCH - now <= 0 for now, label in given)


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("index", [0, 1, 203, 480])
@pytest.mark.parametrize("stamp", [EPOCH + YEAR, 0.5, 1e30])
def test_one_wild_time_is_dropped_and_the_stream_neither_stalls_nor_jumps(
    driver, stamp, index, size
):
    recording = wearer(10)
    wrist = recording.sensors["wrist"]
    wild = wrist.time[index] / 1e6
    labels = driver.play(
        retimed(messages(recording, size), lambda t: stamp if t == wild else t, ["wrist"])
    )
    assert_current(driver, recording, 3, 10, lambda t: t)
    assert driver.tally.discarded.total() + driver.tally.dropped.total() == 1
    recording.sensors["wrist"] = wrist[np.arange(len(wrist)) != index]
    assert_same(labels, driver.replay(recording))


def test_one_message_stamped_a_year_ahead_is_dropped_whole(driver):
    sent = messages(wearer(10))
    sent[40:41] = retimed(sent[40:41], lambda t: t + YEAR)
    driver.play(sent)
    assert_current(driver, wearer(10), 3, 10, lambda t: t)
    assert driver.tally.discarded == {"stray_time": 10}


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("sensors", [["wrist"], BOTH])
@pytest.mark.parametrize("by", [-YEAR, -3600, -30, -5, 5, 30, 3600, YEAR])
def test_a_clock_that_is_set_is_followed_within_three_seconds(driver, by, sensors, size):
    sent = retimed(messages(wearer(26), size), lambda t: t + by * (t > EPOCH + 12.5), sensors)
    driver.play(sent)
    assert_current(driver, wearer(26), 15.5, 26, lambda t: t + by * (sensors == BOTH))


def test_a_clock_that_comes_right_becomes_the_stream_s(driver):
    sent = retimed(messages(wearer(26)), lambda t: t - 3600 * (t < EPOCH + 10), ["wrist"])
    driver.play(retimed(sent, lambda t: t - 3600, ["ankle"]))
    assert_current(driver, wearer(26), 13, 26, lambda t: t)


def test_setting_the_host_s_clock_affects_no_stream(driver):
    sent = messages(wearer(20))
    sent = retimed(retimed(sent, lambda t: None, ["ankle"]), lambda t: t + 3600, ["wrist"])
    expected = driver.play(sent)
    driver.reset()
    driver.send(sent[:100])
    driver.pipeline.host += 3600
    driver.send(sent[100:])
    driver.wait(25)
    assert_same(driver.steps(), expected)


def test_a_silent_sensor_is_listed_as_missing_and_labels_go_on(driver):
    sent = [m for m in messages(wearer(30)) if m.sensor == "ankle" or not 10 < m.at - EPOCH < 20]
    driver.play(sent)
    during = driver.arrived(13, 20)
    assert len(during) == pytest.approx(35, abs=2)
    assert {(label.label, label.missing) for _, label in during} == {("running", ("wrist",))}
    assert all(now - (label.time - EPOCH) < 0.5 for now, label in during)
    assert_current(driver, wearer(30), 21, 30, lambda t: t)


def test_a_minute_uploaded_one_sensor_after_the_other_is_labelled_from_both(driver):
    def delayed(message):
        release = EPOCH + 70 + (message.sensor == "wrist")
        return message._replace(at=max(message.at, release)) if message.at > EPOCH + 10 else message

    assert_same(driver.play(map(delayed, messages(wearer(80)))), driver.replay(wearer(80)))
    now, offline = next(pair for pair in driver.given if pair[1].status == "offline")
    assert 12.9 < now < 14
    assert (offline.label, offline.missing) == (None, BOTH)


def test_messages_that_often_come_out_of_order_are_waited_for(driver):
    rng = np.random.default_rng(0)
    sent = [m._replace(at=m.at + 0.5 * (rng.random() < 0.3)) for m in messages(wearer(40))]
    driver.reset()
    driver.send([m for m in sent if m.at < EPOCH + 10])
    first = driver.tally.discarded["late"]
    driver.send([m for m in sent if m.at >= EPOCH + 10])
    driver.wait(25)
    assert 0 < first == driver.tally.discarded["late"]
    assert_same(driver.steps()[-45:], driver.replay(wearer(40))[-45:])


def test_old_messages_that_come_again_change_nothing(driver):
    sent = messages(wearer(20))
    again = [m._replace(at=EPOCH + 12) for m in sent if 6 < m.at - EPOCH < 12]
    assert_same(driver.play(sent + again), driver.replay(wearer(20)))


def test_a_sensor_whose_clock_has_stopped_does_not_hold_up_the_other(driver):
    driver.play(retimed(messages(wearer(20)), lambda t: min(t, EPOCH + 5.01), ["wrist"]))
    assert all(now - (label.time - EPOCH) < 0.5 for now, label in driver.arrived(9, 20))
    assert len(driver.arrived(9, 20)) > 50


@pytest.mark.parametrize("seed", range(25))
def test_after_any_behaviour_of_the_clocks_labels_become_right_again(driver, seed):
    rng = np.random.default_rng(seed)
    sent = messages(wearer(40), int(rng.choice([2, 10, 25])))
    for sensor in BOTH:
        moments = EPOCH + np.sort(rng.uniform(0, 20, 4))
        offsets = rng.choice([0, 0, 3, -3, 15, -15, 500, -500, YEAR, -EPOCH + 100], 5)
        sent = retimed(
            sent, lambda t, m=moments, o=offsets: t + int(o[m.searchsorted(t)]), [sensor]
        )
    delays = rng.exponential(0.02, len(sent))
    sent = [Sent(m.at + delay, *m[1:]) for m, delay in zip(sent, delays, strict=True)]
    driver.play(sent)
    assert_current(driver, wearer(40), 27, 40)
    assert driver.tally.used == len(sent)
