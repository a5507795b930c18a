"""Counts what is dropped, and says so in the log without flooding it."""

import logging
from collections import Counter

from flowpath_edge.errors import quoted

log = logging.getLogger(__name__)

# In each period, a cause is logged once for a stream, and for so many streams at most.
PERIOD = 60.0
STREAMS_PER_CAUSE = 10
# Remarks that are made once are remembered. Past this many, no new one is made.
REMARKS = 1000


class Tally:
    """Every message received is either used or in `dropped`.

    `discarded` counts readings of used messages that went into no label.
    """

    def __init__(self) -> None:
        self.received = 0
        self.dropped: Counter[str] = Counter()
        self.discarded: Counter[str] = Counter()
        self.now = 0.0
        self._period_start = 0.0
        self._logged: dict[str, set[str]] = {}
        self._remarks: set[str] = set()

    @property
    def used(self) -> int:
        return self.received - self.dropped.total()

    def drop(self, stream: str, cause: str, detail: str) -> None:
        self.dropped[cause] += 1
        self.warn(stream, cause, f"dropped a message ({cause}): {detail}")

    def discard(self, stream: str, cause: str, readings: int, detail: str) -> None:
        self.discarded[cause] += readings
        self.warn(stream, cause, f"dropped {readings} readings ({cause}): {detail}")

    def warn(self, stream: str, cause: str, text: str) -> None:
        if self.now - self._period_start > PERIOD:
            self._period_start, self._logged = self.now, {}
        logged = self._logged.setdefault(cause, set())
        if stream not in logged and len(logged) < STREAMS_PER_CAUSE:
            logged.add(stream)
            log.warning("Stream %s: %s", quoted(stream), text)

    def remark(self, text: str) -> None:
        """Say something once."""
        if text not in self._remarks and len(self._remarks) < REMARKS:
            self._remarks.add(text)
            log.warning("%s", text)
