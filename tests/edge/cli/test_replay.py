"""`replay` of recordings, to the terminal and into a broker."""

import json

import pytest

from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.readings.files import write_recording
from tests.broker import Client, Daemon, Mosquitto, assert_same_labels, free_port, wait_for
from tests.support import run, wearer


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


def test_the_timeline_shows_each_activity_and_escapes_a_name(file, model_path):
    text = run("edge", "replay", file, "--model", model_path, "--stream", "a\x1b[2J").stdout
    assert text.startswith("a\\x1b[2J, from 1767350000.2 s")
    rows = [line.split() for line in text.splitlines()[2:]]
    assert [row[2] for row in rows if row[0][:7] != row[1][:7]] == ["walking", "running", "still"]
    assert rows[-1][1] == "0:00:29.6"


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
