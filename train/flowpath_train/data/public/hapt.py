"""HAPT: a phone on the waist at 50 Hz, with six activities and the six transitions between."""

from pathlib import Path

import numpy as np

from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_edge.readings.rows import Rows, to_recording
from flowpath_train.data.public.dataset import (
    UCI,
    DataSet,
    damaged,
    read_numbers,
    sensor_columns,
    vector_channels,
)

PERIOD = SECOND // 50
GRAVITY = 9.80665
ACTIVITIES = (
    "walking",
    "stairs_up",
    "stairs_down",
    "sitting",
    "standing",
    "lying",
    "stand_to_sit",
    "sit_to_stand",
    "sit_to_lie",
    "lie_to_sit",
    "stand_to_lie",
    "lie_to_stand",
)


def convert(run: str, files: list[Path]) -> Recording:
    """Join a run's two files with its lines of labels.txt, whose samples count from 1."""
    acc_file = files[0]
    acc = read_numbers(acc_file, 3, " ") * GRAVITY
    gyro = read_numbers(acc_file.with_name(acc_file.name.replace("acc", "gyro")), 3, " ")
    if len(acc) != len(gyro):
        raise damaged(acc_file, f"it has {len(acc)} rows, and its gyroscope file {len(gyro)}")
    label = np.full(len(acc), -1, np.int32)
    stretches = read_numbers(acc_file.with_name("labels.txt"), 5, " ").astype(int)
    for _, _, activity, first, last in stretches[stretches[:, 0] == int(run)]:
        label[first - 1 : last] = activity - 1
    columns = sensor_columns("waist", vector_channels("acc", "gyro"), np.hstack([acc, gyro]))
    rows = Rows(PERIOD * np.arange(len(acc)), columns, label, ACTIVITIES)
    return to_recording(f"run_{run}", rows)


HAPT = DataSet(
    name="hapt",
    credit="Smartphone-Based Recognition of Human Activities and Postural Transitions, by "
    "Reyes-Ortiz, Anguita, Oneto and Parra. UCI repository no. 341, CC BY 4.0.",
    url=f"{UCI}/341/smartphone+based+recognition+of+human+activities+and+postural+transitions.zip",
    sha256="4ac4ae064227c07045a99551876b54d204837e995e298b6488559e209b3deb09",
    pattern=r"acc_exp(?P<run>\d+)_user0?(?P<person>\d+)\.txt",
    example="RawData/acc_exp01_user01.txt",
    convert=convert,
)
