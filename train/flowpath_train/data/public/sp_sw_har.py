"""sp-sw-har: a pocket phone and a watch in timed-up-and-go tests, with their own timestamps."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowpath_edge.readings.recording import Readings, Recording
from flowpath_edge.readings.rows import Rows, to_recording
from flowpath_train.data.public.dataset import (
    DataSet,
    damaged,
    read_columns,
    sensor_columns,
    vector_channels,
)

SENSORS = {"sp": "phone", "sw": "watch"}
CHANNELS = vector_channels("acc", "gyro")
COLUMNS = dict.fromkeys(CHANNELS, pa.float64()) | {"time": pa.int64(), "label": pa.string()}
ACTIVITIES = ("seated", "standing_up", "walking", "turning", "sitting_down")


def convert(run: str, files: list[Path]) -> Recording:
    """Put a run's devices side by side.

    Both were labelled, and their changes of activity lie a few readings apart. Rows of the two in
    turn would flicker there, so the watch's labels count only before and after the phone's.
    """
    devices = [_read_device(file) for file in files]
    lead = devices[0]
    time = np.concatenate([rows.time for rows in devices])
    label = np.concatenate([rows.label for rows in devices if rows.label is not None])
    covered = (time >= lead.time[0]) & (time <= lead.time[-1])
    label[covered] = label[lead.time.searchsorted(time[covered], "right") - 1]
    sensors: dict[str, Readings] = {}
    for rows in devices:
        sensors |= to_recording(run, rows).sensors
    spans = to_recording(run, Rows(time, {}, label, ACTIVITIES)).spans
    return Recording(f"run_{run}", sensors, spans)


def _read_device(file: Path) -> Rows:
    table = read_columns(file, COLUMNS, header=True)
    label = pc.index_in(pc.utf8_lower(table["label"]), pa.array(ACTIVITIES))
    if label.null_count or not len(table):
        raise damaged(file, f"its labels are not among {', '.join(ACTIVITIES)}")
    values = np.column_stack(table.select(CHANNELS).columns)
    columns = sensor_columns(SENSORS[file.stem[-2:]], CHANNELS, values)
    return Rows(table["time"].to_numpy() * 1000, columns, label.to_numpy(), ACTIVITIES).in_order()


SP_SW_HAR = DataSet(
    name="sp-sw-har",
    credit="Dataset of inertial measurements of smartphones and smartwatches for human activity "
    "recognition, by Matey-Sanz, Casteleyn and Granell. Data in Brief, 2023, CC BY 4.0.",
    # GitHub makes archives on demand and their bytes may change, so the commit is what is pinned.
    url="https://github.com/GeoTecINIT/sp-sw-har-dataset/archive/"
    "1408d85a512a53861de7bc4729dee283fff2ea9d.zip",
    sha256=None,
    pattern=r"(?P<person>s\d\d)_(?P<run>\d+)_s[pw]\.csv",
    example="DATA/s01/s01_01_sp.csv",
    convert=convert,
)
