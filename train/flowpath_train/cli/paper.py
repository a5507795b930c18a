"""flowpath-train paper"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)


@click.group("paper")
def command() -> None:
    """Run the FlowPath paper's protocols, and draw its pictures."""


def protocol_options(function: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--out",
            type=FOLDER,
            required=True,
            help="Where each fit's result is kept. Give it again to go on after a stop.",
        ),
        click.option(
            "--config",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="A recipe in place of ours.",
        ),
        click.option("--row", "rows", multiple=True, help="Only this row of the recipe. Repeats."),
        click.option("--seeds", type=click.IntRange(1), default=5, show_default=True),
        click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto"),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@command.command("uea")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@protocol_options
@click.option(
    "--set",
    "names",
    multiple=True,
    help="Only this data set, or the paper's motion, ecg or sensor sets. Repeats.",
)
@click.option(
    "--missing",
    type=click.IntRange(0, 95),
    multiple=True,
    help="The percent of values to remove. Repeats.  [default: 0, 30, 50, 70]",
)
def uea_command(
    data: Path,
    out: Path,
    config: Path | None,
    rows: tuple[str, ...],
    names: tuple[str, ...],
    missing: tuple[int, ...],
    **more: Any,
) -> None:
    """Accuracy on UEA/UCR data sets with values removed.

    DATA holds a folder for each set, with its _TRAIN and _TEST files, as .ts or .tsv.
    """
    from flowpath_train.paper import archive, uea
    from flowpath_train.paper.rows import RECIPES, Rows

    recipe = Rows.read(config or RECIPES / "paper-uea.toml")
    chosen = recipe.choose(rows)
    files = archive.find_sets(data)
    sets = {name: archive.read_set(files[name]) for name in uea.choose_sets(names, list(files))}
    rates = sorted(set(missing or uea.MISSING))
    click.echo(uea.run(sets, recipe, chosen, rates, folder=out, **more))


@command.command("pamap2")
@click.argument("source", type=EXISTING, required=False)
@protocol_options
@click.option("--split", type=click.Choice(["random", "people"]), help="Only this kind of split.")
@click.option(
    "--activities",
    type=click.IntRange(2),
    help="Keep this many of the commonest activities.  [default: 8 of raw PAMAP2, else all]",
)
def pamap2_command(
    source: Path | None,
    out: Path,
    config: Path | None,
    rows: tuple[str, ...],
    split: str | None,
    activities: int | None,
    **more: Any,
) -> None:
    """F1 on windows of 600 samples, with 60% removed and up to half the channels dropped.

    SOURCE is the PAMAP2 download or a folder that it was unpacked into; Raindrop's PAMdata
    folder; or any data folder of recordings. Without SOURCE, PAMAP2 is downloaded.
    """
    from flowpath_train.paper import pamap2
    from flowpath_train.paper.rows import RECIPES, Rows

    recipe = Rows.read(config or RECIPES / "paper-pamap2.toml")
    chosen = recipe.choose(rows)
    windows = pamap2.load(source, activities, out)
    splits = [split] if split else list(pamap2.SPLITS)
    click.echo(pamap2.run(windows, recipe, chosen, splits, folder=out, **more))


@command.command("pictures")
@click.argument("data", type=EXISTING)
@click.option("--out", type=FOLDER, required=True, help="The folder for the pictures.")
@click.option(
    "--model",
    "models",
    type=EXISTING,
    multiple=True,
    help="A saved FlowPathClassifier, or a streaming model's folder. Repeats.",
)
@click.option(
    "--missing",
    type=click.IntRange(0, 95),
    default=50,
    show_default=True,
    help="The percent of values to remove.",
)
@click.option(
    "--case", type=click.IntRange(0), default=0, help="Which test case, or which ten seconds."
)
@click.option("--channel", "channels", type=int, multiple=True, help="A channel to pair. Repeats.")
@click.option("--sensor", help="The recording's sensor to show.  [default: the model's first]")
def pictures_command(
    data: Path,
    out: Path,
    models: tuple[Path, ...],
    missing: int,
    case: int,
    channels: tuple[int, ...],
    sensor: str | None,
) -> None:
    """Draw learned paths beside the observations, with their phase plots and densities.

    DATA is one UEA/UCR set's folder, for window models; without --model, a flow and an MLP are
    trained on it. Or DATA is a recording, for streaming models.
    """
    from flowpath_train.paper import pictures, scenes

    if data.is_dir():
        scene = scenes.of_data_set(data, models, missing, case, out)
    else:
        scene = scenes.of_recording(data, models, missing, case, sensor)
    files = pictures.draw(
        scene.observed, scene.paths, out, complete=scene.complete, channels=channels
    )
    click.echo("\n".join(map(str, files)))
