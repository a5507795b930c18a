"""Find a data set's files in its download, packed or unpacked."""

import logging
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import pooch
from rich.progress import Progress

from flowpath_edge.errors import FlowPathError
from flowpath_edge.progress import progress_bar
from flowpath_train.data.public.dataset import DataSet

log = logging.getLogger(__name__)

ARCHIVES = (".zip", ".tar", ".tar.bz2", ".tar.gz", ".tgz", ".tar.xz")
# PAMAP2 comes as a zip in a zip.
DEEPEST_NESTING = 3

Runs = dict[tuple[str, str], list[Path]]


class _DownloadBar:
    """Our progress bar, with the methods that pooch expects. It sets `total`, to 0 if unknown."""

    def __init__(self, bar: Progress) -> None:
        self.bar, self.total = bar, 0
        self.task = bar.add_task("Downloading", total=None)

    def update(self, size: int) -> None:
        self.bar.update(self.task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self.bar.update(self.task, completed=0)

    def close(self) -> None:
        self.bar.stop_task(self.task)


def download(dataset: DataSet) -> Path:
    """Return the data set's archive, from the user's cache if it is there."""
    archive = pooch.os_cache("flowpath") / f"{dataset.name}.zip"
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        with progress_bar() as bar:
            fetch = pooch.HTTPDownloader(progressbar=_DownloadBar(bar), chunk_size=1 << 16)
            pooch.retrieve(
                dataset.url, dataset.sha256, archive.name, archive.parent, downloader=fetch
            )
    except (OSError, ValueError) as error:
        cause = "its checksum is not the known one" if type(error) is ValueError else error
        raise FlowPathError(
            f"Could not download {dataset.url}: {cause}.\nFetch it another way, then run: "
            f"flowpath-train import {dataset.name} FILE --out DATA"
        ) from error
    log.info("The download is kept at %s", archive)
    return archive


def find_runs(dataset: DataSet, source: Path, scratch: Path) -> Runs:
    """Return each recording's files, by person and run. Archives are unpacked under `scratch`."""
    places = [source.absolute()]
    for _ in range(DEEPEST_NESTING + 1):
        files = [file for place in places for file in _files(place)]
        if runs := _group(dataset, files):
            return runs
        places = [_unpack(file, scratch) for file in files if file.name.lower().endswith(ARCHIVES)]
    raise FlowPathError(
        f"{source} does not hold {dataset.name}: it has no file such as {dataset.example}. "
        f"Give the download from {dataset.url}, or the folder that it unpacks into."
    )


def _files(place: Path) -> list[Path]:
    return sorted(place.rglob("*")) if place.is_dir() else [place]


def _group(dataset: DataSet, files: list[Path]) -> Runs:
    pattern = re.compile(rf"/{dataset.pattern}$")
    runs: Runs = {}
    for file in files:
        if match := pattern.search(file.as_posix()):
            run = runs.setdefault((match["person"], match["run"] or ""), [])
            if run and run[0].parent != file.parent:
                raise FlowPathError(
                    f"{run[0].parent} and {file.parent} both hold {dataset.name}. "
                    "Give a folder that holds one copy."
                )
            run.append(file)
    return runs


def _unpack(archive: Path, scratch: Path) -> Path:
    log.info("Unpacking %s", archive.name)
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        if archive.suffix.lower() == ".zip":
            shutil.unpack_archive(archive, folder, "zip")
        else:
            _unpack_tar(archive, folder)
    except (shutil.ReadError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise FlowPathError(
            f"{archive.name} is damaged or cut short, and cannot be unpacked. Download it again."
        ) from error
    return folder


def _unpack_tar(archive: Path, folder: Path) -> None:
    """Unpack the plain files that stay inside `folder`. Older Pythons have no filter for it."""
    with tarfile.open(archive) as tar:
        for member in tar:
            path = (folder / member.name).resolve()
            inside = path.is_relative_to(folder.resolve())
            if inside and member.isfile() and (packed := tar.extractfile(member)):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(packed, file)
