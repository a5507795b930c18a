"""From a step's probabilities to the message that users get."""

from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import SECOND

# A label gives way only to one that is this many times as likely, so that near ties do not flicker.
CHALLENGE = 1.5
# Below this, a label is more likely wrong than right.
SURE = 0.5
# How the reason begins when no sensor is on a body.
UNWORN = "unworn"


class Label(msgspec.Struct, omit_defaults=True, gc=False):
    """One step's result. Times are in seconds on the stream's clock.

    `time` is the end of the step, and `since` that of the first step with this label. `label` is
    None when the status is "offline". `reason` says why the status is not "ok".
    """

    stream: str
    time: float
    label: str | None
    confidence: float
    since: float
    status: Literal["ok", "unsure", "offline"]
    missing: tuple[str, ...]
    reason: str | None = None


class Condition(msgspec.Struct, gc=False):
    """How a stream's sensors stand at one step."""

    missing: tuple[str, ...]
    offline: bool
    problem: str | None


def combine(logits: NDArray[np.float32], starts: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return one row for each group of sensors that were run apart. Groups begin at `starts`."""
    counts = np.diff(starts, append=len(logits)).astype(np.float32)
    return np.add.reduceat(logits, starts) / counts[:, None]


def probabilities(logits: NDArray[np.float32]) -> list[list[float]]:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return (odds / odds.sum(1, keepdims=True)).tolist()


class Decision(msgspec.Struct):
    """One stream's present label, as an index of the classes or -1 for none, and its start."""

    current: int = -1
    since: float | None = None

    def decide(
        self, stream: str, end: int, odds: list[float], classes: tuple[str, ...], state: Condition
    ) -> Label:
        time, best = end / SECOND, max(odds)
        if state.offline:
            choice = -1
        elif self.current >= 0 and odds[self.current] * CHALLENGE >= best:
            choice = self.current
        else:
            choice = odds.index(best)
        if choice != self.current or self.since is None:
            self.current, self.since = choice, time
        if state.offline:
            reason = state.problem or "every sensor is silent or stuck"
            return Label(stream, time, None, 0.0, self.since, "offline", state.missing, reason)
        confidence = odds[choice]
        problem = state.problem or ("no activity is likely enough" if confidence < SURE else None)
        status: Literal["ok", "unsure"] = "unsure" if problem else "ok"
        confidence = round(confidence, 4)
        return Label(
            stream, time, classes[choice], confidence, self.since, status, state.missing, problem
        )
