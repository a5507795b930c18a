"""From a step's probabilities to the message that users get."""

import math
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import SECOND
from flowpath_edge.runtime.manifest import Manifest

# A label gives way only to one that is this many times as likely, so that near ties do not flicker.
CHALLENGE = 2.0
# Below this, a label is more likely wrong than right.
SURE = 0.5
# A step's weight in the running mean of novelty, and how far below its limit that must fall again.
NOVELTY_RATE, NOVELTY_MARGIN = 0.15, 0.1
NOVEL = "the movement is unlike any in training"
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
    counts = np.diff(starts, append=len(logits))[:, None]
    return np.divide(np.add.reduceat(logits, starts), counts, dtype=np.float32)


class Decision(msgspec.Struct, gc=False):
    """One stream's present label, as an index of the classes or -1 for none, and its start."""

    current: int = -1
    since: float | None = None
    novelty: float = 0.0
    is_novel: bool = False


class Judge:
    """Turns one model's outputs into labels."""

    def __init__(self, manifest: Manifest) -> None:
        self.classes, self.doubt = manifest.classes, manifest.doubt
        self._against = math.exp(-manifest.doubt.shift)

    def weigh(self, logits: NDArray[np.float32]) -> tuple[list[list[float]], list[float]]:
        """Return each row's probability of each class, and its novelty."""
        own, novelty = logits[:, :-1], logits[:, -1]
        odds = np.exp(own - own.max(1, keepdims=True))
        return (odds / odds.sum(1, keepdims=True)).tolist(), novelty.tolist()

    def decide(
        self,
        decision: Decision,
        stream: str,
        end: int,
        odds: list[float],
        novelty: float,
        state: Condition,
    ) -> Label:
        time, best, choice = end / SECOND, max(odds), decision.current
        if state.offline:
            choice = -1
        elif choice < 0 or odds[choice] * CHALLENGE < best:
            choice = odds.index(best)
        if choice != decision.current or decision.since is None:
            decision.current, decision.since = choice, time
        if state.offline:
            reason = state.problem or "every sensor is silent or stuck"
            return Label(stream, time, None, 0.0, decision.since, "offline", state.missing, reason)

        decision.novelty += (novelty - decision.novelty) * NOVELTY_RATE
        limit = self.doubt.novelty_limit - NOVELTY_MARGIN * decision.is_novel
        decision.is_novel = decision.novelty > limit
        confidence = 1 / (1 + self._against * (1 / odds[choice] - 1) ** self.doubt.slope)
        problem = state.problem
        if not problem and (decision.is_novel or confidence < SURE):
            problem = NOVEL if decision.is_novel else "no activity is likely enough"
        status: Literal["ok", "unsure"] = "unsure" if problem else "ok"
        name, confidence = self.classes[choice], int(confidence * 10_000 + 0.5) / 10_000
        return Label(stream, time, name, confidence, decision.since, status, state.missing, problem)
