"""The settings of `serve`, and what it loads and opens."""

import os
import re
from pathlib import Path

import pytest

from flowpath_edge.daemon.settings import Settings, read_settings
from tests.broker import Daemon, Mosquitto, free_port
from tests.support import run

EXAMPLE = Path(__file__).parents[3] / "configs/daemon.toml"


@pytest.mark.parametrize(
    ("config", "arguments", "cause"),
    [
        ("", ["--model", "nowhere"], "nowhere is not a model folder"),
        ("", ["--broker", "127.0.0.1:1"], "mqtt://host:port"),
        ("", ["--broker", "mqtt://127.0.0.1:port"], "mqtt://host:port"),
        ("", ["--metrics", "many"], "Give a free port"),
        ("", ["--name", "a/b"], "cannot name a daemon"),
        ("", ["--config", "absent.toml"], "absent.toml cannot be read"),
        ("", ["--state-dir", "daemon.toml/state"], "state folder"),
        ("emitt = 'steps'", [], "unknown field `emitt`"),
        ("emit = steps", [], "line 1"),
        ("model = 3", [], "Expected a path"),
        ("limits.streams = 0", [], "limits.streams"),
        ("streams = ['a#']", [], "cannot name a stream"),
        ("broker.ca_file = 'ca.pem'", [], "mqtts://"),
        ("broker.password_file = 'absent'", [], "absent cannot be read"),
        ("broker.password_file = 'daemon.toml'", [], "no user name"),
    ],
)
def test_a_mistake_gets_one_message_with_its_cause(config, arguments, cause, tmp_path):
    (tmp_path / "daemon.toml").write_text(config)
    usual = "--broker", f"mqtt://127.0.0.1:{free_port()}", "--config", "daemon.toml"
    done = run("edge", "serve", *usual, *arguments, check=False, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr


def test_the_example_config_holds_the_defaults_and_its_comments_are_valid(tmp_path):
    assert read_settings(EXAMPLE) == Settings()
    text = re.sub(r"(?m)^# (?=[\w-]+ = )", "", EXAMPLE.read_text())
    (tmp_path / "daemon.toml").write_text(text)
    settings = read_settings(tmp_path / "daemon.toml", emit="steps")
    assert settings.models == {"ana": tmp_path / "models/ana"}
    assert (settings.emit, settings.devices["esp32-4f2a"].sensor) == ("steps", "wrist")


def test_serve_loads_nothing_heavy_and_its_metrics_listen_on_loopback_alone():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with Mosquitto() as broker, Daemon(broker, env=environment) as daemon:
        imported = set(re.findall(r"(?m)\| +(\w+)$", daemon.log))
        rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()]
    assert "onnxruntime" in imported
    assert not imported & {"torch", "pyarrow", "rich", "amqtt"}
    port = f":{daemon.metrics_port:04X}"
    assert [row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"] == [
        "0100007F" + port
    ]
