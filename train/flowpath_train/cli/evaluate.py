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
from flowpath_edge.whole_file import whole_file


@click.command("evaluate")
@click.argument("model_path", metavar="MODEL", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--fault", "faults", multiple=True, type=click.Choice(list(FAULTS)), help="Only these faults."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Draws the faults.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@click.option(
    "--report",
    "page",
    is_flag=False,
    flag_value="report.html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write one HTML page, with charts and what each sensor is worth. [report.html]",
)
def command(
    model_path: Path, data: Path, faults: tuple[str, ...], seed: int, form: str, page: Path | None
) -> None:
    """Score MODEL under each fault, on the people in DATA that it was not trained on."""
    from flowpath_train.data.folder import list_people, read_folder
    from flowpath_train.scoring.evaluate import Bench
    from flowpath_train.scoring.metrics import COLUMNS, cells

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
        bench = Bench(model, people, seed)
        scores = bench.scores(bar.track(faults or FAULTS, description="Scoring"))
        if page:
            from flowpath_train.scoring.report import report

            with whole_file(page) as draft:
                draft.write_text(report(bench, bench.scores(FAULTS), bar.track), "utf-8")
    if page:
        click.echo(f"Wrote {page}.", err=True)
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
        table.add_row(fault, *cells(one))
    Console(width=100).print(table)
