"""flowpath-train evaluate."""

from pathlib import Path

import click
import msgspec
from rich.console import Console
from rich.table import Table

from flowpath_edge.errors import FlowPathError
from flowpath_edge.progress import progress_bar
from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.runtime.folder import load_model

# Each score's heading and format.
COLUMNS = {
    "macro_f1": ("macro-F1", ".1f"),
    "accuracy": ("accuracy", ".1f"),
    "median_delay": ("median\ndelay s", ".1f"),
    "late_delay": ("90%\ndelay s", ".1f"),
    "false_changes_per_minute": ("false\nchanges\na minute", ".1f"),
    "calibration_error": ("calibration\nerror", ".3f"),
    "unsure_share": ("unsure", ".0%"),
}


@click.command("evaluate")
@click.argument("model_path", metavar="MODEL", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--fault", "faults", multiple=True, type=click.Choice(list(FAULTS)), help="Only these faults."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Draws the faults.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
def command(model_path: Path, data: Path, faults: tuple[str, ...], seed: int, form: str) -> None:
    """Score MODEL under each fault, on the people in DATA that it was not trained on."""
    from flowpath_train.data.folder import list_people, read_folder
    from flowpath_train.scoring.evaluate import evaluate

    model = load_model(model_path)
    everyone = list_people(data)
    seen = [person for person in everyone if person in model.manifest.training.get("people", ())]
    if seen == everyone:
        raise FlowPathError(
            f"The model was trained on everyone in {data} ({', '.join(seen)}), so nobody is left "
            "to score. Give data of other people, or fit again with --test-people."
        )
    people = read_folder(data, lambda person: person not in seen)
    with progress_bar() as bar:
        scores = evaluate(model, people, bar.track(faults or FAULTS, description="Scoring"), seed)
    if form == "json":
        click.echo(
            msgspec.json.encode({"people": list(people), "left_out": seen, "faults": scores})
        )
        return
    click.echo(f"Scored on people that the model never saw: {', '.join(people)}.")
    if seen:
        click.echo(f"Left out, because it was trained on them: {', '.join(seen)}.")
    table = Table("fault", box=None, pad_edge=False)
    for heading, _ in COLUMNS.values():
        table.add_column(heading, justify="right")
    for fault, one in scores.items():
        cells = ((getattr(one, name), style) for name, (_, style) in COLUMNS.items())
        table.add_row(fault, *("-" if x is None else format(x, style) for x, style in cells))
    Console(width=100).print(table)
