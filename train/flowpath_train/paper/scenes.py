"""What the pictures show: one case with values removed, and each model's path through it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.recordings import for_model, misfit
from flowpath_edge.readings.files import read_recording
from flowpath_edge.readings.recording import SECOND, Span
from flowpath_edge.runtime.folder import load_model
from flowpath_train.export.folder import load_network
from flowpath_train.paper import archive, uea
from flowpath_train.paper.classifier import FlowPathClassifier
from flowpath_train.paper.pictures import Curve
from flowpath_train.paper.windows import on_grid

# The length of a case that is cut from a recording.
CASE_SECONDS = 10

log = logging.getLogger(__name__)


class Scene(NamedTuple):
    complete: Curve
    observed: Curve
    paths: dict[str, Curve]


def of_data_set(folder: Path, models: Sequence[Path], missing: int, case: int, out: Path) -> Scene:
    """Show a test case of a UEA/UCR set to saved classifiers.

    With none, a flow and an MLP are trained on the set, and saved in `out`.
    """
    examples = archive.read_only_set(folder)
    train, _, test = uea.prepared(examples, missing, seed=0)
    _require_case(case, len(test.y))
    if folders := [model for model in models if model.is_dir()]:
        raise FlowPathError(f"{folders[0]} is a streaming model. Give a recording as DATA.")
    if not models:
        out.mkdir(parents=True, exist_ok=True)
        models = out / "flow.safetensors", out / "mlp.safetensors"
        for file, classifier in zip(
            models, (FlowPathClassifier(), FlowPathClassifier(path="mlp")), strict=True
        ):
            log.info("Training %s.", file)
            classifier.set_params(random_state=0).fit(*train).save(file)
    paths = {}
    for name, file in zip(_names(models), models, strict=True):
        times, values = FlowPathClassifier.load(file).learned_path(test.X[[case]])
        paths[name] = Curve(times[0], values[0])
    time = np.arange(test.X.shape[-1])
    complete = examples.X[archive.split(examples.y, seed=0)[-1][case]]
    return Scene(Curve(time, complete), Curve(time, test.X[case]), paths)


def of_recording(
    file: Path, models: Sequence[Path], missing: int, case: int, sensor: str | None
) -> Scene:
    """Show ten seconds of one sensor to streaming models, from a cold start."""
    if not models or not all(model.is_dir() for model in models):
        raise FlowPathError("A recording needs a streaming model. Give its folder as --model.")
    loaded = [load_model(model) for model in models]
    manifest = loaded[0].manifest
    if len({(tuple(load_network(one).channels), one.manifest.tick_us) for one in loaded}) > 1:
        raise FlowPathError("The models differ in their channels or tick. Draw them one by one.")
    names = [one.name for one in manifest.sensors]
    if sensor not in (None, *names):
        raise FlowPathError(f'The model has no sensor "{sensor}". Choose from: {", ".join(names)}.')
    shown = names.index(sensor or names[0])
    given = read_recording(file)
    recording = for_model(given, manifest)
    if not recording.sensors:
        raise misfit(given, manifest)
    if len(names) == 1:
        recording = replace(
            recording, sensors=dict(zip(names, recording.sensors.values(), strict=True))
        )
    length = CASE_SECONDS * SECOND
    _require_case(case, (recording.end - recording.start) // length + 1)
    start = recording.start + case * length
    complete = on_grid(
        recording, Span(start, start + length, ""), manifest.sensors, manifest.tick_us
    )
    observed = archive.with_values_removed(complete, missing / 100, seed=0)
    ticks = torch.from_numpy(observed.T[:, None])
    time = np.arange(len(ticks)) * manifest.tick_us / SECOND
    paths = {}
    for name, model in zip(_names(models), loaded, strict=True):
        path = load_network(model).path
        with torch.no_grad():
            values = path(
                torch.zeros(1, path.state_size), ticks.nan_to_num(), ticks.isfinite().float()
            )[1]
        paths[name] = Curve(time, values[:, 0, shown].T.numpy())
    own = np.repeat(range(len(names)), [len(one.channels) for one in manifest.sensors]) == shown
    return Scene(Curve(time, complete[own]), Curve(time, observed[own]), paths)


def _names(models: Sequence[Path]) -> list[str]:
    stems = [model.stem for model in models]
    return stems if len(set(stems)) == len(stems) else [str(model) for model in models]


def _require_case(case: int, cases: int) -> None:
    if case >= cases:
        raise FlowPathError(f"There is no case {case}. Give --case from 0 to {cases - 1}.")
