"""The MQTT topics, and the names that can stand in them."""

import re
from itertools import zip_longest

from flowpath_edge.errors import FlowPathError

OURS = "flowpath/"
READINGS = "flowpath/readings/"
LABELS = "flowpath/labels/"
ACTIVITY = "flowpath/activity/"
EPISODES = "flowpath/episodes/"
CURRENT = "flowpath/current/"
STATUS = "flowpath/status/"
REPORT = "flowpath/report/"
WATCH = "flowpath/watch"

# Characters. Names are kept for every stream, so a sender must not choose their size.
LONGEST_NAME = 200

# What splits or matches topics, and what MQTT lets a broker disconnect a client for.
_FORBIDDEN = re.compile("[/+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]")


def is_level(name: str) -> bool:
    return 0 < len(name) <= LONGEST_NAME and not _FORBIDDEN.search(name)


def level(name: str, kind: str) -> str:
    """Return the name of a stream, sensor or daemon if it can be one level of a topic."""
    if not is_level(name):
        raise FlowPathError(
            f"{name!r} cannot name a {kind} in an MQTT topic. Choose a name of 1 to "
            f"{LONGEST_NAME} characters with no /, +, # or control character."
        )
    return name


def widest(filters: set[str]) -> set[str]:
    """Leave out filters that another covers: a broker may deliver once for each that matches."""
    wide = [one for one in filters if "+" in one or (one.count("/") < 3 and "#" in one)]
    return {one for one in filters if not any(x != one and _covers(x, one) for x in wide)}


def _covers(wide: str, narrow: str) -> bool:
    for ours, theirs in zip_longest(wide.split("/"), narrow.split("/")):
        if ours == "#":
            return True
        if ours != theirs and (ours != "+" or theirs in ("#", None)):
            return False
    return True


def readings_topic(stream: str, sensor: str) -> str:
    """Return where a sensor publishes. The sensor named "" has no level of its own."""
    topic = READINGS + level(stream, "stream")
    return f"{topic}/{level(sensor, 'sensor')}" if sensor else topic
