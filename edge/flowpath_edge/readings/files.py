"""Read and write recordings, as CSV or Parquet. docs/recordings.md describes the format."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import Recording
from flowpath_edge.readings.rows import Rows, is_in_order, to_recording, to_rows
from flowpath_edge.readings.tables.convert import from_columns, to_table
from flowpath_edge.readings.tables.csv_file import read_csv, write_csv
from flowpath_edge.readings.tables.parquet_file import (
    BATCH_ROWS,
    read_batches,
    read_parquet,
    write_parquet,
)
from flowpath_edge.readings.tables.times import check_clocks
from flowpath_edge.whole_file import whole_file

COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")


def is_recording(path: Path) -> bool:
    """Say whether a file's name is that of a recording."""
    return _is_parquet(path) or _uncompressed(path).suffix.lower() in (".csv", ".tsv")


def read_recording(path: Path | str) -> Recording:
    """Return a file's readings and labels, under the file's stem as a name."""
    path = Path(path)
    with _reading(path):
        return next(_checked(path, iter([_read_rows(path, labelled=True)])))


def read_chunks(path: Path | str) -> Iterator[Recording]:
    """Yield a file's readings in consecutive pieces, without labels.

    Readings of one time stay in one piece. A Parquet file whose rows are in order is read a piece
    at a time; any other file is read whole first.
    """
    path = Path(path)
    with _reading(path):
        if _is_parquet(path) and _is_sorted(path):
            pieces = (from_columns(batch, labelled=False) for batch in read_batches(path))
        else:
            rows = _read_rows(path, labelled=False).in_order()
            pieces = (rows[at : at + BATCH_ROWS] for at in range(0, len(rows), BATCH_ROWS))
        yield from _checked(path, _cut_between_times(pieces))


def write_recording(recording: Recording, path: Path | str) -> None:
    """Write a file, whole or not at all, that `read_recording` turns into the same recording."""
    path = Path(path)
    if not (_is_parquet(path) or _uncompressed(path).suffix.lower() == ".csv"):
        raise FlowPathError(f"{path} names no format. End the name with .csv or .parquet.")
    with whole_file(path) as draft:
        (write_parquet if _is_parquet(path) else write_csv)(to_table(to_rows(recording)), draft)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in COMPRESSED else path


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        found = "is not a file" if path.exists() else "does not exist"
        raise FlowPathError(f"{path} {found}. Give the path of a CSV or Parquet recording.")
    try:
        yield
    except PermissionError as error:
        raise FlowPathError(f"{path} may not be read by this user. Change its mode.") from error
    except (pa.ArrowException, csv.Error, OSError) as error:
        raise FlowPathError(
            f"{path} is damaged, or is not {'Parquet' if _is_parquet(path) else 'CSV'} "
            f"({str(error).strip()}). Copy or export it again."
        ) from error


def _read_rows(path: Path, labelled: bool) -> Rows:
    return from_columns(read_parquet(path) if _is_parquet(path) else read_csv(path), labelled)


def _is_sorted(path: Path) -> bool:
    time = np.empty(0, np.int64)
    for batch in read_batches(path, only_time=True):
        time = np.r_[time[-1:], from_columns(batch, labelled=False).time]
        if not is_in_order(time):
            return False
    return True


def _cut_between_times(pieces: Iterator[Rows]) -> Iterator[Rows]:
    """Move the rows that open a piece to the one before, if they share its last time."""
    held = next(pieces, None)
    if held is None:
        return
    for piece in pieces:
        shared = int(piece.time.searchsorted(held.time[-1], "right")) if len(held) else 0
        if shared:
            held = held.followed_by(piece[:shared])
        if shared < len(piece):
            yield held
            held = piece[shared:]
    yield held


def _checked(path: Path, pieces: Iterator[Rows]) -> Iterator[Recording]:
    """Yield the pieces that hold readings. There must be one, and it must have usable times."""
    recordings = (to_recording(_uncompressed(path).stem, rows) for rows in pieces)
    recordings = (recording for recording in recordings if recording.sensors)
    first = next(recordings, None)
    if first is None:
        raise FlowPathError(
            f"{path} holds no readings. It needs rows with a time and a number in a column such "
            "as wrist.acc_x."
        )
    check_clocks(path, first)
    yield first
    yield from recordings
