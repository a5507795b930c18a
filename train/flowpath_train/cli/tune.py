"""flowpath-train tune"""

import shlex
from pathlib import Path
from typing import Any

import click

SHOWN = 10


@click.command("tune")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="Where trials and the best recipe are kept. Give it again to go on after a stop.",
)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A search space in place of ours.",
)
@click.option("--samples", type=click.IntRange(1), help="Random draws for each point of the grid.")
@click.option(
    "--jobs", type=click.IntRange(1), help="Trials at once.  [default: one a core or GPU]"
)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@click.option("--address", help="A Ray cluster to join, in place of this machine alone.")
def command(data: Path, out: Path, config: Path | None, samples: int | None, **more: Any) -> None:
    """Search for the best settings, on validation data, with Ray Tune.

    If DATA is one UEA/UCR set's folder, the search is the paper's, for the window model. If it is
    a data folder, the search is for the streaming model. --config may name either model.
    """
    from flowpath_train.fitting.search import BEST, search
    from flowpath_train.fitting.search_space import Space
    from flowpath_train.paper.archive import holds_sets
    from flowpath_train.paper.rows import RECIPES
    from flowpath_train.paper.tables import markdown

    model = "window" if holds_sets(data) else "streaming"
    space = Space.read(config or RECIPES / f"search-{model}.toml")
    space.samples = samples or space.samples
    trials, subcommand = search(data, space, out, **more)

    scored = [trial.settings | trial.scores for trial in trials if not trial.error]
    lines = [
        [
            f"{row[name]:.4g}" if isinstance(row[name], float) else str(row[name])
            for name in scored[0]
        ]
        for row in scored[:SHOWN]
    ]
    click.echo(markdown(f"The best of {len(trials)} trials", list(scored[0]), lines))
    if trials[-1].error:
        click.echo(f"\n{len(trials) - len(scored)} failed. The last said: {trials[-1].error}")
    arguments = shlex.join([str(data), "--config", str(out / BEST)])
    click.echo(f"\nTo use the best: flowpath-train {subcommand} {arguments} --out FOLDER")
