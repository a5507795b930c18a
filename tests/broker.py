"""A private mosquitto, a daemon process and a client, each as a context manager."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
# Seconds. Nothing takes this long, even on a busy machine.
DEADLINE = 60


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", seconds=DEADLINE):
    """Return the first true result of `condition`. `what` may be a function that describes it."""
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, f"Waited in vain for {what() if callable(what) else what}"
        time.sleep(0.02)
    return result


class Process:
    """A program whose output goes to `log`. It can be stopped and started again."""

    def __init__(self, line, **options):
        self.line, self.options = [str(word) for word in line], options
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        log = self.log
        self._folder.cleanup()
        assert "Traceback" not in log, log

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.line, stdout=log, stderr=log, **self.options)
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(DEADLINE)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def says(self, text, times=1):
        """Wait until the log holds this text so many times."""

        def has_said():
            has_ended = self.process.poll() is not None
            found = self.log.count(text) >= times
            assert found or not has_ended, f"It ended without saying {text!r}:\n{self.log}"
            return found

        wait_for(has_said, lambda: f"{text!r} in:\n{self.log}")


class Mosquitto(Process):
    """A broker on a free loopback port, with mosquitto's defaults but for these config lines."""

    def __init__(self, *settings, anonymous=True):
        if MOSQUITTO is None:
            pytest.skip("mosquitto is not installed")
        super().__init__([MOSQUITTO, "-c"])
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = [
            f"user {getpass.getuser()}",
            f"persistence_location {self.folder}/",
            f"allow_anonymous {str(anonymous).lower()}",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
            *settings,
        ]
        (self.folder / "conf").write_text("\n".join(lines) + "\n")
        self.line.append(str(self.folder / "conf"))

    def start(self):
        starts = self.log.count(" running") if (self.folder / "log").exists() else 0
        super().start()
        self.says(" running", starts + 1)
        return self


class Daemon(Process):
    """`flowpath-edge serve` on a broker or a URL. With `ready`, a start waits until it serves."""

    def __init__(self, broker, *arguments, ready=True, **options):
        self.ready, self.metrics_port = ready, free_port()
        url = getattr(broker, "url", broker)
        line = [sys.executable, "-m", "flowpath_edge", "serve", "--broker", url, *arguments]
        super().__init__([*line, "--metrics", self.metrics_port], **options)

    def start(self):
        starts = self.log.count("Serving") if (self.folder / "log").exists() else 0
        super().start()
        if self.ready:
            self.says("Serving", starts + 1)
        return self

    def metrics(self):
        """Return each sample by its name and labels, without the prefix flowpath_."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=DEADLINE) as page:
            lines = page.read().decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name.removeprefix("flowpath_"): float(value) for name, _, value in samples}

    def counts(self, name, least=1):
        """Wait until a metric has reached a value, and return them all."""
        wait_for(lambda: self.metrics().get(name, 0) >= least, lambda: f"{name}: {self.metrics()}")
        return self.metrics()


class Client:
    """Publishes, and keeps what it hears on `topics`, at QoS 1 and across a broker's restart."""

    def __init__(self, broker, *topics, login=None):
        self.heard, self.arrivals, self._last, self._is_subscribed = [], [], None, False
        wanted = [(topic, 1) for topic in topics or ("flowpath/activity/#", "flowpath/status/#")]
        name = f"test-{os.urandom(6).hex()}"
        self.mqtt = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=False)
        self.mqtt.on_connect = lambda client, *_: client.subscribe(wanted)
        self.mqtt.on_subscribe = lambda *_: setattr(self, "_is_subscribed", True)
        self.mqtt.on_message = self._take
        self.mqtt.reconnect_delay_set(1, 1)
        if login:
            self.mqtt.username_pw_set(*login)
        self.mqtt.connect("127.0.0.1", broker.port)
        self.mqtt.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self):
        self.mqtt.loop_start()
        wait_for(lambda: self._is_subscribed, "the subscription")
        return self

    def __exit__(self, *_):
        self.mqtt.disconnect()
        self.mqtt.loop_stop()

    def _take(self, _, __, message):
        self.arrivals.append(time.time())
        self.heard.append((message.topic, message.payload))

    def publish(self, topic, payload, retain=False):
        self._last = self.mqtt.publish(topic, payload, qos=1, retain=retain)
        if self._last.mid % 500 == 0:
            self.deliver()

    def deliver(self):
        """Wait until the broker has all that was published."""
        self._last.wait_for_publish(DEADLINE)

    def send(self, stream, messages):
        """Deliver what `tests.support.messages` gives."""
        for message in messages:
            self.publish(f"flowpath/readings/{stream}/{message.sensor}", message.payload)
        self.deliver()

    def payloads(self, prefix):
        return [payload for topic, payload in self.heard[:] if topic.startswith(prefix)]

    def labels(self, stream):
        topic = f"flowpath/activity/{stream}"
        return [json.loads(payload) for name, payload in self.heard[:] if name == topic]

    def labels_until(self, stream, time):
        """Wait for a stream's label of this time or later, and return all but wall-clock ones."""
        wait_for(
            lambda: any(label["time"] >= time - 1e-3 for label in self.labels(stream)[-2:]),
            lambda: f"a label of {stream} at {time}; the last were {self.labels(stream)[-2:]}",
        )
        return [x for x in self.labels(stream) if x.get("reason") != "no message is arriving"]


def assert_same_labels(found, expected):
    """Compare label messages as dicts. Confidence may differ by rounding."""
    assert [{**x, "confidence": 0} for x in found] == [{**x, "confidence": 0} for x in expected]
    assert [x["confidence"] for x in found] == pytest.approx(
        [x["confidence"] for x in expected], abs=2e-3
    )
