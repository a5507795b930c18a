"""Episodes and users' names as text for a terminal or a spreadsheet."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from typing import TextIO

from flowpath_edge.pipeline.episodes import Episode
from flowpath_edge.pipeline.labels import UNWORN, Label
from flowpath_edge.readings.recording import DATES_FROM, SECOND

NO_DATA = "no data"


def printable(text: str) -> str:
    """Return text with every character that a terminal would act on escaped."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def remarks(one: Label | Episode) -> str:
    """Return what a reader should know beside the label itself."""
    notes = [one.reason.removeprefix(f"{UNWORN}: ")] if one.reason else []
    if one.missing and one.label not in (None, UNWORN):
        notes.append(f"missing: {', '.join(one.missing)}")
    return printable("; ".join(notes))


def date(seconds: float) -> datetime | None:
    """Return the moment in UTC, unless the time is a count from some other origin."""
    is_date = seconds * SECOND >= DATES_FROM
    return datetime.fromtimestamp(0, timezone.utc) + timedelta(seconds=seconds) if is_date else None


def heading(episodes: list[Episode]) -> str:
    start = episodes[0].start
    moment = date(start)
    origin = f"{moment:%Y-%m-%d %H:%M:%S} UTC" if moment else f"{start:.1f} s on its clock"
    return f"{printable(episodes[0].stream)}, from {origin}"


def duration(seconds: float) -> str:
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    return f"{'-' * (seconds < 0)}{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def time_spent(episodes: Iterable[Episode]) -> list[tuple[str, float]]:
    """Return the seconds of each label, most first."""
    spent = Counter[str]()
    for one in episodes:
        spent[one.label] += round((one.end - one.start) * 1000)
    return [(label, milliseconds / 1000) for label, milliseconds in spent.most_common()]


def table(episodes: list[Episode]) -> Iterator[str]:
    """Yield one stream's episodes, with times from its start, and then the time of each label."""
    origin = end = episodes[0].start
    width, silent = max(20, *(len(printable(one.label)) for one in episodes)), 0.0

    def row(start: float, end: float, label: str, more: str = "") -> str:
        span = f"{duration(start - origin):>11} {duration(end - origin):>11}"
        return f"{span}  {printable(label):<{width}} {more}".rstrip()

    yield heading(episodes)
    yield f"{'start':>11} {'end':>11}  {'label':<{width}} confidence"
    for one in episodes:
        if one.start - end > 0.1:
            silent += one.start - end
            yield row(end, one.start, f"({NO_DATA})")
        confidence, end = f"{one.confidence:.2f}" * bool(one.confidence), one.end
        yield row(one.start, end, one.label, f"{confidence:<10}  {remarks(one)}")
    spent = time_spent(episodes) + [(f"({NO_DATA})", silent)] * (silent > 0)
    total = sum(seconds for _, seconds in spent)
    yield from ("", f"{'time':>11} {'share':>11}  label")
    for label, seconds in spent:
        yield f"{duration(seconds):>11} {seconds / total:>11.0%}  {printable(label)}"


def write_csv(episodes: Iterable[Episode], file: TextIO) -> None:
    """Write a row for each episode. Times are those of the recording, or of the episodes' topic."""
    from flowpath_edge.readings.tables.csv_file import to_cell

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["start", "end", "label", "seconds", "confidence", "stream"])
    for one in episodes:
        seconds = round(one.end - one.start, 3)
        writer.writerow(
            [one.start, one.end, to_cell(one.label), seconds, one.confidence, to_cell(one.stream)]
        )
