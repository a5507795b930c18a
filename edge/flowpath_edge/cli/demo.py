"""flowpath-edge demo."""

import click


@click.command("demo")
@click.option("--seconds", type=click.FloatRange(1, 3600), default=36, show_default=True)
def command(seconds: float) -> None:
    """Watch the daemon label a simulated wearer on a bad link. Nothing needs setting up."""
    from flowpath_edge.demo.run import run_demo

    run_demo(seconds)
