"""Tells an overload from a backlog. In both, messages wait, but only in one do streams lose time.

A backlog, from a restart or a recording played fast, is labelled faster than real time. It will
end, so all of it is kept. A stream that is labelled more slowly than real time only gets later.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from flowpath_edge.pipeline.clock import Clock
from flowpath_edge.readings.recording import SECOND

# Seconds that a stream may lose before what waits for it is dropped, and between looks.
MOST_LOST, LOOK_EVERY = 2.5, 0.25
# A sender that pauses loses time once. A stream that loses it alone must do so this often in a row.
LOSSES = 3


class _Seen(NamedTuple):
    """When a stream's time last moved, where to, and the seconds it has lost since its best."""

    heard: float
    frontiers: list[int | None]
    lost: float = 0.0
    losses: int = 0
    # Stream time over real time, when it last moved.
    pace: float = 1.0

    @property
    def is_late(self) -> bool:
        """Whether it has lost too much and goes on losing, or is well on its way there."""
        return self.lost > (MOST_LOST / 2 if self.pace < 0.25 else MOST_LOST) and self.pace < 1

    def after(self, heard: float, frontiers: list[int | None]) -> "_Seen":
        pairs = zip(self.frontiers, frontiers, strict=True)
        gained = max((new - old for old, new in pairs if old and new), default=0) / SECOND
        if gained <= 0:
            return _Seen(heard, frontiers, self.lost)
        took = heard - self.heard
        lost, losses = max(self.lost + took - gained, 0.0), self.losses + 1 if took > gained else 0
        return _Seen(heard, frontiers, lost, losses, gained / took)


class Overload:
    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}
        self._began: float | None = None
        self._looked = self._dropped = -math.inf

    def forget(self) -> None:
        """Start anew, as the daemon itself has stood still."""
        self._seen, self._began = {}, None

    def caught_up(self, now: float) -> None:
        """Note that nothing waits. Just after a drop that proves little, so the past is kept."""
        self._began = None
        if self._seen and now - self._dropped > 4 * MOST_LOST:
            self._seen = {}

    def losers(self, clocks: Iterable[Clock], now: float) -> list[str]:
        """Return the streams whose waiting messages should go. Call it while messages wait."""
        if self._began is None:
            self._began = self._looked = now
        if now - self._looked < LOOK_EVERY:
            return []
        before, self._seen, self._looked = self._seen, {}, now
        heard: dict[str, _Seen] = {}
        for clock in clocks:
            seen, frontiers = before.get(clock.stream), [link.frontier for link in clock.links]
            if seen and clock.heard > seen.heard:
                seen = heard[clock.stream] = seen.after(clock.heard, frontiers)
            if seen or not clock.offline:
                self._seen[clock.stream] = seen or _Seen(clock.heard, frontiers)
        if now - self._began < MOST_LOST:
            return []
        late = [name for name, seen in heard.items() if seen.is_late]
        if len(late) > max(len(heard) / 2, 1):
            self._began = self._dropped = now
            return list(self._seen)
        losers = [name for name in late if heard[name].losses >= LOSSES]
        self._dropped = now if losers else self._dropped
        return losers
