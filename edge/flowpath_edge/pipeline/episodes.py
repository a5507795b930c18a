"""Labels into episodes: stretches of one activity, with the flicker between them taken out.

Steps that disagree with the open episode are kept aside, as doubt. If as many then agree with it,
they were flicker, and it takes them in. If one other state gets `shortest` seconds ahead, a new
episode began where the doubt did. Long doubt with no such winner is an episode of "unsure".
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from flowpath_edge.pipeline.labels import UNWORN, Label
from flowpath_edge.readings.recording import DATES_FROM, SECOND

UNSURE, OFFLINE = "unsure", "offline"
# Seconds. Less than this is more often the model changing its mind than the wearer.
SHORTEST = 2.0
# Doubt with no winner may last so many times as long.
LONGEST_DOUBT = 3


def state(label: Label) -> str:
    """Return the activity, or "unsure", "unworn" or "offline"."""
    if label.label is None:
        return UNWORN if (label.reason or "").startswith(UNWORN) else OFFLINE
    return label.label if label.status == "ok" else UNSURE


class Episode(msgspec.Struct, omit_defaults=True):
    """`start` and `end` are seconds since 1970 in UTC. `label` is a state, but never "offline".

    `confidence` is a mean, `missing` has the sensors that were so for most of it, and `reason` is
    the commonest one.
    """

    stream: str
    start: float
    end: float
    label: str
    confidence: float
    missing: tuple[str, ...] = ()
    reason: str | None = None


class Frame(NamedTuple):
    """A stream's step, and what turns its times into UTC if they are not dates. Both in seconds."""

    step: float
    to_utc: float = 0.0


class Steps(msgspec.Struct):
    """Steps of one state, with a count of each reason and each missing sensor."""

    state: str | None
    count: int = 0
    confidence: float = 0.0
    reasons: dict[str, int] = {}
    missing: dict[str, int] = {}

    def add(self, label: Label) -> None:
        self.count += 1
        self.confidence += label.confidence
        if label.reason and (label.reason in self.reasons or len(self.reasons) < 20):
            self.reasons[label.reason] = self.reasons.get(label.reason, 0) + 1
        for name in label.missing:
            self.missing[name] = self.missing.get(name, 0) + 1


class Open(msgspec.Struct):
    """A stream's open episode. Times are on the stream's clock, but for `start_utc`.

    Doubt runs from `agreed` to `last`. `held` counts its steps that agree, and `lead` the others
    less those.
    """

    frame: Frame
    start: float
    agreed: float
    last: float
    steps: Steps
    doubt: dict[str, Steps] = {}
    lead: int = 0
    held: int = 0
    start_utc: float | None = None


class Episodes:
    """`frame` gives a stream's frame, or None once the stream is gone. `open` can be saved."""

    def __init__(self, frame: Callable[[str], Frame | None], shortest: float = SHORTEST) -> None:
        self.shortest, self._frame = shortest, frame
        self.open: dict[str, Open] = {}

    def follow(self, labels: Iterable[Label]) -> list[Episode]:
        """Take each stream's labels in order, and return the episodes that they end."""
        done: list[Episode] = []
        for label in labels:
            one = self.open.get(label.stream)
            if one is None or not 0 < label.time - one.last < 1.5 * one.frame.step:
                done += self.finish([label.stream] if one else ())
                if state(label) == OFFLINE or not (frame := self._frame(label.stream)):
                    continue
                start = label.time - frame.step
                one = self.open[label.stream] = Open(frame, start, start, start, Steps(None))
            one.last, steps = label.time, one.steps
            if (label.label if label.status == "ok" else state(label)) != steps.state:
                self._doubt(one, label, done)
                continue
            steps.add(label)
            if one.lead > 1:
                one.lead, one.held = one.lead - 1, one.held + 1
            else:
                one.agreed = label.time
                if one.lead:
                    one.doubt, one.lead, one.held = {}, 0, 0
        return done

    def finish(self, streams: Iterable[str] | None = None) -> list[Episode]:
        """End the open episodes of these streams, or of all, at their last steps."""
        done: list[Episode] = []
        for stream in list(self.open) if streams is None else streams:
            one = self.open.pop(stream)
            if one.steps.state is None:
                one.steps = max(one.doubt.values(), key=lambda steps: steps.count)
            is_cut = one.steps.state == OFFLINE or (OFFLINE in one.doubt and one.agreed > one.start)
            self._close(stream, one, one.agreed if is_cut else one.last, done)
        return done

    def _doubt(self, one: Open, label: Label, done: list[Episode]) -> None:
        name, needed = state(label), self.shortest / one.frame.step - 1e-6
        rival = one.doubt.get(name) or one.doubt.setdefault(name, Steps(name))
        rival.add(label)
        one.lead += 1
        if rival.count - one.held < needed:
            if one.lead < LONGEST_DOUBT * needed:
                return
            rival = one.doubt.get(UNSURE) or Steps(UNSURE)
        if rival.state != one.steps.state:
            self._close(label.stream, one, one.agreed, done)
            one.start, one.steps = one.agreed, rival
        one.agreed, one.doubt, one.lead, one.held = one.last, {}, 0, 0

    def _close(self, stream: str, one: Open, end: float, done: list[Episode]) -> None:
        one.frame = self._frame(stream) or one.frame
        to_utc = 0.0 if end * SECOND >= DATES_FROM else one.frame.to_utc
        start, end = round(one.start + to_utc, 3), round(end + to_utc, 3)
        # Drift moves the frame a little, and one episode should still begin where the last ended.
        if one.start_utc is not None and abs(one.start_utc - start) < (end - start) / 2:
            start = one.start_utc
        steps, one.start_utc = one.steps, end if one.steps.state else None
        if steps.state is not None and steps.state != OFFLINE:
            confidence = round(steps.confidence / max(steps.count, 1), 4)
            missing = tuple(name for name, n in steps.missing.items() if 2 * n > steps.count)
            reason = max(steps.reasons, key=steps.reasons.__getitem__, default=None)
            done.append(Episode(stream, start, end, steps.state, confidence, missing, reason))
