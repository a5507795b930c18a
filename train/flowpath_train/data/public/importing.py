"""Turn a public data set into a data folder."""

import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from flowpath_edge.errors import FlowPathError
from flowpath_edge.progress import progress_bar
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.recording import SECOND
from flowpath_train.data.public.dataset import DataSet
from flowpath_train.data.public.dsads import DSADS
from flowpath_train.data.public.hapt import HAPT
from flowpath_train.data.public.pamap2 import PAMAP2
from flowpath_train.data.public.source import Runs, download, find_runs
from flowpath_train.data.public.sp_sw_har import SP_SW_HAR

DATASETS = {dataset.name: dataset for dataset in (PAMAP2, DSADS, HAPT, SP_SW_HAR)}
RECIPES = Path(__file__).parent.parent / "recipes"


@dataclass
class Summary:
    """What an import wrote."""

    recordings: int = 0
    seconds: float = 0.0
    people: set[str] = field(default_factory=set)
    sensors: set[str] = field(default_factory=set)
    classes: set[str] = field(default_factory=set)


def import_dataset(
    dataset: DataSet, source: Path | None, out: Path, options: Collection[str] = ()
) -> Summary:
    """Write `out`, which must be new or empty, whole or not at all."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise FlowPathError(f"{out} is already there. Remove it, or give --out a new folder.")
    # An empty folder is filled and not replaced: it may be a mount, or a shell's working folder.
    fill = out.exists()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".import-", dir=out if fill else out.parent) as scratch:
        draft = Path(scratch) / "data"
        runs = find_runs(dataset, source or download(dataset), Path(scratch))
        summary = _write_runs(dataset, runs, draft, options)
        shutil.copyfile(RECIPES / f"{dataset.name}.toml", draft / "recipe.toml")
        for part in list(draft.iterdir()) if fill else [draft]:
            part.rename(out / part.relative_to(draft))
    return summary


def _write_runs(dataset: DataSet, runs: Runs, folder: Path, options: Collection[str]) -> Summary:
    summary = Summary()
    with progress_bar() as bar:
        for (person, run), files in bar.track(runs.items(), description=dataset.name):
            recording = dataset.convert(run, files, **dict.fromkeys(options, True))
            if not recording.sensors:
                continue
            path = folder / person / f"{recording.name}.parquet"
            if path.exists():
                raise FlowPathError(f"{files[0]} is a second copy. Give a folder that holds one.")
            write_recording(recording, path)
            summary.recordings += 1
            summary.seconds += (recording.end - recording.start) / SECOND
            summary.people.add(person)
            summary.sensors.update(recording.sensors)
            summary.classes.update(span.label for span in recording.spans)
    if not summary.recordings:
        raise FlowPathError(
            f"None of these {dataset.name} files gave a recording. Give the whole download, "
            f"with files such as {dataset.example}."
        )
    return summary
