"""The starter model: one IMU, anywhere on the body and any way round, from the public sets."""

from collections.abc import Sequence
from pathlib import Path

import torch

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import Recording
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.manifest import ANY_SENSOR, AXES
from flowpath_train.data.batches import Augmentation
from flowpath_train.data.folder import match_people, read_folder
from flowpath_train.export.folder import require_room
from flowpath_train.fitting.fit import fit_people
from flowpath_train.fitting.people import People
from flowpath_train.fitting.recipe import Recipe, Training, read_recipe

CHANNELS = tuple(f"{kind}_{axis}" for kind in ("acc", "gyro") for axis in AXES)

# The labels that `import` gives. Time under any other label is left out.
CLASSES = {
    "still": ("sitting", "seated", "standing", "lying", "lying_on_back", "lying_on_right_side"),
    "walking": ("walking", "walking_outdoors", "treadmill_flat", "treadmill_inclined"),
    "running": ("running",),
    "cycling": ("cycling", "cycling_horizontal", "cycling_vertical"),
    "stairs": ("stairs_up", "stairs_down"),
    "jumping": ("jumping", "rope_jumping"),
}
CLASS_OF = {label: name for name, labels in CLASSES.items() for label in labels}


def fit_starter(
    folders: Sequence[Path], out: Path, device: torch.device, updates: int, seed: int = 0
) -> Model:
    """Train on imported sets. Each sensor of each person counts as a wearer of its own.

    Each set's test people validate, and then join training as validation people always do.
    """
    require_room(out)
    wearers: People = {}
    validation = []
    for folder in folders:
        people = read_folder(folder)
        held = match_people(map(str, read_recipe(folder, None).test_people), people)
        for person, recordings in people.items():
            for sensor, alone in _each_sensor(recordings).items():
                wearers[name := f"{folder.resolve().name}/{person}/{sensor}"] = alone
                validation += [name] if person in held else []
    if not wearers:
        raise FlowPathError(f"The data has none of the labels {', '.join(CLASS_OF)}.")
    recipe = Recipe(
        validation_people=tuple(validation) or None,
        training=Training(updates=updates),
        augmentation=Augmentation(turn=180, pace=0.15, gain=0.25, faulty=0.6, piece=10),
    )
    return fit_people(wearers, out, recipe, device, seed)


def _each_sensor(recordings: list[Recording]) -> dict[str, list[Recording]]:
    found: dict[str, list[Recording]] = {}
    for recording in recordings:
        spans = tuple(
            span._replace(label=CLASS_OF[span.label])
            for span in recording.spans
            if span.label in CLASS_OF
        )
        for sensor, readings in recording.sensors.items():
            if spans and set(readings.channels) & set(CHANNELS):
                alone = Recording(recording.name, {ANY_SENSOR: readings.arranged(CHANNELS)}, spans)
                found.setdefault(sensor, []).append(alone)
    return found
