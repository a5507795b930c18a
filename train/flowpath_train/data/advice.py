"""What in some recordings will make a disappointing model, and what of it can be put right."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flowpath_edge.errors import quoted
from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.readings.units import Shown, scale, shown_units
from flowpath_edge.runtime.manifest import ANY_SENSOR, VECTOR_UNITS, Manifest, vector_columns
from flowpath_train.fitting.people import People, named

log = logging.getLogger(__name__)

# A class with less is a few strides or turns, which the model learns by heart.
FEWEST_SECONDS = 30
# Tesla, gauss, µT and nT are at least a hundred times apart, and places on Earth under three.
MAGNETIC_SPREAD = 20


class Source(NamedTuple):
    """One sensor of one recording."""

    person: str
    number: int
    sensor: str


def reviewed(people: People) -> People:
    """Warn of weak data, and return it with the units of all files alike where that is possible.

    Recordings that all agree stay as they are, so that the model takes what the sensors send.
    """
    people = _in_one_unit(people, ())
    _check_labels(people)
    return people


def in_units_of(manifest: Manifest, people: People) -> People:
    """Return recordings in SI for each sensor that a model was trained on in SI."""
    return _in_one_unit(people, {one.name for one in manifest.sensors if one.gravity})


def _in_one_unit(people: People, in_si: Collection[str]) -> People:
    people = {person: list(recordings) for person, recordings in people.items()}
    shown = {
        Source(person, number, sensor): shown_units(readings)
        for person, recordings in people.items()
        for number, recording in enumerate(recordings)
        if recording.spans
        for sensor, readings in recording.sensors.items()
    }
    sensors = {source.sensor for source in shown}
    # Columns with no prefix are the only other sensor's.
    alike = [sensors] if "" in sensors and len(sensors) <= 2 else [{one} for one in sorted(sensors)]
    for names in alike:
        own = {source: units for source, units in shown.items() if source.sensor in names}
        must = any(name in in_si for name in (*names, ANY_SENSOR)) or ("" in names and in_si)
        for kind in Shown._fields:
            units = {source: getattr(its, kind) for source, its in own.items()}
            if len({*units.values(), VECTOR_UNITS[kind] if must else None} - {None}) > 1:
                _align(people, kind, units)
        _compare_magnetic_fields(people, list(own))
    if len(alike) > 1:
        _check_together(list(shown))
    return people


def _files(people: People, sources: list[Source]) -> str:
    return named([f"{one.person}/{people[one.person][one.number].name}" for one in sources])


def _channels(source: Source, kind: str) -> str:
    return quoted(f"{source.sensor}.{kind}".lstrip("."))


def _align(people: People, kind: str, units: dict[Source, str | None]) -> None:
    """Convert to SI. A file that shows no unit goes with its person's other files."""
    by_person: dict[str, set[str]] = {}
    for source, unit in units.items():
        by_person.setdefault(source.person, set()).update([unit] if unit else [])
    by_unit: dict[str | None, list[Source]] = {}
    for source, unit in units.items():
        if vector_columns(_readings(people, source).channels, kind):
            usual = by_person[source.person]
            by_unit.setdefault(unit or (min(usual) if len(usual) == 1 else None), []).append(source)
    for unit, sources in by_unit.items():
        channels, files = _channels(sources[0], kind), _files(people, sources)
        factor = unit and scale(kind, unit)
        if not factor:
            found = f"is {unit}" if unit else "has no clear unit"
            log.warning(
                "%s %s in %s, unlike other data. The model may learn to tell files apart "
                "instead of activities. Record those again in %s, or leave them out.",
                *(channels, found, files, VECTOR_UNITS[kind] + " with gravity" * (kind == "acc")),
            )
        elif factor != 1:
            for source in sources:
                _convert(people, source, kind, factor)
            log.warning(
                "Converted %s from %s to %s in %s, so that all data agree.",
                *(channels, unit, VECTOR_UNITS[kind], files),
            )


def _readings(people: People, source: Source) -> Readings:
    return people[source.person][source.number].sensors[source.sensor]


def _convert(people: People, source: Source, kind: str, factor: float) -> None:
    recording, readings = people[source.person][source.number], _readings(people, source)
    values = readings.values.copy()
    values[:, vector_columns(readings.channels, kind)] *= factor
    sensors = recording.sensors | {source.sensor: replace(readings, values=values)}
    people[source.person][source.number] = replace(recording, sensors=sensors)


def _compare_magnetic_fields(people: People, sources: list[Source]) -> None:
    strengths = {}
    for source in sources:
        readings = _readings(people, source)
        sizes = np.linalg.norm(readings.values[:, vector_columns(readings.channels, "mag")], axis=1)
        if (sizes > 0).any():
            strengths[source] = float(np.median(sizes[sizes > 0]))
    order = sorted(strengths, key=strengths.__getitem__)
    if order and strengths[order[-1]] > MAGNETIC_SPREAD * strengths[order[0]]:
        log.warning(
            "%s is about %.2g in %s and %.2g in %s. Save all files in one unit, or remove it.",
            _channels(order[0], "mag"),
            *(x for one in (order[0], order[-1]) for x in (strengths[one], _files(people, [one]))),
        )


def _check_together(sources: list[Source]) -> None:
    if len({(one.person, one.number) for one in sources}) == len(sources):
        log.warning(
            "The sensors %s are never in the same recording, so each is learned from its own files "
            "alone. If they are one sensor, give them one name.",
            named(sorted({quoted(one.sensor) for one in sources})),
        )


def _seconds(recordings: list[Recording]) -> Counter[str]:
    seconds = Counter[str]()
    for span in (span for recording in recordings for span in recording.spans):
        seconds[span.label] += span.end - span.start
    return seconds


def _check_labels(people: People) -> None:
    done = {person: its for person, some in people.items() if (its := _seconds(some))}
    total = sum(done.values(), Counter[str]())
    for label in sorted(label for label in total if total[label] < (FEWEST_SECONDS - 0.5) * SECOND):
        log.warning(
            "The class %s has only %.0f s of data, and will seldom be recognised. Record at least "
            "%d s of it, and better two minutes.",
            *(quoted(label), total[label] / SECOND, FEWEST_SECONDS),
        )
    if len(done) == 1:
        log.warning(
            "All labels are of one person, %s. The model will suit them, with the sensor worn as "
            "it was, and may do far worse on anyone else. For other wearers, record three or more.",
            quoted(next(iter(done))),
        )
    elif lone := [x for x in sorted(total) if sum(x in its for its in done.values()) == 1]:
        log.warning(
            "Only one person did %s, so the model may learn that person and not the activity. "
            "Record it with others too.",
            named([quoted(label) for label in lone]),
        )
