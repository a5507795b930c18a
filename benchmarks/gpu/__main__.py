"""Runs each part in a process of its own, so that one that fails or hangs spares the rest."""

import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

import click

ROOT = Path(__file__).parents[2]
PACKAGES = "flowpath-edge onnxruntime tensorrt tensorrt_rtx cuda-bindings torch torch_tensorrt"
EDGE_TESTS = ["tests/edge/runtime"]
TRAIN_TESTS = ["tests/train/export", "tests/train/fitting"]
GPU_TESTS = "[real] or [cuda] or test_on_a_gpu or trained_on_the_gpu or tensorrt_built"


def machine() -> str:
    installed = {one.name.replace("_", "-"): one.version for one in distributions()}
    names = PACKAGES.replace("_", "-").split()
    versions = [f"{name} {installed[name]}" for name in names if name in installed]
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return ", ".join([system, f"Python {platform.python_version()}", *versions])


def run(arguments: list[str], seconds: float, engines: str) -> tuple[list[str], str | None]:
    """Return the lines that a module printed, and why it failed, if it did."""
    with subprocess.Popen(
        [sys.executable, "-u", "-m", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env=os.environ | {"FLOWPATH_ENGINES": engines},
        start_new_session=True,
    ) as process:
        late = True
        try:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=seconds)
                late = False
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output, errors = process.communicate()
    click.echo(errors, err=True, nl=False)
    if late:
        return output.splitlines(), f"stopped after {seconds:.0f} s"
    last_words = "".join(errors.splitlines()[-1:]) or f"exit status {process.returncode}"
    return output.splitlines(), last_words if process.returncode else None


@click.command()
@click.option("--minutes", default=9.5, show_default=True, help="The limit for the whole run.")
@click.option("--device", default="cuda", show_default=True, help="Where to time training.")
def main(minutes: float, device: str) -> None:
    """Run all GPU benchmarks and tests, and print one table."""
    tests = ["pytest", "-q", "--tb=line", "-rfE", "-p", "no:cacheprovider", "-k", GPU_TESTS]
    parts = {"serving": ["benchmarks.gpu.serving"]}
    if find_spec("torch") and find_spec("torchcde"):
        parts |= {"training": ["benchmarks.gpu.training", device]}
        tests += TRAIN_TESTS
    parts |= {"tests": tests + EDGE_TESTS}
    end, failed = time.monotonic() + minutes * 60, False
    click.echo(f"| part | what | result |\n|---|---|---|\n| machine | | {machine()} |")
    with tempfile.TemporaryDirectory() as engines:
        for at, (part, arguments) in enumerate(parts.items()):
            lines, failure = run(arguments, (end - time.monotonic()) / (len(parts) - at), engines)
            if part == "tests":
                bad = [line for line in lines[:-1] if line.startswith(("FAILED", "ERROR"))]
                lines = [f"pytest | {line}" for line in bad + lines[-1:]]
            for line in lines + [f"**failed** | {failure}"] * bool(failure):
                click.echo(f"| {part} | {line} |")
            failed |= bool(failure)
    sys.exit(failed)


if __name__ == "__main__":
    main()
