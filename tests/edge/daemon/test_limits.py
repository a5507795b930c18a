"""More streams, and more readings, than the daemon can take."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from flowpath_edge.daemon.connection import Outgoing
from flowpath_edge.daemon.inbox import Inbox
from flowpath_edge.daemon.overload import Overload
from flowpath_edge.daemon.publisher import play
from flowpath_edge.pipeline.clock import Clock
from flowpath_edge.pipeline.link import Link
from tests.broker import Client, Daemon, Mosquitto, assert_same_labels, wait_for
from tests.support import EPOCH, messages, wearer


def benchmark(name, *arguments):
    line = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    done = subprocess.run(line, cwd=Path(__file__).parents[3], capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_the_inbox_gives_streams_turns_and_sheds_only_the_oldest_of_the_loudest():
    shed = []
    inbox = Inbox(1 << 20, shed.append, lambda stream: True)
    for number in range(5000):
        inbox.add("loud", "wrist", b"%1000d" % number)
        if number % 500 == 0:
            inbox.add("quiet", "wrist", b"%1000d" % number)
        assert inbox.size <= 1 << 20
    assert inbox.count + len(shed) == 5010
    turns = []
    while inbox.count:
        turns += [(name, [int(payload) for _, payload in some]) for name, some in inbox.turns()]
    assert ("quiet", list(range(0, 5000, 500))) in turns[:2]
    assert set(shed) == {"loud"}
    assert [x for name, some in turns if name == "loud" for x in some] == list(
        range(len(shed), 5000)
    )
    assert (inbox.size, inbox.count) == (0, 0)


@pytest.mark.parametrize(
    ("paces", "losers"),
    [
        ({"a": 50, "b": 1.2, "c": 1}, set()),
        ({"a": 0.1, "b": 0.1, "c": 1}, {"a", "b", "c"}),
        ({"a": 0.5, "b": 1, "c": 1}, {"a"}),
        ({"a": 0, "b": 20, "c": 20}, set()),
    ],
)
def test_only_streams_that_lose_time_count_as_overloaded(paces, losers):
    overload, found = Overload(), set()
    for look in range(40):
        now = look / 4
        clocks = [
            Clock(
                name,
                0,
                [Link(0, frontier=round((1 + pace * now) * 1e6))],
                0,
                heard=now,
                offline=False,
            )
            for name, pace in paces.items()
        ]
        found.update(overload.losers(clocks, now))
    assert found == losers


def test_one_loud_stream_is_shed_and_counted_while_a_quiet_one_loses_nothing(
    broker, model_path, replayed, tmp_path
):
    (tmp_path / "daemon.toml").write_text('emit = "steps"\nlimits.inbox_megabytes = 1')
    quiet = wearer(20)
    loud = messages(wearer(2000, rate=25, sensors=["wrist"]), 250)
    sent = [
        Outgoing(f"flowpath/readings/{name}/{one.sensor}", one.payload)
        for pair in zip(loud, messages(quiet), strict=True)
        for name, one in zip(["loud", "quiet"], pair, strict=True)
    ]
    with (
        Client(broker, "flowpath/activity/quiet") as client,
        Daemon(broker, "--model", model_path, "--config", tmp_path / "daemon.toml") as daemon,
    ):
        play([(0, message) for message in sent], broker.url)
        expected = replayed("quiet", quiet)
        assert_same_labels(client.labels_until("quiet", expected[-1]["time"]), expected)
        wait_for(lambda: not daemon.metrics()["messages_waiting"])
        daemon.stop()
        used, shed = (int(x.split()[0]) for x in daemon.log.splitlines()[-1].split(", ")[1:])
        assert '"loud": dropped a message (shed)' in daemon.log
    assert shed > 0 and used + shed == len(sent)


def test_a_backlog_larger_than_the_pipeline_may_hold_waits_in_the_inbox(
    broker, model_path, tmp_path
):
    (tmp_path / "daemon.toml").write_text('emit = "steps"\nlimits.pending_readings = 20_000')
    sent = messages(wearer(3000, rate=25, sensors=["wrist"]), 3000)
    with Daemon(broker, "--model", model_path, "--config", tmp_path / "daemon.toml") as daemon:
        play([(0, Outgoing("flowpath/readings/ana/wrist", x.payload)) for x in sent], broker.url)
        assert daemon.counts("labels_total", 14_999)["messages_used_total"] == len(sent)


def test_a_flood_of_names_meets_the_limit_and_idle_streams_leave_while_live_ones_stay(
    model_path, replayed, tmp_path
):
    (tmp_path / "daemon.toml").write_text('emit = "steps"\nlimits.streams = 500')
    recording, reading = wearer(200), json.dumps({"time": EPOCH, "acc_x": 1}).encode()

    def flood():
        for at, one in enumerate(messages(recording)):
            yield 0, Outgoing(f"flowpath/readings/ana/{one.sensor}", one.payload)
            for number in range(50 * at, 50 * at + 50):
                yield 0, Outgoing(f"flowpath/readings/{number}/wrist", reading, qos=0)

    with (
        Mosquitto("max_queued_messages 0") as broker,
        Client(broker, "flowpath/activity/ana", "flowpath/activity/new") as client,
        Daemon(broker, "--model", model_path, "--config", tmp_path / "daemon.toml") as daemon,
    ):
        assert play(flood(), broker.url) == 102_000
        expected = replayed("ana", recording)
        assert_same_labels(client.labels_until("ana", expected[-1]["time"]), expected)
        wait_for(lambda: not daemon.metrics()["streams_live"])
        metrics = daemon.metrics()
        assert metrics["streams"] <= 500
        assert metrics['messages_dropped_total{cause="too_many_streams"}'] > 50_000
        assert metrics["process_resident_memory_bytes"] < 250e6
        assert daemon.log.count("too_many_streams") <= 20
        client.send("new", messages(wearer(1)))
        assert client.labels_until("new", EPOCH + 0.8)


def test_a_small_soak_accounts_for_every_message_and_a_clean_restart_loses_no_label(model_path):
    results = benchmark("soak", "--model", model_path, "--streams", 20, "--phase", 1, "--down", 1)
    assert results["exits_by_itself"] == 0
    assert results["unaccounted"] == [0, 0, 0]
    assert results["garbage_sent"] > 0 and results["labels_across_stop_and_reload"] > 300
    assert results["of_them_lost_or_unlike_replay"] == 0
    assert results["seconds_from_start_after_kill_to_right_labels"] < float("inf")


def test_under_overload_it_drops_the_brokers_queue_says_so_and_is_current_again(model_path):
    results = benchmark(
        "overload", "--model", model_path, "--share", 0.03, "--seconds", 7, "--no-flood"
    )["load"]
    assert results["queue_drops"] > 0 and results["says_so"]
    assert results["unaccounted"] == 0
    assert results["peak_megabytes"] < 500
