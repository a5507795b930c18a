"""The daemon's loop, on one thread: wait, read the socket, decode, label, publish."""

import logging
import secrets
import time
from collections.abc import Callable
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessage

from flowpath_edge.daemon.changes import Changes
from flowpath_edge.daemon.connection import Connection, Outgoing
from flowpath_edge.daemon.inbox import Inbox
from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.signals import Signals
from flowpath_edge.daemon.topics import ACTIVITY, STATUS
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.tally import Tally

log = logging.getLogger(__name__)

READ_FOR, DECODE_FOR = 0.03, 0.015


class Daemon:
    def __init__(self, read_settings: Callable[[], Settings]) -> None:
        self.signals = Signals()
        self.settings = settings = read_settings()
        self.tally = Tally()
        self.router = Router(settings, self.tally)
        self.inbox = Inbox(settings.limits.inbox_megabytes << 20, self._shed)
        self.changes = Changes(settings.heartbeat)
        self.status = STATUS + (settings.name or f"flowpath-{secrets.token_hex(6)}")
        self.connection = Connection(
            settings.broker,
            settings.topics(),
            self._take,
            will=Outgoing(self.status, b"offline", retain=True),
            patient=True,
            on_ready=self._greet,
        )

    def run(self) -> None:
        connection = self.connection
        while not self.signals.stop:
            is_busy = self.inbox.size or self.router.busy
            connection.wait(0 if is_busy else 0.25, self.signals.descriptor)
            connection.read(READ_FOR)
            now = time.monotonic()
            self.router.set_host(time.time() - now)
            for stream, messages in self.inbox.turns():
                receive = self.router.pipeline(stream).receive
                for sensor, payload in messages:
                    receive(stream, sensor, payload, now)
                if time.monotonic() - now > DECODE_FOR:
                    break
            self._publish(self.router.advance(now))
            connection.write()
        connection.stop_taking()
        self._publish(self.router.flush())
        connection.outbox.append(Outgoing(self.status, b"offline", retain=True))
        end = time.monotonic() + 5
        while connection.ready and connection.undelivered and time.monotonic() < end:
            connection.turn(0.1)
        connection.close()

    def _greet(self) -> None:
        log.info("Serving on %s.", self.connection.address)
        self.connection.outbox.appendleft(Outgoing(self.status, b"online", retain=True))

    def _take(self, client: Any, _: Any, message: MQTTMessage) -> None:
        if route := self.router.route(message.topic, message.retain):
            self.inbox.add(*route, message.payload)

    def _shed(self, stream: str) -> None:
        self.router.drop(stream, "shed", "messages come faster than they can be labelled")

    def _publish(self, labels: list[Label]) -> None:
        for label in labels if self.settings.emit == "steps" else self.changes.among(labels):
            self.connection.outbox.append(
                Outgoing(ACTIVITY + label.stream, msgspec.json.encode(label))
            )
