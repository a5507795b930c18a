"""Each wearer as a Home Assistant device, by MQTT discovery, and what they are doing now.

Automations act on a state as soon as it comes. So only a label of the last few seconds is ever
sent, at QoS 0 and not retained, and no state waits in a queue.
"""

import math
import re
import zlib
from collections import deque
from typing import Any

import msgspec

from flowpath_edge.daemon.connection import Outgoing
from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.topics import CURRENT
from flowpath_edge.pipeline.episodes import OFFLINE, UNSURE, state
from flowpath_edge.pipeline.labels import UNWORN, Label

# Seconds: between looks at the labels, between a wearer's states at least, and at most.
LOOK_EVERY, APART, REPEAT_AFTER = 0.25, 1.0, 10.0
# Seconds. A label is current if it is this young when made, and stays so for the longest wait.
CURRENT_WITHIN, CURRENT_FOR = 5.0, 22.0
# Home Assistant drops a state that is not repeated for so many seconds.
EXPIRE_AFTER = 30
# Percent. Home Assistant stores every change, so small ones wait for the repeat.
WORTH_SENDING = 10
# Each wearer leaves a retained message, and senders choose the names.
MOST_WEARERS = 1000


class Current(msgspec.Struct):
    """The state message. `confidence` is in percent."""

    activity: str | None = None
    confidence: int | None = None
    availability: str = "offline"


class _Wearer(msgspec.Struct):
    label: Label | None = None
    current_until: float = -math.inf
    announced: bool = False
    sent: Current | None = None
    sent_at: float = -math.inf


class HomeAssistant:
    """`status` is the daemon's own status topic."""

    def __init__(self, status: str) -> None:
        self._status = status
        self._wearers: dict[str, _Wearer] = {}
        self._looked = -math.inf

    @staticmethod
    def topics(settings: Settings) -> list[str]:
        return [f"{settings.discovery_prefix}/status"] if settings.home_assistant else []

    def hear(self, payload: bytes) -> None:
        """Take Home Assistant's own status."""
        if payload == b"online":
            self.start_anew(deque())

    def start_anew(self, outbox: deque[Outgoing]) -> None:
        """Announce everyone again, judge their labels anew, and drop states that were not sent."""
        for wearer in self._wearers.values():
            wearer.announced, wearer.sent, wearer.label = False, None, None
        if self._wearers:
            kept = [one for one in outbox if not one.topic.startswith(CURRENT)]
            outbox.clear()
            outbox.extend(kept)

    def news(self, router: Router, latest: dict[str, Label], now: float) -> list[Outgoing]:
        """Return the messages that are due, given each stream's latest label."""
        if now - self._looked < LOOK_EVERY:
            return []
        self._looked, news = now, []
        for stream, label in latest.items():
            wearer = self._wearers.get(stream)
            if wearer and wearer.label is label:
                continue
            is_current = state(label) != OFFLINE and abs(router.age(label, now)) < CURRENT_WITHIN
            if wearer is None and is_current:
                wearer = self._admit(router, stream)
            if wearer:
                wearer.label, wearer.current_until = label, now + CURRENT_FOR * is_current
        for stream, wearer in self._wearers.items():
            if now - wearer.sent_at >= APART and (
                message := self._due(router, stream, wearer, now)
            ):
                wearer.sent_at = now
                news.append(message)
        return news

    def _admit(self, router: Router, stream: str) -> _Wearer | None:
        if len(self._wearers) < MOST_WEARERS:
            return self._wearers.setdefault(stream, _Wearer())
        router.tally.remark(f"Home Assistant gets only the first {MOST_WEARERS} wearers.")
        return None

    def _due(self, router: Router, stream: str, wearer: _Wearer, now: float) -> Outgoing | None:
        """A state follows its announcement a second later, when Home Assistant has subscribed."""
        if not router.settings.serves(stream):
            return None
        if not wearer.announced:
            wearer.announced = True
            return self._announcement(router, stream)
        label, sent, current = wearer.label, wearer.sent, Current()
        if label and now < wearer.current_until:
            confidence = None if label.label is None else round(100 * label.confidence)
            current = Current(state(label), confidence, "online")
        if sent and sent.activity == current.activity:
            moved = abs((sent.confidence or 0) - (current.confidence or 0))
            if moved < WORTH_SENDING and (now - wearer.sent_at < REPEAT_AFTER or not sent.activity):
                return None
        wearer.sent = current
        return Outgoing(CURRENT + stream, msgspec.json.encode(current), 0)

    def _announcement(self, router: Router, stream: str) -> Outgoing:
        key = f"flowpath_{re.sub(r'[^a-z0-9]', '_', stream.lower())[:40]}"
        key += f"_{zlib.crc32(stream.encode()):08x}"
        daemon, heard = {"topic": self._status}, "{{ value_json.availability }}"
        labelled = {
            "platform": "sensor",
            "expire_after": EXPIRE_AFTER,
            "availability": [daemon, {"topic": CURRENT + stream, "value_template": heard}],
            "availability_mode": "all",
        }
        components: dict[str, dict[str, Any]] = {
            "activity": {
                **labelled,
                "device_class": "enum",
                "options": [
                    *dict.fromkeys([*router.pipeline(stream).manifest.classes, UNSURE, UNWORN])
                ],
                "icon": "mdi:walk",
            },
            "confidence": {**labelled, "unit_of_measurement": "%", "entity_category": "diagnostic"},
            "availability": {
                "platform": "binary_sensor",
                "device_class": "connectivity",
                "payload_on": "online",
                "payload_off": "offline",
                "availability": [daemon],
                "entity_category": "diagnostic",
            },
        }
        for name, component in components.items():
            component["name"], component["unique_id"] = name.title(), f"{key}_{name}"
            component["value_template"] = "{{ value_json." + name + " }}"
        config = {
            "device": {"identifiers": [key], "name": stream, "model": "Wearer"},
            "origin": {"name": "flowpath-edge"},
            "state_topic": CURRENT + stream,
            "components": components,
        }
        topic = f"{router.settings.discovery_prefix}/device/{key}/config"
        return Outgoing(topic, msgspec.json.encode(config), retain=True)
