"""What the daemon publishes, through a mosquitto with default settings."""

import asyncio
import signal
import threading
import time
from itertools import pairwise

import pytest

from flowpath_edge.daemon.publisher import publish
from flowpath_edge.errors import quoted
from tests.broker import Client, Daemon, assert_same_labels, free_port, wait_for
from tests.support import EPOCH, messages, wearer


def test_serve_gives_the_labels_of_replay_for_any_packing_alone_or_in_a_crowd(
    broker, client, model_path, replayed
):
    ana = wearer(24)
    with Daemon(broker, "--model", model_path, "--emit", "steps") as daemon:
        for size in 1, 100:
            client.send(f"alone-{size}", messages(ana, size))
        crowd = {f"other-{seed}": wearer(4, seed=seed) for seed in range(50)}
        sent = [(one, name) for name in crowd for one in messages(crowd[name])]
        sent += [(one, f"among-{size}") for size in (1, 100) for one in messages(ana, size)]
        for one, name in sorted(sent, key=lambda pair: pair[0].at):
            client.publish(f"flowpath/readings/{name}/{one.sensor}", one.payload)
        streams = crowd | dict.fromkeys(["alone-1", "alone-100", "among-1", "among-100"], ana)
        for name, recording in streams.items():
            expected = replayed(name, recording)
            assert_same_labels(client.labels_until(name, expected[-1]["time"]), expected)
        assert (
            daemon.metrics()["messages_used_total"] == daemon.metrics()["messages_received_total"]
        )


def test_a_burst_far_longer_than_the_brokers_queue_is_labelled_in_full(
    broker, client, model_path, replayed
):
    recording = wearer(1000)
    expected = replayed("ana", recording)
    with Daemon(broker, "--model", model_path) as daemon:
        count = publish([recording], broker.url, "ana", float("inf"))
        assert daemon.counts("messages_used_total", count)["messages_used_total"] == count == 10_000
        found = client.labels_until("ana", expected[-1]["time"])
    by_time = {label["time"]: label for label in expected}
    assert_same_labels(found, [by_time[label["time"]] for label in found])


def test_by_default_only_changes_a_heartbeat_and_offline_are_published(broker, client, model_path):
    with Daemon(broker, "--model", model_path):
        publish([wearer(50, each=25)], broker.url, "ana", 1000)
        wait_for(lambda: [x for x in client.labels("ana") if x["status"] == "offline"])
    *labels, last = client.labels("ana")
    assert (last["label"], last["missing"]) == (None, ["ankle", "wrist"])
    assert {label["label"] for label in labels} >= {"walking", "running"}
    beats = 0
    for before, after in pairwise(labels):
        if all(before[key] == after[key] for key in ("label", "status", "missing")):
            beats += 1
            assert after["time"] - before["time"] == pytest.approx(10, abs=1e-3)
    assert beats == 4


def test_bad_messages_are_counted_by_cause_and_every_stream_goes_on(
    broker, client, model_path, replayed
):
    bad = {
        "ana/wrist": [b"", b'{"time": [1', b"\xff\xfe", b"[" * 10_000, b" " * (2 << 20)],
        "ana/chest": [b'{"time": 1, "acc_x": 1}'],
        "ana/wrist/more": [b"{}"],
        "/wrist": [b"{}"],
        "x" * 300 + "/wrist": [b"{}"],
    }
    recording = wearer(4)
    with Daemon(broker, "--model", model_path, "--emit", "steps") as daemon:
        client.send("ana", messages(recording)[:10])
        for topic, payloads in bad.items():
            for payload in payloads:
                client.publish(f"flowpath/readings/{topic}", payload)
        client.send("ana", messages(recording)[10:])
        expected = replayed("ana", recording)
        assert_same_labels(client.labels_until("ana", expected[-1]["time"]), expected)
        daemon.counts("messages_used_total", 40)
        daemon.stop()
        assert '"ana": dropped a message (malformed)' in daemon.log
        summary = daemon.log.splitlines()[-1].rstrip(".").split(": ")[1].split(", ")
    causes = {"4 malformed", "1 too_large", "1 unknown_sensor", "3 bad_topic"}
    assert set(summary) == {"49 received", "40 used", *causes}


def test_a_fault_that_one_stream_meets_in_the_pipeline_stops_no_other(broker, client, model_path):
    faulty = """if True:
        from flowpath_edge.cli.main import main
        from flowpath_edge.pipeline.pipeline import Pipeline
        feed = Pipeline.feed
        Pipeline.feed = lambda self, name, *rest: 1 / (name != "ben") and feed(self, name, *rest)
        main()
    """
    daemon = Daemon(broker, "--model", model_path)
    daemon.line[1:3] = "-c", faulty
    with daemon:
        for name in "ben", "ana":
            client.send(name, messages(wearer(1)))
        wait_for(lambda: client.labels("ana"))
        daemon.counts('messages_dropped_total{cause="internal_error"}', 10)
        assert "ZeroDivisionError" in daemon.log


def test_an_old_retained_reading_starts_no_stream_and_gives_no_label(broker, client, model_path):
    for one in messages(wearer(4), 200):
        client.publish(f"flowpath/readings/ana/{one.sensor}", one.payload, retain=True)
    client.deliver()
    with Daemon(broker, "--model", model_path) as daemon:
        assert daemon.counts('messages_dropped_total{cause="retained"}', 2)["streams"] == 0
        client.publish("flowpath/readings/ben/wrist", messages(wearer(1))[0].payload, retain=True)
        assert daemon.counts("messages_used_total")["streams"] == 1
        daemon.stop()
    assert client.labels("ana") == []


def test_odd_stream_names_work_and_stay_text(broker, client, model_path, tmp_path):
    names = ["ana maria", 'o\'neil "the" 2nd', "..", "安娜", "[red]%s{0}", "\u202eana", "$SYS"]
    with Daemon(broker, "--model", model_path, "--state-dir", tmp_path / "state") as daemon:
        for name in names:
            client.publish(f"flowpath/readings/{name}/wrist", b"?")
            client.send(name, messages(wearer(1)))
        for name in names:
            assert wait_for(lambda name=name: client.labels(name))[0]["stream"] == name
        assert daemon.stop() == 0
        assert all(f"Stream {quoted(name)}: dropped" in daemon.log for name in names)
        assert '"\\u202eana"' in daemon.log
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert files == {"state", "state/lock", "state/client-id", "state/state.msgpack"}


def test_a_recording_with_no_sensor_names_is_served_by_the_starter_model(broker, client, replayed):
    recording = wearer(4, sensors=[""])
    with Daemon(broker, "--emit", "steps"):
        publish([recording], broker.url, "ana", 100)
        expected = replayed("ana", recording, None)
        assert_same_labels(client.labels_until("ana", expected[-1]["time"]), expected)


def test_devices_map_to_wearers_and_wearers_to_their_own_models(
    broker, client, model_path, other_model, replayed, tmp_path
):
    (tmp_path / "daemon.toml").write_text(f"""
        model = "{model_path}"
        emit = "steps"
        models.ben = "{other_model}"
        [devices]
        esp-1 = {{ stream = "ana", sensor = "wrist" }}
        spare = {{ stream = "ana", sensor = "wrist" }}
        phone = {{ stream = "ana" }}
    """)
    recording = wearer(6)
    with Daemon(broker, "--config", tmp_path / "daemon.toml"):
        for one in messages(recording):
            wrist = "esp-1" if one.at < EPOCH + 3 else "spare/imu"
            device = wrist if one.sensor == "wrist" else "phone/ankle"
            client.publish(f"flowpath/readings/{device}", one.payload)
        client.send("ben", messages(recording))
        for name, model in ("ana", model_path), ("ben", other_model):
            expected = replayed(name, recording, model)
            assert_same_labels(client.labels_until(name, expected[-1]["time"]), expected)
    assert client.labels("ben")[10]["label"] == "WALKING"


def test_a_stalled_daemon_does_not_take_its_own_pause_for_a_sensors_silence(
    broker, client, model_path, replayed
):
    recording = wearer(8)
    sent = messages(recording)
    ahead = [one for one in sent if one.at < EPOCH + (4 if one.sensor == "wrist" else 3)]
    with Daemon(broker, "--model", model_path, "--emit", "steps") as daemon:
        client.send("ana", ahead)
        daemon.counts("messages_used_total", len(ahead))
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(4)
        daemon.process.send_signal(signal.SIGCONT)
        daemon.metrics()
        client.send("ana", [one for one in sent if one not in ahead])
        expected = replayed("ana", recording)
        assert_same_labels(client.labels_until("ana", expected[-1]["time"]), expected)


@pytest.fixture
def old_broker():
    """amqtt, which speaks MQTT 3.1.1 only."""
    from amqtt.broker import Broker

    class Old:
        port = free_port()
        url = f"mqtt://127.0.0.1:{port}"

    async def start():
        broker = Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{Old.port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {}},
            }
        )
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    broker = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield Old
    asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(30)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def test_a_broker_that_speaks_only_mqtt_3_works_with_default_settings(
    old_broker, model_path, replayed
):
    recording = wearer(4)
    with (
        Client(old_broker) as client,
        Daemon(old_broker, "--model", model_path, "--emit", "steps"),
    ):
        publish([recording], old_broker.url, "ana", 100)
        expected = replayed("ana", recording)
        assert_same_labels(client.labels_until("ana", expected[-1]["time"]), expected)
