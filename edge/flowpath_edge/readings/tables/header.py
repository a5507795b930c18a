"""What each column of a table is: time, label, a sensor's channel, or none of our business."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.readings.tables.column import Column, File, warn_once
from flowpath_edge.readings.tables.names import (
    KINDS,
    LABELS,
    TIMES,
    column_name,
    first_of,
    split_name,
    stem_parts,
    time_key,
)
from flowpath_edge.readings.tables.numbers import NUMBER_LIKE

ROW_NUMBERS = re.compile(r"index|unnamed: \d+|__index_level_\d+__")
MOTION = re.compile(rf"(?:^|\.)({'|'.join(KINDS)})_[xyz]$")
SOURCE = re.compile(r"(?:(sensor|device)|subject|person|participant|user)[ _]?(?:id|name)?")
NEARLY_MOTION = re.compile(r"(acc|gyr|mag)[a-z]*[\W_]*[xyz]\b|\b[xyz]([\W_](acc|gyr|mag)|$)")
# phyphox adds each vector's length, which no live sensor sends.
DERIVED = re.compile(r"absolute( acceleration| field)?")


def no_time_column(path: File, names: Iterable[str]) -> FlowPathError:
    shown = ", ".join(quoted(name) for name in list(names)[:8])
    return FlowPathError(
        f'{path} has no column named "time": it starts with {shown}. '
        "Give it a header such as time,wrist.acc_x,wrist.acc_y,wrist.acc_z,label, or "
        "start,end,label if it is a table of labels."
    )


def by_name(columns: list[Column]) -> dict[str, Column]:
    """Return the columns that have a name, with their units, less row numbers."""
    named: dict[str, Column] = {}
    kind = stem_parts(split_name(columns[0].path.name)[0]).kind
    for number, column in enumerate(columns, 1):
        name, unit = column_name(column.name, kind)
        if not name and number > 1 and column.is_text:
            _check_empty(column, number)
        if not name or ROW_NUMBERS.fullmatch(name):
            continue
        if name in TIMES and name in named and unit != named[name].unit:
            continue
        # pandas reads a second "acc_x" as "acc_x.1", and saves it so.
        if (first := column_name(re.sub(r"\.\d$", "", column.name), kind).key) in named:
            raise FlowPathError(
                f"{column.path} has the column {quoted(first)} twice: see column {number}. "
                "Remove one, or put each sensor's name in front, as in wrist.acc_x."
            )
        named[name] = replace(column, unit=unit) if unit else column
    return named


def _check_empty(column: Column, number: int) -> None:
    filled = np.flatnonzero(column.filled.cells.is_valid())
    if len(filled):
        raise FlowPathError(
            f"{column.path}, {column.place(int(filled[0]))}: column {number} has a value but no "
            "name. Name it or remove it. Decimal commas need semicolons between the columns."
        )


def find_time(named: dict[str, Column], columns: list[Column]) -> Column:
    key = time_key(list(named))
    if key is None:
        raise no_time_column(columns[0].path, (column.name for column in columns))
    return named[key]


def find_labels(named: dict[str, Column]) -> Column | None:
    return named.get(first_of(LABELS, list(named)) or "")


def find_channels(named: dict[str, Column]) -> dict[tuple[str, str], Column]:
    """Return the columns that hold readings, by sensor and channel."""
    taken = {*TIMES, *LABELS, "date", time_key(list(named))}
    # Sensor Logger's combined table also has the phone's position, battery and more.
    only_motion = {"time", "seconds_elapsed"} <= named.keys() and any(map(MOTION.search, named))
    numeric = {
        name: column
        for name, column in named.items()
        if name not in taken and not SOURCE.fullmatch(name) and not DERIVED.fullmatch(name)
        if MOTION.search(name) or not only_motion
        if _holds_numbers(name, column)
    }
    bare = [name for name in numeric if "." not in name]
    _check_one_source(named, prefixed=len(bare) < len(numeric))
    if len(bare) < len(numeric) and not any(MOTION.search(name) for name in bare):
        for name in bare:
            del numeric[name]
            warn_once(
                f"Passed over the column {quoted(name)}, which names no sensor. If it is a "
                "channel, put its sensor's name in front, as in wrist.acc_x."
            )
    if odd := [name for name in numeric if NEARLY_MOTION.search(name) and not MOTION.search(name)]:
        warn_once(
            f"The column {quoted(odd[0])} is read as a plain number. If it is motion, name it "
            "like wrist.acc_x, wrist.gyro_x or wrist.mag_x."
        )
    return {name.rpartition(".")[::2]: column for name, column in numeric.items()}


def _check_one_source(named: dict[str, Column], prefixed: bool) -> None:
    """Refuse rows of several people, or of several sensors under the same column names."""
    for name, column in named.items():
        source = SOURCE.fullmatch(name)
        if not source or (source[1] and prefixed):
            continue
        sources = (column.filled if column.is_text else column).cells.drop_null().unique()
        if len(sources) > 1:
            cure = (
                "Give each sensor its own columns, such as wrist.acc_x and ankle.acc_x."
                if source[1]
                else "Give each person their own file."
            )
            raise FlowPathError(
                f"{column.path} mixes the rows of {quoted(sources[0])} and {quoted(sources[1])}, "
                f"going by its column {quoted(name)}. {cure}"
            )


def _holds_numbers(name: str, column: Column) -> bool:
    """Tell a channel, in which a stray word is a mistake, from text with a stray number."""
    if column.plain_numbers is not None:
        return True
    if column.is_text:
        numbers = column.filled.count(NUMBER_LIKE)
        if MOTION.search(name) or numbers * 2 >= column.filled_count() or (numbers and "." in name):
            return True
    warn_once(f"Passed over the column {quoted(name)}, which does not hold numbers.")
    return False
