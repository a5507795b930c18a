"""The settings of `fit`. Every one has a default, and a TOML file may change any."""

import logging
from pathlib import Path
from typing import Annotated, Any

import msgspec

from flowpath_edge.config_file import read_toml
from flowpath_edge.errors import FlowPathError
from flowpath_train.data.folder import list_people, match_people
from flowpath_train.data.wearing import Augmentation
from flowpath_train.models.streaming import Shape

log = logging.getLogger(__name__)

# A data folder's own recipe, which `import` writes.
RECIPE = "recipe.toml"

Count = Annotated[int, msgspec.Meta(gt=0)]


class Training(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A batch is `rows` streams of `steps` steps. With no `updates`, the amount of data decides."""

    updates: Count | None = None
    rows: Count = 12
    steps: Annotated[int, msgspec.Meta(gt=0, le=1000)] = 110
    learning_rate: Annotated[float, msgspec.Meta(gt=0)] = 6e-3
    weight_decay: Annotated[float, msgspec.Meta(ge=0)] = 0.05


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With no `validation_people`, some are chosen from those who are not test people."""

    test_people: tuple[str | int, ...] = ()
    validation_people: tuple[str | int, ...] | None = None
    from_starter: bool = False
    model: Shape = Shape()
    training: Training = Training()
    augmentation: Augmentation = Augmentation()


def read_recipe(data: Path, config: Path | None) -> Recipe:
    """Return the defaults, under the data folder's recipe, under the sections of `config`."""
    settings = _read(data / RECIPE) if (data / RECIPE).is_file() else {}
    # A part of a public set may lack some of the set's test people.
    present = list_people(data)
    wanted = [str(person) for person in settings.get("test_people", ())]
    settings["test_people"] = [person for person in wanted if _is_among(person, present)]
    if absent := [person for person in wanted if person not in settings["test_people"]]:
        log.warning("%s has nothing of its recipe's test people %s.", data, ", ".join(absent))
    return msgspec.convert(settings | (_read(config) if config else {}), Recipe)


def _read(path: Path) -> dict[str, Any]:
    read_toml(path, Recipe, "docs/training.md")
    return read_toml(path, dict[str, Any], "docs/training.md")


def _is_among(person: str, people: list[str]) -> bool:
    try:
        return bool(match_people([person], people))
    except FlowPathError:
        return False
