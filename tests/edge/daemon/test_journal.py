"""A journal into a recording: each reading gets the label that held when it was taken."""

import json

import numpy as np
import pytest

from flowpath_edge.daemon.collector import Collector, folder_name
from flowpath_edge.daemon.settings import Settings, read_settings
from flowpath_edge.readings.captures import Entry
from flowpath_edge.readings.files import read_recording
from tests import payloads
from tests.support import EPOCH, messages, wearer

TRUTH = wearer(30, start=0)
MARKS = [(0.0, "walking"), (10.0, "running"), (20.0, "still")]


def collect(folder, sent, marks=MARKS, settings=None):
    """Take (arrival, topic, payload) and (arrival, label or key), and return each recording."""
    collector = Collector(settings or Settings(), folder, ["walking", "running"], [])
    collector.begin(EPOCH)
    labels = [(at, None if len(x) == 1 else "flowpath/labels/ana", x) for at, x in marks]
    for at, topic, payload in sorted([*labels, *sent], key=lambda one: one[0]):
        entries = [Entry.of_message(at, topic, payloads.as_bytes(payload), False)] if topic else []
        collector.write(entries, at, "" if topic else payload)
    killed = {x.parent.name: read_recording(x) for x in folder.glob("*/*.jsonl")}
    collector.end()
    found = {x.parent.name: read_recording(x) for x in folder.glob("*/*")}
    assert {x: found[x].spans for x in found} == {x: killed[x].spans for x in killed}
    return found


def sent(arrival=lambda at: at, clock=lambda sensor, time: time, size=10, stream="ana"):
    for one in messages(TRUTH, size):
        body = one.body | {"time": [clock(one.sensor, time) for time in one.body["time"]]}
        yield arrival(one.at) + 0.01, f"flowpath/readings/{stream}/{one.sensor}", json.dumps(body)


LINKS = {
    "dates": (sent(clock=lambda _, time: time + EPOCH), MARKS),
    "batches of three seconds": (sent(size=150), MARKS),
    "two uptimes": (sent(clock=lambda sensor, time: time + 900 * (sensor == "wrist")), MARKS),
    "a date and an uptime": (sent(clock=lambda x, time: time + EPOCH * (x == "wrist")), MARKS),
    "a reboot": (sent(clock=lambda _, time: time + 500 if time < 15 else time - 15), MARKS),
    "a clock set back": (sent(clock=lambda _, time: time + EPOCH - 3600 * (time >= 15)), MARKS),
    "a backlog": (sent(lambda at: max(at, 24 + at / 100) if at > 6 else at), MARKS),
    "a pause": (sent(lambda at: at + 60 * (at > 5)), [MARKS[0], (70, "running"), (80, "still")]),
    "played fast": (sent(lambda at: at / 50), [(at / 50 + 0.01, name) for at, name in MARKS]),
    "labels with times, sent last": (
        sent(),
        [(31, json.dumps({"label": name, "time": at})) for at, name in MARKS[::-1]],
    ),
}


@pytest.mark.parametrize("link", LINKS)
def test_every_reading_is_kept_with_the_label_of_its_moment(link, tmp_path):
    recording = collect(tmp_path, *LINKS[link])["ana"]
    assert [span.label for span in recording.spans][-1] == "still"
    for name, readings in TRUTH.sensors.items():
        found = recording.sensors[name]
        np.testing.assert_array_equal(found.arranged(readings.channels).values, readings.values)
        for start, end, label in TRUTH.spans:
            spans = [span for span in recording.spans if span.label == label]
            count = sum(len(found.between(span.start, span.end)) for span in spans)
            assert count == pytest.approx(len(readings.between(start, end)), abs=12)


def test_a_stray_time_and_a_repeated_message_change_nothing(tmp_path):
    stray = json.dumps({"time": EPOCH + 3e7, "acc_x": 1})
    more = [
        *sent(),
        *list(sent(lambda at: at + 1))[40:44],
        (7, "flowpath/readings/ana/wrist", stray),
    ]
    found, clean = (collect(tmp_path / x, y)["ana"] for x, y in (("a", more), ("b", sent())))
    assert found.spans == clean.spans and len(found.sensors["wrist"]) == len(clean.sensors["wrist"])


@pytest.mark.parametrize("source", ["phyphox", "sensor-logger", "mapping", "esphome"])
def test_each_source_is_recorded_in_standard_units(source, tmp_path):
    readings = TRUTH.sensors["wrist"].between(0, 12_000_000)
    send = getattr(payloads, source.replace("-", "_"))
    settings = read_settings(payloads.CONFIGS / f"{source}.toml")
    recording = collect(tmp_path, send(readings), MARKS[:2], settings)["ana"]
    (found,) = recording.sensors.values()
    expected = readings.arranged(payloads.CHANNELS).values
    np.testing.assert_allclose(found.arranged(payloads.CHANNELS).values, expected, atol=0.006)
    assert (recording.spans[1].start - recording.start) / 1e6 == pytest.approx(10, abs=0.1)


def test_keys_label_one_wearer_and_never_a_bystander(tmp_path, caplog):
    both = [*sent(), *(one for one in sent(stream="ben") if one[0] > 5)]
    found = collect(tmp_path / "a", both, [(0, "1"), (10, "2"), (15, "x"), (20, " ")])
    assert [(round(x.end / 1e6), x.label) for x in found["ana"].spans] == [
        (10, "walking"),
        (20, "running"),
    ]
    assert not found["ben"].spans
    found = collect(tmp_path / "b", both, [(10, "2")])
    assert not found["ana"].spans and "Start again with --stream" in caplog.text


def test_a_label_is_read_as_typed_and_a_counter_is_left_out(tmp_path, caplog):
    counted = [(at, topic, body[:-1] + ', "seq": 7}') for at, topic, body in sent()]
    typed = ['"walking"', " walking\n", '{"label": "=1+1"}', "a\tb", '{"lable": 1}', "- "]
    recording = collect(tmp_path, counted, list(enumerate(typed)))["ana"]
    assert [(round(x.end / 1e6), x.label) for x in recording.spans] == [(2, "walking"), (5, "=1+1")]
    assert "seq" not in recording.sensors["wrist"].channels
    assert '"seq" is left out' in caplog.text and "bad_label" in caplog.text


@pytest.mark.parametrize("name", ["..", ".hidden", "~$x", "Zoë 'B'", "語" * 200])
def test_a_wearers_name_gives_one_visible_folder_inside_the_data(name, tmp_path):
    (tmp_path / folder_name(name)).mkdir()
    assert [x.name[0] not in ".~" for x in tmp_path.iterdir()] == [True]
