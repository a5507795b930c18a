"""`record`, and `replay` of its captures."""

import json
import signal
import sys
import time

import pytest

from flowpath_edge.readings.captures import Entry, Header, line, read_capture
from tests.broker import Client, Daemon, Mosquitto, Process, assert_same_labels, wait_for
from tests.support import EPOCH, messages, run, wearer


def recorder(broker, path, *more):
    return Process(
        [
            sys.executable,
            "-m",
            "flowpath_edge",
            "record",
            "--broker",
            broker.url,
            "--out",
            path,
            *more,
        ]
    )


def replay(*arguments):
    done = run("edge", "replay", *arguments, "--format", "jsonl")
    return [json.loads(text) for text in done.stdout.splitlines()]


def write_capture(path, entries):
    path.write_bytes(b"".join(map(line, [Header(1, EPOCH), *entries])))
    return path


def entries(sent, late=0.0):
    return [
        Entry.of_message(x.at - EPOCH + late, f"flowpath/readings/ana/{x.sensor}", x.payload, False)
        for x in sent
    ]


def test_replay_of_a_capture_gives_what_the_daemon_gave(model_path, tmp_path):
    path, config = tmp_path / "field.jsonl", tmp_path / "daemon.toml"
    config.write_text(f'model = "{model_path}"\nemit = "steps"\ndevices.esp.stream = "ana"')
    sent = messages(wearer(12))
    held_back = [one for one in sent if one.sensor == "ankle" and EPOCH + 2 < one.at < EPOCH + 6]
    with Mosquitto() as broker, Client(broker) as client:
        client.publish("flowpath/readings/old/wrist", messages(wearer(2), 100)[0].payload, True)
        client.deliver()
        with Daemon(broker, "--config", config), recorder(broker, path) as record:
            record.says("Recording")
            client.send("esp", [one for one in sent[:60] if one not in held_back])
            client.publish("flowpath/readings/esp/wrist", b"\xff\x00")
            wait_for(lambda: [x for x in client.labels("ana") if x["status"] == "offline"])
            time.sleep(1)
            client.send("esp", held_back + sent[60:])
            wait_for(lambda: sum(x["status"] == "offline" for x in client.labels("ana")) == 2)
            time.sleep(1)
            assert record.stop(signal.SIGINT) == 0
            assert "Recorded 122 messages" in record.log
    assert any(label["missing"] == ["ankle"] for label in client.labels("ana"))
    assert_same_labels(replay(path, "--config", config), client.labels("ana"))
    assert b"\xff\x00" in [entry.payload for entry in read_capture(path)[1]]


def test_a_killed_recorder_leaves_a_capture_that_can_be_published_again(tmp_path):
    path, sent = tmp_path / "capture", messages(wearer(2))
    with Mosquitto() as broker, Client(broker, "flowpath/readings/ana/#") as client:
        with recorder(broker, path, "--stream", "ana") as record:
            record.says("Recording")
            client.send("ben", sent)
            client.send("ana", sent)
            wait_for(lambda: path.read_text().count("\n") == 21)
        run("edge", "replay", path, "--publish", broker.url)
        wait_for(lambda: len(client.heard) == 40)
        done = run("edge", "record", "--broker", broker.url, "--out", path, check=False)
    assert client.heard[20:] == client.heard[:20]
    assert done.returncode == 1 and "is not overwritten" in done.stderr


def test_a_capture_cut_short_gives_the_labels_up_to_the_cut(model_path, tmp_path):
    path = write_capture(tmp_path / "capture", entries(messages(wearer(4))))
    whole = replay(path, "--model", model_path)
    path.write_bytes(path.read_bytes()[:-3000])
    cut = replay(path, "--model", model_path)
    assert len(cut) >= 16 and cut[:16] == whole[:16]


def test_time_in_which_the_recorder_had_no_broker_is_not_the_streams_silence(model_path, tmp_path):
    sent = messages(wearer(4))
    before, after = entries(sent[:20]), entries(sent[20:], late=30)
    silent = write_capture(tmp_path / "silent", before + after)
    away = write_capture(tmp_path / "away", [*before, Entry(32, away=30), *after])
    assert "offline" in [label["status"] for label in replay(silent, "--model", model_path)]
    assert "offline" not in [label["status"] for label in replay(away, "--model", model_path)]


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [
        ('{"flowpath_capture": 2}\n', [], "format 2"),
        ('{"flowpath_capture": 1}\n{"arrival": "soon"}\n', [], "Line 2"),
        ('{"flowpath_capture": 1}\n{"arrival": 2}\n{"arrival": 1}\n', [], "Line 3"),
        ('{"flowpath_capture": 1}\n', ["--loss", "0.5"], "replayed as it arrived"),
    ],
)
def test_a_bad_capture_gets_one_message_with_its_cause(text, more, cause, tmp_path):
    (tmp_path / "capture").write_text(text)
    done = run("edge", "replay", tmp_path / "capture", *more, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr
