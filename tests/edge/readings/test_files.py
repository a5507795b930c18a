"""Recordings go to files and come back, whole or in pieces."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import read_chunks, read_recording, write_recording
from flowpath_edge.readings.recording import SECOND, Readings, Recording, Span
from flowpath_edge.readings.tables.parquet_file import BATCH_ROWS

EPOCH = 1_767_350_000 * SECOND
LABELS = ["walking", "007", "NA", "none", "=1+1", "'=x", "-", 'a "b", c; d', "ходьба"]


def readings(time, *columns):
    values = np.array(columns, np.float32).T
    return Readings(("a", "b")[: len(columns)], np.array(time, np.int64), values)


def contents(sensors):
    return {
        name: (one.channels, one.time.tolist(), one.values.tobytes())
        for name, one in sensors.items()
    }


def read_table(folder, **columns):
    parquet.write_table(pa.table(columns), folder / "walk.parquet")
    return read_recording(folder / "walk.parquet")


@st.composite
def recordings(draw):
    origin = draw(st.sampled_from([0, -5 * SECOND, EPOCH]))
    times = st.one_of(st.integers(0, 5), st.integers(0, 60 * SECOND)).map(origin.__add__)
    numbers = st.floats(-1e9, 1e9, width=32)
    sensors = {}
    for name in draw(st.sets(st.sampled_from(["", "wrist", "@left.leg"]), min_size=1)):
        rows = st.tuples(times, numbers, st.just(np.nan) | numbers)
        drawn = draw(st.lists(rows, min_size=1, max_size=9, unique_by=lambda row: row[:2]))
        sensors[name] = readings(*zip(*sorted(drawn, key=lambda row: row[0]), strict=True))
    edges = sorted(draw(st.sets(times, max_size=7)))
    labels = draw(st.permutations([*LABELS, "", "", ""]))
    spans = [Span(*ends, label) for ends, label in zip(pairwise(edges), labels, strict=False)]
    return Recording("walk", sensors, tuple(span for span in spans if span.label))


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".csv.gz"])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(recording=recordings())
def test_a_written_recording_reads_back_exactly(tmp_path_factory, suffix, recording):
    path = tmp_path_factory.getbasetemp() / f"walk{suffix}"
    write_recording(recording, path)
    again = read_recording(path)
    assert again.name == "walk"
    assert contents(again.sensors) == contents(recording.sensors)
    assert again.spans == recording.spans


def test_a_label_that_looks_like_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    recording = Recording("walk", {"=x": readings([EPOCH + 12_000], [1.5])}, ())
    spans = (Span(recording.start, recording.end + 1, "=SUM(A1)"),)
    write_recording(Recording("walk", recording.sensors, spans), tmp_path / "walk.csv")
    assert (tmp_path / "walk.csv").read_text().splitlines() == [
        '"time","\'=x.a","label"',
        '1767350000.012,1.5,"\'=SUM(A1)"',
    ]


def test_writing_to_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(FlowPathError, match=r"\.csv or \.parquet"):
        write_recording(Recording("walk", {"": readings([0], [1])}), tmp_path / "walk.xlsx")
    assert not list(tmp_path.iterdir())


def test_each_sensor_holds_only_its_own_rows_in_order_of_time(tmp_path):
    columns = {"wrist.a": [3, None, 1], "chest.a": [None, 2, None], "ankle.a": [None] * 3}
    recording = read_table(tmp_path, time=[0.3, 0.2, 0.1], **columns)
    assert contents(recording.sensors) == contents(
        {"wrist": readings([100_000, 300_000], [1, 3]), "chest": readings([200_000], [2])}
    )


def test_values_that_mean_invalid_are_not_observed(tmp_path):
    values = [np.nan, np.inf, -np.inf, 1e38, 1e300, 0.0]
    recording = read_table(tmp_path, time=np.arange(6) / 10, a=values)
    assert contents(recording.sensors) == contents({"": readings([500_000], [0])})


def test_rows_with_the_same_time_and_values_are_one_reading(tmp_path):
    recording = read_table(tmp_path, time=[0, 0, 0, 0, 1], a=[5, 0.0, 5, -0.0, 5], b=[None] * 5)
    expected = readings([0, 0, SECOND], [5, 0, 5], [np.nan] * 3)
    assert contents(recording.sensors) == contents({"": expected})


def test_a_label_holds_until_another_or_none_or_a_long_gap(tmp_path):
    time = [0, 1, 2, 3, 4, 14, 25, 26]
    label = ["sit", "sit", "walk", None, "walk", "walk", "walk", "walk"]
    assert read_table(tmp_path, time=time, a=time, label=label).spans == (
        Span(0, 2 * SECOND, "sit"),
        Span(2 * SECOND, 3 * SECOND, "walk"),
        Span(4 * SECOND, 14 * SECOND + 1, "walk"),
        Span(25 * SECOND, 26 * SECOND + 1, "walk"),
    )


def test_an_unlabelled_row_does_not_cancel_a_label_of_the_same_time(tmp_path):
    recording = read_table(tmp_path, time=[0, 0, 1], a=[1, 2, 3], label=["sit", "", "sit"])
    assert recording.spans == (Span(0, SECOND + 1, "sit"),)


@pytest.mark.parametrize(
    "label", [[7, None], [7.0, np.nan], pa.array([" 7", None]).dictionary_encode()]
)
def test_labels_of_any_type_are_text(tmp_path, label):
    assert read_table(tmp_path, time=[0, 1], a=[1, 2], label=label).spans == (Span(0, SECOND, "7"),)


@pytest.mark.parametrize(
    "time",
    [
        [1767350000.012],
        [1767350000012],
        [1767350000012000],
        [1767350000012000000],
        pa.array([1767350000012], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([1767350000012000000], pa.timestamp("ns")),
        pa.array([1767350000012], pa.duration("ms")),
        ["2026-01-02T10:33:20.012"],
        ["2026-01-02 10:33:20,012Z"],
        ["2026-01-02T11:33:20.012+01:00"],
    ],
    ids=lambda time: str(time[0]),
)
def test_an_epoch_in_any_unit_or_spelling_is_the_same_time(tmp_path, time):
    assert read_table(tmp_path, time=time, a=[1]).start == EPOCH + 12_000


def test_an_epoch_in_float32_is_refused(tmp_path):
    with pytest.raises(FlowPathError, match=r'row 1, column "time".*float32'):
        read_table(tmp_path, time=np.float32([1767350000]), a=[1])


@pytest.mark.parametrize("read", [read_recording, lambda path: list(read_chunks(path))])
def test_a_file_that_is_absent_cut_short_or_empty_is_named(tmp_path, read):
    path = tmp_path / "walk.parquet"
    with pytest.raises(FlowPathError, match=r"walk\.parquet does not exist"):
        read(path)
    parquet.write_table(pa.table({"time": [0.0], "a": [1.0]})[:0], path)
    with pytest.raises(FlowPathError, match=r"walk\.parquet holds no readings"):
        read(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(FlowPathError, match=r"walk\.parquet is damaged"):
        read(path)


@pytest.mark.parametrize("order", ["sorted", "shuffled", "halves swapped"])
def test_pieces_follow_one_another_and_add_up_to_the_recording(tmp_path, order):
    random = np.random.default_rng(0)
    count = 2 * BATCH_ROWS
    rows = {
        "sorted": np.arange(count),
        "shuffled": random.permutation(count),
        "halves swapped": np.roll(np.arange(count), BATCH_ROWS),
    }[order]
    # Rows share a time in threes and often repeat, also across the edge of a batch.
    whole = read_table(tmp_path, time=rows // 3 / 100, **{"wrist.a": random.integers(0, 2, count)})
    pieces = list(read_chunks(tmp_path / "walk.parquet"))
    assert len(pieces) > 1
    assert all(before.end < after.start for before, after in pairwise(pieces))
    time = np.concatenate([piece.sensors["wrist"].time for piece in pieces])
    values = np.concatenate([piece.sensors["wrist"].values for piece in pieces])
    assert contents({"wrist": Readings(("a",), time, values)}) == contents(whole.sensors)


def test_memory_does_not_grow_with_the_length_of_an_ordered_parquet_file(tmp_path):
    def peak(batches):
        time = np.arange(batches * BATCH_ROWS) / 100
        table = pa.table({"time": time, "a": np.sin(time)})
        parquet.write_table(table, tmp_path / "walk.parquet", row_group_size=len(table))
        return max(pa.total_allocated_bytes() for _ in read_chunks(tmp_path / "walk.parquet"))

    assert peak(100) < 1.5 * peak(20)
