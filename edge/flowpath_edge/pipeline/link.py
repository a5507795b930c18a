"""What is known of one sensor's link: its rhythm, its lag, and whether its times are any use.

Arrival time is in seconds. Every other time is in microseconds.
"""

import math

import msgspec
import numpy as np

from flowpath_edge.readings.payloads import Message
from flowpath_edge.readings.recording import SECOND

# A sensor is waited for twice as long as its readings usually wait to be sent, and this more.
SPARE_WAIT = 0.4
# Seconds. The first makes a new sensor's wait 2 s.
FIRST_RHYTHM, SLOWEST_RHYTHM = 0.8, 10.0
# Seconds in which a long rhythm, and an allowance for disorder, fade once they are not needed.
RHYTHM_FADES_IN, DISORDER_FADES_IN = 5.0, 120.0
# Readings from further back than this are not waited for.
DEEPEST_DIP = 10 * SECOND

# Clocks whose lags agree to this many seconds are trusted: a slow link looks just the same.
TRUSTED = 2.0
# A lag is steady when its lows in two windows, of so many seconds, agree to so many.
WINDOW, STEADY = 0.7, 0.2

# Times are too coarse once this many readings in a row, 3 or more a second, are on whole seconds.
COARSE_READINGS = 8


class Link(msgspec.Struct):
    """`offset` turns the sensor's own time into stream time, which the fields after it are in."""

    index: int
    name: str = ""
    offset: int = 0
    # The latest time that it has reached, and where its present unbroken run began.
    frontier: int | None = None
    base: int = 0
    # How far behind its frontier readings have come: just now, before, and more than once. A
    # single dip is more likely a redelivery or a clock being set, so only the last is waited for.
    dip: float = 0.0
    earlier_dip: float = 0.0
    disorder: float = 0.0
    # A jump forward that is not yet confirmed: its first and last time.
    ahead: tuple[int, int] | None = None
    # Messages from well before its frontier, held until it is clear what they mean.
    behind: list[Message] = []

    heard: float = -math.inf
    deadline: float = -math.inf
    # Not heard since the stream started or resumed.
    awaited: bool = False
    rhythm: float = FIRST_RHYTHM
    readings: int = 0

    # Arrival less own time, in seconds: the low of the last window, and of the present one.
    lag: float = math.inf
    low: float = math.inf
    window_start: float = 0.0
    steady: bool = False

    whole_readings: int = 0
    whole_since: int = 0
    by_arrival: bool = False

    @property
    def wait(self) -> float:
        return 2.0 * self.rhythm + SPARE_WAIT

    def learn(self, first: int, last: int, silence: float) -> None:
        """Learn from a message of these stream times, which came after `silence` seconds.

        Silence in which no reading was taken is loss, and waiting longer would not cure it.
        """
        if self.frontier is None:
            return
        waited = silence - (first - self.frontier) / SECOND if first > self.frontier else silence
        if waited > self.rhythm:
            self.rhythm = min(waited, SLOWEST_RHYTHM)
        elif silence < RHYTHM_FADES_IN:
            needed = waited if waited > 0.0 else 0.0
            self.rhythm += (needed - self.rhythm) * silence / RHYTHM_FADES_IN
        if last > self.frontier:
            if self.earlier_dip or self.dip:
                fade = math.exp(-silence / DISORDER_FADES_IN)
                self.disorder = max(self.disorder * fade, 1.5 * min(self.dip, self.earlier_dip))
                self.earlier_dip, self.dip = max(self.earlier_dip * fade, self.dip), 0.0
        elif last < self.frontier and self.frontier - first < DEEPEST_DIP:
            self.dip = max(self.dip, self.frontier - first)

    def forget_order(self) -> None:
        """Drop what was learned of jumps and disorder, which a change of clock has explained."""
        self.ahead, self.disorder, self.dip, self.earlier_dip = None, 0.0, 0.0, 0.0

    def watch_lag(self, last: int, arrival: float) -> bool:
        """Note a message's last own time, and return whether a window has ended steady."""
        lag = arrival - last / SECOND
        if abs(lag - self.low) > TRUSTED:
            self.lag, self.low, self.window_start, self.steady = math.inf, lag, arrival, False
        elif lag < self.low:
            self.low = lag
        if arrival - self.window_start < WINDOW:
            return False
        self.steady = abs(self.low - self.lag) <= STEADY
        self.lag, self.low, self.window_start = self.low, lag, arrival
        return self.steady

    def lacks_times(self, message: Message) -> bool:
        """Return whether a message has no times, or times too coarse to order its readings."""
        if not message.unit:
            return True
        if message.last % SECOND or message.first % SECOND or (message.times() % SECOND).any():
            self.whole_readings = 0
            return False
        if not self.whole_readings or message.first < self.whole_since:
            self.whole_readings, self.whole_since = 0, message.first
        self.whole_readings += len(message)
        seconds = (message.last - self.whole_since) // SECOND + 1
        return self.by_arrival or self.whole_readings >= max(COARSE_READINGS, 4 * seconds)


def stamped(message: Message, now: float, silence: float, rate: float) -> Message:
    """Return the message with its readings spread over the time before `now`, in seconds."""
    count = len(message)
    spacing = silence / count if silence < 4 * count / rate else 1 / rate
    times = np.rint((now - spacing * np.arange(count - 1, -1, -1)) * SECOND)
    return Message.of_block(np.vstack([times, message.block[1:]]))


def runs(message: Message, gap: int) -> list[Message]:
    """Return the message's readings in order, cut wherever they are more than `gap` apart."""
    times = message.times()
    gaps = np.diff(times)
    if gaps.min() >= 0 and gaps.max() <= gap:
        return [message]
    block = np.vstack([times, message.block[1:]])
    block = block[:, block[0].argsort(kind="stable")]
    cuts = np.flatnonzero(np.diff(block[0]) > gap) + 1
    return [Message.of_block(part) for part in np.split(block, cuts, 1)]
