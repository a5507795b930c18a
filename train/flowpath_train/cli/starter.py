"""flowpath-train starter."""

from pathlib import Path

import click

from flowpath_train.cli.fit import device_option, out_option, report


@click.command("starter")
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@out_option
@device_option
@click.option("--updates", type=click.IntRange(1), default=10_000, show_default=True)
def command(data: tuple[Path, ...], out: Path, device: str, updates: int) -> None:
    """Train the starter model anew, from folders that `import` wrote."""
    from flowpath_train.fitting.optimiser import choose_device
    from flowpath_train.fitting.starter import fit_starter

    report(fit_starter(data, out, choose_device(device), updates))
