"""Labels into episodes."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowpath_edge.pipeline.episodes import Episodes, Frame
from flowpath_edge.pipeline.labels import Label

STEPS = {
    "w": ("walking", "ok", None),
    "r": ("running", "ok", None),
    "s": ("still", "ok", None),
    "?": ("walking", "unsure", "no activity is likely enough"),
    "-": (None, "offline", "every sensor is silent or stuck"),
    "u": (None, "offline", "unworn: no movement of wrist for 45 minutes"),
}


def labels(steps):
    """A letter is a step of 1 s, and a space is a second with no step."""
    for at, step in enumerate(steps, 1):
        if step != " ":
            name, status, reason = STEPS[step]
            yield Label("ana", float(at), name, 0.5 * bool(name), 0.0, status, (), reason)


def episodes(steps, shortest=3.0, to_utc=0.0):
    tracker = Episodes(lambda _: Frame(1.0, to_utc), shortest)
    return [(x.start, x.end, x.label) for x in tracker.follow(labels(steps)) + tracker.finish()]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("wwwwrrrr", [(0, 4, "walking"), (4, 8, "running")]),
        ("?wwwrrwwww-ww?", [(0, 14, "walking")]),
        ("wwww?srrrr", [(0, 4, "walking"), (4, 10, "running")]),
        ("wwwwrrwrrwrr", [(0, 4, "walking"), (4, 12, "running")]),
        ("www????www", [(0, 3, "walking"), (3, 7, "unsure"), (7, 10, "walking")]),
        ("sssuuuuwww", [(0, 3, "still"), (3, 7, "unworn"), (7, 10, "walking")]),
        ("www----www--", [(0, 3, "walking"), (7, 10, "walking")]),
        ("www  www", [(0, 3, "walking"), (5, 8, "walking")]),
        ("?ww", [(0, 3, "walking")]),
        ("---", []),
    ],
)
def test_flicker_is_taken_in_and_a_change_is_dated_from_its_start(steps, expected):
    assert episodes(steps) == expected


def test_a_long_mix_with_no_winner_is_unsure():
    found = episodes("w" * 10 + "rswsr?w" * 8 + "w" * 20, shortest=8)
    assert [one[2] for one in found] == ["walking", "unsure", "walking"]


def test_uptime_is_turned_into_utc():
    assert episodes("wwww", to_utc=1_767_350_000) == [(1_767_350_000, 1_767_350_004, "walking")]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from("wrs?u- "), st.integers(1, 8))), st.integers(0, 4))
def test_episodes_are_in_order_and_cover_all_when_nothing_is_offline(runs, shortest):
    steps = "".join(step * count for step, count in runs)
    found = episodes(steps, shortest)
    assert all(0 <= start < end <= len(steps) for start, end, _ in found)
    assert all(one[1] <= later[0] for one, later in pairwise(found))
    if not set(steps) & {" ", "-"}:
        assert sum(end - start for start, end, _ in found) == len(steps)
        assert all(one[2] != later[2] for one, later in pairwise(found))
