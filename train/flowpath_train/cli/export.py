"""flowpath-train export"""

from pathlib import Path

import click

from flowpath_edge.runtime.backend import INPUTS, OUTPUTS, verify
from flowpath_edge.runtime.cpu import CPUBackend
from flowpath_edge.runtime.folder import STEP, UNROLL, load_model


@click.command("export")
@click.argument("folder", metavar="MODEL", type=click.Path(path_type=Path))
@click.option("--tensorrt", is_flag=True, help="Compile the step for this GPU.")
def command(folder: Path, tensorrt: bool) -> None:
    """Check a model's exported step, or compile it with Torch-TensorRT.

    MODEL is never changed: fit has already written its step as ONNX. An engine goes into the
    cache that the TensorRT back end reads.
    """
    model = load_model(folder)
    backend = CPUBackend(model)
    error = verify(backend, model)
    manifest = model.manifest
    ticks = f"(batch, {manifest.ticks_per_step}, {manifest.channel_count})"
    state = f"(batch, {manifest.state_size})"
    shapes = state, ticks, ticks, state, f"(batch, {model.check.logits.shape[-1]})"
    tensors = [f"{name} {shape}" for name, shape in zip(INPUTS + OUTPUTS, shapes, strict=True)]
    click.echo(f"Step:    {folder / STEP}, {len(model.onnx) / 1e6:.2f} MB")
    click.echo(f"Covers:  {manifest.step_us / 1e6:g} s, in ticks of {manifest.tick_us / 1e3:g} ms")
    click.echo(f"Inputs:  {', '.join(tensors[: len(INPUTS)])}")
    click.echo(f"Outputs: {', '.join(tensors[len(INPUTS) :])}")
    click.echo(f"Check:   ONNX Runtime is within {error:.1e} of torch")
    if backend.unroll:
        click.echo(f"Unroll:  {folder / UNROLL} takes many steps in one call, and passes too")
    if tensorrt:
        from flowpath_train.export.tensorrt import export_engine

        path, error = export_engine(model)
        click.echo(f"Engine:  {path}")
        click.echo(f"Check:   TensorRT is within {error:.1e} of torch")
