"""Read and write recordings. docs/recordings.md describes the formats."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.captures import is_capture
from flowpath_edge.readings.gravity import with_gravity
from flowpath_edge.readings.label_table import (
    LabelTable,
    as_label_table,
    label_subject,
    with_labels,
)
from flowpath_edge.readings.pamap2 import is_pamap2, read_session
from flowpath_edge.readings.parts import Part, grouped
from flowpath_edge.readings.phone_apps import read_export, which_app
from flowpath_edge.readings.recording import Recording
from flowpath_edge.readings.rows import Rows, is_in_order, to_recording, to_rows
from flowpath_edge.readings.tables.column import File, warn_once
from flowpath_edge.readings.tables.convert import from_columns, time_column, to_table
from flowpath_edge.readings.tables.csv_file import read_csv, write_csv
from flowpath_edge.readings.tables.header import by_name
from flowpath_edge.readings.tables.labels import in_one_spelling
from flowpath_edge.readings.tables.names import split_name, words
from flowpath_edge.readings.tables.parquet_file import (
    BATCH_ROWS,
    read_batches,
    read_parquet,
    write_parquet,
)
from flowpath_edge.readings.tables.storage import read_text, reading
from flowpath_edge.readings.tables.times import check_clocks, is_local
from flowpath_edge.whole_file import whole_file

FORMATS = (".csv", ".tsv", ".parquet", ".dat", ".zip")
# What users have in place of a recording, and what to do with it.
OTHER_FORMATS = {
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "is a spreadsheet. Save or export it as CSV."),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "is an archive, but not a zip. Unpack it."),
    **dict.fromkeys((".json", ".sqlite"), "is not a table. Export it as CSV, or CSV in a zip."),
}
# Folders within one person's folder, or within a zip.
DEEPEST = 4

AnyFile = TypeVar("AnyFile", bound=File)


def read_recording(path: Path | str) -> Recording:
    """Return the readings and labels of a file, a zip or a folder, under its stem as a name."""
    return _only(Path(path), read_recordings(path))


def read_recordings(path: Path | str) -> list[Recording]:
    """Return the recording in a file, or all those in a zip or a folder. There is at least one."""
    path = Path(path)
    parts = _parts(path, labelled=True)
    if not path.is_dir():
        for table in _tables_beside(path):
            parts = with_labels(parts, table)
    return in_one_spelling([with_gravity(part.recording) for part in parts])


def read_person(name: str, files: Sequence[Path], tables: Iterable[LabelTable]) -> list[Recording]:
    """Return the recordings in one person's files and folders, with the labels of more tables."""
    folder = files[0].parent
    if (part := _export(name, folder, files)) is None:
        parts = _gathered(name, files, tables, is_one_session=False, depth=0)
    else:
        parts = _gathered(name, _label_files(files), tables, False, 0, [part])
    return [with_gravity(part.recording) for part in parts]


def read_label_table(path: File) -> LabelTable | None:
    """Return None if the file is a recording."""
    found = _read_file(path, labelled=True)
    return found if isinstance(found, LabelTable) else None


def read_chunks(path: Path | str) -> Iterator[Recording]:
    """Yield a recording's readings in consecutive pieces, without labels.

    Readings of one time stay in one piece. A Parquet file whose rows are in order is read a piece
    at a time; anything else is read whole first.
    """
    path = Path(path)
    name, form = split_name(path.name)
    with reading(path):
        if form == ".parquet" and path.is_file() and _is_sorted(path):
            batches = (from_columns(batch, labelled=False) for batch in read_batches(path))
            pieces = (to_recording(name, rows) for rows in _cut_between_times(batches))
            yield from map(with_gravity, _checked(path, pieces))
            return
    whole = with_gravity(_only(path, [part.recording for part in _parts(path, labelled=False)]))
    longest = max(whole.sensors.values(), key=len)
    cuts = np.unique(np.r_[whole.start, longest.time[BATCH_ROWS::BATCH_ROWS], whole.end + 1])
    for start, end in pairwise(cuts.tolist()):
        sensors = {name: one.between(start, end) for name, one in whole.sensors.items()}
        yield Recording(whole.name, {name: one for name, one in sensors.items() if len(one)})


def write_recording(recording: Recording, path: Path | str) -> None:
    """Write a file, whole or not at all, that `read_recording` turns into the same recording."""
    path = Path(path)
    write = {".parquet": write_parquet, ".csv": write_csv}.get(split_name(path.name)[1])
    if write is None or path.suffix.lower() == ".xz":
        raise FlowPathError(f"{path} names no format. End the name with .csv or .parquet.")
    with whole_file(path) as draft:
        write(to_table(to_rows(recording)), draft)


def is_readable(path: File) -> bool:
    """Say whether a file's name is that of a recording or of a table of labels."""
    form = split_name(path.name)[1]
    return form in FORMATS or (form == ".jsonl" and isinstance(path, Path) and is_capture(path))


def entries(folder: AnyFile) -> list[AnyFile]:
    """Return what is in a folder, less hidden files and what spreadsheets and macOS leave."""
    found = {one.name: cast(AnyFile, one) for one in folder.iterdir()}
    return [found[n] for n in natural_order(found) if not n.startswith((".", "~$", "__MACOSX"))]


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort names so that p2 comes before p10."""

    def key(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", name.casefold())
        return [int(part) if at % 2 else part for at, part in enumerate(parts)], name

    return sorted(names, key=key)


def _only(path: Path, recordings: list[Recording]) -> Recording:
    if len(recordings) > 1:
        names = " and ".join(dict.fromkeys(recording.name for recording in recordings[:2]))
        raise FlowPathError(
            f"{path} holds {len(recordings)} recordings, such as {names}. Give them one "
            "by one. If they are the sensors of one recording, they need the same clock, and each "
            "its name in front of its columns, as in wrist.acc_x."
        )
    return recordings[0]


def _parts(path: Path, labelled: bool) -> list[Part]:
    if not path.exists():
        raise FlowPathError(f"{path} does not exist. Give the path of a recording.")
    if _is_folder(path):
        if parts := _in_folder(path, 0):
            return parts
        raise FlowPathError(f"{path} holds no recording: no CSV, Parquet or PAMAP2 file.")
    found = _read_file(path, labelled)
    if isinstance(found, LabelTable):
        raise FlowPathError(f"{path} is a table of labels. Give the recording that it lies beside.")
    if any((path.parent / name).exists() for name in ("Metadata.csv", "meta/device.csv")):
        warn_once(f"{path} seems to be one table of a phone's export. Give its folder to read all.")
    return [found]


def _is_folder(path: File) -> bool:
    return path.is_dir() or (isinstance(path, Path) and path.suffix.lower() == ".zip")


def _in_folder(path: File, depth: int) -> list[Part]:
    """Return the recordings in a folder or a zip."""
    name = path.name
    if isinstance(path, Path):
        name = path.resolve().name if path.is_dir() else split_name(name)[0]
        if not path.is_dir():
            with reading(path), zipfile.ZipFile(path) as archive:
                return _in_files(name, zipfile.Path(archive), depth, True)
    return _in_files(name, path, depth, False)


def _in_files(name: str, folder: File, depth: int, is_zip: bool) -> list[Part]:
    if depth > DEEPEST:
        raise FlowPathError(f"{folder} lies over {DEEPEST} folders deep. Move it further up.")
    files = entries(folder)
    if part := _export(name, folder, files):
        parts = _gathered(name, _label_files(files), (), True, depth, [part])
    else:
        parts = _gathered(name, files, (), True, depth)
    if is_zip and len(parts) == 1:
        return [replace(parts[0], recording=replace(parts[0].recording, name=name))]
    return parts


def _export(name: str, folder: File, files: Sequence[File]) -> Part | None:
    by_stem = {split_name(file.name)[0].lower(): file for file in files}
    app = which_app(by_stem)
    return None if app is None else read_export(app, name, folder, by_stem)


def _label_files(files: Sequence[File]) -> list[File]:
    """Return those that are named as tables of labels. Annotation.csv is Sensor Logger's own."""
    named = (one for one in files if label_subject(one.name) is not None and one.is_file())
    return [one for one in named if one.name != "Annotation.csv" and is_readable(one)]


def _gathered(
    name: str,
    files: Sequence[File],
    tables: Iterable[LabelTable],
    is_one_session: bool,
    depth: int,
    whole: Sequence[Part] = (),
) -> list[Part]:
    """Read a folder's entries, join those that belong together, and give them their labels."""
    tables, parts, whole = list(tables), list[Part](), list(whole)
    for file in files:
        form = split_name(file.name)[1]
        if _is_folder(file):
            whole += _in_folder(file, depth + 1)
        elif is_readable(file):
            found = _read_file(file, labelled=True)
            if isinstance(found, LabelTable):
                tables.append(found)
            else:
                parts.append(found)
        elif form in OTHER_FORMATS and not any(_is_copy(file, other) for other in files):
            warn_once(f"Passed over {file}, which {OTHER_FORMATS[form]}")
    # A file's own labels help to tell whether it belongs with another.
    parts, tables = _by_name(parts, tables)
    parts, tables = _by_name(grouped(parts, name, is_one_session) + whole, tables)
    for table in tables:
        if not parts:
            raise FlowPathError(f"{table.path} has labels, but no recording lies beside it.")
        parts = with_labels(parts, table)
    return parts


def _is_copy(file: File, other: File) -> bool:
    return split_name(file.name)[0] == split_name(other.name)[0] and is_readable(other)


def _by_name(parts: list[Part], tables: list[LabelTable]) -> tuple[list[Part], list[LabelTable]]:
    """Apply the tables that are named after a recording, and return the others too."""
    places = {words(part.recording.name): at for at, part in enumerate(parts)}
    parts, others = list(parts), []
    for table in tables:
        if (at := places.get(table.subject)) is None or not table.subject:
            others.append(table)
        else:
            (parts[at],) = with_labels([parts[at]], table)
    return parts, others


def _tables_beside(path: Path) -> Iterator[LabelTable]:
    """Yield the table that is named after a file, or labels.csv if there is no other recording."""
    try:
        files = [one for one in entries(path.parent) if one != path and is_readable(one)]
    except PermissionError:
        return
    labels, stem = _label_files(files), words(split_name(path.name)[0])
    for file in labels:
        subject = label_subject(file.name)
        is_own = subject == stem or (not subject and len(labels) == len(files))
        if is_own and (table := read_label_table(file)):
            yield table


def _read_file(path: File, labelled: bool) -> Part | LabelTable:
    name, form = split_name(path.name)
    if form in OTHER_FORMATS or form == ".zip":
        cure = OTHER_FORMATS.get(form, "is a zip within a zip. Unpack the outer one.")
        raise FlowPathError(f"{path} {cure}")
    if isinstance(path, Path) and is_capture(path):
        from flowpath_edge.daemon.journal import read_journal

        return Part(path, read_journal(path))
    with reading(path):
        if form == ".parquet":
            columns = read_parquet(path)
        elif is_pamap2(text := read_text(path)):
            return Part(path, _whole(path, name, read_session(path, text)))
        else:
            columns = read_csv(path, text)
        if table := as_label_table(columns):
            return table
        recording = _whole(path, name, from_columns(columns, labelled))
        return Part(path, recording, is_local(time_column(by_name(columns), columns)))


def _whole(path: File, name: str, rows: Rows) -> Recording:
    return next(_checked(path, iter([to_recording(name, rows)])))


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


def _checked(path: File, pieces: Iterator[Recording]) -> Iterator[Recording]:
    """Yield the pieces that hold readings. There must be one, and it must have usable times."""
    recordings = (recording for recording in pieces if recording.sensors)
    first = next(recordings, None)
    if first is None:
        raise FlowPathError(
            f"{path} holds no readings. It needs rows with a time and a number in a column such "
            "as wrist.acc_x."
        )
    check_clocks(path, first)
    yield first
    yield from recordings
