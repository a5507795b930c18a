"""The exports of phyphox and Sensor Logger: one CSV file for each of a phone's instruments."""

import re
from dataclasses import replace

import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.gravity import PARTS
from flowpath_edge.readings.parts import Part, merged, renamed
from flowpath_edge.readings.recording import Recording
from flowpath_edge.readings.rows import to_recording
from flowpath_edge.readings.tables.column import Column, File, warn_once
from flowpath_edge.readings.tables.convert import from_columns
from flowpath_edge.readings.tables.csv_file import find_header, read_csv
from flowpath_edge.readings.tables.header import MOTION, by_name
from flowpath_edge.readings.tables.names import KINDS, column_name, split_name, stem_parts, words
from flowpath_edge.readings.tables.numbers import has_decimal_commas
from flowpath_edge.readings.tables.storage import read_text, reading
from flowpath_edge.readings.tables.times import NO_TIME, read_times
from flowpath_edge.readings.units import GRAVITY
from flowpath_edge.runtime.manifest import vector_columns

SENSOR_LOGGER_FILES = re.compile(
    "(?P<watch>watch)?(accelerometer|gravity|totalacceleration|gyroscope|magnetometer)"
    "|(?P<apple_watch>wristmotion)"
)


def which_app(files: dict[str, File]) -> str | None:
    """Return the app that wrote a folder. `files` has its entries by their stems, in lower case."""
    if "meta" in files and files["meta"].is_dir() and (files["meta"] / "device.csv").exists():
        return "phyphox"
    for name, file in files.items():
        if SENSOR_LOGGER_FILES.fullmatch(name) and "seconds_elapsed" in _column_names(file):
            return "Sensor Logger"
    return None


def read_export(app: str, name: str, folder: File, files: dict[str, File]) -> Part:
    """Return an export's motion. What else the phone recorded is passed over."""
    part = (_phyphox if app == "phyphox" else _sensor_logger)(name, folder, files)
    if not part.recording.sensors:
        raise FlowPathError(
            f"{folder} is an export of {app} with no acceleration, gyroscope or magnetometer "
            "readings. Record again with the accelerometer on."
        )
    return part


def _column_names(file: File) -> list[str]:
    """Return what the header of a CSV file names, without reading the rest."""
    if not file.is_file() or not file.name.lower().endswith(".csv"):
        return []
    with reading(file), file.open("rb") as opened:
        top = opened.read(10_000).decode("utf-8-sig", "replace")
        header = find_header("\n".join(top.splitlines()))
    kind = stem_parts(split_name(file.name)[0]).kind
    return [column_name(name, kind).key for name in header.names] if header else []


def _columns(file: File, having: str | None = None) -> list[Column]:
    with reading(file):
        return read_csv(file, read_text(file), having)


def _motion(columns: list[Column]) -> Recording:
    rows = from_columns(columns, labelled=False)
    kept = {name: values for name, values in rows.columns.items() if MOTION.search(name[1])}
    return to_recording("", replace(rows, columns=kept))


def _phyphox(name: str, folder: File, files: dict[str, File]) -> Part:
    found, channels = [], set[tuple[str, str]]()
    for file in files.values():
        is_motion = file.is_file() and stem_parts(split_name(file.name)[0]).kind
        if is_motion or any(map(MOTION.search, _column_names(file))):
            found.append(one := _motion(_columns(file)))
            its = {(n, c) for n, readings in one.sensors.items() for c in readings.channels}
            if twice := sorted(its & channels):
                raise FlowPathError(
                    f"{file} and another table of the export both hold {twice[0][1]}. Remove one."
                )
            channels |= its
    part = Part(folder, merged(name, found), starts=_phyphox_starts(files["meta"] / "time.csv"))
    _check_gravity(part, 'Record "Acceleration with g", which phyphox also calls Accelerometer.')
    if not part.starts or not part.recording.sensors or part.is_dated:
        return part
    sensors = part.recording.sensors.items()
    dated = {n: replace(one, time=part.from_stopwatch(one.time)) for n, one in sensors}
    in_order = {n: one[np.argsort(one.time, kind="stable")] for n, one in dated.items()}
    return replace(part, recording=Recording(name, in_order))


def _phyphox_starts(file: File) -> tuple[tuple[int, int], ...]:
    """Return each start's experiment time, which leaves pauses out, and its system time."""
    if not file.exists():
        return ()
    named = by_name(_columns(file, "experiment time"))
    if not {"event", "system time"} <= named.keys():
        raise FlowPathError(f"{file} is not as phyphox writes it. Export the measurement again.")
    pair = named["experiment time"], named["system time"]
    commas = any(map(has_decimal_commas, pair))
    shown, true = (read_times(column, commas).tolist() for column in pair)
    events = zip(named["event"].cells.to_pylist(), shown, true, strict=True)
    return tuple(
        (at, moment)
        for event, at, moment in events
        if words(event or "") == "start" and NO_TIME not in (at, moment)
    )


def _about(file: File | None, folder: File) -> dict[str, str]:
    """Return the one row of Sensor Logger's metadata, in lower case."""
    if file is None:
        warn_once(f"{folder} has no Metadata.csv. If it is from an iPhone, its sign may be wrong.")
        return {}
    about = {
        name: "".join(map(words, column.filled.cells.drop_null()[:1].to_pylist()))
        for name, column in by_name(_columns(file, "platform")).items()
    }
    if about["platform"].replace("_", "") not in ("ios", "android"):
        raise FlowPathError(
            f"{file} names neither iOS nor Android, which differ in the sign of acceleration. "
            "Export the recording again."
        )
    return about


def _sensor_logger(name: str, folder: File, files: dict[str, File]) -> Part:
    about = _about(files.get("metadata"), folder)
    # Unless "Standardise Units & Frames" is on, an Apple device gives the opposite sign.
    is_ios = about.get("platform", "android") != "android"
    sign = -1 if is_ios and about.get("standardisation") != "true" else 1
    phone: list[Recording] = []
    watch: list[Recording] = []
    for stem, file in files.items():
        if (found := SENSOR_LOGGER_FILES.fullmatch(stem)) and _column_names(file):
            one = _scaled(_motion(_columns(file)), sign * (GRAVITY if found["apple_watch"] else 1))
            if one.sensors:
                (watch if found["watch"] or found["apple_watch"] else phone).append(one)
    if phone and watch:
        phone = [renamed(one, "phone") for one in phone]
        watch = [renamed(one, "watch") for one in watch]
    if "annotation" in files and read_text(files["annotation"]).strip().count("\n"):
        warn_once(f"The annotations in {folder} are notes, and are not read as labels.")
    began = about.get("recording epoch time", "")
    starts = ((0, int(began) * 1000),) if began.isdecimal() and len(began) == 13 else ()
    part = Part(folder, merged(name, phone + watch), starts=starts)
    _check_gravity(part, "In Sensor Logger, switch on Gravity too.", "acc")
    return part


def _check_gravity(part: Part, cure: str, weightless: str = "linear_acc") -> None:
    for one in part.recording.sensors.values():
        vectors = {kind: one.values[:, vector_columns(one.channels, kind)] for kind in KINDS}
        whole = {kind for kind, its in vectors.items() if (np.isfinite(its).sum(1) == 3).any()}
        if whole - {"gyro", "mag"} == {weightless}:
            warn_once(f"{part.path} has acceleration without gravity. {cure}")


def _scaled(recording: Recording, factor: float) -> Recording:
    """Multiply acceleration and gravity."""
    sensors = {}
    for name, one in recording.sensors.items():
        factors = np.array([factor if channel in PARTS else 1 for channel in one.channels])
        sensors[name] = replace(one, values=(one.values * factors).astype(np.float32))
    return replace(recording, sensors=sensors)
