"""Tells an overload from a backlog. In both, messages wait, but only in one do streams lose time.

A backlog, from a restart or a recording played fast, is labelled faster than real time. It will
end, so all of it is kept. A stream that is labelled more slowly than real time only gets later.
"""

from typing import NamedTuple

from flowpath_edge.daemon.router import Router
from flowpath_edge.readings.recording import SECOND

# Seconds that a stream may lose before what waits for it is dropped.
MOST_LOST = 2.5
LOOK_EVERY = 0.25
# Seconds that one look may add, so that a single pause of a sender decides nothing.
LARGEST_LOSS = 1.0


class _Seen(NamedTuple):
    heard: float
    frontiers: list[int | None]
    lost: float


class Overload:
    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}
        self._looked: float | None = None

    def forget(self) -> None:
        """Start anew: nothing waits now, or the daemon itself has stood still."""
        self._seen, self._looked = {}, None

    def losers(self, router: Router, now: float) -> list[str]:
        """Return the streams that have lost too much time. Call it while messages wait."""
        since = self._looked = self._looked or now
        if now - since < LOOK_EVERY:
            return []
        self._looked, losers = now, []
        before, self._seen = self._seen, {}
        for stream in router.streams():
            clock = stream.clock
            seen = before.get(clock.stream)
            if clock.heard < since:
                if seen:
                    self._seen[clock.stream] = seen
                continue
            frontiers, lost = [link.frontier for link in clock.links], 0.0
            if seen:
                pairs = zip(seen.frontiers, frontiers, strict=True)
                gained = max((new - old for old, new in pairs if old and new), default=0) / SECOND
                if gained <= 0:
                    self._seen[clock.stream] = seen._replace(frontiers=frontiers)
                    continue
                lost = max(seen.lost + min(clock.heard - seen.heard - gained, LARGEST_LOSS), 0.0)
            if lost > MOST_LOST:
                losers.append(clock.stream)
            else:
                self._seen[clock.stream] = _Seen(clock.heard, frontiers, lost)
        return losers
