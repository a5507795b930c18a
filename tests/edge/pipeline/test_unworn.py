"""A sensor on a table, and one on a body at rest."""

from dataclasses import replace

import numpy as np
import pytest

from flowpath_edge.pipeline import health
from flowpath_edge.pipeline.labels import UNWORN
from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.readings.simulated import CHANNELS
from tests.edge.pipeline.driver import Driver, assert_same
from tests.support import EPOCH, SENSORS, messages, wearer

RATE = 25


def table(seconds, noise=0.02, seed=0):
    """Return a sensor at rest, whose offset drifts by 0.2 m/s² an hour."""
    time = np.arange(seconds * RATE) / RATE
    values = np.random.default_rng(seed).normal(size=(len(time), 6)) * noise
    values = values * (1, 1, 1, 0.1, 0.1, 0.1) + (0.3, -0.2, 9.8, 0, 0, 0)
    values[:, 2] += 0.2 * time / 3600
    return Readings(CHANNELS, ((EPOCH + time) * SECOND).astype(np.int64), values.astype("f4"))


def then_worn(readings, sensor):
    start = round(readings.time[-1] / SECOND)
    return Readings.joined([readings, wearer(5, start=start, rate=RATE).sensors[sensor]])


def unworn_at(labels):
    return [round(x.time - EPOCH, 1) for x in labels if (x.reason or "").startswith(UNWORN)]


@pytest.fixture
def soon(monkeypatch):
    """Shorten the wait to 20 s, in pipelines that are made from now on."""
    monkeypatch.setattr(health, "UNWORN_AFTER", 20)


def test_a_sensor_on_a_table_is_unworn_after_45_minutes_and_counts_once_it_moves():
    recording = Recording("ana", {"watch": then_worn(table(47 * 60, noise=0.06), "wrist")})
    labels = Driver(None).replay(recording)
    times = unworn_at(labels)
    assert (times[0], times[-1]) == (pytest.approx(45 * 60, abs=5), 47 * 60)
    assert {(x.label, x.status, x.missing) for x in labels[-300:-30]} == {
        (None, "offline", ("watch",))
    }
    assert (labels[-1].label, labels[-1].missing) == ("walking", ())


def test_labels_go_on_from_the_worn_sensor_while_another_lies_unworn(driver, soon):
    recording = wearer(40, rate=RATE)
    recording.sensors["wrist"] = table(40)
    labels = driver.play(messages(recording))
    assert_same(labels, driver.replay(recording))
    assert {x.missing for x in labels[:95]} == {()}
    assert {(x.missing, x.label) for x in labels[-20:]} == {(("wrist",), "walking")}
    assert not unworn_at(labels)


def test_the_reason_names_every_unworn_sensor_and_outlasts_an_outage(driver, soon):
    rows = np.r_[: 30 * RATE, 60 * RATE : 70 * RATE]
    recording = Recording("ana", {x: table(70, seed=len(x))[rows] for x in SENSORS})
    labels = [x for x in driver.replay(recording) if x.time > EPOCH + 60]
    assert {x.reason for x in labels} == {"unworn: no movement of ankle or wrist for 45 minutes"}


@pytest.mark.parametrize("movement", ["twitch", "shift", "breath"])
def test_the_least_movement_of_a_sleeper_shows_that_it_is_worn(driver, soon, movement):
    readings = table(60)
    time = np.arange(len(readings)) / RATE
    readings.values[:, 0] += {
        "twitch": 0.3 * (time % 15 < 0.2),
        "shift": 9.8 * np.radians(0.5) * (time // 15),
        "breath": 0.15 * np.sin(2 * np.pi * time / 4),
    }[movement]
    labels = driver.replay(Recording("ana", dict.fromkeys(SENSORS, readings)))
    assert {x.missing for x in labels} == {()}
    still = replace(readings, values=table(60).values)
    assert unworn_at(driver.replay(Recording("ana", dict.fromkeys(SENSORS, still))))
