"""The exports of phyphox and Sensor Logger: one CSV file for each of a phone's instruments."""

import csv
import re
from dataclasses import replace

import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.gravity import PARTS, with_gravity
from flowpath_edge.readings.parts import Part, merged, renamed
from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.readings.rows import to_recording
from flowpath_edge.readings.tables.column import Column, File, warn_once
from flowpath_edge.readings.tables.convert import from_columns
from flowpath_edge.readings.tables.csv_file import read_csv
from flowpath_edge.readings.tables.header import MOTION, by_name
from flowpath_edge.readings.tables.names import column_name, split_name, stem_parts, time_key
from flowpath_edge.readings.tables.numbers import has_decimal_commas, read_numbers
from flowpath_edge.readings.tables.storage import read_text, reading
from flowpath_edge.readings.units import GRAVITY

SENSOR_LOGGER_FILES = re.compile(
    "(?P<watch>watch)?(accelerometer|gravity|totalacceleration|gyroscope|magnetometer)"
    "|(?P<apple_watch>wristmotion)"
)


def which_app(files: dict[str, File]) -> str | None:
    """Return the app that wrote a folder. `files` has its entries by their stems, in lower case."""
    if "meta" in files and files["meta"].is_dir() and (files["meta"] / "device.csv").exists():
        return "phyphox"
    for name, file in files.items():
        if SENSOR_LOGGER_FILES.fullmatch(name) and "seconds_elapsed" in _first_line(file):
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


def _first_line(file: File) -> str:
    if not file.is_file() or not file.name.lower().endswith(".csv"):
        return ""
    with reading(file), file.open("rb") as opened:
        return opened.readline(10_000).decode(errors="replace")


def _columns(file: File) -> list[Column]:
    with reading(file):
        return read_csv(file, read_text(file))


def _motion(columns: list[Column]) -> Recording:
    rows = from_columns(columns, labelled=False)
    kept = {name: values for name, values in rows.columns.items() if MOTION.search(name[1])}
    return to_recording("", replace(rows, columns=kept))


def _phyphox(name: str, folder: File, files: dict[str, File]) -> Part:
    found, channels = [], set[tuple[str, str]]()
    for file in files.values():
        kind = stem_parts(split_name(file.name)[0]).kind
        cells = re.split("[,;\t]", _first_line(file).replace('"', ""))
        keys = [column_name(cell, kind).key for cell in cells]
        if time_key(keys) and any(map(MOTION.search, keys)):
            found.append(one := _motion(_columns(file)))
            its = {(n, c) for n, readings in one.sensors.items() for c in readings.channels}
            if twice := sorted(its & channels):
                raise FlowPathError(
                    f"{file} and another table of the export both hold {twice[0][1]}. Remove one."
                )
            channels |= its
    part = Part(folder, merged(name, found), starts=_phyphox_starts(files["meta"] / "time.csv"))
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
    # The header names no plain time, which `read_csv` looks for.
    with reading(file):
        named = by_name(read_csv(file, read_text(file).replace("experiment time", "time", 1)))
    if not {"event", "time", "system time"} <= named.keys():
        raise FlowPathError(f"{file} is not as phyphox writes it. Export the measurement again.")
    pair = named["time"], named["system time"]
    commas = any(map(has_decimal_commas, pair))
    times = np.column_stack([read_numbers(column, commas) for column in pair])
    is_start = np.array([event == "START" for event in named["event"].cells.to_pylist()], bool)
    times = times[is_start & np.isfinite(times).all(1)]
    return tuple((round(shown * SECOND), round(true * SECOND)) for shown, true in times.tolist())


def _sensor_logger(name: str, folder: File, files: dict[str, File]) -> Part:
    about: dict[str, str] = {}
    if "metadata" in files:
        with reading(files["metadata"]):
            about = next(csv.DictReader(read_text(files["metadata"]).splitlines()), {})
    # Unless "Standardise Units & Frames" is on, an Apple device gives the opposite sign.
    is_ios = str(about.get("platform")).lower() == "ios"
    sign = -1 if is_ios and str(about.get("standardisation")).lower() != "true" else 1
    phone: list[Recording] = []
    watch: list[Recording] = []
    for stem, file in files.items():
        if (found := SENSOR_LOGGER_FILES.fullmatch(stem)) and _first_line(file):
            one = _scaled(_motion(_columns(file)), sign * (GRAVITY if found["apple_watch"] else 1))
            if one.sensors:
                (watch if found["watch"] or found["apple_watch"] else phone).append(one)
    if phone and watch:
        phone = [renamed(one, "phone") for one in phone]
        watch = [renamed(one, "watch") for one in watch]
    whole = merged(name, phone + watch)
    if any("acc_x" in one.channels and not _has_gravity(one) for one in whole.sensors.values()):
        warn_once(
            f"{folder} has acceleration without gravity. In Sensor Logger, switch on Gravity too."
        )
    if "annotation" in files and read_text(files["annotation"]).strip().count("\n"):
        warn_once(f"The annotations in {folder} are notes, and are not read as labels.")
    began = str(about.get("recording epoch time"))
    starts = ((0, int(began) * 1000),) if began.isdecimal() and len(began) == 13 else ()
    return Part(folder, with_gravity(whole), starts=starts)


def _has_gravity(readings: Readings) -> bool:
    return bool({"gravity_x", "total_acc_x"} & set(readings.channels))


def _scaled(recording: Recording, factor: float) -> Recording:
    """Multiply acceleration and gravity."""
    sensors = {}
    for name, one in recording.sensors.items():
        factors = np.array([factor if channel in PARTS else 1 for channel in one.channels])
        sensors[name] = replace(one, values=(one.values * factors).astype(np.float32))
    return replace(recording, sensors=sensors)
