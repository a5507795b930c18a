"""Labels in a table of their own land on the right readings, or are refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import read_recording
from flowpath_edge.readings.recording import SECOND
from flowpath_train.data.folder import read_folder
from tests.edge.readings.formats import EPOCH, iso, save, stamps, text

TIME = np.arange(241) / 2
# EPOCH is 2026-01-02 10:33:20 UTC.
CLOCKS = {
    "zero": stamps(TIME, 0),
    "uptime": stamps(TIME, 5000),
    "epoch": stamps(TIME),
    "local": iso(TIME),
    "hours": stamps(TIME * 90),
}
RIGHT = [(10, 70, "walk"), (70, 100, "run")]


def rows(first, second, third, header="start,end,label"):
    return f"{header}\n{first},{second},walk\n{second},{third},run\n"


def spans(recording):
    return [
        (*((x - recording.start) / SECOND for x in (start, end)), label)
        for start, end, label in recording.spans
    ]


def recording_at(path, clock="zero"):
    return save(path, text(["time", "pulse"], CLOCKS[clock], TIME))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")

    def read(table, clock="zero"):
        save(folder / "walk.labels.csv", table)
        return spans(read_recording(recording_at(folder / "walk.csv", clock)))

    return read


PLAIN = rows(10, 70, 100)
DAY = "2026-01-02"
SAME = {
    "seconds": (PLAIN, "zero"),
    "seconds since the start of an epoch": (PLAIN, "epoch"),
    "uptime": (rows(5010, 5070, 5100), "uptime"),
    "seconds since the start of an uptime": (PLAIN, "uptime"),
    "epoch": (rows(*(EPOCH + x for x in (10, 70, 100))), "epoch"),
    "epoch in ms": (rows(*((EPOCH + x) * 1000 for x in (10, 70, 100))), "epoch"),
    "unit in the header": (rows(1e4, 7e4, 1e5, "start_ms,End (ms),label"), "zero"),
    "other names": (rows(10, 70, 100, "From,To,Activity"), "zero"),
    "start time": (rows(10, 70, 100, "Start time [s],endTime,class"), "zero"),
    "minutes and seconds": (rows("0:10", "1:10", "01:40.0"), "epoch"),
    "hours too": (rows("00:00:10", "0:01:10", "00:01:40"), "zero"),
    "ISO": (rows(*iso([3610, 3670, 3700], "+01:00")), "epoch"),
    "ISO with no zone": (rows(*iso([10, 70, 100])), "epoch"),
    "ISO in a zone that alone fits": (rows(*iso([7210, 7270, 7300])), "epoch"),
    "a zone in the table only": (rows(*iso([-3590, -3530, -3500], "Z")), "local"),
    "time of day": (rows("10:33:30", "10:34:30", "10:35:00"), "local"),
    "time of day in another zone": (rows("5:33:30", "5:34:30", "5:35:00"), "epoch"),
    "a column of dates": (
        f"date,start,end,label\n{DAY},10:33:30,10:34:30,walk\n{DAY},10:34:30,10:35:00,run",
        "local",
    ),
    "durations": ("start,duration,label\n10,60,walk\n70,30,run", "zero"),
    "starts alone": ("start,label\n10,walk\n70,run\n100,", "zero"),
    "time and label": ("time,label\n10,walk\n70,run\n100,", "zero"),
    "end on the last reading": ("start,end,label\n10,69.5,walk\n70,100,run", "zero"),
    "out of order, and twice": ("label,end,start\nrun,100,70\nwalk,70,10\nwalk,70,10", "zero"),
    "a label within its like": (PLAIN + "20,30,walk", "zero"),
    "spreadsheet": (
        "\ufeffDiary;;\r\n\r\nStart;End;Label\r\n10,0;70,0; walk\r\n;;\r\n70;100;run",
        "zero",
    ),
    "notes": ("start,end,label,notes\n10,70,walk,uphill\n70,100,run,", "zero"),
    "a diary that goes on": (
        rows(*iso([10, 70, 100], "Z")) + f"{DAY}T12:00Z,{DAY}T13:00Z,sit",
        "epoch",
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_each_way_to_write_a_table_gives_the_same_labels(read, form):
    assert read(*SAME[form]) == RIGHT


REFUSED = {
    "overlap": (PLAIN + "90,110,sit", "zero", r'line 4.*"90" lies within "run" of line 3'),
    "backwards": (rows(10, 70, 60), "zero", r'line 3.*"70" is after its end'),
    "no end": (rows(10, 70, ""), "zero", r'line 3, column "end".*is empty'),
    "milliseconds": (rows(0, 7e4, 1e5), "zero", r"line 3.*outside walk.csv, which lasts 120.0 s"),
    "another day": (rows(*iso([9e4, 9.1e4, 9.2e4], "Z")), "epoch", r"line 2.*outside"),
    "dates for no dates": (rows(*iso([10, 70, 100])), "zero", r"line 2.*outside.*Write seconds"),
    "two zones fit": (rows(*iso([10, 70, 100])), "hours", r"both as .* UTC\+0 and .* UTC-2"),
    "minutes or hours": (rows("0:10", "0:20", "0:30"), "hours", r"both as .* hours and minutes"),
    "day or month first": (rows(*["01/02/2026 10:33"] * 3), "epoch", r"line 2.*without guessing"),
    "a word": (rows(10, 70, "end"), "zero", r'line 3, column "end": "end" is not a number'),
    "no label column": (rows(10, 70, 100, "start,end,what"), "zero", r'no column named "label"'),
    "no header": ("10,70,walk", "zero", r"start,end,label if it is a table of labels"),
    "no rows": ("start,end,label\n", "zero", r"holds no labels"),
    "two people": ("person,start,end,label\na,0,9,sit\nb,0,9,run", "zero", r'"a" and "b"'),
    "another file": ("file,start,end,label\nrun,0,9,run", "zero", r'line 2.*no recording "run"'),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(read, fault):
    table, clock, message = REFUSED[fault]
    with pytest.raises(FlowPathError, match=rf"walk\.labels\.csv.*{message}"):
        read(table, clock)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(SAME.values())),
    st.integers(0, 90),
    st.integers(0, 9),
    st.text(',;"\n .-:e19Z', max_size=4),
)
def test_damage_anywhere_gives_labels_in_order_or_a_message(read, case, at, cut, junk):
    table, clock = case
    try:
        found = read(table[:at] + junk + table[at + cut :], clock)
    except FlowPathError as error:
        assert "walk.labels.csv" in str(error)
    else:
        edges = [edge for *ends, _ in found for edge in ends]
        assert edges == sorted(edges)


def test_one_table_labels_each_recording_of_a_person_by_its_dates(tmp_path):
    recording_at(tmp_path / "ana/first.csv", "epoch")
    save(tmp_path / "ana/second.csv", text(["time", "pulse"], stamps(TIME + 900), TIME))
    save(tmp_path / "ana/diary.csv", rows(*iso([10, 70, 100])) + ",".join(iso([900, 960])) + ",sit")
    assert list(map(spans, read_folder(tmp_path)["ana"])) == [RIGHT, [(0, 60, "sit")]]


def test_seconds_that_could_be_of_either_recording_are_refused(tmp_path):
    recording_at(tmp_path / "ana/first.csv")
    recording_at(tmp_path / "ana/second.csv")
    save(tmp_path / "ana/labels.csv", PLAIN)
    with pytest.raises(FlowPathError, match=r'first\.csv or second\.csv. Give it a column "file"'):
        read_folder(tmp_path)


def test_one_table_labels_all_people_by_person_and_file(tmp_path):
    for name in ("p1/a", "p1/b", "p2/a"):
        recording_at(tmp_path / f"{name}.csv")
    table = "subject,file,start,end,label\n1,b.csv,10,70,walk\n2,a,0,5,sit\n1,b.csv,70,100,run"
    save(tmp_path / "labels.csv", table)
    found = {name: list(map(spans, some)) for name, some in read_folder(tmp_path).items()}
    assert found == {"p1": [[], RIGHT], "p2": [[(0, 5, "sit")]]}


def test_a_table_with_no_times_labels_whole_files(tmp_path):
    recording_at(tmp_path / "a.csv")
    recording_at(tmp_path / "b.csv", "epoch")
    save(tmp_path / "labels.csv", "file,label\na.csv,walk\nb.csv,run")
    (recordings,) = read_folder(tmp_path).values()
    assert list(map(spans, recordings)) == [[(0, 120.000001, label)] for label in ("walk", "run")]


def test_a_label_does_not_span_a_long_silence(tmp_path):
    save(tmp_path / "labels.csv", "start,end,label\n0,99,walk")
    recording = read_recording(save(tmp_path / "a.csv", "time,pulse\n0,1\n1,1\n60,1\n61,1"))
    assert spans(recording) == [(0, 1.000001, "walk"), (60, 61.000001, "walk")]
