import numpy as np
import pytest

from flowpath_edge.readings.recording import Readings
from flowpath_edge.runtime.manifest import Sensor
from flowpath_train.data import wearing
from flowpath_train.data.everyday import fidgeting, on_a_road
from flowpath_train.data.wearing import Augmentation, worn

CHANNELS = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z")
SENSOR = Sensor("leg", CHANNELS, ("",) * 6, 50, True)


def steady(*values, count=500):
    return Readings(CHANNELS, np.arange(count) * 20_000, np.tile(np.float32(values), (count, 1)))


def test_a_sensor_moved_along_a_spinning_limb_is_pulled_towards_the_axis(monkeypatch):
    monkeypatch.setattr(wearing, "OFFSETS", dict.fromkeys(wearing.OFFSETS, 0))
    vary, edges = Augmentation(turn=0, astray=0, gain=0, shift=0.1), np.array([0, 500])
    slow, fast = (
        worn(steady(0, 0, 9.8, 0, 0, spin), SENSOR, edges, vary, np.random.default_rng(0)).values
        for spin in (2, 4)
    )
    assert np.abs(slow[:, :2]).min() > 0.01
    assert fast[:, :2] == pytest.approx(4 * slow[:, :2], rel=1e-3)
    assert fast[:, 2:] == pytest.approx(steady(0, 0, 9.8, 0, 0, 4).values[:, 2:], abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_what_was_not_observed_stays_so_and_spoils_nothing_else(seed):
    rng, readings = np.random.default_rng(seed), steady(0, 0, 9.8, 0, 0, 1)
    readings.values[rng.random((500, 6)) < seed / 10] = np.nan
    readings.values[:: 1 + seed % 3, 3:] = np.nan
    values = worn(readings, SENSOR, np.array([0, 0, 200, 500]), Augmentation(), rng).values
    assert np.array_equal(np.isnan(values), np.isnan(readings.values))
    assert np.nanmax(np.abs(values)) < 14


@pytest.mark.parametrize("daily_life", [fidgeting, on_a_road])
def test_simulated_daily_life_adds_movement_and_keeps_gravity(daily_life):
    values = daily_life(steady(0, 0, 9.8, 0, 0, 0, count=5000), np.random.default_rng(0)).values
    assert 0.02 < values[:, 3:].std() < 0.5
    assert np.linalg.norm(values[:, :3], axis=1).mean() == pytest.approx(9.8, abs=0.5)
