"""A search space, and what one trial is for each of the two models."""

import json
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_train.data.folder import list_people, match_people, read_folder
from flowpath_train.fitting.fit import fit
from flowpath_train.fitting.optimiser import choose_device
from flowpath_train.fitting.people import split_people
from flowpath_train.fitting.recipe import Recipe, read_recipe
from flowpath_train.paper import archive, uea
from flowpath_train.paper.rows import Settings, classifier_from
from flowpath_train.paper.windows import cut_windows

Values = Annotated[list[Any], msgspec.Meta(min_length=1)]
Positive = Annotated[float, msgspec.Meta(gt=0)]


class Space(msgspec.Struct, forbid_unknown_fields=True):
    """Every combination in `grid` is tried `samples` times, each with fresh random draws.

    A setting inside a section has a dotted name, such as "model.width".
    """

    model: Literal["window", "streaming"]
    samples: Annotated[int, msgspec.Meta(gt=0)] = 1
    fixed: Settings = {}
    grid: dict[str, Values] = {}
    choice: dict[str, Values] = {}
    log_uniform: dict[str, tuple[Positive, Positive]] = {}

    def __post_init__(self) -> None:
        names = [*self.fixed, *self.grid, *self.choice, *self.log_uniform]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]} is in two tables; keep it in one")
        if len(names) == len(self.fixed):
            raise ValueError("it has no [grid], [choice] or [log_uniform] to search")
        if wrong := [name for name, (low, high) in self.log_uniform.items() if low >= high]:
            raise ValueError(f"the range of {wrong[0]} must rise, as [low, high]")

    @classmethod
    def read(cls, file: Path) -> "Space":
        try:
            tables = msgspec.toml.decode(file.read_text("utf-8-sig"))
            flat = {n: dotted(one) if isinstance(one, dict) else one for n, one in tables.items()}
            return msgspec.convert(flat, cls)
        except (ValueError, msgspec.DecodeError) as error:
            raise FlowPathError(
                f"{file} is not a search space: {error}. docs/paper.md describes one."
            ) from error

    def extremes(self) -> Iterator[Settings]:
        """Yield settings that between them hold every listed value, for checking."""
        for table in self.grid, self.choice, self.log_uniform:
            for name, values in table.items():
                yield from (self.fixed | {name: value} for value in values)


def dotted(tables: Settings) -> Settings:
    """Return nested tables as one, with names such as "model.width"."""
    flat: Settings = {}
    for name, value in tables.items():
        inner = dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{key}".rstrip("."): one for key, one in inner.items()}
    return flat


def _as_toml(tables: Settings) -> str:
    pairs = dotted(tables).items()
    return "".join(f"{name} = {json.dumps(one)}\n" for name, one in pairs if one is not None)


class WindowTrials:
    """Scores the window model by its validation loss, as the paper does.

    The data is one UEA/UCR set, less the test cases of that seed, or a data folder, cut into the
    PAMAP2 protocol's windows, less its test people.
    """

    metric = "validation_loss"
    sign = 1

    def __init__(self, data: Path, seed: int) -> None:
        self.seed, self.sensors = seed, None
        if archive.holds_sets(data):
            self.command = "paper uea"
            self.train, self.validation, _ = uea.prepared(archive.read_only_set(data), 0, seed)
            return
        self.command = "paper pamap2"
        recipe = read_recipe(data, None)
        tested = match_people(map(str, recipe.test_people), list_people(data))
        people = read_folder(data, lambda person: person not in tested)
        split = split_people(people, recipe.validation_people)
        sides = {"training": split.training, "validation": split.validation}
        windows = cut_windows({side: [*chain(*some.values())] for side, some in sides.items()})
        self.sensors = windows.sensors
        held_out = np.asarray(windows.people) == "validation"
        self.train = windows.examples.take(~held_out)
        self.validation = windows.examples.take(held_out).among(self.train.y)
        if not len(self.validation.y):
            raise FlowPathError(f"{data} leaves no whole window to validate on. Add more people.")

    def recipe(self, settings: Settings) -> str:
        """Check the settings, and return them as a file for `--config`."""
        classifier_from(settings)
        return _as_toml({"settings": settings})

    def score(self, settings: Settings, device: str) -> dict[str, float]:
        given = {"random_state": self.seed, "device": device, "sensors": self.sensors}
        classifier = classifier_from(given | settings)
        classifier.fit(*self.train, validation=self.validation)
        return uea.validation_scores(classifier, self.validation)


class StreamingTrials:
    """Scores the streaming model by the validation that `fit` reports, clean and under faults."""

    metric = "mean_macro_f1"
    sign = -1
    command = "fit"

    def __init__(self, data: Path, seed: int) -> None:
        list_people(data)
        self.data, self.seed, self.base = data.resolve(), seed, read_recipe(data, None)

    def recipe(self, settings: Settings) -> str:
        """Check the settings, and return them, over the data's own, as a file for `--config`."""
        try:
            text = _as_toml(dotted(msgspec.to_builtins(self.base)) | settings)
            msgspec.toml.decode(text, type=Recipe)
        except msgspec.DecodeError as error:
            raise FlowPathError(
                f"The search space gives a bad recipe: {error}. Name settings as "
                "<section>.<name>; docs/training.md lists them."
            ) from error
        return text

    def score(self, settings: Settings, device: str) -> dict[str, float]:
        recipe = msgspec.toml.decode(self.recipe(settings), type=Recipe)
        with tempfile.TemporaryDirectory() as scratch:
            model = fit(self.data, Path(scratch, "model"), recipe, choose_device(device), self.seed)
        faults = model.manifest.scores["validation"]["faults"]
        scores = {fault: one["macro_f1"] for fault, one in faults.items()}
        return {self.metric: sum(scores.values()) / len(scores)} | scores


Trials = WindowTrials | StreamingTrials
