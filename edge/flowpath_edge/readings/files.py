"""Read and write recordings, as CSV or Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import SECOND, Recording, microseconds_per_unit
from flowpath_edge.readings.rows import Rows, to_recording, to_rows


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".parquet")


def read_recording(path: Path | str) -> Recording:
    path = Path(path)
    table = parquet.read_table(path) if path.suffix == ".parquet" else csv.read_csv(path)
    table = table.rename_columns([name.strip().lower() for name in table.column_names])
    if "time" not in table.column_names:
        raise FlowPathError(f'{path} has no "time" column. Add one, in seconds.')
    seconds = table["time"].to_numpy().astype(np.float64)
    time = np.rint(seconds * microseconds_per_unit(seconds[0])).astype(np.int64)
    columns = {
        name.rpartition(".")[::2]: table[name].cast(pa.float32(), safe=False).to_numpy()
        for name in table.column_names
        if name not in ("time", "label")
    }
    if "label" not in table.column_names:
        return to_recording(path.stem, Rows(time, columns))
    text = pc.utf8_trim_whitespace(table["label"].cast(pa.string()))
    classes = tuple(name for name in text.unique().to_pylist() if name)
    label = pc.index_in(text, pa.array(classes, pa.string())).fill_null(-1).to_numpy()
    return to_recording(path.stem, Rows(time, columns, label, classes))


def read_chunks(path: Path | str) -> Iterator[Recording]:
    yield read_recording(path)


def write_recording(recording: Recording, path: Path | str) -> None:
    rows = to_rows(recording)
    columns = {"time": pa.array(rows.time / SECOND)}
    for (sensor, channel), values in rows.columns.items():
        columns[f"{sensor}.{channel}" if sensor else channel] = pa.array(values, from_pandas=True)
    if rows.label is not None:
        columns["label"] = pa.array(rows.classes).take(pa.array(rows.label, mask=rows.label < 0))
    if Path(path).suffix == ".parquet":
        parquet.write_table(pa.table(columns), path, row_group_size=16384)
    else:
        csv.write_csv(pa.table(columns), path)
