import numpy as np
import pytest

from flowpath_edge.readings.faults import FAULTS, Faults
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.readings.ticks import tick_means
from tests.support import wearer

HOUR = wearer(3600, start=0, rate=20)


def damaged(fault, recording=HOUR):
    return FAULTS[fault].on_recording(recording, np.random.default_rng(0)).sensors


def seen_by_minute(sensors):
    """Return (minutes, channels of all sensors)."""
    inner = (x[abs(x.time % (60 * SECOND) - 30 * SECOND) < 29 * SECOND] for x in sensors.values())
    parts = (tick_means(x.time // (60 * SECOND), x.values, 60)[1] for x in inner)
    return np.hstack(list(parts))


@pytest.mark.parametrize(
    ("fault", "share"),
    [("clean", 1), ("loss60", 0.4), ("bursts", 0.7), ("sensor_out", 0.5), ("field", 0.14)],
)
def test_each_fault_leaves_its_share_of_readings_unchanged(fault, share):
    left = damaged(fault)
    assert sum(map(len, left.values())) / (2 * 72_000) == pytest.approx(share, abs=0.02)
    for name, readings in left.items():
        rows = HOUR.sensors[name].time.searchsorted(readings.time)
        assert np.array_equal(HOUR.sensors[name].values[rows], readings.values)


def test_silent_spells_have_exponential_lengths_of_two_seconds():
    gaps = np.concatenate([np.diff(x.time) for x in damaged("bursts").values()]) / SECOND
    spells = gaps[gaps > 0.1] - 0.1
    assert (spells.mean(), spells.std()) == pytest.approx((2, 2), abs=0.25)


@pytest.mark.parametrize("sensors", [["ankle", "wrist"], ["waist"]])
def test_one_sensor_or_one_half_of_a_lone_device_is_out_and_drawn_anew_each_minute(sensors):
    seen = seen_by_minute(damaged("sensor_out", wearer(3600, start=0, rate=20, sensors=sensors)))
    half = seen.shape[1] // 2
    out = (False,) * half + (True,) * half
    assert set(map(tuple, seen)) == {out, out[::-1]}


def test_half_the_channels_are_out_and_drawn_anew_each_minute():
    seen = seen_by_minute(damaged("half_channels"))
    assert (seen.sum(1) == 6).all()
    assert len(set(map(tuple, seen))) > 50


def test_thinning_halves_the_rate():
    left = Faults(thinning=2).on_recording(HOUR, np.random.default_rng(0))
    assert np.array_equal(left.sensors["wrist"].time, HOUR.sensors["wrist"].time[::2])


def test_a_tick_s_mean_leaves_out_what_was_not_observed():
    values = np.array([[1, np.nan], [3, np.nan], [5, 0]], np.float32)
    means, observed = tick_means(np.array([0, 0, 2]), values, 3)
    assert means.tolist() == [[2, 0], [0, 0], [5, 0]]
    assert observed.tolist() == [[True, False], [False, False], [True, True]]
