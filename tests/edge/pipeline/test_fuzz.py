import pytest

from flowpath_edge import Labeller
from tests.edge.pipeline.fuzz import fuzz


@pytest.mark.parametrize("seed", range(1, 4))
def test_damaged_payloads_crash_nothing_and_turn_no_state_to_nan(driver, seed):
    tally, labels = fuzz(driver.labeller, 6000, seed)
    assert 0 < tally.used < tally.received == 6000
    assert labels > 100


def test_nor_do_they_from_more_sensors_than_a_model_of_any_sensor_takes():
    tally, labels = fuzz(Labeller(), 4000, seed=0)
    assert labels > 100
    assert tally.dropped["unknown_sensor"] > 100
