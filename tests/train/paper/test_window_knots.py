"""Knots, and how training varies a series."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from flowpath_train.models.window_knots import Series, to_knots
from flowpath_train.paper.variation import over_bad_links, varied

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def irregular(seed, length, missing, cases=3, channels=2):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(cases, length, channels))
    values[rng.random(values.shape) < missing] = np.nan
    time = rng.uniform(0.01, 1, (cases, length)).cumsum(1)
    return Series(torch.from_numpy(time), torch.from_numpy(values))


@quick
@given(st.integers(0, 999), st.integers(2, 30), st.floats(0, 1))
def test_with_a_knot_per_sample_gaps_are_straight_lines_in_real_time(seed, length, missing):
    series = irregular(seed, length, missing)
    knots = to_knots(series, length)
    np.testing.assert_allclose(knots.time[..., 0].T, series.time)
    for case, channel in np.ndindex(3, 2):
        time, values = series.time[case].numpy(), series.values[case, :, channel].numpy()
        seen = ~np.isnan(values)
        wanted = np.interp(time, time[seen], values[seen]) if seen.any() else 0
        np.testing.assert_allclose(knots.values[:, case, channel], wanted, atol=1e-9)
        np.testing.assert_array_equal(knots.observed[:, case, channel], seen)


@quick
@given(st.integers(0, 999), st.integers(1, 30), st.integers(2, 40))
def test_padding_never_changes_a_cases_knots(seed, length, count):
    padded = irregular(seed, length + 7, 0.4)
    plain = Series(padded.time[:, :length].clone(), padded.values[:, :length])
    padded.time[:, length:] = torch.nan
    torch.testing.assert_close(to_knots(padded, count), to_knots(plain, count))


def test_a_knot_is_the_mean_of_its_observed_samples():
    values = torch.tensor([1, 3, torch.nan, 10]).view(1, 4, 1)
    knots = to_knots(Series(torch.arange(4.0)[None], values), 2)
    assert [part.flatten().tolist() for part in knots] == [[0.5, 2.5], [2, 10], [1, 0.5]]


@quick
@given(st.integers(0, 999), st.integers(1, 30), st.floats(0, 1))
def test_a_varied_series_has_finite_knots_and_invents_no_observation(seed, length, amount):
    torch.manual_seed(seed)
    series = irregular(seed, length, 0.4)
    changed = varied(series, amount)
    assert changed.values[series.values.isnan()].isnan().all()
    assert all(part.isfinite().all() for part in to_knots(changed, 8))


def test_bad_links_remove_whole_channels_and_sensors_and_alter_nothing():
    series = irregular(0, 50, 0, cases=200, channels=6)
    before = series.values.clone()
    left = over_bad_links(series, list("aaabbb"), 1.0, np.random.default_rng(0)).values
    assert torch.equal(series.values, before)
    assert torch.equal(left[~left.isnan()], before[~left.isnan()])
    gone = left.isnan().all(1)
    assert 0.15 < gone.float().mean() < 0.5
    assert (gone.sum(1) == 1).any()
    assert (gone[:, :3].all(1) & ~gone[:, 3:].any(1)).any()
