"""The settings of `fit`. Every one has a default, and a TOML file may change any."""

from pathlib import Path
from typing import Annotated

import msgspec

from flowpath_edge.errors import FlowPathError
from flowpath_train.data.batches import Augmentation
from flowpath_train.models.streaming import Shape

# A data folder's own recipe, which `import` writes.
RECIPE = "recipe.toml"

Count = Annotated[int, msgspec.Meta(gt=0)]


class Training(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A batch is `rows` streams of `steps` steps. With no `updates`, the amount of data decides."""

    updates: Count | None = None
    rows: Count = 16
    steps: Annotated[int, msgspec.Meta(gt=0, le=1000)] = 80
    learning_rate: Annotated[float, msgspec.Meta(gt=0)] = 6e-3
    weight_decay: Annotated[float, msgspec.Meta(ge=0)] = 0.05


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With no `validation_people`, some are chosen from those who are not test people."""

    test_people: tuple[str | int, ...] = ()
    validation_people: tuple[str | int, ...] | None = None
    model: Shape = Shape()
    training: Training = Training()
    augmentation: Augmentation = Augmentation()


def read_recipe(data: Path, config: Path | None) -> Recipe:
    """Return the defaults, under the data folder's recipe, under the sections of `config`."""
    settings: dict = {}
    for path in filter(None, [data / RECIPE if (data / RECIPE).is_file() else None, config]):
        try:
            settings |= msgspec.toml.decode(path.read_text("utf-8-sig"))
            msgspec.convert(settings, Recipe)
        except ValueError as error:
            raise FlowPathError(
                f"{path} is not a valid recipe: {error}. docs/training.md lists the settings."
            ) from error
    return msgspec.convert(settings, Recipe)
