"""One stream's time. Every change to it is made in this file.

Time moves only with readings. Each sensor has a frontier, the latest time that it has reached,
and steps may close up to the lowest frontier among the sensors that are still waited for. Waits
run in arrival time, and only while the stream is being heard. They decide when a step closes,
never what is in it.

A jump forward moves no frontier until further readings confirm it. A jump back is held until the
sensor returns to its old clock, or all sensors have followed it. Sensors whose lags (arrival less
own time) hold steady and disagree are on different clocks, and are mapped onto the stream's.

Arrival time and lags are in seconds. Every other time is in microseconds.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from flowpath_edge.errors import quoted
from flowpath_edge.pipeline.link import STEADY, TRUSTED, Link, runs, stamped
from flowpath_edge.pipeline.pending import Pending
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.payloads import Message
from flowpath_edge.readings.recording import SECOND

# Readings further apart than this are a jump.
JUMP = 2 * SECOND
# A jump of more than this must be followed by CONFIRMING of readings. A shorter one needs only one.
FAR, CONFIRMING = 60 * SECOND, SECOND
# A reading confirms a jump if it comes within this of it.
FOLLOWING = 3600 * SECOND
# A sensor must be this far back before its clock is followed with no steady lag to go by.
FAR_BACK = 10 * SECOND
HELD_MESSAGES = 2000
# Drift is corrected by this much at a time, so that the sensor never seems to be missing.
SLEW = SECOND // 4
# From the year 2001 on, a time is taken for a date, and not for a count since power-on.
DATES_FROM = 10**9 * SECOND

# Seconds that each sensor gets at a start or a resume.
GRACE = 2.2
# Seconds of silence, at least, after which a stream is offline.
OFFLINE_AFTER = 3.0
# A sensor that is heard but behind holds its stream up for one to two times this many seconds.
PATIENCE = 15.0

NEVER = -(1 << 62)


class Surroundings(NamedTuple):
    """What clocks act on. `drain` labels all that a slot has closed, and forgets its past."""

    pending: Pending
    tally: Tally
    rates: tuple[float, ...]
    drain: Callable[[int], None]


class Clock(msgspec.Struct):
    """`host` turns arrival time into UTC, as the host had it when the stream began.

    `is_open` says that `links` grows as sensors are heard, so that a start waits for any others.
    """

    stream: str
    slot: int
    links: list[Link]
    host: float
    is_open: bool = False
    frontier: int = NEVER
    # Steps before this have been labelled. Steps before `floor` may be, whoever is behind.
    closed: int = NEVER
    floor: int = NEVER
    mark: int = NEVER
    marked: float = 0.0
    started: float = 0.0
    heard: float = -math.inf
    offline: bool = True
    # Arrival less stream time, when it last held steady.
    lag: float | None = None

    def receive(self, link: Link, message: Message, arrival: float, world: Surroundings) -> None:
        silence = arrival - link.heard
        if self.offline or link.awaited or arrival - self.heard > link.rhythm + 0.1:
            self._extend_waits(link, arrival)
        self.heard = link.heard = arrival
        link.readings += message.block.shape[1]
        if link.lacks_times(message):
            message = self._stamp(link, message, silence, world)
        else:
            link.by_arrival = False
        if message.last - message.first <= JUMP:
            self._place(link, message, silence, world)
        else:
            for run in runs(message, JUMP):
                self._place(link, run, silence, world)
                silence = 0.0
        if link.watch_lag(message.last, arrival) and not self._agrees(link):
            self._align(world)
        if arrival - self.marked > PATIENCE:
            self.floor, self.mark = max(self.floor, self.mark), self.frontier
            self.marked = arrival

    def horizon(self) -> int:
        """Return the time up to which steps may close."""
        limit = self.frontier
        for link in self.links:
            if link.deadline > self.heard:
                reached = NEVER if link.frontier is None else link.frontier - int(link.disorder)
                if reached < limit:
                    limit = reached
            if link.behind and link.behind[0].first + link.offset >= self.closed:
                limit = min(limit, *(run.first + link.offset for run in link.behind))
        if self.closed == NEVER:
            may_be_misaligned = self.frontier - limit > JUMP
            wait = 1.5 * GRACE if may_be_misaligned else GRACE * self.is_open
            if self.heard - self.started < wait:
                return self.floor
        return limit if limit > self.floor else self.floor

    def origin(self) -> int:
        """Return a time before which a new stream has no reading that counts."""
        return min(link.base for link in self.links if link.frontier is not None) - FAR_BACK

    def is_silent(self, now: float) -> bool:
        silence = now - self.heard
        return silence > OFFLINE_AFTER and all(now > link.deadline for link in self.links)

    def stop_waiting(self, world: Surroundings) -> None:
        """Let steps close up to the latest reading."""
        if any(_has_gone_back(link) for link in self.links):
            self._follow_back(world)
        for link in self.links:
            if link.behind:
                self._let_go(link, len(link.behind), world)
        self.floor = self.frontier

    def expect_all(self, now: float) -> None:
        """Give every sensor its time to be heard, as at a start."""
        if self.closed == NEVER:
            self.started = now
        self.heard, self.marked, self.mark = now, now, NEVER
        for link in self.links:
            link.awaited, link.deadline = True, now + max(GRACE, link.wait)

    def _extend_waits(self, link: Link, arrival: float) -> None:
        if self.offline:
            self.expect_all(arrival)
            self.offline = False
        stalled = max(arrival - self.heard - link.rhythm, 0.0)
        for other in self.links:
            if other.deadline > self.heard:
                other.deadline += stalled
                if link.awaited and other.awaited:
                    other.deadline = max(other.deadline, arrival + GRACE)
        link.awaited = False

    def _stamp(self, link: Link, message: Message, silence: float, world: Surroundings) -> Message:
        if not link.by_arrival:
            link.by_arrival = True
            cause = "times too coarse to order its readings" if message.unit else "no times"
            world.tally.remark(
                f"Stream {quoted(self.stream)}: the sensor {quoted(link.name)} sends {cause}, "
                "so arrival time is used."
            )
        return stamped(message, link.heard + self.host, silence, world.rates[link.index])

    def _place(self, link: Link, run: Message, silence: float, world: Surroundings) -> None:
        """Take readings with no jump among them."""
        first, last = run.first + link.offset, run.last + link.offset
        if link.ahead:
            self._judge_jump(link, first, last, world)
        link.learn(first, last, silence)
        if link.frontier is not None:
            if last < link.frontier - JUMP - link.disorder:
                self._hold(link, run, world)
                return
            if link.behind:
                self._let_go(link, len(link.behind), world)
        world.pending.add(self.slot, link.index, run, link.offset)
        if link.frontier is None or last > link.frontier:
            link.deadline = link.heard + link.wait
        is_new_and_early = link.frontier is None and last < self.frontier - FAR_BACK
        if first <= self.frontier + JUMP and not is_new_and_early:
            self._reach(link, first, last)
            return
        start, end = link.ahead or (first, last)
        link.ahead = start, end = min(start, first), max(end, last)
        if self._confirms(start, end):
            link.ahead = None
            self._reach(link, start, end)

    def _confirms(self, start: int, end: int) -> bool:
        is_far = self.frontier != NEVER and start - self.frontier > FAR
        return end - start >= (CONFIRMING if is_far else 1)

    def _reach(self, link: Link, first: int, last: int) -> None:
        if (
            link.frontier is None
            or (first > link.frontier + JUMP and self.closed != NEVER)
            or first < link.base
        ):
            link.base = first
        if link.frontier is None or last > link.frontier:
            link.frontier = last
            if last > self.frontier:
                self.frontier = last

    def _judge_jump(self, link: Link, first: int, last: int, world: Surroundings) -> None:
        """Weigh a sensor's unconfirmed jump against its next readings."""
        assert link.ahead
        start, end = link.ahead
        is_among_the_rest = self.frontier - FAR_BACK <= end and start <= self.frontier + JUMP
        if not is_among_the_rest and start - JUMP <= first <= end + JUMP:
            return
        link.ahead = None
        if is_among_the_rest or end < first <= end + FOLLOWING:
            self._reach(link, start, end)
        elif abs(start - last) > FAR:
            count = world.pending.remove(self.slot, link.index, start, end)
            self._discard_strays(link, count, (start - last) / SECOND, world)

    def _discard_strays(self, link: Link, count: int, away: float, world: Surroundings) -> None:
        detail = f"{quoted(link.name)} stamped them {away:+.0f} s from its other readings"
        world.tally.discard(self.stream, "stray_time", count, detail)

    def _hold(self, link: Link, run: Message, world: Surroundings) -> None:
        if link.behind and abs(run.first - link.behind[-1].last) > FAR:
            self._let_go(link, len(link.behind), world)
        link.behind.append(run)
        if len(link.behind) > HELD_MESSAGES or len(link.behind) * len(run) > 100 * HELD_MESSAGES:
            self._let_go(link, (len(link.behind) + 1) // 2, world)
        others = (other for other in self.links if other is not link)
        if _has_gone_back(link) and all(o.behind or o.deadline <= self.heard for o in others):
            self._follow_back(world)

    def _let_go(self, link: Link, count: int, world: Surroundings) -> None:
        """Treat the oldest held messages as merely late."""
        assert link.frontier is not None
        for run in link.behind[:count]:
            away = run.last + link.offset - link.frontier
            if away < -FAR:
                self._discard_strays(link, len(run), away / SECOND, world)
            else:
                world.pending.add(self.slot, link.index, run, link.offset)
        del link.behind[:count]

    def _follow_back(self, world: Surroundings) -> None:
        """Go on from the held readings: at their date, or else from where the stream had got to."""
        gone = [link for link in self.links if link.behind]
        if dated := [link for link in gone if link.behind[0].first >= DATES_FROM]:
            self.lag = None
            self._restart({link.index: 0 for link in dated}, world)
            return
        reached = max(link.behind[-1].last + link.offset for link in gone)
        earliest = min(link.behind[0].first + link.offset for link in gone)
        by = self.frontier - earliest
        if self.lag is not None:
            by = max(by, round((self.heard - self.lag) * SECOND) - reached)
        for link in gone:
            self._map(link, link.offset + by, world)

    def _restart(self, offsets: dict[int, int], world: Surroundings) -> None:
        """Finish the present timeline, and begin an earlier one with these sensors' offsets."""
        self.floor = self.frontier
        world.drain(self.slot)
        self.frontier = self.closed = self.floor = NEVER
        self.expect_all(self.heard)
        for link in self.links:
            link.frontier, link.offset = None, offsets.get(link.index, link.offset)
            link.forget_order()
        for link in self.links:
            self._release(link, world)
        world.tally.warn(self.stream, "clock_set", "its clock went back, and is followed")

    def _release(self, link: Link, world: Surroundings) -> None:
        held, link.behind = link.behind, []
        for run in held:
            world.pending.add(self.slot, link.index, run, link.offset)
            self._reach(link, run.first + link.offset, run.last + link.offset)
            link.deadline = self.heard + link.wait

    def _map(self, link: Link, offset: int, world: Surroundings) -> None:
        """Give a sensor another offset, for its readings since its last jump as well."""
        by, link.offset = offset - link.offset, offset
        if link.behind:
            world.pending.remove(self.slot, link.index, link.behind[0].first + offset, -NEVER)
            link.frontier = None
            self._release(link, world)
        elif link.frontier is not None:
            world.pending.shift(self.slot, link.index, link.base, by)
            link.frontier, link.base = link.frontier + by, link.base + by
        reached = (other.frontier for other in self.links if other.frontier is not None)
        self.frontier = max(reached, default=NEVER)
        self.floor, self.mark = min(self.floor, self.frontier), NEVER
        link.forget_order()
        if abs(by) > SECOND:
            text = f"the clock of {quoted(link.name)} is mapped by {offset / SECOND:+.1f} s"
            world.tally.warn(self.stream, "clock_mapped", text)

    def _agrees(self, link: Link) -> bool:
        """Return whether a sensor's own clock is plainly the stream's, with nothing to align."""
        is_plain = not (link.offset or link.behind)
        return is_plain and self.lag is not None and abs(link.lag - self.lag) < STEADY / 4

    def _align(self, world: Surroundings) -> None:
        """Choose the stream's clock, and map each sensor with a steady lag onto it."""
        live = [link for link in self.links if self.heard - link.heard <= max(link.wait, GRACE)]
        steady = sorted((link for link in live if link.steady), key=self._distance_from_host)
        tolerance = max(TRUSTED, 1.25 * max(link.rhythm for link in live))
        nearest, lag = steady[0], self.lag
        if lag is None or all(abs(_stream_lag(link) - lag) > tolerance for link in live):
            if _stays_behind(nearest):
                self._follow_back(world)
                return
            if self.closed == NEVER and len(steady) < len(live):
                return
            lag = _stream_lag(nearest)
        agreeing = [link for link in steady if abs(_stream_lag(link) - lag) <= tolerance]
        self.lag = lag = _stream_lag(agreeing[0]) if agreeing else lag
        is_dated = (self.heard - nearest.lag) * SECOND >= DATES_FROM
        if is_dated and self._distance_from_host(nearest) < abs(lag + self.host) - tolerance:
            self.lag = nearest.lag
        if self.closed > (self.heard - self.lag + tolerance) * SECOND:
            self._restart({o.index: _offset(o, self.lag, tolerance) for o in steady}, world)
            return
        for link in steady:
            offset = _offset(link, self.lag, tolerance)
            by = offset - link.offset
            if link.behind and not _stays_behind(link):
                self._let_go(link, len(link.behind), world)
            if abs(by) < 1.25 * tolerance * SECOND and not link.behind and self.closed != NEVER:
                by = max(-SLEW, min(by, SLEW))
            if abs(by) > STEADY * SECOND or link.behind:
                self._map(link, link.offset + by, world)

    def _distance_from_host(self, link: Link) -> float:
        return abs(link.lag + self.host)


def _stream_lag(link: Link) -> float:
    return (link.lag if link.steady else link.low) - link.offset / SECOND


def _offset(link: Link, lag: float, tolerance: float) -> int:
    """Return the offset that gives a sensor this lag. One that is in doubt is left as it is."""
    apart = link.lag - lag
    trusted = abs(apart) <= (tolerance / 2 if link.offset else tolerance)
    return 0 if trusted else round(apart * SECOND)


def _stays_behind(link: Link) -> bool:
    """Return whether a sensor's steady lag is that of its held messages."""
    return (
        bool(link.behind) and abs(link.heard - link.behind[-1].last / SECOND - link.lag) < TRUSTED
    )


def _has_gone_back(link: Link) -> bool:
    if len(link.behind) < 2 or link.frontier is None:
        return False
    first, last = link.behind[0].first, link.behind[-1].last
    return last - first >= CONFIRMING and first + link.offset < link.frontier - FAR_BACK
