"""flowpath-train fit."""

from pathlib import Path

import click

from flowpath_edge.runtime.folder import Model

out_option = click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="The model folder to write."
)
device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True
)


@click.command("fit")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@out_option
@click.option(
    "--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A TOML recipe."
)
@device_option
@click.option("--seed", type=click.IntRange(0, 2**32), default=0)
@click.option("--test-people", metavar="A,B", help="People to keep out, for `evaluate`.")
@click.option("--from-starter", is_flag=True, help="Start from the starter model's weights.")
def command(
    data: Path,
    out: Path,
    config: Path | None,
    device: str,
    seed: int,
    test_people: str | None,
    from_starter: bool,
) -> None:
    """Train on DATA/<person>/*.csv or .parquet, and write a model that is ready to serve.

    If it is stopped, the same command resumes.
    """
    import msgspec

    from flowpath_train.fitting.fit import fit
    from flowpath_train.fitting.optimiser import choose_device
    from flowpath_train.fitting.recipe import read_recipe

    recipe = read_recipe(data, config)
    if test_people is not None:
        names = tuple(name for name in test_people.split(",") if name.strip())
        recipe = msgspec.structs.replace(recipe, test_people=names)
    if from_starter:
        recipe = msgspec.structs.replace(recipe, from_starter=True)
    model = fit(data, out, recipe, choose_device(device), seed)
    report(model)
    if kept := model.manifest.training["recipe"]["test_people"]:
        click.echo(f"To score it on {', '.join(kept)}: flowpath-train evaluate {out} {data}")


def report(model: Model) -> None:
    validation = model.manifest.scores["validation"]
    clean, field = (validation["faults"][fault]["macro_f1"] for fault in ("clean", "field"))
    click.echo(
        f"Wrote {model.path}.\n"
        f"Macro-F1 at {validation['at']:.0%} of training was {clean:.1f} clean and {field:.1f} "
        f"under field faults, on {validation['on']}. That data then joined training."
    )
