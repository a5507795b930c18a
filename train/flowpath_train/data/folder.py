"""A data folder: DATA/<person>/<any name>.csv or .parquet."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import is_recording, read_recording
from flowpath_edge.readings.recording import Recording
from flowpath_edge.readings.tables.labels import warn_of_twins

LAYOUT = "Lay recordings out as DATA/<person>/<any name>.csv or .parquet"


def everyone(person: str) -> bool:
    return True


def read_folder(
    path: Path | str, keep: Callable[[str], bool] = everyone
) -> dict[str, list[Recording]]:
    """Return the recordings of each person that `keep` accepts, both in natural order."""
    data = {
        person: [read_recording(file) for file in files]
        for person, files in _files_by_person(Path(path)).items()
        if keep(person)
    }
    warn_of_twins({span.label for own in data.values() for one in own for span in one.spans})
    return data


def list_people(path: Path | str) -> list[str]:
    """Return who has recordings, in natural order, without reading any.

    Recordings that lie directly in the folder are one person's, who is named after the folder.
    A single file is one person too.
    """
    return list(_files_by_person(Path(path)))


def match_people(wanted: Iterable[str], people: Iterable[str]) -> list[str]:
    """Return the person that each name means, once each.

    A name matches exactly, else in any letter case, else by its number: 7, 07 and p7 agree.
    """
    people = list(people)
    return list(dict.fromkeys(_match(name.strip(), people) for name in wanted))


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort names so that p2 comes before p10."""

    def key(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", name.casefold())
        return [int(part) if at % 2 else part for at, part in enumerate(parts)], name

    return sorted(names, key=key)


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


def _files_by_person(path: Path) -> dict[str, list[Path]]:
    if path.is_file():
        return {path.stem: [path]}
    if not path.is_dir():
        raise FlowPathError(f"There is no folder {path}. {LAYOUT}, or run flowpath-train import.")
    loose = _recordings(path)
    people = {one.name: _recordings(one) for one in _entries(path) if one.is_dir()}
    people = {person: files for person, files in people.items() if files}
    if loose and people:
        raise FlowPathError(
            f"{path} has a folder for each person, and also {loose[0].name}, which is nobody's. "
            "Move it into its person's folder, or out of the data."
        )
    if not loose and not people:
        raise FlowPathError(f"{path} holds no recordings. {LAYOUT}, or run flowpath-train import.")
    return people or {path.resolve().name: loose}


def _recordings(folder: Path) -> list[Path]:
    return [one for one in _entries(folder) if not one.is_dir() and is_recording(one)]


def _entries(folder: Path) -> list[Path]:
    """Return what is in a folder, less hidden files and the locks that spreadsheets leave."""
    names = natural_order(one.name for one in folder.iterdir())
    return [folder / name for name in names if not name.startswith((".", "~$"))]
