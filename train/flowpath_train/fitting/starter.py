"""The starter model: one IMU, anywhere on the body and any way round, from the public sets."""

from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
import torch

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.manifest import ANY_SENSOR, AXES
from flowpath_train.data.corpus import NONE_OF_THESE
from flowpath_train.data.everyday import at_pace, fidgeting, on_a_road
from flowpath_train.data.folder import match_people, read_folder
from flowpath_train.data.wearing import Augmentation
from flowpath_train.export.folder import require_room
from flowpath_train.fitting.fit import fit_people
from flowpath_train.fitting.people import People
from flowpath_train.fitting.recipe import Recipe, Training, read_recipe

CHANNELS = tuple(f"{kind}_{axis}" for kind in ("acc", "gyro") for axis in AXES)

# The labels that `import` gives. Time under any other label is left out.
CLASSES = {
    "still": (
        "sitting",
        "seated",
        "standing",
        "lying",
        "lying_on_back",
        "lying_on_right_side",
        "standing_in_lift",
    ),
    "walking": ("walking", "turning", "walking_outdoors", "treadmill_flat", "treadmill_inclined"),
    "running": ("running",),
    "cycling": ("cycling", "cycling_horizontal", "cycling_vertical"),
    "stairs": ("stairs_up", "stairs_down"),
    "jumping": ("jumping", "rope_jumping"),
    NONE_OF_THESE: (
        *("rowing", "basketball", "vacuum_cleaning", "ironing", "standing_up", "sitting_down"),
        *map("_to_".join, permutations(["stand", "sit", "lie"], 2)),
    ),
}
CLASS_OF = {label: name for name, labels in CLASSES.items() for label in labels}
# This share of the recordings that hold only one of these classes get simulated movement on top.
EVERYDAY, EVERYDAY_SHARE = {"still": fidgeting, "cycling": on_a_road}, 0.5
# This share of the recordings with walking in them are played at a pace in this range.
SLOW_SHARE, SLOW_PACES = 0.25, (0.5, 0.8)
# A small set is repeated until it has about this share of the time, or it would teach nothing.
LEAST_SHARE, MOST_REPEATS = 0.12, 12


def fit_starter(
    folders: Sequence[Path], out: Path, device: torch.device, updates: int, seed: int = 0
) -> Model:
    """Train on imported sets. Each sensor of each person counts as a wearer of its own.

    Each set's test people validate, and then join training as validation people always do.
    """
    require_room(out)
    wearers: People = {}
    validation, rng = [], np.random.default_rng(seed)
    sets = {folder: read_folder(folder) for folder in folders}
    seconds = {folder: _labelled_seconds(people) for folder, people in sets.items()}
    for folder, people in sets.items():
        repeats = (
            min(int(LEAST_SHARE * sum(seconds.values()) / max(seconds[folder], 1)), MOST_REPEATS)
            or 1
        )
        held = match_people(map(str, read_recipe(folder, None).test_people), people)
        for person, recordings in people.items():
            for sensor, alone in each_sensor(recordings).items():
                name = f"{folder.resolve().name}/{person}/{sensor}"
                wearers[name] = [_in_daily_life(one, rng) for one in alone * repeats]
                validation += [name] if person in held else []
    if not wearers:
        raise FlowPathError(f"The data has none of the labels {', '.join(CLASS_OF)}.")
    recipe = Recipe(
        validation_people=tuple(validation) or None,
        training=Training(updates=updates),
        augmentation=Augmentation(turn=180, shift=0.12, pace=0.2, gain=0.3, faulty=0.5, piece=12),
    )
    return fit_people(wearers, out, recipe, device, seed)


def _labelled_seconds(people: People) -> float:
    recordings = (one for some in people.values() for one in some)
    spans = ((span, len(one.sensors)) for one in recordings for span in one.spans)
    return sum((x.end - x.start) * count for x, count in spans if x.label in CLASS_OF) / SECOND


def _in_daily_life(recording: Recording, rng: np.random.Generator) -> Recording:
    label, *others = {span.label for span in recording.spans}
    if "walking" in (label, *others) and rng.random() < SLOW_SHARE:
        return at_pace(recording, rng.uniform(*SLOW_PACES))
    if others or label not in EVERYDAY or rng.random() > EVERYDAY_SHARE:
        return recording
    readings = EVERYDAY[label](recording.sensors[ANY_SENSOR], rng)
    return Recording(recording.name, {ANY_SENSOR: readings}, recording.spans)


def each_sensor(recordings: list[Recording]) -> dict[str, list[Recording]]:
    """Return each sensor's recordings on their own, labelled with the starter's classes."""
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
