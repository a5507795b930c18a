"""A protocol's recipe: the classifiers that are the rows of its table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from flowpath_edge.errors import FlowPathError
from flowpath_train.paper.classifier import FlowPathClassifier
from flowpath_train.paper.streamed import StreamedClassifier

RECIPES = Path(__file__).parent.parent / "data" / "recipes"
MODELS = {"window": FlowPathClassifier, "streaming": StreamedClassifier}

Settings = dict[str, Any]


class Rows(msgspec.Struct, forbid_unknown_fields=True):
    """`settings` hold for all; a data set's in `sets` replace them, and a row's replace both."""

    settings: Settings = {}
    sets: dict[str, Settings] = {}
    rows: Annotated[dict[str, Settings], msgspec.Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: {"flowpath": {}}
    )

    @classmethod
    def read(cls, file: Path) -> "Rows":
        try:
            recipe = msgspec.toml.decode(file.read_text("utf-8-sig"), type=cls)
            for row in recipe.rows:
                for name in ("", *recipe.sets):
                    recipe.classifier(row, name)
        except (msgspec.DecodeError, UnicodeDecodeError, FlowPathError) as error:
            raise FlowPathError(f"{file} is not a recipe for a protocol: {error}") from error
        return recipe

    def choose(self, names: Sequence[str]) -> list[str]:
        """Return the named rows, or all of them if none is named."""
        if unknown := [name for name in names if name not in self.rows]:
            raise FlowPathError(
                f'The recipe has no row "{unknown[0]}". Choose from: {", ".join(self.rows)}.'
            )
        return list(dict.fromkeys(names or self.rows))

    def classifier(self, row: str, data_set: str = "", **fixed: Any) -> FlowPathClassifier:
        return classifier_from(self.settings | self.sets.get(data_set, {}) | self.rows[row] | fixed)


def classifier_from(settings: Settings) -> FlowPathClassifier:
    """Return a checked classifier. `model` picks its kind, and "none" stands for None."""
    settings = {name: None if value == "none" else value for name, value in settings.items()}
    model = settings.pop("model", "window")
    if str(model) not in MODELS:
        raise FlowPathError(f"model cannot be {model!r}. Choose from: {', '.join(MODELS)}.")
    known = FlowPathClassifier().get_params()
    if unknown := sorted(settings.keys() - known.keys()):
        raise FlowPathError(f'There is no setting "{unknown[0]}". Choose from: {", ".join(known)}.')
    return MODELS[model](**settings).checked()
