"""One client's connection to a broker, driven by its owner's loop: wait, read, write.

It connects again with back-off, subscribes again, and sends again what was not acknowledged. Each
attempt has a new paho client, so all that must outlive a connection is kept here.
"""

import logging
import math
import secrets
import select
import ssl
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from paho.mqtt.client import ConnectFlags, DisconnectFlags, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from flowpath_edge.daemon.broker import PASSWORD_VARIABLE, Broker
from flowpath_edge.daemon.wire import CHUNK, Incoming, WiredClient
from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.payloads import LARGEST_PAYLOAD

log = logging.getLogger(__name__)

# Seconds.
KEEPALIVE = 20
FIRST_RETRY, SLOWEST_RETRY = 0.1, 5.0
ACKNOWLEDGE_WITHIN, COMPLAIN_EVERY = 10.0, 60.0
# Some MQTT 3.1.1 brokers misread an MQTT 5 greeting, and wait for more of it.
ANSWER_WITHIN = 2.0
# The most that MQTT 5 allows. With fewer in flight, the rest of a burst would wait in the
# broker's queue, which by default is far too short for it.
RECEIVE_MAXIMUM = 65_535
# An MQTT 5 broker keeps anything larger from us. Payloads between the two limits are counted.
LARGEST_PACKET = 16 * LARGEST_PAYLOAD
# Our own messages in flight, unless the broker asks for fewer.
WINDOW = 10_000


class Outgoing(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False


def new_client_id() -> str:
    return f"flowpath-{secrets.token_hex(6)}"


def _properties(packet: int, **values: int) -> Properties:
    properties = Properties(packet)
    for name, value in values.items():
        setattr(properties, name, value)
    return properties


class Connection:
    """`keep` is the seconds for which the broker should queue our messages while we are away.

    MQTT 3.1.1 can only ask for that for ever, so there it is asked only with a `client_id`.
    Until it has once been `ready`, a refusal raises `FlowPathError`, and so does a broker that is
    down, unless it is `patient`. From then on trouble is logged, and it tries again for ever.
    """

    def __init__(
        self,
        broker: Broker,
        topics: Iterable[str] = (),
        on_message: Callable[[Any, Any, Incoming], None] | None = None,
        *,
        client_id: str | None = None,
        keep: int = 0,
        will: Outgoing | None = None,
        patient: bool = False,
        on_ready: Callable[[], None] = lambda: None,
    ) -> None:
        self.broker, self.address = broker, broker.address()
        self.client_id = client_id or new_client_id()
        self.outbox: deque[Outgoing] = deque()
        self.topics = set(topics)
        # Subscriptions that the broker may still hold, and should not.
        self.former_topics: set[str] = set()
        self.ready = False
        self.connections = 0
        self.refused = 0
        self.refusal = ""
        self._on_message, self._on_ready = on_message, on_ready
        self._keep, self._will, self._patient = keep, will, patient
        self._client: WiredClient | None = None
        self._in_flight: OrderedDict[int, Outgoing] = OrderedDict()
        self._acknowledged = 0.0
        self._asked: dict[int | None, list[str]] = {}
        self._window = 0
        self._clean, self._is_known = not keep, client_id is not None
        self._is_old, self._knows_five = broker.protocol == "3.1.1", False
        self._verdict: FlowPathError | None = None
        self._answer_by = math.inf
        self._ready_since, self._retry_at, self._delay = 0.0, 0.0, FIRST_RETRY
        self._complaints: dict[str, float] = {}
        broker.login(), broker.tls()

    @property
    def undelivered(self) -> int:
        return len(self.outbox) + len(self._in_flight)

    @property
    def can_nap(self) -> bool:
        """Whether nothing is held up if the socket is left alone for a moment.

        An MQTT 3.1.1 broker stops sending when a few messages are unacknowledged.
        """
        return not (self._is_old or self.outbox)

    def subscribe(self, topics: Iterable[str]) -> None:
        """Listen to these topics from now on, and to no others."""
        before, self.topics = self.topics, set(topics)
        self.former_topics = (self.former_topics | before) - self.topics
        if self._window:
            self._ask_for(self.topics - before)

    def wait(self, seconds: float, *others: int) -> None:
        """Sleep until there is something to do, or one of the other descriptors can be read."""
        readers, writers = list(others), []
        if self._client is None:
            seconds = min(seconds, self._retry_at - time.monotonic())
        elif self._client.wire.has_more:
            return
        else:
            seconds = min(seconds, self._answer_by - time.monotonic())
            readers.append(self._client.wire.fileno())
            writers = readers[-1:] if self._client.wire.unsent else []
        select.select(readers, writers, [], max(min(seconds, KEEPALIVE / 4), 0))

    def read(self, seconds: float) -> bool:
        """Hand over messages for about this long at most, and return whether none is left."""
        now = time.monotonic()
        if self._client is None and now >= self._retry_at:
            self._connect()
        client, end, is_drained = self._client, now + seconds, True
        while client is not None and client is self._client and client.wire.fill():
            wire, loop_read = client.wire, client.loop_read
            while not loop_read() and wire.unread and client is self._client:
                pass
            self.write()
            if time.monotonic() > end:
                is_drained = False
                break
        if not (self._in_flight and is_drained):
            self._acknowledged = now
        elif now - self._acknowledged > ACKNOWLEDGE_WITHIN:
            self._complain(
                f"The broker {self.address} acknowledges nothing. Connecting anew.", "mute"
            )
            self.close()
        if self._client and now > self._answer_by:
            self._client.wire.close()
            self._may_fall_back()
        if self._client:
            self._client.loop_misc()
            self.write()
        if verdict := self._verdict:
            self._verdict = None
            if not self.connections:
                raise verdict
            self._complain(str(verdict))
        return is_drained

    def write(self) -> None:
        """Send acknowledgements, and as much of the outbox as the broker will take."""
        if (client := self._client) is None:
            return
        outbox, in_flight, unsent = self.outbox, self._in_flight, client.wire.unsent
        while outbox or unsent or client.want_write():
            while outbox and len(in_flight) < self._window and len(unsent) < CHUNK:
                message = outbox.popleft()
                mid = client.publish(*message).mid
                if message.qos:
                    if not in_flight:
                        self._acknowledged = time.monotonic()
                    in_flight[mid] = message
            client.loop_write()
            client.wire.flush()
            if unsent or not outbox or len(in_flight) >= self._window:
                return

    def turn(self, seconds: float, *others: int) -> None:
        """Do one round of everything, for an owner with nothing else to do."""
        self.write()
        self.wait(seconds, *others)
        self.read(0.05)

    def stop_taking(self) -> None:
        """Leave all further messages unacknowledged, for the broker to deliver to our next run."""
        self._on_message = None
        if self._client:
            self._client.on_message = None
            self._client.manual_ack_set(True)

    def drop_queue(self) -> None:
        """Have the broker forget all that it holds for us, by starting a clean session."""
        self.close()
        self._clean, self._retry_at = True, 0.0

    def close(self, *, forget: bool = False) -> None:
        """Disconnect, and leave what is undelivered in the outbox. `forget` ends the session."""
        if client := self._client:
            self._let_go()
            ending = _properties(PacketTypes.DISCONNECT, SessionExpiryInterval=0)
            client.on_disconnect = None
            client.disconnect(properties=ending if forget and not self._is_old else None)
            client.loop_write()

    def _connect(self) -> None:
        client = WiredClient(
            CallbackAPIVersion.VERSION2,
            self.client_id,
            clean_session=(self._clean or not self._is_known) if self._is_old else None,
            protocol=MQTTv311 if self._is_old else MQTTv5,
            reconnect_on_failure=False,
        )
        client.max_inflight_messages = 0
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_subscribe = self._subscribed
        client.on_message = self._on_message  # type: ignore[assignment]
        client.on_ack = self._answered
        client.manual_ack_set(self._on_message is None)
        if self._will:
            client.will_set(*self._will)
        options: dict[str, Any] = {}
        if not self._is_old:
            options["clean_start"] = self._clean
            options["properties"] = _properties(
                PacketTypes.CONNECT,
                SessionExpiryInterval=self._keep,
                ReceiveMaximum=RECEIVE_MAXIMUM,
                MaximumPacketSize=LARGEST_PACKET,
            )
        try:
            client.username_pw_set(*self.broker.login())
            if context := self.broker.tls():
                client.tls_set_context(context)
            client.connect(self.address.host, self.address.port, KEEPALIVE, **options)
        except FlowPathError as error:
            self._verdict = error
            self._back_off()
        except OSError as error:
            self._failed(error)
        else:
            # With this callback set, paho queues its packets until `loop_write`.
            client.on_socket_register_write = lambda *_: None
            self._client = client
            if self.broker.protocol == "auto" and not (self._is_old or self._knows_five):
                self._answer_by = time.monotonic() + ANSWER_WITHIN
            self.write()

    def _connected(
        self, client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, offer: Any
    ) -> None:
        if reason == "Unsupported protocol version" and self._may_fall_back():
            return
        if reason.is_failure:
            text = f"The broker {self.address} refused the connection: {reason}."
            if reason in ("Not authorized", "Bad user name or password"):
                self._verdict = FlowPathError(
                    f"{text} Check the user name, and the password in password_file or "
                    f"{PASSWORD_VARIABLE}."
                )
            else:
                self._unreachable(f"{text} Its log may say why.")
            self._let_go()
            self._back_off()
            return
        self._answer_by, self._knows_five = math.inf, not self._is_old
        was_clean, self._clean = self._clean, not self._keep
        if self._is_old and self._is_known and was_clean and self._keep:
            # In MQTT 3.1.1, a session that starts clean also ends with its connection.
            self.close()
            return
        self._window = min(WINDOW, getattr(offer, "ReceiveMaximum", WINDOW))
        self._ask_for(self.topics)

    def _ask_for(self, topics: set[str]) -> None:
        assert self._client
        if self.former_topics:
            self._client.unsubscribe(sorted(self.former_topics))
        if topics:
            _, mid = self._client.subscribe([(topic, 1) for topic in sorted(topics)])
            self._asked[mid] = sorted(topics)
        elif not self._asked:
            self._become_ready()

    def _subscribed(
        self, client: Any, _: Any, mid: int, reasons: list[ReasonCode], __: Any
    ) -> None:
        answers = zip(self._asked.pop(mid, ()), reasons, strict=False)
        if refused := [f"{topic!r} ({reason})" for topic, reason in answers if reason.is_failure]:
            self._verdict = FlowPathError(
                f"The broker {self.address} refused the subscription to {', '.join(refused[:5])}. "
                "Let this user read that topic in the broker's access rules."
            )
        self.former_topics = set()
        if self.connections or not refused:
            self._become_ready()

    def _become_ready(self) -> None:
        if not self.ready:
            self.ready = True
            self.connections += 1
            self._ready_since = time.monotonic()
            self._on_ready()

    def _answered(self, mid: int, refusal: ReasonCode | None) -> None:
        """An acknowledgement covers the messages before it, whose own a broker may have dropped."""
        if mid not in self._in_flight or self._client is None:
            return
        self._acknowledged = time.monotonic()
        earlier, message = self._in_flight.popitem(last=False)
        while earlier != mid:
            self._client.forget(earlier)
            earlier, message = self._in_flight.popitem(last=False)
        if refusal is not None:
            self.refused += 1
            self.refusal = (
                f"The broker {self.address} refused a message on {message.topic!r}: {refusal}. "
                "Let this user write to that topic in the broker's access rules."
            )
            if self._patient:
                self._complain(self.refusal, "refused")

    def _disconnected(
        self, client: Any, _: Any, flags: DisconnectFlags, reason: ReasonCode, __: Any
    ) -> None:
        if self._client is None:
            return
        wire = self._client.wire
        was_accepted, error = self._window > 0, wire.error
        if self.ready and time.monotonic() - self._ready_since > SLOWEST_RETRY:
            self._delay = FIRST_RETRY
        if not (was_accepted or isinstance(error, ssl.SSLError)) and self._may_fall_back():
            return
        self._let_go()
        if was_accepted:
            cause = error or ("it closed the connection" if wire.ended else reason)
            self._complaints.pop("unreachable", None)
            self._complain(f"Lost the broker {self.address} ({cause}). Trying again.", "lost")
            self._back_off()
        else:
            mute = ConnectionError("it gives no MQTT answer, as a port for TLS would not")
            self._failed(error if isinstance(error, ssl.SSLError) else mute)

    def _may_fall_back(self) -> bool:
        """Try MQTT 3.1.1 at once, if this attempt was with 5 and the choice is ours."""
        if self._is_old or self.broker.protocol != "auto":
            return False
        self._let_go()
        self._is_old, self._retry_at = True, 0.0
        return True

    def _failed(self, error: OSError) -> None:
        if isinstance(error, ssl.SSLCertVerificationError):
            self._verdict = FlowPathError(
                f"The certificate of the broker {self.address} is not trusted: "
                f"{error.verify_message.rstrip('.')}. Set ca_file to the authority that signed "
                "it, and use a host name that it holds."
            )
        elif isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            self._verdict = FlowPathError(
                f"TLS with the broker {self.address} failed: {error.reason or error}. Check that "
                "the port is for TLS, and that cert_file and key_file are ones it accepts."
            )
        else:
            self._unreachable(
                f"The broker {self.address} cannot be reached: {error.strerror or error}. "
                "Check that it runs, and the URL."
            )
        self._back_off()

    def _unreachable(self, text: str) -> None:
        if self._patient or self.connections:
            self._complain(f"{text} Trying again.", "unreachable")
        else:
            self._verdict = FlowPathError(text)

    def _let_go(self) -> None:
        self.outbox.extendleft(reversed(self._in_flight.values()))
        self._in_flight.clear()
        self._asked.clear()
        self._client, self._window, self.ready, self._answer_by = None, 0, False, math.inf

    def _back_off(self) -> None:
        self._is_old = self.broker.protocol == "3.1.1"
        self._retry_at = time.monotonic() + self._delay
        self._delay = min(1.5 * self._delay, SLOWEST_RETRY)

    def _complain(self, text: str, kind: str = "verdict") -> None:
        now = time.monotonic()
        if now >= self._complaints.get(kind, now):
            self._complaints[kind] = now + COMPLAIN_EVERY
            log.warning("%s", text)
