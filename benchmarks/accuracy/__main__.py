"""python -m benchmarks.accuracy DATA --out DIR"""

from itertools import product
from pathlib import Path

import click
import torch

from benchmarks.accuracy.cases import USUAL_FOLD, Case, folds_of_two
from benchmarks.accuracy.entrants import ABLATION, ENTRANTS, GROUPS, ONLY_ON, result_of
from benchmarks.accuracy.results import Results
from benchmarks.accuracy.tables import tables
from flowpath_edge.errors import FlowPathError

SETS = ("dsads", "hapt", "sp-sw-har")
Count = click.IntRange(1)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--set", "sets", multiple=True, default=SETS, show_default=True, help="Repeatable.")
@click.option(
    "--entrant",
    "entrants",
    multiple=True,
    default=["all"],
    type=click.Choice([*ENTRANTS, *GROUPS]),
    help="Repeatable. [all]",
)
@click.option(
    "--seed", "seeds", multiple=True, default=(0, 1, 2), type=click.IntRange(0), help="[0, 1 and 2]"
)
@click.option("--folds", is_flag=True, help="Test on all of DSADS, in four folds of two people.")
@click.option("--ablation-updates", type=Count, help="Shorten every row of the ablation to this.")
@click.option("--updates", type=Count, help="Shorten all training to this, for a trial.")
@click.option("--tables", "only_tables", is_flag=True, help="Run nothing, and print the tables.")
def main(
    data: Path,
    out: Path,
    sets: tuple[str, ...],
    entrants: tuple[str, ...],
    seeds: tuple[int, ...],
    folds: bool,
    ablation_updates: int | None,
    updates: int | None,
    only_tables: bool,
) -> None:
    """Score our model and its peers on the sets in DATA, and print tables of all that --out holds.

    Each result is one file, and those that exist are not run again. Training uses one thread,
    so that CPU times can be compared.
    """
    torch.set_num_threads(1)
    names = dict.fromkeys(name for one in entrants for name in GROUPS.get(one, [one]))
    try:
        pairs = {"dsads": folds_of_two(data / "dsads")} if folds else {}
        cases = [
            Case(
                name,
                data / one,
                fold,
                seed,
                out,
                (name in ABLATION and ablation_updates) or updates,
            )
            for seed, name, one in product(seeds, names, sets)
            for fold in pairs.get(one, [USUAL_FOLD])
            if ONLY_ON.get(name, one) == one and not only_tables
        ]
        if absent := {case.data.name for case in cases if not case.data.is_dir()}:
            raise FlowPathError(
                f"{data} has no folder {min(absent)}. Run `flowpath-train import {min(absent)} "
                f"--out {data / min(absent)}`, or name other sets with --set."
            )
        for number, case in enumerate(cases, 1):
            if not case.file.exists():
                click.echo(f"Running {number} of {len(cases)}: {case.file}", err=True)
            result_of(case)
    except FlowPathError as error:
        raise click.ClickException(str(error)) from error
    click.echo(tables(Results(out, pairs)))


if __name__ == "__main__":
    main()
