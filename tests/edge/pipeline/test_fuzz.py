import pytest

from tests.edge.pipeline.fuzz import fuzz


@pytest.mark.parametrize("seed", range(1, 4))
def test_damaged_payloads_crash_nothing_and_turn_no_state_to_nan(driver, seed):
    tally, labels = fuzz(driver.labeller, 6000, seed)
    assert 0 < tally.used < tally.received == 6000
    assert labels > 100
