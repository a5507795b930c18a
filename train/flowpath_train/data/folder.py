"""A data folder: DATA/<person>/<recordings>. docs/recordings.md describes it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import (
    entries,
    is_readable,
    natural_order,
    read_label_table,
    read_person,
    read_recordings,
)
from flowpath_edge.readings.label_table import LabelTable, label_subject
from flowpath_edge.readings.recording import Recording
from flowpath_edge.readings.tables.labels import in_one_spelling
from flowpath_edge.readings.tables.names import split_name

LAYOUT = "Lay recordings out as DATA/<person>/<any name>.csv, .parquet or .zip"
PAMAP2_FILE = re.compile(r"subject(1\d\d)\.dat(\.\w+)?")


def everyone(person: str) -> bool:
    return True


def read_folder(
    path: Path | str, keep: Callable[[str], bool] = everyone
) -> dict[str, list[Recording]]:
    """Return the recordings of each person that `keep` accepts, both in natural order."""
    path = Path(path)
    people, tables = _layout(path)
    shared = [_by_person(file, list(people)) for file in tables]
    data = {
        person: read_person(person, files, [one[person] for one in shared if person in one])
        if path.is_dir()
        else read_recordings(path)
        for person, files in people.items()
        if keep(person)
    }
    alike = iter(in_one_spelling([one for own in data.values() for one in own]))
    return {person: [next(alike) for _ in own] for person, own in data.items()}


def list_people(path: Path | str) -> list[str]:
    """Return who has recordings, in natural order, without reading any.

    Recordings that lie directly in the folder are one person's, who is named after the folder.
    A single file is one person too.
    """
    return list(_layout(Path(path))[0])


def match_people(wanted: Iterable[str], people: Iterable[str]) -> list[str]:
    """Return the person that each name means, once each.

    A name matches exactly, else in any letter case, else by its number: 7, 07 and p7 agree.
    """
    people = list(people)
    return list(dict.fromkeys(_match(name.strip(), people) for name in wanted))


def _match(name: str, people: list[str]) -> str:
    for key in (str, str.casefold, _only_number):
        found = [person for person in people if key(person) == key(name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise FlowPathError(f'"{name}" could be {" or ".join(found)}. Give the name in full.')
    raise FlowPathError(f'The data has no person "{name}". Choose from: {", ".join(people)}.')


def _only_number(name: str) -> int | str:
    numbers = re.findall(r"\d+", name)
    return int(numbers[0]) if len(numbers) == 1 else name


def _layout(path: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """Return what is in each person's folder, and the tables of labels that are about them all."""
    if path.is_file():
        return {split_name(path.name)[0]: [path]}, []
    if not path.is_dir():
        raise FlowPathError(f"There is no folder {path}. {LAYOUT}, or run flowpath-train import.")
    inside = entries(path)
    loose = [one for one in inside if not one.is_dir() and is_readable(one)]
    people = {one.name: entries(one) for one in inside if _holds_tables(one)}
    tables = [one for one in loose if label_subject(one.name) is not None]
    if list(people) == ["meta"] or (loose and not people):
        # phyphox's "meta" is no person.
        return _pamap2_subjects(loose) or {path.resolve().name: inside}, []
    if stray := [one for one in loose if one not in tables]:
        raise _nobodys(stray[0])
    if not people:
        raise FlowPathError(f"{path} holds no recordings. {LAYOUT}, or run flowpath-train import.")
    if people.keys() <= {"Protocol", "Optional"}:
        people = _pamap2_subjects([one for some in people.values() for one in some]) or people
    return people, tables


def _holds_tables(folder: Path, depth: int = 2) -> bool:
    if not folder.is_dir() or not depth:
        return False
    inside = entries(folder)
    return any(map(is_readable, inside)) or any(_holds_tables(one, depth - 1) for one in inside)


def _pamap2_subjects(files: list[Path]) -> dict[str, list[Path]]:
    """Return files by the person in their names, if they are all PAMAP2's."""
    people: dict[str, list[Path]] = {}
    for file in filter(is_readable, files):
        if not (found := PAMAP2_FILE.fullmatch(file.name)):
            return {}
        people.setdefault(found[1], []).append(file)
    return {person: people[person] for person in natural_order(people)}


def _by_person(file: Path, people: list[str]) -> dict[str, LabelTable]:
    table = read_label_table(file)
    if table is None or table.person is None:
        raise _nobodys(file, "" if table is None else ' Or give it a column "person".')
    try:
        owners = {name: _match(name, people) for name in dict.fromkeys(table.person)}
    except FlowPathError as error:
        raise FlowPathError(f"{file}: {error}") from error
    return {
        person: replace(table.only([owners[name] == person for name in table.person]), person=None)
        for person in owners.values()
    }


def _nobodys(file: Path, more: str = "") -> FlowPathError:
    return FlowPathError(
        f"{file.parent} has a folder for each person, and also {file.name}, which is nobody's. "
        f"Move it into its person's folder, or out of the data.{more}"
    )
