"""Who is trained on, who validates, and who is kept for the test."""

from dataclasses import replace
from typing import NamedTuple

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import Recording, Span
from flowpath_train.data.folder import match_people

People = dict[str, list[Recording]]

VALIDATION_SHARE = 0.15
# With nobody to hold out, the last part of each labelled stretch validates.
LATER_SHARE = 0.2
MOST_NAMED = 8


class Split(NamedTuple):
    """`meaning` says what a score on `validation` does and does not show."""

    training: People
    validation: People
    meaning: str


def split_people(people: People, wanted: tuple[str | int, ...] | None) -> Split:
    """Hold out people whose classes others did too, or else later time of the same people."""
    held = _choose(people) if wanted is None else match_people(map(str, wanted), people)
    if len(held) == len(people):
        raise FlowPathError("Nobody is left to train on. Name fewer validation_people.")
    if not held:
        earlier, later = (
            {person: [_part(one, side) for one in some] for person, some in people.items()}
            for side in (0, 1)
        )
        meaning = "later moments of the people in training: it says nothing about a new wearer"
        return Split(earlier, later, meaning)
    training = {person: some for person, some in people.items() if person not in held}
    meaning = f"held-out people ({named(held)})"
    if unmeasured := sorted(_classes(people, list(people)) - _classes(people, held)):
        meaning += f", who never did {', '.join(unmeasured)}: it says nothing about those"
    return Split(training, {person: people[person] for person in held}, meaning)


def named(people: list[str]) -> str:
    more = f" and {len(people) - MOST_NAMED} more" if len(people) > MOST_NAMED else ""
    return ", ".join(people[:MOST_NAMED]) + more


def _classes(people: People, who: list[str]) -> set[str]:
    return {span.label for person in who for one in people[person] for span in one.spans}


def _choose(people: People) -> list[str]:
    names, held = list(people), list[str]()
    count = max(1, round(len(names) * VALIDATION_SHARE))
    stride = len(names) // count
    everything = _classes(people, names)
    spread = dict.fromkeys(names[stride // 2 :: stride] + names)
    for name in sorted(spread, key=lambda name: -len(_classes(people, [name]))):
        rest = [other for other in names if other != name and other not in held]
        if len(held) < count and _classes(people, rest) == everything:
            held.append(name)
    return [name for name in names if name in held]


def _part(recording: Recording, side: int) -> Recording:
    """Return the recording with only the earlier (0) or later (1) part of each span labelled."""
    spans = []
    for start, end, label in recording.spans:
        cut = end - int((end - start) * LATER_SHARE)
        spans.append(Span(cut, end, label) if side else Span(start, cut, label))
    return replace(recording, spans=tuple(span for span in spans if span.end > span.start))
