"""PAMAP2: IMUs on the wrist, chest and ankle at 100 Hz, and a heart rate at about 9 Hz."""

from pathlib import Path

import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_edge.readings.rows import Columns, Rows, to_recording
from flowpath_train.data.public.dataset import (
    UCI,
    DataSet,
    read_numbers,
    sensor_columns,
    vector_channels,
)

WIDTH = 54
TIME, ACTIVITY, HEART_RATE = range(3)
FIRST_COLUMN = {"wrist": 3, "chest": 20, "ankle": 37}
# Counted from an IMU's first column, its temperature. The ±6 g accelerometer (4 to 6) saturates,
# and the orientation (13 to 16) is invalid.
MOTION = np.r_[1:4, 7:13]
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


def convert(
    run: str, files: list[Path], optional_activities: bool = False, temperature: bool = False
) -> Recording:
    """Read one session: as published, or as a CSV file of the same columns under a header."""
    name = run.lower() or "protocol"
    if name == "optional" and not optional_activities:
        return Recording(name, {})
    file, *others = files
    if others:
        raise FlowPathError(f"{file} and {others[0].name} are the same session. Keep one of them.")
    is_csv = file.suffix == ".csv"
    table = read_numbers(file, WIDTH, "," if is_csv else " ", header=is_csv)

    columns: Columns = {}
    for sensor, first in FIRST_COLUMN.items():
        motion = table[:, first + MOTION]
        columns |= sensor_columns(sensor, vector_channels("acc", "gyro", "mag"), motion)
        if temperature:
            columns |= sensor_columns(sensor, ["temperature"], table[:, [first]])
    columns |= sensor_columns("chest", ["heart_rate"], table[:, [HEART_RATE]])

    activities = PROTOCOL_ACTIVITIES | (OPTIONAL_ACTIVITIES if optional_activities else {})
    label = np.full(len(table), -1, np.int32)
    for index, number in enumerate(activities):
        label[table[:, ACTIVITY] == number] = index
    time = np.rint(table[:, TIME] * SECOND).astype(np.int64)
    return to_recording(name, Rows(time, columns, label, tuple(activities.values())))


PAMAP2 = DataSet(
    name="pamap2",
    credit="PAMAP2 Physical Activity Monitoring, by Reiss and Stricker. "
    "UCI repository no. 231, CC BY 4.0.",
    url=f"{UCI}/231/pamap2+physical+activity+monitoring.zip",
    sha256="76b3580bd5a804121f507717cb498c66a312ef5c774f4a78ac470e6558add352",
    pattern=r"(?:(?P<run>Protocol|Optional)/)?subject(?P<person>1\d\d)\w*\.(?:dat|csv)",
    example="Protocol/subject101.dat",
    convert=convert,
    options=("optional_activities", "temperature"),
)
