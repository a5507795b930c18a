"""CSV files as people save or type them give the clean result, or one clear message."""

import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import read_recording
from flowpath_edge.readings.tables.column import warn_once

CLEAN = """\
time,wrist.acc_x,wrist.mag_x,chest.heart_rate,label
0.000,-0.31,1.234,,café
0.020,9.72,12.345,104,café
0.040,1.2,-2.125,,
0.060,0.5,7.000,,sitting
"""
HEADER, *LINES = CLEAN.splitlines()


def each_line(change, header=None):
    return "\n".join([(header or change)(HEADER), *map(change, LINES)]) + "\n"


def with_line(line):
    return "\n".join([HEADER, LINES[0], line, *LINES[1:]])


def decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "walk.CSV"

    def read(text):
        warn_once.cache_clear()
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        recording = read_recording(path)
        channels = {
            f"{sensor}.{channel}": {
                time: round(float(value), 4)
                for time, value in zip(one.time.tolist(), column, strict=True)
                if not np.isnan(value)
            }
            for sensor, one in recording.sensors.items()
            for channel, column in zip(one.channels, one.values.T, strict=True)
        }
        return channels, recording.spans

    return read


def test_the_clean_file_reads_as_it_is_written(read):
    assert read(CLEAN) == (
        {
            "wrist.acc_x": {0: -0.31, 20_000: 9.72, 40_000: 1.2, 60_000: 0.5},
            "wrist.mag_x": {0: 1.234, 20_000: 12.345, 40_000: -2.125, 60_000: 7},
            "chest.heart_rate": {20_000: 104},
        },
        ((0, 40_000, "café"), (60_000, 60_001, "sitting")),
    )


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": decimal_commas(CLEAN),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "decimal commas, but points in time": decimal_commas(CLEAN).replace("\n0,", "\n0."),
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "capitals": each_line(str, str.upper),
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "rows reversed": "\n".join([HEADER, *LINES[::-1]]),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "empty rows": with_line("\n  \n,,,,\n,,"),
    "comment": with_line("# strap tightened"),
    "header as a comment": "# " + CLEAN,
    "title": "Monday's walk, time unknown\nTime,12:00\n\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "NA": CLEAN.replace(",,café", ",NULL,café").replace(",,\n", ",#N/A,NA\n"),
    "minus sign": CLEAN.replace("-", "−"),
    "separator after each line": each_line(lambda line: line + ","),
    "separator after each row": each_line(lambda line: line + ",", str),
    "separator after the header": each_line(str, lambda line: line + ",,"),
    "separator after one row": CLEAN.replace("104,café", "104,café,"),
    "index": each_line(lambda line: "7," + line, lambda line: "," + line),
    "index saved twice": each_line(lambda line: "7,7," + line, lambda line: ",Unnamed: 0," + line),
    "notes": each_line(lambda line: line + ',"ok,\nreally"', lambda line: line + ",notes"),
    "one subject": each_line(lambda line: line + ",3", lambda line: line + ",subject"),
    "number of no sensor": each_line(lambda line: line + ",3", lambda line: line + ",trial"),
    "accent stored apart": CLEAN.replace("é", unicodedata.normalize("NFD", "é"), 1),
    "other names": CLEAN.replace("time", "Timestamp").replace("label", "Activity"),
    "motion by other names": CLEAN.replace("wrist.acc_x", "Wrist AccX").replace("mag_x", "x_mag"),
    "units in the header": each_line(
        str, lambda _: "Time (s),wrist.acc_x [m/s²],wrist.mag_x in µT,chest.heart_rate (bpm),label"
    ),
    "units under the header": CLEAN.replace("label", "label\ns,m/s^2,uT,bpm,-"),
    "milliseconds": re.sub(r"\n0\.0", "\n", CLEAN).replace("time", "time_ms"),
    "a second time": each_line(lambda line: line + ",7", lambda line: line + ",time_ms"),
    "time as on a stopwatch": CLEAN.replace("\n0.", "\n0:00:00."),
    "a label in another case": CLEAN.replace("104,café", "104,CAFÉ"),
    "row written twice": with_line(LINES[1]),
}


@pytest.mark.parametrize("form", SAME)
def test_another_form_of_the_file_gives_the_same_recording(read, form):
    assert read(SAME[form]) == read(CLEAN)


WHOLE_SECONDS = "time,acc_x\n" + "".join(f"{row // 25},{row}\n" for row in range(100))
REFUSED = {
    "mangled": (with_line("0.01,1.008.203.744,,,"), r'line 3, column "wrist.acc_x".*decimal mark'),
    "all mangled": ("time;pulse\n0;1.008.203\n1;2.008.203", r'line 2, column "pulse"'),
    "word": (with_line("0.01,1,1,high,"), r'line 3, column "chest.heart_rate": "high" is not a'),
    "unit": ("time,pulse\n0,104 bpm\n1,99 bpm", r'line 2, column "pulse": "104 bpm" is not a'),
    "unit of another kind": ("time,gx (g)\n0,1", r'"gx \(g\)" is named like gyro'),
    "an epoch in the wrong unit": ("time (s),a\n1767350000012,1", r"too large for the unit"),
    "thousands or decimals": ('time,a\n0.5,"1,234"', r'line 2, column "a".*thousands'),
    "point among commas": ("time;a\n0,5;1.234", r'line 2, column "a".*thousands'),
    "both marks": ("time;a\n0;1,5\n1;2.5", r'line 3, column "a".*decimal point among'),
    "commas twice over": ("time,a\n0,5,1,25", r"line 2: column 3 has a value but no name"),
    "column twice": ("time,a,A \n0,1,2", r'column "a" twice: see column 3'),
    "column twice, by pandas": ("time,a,a.1\n0,1,2", r'column "a" twice'),
    "row cut short": (CLEAN + "0.08,1.", r"line 6: the header has 5 cells, but .* has 2"),
    "row too long": (with_line("0.01,1,1,1,sit,2"), r"line 3: the header has 5 cells"),
    "after odd lines": ("Walk\n\n" + with_line("\n \n0.01,x,,,"), r'line 7, column "wrist.acc_x"'),
    "open quote": (with_line('0.01,1,1,,"sit'), r'line 3, column "label".*opens a quote'),
    "no time in a row": (with_line(",1,,,"), r"line 3.*has no time"),
    "header again": (CLEAN + CLEAN, r'line 6, column "time": "time" is not a number'),
    "no time column": (CLEAN.replace("time", "stamp"), r'no column named "time".*"stamp"'),
    "whole seconds": (WHOLE_SECONDS, r"about 25 readings share each time"),
    "rounded epoch": (re.sub(r"\n\d", "\n1.76735E+09", WHOLE_SECONDS), r"share each time"),
    "day or month first": ("time,a\n01/02/2024 10:00:00.5,1", r"line 2.*without guessing"),
    "dotted date": ("time,a\n01.02.2024,1", r"line 2.*without guessing"),
    "zone left out": ("time,a\n2024-01-02T10:00Z,1\n2024-01-02T10:01,1", r"line 3.*no time zone"),
    "infinite time": ("time,a\n0,1\ninf,1", r'line 3, column "time".*too large'),
    "sensors in rows": ("time,sensor,acc_x\n0,wrist,1\n0,ankle,2", r"each sensor its own columns"),
    "people in rows": ("time,subject,acc_x\n0,1,1\n0,2,2", r"each person their own file"),
    "colour codes": (with_line("0.01,1,,,\x1b[32msit"), r'line 3.*"\\x1b\[32msit".*control'),
    "Latin-1": (CLEAN.encode("latin-1"), r'Save it as "CSV UTF-8"'),
    "UTF-16": (CLEAN.encode("utf-16"), r'Save it as "CSV UTF-8"'),
    "only a header": (HEADER, r"holds no readings"),
    "empty": ("", r"is empty"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_file_that_could_be_misread_is_refused_with_the_place_and_cause(read, fault):
    text, message = REFUSED[fault]
    with pytest.raises(FlowPathError, match=rf"walk\.CSV.*{message}"):
        read(text)


WARNED = {
    "label in two spellings": (with_line("0.01,1,,,Sitting"), '"sitting" is taken to mean'),
    "text column": (SAME["notes"], 'Passed over the column "notes"'),
    "column of no sensor": (SAME["number of no sensor"], 'Passed over the column "trial"'),
    "motion by another name": (CLEAN.replace("acc_x", "accraw_x"), "is read as a plain"),
    "unknown unit": (CLEAN.replace("acc_x", "acc_x (LSB)"), "is not converted"),
    "milliseconds since start": (
        "time,acc_x,acc_y,acc_z\n" + "".join(f"{20 * row},0,0,9.8\n" for row in range(20)),
        "0.05 readings a second",
    ),
}


@pytest.mark.parametrize("doubt", WARNED)
def test_what_is_read_in_a_way_that_may_surprise_is_pointed_out(read, caplog, doubt):
    read(CLEAN)
    assert not caplog.text
    text, message = WARNED[doubt]
    read(text)
    assert message in caplog.text


@pytest.mark.parametrize(
    ("table", "seconds"),
    [
        ("time,a\n23:59:59.5,1\n00:00:00.5,1", [86399.5, 86400.5]),
        ("date,time,a\n1970-01-01,9:00:00.5,1\n1970-01-03,09:00:00,1", [32400.5, 205200]),
        ("time,a\n1970/01/01 9:00:00.5 UTC+01:00,1\n1970-01-01 09:00:00 UTC,1", [28800.5, 32400]),
        ('time,a\n2 Jan 1970 0:00:01,1\n"February 1, 1970 00:00:00",1', [86401, 2678400]),
        ("time,a\n02.01.1970 00:00:01,1\n13.01.1970 00:00:00,1", [86401, 1036800]),
        ("time,a\n1/2/1970 0:00:01,1\n1/13/1970 0:00:00,1", [86401, 1036800]),
        ("t [min],a\n0,1\n0.5,1", [0, 30]),
    ],
)
def test_times_of_day_dates_and_units_count_as_seconds(read, table, seconds):
    assert [time / 1e6 for time in read(table)[0][".a"]] == seconds


def test_batches_that_share_a_timestamp_are_not_too_coarse(read):
    channels, _ = read("time,acc_x\n" + "".join(f"{row // 10 / 5},{row}\n" for row in range(100)))
    assert len(channels[".acc_x"]) == 10


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(SAME.values())),
    st.integers(0, len(CLEAN)),
    st.integers(0, 30),
    st.text(',;"\n\r\0 .-:e1é', max_size=4),
)
def test_damage_anywhere_gives_readings_or_a_message_and_never_a_crash(read, text, at, cut, junk):
    try:
        channels, _ = read(text[:at] + junk + text[at + cut :])
    except FlowPathError as error:
        assert "walk.CSV" in str(error)
    else:
        assert any(channels.values())
