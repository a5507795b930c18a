"""Parquet files, as columns."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from flowpath_edge.readings.tables.column import Column, File
from flowpath_edge.readings.tables.header import no_time_column
from flowpath_edge.readings.tables.names import column_name, time_key
from flowpath_edge.readings.tables.storage import read_bytes

# About three minutes at 100 Hz, and a few megabytes.
BATCH_ROWS = 16_384
TEXT_TYPES = ("string", "large_string", "string_view", "binary", "large_binary")


def read_parquet(path: File) -> list[Column]:
    with _open(path) as file:
        return _columns(path, file.read(use_threads=False), 0)


def read_batches(path: Path, only_time: bool = False) -> Iterator[list[Column]]:
    """Yield the columns of a few rows at a time, without reading ahead."""
    with _open(path) as file:
        names = _time_names(path, file) if only_time else None
        done = 0
        for batch in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
            yield _columns(path, pa.table(batch), done)
            done += len(batch)


def write_parquet(table: pa.Table, path: Path) -> None:
    parquet.write_table(table, path, row_group_size=4 * BATCH_ROWS)


def _open(path: File) -> parquet.ParquetFile:
    source = path if isinstance(path, Path) else pa.BufferReader(read_bytes(path))
    return parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16)


def _time_names(path: Path, file: parquet.ParquetFile) -> list[str]:
    names = file.schema_arrow.names
    key = time_key([column_name(name).key for name in names])
    if key is None:
        raise no_time_column(path, names)
    return [name for name in names if column_name(name).key in (key, "date")]


def _columns(path: File, table: pa.Table, rows_before: int) -> list[Column]:
    columns = []
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        cells = chunks.combine_chunks()
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if str(cells.type) in TEXT_TYPES:
            cells = cells.cast(pa.string())
        columns.append(Column(path, name, cells, lambda index: f"row {rows_before + index + 1}"))
    return columns
