"""flowpath-edge inspect."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from flowpath_edge.cli import options
from flowpath_edge.cli.timeline import date, duration, printable
from flowpath_edge.errors import quoted
from flowpath_edge.pipeline.health import Limits
from flowpath_edge.pipeline.recordings import for_model, misfit
from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.readings.units import WITHOUT_GRAVITY, Shown, shown_units
from flowpath_edge.runtime.folder import load_model
from flowpath_edge.runtime.manifest import (
    ANY_SENSOR,
    VECTOR_UNITS,
    Manifest,
    Sensor,
    vector_columns,
)

# A gap is so many usual intervals with no reading, and at least one step of the model.
GAP_INTERVALS, SHORTEST_GAP = 5, SECOND // 5


@click.command("inspect")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@options.model
def command(files: tuple[Path, ...], model: Path | None) -> None:
    """Say what is in recordings, and whether they fit a model.

    Each FILE is a table, a phone's export, or a zip or a folder of them.
    """
    from flowpath_edge.readings.files import read_recordings

    manifest = load_model(model).manifest
    title = "the starter model" if model is None else f"the model {model}"
    recordings = (recording for file in files for recording in read_recordings(file))
    for number, recording in enumerate(recordings):
        units = {name: shown_units(readings) for name, readings in recording.sensors.items()}
        lines = [
            *[""] * bool(number),
            _heading(recording),
            *_sensors(recording, units),
            *_labels(recording),
            *_fit(recording, units, manifest, title),
        ]
        click.echo("\n".join(map(printable, lines)))


def _heading(recording: Recording) -> str:
    start = recording.start / SECOND
    moment = date(start)
    origin = f"{moment:%Y-%m-%d %H:%M:%S} UTC" if moment else f"{start:.1f} s on its clock"
    return f"{recording.name}: {duration((recording.end - recording.start) / SECOND)} from {origin}"


def _groups(readings: Readings) -> dict[str, list[int]]:
    """Return the columns of each whole vector, and of each other channel."""
    groups = {kind: at for kind in VECTOR_UNITS if (at := vector_columns(readings.channels, kind))}
    taken = {at for columns in groups.values() for at in columns}
    return groups | {name: [at] for at, name in enumerate(readings.channels) if at not in taken}


def _timing(readings: Readings, columns: list[int], recording: Recording) -> tuple[float, str]:
    """Return readings a second between the gaps, and the gaps in words."""
    time = readings.time[~np.isnan(readings.values[:, columns]).all(1)]
    intervals = np.diff(time)
    if not intervals.any():
        return 0.0, "one reading" if len(time) else "no readings"
    usual = max(GAP_INTERVALS * np.median(intervals[intervals > 0]), SHORTEST_GAP)
    steady = intervals[intervals <= usual]
    silences = np.r_[time[0] - recording.start, intervals, recording.end - time[-1]]
    gaps = silences[silences > usual] / SECOND
    said = f"{len(gaps)}, {gaps.sum():.1f} s in all, longest {gaps.max(initial=0):.1f} s"
    return len(steady) * SECOND / steady.sum(), said if len(gaps) else "none"


def _sensors(recording: Recording, units: dict[str, Shown]) -> Iterator[str]:
    rows = [["sensor", "channels", "rate", "units by the data", "gaps"]]
    for name, readings in recording.sensors.items():
        for at, (group, columns) in enumerate(_groups(readings).items()):
            rate, gaps = _timing(readings, columns, recording)
            unit = units[name]._asdict().get(group, "") if len(columns) > 1 else ""
            rows.append(
                [
                    "" if at else name or "(no name)",
                    f"{group}_x/y/z" if len(columns) > 1 else group,
                    f"{rate:.4g} Hz" if rate > 100 else f"{rate:.3g} Hz" * bool(rate),
                    "unclear" if unit is None else unit,
                    gaps,
                ]
            )
    yield ""
    yield from _table(rows)


def _labels(recording: Recording) -> Iterator[str]:
    yield ""
    if not recording.spans:
        yield "No labels. Only fit, evaluate and adapt need them."
        return
    time = Counter[str]()
    for start, end, label in recording.spans:
        time[label] += end - start
    stretches = Counter(span.label for span in recording.spans)
    rows = [[name, duration(its / SECOND), str(stretches[name])] for name, its in time.items()]
    if (rest := (recording.end - recording.start - time.total()) / SECOND) >= 0.1:
        rows.append(["(unlabelled)", duration(rest), ""])
    yield from _table([["label", "time", "stretches"], *rows])


def _table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _fit(
    recording: Recording, units: dict[str, Shown], manifest: Manifest, title: str
) -> Iterator[str]:
    yield ""
    used = for_model(recording, manifest).sensors
    if not used:
        yield f"It does not fit {title}. {misfit(recording, manifest)}"
        return
    wanted = {sensor.name: sensor for sensor in manifest.sensors}
    own = {name: name if name in recording.sensors else "" for name in used}
    faults, notes = list[str](), list[str]()
    for name, readings in used.items():
        sensor = wanted.get(name) or wanted[ANY_SENSOR]
        called = quoted(name) if own[name] else "The sensor"
        for is_fault, text in _remarks(readings, units[own[name]], sensor, manifest, recording):
            (faults if is_fault else notes).append(f"{called} {text}.")
    if ANY_SENSOR not in wanted and (absent := [name for name in wanted if name not in used]):
        notes.append(f"Missing sensors: {', '.join(absent)}. Labels come from the others.")
    if extra := [name or "(no name)" for name in recording.sensors if name not in own.values()]:
        notes.append(f"Sensors that the model ignores: {', '.join(extra)}.")
    if foreign := sorted({span.label for span in recording.spans} - set(manifest.classes)):
        notes.append(
            f"Labels that the model does not know: {', '.join(foreign)}. "
            f"It knows {', '.join(manifest.classes)}."
        )
    yield f"It {'does not fit' if faults else 'fits'} {title}."
    yield from (f"- {line}" for line in faults + notes)


def _remarks(
    readings: Readings, units: Shown, sensor: Sensor, manifest: Manifest, recording: Recording
) -> Iterator[tuple[bool, str]]:
    """Yield what stands between a sensor and the model's, and whether it spoils labels."""
    seen = np.isfinite(readings.values).sum(0)
    if lacking := [
        name for name, is_seen in zip(readings.channels, seen, strict=True) if not is_seen
    ]:
        yield False, f"lacks {', '.join(lacking)}. Labels come from its other channels"
    rate = max(_timing(readings, columns, recording)[0] for columns in _groups(readings).values())
    needed = Limits.of(sensor, manifest.step_us).needed_rate
    if rate < needed:
        yield True, f"has {rate:.2g} readings a second, and the model needs {needed:.2g}"
    if not sensor.gravity:
        return
    if units.acc == WITHOUT_GRAVITY:
        yield True, "has acceleration without gravity, and the model needs it with gravity"
    if (
        units.acc is None
        and rate >= needed
        and seen[vector_columns(readings.channels, "acc")].any()
    ):
        yield True, "has acceleration that does not look like m/s² with gravity"
    for kind, unit in units._asdict().items():
        if unit not in (None, WITHOUT_GRAVITY, VECTOR_UNITS[kind]):
            yield True, f"has {kind} in {unit}. Say so in the header, as in {kind}_x ({unit})"
