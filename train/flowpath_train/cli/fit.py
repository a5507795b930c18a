"""flowpath-train fit."""

from pathlib import Path

import click


@click.command("fit")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The model folder.")
@click.option(
    "--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A TOML recipe."
)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0)
@click.option("--test-people", metavar="A,B", help="People to keep out, for `evaluate`.")
def command(
    data: Path, out: Path, config: Path | None, device: str, seed: int, test_people: str | None
) -> None:
    """Train on DATA/<person>/*.csv or .parquet, and write a model that is ready to serve.

    If it is stopped, the same command resumes.
    """
    import msgspec

    from flowpath_train.fitting.fit import VALIDATE_AT, fit
    from flowpath_train.fitting.optimiser import choose_device
    from flowpath_train.fitting.recipe import read_recipe

    recipe = read_recipe(data, config)
    if test_people is not None:
        names = tuple(name for name in test_people.split(",") if name.strip())
        recipe = msgspec.structs.replace(recipe, test_people=names)
    manifest = fit(data, out, recipe, choose_device(device), seed).manifest
    validation = manifest.scores["validation"]
    clean, field = (validation["faults"][fault]["macro_f1"] for fault in ("clean", "field"))
    click.echo(
        f"Wrote {out}.\n"
        f"Macro-F1 at {VALIDATE_AT:.0%} of training was {clean:.1f} clean and {field:.1f} under "
        f"field faults, on {validation['on']}. That data then joined training."
    )
    if kept := manifest.training["recipe"]["test_people"]:
        click.echo(f"To score it on {', '.join(kept)}: flowpath-train evaluate {out} {data}")
