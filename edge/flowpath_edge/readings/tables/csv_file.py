"""CSV files: find the table in one and cut it into columns of text, or write one."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.readings.tables.column import NO_LABEL, Column, File
from flowpath_edge.readings.tables.header import no_time_column
from flowpath_edge.readings.tables.labels import tidy
from flowpath_edge.readings.tables.names import (
    FILE_COLUMN,
    LABELS,
    column_name,
    edge_name,
    time_key,
)
from flowpath_edge.readings.units import scale

SEPARATORS = ",;\t|"
# Room for a title and a logger's settings.
LINES_ABOVE_HEADER = 100
# An apostrophe keeps text from being run by a spreadsheet, or from being taken for an empty cell.
NEEDS_APOSTROPHE = re.compile(rf"'*([-+=@].*|{'|'.join(NO_LABEL[1:])})", re.I | re.S)


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def read_csv(path: File, text: str, having: str | None = None) -> list[Column]:
    """Return the columns under the header of a recording, of labels, or `having` some name."""
    if not text.strip():
        raise FlowPathError(f"{path} is empty. Record or export it again.")
    header = find_header(text, having)
    if header is None and having:
        raise FlowPathError(f"{path} has no column {quoted(having)}. Export it again.")
    if header is None:
        raise no_time_column(path, max(_splits(text), key=lambda one: len(one.names)).names)
    body = (text + "\n").split("\n", header.line)[-1]

    def place(record: int) -> str:
        reader = csv.reader(io.StringIO(body), delimiter=header.separator)
        list(islice(reader, record))
        return f"line {header.line + reader.line_num + 1}"

    table = _read_body(path, body, header, place)
    names = header.names + [""] * (table.num_columns - len(header.names))
    cells_span_lines = body.count("\n") > len(table)
    columns = []
    for name, cells in zip(names, table.columns, strict=True):
        column = Column(path, _from_cell(name), cells.combine_chunks(), place)
        if cells_span_lines:
            _check_quotes(column, header)
        columns.append(_as_labels(column) if column_name(name).key in LABELS else column)
    return columns


def write_csv(table: pa.Table, path: Path) -> None:
    """Write a table whose text, in the header and in "label", stays text in a spreadsheet."""
    if "label" in table.column_names:
        labels = _map_text(table["label"].combine_chunks(), to_cell)
        table = table.drop_columns("label").append_column("label", labels)
    with pa.output_stream(path) as file:
        pyarrow.csv.write_csv(table.rename_columns(list(map(to_cell, table.column_names))), file)


def _split(line: str, separator: str) -> list[str]:
    """Return a line's cells, less the empty ones at its end."""
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _top(text: str) -> list[str]:
    return [line.replace("\0", "") for line in text[:100_000].split("\n")[:LINES_ABOVE_HEADER]]


def _splits(text: str) -> list[Header]:
    return [
        Header(number, separator, _split(line.lstrip("# "), separator))
        for number, line in enumerate(_top(text), 1)
        for separator in SEPARATORS
        if separator in line or separator == ","
    ]


def find_header(text: str, having: str | None = None) -> Header | None:
    """Of the lines that could be a header, return the one that names the most columns."""
    found = [one for one in _splits(text) if _is_header(one.names, having)]
    if not found:
        return None
    header = max(found, key=lambda one: sum(name.strip()[:1].isalpha() for name in one.names))
    return _with_units(header, "".join(_top(text)[header.line : header.line + 1]))


def _is_header(cells: list[str], having: str | None) -> bool:
    names = [cell for cell in cells if cell.strip()[:1].isalpha()]
    keys = [column_name(name).key for name in names]
    if having:
        return having in keys
    edges = {edge.key for name in names if (edge := edge_name(name))}
    labels_files = any(map(FILE_COLUMN.fullmatch, keys)) and any(key in LABELS for key in keys)
    return bool(time_key(keys)) or ("start" in edges and len(names) > 1) or labels_files


def _with_units(header: Header, line: str) -> Header:
    """Take the next line into the header, if it gives the columns' units."""
    units = [cell.strip(" ()[]") for cell in _split(line, header.separator)]
    is_known = any(scale(kind, unit) for unit in units for kind in ("time", "acc", "gyro"))
    if not is_known or len(units) > len(header.names) or any(unit[:1].isdigit() for unit in units):
        return header
    names = [
        f"{name} ({unit})" if unit.strip("-") else name
        for name, unit in zip_longest(header.names, units, fillvalue="")
    ]
    return Header(header.line + 1, header.separator, names)


def _read_body(path: File, body: str, header: Header, place: Callable[[int], str]) -> pa.Table:
    """Return one row of text for each record, so that `place` can count them."""
    first_line = re.search(r".*\w.*", body)
    width = max(len(header.names), first_line[0].count(header.separator) + 1 if first_line else 0)
    names = [str(number) for number in range(width)]
    uneven = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode() or b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    if not uneven:
        return table

    mended = []
    for record, row in uneven.items():
        cells = [] if row.text.startswith("#") else _split(row.text[:100_000], header.separator)
        if cells and (row.actual_columns < len(header.names) or len(cells) > width):
            raise FlowPathError(
                f"{path}, {place(record)}: the header has {len(header.names)} cells, but "
                f"{quoted(row.text)} has {row.actual_columns}. Give the line one cell for each "
                "column, or remove it."
            )
        mended.append({name: cell for name, cell in zip(names, cells, strict=False) if cell})
    was_uneven = np.isin(np.arange(len(table) + len(uneven)), list(uneven))
    joined = pa.concat_tables([table, pa.Table.from_pylist(mended, table.schema)])
    return joined.take(np.argsort(np.argsort(was_uneven, kind="stable")))


def _check_quotes(column: Column, header: Header) -> None:
    """Refuse a cell that has swallowed the rows after it."""
    row = rf"\n([^\n]*[{header.separator}]){{{min(len(header.names) - 1, 8)}}}"
    swallowed = pc.index(pc.match_substring_regex(column.cells, row), True).as_py()
    if swallowed >= 0:
        column.refuse(swallowed, "opens a quote that its line does not close. Close or remove it.")


def _as_labels(column: Column) -> Column:
    def read(cell: str) -> str:
        # After a space, a quote is not CSV's own, and so is still there.
        text = tidy(re.sub(r'^ +"(.*)" *$', r"\1", cell))
        return "" if text.lower() in NO_LABEL else _from_cell(text)

    return column.holding(_map_text(column.cells, read))


def _map_text(cells: pa.Array, change: Callable[[str], str]) -> pa.Array:
    coded = cells.dictionary_encode()
    changed = pa.array(map(change, coded.dictionary.to_pylist()), pa.string())
    return changed.take(coded.indices)


def to_cell(text: str) -> str:
    return f"'{text}" if NEEDS_APOSTROPHE.fullmatch(text) else text


def _from_cell(cell: str) -> str:
    return cell.removeprefix("'") if NEEDS_APOSTROPHE.fullmatch(cell) else cell
