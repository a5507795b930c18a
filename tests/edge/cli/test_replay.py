"""`replay` of recordings, to the terminal and into a broker."""

import csv
import json
import re
from xml.etree import ElementTree

import pytest

from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.readings.files import write_recording
from tests.broker import Client, Daemon, Mosquitto, assert_same_labels, free_port, wait_for
from tests.support import EPOCH, run, wearer


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "ana.csv"
    write_recording(wearer(30), path)
    return path


@pytest.fixture(scope="module")
def replay(model_path):
    def replay(*arguments):
        done = run("edge", "replay", *arguments, "--model", model_path, "--format", "jsonl")
        return [json.loads(line) for line in done.stdout.splitlines()]

    return replay


def test_the_table_has_episodes_and_time_per_activity_and_escapes_a_name(file, model_path):
    text = run("edge", "replay", file, "--model", model_path, "--stream", "a\x1b[2J").stdout
    assert text.startswith("a\\x1b[2J, from 2026-01-02 10:33:20 UTC")
    episodes, spent = ([x.split() for x in part.splitlines()] for part in text.split("\n\n"))
    assert [row[2] for row in episodes[2:]] == ["walking", "running", "still"]
    assert (episodes[2][0], episodes[-1][1]) == ("0:00:00.0", "0:00:29.8")
    shares = {row[2]: int(row[1][:-1]) for row in spent[1:]}
    assert shares == pytest.approx({"walking": 33, "running": 33, "still": 33}, abs=4)


def test_csv_and_the_picture_hold_the_episodes_and_a_name_stays_text(file, model_path, tmp_path):
    name, drawing = "=<b>&", tmp_path / "day.svg"
    more = "--stream", name, "--format", "csv", "--picture", drawing
    text = run("edge", "replay", file, "--model", model_path, *more).stdout
    rows = list(csv.DictReader(text.splitlines()))
    assert [row["label"] for row in rows] == ["walking", "running", "still"]
    assert [float(row["start"]) - EPOCH for row in rows] == pytest.approx([0, 10, 20], abs=1)
    assert [row["end"] for row in rows[:-1]] == [row["start"] for row in rows[1:]]
    assert rows[0]["stream"] == f"'{name}"
    svg = ElementTree.parse(drawing)
    texts = [one.text for one in svg.iterfind(".//{*}text")]
    assert texts[0].startswith(name) and {"walking", "running", "still", "10:33:30"} <= set(texts)
    bars = [x.get("d") for x in svg.iterfind(".//{*}path") if x.get("fill")]
    widths = [float(re.search(r"h([\d.]+)", bar)[1]) for bar in bars]
    assert [x / sum(widths) for x in widths] == pytest.approx([1 / 3] * 3, abs=0.04)


def test_no_state_passes_from_one_file_to_the_next(file, replay):
    labels = replay(file, file)
    assert labels[:149] == labels[149:]
    assert {label["stream"] for label in labels} == {"ana"}


def test_a_named_fault_is_its_amounts_and_the_seed_draws_it(file, replay):
    field = FAULTS["field"]
    named = replay(file, "--fault", "field", "--seed", 1)
    amounts = "--loss", field.loss, "--silence", field.silence, "--sensor-out"
    assert replay(file, *amounts, "--seed", 1) == named != replay(file, *amounts)
    assert all(label["missing"] for label in named)


def test_the_same_damaged_readings_go_to_the_terminal_and_into_a_broker(file, replay, model_path):
    faults = "--loss", 0.5, "--silence", 0.2, "--channels-out", 0.3, "--period", 5, "--thinning", 2
    expected = replay(file, *faults, "--stream", "ben")
    with (
        Mosquitto() as broker,
        Client(broker) as client,
        Daemon(broker, "--model", model_path, "--emit", "steps"),
    ):
        done = run(
            "edge",
            "replay",
            file,
            *faults,
            "--stream",
            "ben",
            "--publish",
            broker.url,
            "--speed",
            200,
        )
        assert_same_labels(client.labels_until("ben", expected[-1]["time"]), expected)
    assert done.stdout == ""


def test_files_are_published_side_by_side_and_never_ahead_of_their_time(file, tmp_path):
    write_recording(wearer(30, start=0, sensors=[""]), tmp_path / "cy.parquet")
    with Mosquitto() as broker, Client(broker, "flowpath/readings/#") as client:
        done = run(
            "edge", "replay", file, tmp_path / "cy.parquet", "--publish", broker.url, "--speed", 15
        )
        wait_for(lambda: len(client.heard) == 450)
    assert "Delivered 450 messages" in done.stderr
    topics = {topic.removeprefix("flowpath/readings/") for topic, _ in client.heard[:3]}
    assert topics == {"ana/ankle", "ana/wrist", "cy"}
    assert client.arrivals[-1] - client.arrivals[0] > 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "does not exist"),
        (["--speed", "2"], "Add --publish"),
        (["--picture", "day.png"], "End its name with .svg"),
        (["--loss", "nan"], "Give a number"),
        (["--publish", "URL"], "cannot be reached: Connection refused"),
        (["--publish", "URL", "--format", "jsonl"], "only sends readings"),
        (["FILE", "--publish", "URL"], "same stem"),
        (["FILE", "--stream", "ana"], "names one stream"),
    ],
)
def test_a_mistake_gets_one_message_with_its_cause(file, arguments, cause):
    words = {"URL": f"mqtt://127.0.0.1:{free_port()}", "FILE": file}
    done = run("edge", "replay", *(words.get(x, x) for x in arguments), file, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr
