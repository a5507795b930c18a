"""Daily and Sports Activities: five IMUs at 25 Hz, each activity in 60 files of 5 s."""

from pathlib import Path

import numpy as np

from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_edge.readings.rows import Columns, Rows, to_recording
from flowpath_train.data.public.dataset import (
    UCI,
    DataSet,
    read_numbers,
    sensor_columns,
    vector_channels,
)

PERIOD = SECOND // 25
SEGMENT = 5 * SECOND
SENSORS = ("torso", "right_arm", "left_arm", "right_leg", "left_leg")
CHANNELS = vector_channels("acc", "gyro", "mag")
ACTIVITIES = (
    "sitting",
    "standing",
    "lying_on_back",
    "lying_on_right_side",
    "stairs_up",
    "stairs_down",
    "standing_in_lift",
    "moving_in_lift",
    "walking_outdoors",
    "treadmill_flat",
    "treadmill_inclined",
    "running",
    "stepper",
    "cross_trainer",
    "cycling_horizontal",
    "cycling_vertical",
    "rowing",
    "jumping",
    "basketball",
)


def convert(run: str, files: list[Path]) -> Recording:
    """Join one activity's segments, each at the time that its number gives."""
    activity = ACTIVITIES[int(run) - 1]
    segments = {
        int(file.stem[1:]) - 1: read_numbers(file, len(SENSORS) * len(CHANNELS), ",")
        for file in files
    }
    time = np.concatenate([at * SEGMENT + PERIOD * np.arange(len(s)) for at, s in segments.items()])
    values = np.concatenate(list(segments.values())).reshape(len(time), len(SENSORS), -1)
    # Lost readings are zeros, and in three activities only: as values they would leak the label.
    values[(values == 0).all(axis=2)] = np.nan
    columns: Columns = {}
    for at, sensor in enumerate(SENSORS):
        columns |= sensor_columns(sensor, CHANNELS, values[:, at])
    return to_recording(activity, Rows(time, columns, np.zeros(len(time), np.int32), (activity,)))


DSADS = DataSet(
    name="dsads",
    credit="Daily and Sports Activities, by Barshan and Altun. UCI repository no. 256, CC BY 4.0.",
    url=f"{UCI}/256/daily+and+sports+activities.zip",
    sha256="f42ad7744ecf14151c9fa3a86dfb5b24de9d7cb7ffe956ef5de242983459c77e",
    pattern=r"a(?P<run>0[1-9]|1\d)/p(?P<person>\d)/s\d\d\.txt",
    example="data/a01/p1/s01.txt",
    convert=convert,
)
