"""Brokers that go away, refuse us, or are shared."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.connection import Connection, Outgoing
from flowpath_edge.daemon.publisher import publish
from flowpath_edge.errors import FlowPathError
from tests.broker import Client, Daemon, Mosquitto, assert_same_labels, wait_for
from tests.support import messages, run, wearer

CONFIGS = Path(__file__).parents[3] / "configs"
PASSWORD = "s3cret pässword"


def refusal(url, *arguments, **options):
    """Return the one message with which a daemon ends."""
    done = run("edge", "serve", "--broker", url, *arguments, check=False, **options)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def test_a_broker_that_is_down_at_start_and_restarts_later_costs_no_state(model_path, replayed):
    recording = wearer(8)
    sent, expected = messages(recording), replayed("ana", recording)
    with Mosquitto() as broker:
        broker.stop()
        with Daemon(broker, "--model", model_path, "--emit", "steps", ready=False) as daemon:
            daemon.says("cannot be reached: Connection refused")
            broker.start()
            daemon.says("Serving")
            with Client(broker) as client:
                client.send("ana", sent[:40])
                found = client.labels_until("ana", expected[18]["time"])
            wait_for(lambda: not daemon.metrics()["labels_waiting"])
            broker.stop(signal.SIGKILL)
            daemon.says("Lost the broker")
            broker.start()
            daemon.says("Serving", 2)
            with Client(broker) as client:
                client.send("ana", sent[40:])
                found += client.labels_until("ana", expected[-1]["time"])
                assert client.payloads("flowpath/status") == [b"online"]
    assert_same_labels(found, expected)


def test_acknowledgements_that_the_broker_drops_do_not_block_later_messages(broker, client):
    def deliver(count):
        connection.outbox.extend([Outgoing("flowpath/activity/ana", b"{}")] * count)
        wait_for(lambda: connection.turn(0.1) or not connection.undelivered)

    connection = Connection(Broker(broker.url), ["bulk"], lambda *_: None)
    deliver(1)
    for _ in range(4000):
        client.publish("bulk", b"x" * 10_000)
    client.deliver()
    broker.says("Outgoing messages are being dropped")
    connection.outbox.extend([Outgoing("flowpath/activity/ana", b"{}")] * 10)
    connection.write()
    wait_for(lambda: len(client.labels("ana")) == 11)
    wait_for(lambda: connection.read(1))
    assert connection.undelivered == 10
    deliver(50)
    wait_for(lambda: len(client.labels("ana")) == 61)
    assert connection.connections == 1


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_after_its_queue_is_dropped_the_broker_queues_for_us_again(broker, client, protocol):
    def away(payload):
        wait_for(lambda: connection.turn(0.1) or connection.ready)
        connection.close()
        client.publish("news", payload)
        client.deliver()

    heard, settings = [], Broker(broker.url, protocol=protocol)
    connection = Connection(
        settings, ["news"], lambda _, __, one: heard.append(one.payload), client_id="us", keep=60
    )
    away(b"dropped")
    connection.drop_queue()
    away(b"kept")
    wait_for(lambda: connection.turn(0.1) or heard)
    assert heard == [b"kept"]


def test_two_default_daemons_share_a_broker_and_a_killed_one_is_marked_offline(broker, client):
    with Daemon(broker) as first, Daemon(broker) as second:
        client.send("ana", messages(wearer(2, sensors=["leg"])))
        for daemon in first, second:
            assert daemon.counts("labels_total")["connections_total"] == 1
        first.stop(signal.SIGKILL)
        wait_for(lambda: b"offline" in client.payloads("flowpath/status/"))
        with Client(broker, "flowpath/#") as newcomer:
            newcomer.publish("flowpath/end", b"end")
            wait_for(lambda: newcomer.payloads("flowpath/end"))
    assert sorted(newcomer.payloads("flowpath/status/")) == [b"offline", b"online"]
    assert all(label["label"] is None for label in newcomer.labels("ana"))


def test_several_daemons_each_get_only_their_own_streams(broker, client, model_path, tmp_path):
    (tmp_path / "a.toml").write_text('name = "a"\nstreams = ["ana", "ben"]')
    (tmp_path / "b.toml").write_text('name = "b"\nstreams = ["cy"]\ndevices.esp.stream = "cy"')
    sent = messages(wearer(2))
    with (
        Daemon(broker, "--model", model_path, "--config", tmp_path / "a.toml") as a,
        Daemon(broker, "--model", model_path, "--config", tmp_path / "b.toml") as b,
    ):
        for name in "nobody", "ana", "ben", "esp":
            client.send(name, sent)
        wait_for(lambda: all(map(client.labels, ["ana", "ben", "cy"])))
        assert a.counts("messages_used_total", 40)["messages_received_total"] == 40
        assert b.counts("messages_used_total", 20)["messages_received_total"] == 20
    assert client.payloads("flowpath/status/b")[0] == b"online"
    assert not client.labels("nobody")


@pytest.fixture
def guarded(tmp_path):
    """A broker with the example config and access rules."""
    users = "flowpath", "ana", "consumer", "operator"
    passwords = tmp_path / "flowpath.passwords"
    passwords.write_text("".join(f"{user}:{PASSWORD}\n" for user in users))
    subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
    (tmp_path / "flowpath.acl").write_text((CONFIGS / "mosquitto.acl").read_text())
    lines = (CONFIGS / "mosquitto.conf").read_text().replace("/etc/mosquitto", str(tmp_path))
    ours = "listener", "allow_anonymous", "set_tcp_nodelay"
    with Mosquitto(
        *(x for x in lines.splitlines() if not x.startswith(ours)), anonymous=False
    ) as x:
        yield x


@pytest.mark.parametrize("source", ["file", "environment", "credential"])
def test_a_password_opens_the_example_broker_and_is_in_no_log(guarded, source, tmp_path):
    (tmp_path / "mqtt-password").write_text(PASSWORD + "\n")
    file = 'password_file = "mqtt-password"' * (source == "file")
    (tmp_path / "daemon.toml").write_text(f'[broker]\nusername = "flowpath"\n{file}')
    variables = {
        "environment": {"FLOWPATH_MQTT_PASSWORD": PASSWORD},
        "credential": {"CREDENTIALS_DIRECTORY": str(tmp_path)},
    }
    environment = os.environ | variables.get(source, {})
    sensor = Broker(guarded.url, "ana", tmp_path / "mqtt-password")
    with (
        Client(guarded, login=("consumer", PASSWORD)) as client,
        Daemon(guarded, "--config", tmp_path / "daemon.toml", env=environment) as daemon,
    ):
        publish([wearer(2, sensors=["leg"])], sensor, "ana", 100)
        wait_for(lambda: client.labels("ana") and client.payloads("flowpath/status/"))
        with pytest.raises(FlowPathError, match=r"refused a message on 'flowpath/readings/ben/"):
            publish([wearer(2)], sensor, "ben", 100)
        daemon.stop()
        assert "s3cret" not in daemon.log


def test_a_wrong_password_is_named_and_never_repeated(guarded):
    login = {"FLOWPATH_MQTT_USERNAME": "flowpath", "FLOWPATH_MQTT_PASSWORD": "wr0ng"}
    message = refusal(guarded.url, env=os.environ | login)
    assert "Not authorized" in message and "password" in message and "wr0ng" not in message
    message = refusal(guarded.url.replace("//", "//flowpath:wr0ng@"))
    assert "URL holds a password" in message and "wr0ng" not in message


def test_a_daemon_that_the_access_rules_leave_deaf_and_mute_says_so(guarded):
    url = guarded.url.replace("//", "//consumer@")
    with Daemon(url, env=os.environ | {"FLOWPATH_MQTT_PASSWORD": PASSWORD}) as daemon:
        daemon.says("refused a message on 'flowpath/status/")
        daemon.says("No reading has come yet")
        assert "access rules let this user read" in daemon.log


def test_a_password_that_stops_working_is_logged_and_tried_again(guarded, tmp_path):
    (password := tmp_path / "password").write_text(PASSWORD)
    (tmp_path / "daemon.toml").write_text(
        'broker = {username="flowpath", password_file="password"}'
    )
    with Daemon(guarded, "--config", tmp_path / "daemon.toml") as daemon:
        password.write_text("wrong")
        guarded.stop()
        guarded.start()
        daemon.says("Not authorized")
        password.write_text(PASSWORD)
        daemon.says("Serving", 2)
        assert daemon.metrics()["connected"] == 1


def test_a_refused_subscription_is_named(tmp_path):
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)
    if plugin is None:
        pytest.skip("mosquitto's dynamic security plugin is not installed")
    (rules := tmp_path / "rules.json").write_text(
        json.dumps({"defaultACLAccess": {"subscribe": False}})
    )
    with Mosquitto(f"plugin {plugin}", f"plugin_opt_config_file {rules}") as broker:
        assert "refused the subscription to 'flowpath/readings/#'" in refusal(broker.url)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, the broker's and the daemon's certificates from it, and a stranger's."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false"
    for name, options in {
        "ca": "-addext keyUsage=keyCertSign",
        "stranger": "",
        "broker": f"{signed} -addext subjectAltName=IP:127.0.0.1",
        "daemon": signed,
    }.items():
        line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        line += f" -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def secure(keys):
    files = f"cafile {keys}/ca.pem", f"certfile {keys}/broker.pem", f"keyfile {keys}/broker.key"
    with Mosquitto(*files, "require_certificate true") as broker:
        broker.url = broker.url.replace("mqtt:", "mqtts:")
        yield broker


def test_tls_with_a_client_certificate_carries_a_burst(secure, keys, model_path):
    (keys / "good.toml").write_text(
        '[broker]\nca_file = "ca.pem"\ncert_file = "daemon.pem"\nkey_file = "daemon.key"'
    )
    files = [keys / name for name in ("ca.pem", "daemon.pem", "daemon.key")]
    settings = "--config", keys / "good.toml", "--model", model_path, "--emit", "steps"
    with Daemon(secure, *settings) as daemon:
        count = publish([wearer(100)], Broker(secure.url, None, None, *files), "ana", float("inf"))
        assert daemon.counts("labels_total", 499)["messages_used_total"] == count
        wait_for(lambda: not daemon.metrics()["labels_waiting"])
        assert daemon.metrics()["connections_total"] == 1


@pytest.mark.parametrize(
    ("settings", "host", "cause"),
    [
        ("", "127.0.0.1", "is not trusted"),
        ('ca_file = "stranger.pem"', "127.0.0.1", "is not trusted"),
        ('ca_file = "ca.pem"', "localhost", "mismatch"),
        ('ca_file = "ca.pem"', "127.0.0.1", "cert_file and key_file"),
        (
            'ca_file="ca.pem"\ncert_file="stranger.pem"\nkey_file="stranger.key"',
            "127.0.0.1",
            "TLS with",
        ),
        ('cert_file = "daemon.pem"\nkey_file = "broker.key"', "127.0.0.1", "key that fits"),
    ],
)
def test_a_bad_certificate_is_named(secure, keys, settings, host, cause):
    (keys / "bad.toml").write_text(f"[broker]\n{settings}")
    assert cause in refusal(f"mqtts://{host}:{secure.port}", "--config", keys / "bad.toml")


def test_plain_mqtt_to_a_tls_port_says_what_may_be_wrong(secure):
    with Daemon(f"mqtt://127.0.0.1:{secure.port}", ready=False) as daemon:
        daemon.says("TLS")
        assert daemon.metrics()["connected"] == 0
