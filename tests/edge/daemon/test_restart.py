"""Saved state, stops, kills and reloads."""

import resource
import shutil
import signal

import msgspec
import pytest

from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.snapshot import restore, snapshots
from flowpath_edge.daemon.state import Saved, StateFolder
from flowpath_edge.pipeline.tally import Tally
from tests.broker import Client, Daemon, Mosquitto, assert_same_labels, wait_for
from tests.support import EPOCH, messages, run, wearer


@pytest.fixture
def serve(broker, model_path, tmp_path):
    def serve(*more, **options):
        usual = "--model", model_path, "--emit", "steps", "--state-dir", tmp_path / "state"
        return Daemon(broker, *usual, *more, **options)

    return serve


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_clean_restart_in_mid_stream_loses_no_label_and_changes_none(
    serve, client, replayed, tmp_path, protocol
):
    (tmp_path / "daemon.toml").write_text(f'broker.protocol = "{protocol}"')
    recording = wearer(40)
    sent, expected = messages(recording, 7), replayed("ana", recording)
    with serve("--config", tmp_path / "daemon.toml") as daemon:
        client.send("ana", sent[:201])
        assert daemon.stop() == 0
        client.send("ana", sent[201:400])
        daemon.start()
        client.send("ana", sent[400:])
        assert_same_labels(client.labels_until("ana", expected[-1]["time"]), expected)
    assert len({topic for topic, _ in client.heard if "status" in topic}) == 1
    assert client.payloads("flowpath/status/")[:3] == [b"online", b"offline", b"online"]


def test_with_no_state_folder_a_stop_labels_what_it_has(broker, client, model_path, replayed):
    recording = wearer(2, sensors=["wrist"])
    with Daemon(broker, "--model", model_path, "--emit", "steps") as daemon:
        client.send("ana", messages(recording))
        daemon.counts("messages_used_total", 10)
        assert daemon.stop(signal.SIGINT) == 0
    expected = replayed("ana", recording)
    assert_same_labels(client.labels_until("ana", expected[-1]["time"]), expected)


def test_after_a_kill_no_step_is_labelled_twice_and_labels_are_right_again(serve, client):
    sent = messages(wearer(20))
    with serve() as daemon:
        client.send("ana", sent[:40])
        daemon.counts("messages_used_total", 40)
        daemon.stop()
        daemon.start()
        client.send("ana", sent[40:120])
        client.labels_until("ana", EPOCH + 11.8)
        wait_for(lambda: not daemon.metrics()["labels_waiting"])
        daemon.stop(signal.SIGKILL)
        client.send("ana", sent[120:])
        daemon.start()
        labels = client.labels_until("ana", EPOCH + 19.8)
    times = [label["time"] for label in labels]
    assert times == sorted(set(times))
    assert [x["label"] for x in labels if x["time"] > EPOCH + 12.9] == ["running"] * 35


@pytest.mark.parametrize("damage", ["torn", "flipped", "newer", "another model"])
def test_state_that_cannot_be_used_is_set_aside_with_a_message(
    serve, client, replayed, other_model, model_path, tmp_path, damage
):
    with serve("--model", other_model if damage == "another model" else model_path) as daemon:
        client.send("ana", messages(wearer(2)))
        daemon.counts("messages_used_total", 20)
        daemon.stop()
    file = tmp_path / "state/state.msgpack"
    good = file.read_bytes()
    damaged = {
        "torn": good[: len(good) // 2],
        "flipped": good[:-200] + bytes([good[-200] ^ 1]) + good[-199:],
        "newer": msgspec.msgpack.encode({"format_version": 99}),
    }.get(damage, good)
    file.write_bytes(damaged)
    wait_for(lambda: b"offline" in client.payloads("flowpath/status/"))
    client.heard.clear()
    later = wearer(2, start=EPOCH + 2)
    with serve() as daemon:
        assert "set aside" in daemon.log
        client.send("ana", messages(later))
        assert_same_labels(client.labels_until("ana", EPOCH + 3.8), replayed("ana", later))
    assert (tmp_path / "state/state.set-aside").read_bytes() == damaged


def test_clock_maps_held_messages_and_open_ticks_survive_saving_at_any_point(model_path, tmp_path):
    def stamp(one):
        by = 3600 * (one.sensor == "ankle") - 5000 * (one.at > EPOCH + 12)
        return msgspec.json.encode(one.body | {"time": [time + by for time in one.body["time"]]})

    def label(saving_every):
        router, labels = Router(Settings(model_path), Tally()), []
        for count, one in enumerate(messages(wearer(20), 7), 1):
            router.pipeline("ana").receive("ana", one.sensor, stamp(one), one.at)
            labels += router.catch_up(one.at)
            if count % saving_every == 0:
                folder.save(Saved(0, 0, [], snapshots(router, whole=True), []))
                router = Router(Settings(model_path), Tally())
                assert restore(router, *folder.load().snapshots) == 1
        return labels

    folder = StateFolder(tmp_path)
    unbroken = label(10**9)
    assert unbroken[-1].label == "running" and not unbroken[-1].missing
    assert label(11) == unbroken


def test_a_state_folder_serves_one_daemon_at_a_time(serve, broker, tmp_path):
    with serve():
        done = run(
            "edge", "serve", "--broker", broker.url, "--state-dir", tmp_path / "state", check=False
        )
    assert done.returncode == 1 and "Another daemon is using" in done.stderr


def test_when_nothing_can_be_written_labels_go_on_and_the_last_state_stays_whole(
    serve, client, tmp_path
):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    sent = messages(wearer(4))
    with serve() as daemon:
        for name in "ana", "ben", "cy":
            client.send(name, sent[:20])
        daemon.counts("messages_used_total", 60)
        daemon.stop()
    good = (tmp_path / "state/state.msgpack").read_bytes()
    with serve(preexec_fn=fill_the_disk) as daemon:
        daemon.counts("save_failures_total")
        client.send("ana", sent[20:])
        assert client.labels_until("ana", EPOCH + 3.8)[-1]["label"] == "walking"
        assert daemon.stop() == 0
        assert daemon.log.count("cannot be saved") == 1
    assert (tmp_path / "state/state.msgpack").read_bytes() == good
    assert len(list((tmp_path / "state").iterdir())) == 3


def test_labels_that_a_dead_broker_never_took_are_sent_by_the_next_run(model_path, tmp_path):
    arguments = "--model", model_path, "--emit", "steps", "--state-dir", tmp_path
    with Mosquitto() as broker, Daemon(broker, *arguments) as daemon:
        with Client(broker) as client:
            client.send("ana", messages(wearer(2, sensors=["wrist"])))
        daemon.counts("messages_used_total", 10)
        broker.process.send_signal(signal.SIGSTOP)
        daemon.counts("labels_waiting", 9)
        broker.stop(signal.SIGKILL)
        assert daemon.stop() == 0
        with Client(broker.start()) as client:
            daemon.start()
            assert len(client.labels_until("ana", EPOCH + 1.8)) == 9


def test_sighup_swaps_the_model_with_no_step_lost_and_a_broken_one_leaves_the_old_serving(
    broker, client, model_path, other_model, replayed, tmp_path
):
    def use(model):
        config.write_text(f'emit = "steps"\nmodel = "{model}"')

    config, broken = tmp_path / "daemon.toml", shutil.copytree(other_model, tmp_path / "broken")
    (broken / "step.onnx").write_bytes((broken / "step.onnx").read_bytes()[:5000])
    recording = wearer(20)
    sent, expected = messages(recording, 7), replayed("ana", recording)
    use(model_path)
    with Daemon(broker, "--config", config) as daemon:
        for first, model, answer, times in (
            (0, model_path, "Reloaded", 1),
            (61, broken, "the old config and models keep serving", 1),
            (122, other_model, "Reloaded", 2),
        ):
            client.send("ana", sent[first : first + 61])
            daemon.counts("messages_used_total", first + 61)
            use(model)
            daemon.process.send_signal(signal.SIGHUP)
            daemon.says(answer, times)
        client.send("ana", sent[183:])
        labels = client.labels_until("ana", expected[-1]["time"])
        assert daemon.metrics()["connections_total"] == 1
    assert [label["time"] for label in labels] == [label["time"] for label in expected]
    assert_same_labels(labels[:62], expected[:62])
    assert {label["label"] for label in labels[70:]} == {"RUNNING"}


def test_a_change_of_streams_is_followed_at_a_reload_and_at_a_restart(serve, client, tmp_path):
    def counts_after_sending(seconds):
        before = daemon.metrics()["messages_received_total"]
        for name in "ana", "ben", "cy":
            client.send(name, messages(wearer(2, start=EPOCH + seconds)))
        client.labels_until(config.read_text().split('"')[1], EPOCH + seconds + 1.8)
        return (
            daemon.counts("messages_received_total", before + 20)["messages_received_total"]
            - before
        )

    (config := tmp_path / "daemon.toml").write_text('streams = ["ana"]')
    with serve("--config", config) as daemon:
        assert counts_after_sending(0) == 20
        config.write_text('streams = ["ben"]\nname = "new"')
        daemon.process.send_signal(signal.SIGHUP)
        daemon.says("change only at a restart: name")
        wait_for(lambda: client.publish("flowpath/readings/ben", b"") or '"ben"' in daemon.log)
        client.deliver()
        client.send("ana", messages(wearer(2, start=EPOCH + 2)))
        client.send("ben", messages(wearer(2, start=EPOCH + 2)))
        client.labels_until("ben", EPOCH + 3.8)
        daemon.stop()
        assert "not_served" not in daemon.log
        config.write_text('streams = ["cy"]')
        daemon.start()
        assert counts_after_sending(4) == 20
