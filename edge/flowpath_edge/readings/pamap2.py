"""A raw PAMAP2 session: IMUs on the wrist, chest and ankle at 100 Hz, and a heart rate."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import LARGEST_SECONDS, SECOND
from flowpath_edge.readings.rows import Rows
from flowpath_edge.readings.tables.column import File
from flowpath_edge.runtime.manifest import AXES

WIDTH = 54
TIME, ACTIVITY, HEART_RATE = range(3)
FIRST_COLUMN = {"wrist": 3, "chest": 20, "ankle": 37}
# Counted from an IMU's first column, its temperature. The ±6 g accelerometer (4 to 6) saturates,
# and the orientation (13 to 16) is invalid.
MOTION = {
    f"{kind}_{axis}": first + at
    for kind, first in {"acc": 1, "gyro": 7, "mag": 10}.items()
    for at, axis in enumerate(AXES)
}
PROTOCOL_ACTIVITIES = {
    1: "lying",
    2: "sitting",
    3: "standing",
    4: "walking",
    5: "running",
    6: "cycling",
    7: "nordic_walking",
    12: "stairs_up",
    13: "stairs_down",
    16: "vacuum_cleaning",
    17: "ironing",
    24: "rope_jumping",
}
OPTIONAL_ACTIVITIES = {
    9: "watching_tv",
    10: "computer_work",
    11: "car_driving",
    18: "folding_laundry",
    19: "house_cleaning",
    20: "soccer",
}


def is_pamap2(text: str) -> bool:
    """Tell by the first line: 54 numbers, and no header."""
    cells = text[:2000].lstrip().partition("\n")[0].split()
    return len(cells) == WIDTH and cells[ACTIVITY].isdigit()


def read_session(path: File, text: str) -> Rows:
    names = [str(column) for column in range(WIDTH)]
    if "\t" in text or "  " in text or " \n" in text or "\n " in text or text[0] == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    try:
        table = csv.read_csv(
            pa.BufferReader(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(delimiter=" "),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64())),
        )
    except pa.ArrowInvalid as error:
        raise FlowPathError(
            f"{path} starts like PAMAP2, but not every line has {WIDTH} numbers "
            f"({str(error)[:120]}). Download it again."
        ) from error
    numbers = np.array([column.to_numpy() for column in table.columns]).T
    if not (timed := np.abs(numbers[:, TIME]) < LARGEST_SECONDS).all():
        raise FlowPathError(f"{path}, row {timed.argmin() + 1} has no time. Download it again.")
    return session_rows(numbers, PROTOCOL_ACTIVITIES | OPTIONAL_ACTIVITIES)


def session_rows(
    table: NDArray[np.float64], activities: dict[int, str], temperature: bool = False
) -> Rows:
    """Return the valid columns of (rows, 54). Other activities than these are unlabelled."""
    offsets = MOTION | ({"temperature": 0} if temperature else {})
    places = {
        (sensor, channel): first + offset
        for sensor, first in FIRST_COLUMN.items()
        for channel, offset in offsets.items()
    }
    places["chest", "heart_rate"] = HEART_RATE
    columns = {name: table[:, at].astype(np.float32) for name, at in places.items()}
    label = np.full(len(table), -1, np.int32)
    for index, number in enumerate(activities):
        label[table[:, ACTIVITY] == number] = index
    time = np.rint(table[:, TIME] * SECOND).astype(np.int64)
    return Rows(time, columns, label, tuple(activities.values()))
