"""Fits a trained model to one wearer, from a little labelled data."""

import logging
from dataclasses import replace
from pathlib import Path

import msgspec
import torch

from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.progress import progress_bar
from flowpath_edge.readings.recording import Recording
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.manifest import ANY_SENSOR, Manifest
from flowpath_train.data.advice import in_units_of
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.wearing import Augmentation
from flowpath_train.export.folder import export_model, load_network, require_room, save_model
from flowpath_train.fitting.doubt import typical_features
from flowpath_train.fitting.people import People
from flowpath_train.fitting.recipe import Training
from flowpath_train.fitting.trainer import Trainer
from flowpath_train.scoring.evaluate import labelled

log = logging.getLogger(__name__)

UPDATES = 200
TRAINING = Training(learning_rate=1e-3, weight_decay=0.0, steps=50)
# The wearer's sensors sit as they do, so they are turned less than a stranger's.
AUGMENTATION = Augmentation(turn=8, astray=0, shift=0.02, piece=6)


def adapt(model: Model, people: People, out: Path, device: torch.device, seed: int = 0) -> Model:
    """Write a copy of the model, trained further on these recordings, with the same classes.

    Only the classes that the wearer recorded compete in the loss, so that the others are never
    taught to be wrong.
    """
    require_room(out)
    if out.resolve() == model.path.resolve():
        raise FlowPathError("Adapting would replace the general model. Give --out a new folder.")
    manifest = model.manifest
    everything = [one for some in in_units_of(manifest, people).values() for one in some]
    recordings = labelled(everything, manifest)
    if manifest.sensors[0].name == ANY_SENSOR:
        recordings = [
            replace(one, sensors={ANY_SENSOR: readings})
            for one in recordings
            for readings in one.sensors.values()
        ]
    recorded = _recorded(recordings, manifest)
    if left_out := [name for name in manifest.classes if name not in recorded]:
        log.info("Not recorded, and so not adapted: %s.", ", ".join(left_out))

    network = load_network(model).to(device)
    batches = Batches(
        Corpus([recordings], manifest), manifest, AUGMENTATION, TRAINING.rows, TRAINING.steps
    )
    competing = [at for at, name in enumerate(manifest.classes) if name in recorded]
    trainer = Trainer(network, TRAINING, UPDATES, seed, competing)
    with progress_bar() as bar:
        task = bar.add_task("Adapting", total=UPDATES)
        trainer.train(batches, UPDATES, report=lambda done: bar.update(task, completed=done))
    for novelty, features, labels in typical_features(network.cpu(), batches):
        novelty.recentre(features, labels)

    known = list(dict.fromkeys([*manifest.training["people"], *people]))
    training = manifest.training | {"people": known, "adapted_to": list(people)}
    manifest = msgspec.structs.replace(manifest, training=training, scores={})
    adapted = export_model(network, manifest, out, like=model)
    save_model(adapted, network)
    return adapted


def _recorded(recordings: list[Recording], manifest: Manifest) -> set[str]:
    recorded = {span.label for recording in recordings for span in recording.spans}
    classes = ", ".join(manifest.classes)
    if foreign := sorted(recorded - set(manifest.classes)):
        raise FlowPathError(
            f"The model has no class {quoted(foreign[0])}. Relabel it as one of {classes}, or "
            "train a model with new classes with `flowpath-train fit`."
        )
    if len(recorded) < 2:
        raise FlowPathError(f"Adapting needs labelled recordings of at least two of: {classes}.")
    return recorded
