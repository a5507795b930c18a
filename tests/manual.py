"""The manual's commands, and a scratch checkout with a small stand-in for each file they name."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flowpath_edge.readings.files import write_recording
from tests.support import wearer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "senders/README.md"]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
PROGRAM = r"(flowpath-(edge|train)|python -m)\s"


class Command(NamedTuple):
    """`kind` is "sh", "python", or "mention" for one that stands in a sentence."""

    kind: str
    text: str


def commands_in(page):
    found = []
    for language, block in FENCE.findall(page):
        lines = [line.strip() for line in block.replace("\\\n", " ").splitlines()]
        if language == "python":
            found.append(Command("python", block))
        elif language in ("sh", "bash", "shell"):
            found += [Command("sh", line) for line in lines if line and line[0] != "#"]
        else:
            typed = (line for line in lines if re.match(rf"\$ |{PROGRAM}", line))
            found += [Command("sh", line.removeprefix("$ ")) for line in typed]
    mentions = re.findall(r"`([^`]+)`", FENCE.sub("", page))
    return found + [
        Command("mention", " ".join(x.split())) for x in mentions if re.match(PROGRAM, x)
    ]


def data_folder(folder, people, still="still"):
    for seed, person in enumerate(people):
        recording = wearer(45, seed=seed, each=15)
        spans = [x._replace(label=x.label.replace("still", still)) for x in recording.spans]
        (folder / person).mkdir(parents=True, exist_ok=True)
        write_recording(replace(recording, spans=tuple(spans)), folder / person / "day.parquet")


def imported(name, folder):
    """Write what `import` would, had it been able to download."""
    people = {"pamap2": ("101", "102", "105"), "sp-sw-har": ("s01", "s02", "s13")}
    data_folder(folder, people.get(name, ("1", "2", "7")), still="standing")
    shutil.copy(ROOT / f"train/flowpath_train/data/recipes/{name}.toml", folder / "recipe.toml")


def _uea_set(folder, rng):
    top = "@timeStamps false\n@univariate false\n@equalLength true\n@classLabel true a b\n@data\n"
    folder.mkdir(parents=True)
    for part in ("TRAIN", "TEST"):
        cases = rng.normal(size=(10, 6, 12)).round(2)
        lines = [
            ":".join([*(",".join(map(str, row)) for row in case), "ab"[at % 2]]) + "\n"
            for at, case in enumerate(cases)
        ]
        content = f"@problemName {folder.name}\n{top}{''.join(lines)}"
        (folder / f"{folder.name}_{part}.ts").write_text(content)


def _zipped(archive, tables, separator):
    folder = archive.with_suffix("")
    for name, rows in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / name, rows, "%.7g", separator)
    shutil.make_archive(str(folder), "zip", folder)
    shutil.rmtree(folder)


def _downloads(folder, rng):
    sessions = {}
    for person in (101, 102, 103):
        rows = rng.integers(1, 9, (2600, 54)).astype(float)
        rows[:, 0], rows[:, 1] = np.arange(2600) / 100, np.repeat([1, 4], 1300)
        sessions[f"Protocol/subject{person}.dat"] = rows
    _zipped(folder / "pamap2.zip", sessions, " ")
    segments = {f"data/a0{at}/p1/s01.txt": rng.normal(size=(125, 45)) for at in (1, 2)}
    _zipped(folder / "Downloads/daily+and+sports+activities.zip", segments, ",")

    (arrays := folder / "PAMdata/processed_data").mkdir(parents=True)
    np.save(
        arrays / "PTdict_list.npy", rng.random((20, 600, 17)) * (rng.random((20, 600, 1)) < 0.4)
    )
    np.save(arrays / "arr_outcomes.npy", np.arange(20.0)[:, None] % 2)


def stand_ins(folder, model):
    """Fill a folder, which is both the checkout and the home, with all that the pages refer to."""
    rng = np.random.default_rng(0)
    shutil.copytree(ROOT / "configs", folder / "configs")
    (folder / "daemon.toml").touch()
    for name in ("MODEL", "models/mine"):
        shutil.copytree(model, folder / name)
    for name in ("walk.csv", "ana.csv"):
        write_recording(wearer(30), folder / name)
    data_folder(folder / "DATA", ("ana", "ben", "eve", "fay"))
    data_folder(folder / "data/mine", ("ana",))
    for name in ("BasicMotions", "Epilepsy", "ECG200", "Lightning7"):
        _uea_set(folder / "DATA" / name, rng)
    _downloads(folder, rng)
